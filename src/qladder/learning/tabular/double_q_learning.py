"""Double Q-learning. Sutton and Barto (2018), section 6.7, equation 6.10.

    Q1(S, A) += alpha * [R + gamma * Q2(S', argmax_a Q1(S', a)) - Q1(S, A)]

A coin decides which of the two tables is Q1. `agent.q` is their mean.
"""

import math
from dataclasses import dataclass

import numpy as np

from qladder.learning.tabular.agent import Agent, RuleSpec, Step
from qladder.learning.tabular.algorithm import Control
from qladder.runtime.jit import inline
from qladder.runtime.random import below


@inline
def double_q_learning(agent: Agent, step: Step) -> None:
    own = below(agent.rng, 2)
    best = next_value = -np.inf
    for action in range(agent.q.shape[1]):
        value = agent.tables[own, step.next_state, action]
        if value > best and not math.isnan(agent.q[step.next_state, action]):
            best, next_value = value, agent.tables[1 - own, step.next_state, action]
    td_target = step.reward + (0.0 if step.terminated else agent.discount * next_value)
    change = step.step_size * (td_target - agent.tables[own, step.state, step.action])
    agent.tables[own, step.state, step.action] += change
    agent.q[step.state, step.action] += change / 2


@dataclass(frozen=True, kw_only=True)
class DoubleQLearning(Control):
    """Q-learning on two tables, which undoes the upward bias of a maximum over noisy values."""

    name = "double-q-learning"
    title = "double Q-learning"

    def rule_spec(self) -> RuleSpec:
        return RuleSpec(double_q_learning, tables=2, copies=True)
