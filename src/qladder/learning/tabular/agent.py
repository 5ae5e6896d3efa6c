"""What an update rule is handed, and the helpers that it can call.

A rule is a function `(agent, step) -> None` that changes `agent.q`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qladder.model.arrays import Floats
from qladder.runtime.jit import inline
from qladder.runtime.random import Stream

# A row of memory is six numbers. The first counter is of the rows in use.
MEMORY_WIDTH, USED = 6, 0


class Agent(NamedTuple):
    """All that a learner knows.

    Attributes:
        q: States by actions, with NaN where an action is unavailable. For prediction it has one
            column, the states' values, and each step's action is 0.
        visits: How often each pair has been taken, this step included.
        tables: Further tables shaped like `q`, for the rule's own use.
        memory: Rows of six numbers for the rule's own use. It grows to allow one more row a step.
            A built-in rule gives the six their names.
        counters: For the rule's own use. The first is the number of rows of `memory` in use.
            A built-in rule keeps them all at 0 or more.
        params: The rule's settings: an array, or for a built-in rule a named tuple.
        policies: For prediction, the behaviour's and the target's probabilities.
        rng: For `uniform` and `below`.
        last_greedy: The greedy action last taken in each state. Only exploration uses it.
        moves: At discount 1, the latest moves. Only the search for free loops uses it.
        idle: At discount 1, the pairs on a free loop that do not lead towards its best exit.
    """

    q: Floats
    visits: Floats
    tables: Floats
    memory: Any
    counters: NDArray[np.int64]
    params: Any
    policies: Floats
    rng: Stream
    last_greedy: NDArray[np.uint32]
    discount: float
    moves: NDArray[np.int64]
    idle: NDArray[np.bool_]


class StepSize(NamedTuple):
    """The present step size: `level` if `scale` is 0, and else that of `Visits(scale, power)`."""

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
    schedule: StepSize


@inline
def best_value(q: Floats, state: int) -> float:
    """The highest value among a state's available actions."""
    best = -np.inf
    for action in range(q.shape[1]):
        best = q[state, action] if q[state, action] > best else best
    return best


@inline
def step_size(schedule: StepSize, count: float) -> float:
    """The step size for a value that has now been updated `count` times."""
    if schedule.scale == 0.0:
        return schedule.level
    size = schedule.scale / (schedule.scale + count - 1.0)
    return size if schedule.power == 1.0 else float(size**schedule.power)


class RuleSpec(NamedTuple):
    """An update rule, and what it needs. `monte_carlo.py` uses most of this.

    A built-in rule checks no bounds, so it must ask for the tables and memory that it uses.

    Attributes:
        on_policy: Whether the next action is picked before the update, as `step.next_action`.
        params: For `agent.params`.
        tables: How many further tables it keeps, as zeros or else as `copies` of `q`.
        row: The type of a row of `agent.memory`, if it uses that. It has six fields.
        built_in: Whether it is ours, and so can be cached and go without bounds checks.
        in_bounds: Whether what a saved agent remembers keeps the rule within its arrays.
        cut_off_note: What to tell the user if an episode was truncated.
    """

    rule: Callable[[Agent, Step], None]
    on_policy: bool = False
    params: object = ()
    tables: int = 0
    copies: bool = False
    row: np.dtype[Any] | None = None
    built_in: bool = True
    in_bounds: Callable[[Agent], bool] = lambda _: True
    cut_off_note: str = ""

    def in_use(self, agent: Agent) -> NDArray[Any]:
        """The rows of memory that matter. An n-step ring may wrap round, by the second counter."""
        return np.asarray(agent.memory[: agent.counters[:2].sum() + 1 if self.built_in else None])
