"""Reading probabilities that are percentages, or that miss 1 only because they were rounded."""

import re
from collections.abc import Callable

import numpy as np
import polars as pl

from qladder.model.arrays import Floats, Ints, reduce_rows, row_lengths, take_rows
from qladder.model.build import tolerance_for
from qladder.readers.tables import cells
from qladder.readers.tables.contents import group_ids
from qladder.readers.tables.rows import Rows

# The most that rounding is ever allowed to explain.
MAX_ROUNDING = 0.01
_TYPED = re.compile(r"\+?\d*(?:[.,](\d*))?(?:e([-+]?\d{1,3}))?\s*(%?)", re.IGNORECASE)


def read_probabilities(rows: Rows, *keys: Ints) -> tuple[Rows, Floats]:
    """The table and its probabilities, with a percent sign added to percentages that lack one.

    They are percentages if the title says so, or if they add up to 100 in rows that share `keys`.
    """
    probability = cells.numbers(rows, "probability", blanks=True)
    if not np.nanmax(probability, initial=0) > 1.5:
        return rows, probability
    by_title = re.search(r"%|\uff05|per ?cent|pct", rows.titles["probability"], re.IGNORECASE)
    sums = np.bincount(group_ids(*keys), np.nan_to_num(probability)) if keys else [0]
    if not by_title and np.mean(np.abs(np.subtract(sums, 100)) <= 2) < 0.5:
        return rows, probability
    typed = rows.frame["probability"]
    if typed.dtype.is_float():
        spelt = {value: f"{value:.15g}" for value in typed.drop_nulls().unique()}
        typed = typed.replace_strict(spelt, default=None, return_dtype=pl.String)
    rows = rows.with_cells("probability", typed.cast(pl.String).str.replace(r"^([^/%]*\d)$", "$1%"))
    return rows, cells.numbers(rows, "probability", blanks=True)


def sum_tolerance(rows: Rows) -> float:
    return tolerance_for(single_precision=rows.frame["probability"].dtype == pl.Float32)


def undo_rounding(
    rows: Rows, probability: Floats, first: Ints, origin: Ints, place: Callable[[int], str]
) -> list[str]:
    """Rescale, in place, each group whose sum is off by less than its typed digits explain.

    Args:
        first: Where each group starts in `probability`.
        origin: Each probability's row in the table.
        place: Describes a group, for the note.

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
    errors = {cell: _rounding_error(cell) for cell in typed.unique()}
    error = typed.replace_strict(errors, return_dtype=pl.Float64).to_numpy()
    rescaled = near[gap[near] < reduce_rows(np.add, error, packed) - 1e-12]
    if not len(rescaled):
        return []
    packed, entries = take_rows(first, rescaled)
    probability[entries] /= np.repeat(sums[rescaled], row_lengths(packed))
    places = "; ".join(map(place, rescaled[:5].tolist()))
    more = f"; and {len(rescaled) - 5:,} more" if len(rescaled) > 5 else ""
    return [f"Rounded probabilities were rescaled to add up to 1. {places}{more}."]


def _rounding_error(cell: float | str) -> float:
    """How far rounding may have moved a number. With under two decimals, it is taken as exact."""
    # A spreadsheet stores 33.3% as 0.33299999999999996, and shows 15 digits.
    parts = _TYPED.fullmatch(cell if isinstance(cell, str) else f"{cell:.15g}")
    decimals = len(parts[1] or "") - int(parts[2] or 0) + 2 * bool(parts[3]) if parts else 0
    return 0.5 * 10.0**-decimals if decimals >= 2 else 0.0
