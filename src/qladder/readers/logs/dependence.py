"""Whether one column of a log tells anything of another, by the G-test of independence."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from qladder.model.arrays import Floats, Ints
from qladder.readers.tables.contents import group_ids

# More rows than this add time and no certainty.
MAX_TEST_ROWS = 50_000


class Dependence(NamedTuple):
    """A G statistic and its degrees of freedom, which are its mean under independence.

    The thresholds are far apart and far above the usual ones, since many columns are tested,
    and their tables of counts are sparse.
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
    """The G-test between two columns of codes, among the rows that agree in `given`."""
    one, other = one[:MAX_TEST_ROWS], other[:MAX_TEST_ROWS]
    if not len(one):
        return Dependence(0.0, 0)
    given = group_ids(np.zeros_like(one) if given is None else given[:MAX_TEST_ROWS])
    left, right = group_ids(given, one), group_ids(given, other)
    both = group_ids(left, other)
    statistic = 2 * (_n_log_n(both) + _n_log_n(given) - _n_log_n(left) - _n_log_n(right))

    def n_distinct(part: Ints) -> Ints:
        return np.bincount(given[np.unique(part, return_index=True)[1]])

    return Dependence(statistic, int((n_distinct(left) - 1) @ (n_distinct(right) - 1)))


def _n_log_n(cells: Ints) -> float:
    counts = np.bincount(cells)
    return float(counts @ np.log(counts))


def binned(values: Floats) -> Ints:
    """Numbers as a few codes of about equal frequency, so that they can be tested."""
    values = np.nan_to_num(values[:MAX_TEST_ROWS])
    edges = np.unique(np.quantile(values, np.linspace(0, 1, 9), method="nearest"))
    return np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")
