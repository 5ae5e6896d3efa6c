"""Expected SARSA. Sutton and Barto (2018), section 6.6, equation 6.9.

Q(S, A) += alpha * [R + gamma * sum_a pi(a | S') Q(S', a) - Q(S, A)]
"""

from dataclasses import dataclass

from qladder.learning.tabular.agent import Agent, RuleSpec, Step
from qladder.learning.tabular.algorithm import OnPolicy
from qladder.learning.tabular.exploration import epsilon_greedy_value, softmax_value
from qladder.runtime.jit import inline


@inline
def _update(agent: Agent, step: Step, expected_value: float) -> None:
    td_target = step.reward + (0.0 if step.terminated else agent.discount * expected_value)
    pair = step.state, step.action
    agent.q[pair] += step.step_size * (td_target - agent.q[pair])


@inline
def under_epsilon_greedy(agent: Agent, step: Step) -> None:
    _update(agent, step, epsilon_greedy_value(agent.q, step.next_state, step.exploration))


@inline
def under_softmax(agent: Agent, step: Step) -> None:
    _update(agent, step, softmax_value(agent.q, step.next_state, step.exploration))


@dataclass(frozen=True, kw_only=True)
class ExpectedSarsa(OnPolicy):
    """SARSA with the mean over the next action in place of a sample of it."""

    name = "expected-sarsa"
    title = "expected SARSA"

    def rule_spec(self) -> RuleSpec:
        return RuleSpec(under_epsilon_greedy if self.temperature is None else under_softmax)
