"""SARSA: on-policy TD control. Sutton and Barto (2018), section 6.4, equation 6.7.

    Q(S, A) += alpha * [R + gamma * Q(S', A') - Q(S, A)]

A' is the action that will really be taken next, exploration included.
"""

from dataclasses import dataclass

from qladder.learning.tabular.agent import Agent, RuleSpec, Step
from qladder.learning.tabular.algorithm import OnPolicy
from qladder.learning.tabular.multi_step import Trace, multi_step
from qladder.runtime.jit import inline


@inline
def sarsa(agent: Agent, step: Step) -> None:
    q, state, action = agent.q, step.state, step.action
    next_value = 0.0 if step.terminated else q[step.next_state, step.next_action]
    td_target = step.reward + agent.discount * next_value
    q[state, action] += step.step_size * (td_target - q[state, action])


@dataclass(frozen=True, kw_only=True)
class Sarsa(OnPolicy):
    """Learn the values of the policy being followed, from the next action taken.

    Args:
        n_step: How many rewards to see before leaning on an estimate.
        lam: Lambda, the decay of eligibility traces. Give this or `n_step`.
        trace: What a repeated visit does to a trace.
    """

    n_step: int = 1
    lam: float = 0.0
    trace: Trace = "replacing"

    name = "sarsa"
    title = "SARSA"

    def rule_spec(self) -> RuleSpec:
        return multi_step(self.n_step, self.lam, self.trace) or RuleSpec(sarsa, on_policy=True)
