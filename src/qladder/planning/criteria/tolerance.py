"""How accurate a solve must be, and running a method until its residual is that small."""

import math

import numpy as np

from qladder.model.arrays import Floats
from qladder.planning.bellman import Backup, Bellman
from qladder.planning.methods import Method
from qladder.planning.system import first_pairs, pairs_of

# With no `tol`, the error allowed as a share of the largest value.
DEFAULT_ERROR = 1e-6
# A small model goes on to this share, since that costs it next to nothing.
SMALL_ERROR = 1e-10
SMALL_OUTCOMES = 100_000
# With few states a model is small even with many outcomes, since the last sweeps skip most.
FEW_STATES, THEIR_OUTCOMES = 2000, 2_000_000


class Tolerance:
    """The error allowed, and the Bellman residual to aim for so as to meet it.

    Attributes:
        horizon: The error for each unit of residual. At discount 1, a guess that proofs correct.
        resolution: The largest residual at which small rewards still decide the policy.
    """

    def __init__(self, tol: float | None, bellman: Bellman) -> None:
        self.tol, self.resolution = tol, math.inf
        small = THEIR_OUTCOMES if bellman.n_states <= FEW_STATES else SMALL_OUTCOMES
        self.polish = tol is None and bellman.n_outcomes <= small
        self.horizon = 1 / (1 - bellman.discount) if bellman.discount < 1 else 100.0

    def allowed(self, size: float) -> float:
        """The largest error bound to accept, when the largest value is `size`."""
        return DEFAULT_ERROR * size if self.tol is None else self.tol

    def target(self, size: float) -> float:
        """The residual to stop at, unless rounding comes first."""
        # One huge penalty makes the largest value huge. The other rewards must still count.
        needed = min(0.6 * self.allowed(size) / self.horizon, self.resolution)
        return needed * (SMALL_ERROR / DEFAULT_ERROR if self.polish else 1)

    def observe(self, rewards: Floats) -> None:
        """Set the resolution by the low end of the rewards that the policy collects."""
        rewards = rewards[rewards != 0]
        if len(rewards):
            distinct = np.unique(np.abs(rewards[:: 1 + len(rewards) // 4096]))
            self.resolution = 10 * DEFAULT_ERROR * float(distinct[len(distinct) // 10])


class SmallResidual:
    """The rule to stop once the residual meets the tolerance, or is mere rounding error."""

    def __init__(self, bellman: Bellman, tolerance: Tolerance) -> None:
        self._bellman, self._tolerance = bellman, tolerance
        self._base_size = 0.0 if bellman.base is None else float(np.abs(bellman.base).max())
        self.target = self.tie = 0.0

    def converged(self, backup: Backup) -> bool:
        bellman, tolerance, shift = self._bellman, self._tolerance, backup.shift
        size = self._base_size or max(-(backup.least + shift), backup.most + shift)
        target = max(tolerance.target(size), backup.rounding_error)
        if backup.residual <= target and bellman.base is None and tolerance.tol is None:
            tolerance.observe(bellman.reward[pairs_of(backup.policy)])
            target = max(tolerance.target(size), backup.rounding_error)
        self.target, self.tie = target, target / 2
        bellman.monitor.iterated(backup.residual, target)
        return backup.residual <= target


def iterate(bellman: Bellman, method: Method, tolerance: Tolerance, start: Floats | None) -> Backup:
    """Run a method until its residual is small. It may leave `bellman` renumbered."""
    stop = SmallResidual(bellman, tolerance)
    backup = method.run(bellman, stop, start)
    if not tolerance.polish:
        return backup
    # Ties are plain to see by this point, so settle them the same way whatever the method.
    policy = first_pairs(bellman.first_pair)
    return bellman.backup(backup.values, policy, 4 * stop.target, count=False)
