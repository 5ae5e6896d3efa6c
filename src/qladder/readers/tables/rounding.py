"""Probabilities that miss 1 only because they were rounded, or are percentages."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np
import polars as pl

from qladder.model.arrays import Floats, Ints, reduce_rows, row_lengths, take_rows
from qladder.model.build import SINGLE_SUM_TOLERANCE, SUM_TOLERANCE
from qladder.readers.tables import cells, contents
from qladder.readers.tables.rows import Rows

# The most that rounding is ever allowed to explain.
MAX_ROUNDING = 0.01
_TYPED = re.compile(r"\+?\d*(?:[.,](\d*))?(?:e([-+]?\d{1,3}))?\s*(%?)", re.IGNORECASE)


def with_percentages(rows: Rows, *keys: Ints) -> tuple[Rows, Floats]:
    """The table and its probabilities, with a percent sign on those that were typed without.

    They were if the title says so, or if they add up to 100 among the rows that share `keys`.
    """
    probability = cells.numbers(rows, "probability", gaps=True)
    if not np.nanmax(probability, initial=0) > 1.5:
        return rows, probability
    by_title = re.search(r"%|\uff05|per ?cent|pct", rows.titles["probability"], re.IGNORECASE)
    sums = np.bincount(contents.codes(*keys), np.nan_to_num(probability)) if keys else [0]
    if not by_title and np.mean(np.abs(np.subtract(sums, 100)) <= 2) < 0.5:
        return rows, probability
    typed = rows.frame["probability"]
    if typed.dtype.is_float():
        spelt = {value: f"{value:.15g}" for value in typed.drop_nulls().unique()}
        typed = typed.replace_strict(spelt, default=None, return_dtype=pl.String)
    signed = typed.cast(pl.String).str.replace(r"^([^/%]*\d)$", "$1%")
    rows = rows.with_cells("probability", signed)
    return rows, cells.numbers(rows, "probability", gaps=True)


def sum_tolerance(rows: Rows) -> float:
    single = rows.frame["probability"].dtype == pl.Float32
    return SINGLE_SUM_TOLERANCE if single else SUM_TOLERANCE


def undo_rounding(
    rows: Rows, probability: Floats, first: Ints, origin: Ints, place: Callable[[int], str]
) -> list[str]:
    """Rescale, in place, each group whose sum is off by less than its typed digits explain.

    Args:
        first: Where each group starts in `probability`.
        origin: Each probability's row in the table.
        place: Words for a group.

    Returns:
        A note, if any were rescaled.
    """
    sums = reduce_rows(np.add, probability, first)
    gap = np.abs(sums - 1)
    near = np.flatnonzero((gap > sum_tolerance(rows)) & (gap <= MAX_ROUNDING + 1e-12))
    if not len(near):
        return []
    packed, entries = take_rows(first, near)
    typed = rows.frame["probability"].gather(origin[entries])
    if typed.dtype not in (pl.Float64, pl.String):
        typed = typed.cast(pl.String)
    distinct = typed.unique()
    slack = typed.replace_strict(distinct, pl.Series(map(_slack, distinct), dtype=pl.Float64))
    rescaled = near[gap[near] < reduce_rows(np.add, slack.to_numpy(), packed) - 1e-12]
    if not len(rescaled):
        return []
    packed, entries = take_rows(first, rescaled)
    probability[entries] /= np.repeat(sums[rescaled], row_lengths(packed))
    places = "; ".join(map(place, rescaled[:5].tolist()))
    more = f"; and {len(rescaled) - 5:,} more" if len(rescaled) > 5 else ""
    return [f"Rounded probabilities were rescaled to add up to 1. {places}{more}."]


def _slack(cell: float | str) -> float:
    """How far rounding may have moved a number. With under two decimals, it is taken as exact."""
    # A spreadsheet stores 33.3% as 0.33299999999999996, and shows 15 digits.
    parts = _TYPED.fullmatch(cell if isinstance(cell, str) else f"{cell:.15g}")
    if parts is None:
        return 0.0
    decimals = len(parts[1] or "") - int(parts[2] or 0) + 2 * bool(parts[3])
    return 0.5 * 10.0**-decimals if decimals >= 2 else 0.0
