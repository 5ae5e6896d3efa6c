"""What an update rule is handed, and the helpers that it can call.

A rule is a function `(agent, step) -> None` that changes `agent.q`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qladder.learning.tabular.random import Stream
from qladder.model.arrays import Floats
from qladder.runtime.jit import inline

MEMORY_WIDTH = 6


class Agent(NamedTuple):
    """All that a learner knows.

    Attributes:
        q: States by actions, with NaN where an action is unavailable. For prediction it has one
            column, the states' values, and each step's action is 0.
        visits: How often each pair has been taken, this step included.
        tables: Further tables shaped like `q`, for the rule's own use.
        memory: Rows of six numbers for the rule's own use. It grows to allow one more row a step.
        counters: For the rule's own use. The first is the number of rows of `memory` in use.
        params: The rule's settings.
        policies: For prediction, the behaviour's and the target's probabilities.
        rng: For `uniform` and `below`.
        favourite: The greedy action last taken in each state. Only exploration uses it.
        trail: At discount 1, the latest moves. Only the search for free loops uses it.
        idle: At discount 1, the pairs on a free loop that do not make for its best way out.
    """

    q: Floats
    visits: Floats
    tables: Floats
    memory: Floats
    counters: NDArray[np.int64]
    params: Floats
    policies: Floats
    rng: Stream
    favourite: NDArray[np.uint32]
    discount: float
    trail: NDArray[np.int64]
    idle: NDArray[np.bool_]


class Rate(NamedTuple):
    """The step size now: `level`, unless `scale` is above 0 and it goes by the count of updates."""

    level: float
    scale: float
    power: float


class Step(NamedTuple):
    """One transition. States and actions are positions, and costs come as negative rewards.

    Attributes:
        next_action: What will be taken next, if the rule is on-policy and the episode goes on.
        terminated: The episode is over, so nothing follows.
        truncated: A time limit cut the episode off. What would have followed still counts.
        step_size: For this state and action.
        exploration: The present epsilon, or the temperature under softmax.
        ratio: The target policy's probability of the action over the behaviour's; 1 in control.
    """

    state: int
    action: int
    reward: float
    next_state: int
    next_action: int
    terminated: bool
    truncated: bool
    step_size: float
    exploration: float
    ratio: float
    rate: Rate


@inline
def best_value(q: Floats, state: int) -> float:
    """The highest value among a state's available actions."""
    best = -np.inf
    for action in range(q.shape[1]):
        best = q[state, action] if q[state, action] > best else best
    return best


@inline
def step_size(rate: Rate, count: float) -> float:
    """For a value that has now been updated `count` times."""
    if rate.scale == 0.0:
        return rate.level
    size = rate.scale / (rate.scale + count - 1.0)
    return size if rate.power == 1.0 else float(size**rate.power)
