"""The Bellman equations that a solver works on: a model's arrays, without its names."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qladder.model.arrays import (
    EPS,
    Bools,
    Floats,
    Indices,
    Ints,
    expectation,
    frozen,
    offsets,
    reduce_rows,
    row_lengths,
    row_of_each,
    take_rows,
)
from qladder.model.mdp import MDP
from qladder.model.policy import NO_ACTION
from qladder.runtime.jit import kernel, signed
from qladder.runtime.threads import cores

if TYPE_CHECKING:
    from scipy import sparse

# What a policy holds for a state with no pair.
NONE = 2**32 - 1
# Below this many outcomes, a second thread costs more to wake than it saves.
PARALLEL_OUTCOMES = 200_000


class System(NamedTuple):
    """Laid out as `MDP` is. A vector of values has one more entry, a zero for the episode's end.

    Attributes:
        can_end: Whether any successor is the end.
        width: The most outcomes that a pair has.
        ascending: Whether every pair's successors are known to be in strictly rising order.
    """

    first_pair: Indices
    first_outcome: Indices
    successor: Indices
    probability: Floats
    reward: Floats
    discount: float
    can_end: bool
    width: int
    ascending: bool = False

    @property
    def n(self) -> int:
        return len(self.first_pair) - 1

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self if isinstance(part, np.ndarray))

    @property
    def rounding(self) -> float:
        """A bound on a backup's relative rounding error, with that of the probabilities' sum."""
        return (self.width + 4) * EPS

    def with_reward(self, reward: Floats) -> System:
        return self._replace(reward=frozen(reward))

    def blocks(self, share: float = 1.0) -> list[tuple[int, int]]:
        """Runs of states, to divide a pass over a `share` of the outcomes between the cores."""
        wanted = 1 + int(share * len(self.successor)) // PARALLEL_OUTCOMES
        count = min(wanted, 2 * cores(wanted))
        return [(self.n * i // count, self.n * (i + 1) // count) for i in range(count)]


def assemble(
    first_pair: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    reward: Floats,
    discount: float,
    can_end: bool | None = None,
    ascending: bool = False,
) -> System:
    """A system from arrays. They are made read-only, or each mix would compile its own kernels."""
    if can_end is None:
        can_end = bool(successor.max(initial=0) == len(first_pair) - 1)
    rows = frozen(first_pair), frozen(first_outcome), frozen(successor), frozen(probability)
    width = _longest(first_outcome)
    return System(*rows, frozen(reward), float(discount), can_end, width, ascending)


def from_model(mdp: MDP, discount: float) -> System:
    arrays = mdp.first_pair, mdp.first_outcome, mdp.successor, mdp.probability, mdp.pair_reward
    return assemble(*arrays, discount, len(mdp.final_state) > 0, mdp.ascending)


def regroup(system: System, pairs: Ints, owner: Ints, merged: Ints | None = None) -> System:
    """A system of the chosen pairs, given with the states that now own them, in order.

    `merged` maps each old state, and lastly the end, to a new one.
    """
    first_outcome, entries = take_rows(system.first_outcome, pairs)
    successor = system.successor[entries]
    n = system.n
    if merged is not None:
        successor, n = merged.astype(np.uint32)[successor], int(merged[-1])
    first_pair = offsets(np.bincount(owner, minlength=n))
    probability, reward = system.probability[entries], system.reward[pairs]
    return assemble(first_pair, first_outcome, successor, probability, reward, system.discount)


def with_exits(system: System, states: Ints, reward: Floats) -> System:
    """Give each of `states`, which are sorted, a last pair that pays and ends the episode."""
    at_pair = system.first_pair[1:][states].astype(np.intp)
    at_outcome = system.first_outcome[at_pair].astype(np.intp)
    return assemble(
        system.first_pair + offsets(np.bincount(states, minlength=system.n)),
        offsets(np.insert(row_lengths(system.first_outcome), at_pair, 1)),
        np.insert(system.successor, at_outcome, system.n),
        np.insert(system.probability, at_outcome, 1.0),
        np.insert(system.reward, at_pair, reward),
        system.discount,
    )


def mix(system: System, weight: Floats) -> System:
    """The one-action system of a policy that takes each pair with probability `weight`."""
    used: Bools = weight > 0
    pairs = np.flatnonzero(used)
    first_outcome, entries = take_rows(system.first_outcome, pairs)
    first_used = offsets(used)[system.first_pair]
    acts = row_lengths(first_used) > 0
    first_used = np.append(first_used[:-1][acts], first_used[-1])
    return assemble(
        offsets(acts),
        first_outcome[first_used],
        system.successor[entries],
        system.probability[entries] * np.repeat(weight[pairs], row_lengths(first_outcome)),
        expectation(weight[pairs], system.reward[pairs], first_used),
        system.discount,
    )


def follow(system: System, policy: Indices) -> System:
    """The one-action system of a deterministic policy."""
    states = np.flatnonzero(policy != NONE)
    return regroup(system, policy[states], states)


def transition_matrix(system: System, weight: Bools | None = None) -> sparse.csr_array:
    """States, and lastly the end, by the same: the sum of the outcomes' `weight` or probability."""
    from scipy import sparse

    first = np.append(system.first_outcome[system.first_pair], len(system.successor))
    parts = system.probability if weight is None else weight, system.successor, first
    matrix = sparse.csr_array(parts, shape=(system.n + 1, system.n + 1), copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def aperiodic(system: System) -> System:
    """The system, staying put half the time: no period, half the gain, and the same bias."""
    ends = system.first_outcome[1:].astype(np.intp)
    return assemble(
        system.first_pair,
        offsets(row_lengths(system.first_outcome) + 1),
        np.insert(system.successor, ends, row_of_each(system.first_pair)),
        np.insert(system.probability / 2, ends, 0.5),
        system.reward / 2,
        1.0,
    )


def ending_at(stop: Bools) -> Ints:
    """A `merged` for `regroup` that makes each state in `stop` the end."""
    return np.where(np.append(stop, True), len(stop), np.arange(len(stop) + 1))


def ending_probability(system: System) -> Floats:
    """Each pair's probability of ending the episode."""
    ending: Floats = system.probability * (system.successor == system.n)
    return reduce_rows(np.add, ending, system.first_outcome)


def first_pairs(first_pair: Indices) -> Indices:
    """The policy that takes each state's first pair."""
    return np.where(first_pair[1:] > first_pair[:-1], first_pair[:-1], np.uint32(NONE))


def pairs_of(policy: Indices) -> Indices:
    """The pairs that a policy takes."""
    return np.asarray(policy[policy != NONE])


def action_positions(pair_action: Indices, policy: Indices) -> Ints:
    """A policy as the position of each state's action."""
    actions = pair_action.view(np.int32).take(policy, mode="clip")
    actions[policy == NONE] = NO_ACTION
    return actions


@kernel
def _longest(first: Indices) -> int:
    longest = 0
    for row in range(len(first) - 1):
        longest = max(longest, signed(first[row + 1]) - signed(first[row]))
    return longest
