"""Putting a system's states in a new order, so that sweeps in that order read memory in order."""

import numpy as np

from qladder.model.arrays import Floats, Indices, frozen
from qladder.planning.system import NONE, System
from qladder.runtime.jit import kernel, signed
from qladder.runtime.threads import spread


class Renumbering:
    """A copy of a system with its states in a new `order`. Each keeps its pairs in their order."""

    def __init__(self, old: System, order: Indices) -> None:
        arrays, rank = [np.empty_like(a) for a in old[:5]], np.empty(old.n + 1, np.uint32)
        new = System._make((*arrays, old.discount, old.can_end, old.width, False))
        _lay_out(old, new, order, rank)
        spread(lambda block: _move(old, new, rank, *block), old.blocks())
        for array in arrays:
            frozen(array)
        self.system, self.order, self._first_pair = new, order, old.first_pair

    def policy(self, policy: Indices, *, back: bool = False) -> Indices:
        """A policy of the old system as one of the new or, if `back`, the reverse."""
        firsts, out = (self._first_pair, self.system.first_pair), np.empty_like(policy)
        _carry(policy, firsts[back], firsts[not back], self.order, back, out)
        return out

    def restored(self, values: Floats) -> Floats:
        """Values of the new system, in the old order."""
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored


@kernel
def _carry(
    policy: Indices, old: Indices, new: Indices, order: Indices, back: bool, out: Indices
) -> None:
    for position in range(len(order)):
        state = signed(order[position])
        source, target = (position, state) if back else (state, position)
        pair = policy[source]
        out[target] = NONE if pair == NONE else signed(pair - old[source] + new[target])


@kernel
def _lay_out(old: System, new: System, order: Indices, rank: Indices) -> None:
    """Where each state's pairs will start, and the outcomes of its first pair."""
    n_pairs = n_outcomes = 0
    for position in range(len(order)):
        state = order[position]
        begin, end = old.first_pair[state], old.first_pair[state + 1]
        rank[state] = position
        new.first_pair[position], new.first_outcome[n_pairs] = n_pairs, n_outcomes
        n_pairs += signed(end - begin)
        n_outcomes += signed(old.first_outcome[end] - old.first_outcome[begin])
    rank[-1], new.first_pair[-1], new.first_outcome[-1] = len(order), n_pairs, n_outcomes


@kernel
def _move(old: System, new: System, rank: Indices, first: int, last: int) -> None:
    # Reading in order and scattering the writes is several times faster than the reverse.
    for state in range(first, last):
        to_pair = signed(new.first_pair[rank[state]])
        to = signed(new.first_outcome[to_pair])
        for pair in range(old.first_pair[state], old.first_pair[state + 1]):
            new.first_outcome[to_pair], new.reward[to_pair] = to, old.reward[pair]
            to_pair += 1
            for outcome in range(old.first_outcome[pair], old.first_outcome[pair + 1]):
                new.successor[to] = rank[old.successor[outcome]]
                new.probability[to] = old.probability[outcome]
                to += 1
