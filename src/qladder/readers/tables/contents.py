"""Judging what an unused column holds, to tell whether it could have a role."""

import re

import numpy as np
import polars as pl

from qladder.model.arrays import Bools, Floats, Ints
from qladder.model.names import Names
from qladder.readers.tables import cells
from qladder.readers.tables.rows import Rows, trimmed
from qladder.runtime.errors import Error

# A column is judged by so many cells before the whole of it is read.
SAMPLE_SIZE = 200
# A number with any sign, currency or unit, such as $400, 3 days or 1:30; but no date.
_AMOUNT = rf"^{cells.CURRENCY}?\W*\d[\d.,'\s]*([eE][-+]?\d+|/\d+|(:\d\d)+)?"
_AMOUNT += r"[\p{Sc}\s%),/-]*(\p{L}{1,8}[./]?\p{L}*)?( ?\d+ ?\p{L}{1,8})*"
_AMOUNT += r"( \+?\d\d:\d\d:[\d.]+)?$|^PT?\d\w*$"
_DATE = r"^\d+([-./])\d+[-./]\d{4}|^\d{4}[-./]\d\d?[-./]\d"
# Words in titles.
_CODES = {"id", "code", "key"}
_COUNTS = {"no", "nr", "num", "number", "index", "idx", "row", "line", "#"}
_NOTES = {"note", "notes", "comment", "comments", "remark", "remarks"}
_ENDING_WORDS = {*cells.ENDINGS, "over", "closed", "finished", "dead", "inactive", "exit"}


def words_of(title: str) -> list[str]:
    """The words of a title such as isDone, not_done or Row #, in lower case."""
    return [word.casefold() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|#", title)]


def as_text(column: pl.Series) -> pl.Series:
    """A column as trimmed text. It is null where a cell is blank or has no plain text."""
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.repeat(None, len(column), dtype=pl.String, eager=True)
    column = column.fill_nan(None) if column.dtype.is_float() else column
    return trimmed(column.cast(pl.String))


def sample(column: pl.Series) -> pl.Series:
    """A column's first cells that are neither blank nor placeholders, as text."""
    return _filled(column.drop_nulls().head(10 * SAMPLE_SIZE)).head(SAMPLE_SIZE)


def _filled(column: pl.Series) -> pl.Series:
    text = as_text(column).drop_nulls()
    return text.filter(~cells.placeholders(text))


def as_flags(column: pl.Series) -> Bools | None:
    """Which cells are set, if the column holds only flags, or only marks such as "end"."""
    meanings = cells.FLAGS | {cells.UNCOMPUTED: True} | dict.fromkeys(cells.PLACEHOLDERS, False)
    for part in (sample(column), column):
        text = as_text(part).str.to_lowercase()
        flags = text.replace_strict(meanings, default=None, return_dtype=pl.Boolean)
        if flags.null_count() > text.null_count():
            return None
    return flags.fill_null(False).to_numpy() if text.count() else None


def holds_numbers(column: pl.Series) -> bool:
    """Whether a column's first filled cells are all numbers."""
    first = sample(column)
    return bool(len(first)) and all(cells.parse_number(text) is not None for text in first)


def as_numbers(rows: Rows, column: pl.Series) -> Floats | None:
    """A column's numbers with NaN for a blank, or None if it holds anything else."""
    if not holds_numbers(column):
        return None
    try:
        return cells.numbers(rows.with_role("amount", column), "amount", blanks=True)
    except Error:
        return None


def as_positions(column: pl.Series, names: Names) -> Ints | None:
    """Each cell's position among some names, or -1, if a fair share of the cells are such names."""
    known = _plain(names.to_series("name").cast(pl.String))
    if 4 * (first := _plain(sample(column))).is_in(known.implode()).sum() < max(1, len(first)):
        return None
    distinct = known.is_first_distinct()
    found = _plain(as_text(column)).replace_strict(
        known.filter(distinct), distinct.arg_true(), default=-1, return_dtype=pl.Int32
    )
    return found.fill_null(-1).to_numpy()


def _plain(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().str.strip_suffix(".0")


def is_amount(column: pl.Series) -> bool:
    """Whether most of a column's filled cells are numbers, and not all of those are 0."""
    if column.dtype in (pl.Duration, pl.Time):
        return bool(column.to_physical().abs().sum())
    if column.dtype.is_numeric():
        return bool((column.cast(pl.Float64).fill_nan(None) != 0).any())
    if column.dtype.is_temporal() or column.dtype == pl.Boolean:
        return False
    text = _filled(column)
    uncomputed = text == cells.UNCOMPUTED
    numeric = (text.str.contains(_AMOUNT) & ~text.str.contains(_DATE)) | uncomputed
    above_zero = (numeric & text.str.contains("[1-9]")) | uncomputed
    if _NOTES.issuperset(words_of(column.name) or [""]) and 2 * numeric.sum() < len(column):
        return False
    # One word again and again among numbers stands for nothing, in whatever language.
    filler = numeric.sum() > 1 == text.filter(~numeric).n_unique()
    return bool((2 * numeric.sum() >= len(text) or filler) and above_zero.any())


def is_identifier(rows: Rows, column: pl.Series) -> bool:
    """Whether a column numbers the rows, or by its title and its whole numbers holds ids.

    A few rows can count 1, 2, 3 by chance, so there the title must agree.
    """
    values = as_numbers(rows, column)
    if values is None or not (np.nan_to_num(values) % 1 == 0).all():
        return False
    words = words_of(column.name)
    steps = np.diff(np.sort(values))
    if words in (["version"], ["year"], ["sku"]) or (words and words[-1] in _CODES):
        return True
    if words and words[-1] in _COUNTS and "per" not in words:
        rises = len(values) >= 5 and (np.diff(values) > 0).all()
        return bool(((steps > 0).all() and len(words) == 1) or (steps <= 1).all() or rises)
    if re.fullmatch(r"column 1|Unnamed: 0.*|level_0|__index_level_0__", column.name):
        return bool((steps > 0).all())
    in_order = len(set(np.diff(values).tolist())) == 1 and steps[0] > 0
    return len(values) >= 5 and bool(in_order or (steps == 1).all())


def suggests_ending(column: pl.Series) -> bool:
    """Whether a column has two short values, one perhaps blank, and seems to mark endings.

    The signs are a word for an ending, a bare symbol, or a value that repeats the title.
    """
    text = as_text(column)
    if text.n_unique() != 2:
        return False
    values = [words_of(value) for value in text.drop_nulls().unique()]
    words = {*words_of(column.name), *(word for value in values for word in value)}
    marks = text.str.contains(r"^[*+#•●√☑✅]$").any() or [column.name.casefold()] in values
    return bool(marks) or (max(map(len, values)) <= 2 and not words.isdisjoint(_ENDING_WORDS))


def group_ids(*columns: Ints | Bools) -> Ints:
    """A number from 0 for each row, shared by the rows that agree in all the columns."""
    key = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        shifted = column.astype(np.int64) - int(column.min(initial=0))
        key = np.unique(key * (int(shifted.max(initial=0)) + 1) + shifted, return_inverse=True)[1]
    return key


def as_codes(column: pl.Series) -> Ints:
    """A number for each distinct cell, from 1; and 0 for a blank."""
    return as_text(column).rank("dense").fill_null(0).to_numpy().astype(np.int64)


def sums_to_one(probabilities: Floats, group: Ints) -> bool:
    """Whether probabilities add up to 1 in every group, or else to 100, but for rounding."""
    sums = np.bincount(group, np.nan_to_num(probabilities))
    return any((np.abs(sums / whole - 1) <= 0.02).all() for whole in (1, 100))
