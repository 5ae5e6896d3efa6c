"""The discounted sum of rewards, at a discount below 1."""

from qladder.planning.bellman import Backup, Bellman
from qladder.planning.criteria import Answer, OptimalityCriterion, Options
from qladder.planning.criteria.refinement import converge
from qladder.results.solution import Criterion


class Discounted(OptimalityCriterion):
    def __init__(self, discount: float) -> None:
        self.record = Criterion(discount)

    def solve(self, bellman: Bellman, options: Options) -> Answer:
        return converge(bellman, options, self.error_bound)

    @staticmethod
    def error_bound(bellman: Bellman, backup: Backup, size: float) -> float:
        """Half the gap between MacQueen's bounds, plus the worst rounding of values of `size`."""
        rounding_error = backup.rounding_error + bellman.rounding * size
        return (backup.residual + rounding_error) / (1 - bellman.discount) + backup.tie_loss
