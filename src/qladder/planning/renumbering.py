"""Putting a system's states in a new order, so that sweeps in that order read memory in order."""

from __future__ import annotations

from typing import Any

import numpy as np

from qladder.model.arrays import Floats, Indices, frozen
from qladder.planning.system import NONE, System
from qladder.runtime.jit import kernel, signed
from qladder.runtime.threads import spread


def renumber(system: System, order: Indices) -> System:
    """The same system with its states in a new order. Each keeps its pairs in their order."""
    rank = np.empty(system.n + 1, np.uint32)
    first_pair, first_outcome = np.empty_like(rank), np.empty_like(system.first_outcome)
    _lay_out(system, order, rank, first_pair, first_outcome)
    rest = np.empty_like(system.successor), np.empty_like(system.probability)
    arrays: Any = first_pair, first_outcome, *rest, np.empty_like(system.reward)
    spread(lambda block: _move(system, rank, *arrays + block), system.blocks())
    return System._make(
        (*map(frozen, arrays), system.discount, system.can_end, system.width, False)
    )


def carry(policy: Indices, old: System, new: System, order: Indices, *, back: bool) -> Indices:
    """A policy of `old` as one of `new`, which is `old` renumbered or, if `back`, the reverse."""
    carried = np.empty_like(policy)
    _carry(policy, old.first_pair, new.first_pair, order, back, carried)
    return carried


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
def _lay_out(
    system: System, order: Indices, rank: Indices, first_pair: Indices, first_outcome: Indices
) -> None:
    """Where each state's pairs will start, and the outcomes of its first pair."""
    n_pairs = n_outcomes = 0
    for position in range(len(order)):
        state = order[position]
        begin, end = system.first_pair[state], system.first_pair[state + 1]
        rank[state], first_pair[position], first_outcome[n_pairs] = position, n_pairs, n_outcomes
        n_pairs += signed(end - begin)
        n_outcomes += signed(system.first_outcome[end] - system.first_outcome[begin])
    rank[-1], first_pair[-1], first_outcome[-1] = len(order), n_pairs, n_outcomes


@kernel
def _move(
    system: System,
    rank: Indices,
    first_pair: Indices,
    first_outcome: Indices,
    successor: Indices,
    probability: Floats,
    reward: Floats,
    first: int,
    last: int,
) -> None:
    # Reading in order and scattering the writes is several times faster than the reverse.
    for state in range(first, last):
        to_pair = signed(first_pair[rank[state]])
        to = signed(first_outcome[to_pair])
        for pair in range(system.first_pair[state], system.first_pair[state + 1]):
            first_outcome[to_pair], reward[to_pair] = to, system.reward[pair]
            to_pair += 1
            for outcome in range(system.first_outcome[pair], system.first_outcome[pair + 1]):
                successor[to] = rank[system.successor[outcome]]
                probability[to] = system.probability[outcome]
                to += 1
