"""TD(0): temporal-difference prediction. Sutton and Barto (2018), section 6.1, equation 6.2.

    V(S) += alpha * rho * [R + gamma * V(S') - V(S)]

rho is the importance-sampling ratio, which is 1 unless another policy does the acting.
"""

from dataclasses import dataclass

from qladder.learning.schedules import Decay, Visits
from qladder.learning.tabular.agent import Agent, RuleSpec, Step
from qladder.learning.tabular.algorithm import Prediction
from qladder.learning.tabular.multi_step import Trace, multi_step
from qladder.runtime.jit import inline


@inline
def td(agent: Agent, step: Step) -> None:
    values = agent.q  # For prediction, the table has one column.
    next_value = 0.0 if step.terminated else values[step.next_state, 0]
    td_error = step.reward + agent.discount * next_value - values[step.state, 0]
    values[step.state, 0] += step.step_size * step.ratio * td_error


@dataclass(frozen=True, kw_only=True)
class TDPrediction(Prediction):
    """TD(0), n-step TD or TD(lambda). `n_step`, `lam` and `trace` are as for `Sarsa`."""

    step_size: float | Decay | Visits = Decay(0.1, 0.001)
    n_step: int = 1
    lam: float = 0.0
    trace: Trace = "replacing"

    name = "td-prediction"
    title = "TD prediction"

    def rule_spec(self) -> RuleSpec:
        return multi_step(self.n_step, self.lam, self.trace) or RuleSpec(td, on_policy=True)
