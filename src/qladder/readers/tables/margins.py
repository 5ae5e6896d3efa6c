"""What people put in a table for the eye: blank rows, totals, footnotes and names left out."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

import polars as pl

from qladder.readers.tables.cells import parse_number
from qladder.readers.tables.rows import ROW, Rows

TOTAL = re.compile(
    r"(?i)\b(sub-?|grand )?(totals?|totaal|totale|sum|summe|suma|somme|gesamt\w*|итого)\b"
    r"|[合总總小][计計]|^\(\d+ rows?( affected)?\)$"
)
# Past this many, rows with one name or none are no margins, and are refused where they stand.
MOST_MARGINS = 1000
FOOTNOTE_LINES = 30


def without_margins(rows: Rows, amounts: Sequence[str]) -> Rows:
    """Drop blank rows, rows of totals, and notes that a blank row parts from the table's end."""
    roles, frame = list(rows.titles), rows.frame
    if all(frame[role].has_nulls() for role in roles):
        rows = rows.filter(frame.select(pl.any_horizontal(pl.col(roles).is_not_null()))[:, 0])
    names = [role for role in roles if role not in amounts]
    if len(rows) < 2 or not names:
        return rows
    if count := _footnotes(rows, names):
        rows = rows.filter(pl.int_range(len(rows), eager=True) < len(rows) - count)
    frame = rows.frame
    if sum(frame[role].has_nulls() for role in names) < len(names) - 1:
        return rows
    bare = frame.select(pl.sum_horizontal(pl.col(names).is_not_null()) <= 1)[:, 0].arg_true()
    dropped = [row for row in bare.tail(MOST_MARGINS) if _is_total(rows, row, names, amounts)]
    return rows.filter(~pl.int_range(len(rows), eager=True).is_in(dropped)) if dropped else rows


def _footnotes(rows: Rows, names: Sequence[str]) -> int:
    """How many rows follow the last blank one, if they hold no amount and no known name."""
    last = rows.frame.tail(FOOTNOTE_LINES + 1)
    parted = (last[ROW].diff() > 1).arg_true()
    if not len(parted) or len(rows.titles) <= 2:
        return 0
    notes = last[parted[-1] :]
    above = rows.frame.head(len(rows) - len(notes))
    for role in rows.titles:
        typed = notes[role].drop_nulls()
        if len(typed) and (role not in names or typed.is_in(above[role].implode()).any()):
            return 0
    return len(notes)


def _is_total(rows: Rows, row: int, names: Sequence[str], amounts: Sequence[str]) -> bool:
    """By its label or by its sum. It takes both where the row could be one of the table's own."""
    cells = rows.frame.row(row, named=True)
    could_be_data = len(names) == 1 or cells.get("next_state") is not None
    words = [cells[role] for role in names] + [column[row] for column in rows.others]
    labelled = any(isinstance(word, str) and TOTAL.search(word) for word in words)
    if could_be_data:
        return labelled and _adds_up(rows, row, amounts)
    # The last row of a log may have only its state, and a reward of 0 that proves nothing.
    return labelled or (row == len(rows) - 1 and _adds_up(rows, row, amounts))


def _adds_up(rows: Rows, row: int, amounts: Sequence[str]) -> bool:
    for role in amounts:
        cells = rows.frame[role].head(row + 1)
        if (
            row < 2
            or cells[row] is None
            or not (cells.dtype.is_numeric() or cells.dtype == pl.String)
        ):
            continue
        counted = cells.head(row).drop_nulls().cast(pl.String).value_counts().rows()
        above = sum((parse_number(text) or 0.0) * count for text, count in counted)
        if above and math.isclose(parse_number(str(cells[row])) or 0.0, above, rel_tol=1e-3):
            return True
    return False


def with_repeats(rows: Rows, *roles: str) -> Rows:
    """Fill in the names that were left blank because they repeat the row above.

    A blank is filled where the other names stay the same, so that the probabilities test it. In
    the leftmost column it is also filled if no name there is ever typed twice running. Any other
    may be a slip, and is left to be refused.
    """
    present = [role for role in rows.titles if role in roles]
    if not any(rows.frame[role].has_nulls() for role in present):
        return rows
    typed = rows.frame.select(present)
    filled = typed.fill_null(strategy="forward")
    goes_on = filled.select(pl.all_horizontal(pl.all() == pl.all().shift()))[:, 0].fill_null(False)
    for role in present:
        outline = role == present[0] and _is_outline(typed[role])
        rows = rows.with_cells(role, filled[role].zip_with(goes_on | outline, typed[role]))
    return rows


def with_outline(rows: Rows, role: str) -> Rows:
    """Fill in a column whose names are typed only where they change."""
    if role not in rows or not (cells := rows.frame[role]).has_nulls() or not _is_outline(cells):
        return rows
    return rows.with_cells(role, cells.fill_null(strategy="forward"))


def _is_outline(cells: pl.Series) -> bool:
    """Whether a name is typed only where it changes."""
    typed = cells.drop_nulls()
    return cells[0] is not None and not (typed == typed.shift()).any()
