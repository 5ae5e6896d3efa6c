"""Learning at discount 1 where steps are free.

On a loop that pays nothing, any value solves the Bellman equation, so one that is too high never
fades, and the greedy policy stays there. But such a loop is worth just its best way out, or 0 for
staying. The loops are found as planning finds them, from the moves that the learner has seen.
"""

import numpy as np

from qladder.learning.tabular.moves import Moves, Review
from qladder.model.arrays import Bools, Floats, Ints, offsets, reduce_rows, row_lengths
from qladder.model.mdp import MDP
from qladder.model.policy import NO_ACTION
from qladder.planning.bellman import Bellman
from qladder.planning.criteria.ties import NEAR, soonest_greedy
from qladder.planning.graph import Graph
from qladder.planning.monitor import Monitor
from qladder.planning.system import NONE, System, assemble, from_model, pairs_of

# A pair counts as free after this many tries. With fewer, it may have missed its risks by luck.
TRIES = 30


def has_free_step(mdp: MDP) -> bool:
    return bool(((mdp.outcome_rewards() == 0) & (mdp.successor < mdp.n_states)).any())


def has_free_loop(mdp: MDP, usable: Bools | bool = True) -> bool:
    free = (mdp.pair_reward == 0) & usable
    return bool(free.any() and Graph(from_model(mdp, 1.0)).end_components(free)[1].any())


def has_ties(table: Floats) -> bool:
    best = np.fmax.reduce(table, axis=1, keepdims=True)
    return bool(((table >= best - NEAR * np.abs(best)).sum(axis=1) > 1).any())


def review(table: Floats, moves: Moves, final: bool) -> Review:
    """The true worth of the free pairs, and the way out. Unless `final`, only for loops' pairs."""
    system, places = _seen(table, moves)
    graph, q = Graph(system), table.flat[places]
    label, inside = graph.end_components(system.reward == 0)
    loop = label[graph.owner]
    free = np.isin(loop, loop[inside]) & (system.reward == 0)
    # A free way out can be tried until it works, so it is worth where it then leads. Ways to the
    # same place so tie exactly, which their noisy Q-values would not.
    chance, beyond = _leaving(system, label, loop, q)
    np.divide(beyond, chance, out=q, where=free & ~inside)
    worth = np.zeros(system.n)
    np.maximum.at(worth, loop[~inside], q[~inside])
    q[free] = (beyond + (1 - chance) * worth[loop])[free]
    actions = np.full(len(table), NO_ACTION)
    if final or q[inside].any():
        policy = soonest_greedy(Bellman(system, Monitor()), q)
        actions[policy != NONE] = places[pairs_of(policy)] % table.shape[1]
    valued = free if final else inside
    return Review(places[valued], q[valued], actions)


def _leaving(system: System, label: Ints, loop: Ints, q: Floats) -> tuple[Floats, Floats]:
    """Each pair's chance of leaving its `loop`, and what that adds to its value."""
    first = system.first_outcome
    values = np.append(reduce_rows(np.maximum, q, system.first_pair), 0.0)[system.successor]
    leaves = np.append(label, -1)[system.successor] != np.repeat(loop, row_lengths(first))
    chance = system.probability * leaves
    return reduce_rows(np.add, chance, first), reduce_rows(np.add, chance * values, first)


def _seen(table: Floats, moves: Moves) -> tuple[System, Ints]:
    """The moves as a system, in which free pairs pay 0 and others -1; and its pairs' places.

    An action never tried counts as an end, if it looks better than those that were.
    """
    n, width = table.shape
    tried = np.zeros(table.shape, bool)
    tried.flat[moves.pair] = True
    best = np.where(tried, table, -np.inf).max(axis=1, keepdims=True)
    untried = np.flatnonzero(~tried & (table > best) & tried.any(axis=1, keepdims=True))
    at = np.searchsorted(moves.pair, untried)
    places, lengths = np.unique(np.insert(moves.pair, at, untried), return_counts=True)
    first_outcome, counts = offsets(lengths), np.insert(moves.counts, at, 1)
    tries = reduce_rows(np.add, counts, first_outcome)
    rewarded = reduce_rows(np.logical_or, np.insert(moves.rewarded, at, False), first_outcome)
    system = assemble(
        offsets(np.bincount(places // width, minlength=n)),
        first_outcome,
        np.insert(np.minimum(moves.next_state, n), at, n).astype(np.uint32),
        counts / np.repeat(tries, lengths),
        np.where(rewarded | (tries < TRIES), -1.0, 0.0),
        1.0,
    )
    return system, places
