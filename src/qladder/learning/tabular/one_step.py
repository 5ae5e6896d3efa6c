"""The rules that update from a single transition."""

from __future__ import annotations

import math

import numpy as np

from qladder.learning.tabular.agent import Agent, Step, best_value
from qladder.learning.tabular.exploration import epsilon_greedy_value, softmax_value
from qladder.learning.tabular.random import below
from qladder.runtime.jit import inline


@inline
def td_error(agent: Agent, step: Step, ahead: float) -> float:
    """How far the reward, and the value `ahead` unless the episode is over, exceed the estimate."""
    target = step.reward + (0.0 if step.terminated else agent.discount * ahead)
    return float(target - agent.q[step.state, step.action])


@inline
def _learn(agent: Agent, step: Step, ahead: float) -> None:
    agent.q[step.state, step.action] += step.step_size * step.ratio * td_error(agent, step, ahead)


@inline
def q_learning(agent: Agent, step: Step) -> None:
    _learn(agent, step, best_value(agent.q, step.next_state))


@inline
def sarsa(agent: Agent, step: Step) -> None:
    """On a table of one column, this is TD(0)."""
    _learn(agent, step, agent.q[step.next_state, step.next_action])


@inline
def expected_sarsa(agent: Agent, step: Step) -> None:
    _learn(agent, step, epsilon_greedy_value(agent.q, step.next_state, step.exploration))


@inline
def expected_sarsa_softmax(agent: Agent, step: Step) -> None:
    _learn(agent, step, softmax_value(agent.q, step.next_state, step.exploration))


@inline
def double_q_learning(agent: Agent, step: Step) -> None:
    """One of two tables picks the next action and the other values it. `q` is their mean."""
    own = below(agent.rng, 2)
    best = ahead = -np.inf
    for action in range(agent.q.shape[1]):
        value = agent.tables[own, step.next_state, action]
        if value > best and not math.isnan(agent.q[step.next_state, action]):
            best, ahead = value, agent.tables[1 - own, step.next_state, action]
    target = step.reward + (0.0 if step.terminated else agent.discount * ahead)
    change = step.step_size * (target - agent.tables[own, step.state, step.action])
    agent.tables[own, step.state, step.action] += change
    agent.q[step.state, step.action] += change / 2
