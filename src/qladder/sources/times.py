"""A column that says in which order things happened."""

from __future__ import annotations

import re

import numpy as np
import polars as pl

from qladder.core.arrays import Floats
from qladder.sources import cells
from qladder.sources.reader import Rows

_DAY = r"^(\d{4}|\d\d?)[-/. ](\d\d?|[A-Za-z]{3})[-/. ](\d{4}|\d\d?)(?:[T ]+|$)"


def times(table: Rows, role: str) -> Floats:
    """Numbers, or dates and times as numbers in the same order."""
    column = table.frame[role]
    cells.require(table, role, column.is_null().to_numpy())
    if isinstance(column.dtype, pl.Categorical | pl.Enum):
        column = column.cast(pl.String)
    if column.dtype == pl.String and re.search(rf"{_DAY}|\d[-/:]\d", column[0]):
        column = _dates(table, role, column)
    if not column.dtype.is_temporal():
        values = cells.numbers(table, role)
        if not (finite := np.isfinite(values)).all():
            raise table.refuse(int(np.argmin(finite)), role, "Give a finite number.")
        return values
    # Doubled, so that dates a day apart are not taken for steps that count in ones.
    ticks = column.to_physical().to_numpy()
    return np.asarray(2.0 * (ticks - ticks.min()))


def _dates(table: Rows, role: str, text: pl.Series) -> pl.Series:
    """By the one order of day and month that fits the whole column."""
    first = text[0]
    if re.match(r"\d{4}", first):
        days = ["%Y-%m-%d"]
    elif not re.match(r"\d\d?\W\w+\W\d{4}", first):
        raise table.refuse(0, role, "Give numbers, or dates with their year: 2024-03-01 14:30.")
    else:
        days = ["%d-%m-%Y"] if re.match(r"\d+\.", first) else ["%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y"]
    if not text.str.contains(r"^\d{4}-\d\d-\d\d \d\d:\d\d:").all():
        # Some cells may go without the seconds, or without the time.
        text = text.str.replace(_DAY, "${1}-${2}-${3} ").str.replace(" $", " 00:00")
        text = text.str.replace(r"( \d\d?:\d\d)([^:]|$)", "${1}:00${2}")
    clocks = ["%H:%M:%S%.f" + ("%#z" if re.search(r":.*[-+Z]", first) else "")]
    if text.str.contains("[AP]M$").any():
        clocks.append("%I:%M:%S %p")

    def read(day: str) -> pl.Series:
        tries = (text.str.to_datetime(f"{day} {clock}", strict=False) for clock in clocks)
        return pl.select(pl.coalesce(*tries)).to_series()

    best, *rivals = sorted(map(read, days), key=pl.Series.null_count)
    if best.has_nulls():
        remedy = "Give dates that are all written one way, best as 2024-03-01 14:30."
        raise table.refuse(best.is_null().arg_true()[0], role, remedy)
    if rivals and not rivals[0].has_nulls() and len(differ := (best != rivals[0]).arg_true()):
        remedy = "Its day or its month may come first. Write the dates as 2024-03-01."
        raise table.refuse(differ[0], role, remedy)
    return best
