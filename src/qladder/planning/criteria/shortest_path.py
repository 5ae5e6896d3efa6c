"""The total reward where every loop loses and every state can end: a stochastic shortest path."""

import math

from qladder.planning.bellman import Backup, Bellman
from qladder.planning.criteria import Answer, Options
from qladder.planning.criteria.refinement import converge
from qladder.planning.kernels import step_cost


def shortest_path(bellman: Bellman, options: Options) -> Answer:
    return converge(bellman, options, _error_bound)


def _error_bound(bellman: Bellman, backup: Backup, size: float) -> float:
    """Less `prize` on ending, each step costs at least `cost`: the values bound the steps left."""
    cost, prize = step_cost(bellman.system)
    residual = backup.residual + backup.rounding_error
    if cost <= residual:
        return math.inf
    return (prize - min(backup.least, 0.0) + residual) * residual / (cost - residual) + residual
