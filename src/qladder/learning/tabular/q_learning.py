"""Q-learning: off-policy TD control. Sutton and Barto (2018), section 6.5, equation 6.8.

Q(S, A) += alpha * [R + gamma * max_a Q(S', a) - Q(S, A)]
"""

from dataclasses import dataclass

from qladder.learning.tabular.agent import Agent, RuleSpec, Step, best_value
from qladder.learning.tabular.algorithm import Control
from qladder.runtime.jit import inline


@inline
def q_learning(agent: Agent, step: Step) -> None:
    q, state, action = agent.q, step.state, step.action
    next_value = 0.0 if step.terminated else best_value(q, step.next_state)
    td_target = step.reward + agent.discount * next_value
    q[state, action] += step.step_size * (td_target - q[state, action])


@dataclass(frozen=True, kw_only=True)
class QLearning(Control):
    """Learn the optimal values, whatever the exploration, from the best next action."""

    name = "q-learning"
    title = "Q-learning"

    def rule_spec(self) -> RuleSpec:
        return RuleSpec(q_learning)
