"""A model laid out for drawing outcomes in constant time, by Walker's alias method."""

from __future__ import annotations

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from qladder.learning.tabular.random import Stream, uniform
from qladder.model.arrays import Indices, row_lengths, row_of_each
from qladder.model.mdp import MDP
from qladder.runtime.errors import Error
from qladder.runtime.jit import inline, kernel, signed, unsigned

Records = NDArray[np.void]

# All that one step reads lies together.
CELL = np.dtype([("first", "u4"), ("count", "u4")])
OUTCOME = np.dtype(
    [("reward", "f8"), ("keep", "f8"), ("alias", "u4"), ("state", "u4"), ("ends", "?")], align=True
)


class Simulator(NamedTuple):
    """`cells[state, action]` is a run of `outcomes`. The runs end with the start distribution's."""

    cells: Records
    outcomes: Records
    first_start: int


_made: WeakKeyDictionary[MDP, Simulator] = WeakKeyDictionary()


def simulator(mdp: MDP) -> Simulator:
    if mdp not in _made:
        _made[mdp] = _lay_out(mdp)
    return _made[mdp]


def _lay_out(mdp: MDP) -> Simulator:
    starts, n = np.flatnonzero(mdp.start), len(mdp.successor)
    if mdp.terminal[starts].all():
        raise Error("Every start state is terminal, so there is no step to take. Start elsewhere.")
    lengths = row_lengths(mdp.first_outcome)
    cells = mdp.spaces.table(0.0).view(CELL)
    pairs = row_of_each(mdp.first_pair), mdp.pair_action
    cells["first"][pairs], cells["count"][pairs] = mdp.first_outcome[:-1], lengths
    outcomes = np.zeros(n + len(starts), OUTCOME)
    outcomes["reward"][:n] = mdp.paid()
    outcomes["state"][:n], outcomes["state"][n:] = mdp.next_state, starts
    outcomes["ends"][:n], outcomes["ends"][n:] = mdp.successor == mdp.n_states, mdp.terminal[starts]
    outcomes["keep"][:n], outcomes["keep"][n:] = mdp.probability, mdp.start[starts]
    first = np.append(mdp.first_outcome, np.uint32(len(outcomes)))
    _alias(outcomes, first, np.empty(row_lengths(first).max(), np.uint32))
    return Simulator(cells, outcomes, n)


@kernel
def _alias(outcomes: Records, first: Indices, waiting: Indices) -> None:
    """Turn each run's probabilities into equal slots, each shared by at most two outcomes."""
    for run in range(len(first) - 1):
        count = signed(first[run + 1]) - signed(first[run])
        # The underfull slots wait at the front, and the others at the back.
        n_under, first_over = 0, count
        for slot in range(first[run], first[run + 1]):
            outcomes[slot]["keep"] *= count
            outcomes[slot]["alias"] = slot
            if outcomes[slot]["keep"] < 1.0:
                waiting[n_under] = slot
                n_under += 1
            else:
                first_over -= 1
                waiting[first_over] = slot
        while n_under > 0 and first_over < count:
            n_under -= 1
            under, over = waiting[n_under], waiting[first_over]
            outcomes[under]["alias"] = over
            outcomes[over]["keep"] -= 1.0 - outcomes[under]["keep"]
            if outcomes[over]["keep"] < 1.0:
                waiting[n_under] = over
                n_under, first_over = n_under + 1, first_over + 1


@inline
def _draw(outcomes: Records, first: int, count: int, rng: Stream) -> Any:
    slot = unsigned(first)
    if count > 1:
        point = uniform(rng) * count
        slot += unsigned(signed(point))
        kept = point - signed(point) < outcomes[slot]["keep"]
        slot = slot if kept else unsigned(outcomes[slot]["alias"])
    return outcomes[slot]


@inline
def draw_start(world: Simulator, rng: Stream) -> Any:
    return _draw(world.outcomes, world.first_start, len(world.outcomes) - world.first_start, rng)


@inline
def draw_outcome(world: Simulator, state: int, action: int, rng: Stream) -> Any:
    cell = world.cells[unsigned(state), unsigned(action)]
    return _draw(world.outcomes, cell["first"], signed(cell["count"]), rng)
