"""What a learner does at each step about free loops: count its moves, and cap idle values."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from qladder.learning.tabular.agent import Agent, Step
from qladder.model.arrays import Bools, Ints
from qladder.runtime.jit import inline, rebind, signed

# A move is one integer: its pair's place in the table, its next state, and whether it paid.
ENDED = 2**31 - 1
JUST_UNDER = 1 - 1e-12


def code(pair: Any, reached: Any, paid: Any) -> Any:
    return pair << 32 | reached << 1 | paid


_code = inline(rebind(code))


@inline
def record(agent: Agent, step: Step) -> None:
    """The first entry of the trail counts those after it."""
    pair = signed(step.state) * agent.q.shape[1] + signed(step.action)
    reached = ENDED if step.terminated else signed(step.next_state)
    agent.trail[0] += 1
    agent.trail[agent.trail[0]] = _code(pair, reached, step.reward != 0.0)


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

    codes: Any = np.zeros(0, np.int64)
    counts: Any = np.zeros(0, np.int64)

    @property
    def pair(self) -> Ints:
        return np.asarray(self.codes >> 32)

    @property
    def next_state(self) -> Ints:
        """`ENDED` for the end of the episode."""
        return np.asarray(self.codes >> 1 & ENDED)

    @property
    def paid(self) -> Bools:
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
