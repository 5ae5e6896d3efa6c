"""What a user's own update rule can call."""

from qladder.tabular.agent import Agent, Step, best_value
from qladder.tabular.exploration import epsilon_greedy_value, softmax_value
from qladder.tabular.random import below, uniform

__all__ = [
    "Agent",
    "Step",
    "below",
    "best_value",
    "epsilon_greedy_value",
    "softmax_value",
    "uniform",
]
