"""The one learning loop, compiled once for each rule and way of exploring.

The functions here are templates. `compiled` copies them with `rule`, `choose` and the switches
bound to an algorithm's own, so the rule is inlined and the result still caches on disk.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from qladder.learning.tabular.agent import Agent, Rate, Step, step_size
from qladder.learning.tabular.moves import cap_idle, record
from qladder.learning.tabular.random import Stream
from qladder.learning.tabular.simulator import Records, Simulator, draw_outcome, draw_start
from qladder.runtime.jit import inline, kernel, rebind, signed, uncached_kernel, unsigned
from qladder.runtime.prefetch import prefetch

Rule = Callable[[Agent, Step], None]
Chooser = Callable[[Agent, int, float], int]

rule: Any = None
choose: Any = None
# An on-policy rule picks its next action before it updates, and must then take it.
ON_POLICY = False
PREDICTS = False
# At discount 1: whether to record moves, whether to cap idle values, and in the further tables too.
RECORDS = CAPS = COPIES = False
# The table's width if it is small, or else 0. Asserting it lets the compiler unroll loops over it.
FEW_COLUMNS = 0

# Where a run stands. A length of 0 means that the next step opens an episode.
CLOCK = np.dtype(
    [(name, "i8") for name in ("steps", "episodes", "length", "state", "action")]
    + [("total", "f8")]
)


class Line(NamedTuple):
    """A setting that moves by `slope` for each step or episode, `until` so many."""

    start: float
    slope: float
    until: float


class Plan(NamedTuple):
    """The schedules. `scale` and `power` are those of a step size that goes by visits."""

    step_size: Line
    exploration: Line
    scale: float
    power: float
    by_episodes: bool


class Loop(NamedTuple):
    """`simulate` plays a model. `begin` and `observe` serve an environment that Python steps."""

    simulate: Any
    begin: Any
    observe: Any


@inline
def _value(line: Line, time: int) -> float:
    return max(0.0, line.start + line.slope * min(float(time), line.until))


def begin(agent: Agent, plan: Plan, time: int, state: int) -> int:
    """The first action of an episode."""
    return signed(choose(agent, unsigned(state), _value(plan.exploration, time)))


def observe(
    agent: Agent,
    plan: Plan,
    time: int,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
) -> int:
    """Learn from a transition, and return the next action."""
    exploration = _value(plan.exploration, time)
    state, action, next_state = unsigned(state), unsigned(action), unsigned(next_state)
    next_action, ratio = 0, 1.0
    if CAPS:
        cap_idle(agent, next_state, COPIES)
    if ON_POLICY and not terminated:
        next_action = signed(choose(agent, next_state, exploration))
    column, next_column = action, unsigned(next_action)
    if PREDICTS:
        ratio = agent.policies[1, state, action] / agent.policies[0, state, action]
        column = next_column = unsigned(0)
    agent.visits[state, column] += 1.0
    rate = Rate(_value(plan.step_size, time), plan.scale, plan.power)
    size = step_size(rate, agent.visits[state, column])
    step = Step(
        state, column, reward, next_state, next_column, terminated, truncated, size,
        exploration, ratio, rate,
    )  # fmt: skip
    rule(agent, step)
    if RECORDS:
        record(agent, step)
    if CAPS:
        cap_idle(agent, state, COPIES)
    if not (ON_POLICY or terminated or truncated):
        next_action = signed(choose(agent, next_state, exploration))
    return next_action


def simulate(
    agent: Agent,
    plan: Plan,
    world: Simulator,
    rng: Stream,
    clocks: Records,
    finished: Records,
    last_step: int,
    time_limit: int,
) -> None:
    """Learn until `last_step`, or until `finished` is full.

    Stopping here is no event for the learner: the next call goes on mid-episode.
    """
    if FEW_COLUMNS:
        assert agent.q.shape[1] == agent.visits.shape[1] == FEW_COLUMNS
    clock = clocks[0]
    steps, episodes, length = clock["steps"], clock["episodes"], clock["length"]
    state, action, total = clock["state"], clock["action"], clock["total"]
    count = 0
    while steps < last_step and count < len(finished):
        time = episodes + count if plan.by_episodes else steps
        terminated = truncated = False
        if length == 0:
            start = draw_start(world, rng)
            state, terminated, total = signed(start["state"]), start["ends"], 0.0
            if not terminated:
                action = begin(agent, plan, time, state)
        if not terminated:
            outcome = draw_outcome(world, state, action, rng)
            reward, reached, terminated = (
                outcome["reward"],
                signed(outcome["state"]),
                outcome["ends"],
            )
            prefetch(world.cells, reached * world.cells.shape[1])
            steps, length, total = steps + 1, length + 1, total + reward
            truncated = length >= time_limit and not terminated
            action = observe(
                agent, plan, time, state, action, reward, reached, terminated, truncated
            )
            state = reached
        if terminated or truncated:
            episode = finished[count]
            episode["total"], episode["length"], episode["truncated"] = total, length, truncated
            count, length = count + 1, 0
    clock["steps"], clock["episodes"], clock["length"] = steps, episodes + count, length
    clock["state"], clock["action"], clock["total"] = state, action, total


@cache
def compiled(rule: Rule, choose: Chooser, trusted: bool, columns: int, **switches: bool) -> Loop:
    """The loop for a rule. Only one that is `trusted`, being ours, is kept on disk."""
    parts = {"rule": rule, "choose": choose, **switches}
    entry = kernel if trusted else uncached_kernel
    inner = {f.__name__: inline(rebind(f, **parts)) for f in (begin, observe)}
    unrolled = rebind(simulate, **inner, FEW_COLUMNS=columns if columns <= 8 else 0)
    return Loop(entry(unrolled), entry(rebind(begin, **parts)), entry(rebind(observe, **parts)))
