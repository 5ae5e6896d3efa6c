"""Upper bounds on the Q-values, so that a backup can skip the pairs that cannot win."""

from __future__ import annotations

import numpy as np

from qladder.model.arrays import Floats
from qladder.planning.bellman import Ceilings
from qladder.planning.system import System

NO_CEILINGS = Ceilings(np.empty(0), 0.0, 0.0)


class Screen:
    """No Q-value rises by more than the discount times the largest rise of any value."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._last = system.reward.copy()
        self._seen = np.zeros(system.n + system.can_end)
        self._drift = 0.0

    @staticmethod
    def suits(system: System) -> bool:
        """With short rows or few actions, the test costs as much as it saves."""
        n_pairs = len(system.reward)
        return len(system.successor) >= max(50_000, 5 * n_pairs) and n_pairs >= 3 * system.n

    def ceilings(self, values: Floats) -> Ceilings:
        """The bounds, now that the values have moved."""
        values, discount = values[: len(self._seen)], self._system.discount
        np.subtract(values, self._seen, out=self._seen)
        rise, top = discount * float(self._seen.max()), float(values.max())
        size = abs(self._drift) + abs(rise) + max(top, -float(values.min()))
        rounding = 4 * self._system.rounding * size
        self._drift += rise + rounding
        self._seen[:] = values
        return Ceilings(self._last, self._drift, discount * top + rounding)
