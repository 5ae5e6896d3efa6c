"""Settings that change as a run goes on."""

import math
from dataclasses import dataclass

from qladder.runtime.errors import Error, check_number
from qladder.storage.schema import stored_as


@stored_as("decay")
@dataclass(frozen=True)
class Decay:
    """A value that moves in a straight line from `start` to `end`, and then holds.

    Args:
        over: The share of the run's budget, in steps or episodes, that the move takes.
    """

    start: float
    end: float
    over: float = 1.0

    def __post_init__(self) -> None:
        if check_number("over", self.over, 0, 1) == 0:
            raise Error("over is 0. Give a share of the budget above 0, or use a constant.")

    def at(self, share: float) -> float:
        """The value once a share of the budget is spent."""
        return self.start + (self.end - self.start) * min(1.0, share / self.over)


@stored_as("visits")
@dataclass(frozen=True)
class Visits:
    """A step size of `(scale / (scale + n - 1)) ** power` at the nth update of a value.

    The defaults give 1 / n, the plain average. That suits Monte Carlo, but a method that bootstraps
    forgets its start far too slowly with it: give those a `scale` near 1 / (1 - discount).
    """

    scale: float = 1.0
    power: float = 1.0

    def __post_init__(self) -> None:
        check_number("scale", self.scale, 1)
        check_number("power", self.power, 0, 1)


def as_decay(name: str, setting: float | Decay, high: float = math.inf) -> Decay:
    """A constant or a decay as a decay, checked to lie from 0 to `high`."""
    if isinstance(setting, Decay):
        start, end = (check_number(name, value, 0, high) for value in (setting.start, setting.end))
        return Decay(start, end, setting.over)
    value = check_number(name, setting, 0, high)
    return Decay(value, value)
