"""Whether one column of a log tells anything of another, by the G-test of independence."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from qladder.model.arrays import Floats, Ints
from qladder.readers.tables.contents import codes

# More rows than this add time and no certainty.
MOST_ROWS = 50_000


class Dependence(NamedTuple):
    """The statistic, and its mean where the two are independent.

    The bars are far apart and far above the usual ones, since many columns are tested, and
    their tables of counts are sparse.
    """

    statistic: float
    freedom: int

    @property
    def strong(self) -> bool:
        return self.statistic > 2 * self.freedom + 30

    @property
    def weak(self) -> bool:
        return self.statistic < 1.5 * self.freedom + 15

    def exceeds(self, other: Dependence) -> bool:
        return self.statistic > 2 * max(other.statistic, self.freedom) + 30


def dependence(one: Ints, other: Ints, given: Ints | None = None) -> Dependence:
    """That between two columns of codes, among the rows that agree in `given`."""
    one, other = one[:MOST_ROWS], other[:MOST_ROWS]
    if not len(one):
        return Dependence(0.0, 0)
    given = codes(np.zeros_like(one) if given is None else given[:MOST_ROWS])
    left, right = codes(given, one), codes(given, other)
    statistic = 2 * (_spread(codes(left, other)) + _spread(given) - _spread(left) - _spread(right))

    def kinds(part: Ints) -> Ints:
        return np.bincount(given[np.unique(part, return_index=True)[1]])

    return Dependence(statistic, int(((kinds(left) - 1) * (kinds(right) - 1)).sum()))


def _spread(cells: Ints) -> float:
    counts = np.bincount(cells)
    return float(counts @ np.log(counts))


def binned(values: Floats) -> Ints:
    """Numbers as a few codes of about equal frequency, to be tested."""
    values = np.nan_to_num(values[:MOST_ROWS])
    edges = np.unique(np.quantile(values, np.linspace(0, 1, 9), method="nearest"))
    return np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")
