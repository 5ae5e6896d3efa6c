"""What a tabular learner does at each step: explore, and call its update rule.

`begin` and `observe` are templates. `compiled` copies them with `rule`, `choose` and the switches
bound to an algorithm's own, so that the rule is inlined and the result still caches on disk.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from qladder.environments.episodes import Records
from qladder.environments.tables.loop import Tables, episode_loop
from qladder.learning.tabular.agent import Agent, Step, StepSize, step_size
from qladder.learning.tabular.moves import cap_idle, record
from qladder.runtime.jit import inline, kernel, rebind, signed, uncached_kernel, unsigned
from qladder.runtime.random import Stream

rule: Any = None
choose: Any = None
# An on-policy rule picks its next action before it updates, and must then take it.
ON_POLICY = False
PREDICTS = False
# At discount 1: whether to record moves, whether to cap idle values, and in the further tables too.
RECORD_MOVES = CAP_FREE_LOOPS = CAP_COPIES = False
# The table's width if it is small, or else 0. Asserting it lets the compiler unroll loops over it.
FEW_COLUMNS = 0
run_episodes: Any = None


class Line(NamedTuple):
    """A setting that moves by `slope` for each step or episode, `until` so many."""

    start: float
    slope: float
    until: float


class Schedules(NamedTuple):
    """The step size and the exploration. `scale` and `power` are those of `Visits`."""

    step_size: Line
    exploration: Line
    scale: float
    power: float
    by_episodes: bool


@inline
def _value(line: Line, time: int) -> float:
    return max(0.0, line.start + line.slope * min(float(time), line.until))


def begin(agent: Agent, schedules: Schedules, time: int, state: int) -> int:
    """The first action of an episode."""
    return signed(choose(agent, unsigned(state), _value(schedules.exploration, time)))


def observe(
    agent: Agent,
    schedules: Schedules,
    time: int,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
) -> int:
    """Learn from a transition, and return the next action."""
    exploration = _value(schedules.exploration, time)
    state, action, next_state = unsigned(state), unsigned(action), unsigned(next_state)
    next_action, ratio = 0, 1.0
    if CAP_FREE_LOOPS:
        cap_idle(agent, next_state, CAP_COPIES)
    if ON_POLICY and not terminated:
        next_action = signed(choose(agent, next_state, exploration))
    column, next_column = action, unsigned(next_action)
    if PREDICTS:
        ratio = agent.policies[1, state, action] / agent.policies[0, state, action]
        column = next_column = unsigned(0)
    agent.visits[state, column] += 1.0
    schedule = StepSize(_value(schedules.step_size, time), schedules.scale, schedules.power)
    size = step_size(schedule, agent.visits[state, column])
    step = Step(
        state, column, reward, next_state, next_column, terminated, truncated, size,
        exploration, ratio, schedule,
    )  # fmt: skip
    rule(agent, step)
    if RECORD_MOVES:
        record(agent, step)
    if CAP_FREE_LOOPS:
        cap_idle(agent, state, CAP_COPIES)
    if not (ON_POLICY or terminated or truncated):
        next_action = signed(choose(agent, next_state, exploration))
    return next_action


def on_tables(
    agent: Agent,
    schedules: Schedules,
    tables: Tables,
    rng: Stream,
    clock: Records,
    finished: Records,
    last_step: int,
    time_limit: int,
) -> None:
    if FEW_COLUMNS:
        assert agent.q.shape[1] == agent.visits.shape[1] == FEW_COLUMNS
    run_episodes(agent, schedules, tables, rng, clock, finished, last_step, time_limit)


class Kernels(NamedTuple):
    """`on_tables` learns on a model. `begin` and `observe` serve a Gymnasium environment."""

    on_tables: Callable[..., None]
    begin: Callable[..., int]
    observe: Callable[..., int]


@cache
def compiled(
    rule: Callable[..., None],
    choose: Callable[..., int],
    built_in: bool,
    columns: int,
    **switches: bool,
) -> Kernels:
    """The kernels for a rule. Only a built-in one is kept on disk."""
    parts = {"rule": rule, "choose": choose, **switches}
    entry = kernel if built_in else uncached_kernel
    loop = inline(episode_loop(inline(rebind(begin, **parts)), inline(rebind(observe, **parts))))
    unrolled = rebind(on_tables, run_episodes=loop, FEW_COLUMNS=columns if columns <= 8 else 0)
    return Kernels(entry(unrolled), entry(rebind(begin, **parts)), entry(rebind(observe, **parts)))
