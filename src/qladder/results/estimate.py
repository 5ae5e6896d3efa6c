"""What `estimate` returns."""

from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Estimate:
    """A policy's start value, in the user's sign, and an interval for it.

    Attributes:
        steps: How many steps of the log it rests on.
        reason: Why the log cannot tell, or None if it can. The numbers are then NaN and infinite.
    """

    value: float
    low: float
    high: float
    confidence: float
    discount: float
    steps: int
    reason: str | None = None

    @property
    def conclusive(self) -> bool:
        return self.reason is None

    def __str__(self) -> str:
        if self.reason:
            return f"the log cannot tell: {self.reason}"
        interval = f"{self.confidence:.0%} interval {self.low:.5g} to {self.high:.5g}"
        basis = f"at discount {self.discount:g}, from {self.steps:,} steps"
        return f"{self.value:.5g} ({interval}, {basis})"

    def __repr__(self) -> str:
        return f"<Estimate: {self}>"
