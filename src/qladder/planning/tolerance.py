"""How accurate a solve must be."""

from __future__ import annotations

import math

import numpy as np

from qladder.model.arrays import Floats
from qladder.planning.system import System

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
        small_reward: A reward at the low end of those that the policy collects, once known.
    """

    def __init__(self, tol: float | None, system: System) -> None:
        self.tol = tol
        small = len(system.successor) <= (
            THEIR_OUTCOMES if system.n <= FEW_STATES else SMALL_OUTCOMES
        )
        self.polish = tol is None and small
        self.horizon = 1 / (1 - system.discount) if system.discount < 1 else 100.0
        self.small_reward = math.inf

    def allowed(self, size: float) -> float:
        """The largest error bound to accept, when the largest value is `size`."""
        return DEFAULT_ERROR * size if self.tol is None else self.tol

    def needed(self, size: float) -> float:
        """The residual that the goal needs."""
        residual = 0.6 * self.allowed(size) / self.horizon
        # One huge penalty makes the largest value huge. The other rewards must still count.
        return min(residual, self.resolution)

    def aim(self, size: float) -> float:
        """The residual to stop at, unless rounding comes first."""
        return self.needed(size) * (SMALL_ERROR / DEFAULT_ERROR if self.polish else 1)

    @property
    def resolution(self) -> float:
        """The largest residual at which small rewards still decide the policy."""
        return 10 * DEFAULT_ERROR * self.small_reward if self.tol is None else math.inf

    def observe(self, rewards: Floats) -> None:
        """Take note of the rewards that the policy collects."""
        paid = rewards[rewards != 0]
        if len(paid):
            distinct = np.unique(np.abs(paid[:: 1 + len(paid) // 4096]))
            self.small_reward = float(distinct[len(distinct) // 10])
