"""A finite horizon, by backward induction (Puterman, section 4.5)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qladder.model.arrays import EPS, Floats, Indices
from qladder.planning.bellman import Bellman
from qladder.planning.criteria import Answer, OptimalityCriterion, Options
from qladder.planning.criteria.refinement import unprovable
from qladder.planning.system import action_positions, first_pairs
from qladder.results.solution import Criterion
from qladder.runtime.errors import Error


@dataclass
class FiniteHorizon(OptimalityCriterion):
    """The sum of so many rewards and the `final` value. Its bound adds up each step's rounding.

    With `given`, it evaluates the policy `given(step)` in place of finding the best.
    """

    horizon: int
    discount: float
    final: Floats
    n_actions: int
    given: Callable[[int], Indices] | None = None

    own_method = "backward induction"

    def __post_init__(self) -> None:
        self.record = Criterion(self.discount, self.horizon)

    def solve(self, bellman: Bellman, options: Options) -> Answer:
        horizon, n, monitor = self.horizon, bellman.n_states, bellman.monitor
        kept = 0 if options.pair_action is None else horizon
        try:
            by_step = np.empty((horizon + 1, n))
            plan = np.empty((kept, n), np.min_scalar_type(-self.n_actions))  # mostly a byte each
        except MemoryError:
            raise Error(
                f"The values of {n:,} states at {horizon:,} steps do not fit in this process's "
                "memory. Shorten the horizon, or plan with a discount or for the long-run average."
            ) from None
        by_step[horizon], bound = self.final, 0.0
        values, policy = bellman.initial(self.final)
        first, prefer_sooner = first_pairs(bellman.first_pair), bellman.tie_breaker()
        for step in reversed(range(horizon)):
            later = values
            if self.given is None:
                if bellman.elimination is None:  # ties go to the first action
                    policy[:] = first
                backup = bellman.backup(later, policy, 0.0)
                values, error = backup.values, backup.rounding_error + backup.tie_loss
                if prefer_sooner:
                    prefer_sooner(later, policy)
                    error += backup.rounding_error
            else:
                values, _ = bellman.sweep(later, self.given(step))
                error = 3 * bellman.rounding * float(np.abs(values).max() + np.abs(later).max())
            by_step[step], bound = values[:-1], bellman.discount * bound + error
            if options.pair_action is not None:
                plan[step] = action_positions(options.pair_action, policy)
            monitor.iterations += 1
            monitor.progress.update(1 - step / horizon, lambda: f"step {monitor.iterations:,}")
        if options.tol is not None and bound > options.tol:
            raise unprovable(bound, options.tol)
        return Answer(by_step, policy, bound, 0.0, plan=plan)


def best_within(bellman: Bellman, limit: int) -> Floats:
    """The best values with `limit` steps to go, without the plan. It stops once they settle."""
    values, policy = bellman.initial()
    for _ in range(limit):
        backup = bellman.backup(values, policy, 0.0)
        values, change = backup.values, max(backup.high, -backup.low)
        if change <= 4 * EPS * max(backup.most, -backup.least):
            break
        bellman.monitor.iterated(change, 0.0)
    return values[:-1]
