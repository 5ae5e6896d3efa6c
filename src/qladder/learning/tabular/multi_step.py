"""The rules that carry a reward back over several steps: n-step, traces and Monte Carlo.

Each serves control and, on a table of one column, prediction.
"""

from __future__ import annotations

from qladder.learning.tabular.agent import Agent, Step, step_size
from qladder.learning.tabular.one_step import td_error
from qladder.runtime.jit import inline, signed, unsigned

# The columns of `agent.memory`.
STATE, ACTION, REWARD, SIZE, RATIO, MARK = range(6)
# A trace is dropped once it has faded to this, so a step costs only what the live ones do.
FADED = 1e-4


@inline
def _remember(agent: Agent, row: int, step: Step, mark: float) -> None:
    memory = agent.memory
    memory[row, STATE], memory[row, ACTION], memory[row, MARK] = step.state, step.action, mark
    memory[row, REWARD], memory[row, SIZE] = step.reward, step.step_size
    memory[row, RATIO] = step.ratio


@inline
def _pair(agent: Agent, row: int) -> tuple[int, int]:
    return unsigned(signed(agent.memory[row, STATE])), unsigned(signed(agent.memory[row, ACTION]))


@inline
def _ahead(agent: Agent, step: Step) -> float:
    return 0.0 if step.terminated else float(agent.q[step.next_state, step.next_action])


@inline
def n_step(agent: Agent, step: Step) -> None:
    """`params` holds n. The last n steps are kept in a ring, whose oldest is `counters[1]`."""
    n, memory = signed(agent.params[0]), agent.memory
    held, oldest = agent.counters[0] + 1, agent.counters[1]
    row = oldest + held - 1
    row -= n * (row >= n)
    _remember(agent, row, step, 0.0)
    ended = step.terminated or step.truncated
    if ended or held == n:
        target, ratio = _ahead(agent, step), 1.0
        for age in range(held):
            target = memory[row, REWARD] + agent.discount * target
            ratio *= memory[row, RATIO]
            if ended or age == n - 1:
                pair = _pair(agent, row)
                agent.q[pair] += memory[row, SIZE] * ratio * (target - agent.q[pair])
            row = (row if row else n) - 1
        held, oldest = (0, 0) if ended else (n - 1, (oldest + 1) * (oldest + 1 < n))
    agent.counters[0], agent.counters[1] = held, oldest


@inline
def traces(agent: Agent, step: Step) -> None:
    """`params` holds lambda, and whether traces accumulate. Each live trace is a row's mark."""
    memory, live = agent.memory, agent.counters[0]
    error = td_error(agent, step, _ahead(agent, step))
    fade, own = agent.discount * agent.params[0] * step.ratio, 1.0
    row = 0
    while row < live:
        pair, trace = _pair(agent, row), memory[row, MARK] * fade
        repeated = pair[0] == step.state and pair[1] == step.action
        if repeated:
            own += agent.params[1] * agent.discount * agent.params[0] * memory[row, MARK]
        if repeated or trace < FADED:
            live -= 1
            for column in (STATE, ACTION, SIZE, MARK):
                memory[row, column] = memory[live, column]
        else:
            memory[row, MARK] = trace
            agent.q[pair] += memory[row, SIZE] * trace * error
            row += 1
    _remember(agent, live, step, own * step.ratio)
    agent.q[step.state, step.action] += step.step_size * own * step.ratio * error
    agent.counters[0] = 0 if step.terminated or step.truncated else live + 1


@inline
def monte_carlo(agent: Agent, step: Step) -> None:
    """`params` holds whether only first visits count, and whether ratios weight the average.

    `tables[0]` counts each value's updates, and `tables[1]` marks the pairs seen in this episode.
    A cut-off episode is completed with the present estimate for where it stopped.
    """
    memory, length = agent.memory, agent.counters[0] + 1
    _remember(agent, length - 1, step, agent.params[0] * agent.tables[1, step.state, step.action])
    agent.tables[1, step.state, step.action] = 1.0
    agent.counters[0] = length
    if not (step.terminated or step.truncated):
        return
    total, ratio = _ahead(agent, step), 1.0
    for row in range(length - 1, -1, -1):
        total = memory[row, REWARD] + agent.discount * total
        ratio *= memory[row, RATIO]
        state, action = _pair(agent, row)
        agent.tables[1, state, action] = 0.0
        weight, target = (ratio, total) if agent.params[1] else (1.0, ratio * total)
        if weight > 0.0 and not memory[row, MARK]:
            agent.tables[0, state, action] += weight
            size = step_size(step.rate, agent.tables[0, state, action] / weight)
            if step.rate.scale == 0.0:
                size = min(1.0, size * weight)
            agent.q[state, action] += size * (target - agent.q[state, action])
    agent.counters[0] = 0


def sound_steps(agent: Agent) -> bool:
    pairs = agent.memory[:, [STATE, ACTION]]
    return bool(((pairs >= 0) & (pairs < agent.q.shape)).all() and agent.counters[0] <= len(pairs))


def sound_ring(agent: Agent) -> bool:
    held, oldest, n = *agent.counters[:2], agent.params[0]
    full = held == n - 1 and oldest < n
    return sound_steps(agent) and bool(full or (held < n and oldest == 0))
