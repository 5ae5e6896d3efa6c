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
    """States, their state-action pairs, and the pairs' outcomes, laid out as in `MDP`.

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

    def regroup(self, pairs: Ints, owner: Ints, merged: Ints | None = None) -> System:
        """A system of the chosen pairs, given with the states that now own them, in order.

        `merged` maps each old state, and lastly the end, to a new one.
        """
        first_outcome, entries = take_rows(self.first_outcome, pairs)
        successor, n = self.successor[entries], self.n
        if merged is not None:
            successor, n = merged.astype(np.uint32)[successor], int(merged[-1])
        first_pair = offsets(np.bincount(owner, minlength=n))
        probability, reward = self.probability[entries], self.reward[pairs]
        return assemble(first_pair, first_outcome, successor, probability, reward, self.discount)

    def with_exits(self, states: Ints, reward: Floats) -> System:
        """Give each of `states`, which are sorted, a last pair that pays and ends the episode."""
        at_pair = self.first_pair[1:][states].astype(np.intp)
        at_outcome = self.first_outcome[at_pair].astype(np.intp)
        return assemble(
            self.first_pair + offsets(np.bincount(states, minlength=self.n)),
            offsets(np.insert(row_lengths(self.first_outcome), at_pair, 1)),
            np.insert(self.successor, at_outcome, self.n),
            np.insert(self.probability, at_outcome, 1.0),
            np.insert(self.reward, at_pair, reward),
            self.discount,
        )

    def mix(self, weight: Floats) -> System:
        """The one-action system of a policy that takes each pair with probability `weight`."""
        used: Bools = weight > 0
        pairs = np.flatnonzero(used)
        first_outcome, entries = take_rows(self.first_outcome, pairs)
        first_used = offsets(used)[self.first_pair]
        acts = row_lengths(first_used) > 0
        first_used = np.append(first_used[:-1][acts], first_used[-1])
        return assemble(
            offsets(acts),
            first_outcome[first_used],
            self.successor[entries],
            self.probability[entries] * np.repeat(weight[pairs], row_lengths(first_outcome)),
            expectation(weight[pairs], self.reward[pairs], first_used),
            self.discount,
        )

    def until(self, stop: Bools, usable: Bools | bool = True) -> tuple[System, Ints]:
        """The system of usable pairs, ended on reaching a state in `stop`; and the pairs kept."""
        owner = row_of_each(self.first_pair)
        pairs = np.flatnonzero(usable & ~stop[owner])
        to_end = np.where(np.append(stop, True), self.n, np.arange(self.n + 1))
        return self.regroup(pairs, owner[pairs], to_end), pairs

    def follow(self, policy: Indices) -> System:
        """The one-action system of a deterministic policy."""
        states = np.flatnonzero(policy != NONE)
        return self.regroup(policy[states], states)

    def transition_matrix(self, weight: Bools | None = None) -> sparse.csr_array:
        """The sum of the outcomes' `weight` or probability, by state and successor or end."""
        from scipy import sparse

        first = np.append(self.first_outcome[self.first_pair], len(self.successor))
        parts = self.probability if weight is None else weight, self.successor, first
        matrix = sparse.csr_array(parts, shape=(self.n + 1, self.n + 1), copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix

    def aperiodic(self) -> System:
        """The system, staying put half the time: no period, half the gain, and the same bias."""
        ends = self.first_outcome[1:].astype(np.intp)
        return assemble(
            self.first_pair,
            offsets(row_lengths(self.first_outcome) + 1),
            np.insert(self.successor, ends, row_of_each(self.first_pair)),
            np.insert(self.probability / 2, ends, 0.5),
            self.reward / 2,
            1.0,
        )

    def ending_probability(self) -> Floats:
        """Each pair's probability of ending the episode."""
        ending: Floats = self.probability * (self.successor == self.n)
        return reduce_rows(np.add, ending, self.first_outcome)


def assemble(
    first_pair: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    reward: Floats,
    discount: float,
) -> System:
    """A system from arrays. They are made read-only, so that kernels compile just once."""
    can_end = bool(successor.max(initial=0) == len(first_pair) - 1)
    rows = frozen(first_pair), frozen(first_outcome), frozen(successor), frozen(probability)
    return System(*rows, frozen(reward), float(discount), can_end, _longest(first_outcome))


def from_model(mdp: MDP, discount: float) -> System:
    arrays = mdp.first_pair, mdp.first_outcome, mdp.successor, mdp.probability, mdp.pair_reward
    can_end, width = len(mdp.final_state) > 0, _longest(mdp.first_outcome)
    return System(*arrays, float(discount), can_end, width, mdp.ascending)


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
