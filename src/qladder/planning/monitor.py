"""The record of a solve: its counts, its cap, its progress and its history."""

import math
from dataclasses import dataclass, field

from qladder.model.arrays import Floats, Indices
from qladder.runtime.errors import ConvergenceError
from qladder.runtime.progress import Progress

Snapshot = tuple[Floats, Indices]


@dataclass
class Monitor:
    """`history` gathers the values and the policy after each sweep, unless it is None."""

    max_iterations: int = 10_000
    progress: Progress = field(default_factory=lambda: Progress("", show=False))
    history: list[Snapshot] | None = None
    iterations: int = 0
    sweeps: int = 0
    _first_residual: float = field(default=0.0, init=False)

    def aside(self, max_iterations: int = 10_000) -> "Monitor":
        """A monitor for a solve in the service of this one, which the user's counts leave out."""
        return Monitor(max_iterations, self.progress)

    def iterated(self, residual: float, target: float) -> None:
        """Count an improvement of the policy. Past the cap, raise."""
        self.iterations += 1
        if self.iterations > self.max_iterations:
            raise ConvergenceError(
                f"No convergence within max_iterations={self.max_iterations:,}: the residual is "
                f"{residual:.3g}, and must reach {target:.3g}. Raise max_iterations or tol, or "
                "try another method."
            )
        self._first_residual = first = max(self._first_residual, residual)
        closing = 0 < target < residual < first
        share = math.log(first / residual) / math.log(first / target) if closing else None
        self.progress.update(share, lambda: f"sweep {self.sweeps:,}, residual {residual:.1e}")
