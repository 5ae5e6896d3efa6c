"""Undoing a table's layout for the eye: blank rows, totals, footnotes and names left out."""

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
# Past this many, rows with one name or none are not tested as totals, and so are refused later.
MAX_TOTAL_ROWS = 1000
FOOTNOTE_LINES = 30


def without_blanks(rows: Rows) -> Rows:
    if not all(rows.frame[role].has_nulls() for role in rows.titles):
        return rows
    return rows.filter(rows.frame.select(pl.any_horizontal(pl.exclude(ROW).is_not_null()))[:, 0])


def without_totals(rows: Rows, amounts: Sequence[str]) -> Rows:
    """Drop rows of totals, and notes that a blank row parts from the table's end."""
    names = [role for role in rows.titles if role not in amounts]
    if len(rows) < 2 or not names:
        return rows
    if count := _count_footnotes(rows, names):
        rows = rows.filter(pl.int_range(len(rows), eager=True) < len(rows) - count)
    frame = rows.frame
    if sum(frame[role].has_nulls() for role in names) < len(names) - 1:
        return rows
    bare = frame.select(pl.sum_horizontal(pl.col(names).is_not_null()) <= 1)[:, 0].arg_true()
    dropped = [row for row in bare.tail(MAX_TOTAL_ROWS) if _is_total(rows, row, names, amounts)]
    return rows.filter(~pl.int_range(len(rows), eager=True).is_in(dropped)) if dropped else rows


def _count_footnotes(rows: Rows, names: Sequence[str]) -> int:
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
    """Whether a row is a total, by its label or its sum. One that could be data needs both."""
    cells = rows.frame.row(row, named=True)
    could_be_data = len(names) == 1 or cells.get("next_state") is not None
    words = [cells[role] for role in names] + [column[row] for column in rows.unused]
    labelled = any(isinstance(word, str) and TOTAL.search(word) for word in words)
    if could_be_data:
        return labelled and _is_sum_of_above(rows, row, amounts)
    # The last row of a log may have only its state, and a reward of 0 that proves nothing.
    return labelled or (row == len(rows) - 1 and _is_sum_of_above(rows, row, amounts))


def _is_sum_of_above(rows: Rows, row: int, amounts: Sequence[str]) -> bool:
    for role in amounts:
        cells = rows.frame[role].head(row + 1)
        readable = cells.dtype.is_numeric() or cells.dtype == pl.String
        if row < 2 or cells[row] is None or not readable:
            continue
        counted = cells.head(row).drop_nulls().cast(pl.String).value_counts().rows()
        above = sum((parse_number(text) or 0.0) * count for text, count in counted)
        if above and math.isclose(parse_number(str(cells[row])) or 0.0, above, rel_tol=1e-3):
            return True
    return False


def fill_repeated_names(rows: Rows) -> Rows:
    """Fill in the states and actions that were left blank because they repeat the row above.

    A blank is filled where the other names stay the same, so that the probabilities test it. In
    the leftmost column it is also filled if no name there is ever typed twice running. Any other
    may be a slip, and is left to be refused.
    """
    present = [role for role in rows.titles if role in ("state", "action")]
    if not any(rows.frame[role].has_nulls() for role in present):
        return rows
    typed = rows.frame.select(present)
    filled = typed.fill_null(strategy="forward")
    goes_on = filled.select(pl.all_horizontal(pl.all() == pl.all().shift()))[:, 0].fill_null(False)
    for role in present:
        sparse = role == present[0] and _typed_only_at_changes(typed[role])
        rows = rows.with_cells(role, filled[role].zip_with(goes_on | sparse, typed[role]))
    return rows


def fill_down(rows: Rows, role: str) -> Rows:
    """Fill in a column's blanks from above, if its names are typed only where they change."""
    if role in rows and (cells := rows.frame[role]).has_nulls() and _typed_only_at_changes(cells):
        return rows.with_cells(role, cells.fill_null(strategy="forward"))
    return rows


def _typed_only_at_changes(cells: pl.Series) -> bool:
    typed = cells.drop_nulls()
    return cells[0] is not None and not (typed == typed.shift()).any()
