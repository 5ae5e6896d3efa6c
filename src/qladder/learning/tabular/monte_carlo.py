"""Monte Carlo prediction and control. Sutton and Barto (2018), sections 5.1 and 5.4 to 5.6.

Once an episode ends, going back from its last step:

    G = R + gamma * G
    Q(S, A) += alpha * [G - Q(S, A)]

With alpha = 1 / n that is the average of the returns. When another policy acts, each return counts
by the product of the importance-sampling ratios from its step on.
"""

from dataclasses import dataclass
from typing import NamedTuple

from qladder.learning.schedules import Decay, Visits
from qladder.learning.tabular.agent import USED, Agent, RuleSpec, Step, step_size
from qladder.learning.tabular.algorithm import OnPolicy, Prediction
from qladder.learning.tabular.multi_step import PAST_STEP, next_value, remember, steps_in_bounds
from qladder.runtime.errors import check_flag
from qladder.runtime.jit import inline

# `agent.tables` has the summed weights of each value's returns, and marks this episode's visits.
WEIGHTS, VISITED = range(2)
COMPLETED = "Monte Carlo completed cut-off returns with its estimate for where they stopped."


class Settings(NamedTuple):
    first_visit: bool
    weighted: bool


@inline
def monte_carlo(agent: Agent, step: Step) -> None:
    """Remember the step, marked if it is a repeated visit. Learn once the episode ends."""
    episode, visited = agent.memory, agent.tables[VISITED]
    remember(episode[agent.counters[USED]], step, visited[step.state, step.action])
    visited[step.state, step.action] = 1.0
    agent.counters[USED] += 1
    if not (step.terminated or step.truncated):
        return

    g = next_value(agent, step)  # 0, or if the episode was cut off, the estimate for the rest
    ratio = 1.0  # stays 1 unless another policy acts
    for t in range(agent.counters[USED] - 1, -1, -1):
        past = episode[t]
        pair = past.state, past.action
        g = past.reward + agent.discount * g
        ratio *= past.ratio
        # Weighted importance sampling weights the return by the ratio. Ordinary scales it.
        weight, target = (ratio, g) if agent.params.weighted else (1.0, ratio * g)
        seen_before = past.mark
        if weight > 0.0 and not (agent.params.first_visit and seen_before):
            agent.q[pair] += _alpha(agent, step, pair, weight) * (target - agent.q[pair])
        visited[pair] = 0.0
    agent.counters[USED] = 0


@inline
def _alpha(agent: Agent, step: Step, pair: tuple[int, int], weight: float) -> float:
    """The step size for one more return: under `Visits()`, its share of the weights so far."""
    weights = agent.tables[WEIGHTS]
    weights[pair] += weight
    size = step_size(step.schedule, weights[pair] / weight)
    by_visits = step.schedule.scale > 0.0
    return size if by_visits else min(1.0, size * weight)


@dataclass(frozen=True, kw_only=True)
class MonteCarlo(OnPolicy):
    """Learn from whole returns. A cut-off episode is completed with the estimate where it stopped.

    Args:
        first_visit: Whether only an episode's first visit to a state and action counts.
    """

    step_size: float | Decay | Visits = Decay(0.1, 0.001)
    first_visit: bool = True

    name = "monte-carlo"
    title = "Monte Carlo"

    def rule_spec(self) -> RuleSpec:
        return _spec(self.first_visit, weighted=False)


@dataclass(frozen=True, kw_only=True)
class MonteCarloPrediction(Prediction):
    """Average the returns. A cut-off episode is completed with the estimate where it stopped.

    Args:
        first_visit: Whether only an episode's first visit to a state counts.
        weighted: Weighted importance sampling, or else ordinary: unbiased, but far noisier.
    """

    step_size: float | Decay | Visits = Visits()
    first_visit: bool = True
    weighted: bool = True

    name = "monte-carlo-prediction"
    title = "Monte Carlo prediction"

    def rule_spec(self) -> RuleSpec:
        return _spec(self.first_visit, self.weighted)


def _spec(first_visit: bool, weighted: bool) -> RuleSpec:
    return RuleSpec(
        monte_carlo,
        on_policy=True,
        params=Settings(check_flag("first_visit", first_visit), check_flag("weighted", weighted)),
        tables=2,
        row=PAST_STEP,
        in_bounds=steps_in_bounds,
        cut_off_note=COMPLETED,
    )
