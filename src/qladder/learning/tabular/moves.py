"""What a learner does at each step about free loops: count its moves, and cap idle values."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from qladder.learning.tabular.agent import Agent, Step
from qladder.model.arrays import Bools, Floats, Ints
from qladder.model.policy import NO_ACTION, best_of
from qladder.runtime.jit import inline, rebind, signed

# A move is one integer: its pair's place in the table, its next state, and if it was rewarded.
ENDED = 2**31 - 1
JUST_UNDER = 1 - 1e-12

# A whole number in a kernel, or an array of them outside one.
Whole: TypeAlias = Any


def code(pair: Whole, reached: Whole, rewarded: Whole) -> Whole:
    return pair << 32 | reached << 1 | rewarded


_code = inline(rebind(code))


@inline
def record(agent: Agent, step: Step) -> None:
    """The first entry of `agent.moves` counts those after it."""
    pair = signed(step.state) * agent.q.shape[1] + signed(step.action)
    reached = ENDED if step.terminated else signed(step.next_state)
    agent.moves[0] += 1
    agent.moves[agent.moves[0]] = _code(pair, reached, step.reward != 0.0)


@inline
def cap_idle(agent: Agent, state: int, copies: bool) -> None:
    """Keep a state's idle pairs just under its best other pair, or at 0 if that is more.

    Otherwise they would hold on to the highest value that noise ever gave the state. With
    `copies`, the table is the mean of the further tables, which move with it.
    """
    best = 0.0
    for action in range(agent.q.shape[1]):
        value = agent.q[state, action]
        best = value if value > best and not agent.idle[state, action] else best
    for action in range(agent.q.shape[1]):
        excess = agent.q[state, action] - best * JUST_UNDER
        if agent.idle[state, action] and excess > 0.0:
            agent.q[state, action] -= excess
            for table in range(len(agent.tables) * copies):
                agent.tables[table, state, action] -= excess


class Moves(NamedTuple):
    """The distinct moves, in order of their pairs, and how often each was seen."""

    codes: Ints = np.zeros(0, np.int64)
    counts: Ints = np.zeros(0, np.int64)

    @property
    def pair(self) -> Ints:
        return self.codes >> 32

    @property
    def next_state(self) -> Ints:
        """`ENDED` for the end of the episode."""
        return np.asarray(self.codes >> 1 & ENDED)

    @property
    def rewarded(self) -> Bools:
        return np.asarray(self.codes & 1 > 0)

    def plus(self, more: Ints) -> Moves:
        new, counts = np.unique(more, return_counts=True)
        codes, places = np.unique(np.append(self.codes, new), return_inverse=True)
        return Moves(codes, np.bincount(places, np.append(self.counts, counts)).astype(np.int64))

    def fit(self, rows: int, actions: int) -> bool:
        """Whether they could be those of a table of this shape."""
        known = (self.codes >= 0) & (self.pair < rows * actions)
        known &= (self.next_state < rows) | (self.next_state == ENDED)
        ordered = (np.diff(self.codes) > 0).all() and self.codes.shape == self.counts.shape
        return bool(ordered and known.all() and (self.counts > 0).all())


class Review(NamedTuple):
    """What the moves seen say of a table at discount 1.

    Attributes:
        places: Where the free pairs of states on free loops lie in the flattened table.
        worth: Their values. A loop is worth its best way out, or 0 if staying is better.
        actions: For each row, the greedy action that ends soonest, or -1 if that is not known.
    """

    places: Ints
    worth: Floats
    actions: Ints

    def apply(self, q: Floats) -> Ints:
        """Write the values into the table, and give each row's greedy action."""
        q.flat[self.places] = self.worth
        return np.where(self.actions == NO_ACTION, best_of(q), self.actions)
