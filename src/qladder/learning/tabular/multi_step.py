"""n-step returns and eligibility traces. Sutton and Barto (2018), chapters 7 and 12.

Each rule serves SARSA and, on a table of one column, TD prediction.
"""

from typing import Any, Literal, NamedTuple

import numpy as np

from qladder.learning.tabular.agent import USED, Agent, RuleSpec, Step
from qladder.runtime.errors import Error, check_count, check_number
from qladder.runtime.jit import inline

Trace = Literal["replacing", "accumulating"]

# A row of memory. Its `mark` is its eligibility trace, or for Monte Carlo flags a repeated visit.
PAST_STEP = np.dtype(
    [("state", "u8"), ("action", "u8")]
    + [(name, "f8") for name in ("reward", "step_size", "ratio", "mark")]
)
# The counter that says where the n-step rule's ring of steps begins.
OLDEST = 1
# A trace is dropped once it has faded to this, so a step costs only what the live ones do.
FADED = 1e-4


class NStep(NamedTuple):
    n: int


class Traces(NamedTuple):
    lam: float
    accumulating: bool


@inline
def remember(past: Any, step: Step, mark: float) -> None:
    past.state, past.action, past.reward = step.state, step.action, step.reward
    past.step_size, past.ratio, past.mark = step.step_size, step.ratio, mark


@inline
def next_value(agent: Agent, step: Step) -> float:
    return 0.0 if step.terminated else float(agent.q[step.next_state, step.next_action])


@inline
def n_step(agent: Agent, step: Step) -> None:
    """Update the step that is n back, or at an episode's end all that are waiting."""
    n, held, oldest = agent.params.n, agent.counters[USED] + 1, agent.counters[OLDEST]
    row = oldest + held - 1
    row -= n * (row >= n)
    remember(agent.memory[row], step, 0.0)
    ended = step.terminated or step.truncated
    if ended or held == n:
        g, ratio = next_value(agent, step), 1.0
        for age in range(held):
            past = agent.memory[row]
            g, ratio = past.reward + agent.discount * g, ratio * past.ratio
            if ended or age == n - 1:
                pair = past.state, past.action
                agent.q[pair] += past.step_size * ratio * (g - agent.q[pair])
            row = (row if row else n) - 1
        held, oldest = (0, 0) if ended else (n - 1, (oldest + 1) * (oldest + 1 < n))
    agent.counters[USED], agent.counters[OLDEST] = held, oldest


@inline
def traces(agent: Agent, step: Step) -> None:
    """Move every value by the TD error, in proportion to its trace. Memory lists the live ones."""
    memory, live, (lam, accumulating) = agent.memory, agent.counters[USED], agent.params
    td_target = step.reward + agent.discount * next_value(agent, step)
    td_error = td_target - agent.q[step.state, step.action]
    fade, own_trace, row = agent.discount * lam * step.ratio, 1.0, 0
    while row < live:
        past = memory[row]
        trace, repeated = past.mark * fade, past.state == step.state and past.action == step.action
        if repeated and accumulating:
            own_trace += agent.discount * lam * past.mark
        if repeated or trace < FADED:
            live -= 1
            memory[row] = memory[live]
        else:
            past.mark = trace
            agent.q[past.state, past.action] += past.step_size * trace * td_error
            row += 1
    remember(memory[live], step, own_trace * step.ratio)
    agent.q[step.state, step.action] += step.step_size * own_trace * step.ratio * td_error
    agent.counters[USED] = 0 if step.terminated or step.truncated else live + 1


def multi_step(n: int, lam: float, trace: Trace) -> RuleSpec | None:
    """The rule that these settings ask for, or None if they look only one step ahead."""
    n, lam = min(2**40, check_count("n_step", n)), check_number("lam", lam, 0, 1)
    if trace not in ("replacing", "accumulating"):
        raise Error(f"trace is {trace!r}. Choose 'replacing' or 'accumulating'.")
    if n > 1 and lam > 0:
        raise Error("Both n_step and lam were given. They are two ways to look ahead: choose one.")
    if lam > 0:
        settings = Traces(lam, trace == "accumulating")
        return RuleSpec(traces, True, settings, row=PAST_STEP, in_bounds=steps_in_bounds)
    if n > 1:
        return RuleSpec(n_step, True, NStep(n), row=PAST_STEP, in_bounds=_ring_in_bounds)
    return None


def steps_in_bounds(agent: Agent) -> bool:
    pairs = np.column_stack([agent.memory["state"], agent.memory["action"]])
    return bool((pairs < agent.q.shape).all() and agent.counters[USED] <= len(pairs))


def _ring_in_bounds(agent: Agent) -> bool:
    held, oldest, n = agent.counters[USED], agent.counters[OLDEST], agent.params.n
    full = held == n - 1 and oldest < n
    return steps_in_bounds(agent) and bool(full or (held < n and oldest == 0))
