"""A table's cells as names, numbers and flags."""

from __future__ import annotations

import re
from decimal import Decimal, InvalidOperation

import numpy as np
import polars as pl

from qladder.core.arrays import Bools, Floats, Ints
from qladder.core.names import Names
from qladder.sources.reader import Table

_INTEGER = r"^(0|-?[1-9][0-9]{0,17})$"
# 1,234 or 1.234: a thousand or so, or one and a bit.
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:([.,])\d{3})(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_NOISE = str.maketrans("\u2212\u2013", "--", " \u00a0\u202f'$€£¥")
_FLAGS = {"true": True, "yes": True, "y": True, "t": True, "1": True, "1.0": True}
_FLAGS |= {"false": False, "no": False, "n": False, "f": False, "0": False, "0.0": False}
# A spreadsheet runs a cell that starts so as a formula. An apostrophe in front keeps it text.
FORMULA = r"'*[=+\-@\t\r]"


def names(table: Table, kind: str, *columns: str) -> tuple[Names, list[Ints]]:
    """The names that some columns share, and each cell's position among them.

    Plain integers give ints, sorted. Anything else gives strings, in order of first appearance.
    """
    for column in columns:
        if table.frame[column].has_nulls():
            raise table.refuse(table.frame[column].is_null().arg_true()[0], column, "Fill it in.")
    parts = [_name_cells(table.frame[column]) for column in columns]
    if len({part.dtype for part in parts}) > 1:
        parts = [part.cast(pl.String) for part in parts]
    cells = pl.concat(parts)
    distinct = cells.unique(maintain_order=True)
    if distinct.dtype == pl.String and distinct.str.contains(_INTEGER).all():
        cells, distinct = cells.cast(pl.Int64), distinct.cast(pl.Int64)
    if distinct.dtype == pl.String:
        positions = cells.cast(pl.Enum(distinct)).to_physical()
        distinct = distinct.str.replace(f"^'({FORMULA})", "$1")
    else:
        distinct = distinct.sort()
        positions = cells.replace_strict(distinct, pl.int_range(len(distinct), eager=True))
    split = np.split(positions.to_numpy().astype(np.uint32), len(columns))
    return Names(kind, distinct.to_list()), split


def numbers(table: Table, column: str) -> Floats:
    """A column of numbers, typed as 0.25, 0,25, 25%, 1/4 or 1,250.00."""
    cells = table.frame[column]
    if cells.dtype != pl.String and not cells.dtype.is_numeric():
        raise table.refuse(0, column, "Give a number.")
    values = cells.cast(pl.Float64, strict=False)
    if cells.dtype == pl.String and (values.has_nulls() or table.separator not in (",", None)):
        mark = _decimal_mark(table)
        doubtful = cells.filter(values.is_null() | cells.str.contains(f"^{_AMBIGUOUS.pattern}$"))
        parsed = {}
        for text in doubtful.drop_nulls().unique(maintain_order=True):
            if mark is None and _AMBIGUOUS.fullmatch(text.translate(_NOISE)):
                remedy = "Its mark may be decimal or for thousands. Drop it, or add a last digit."
                raise table.refuse((cells == text).arg_true()[0], column, remedy)
            parsed[text] = _parse(text, mark)
        values = cells.replace_strict(parsed, default=values, return_dtype=pl.Float64)
    if values.has_nulls():
        remedy = "Give a number, such as 0, 0.25, 25% or 1/4."
        raise table.refuse(values.is_null().arg_true()[0], column, remedy)
    return values.to_numpy(writable=True)


def flags(table: Table, column: str) -> Bools:
    """A column of true and false. An empty cell is false."""
    cells = table.frame[column]
    if cells.dtype != pl.Boolean:
        text = cells.cast(pl.String).fill_null("0")
        meaning = {cell: _FLAGS.get(cell.casefold()) for cell in text.unique()}
        cells = text.replace_strict(meaning, return_dtype=pl.Boolean)
        if cells.has_nulls():
            raise table.refuse(cells.is_null().arg_true()[0], column, "Give true or false.")
    return cells.fill_null(False).to_numpy()


def rounding(cell: object) -> float:
    """How far rounding may have moved a number. With under two decimals, it is taken as exact."""
    text = str(cell).translate(_NOISE).replace(",", ".")
    try:
        exponent = int(Decimal(text.removesuffix("%")).as_tuple().exponent)
    except (InvalidOperation, ValueError):
        return 0.0
    exponent -= 2 * text.endswith("%")
    return 0.5 * 10.0**exponent if exponent <= -2 else 0.0


def _name_cells(cells: pl.Series) -> pl.Series:
    whole = (
        cells.dtype.is_float() and (cells.abs() < 2**53).all() and (cells == cells.floor()).all()
    )
    if whole or (cells.dtype.is_integer() and (cells.cast(pl.Float64).abs() < 1e18).all()):
        return cells.cast(pl.Int64)
    if cells.dtype.is_nested() or cells.dtype == pl.Object:
        return pl.Series([str(cell) for cell in cells.to_list()])
    return cells.cast(pl.String)


def _decimal_mark(table: Table) -> str | None:
    """The decimal mark that the table's numbers show, or None if they leave it open."""
    shown = set()
    for column in ("probability", "reward", "cost"):
        if column in table and table.frame[column].dtype == pl.String:
            cells = table.frame[column].unique().str.replace_all(r"[^-+0-9.,]", "")
            cells = cells.filter(~cells.str.contains(f"^{_AMBIGUOUS.pattern}$|\\..*\\.|,.*,"))
            shown |= set(cells.str.extract(r"([.,])[^.,]*$").drop_nulls().unique())
    if shown:
        return shown.pop() if len(shown) == 1 else None
    commas = any(
        table.frame[column].cast(pl.String).str.contains(",").any()
        for column in ("probability", "reward", "cost")
        if column in table
    )
    return None if commas or table.separator == ";" else "."


def _parse(text: str, mark: str | None) -> float | None:
    text = text.translate(_NOISE)
    if text.startswith("(") and text.endswith(")"):  # an accountant's minus
        text = "-" + text[1:-1]
    if text.endswith("%"):
        text = text[:-1] + "/100"
    parts = []
    for part in text.split("/", 1):
        grouped = _GROUPED.fullmatch(part)
        if grouped and not (_AMBIGUOUS.fullmatch(part) and mark in (grouped[1], None)):
            part = part.replace(grouped[1], "")
        parts.append(part.replace(",", "."))
    try:
        return float(Decimal(parts[0]) / Decimal(parts[1] if parts[1:] else 1))
    except (ArithmeticError, ValueError):
        return None
