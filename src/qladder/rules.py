"""What a user's own update rule can call. Like the rule, these check their indices."""

from typing import Any

from qladder.learning.tabular import agent, exploration
from qladder.learning.tabular.agent import Agent, Step
from qladder.runtime.jit import checked
from qladder.runtime.random import below, uniform

_helpers: Any = agent.best_value, exploration.epsilon_greedy_value, exploration.softmax_value
best_value, epsilon_greedy_value, softmax_value = (checked(f.py_func) for f in _helpers)

__all__ = [
    "Agent",
    "Step",
    "below",
    "best_value",
    "epsilon_greedy_value",
    "softmax_value",
    "uniform",
]
