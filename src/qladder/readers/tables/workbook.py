"""The cells of an xlsx workbook."""

from __future__ import annotations

import zlib
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import fastexcel
import numpy as np
import polars as pl

from qladder.readers.tables.cells import UNCOMPUTED
from qladder.readers.tables.columns import (
    HEADER_LINES,
    ROLES,
    Cells,
    Columns,
    claims,
    expected,
    lacking,
    match,
)
from qladder.readers.tables.survey import Survey, sheets, survey
from qladder.runtime.errors import Error, listing, suggest

# The ways in which the libraries report a file that is not a sound workbook.
_DAMAGE = (BadZipFile, zlib.error, EOFError, LookupError, ParseError, RuntimeError, UnicodeError)


class _Header(NamedTuple):
    lacking: int
    blank: bool
    row: int
    titles: list[str]


class _Page(NamedTuple):
    sheet: str
    name: str
    survey: Survey
    loaded: fastexcel.ExcelSheet
    text: pl.DataFrame
    header: _Header


def read_workbook(
    path: Path, columns: Columns | None, sheet: str | None, most: int | None
) -> list[Cells]:
    """The named sheet, or else the one visible sheet that has the required columns.

    With no columns to look for, it is all the visible sheets, from their first rows.
    """
    try:
        with ZipFile(path) as archive:
            known = sheets(archive)
            if sheet is not None and sheet not in known:
                hint = suggest(sheet, known) or f" It has {listing(known, 20)}."
                raise Error(f"There is no sheet {sheet!r} in {path}.{hint}")
            book, pages = fastexcel.read_excel(path), []
            for title in [sheet] if sheet else [t for t in known if known[t].visible]:
                name = f"sheet {title!r} of {path.name}"
                found = survey(archive, known[title], name)
                loaded = _load(book, title, "string", most and HEADER_LINES + most)
                text = loaded.to_polars()
                header = _header(text, columns) if columns else _Header(0, False, -1, [])
                pages.append(_Page(title, name, found, loaded, text, header))
        chosen = [_chosen(pages, columns, path)] if columns else pages
        return [_cells(book, page, columns or {}) for page in chosen]
    except (*_DAMAGE, fastexcel.FastExcelError):
        raise Error(
            f"{path} is not an xlsx workbook, or is damaged or has a password. Open it in a "
            "spreadsheet, and save it again as .xlsx or CSV."
        ) from None


def _load(
    book: fastexcel.ExcelReader, sheet: str, kind: Any, n_rows: int | None
) -> fastexcel.ExcelSheet:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=n_rows, dtypes=kind)


def _header(text: pl.DataFrame, columns: Columns) -> _Header:
    top = ([(cell or "").strip() for cell in row] for row in text.head(HEADER_LINES).rows())
    readings = (_Header(lacking(row, columns), not any(row), i, row) for i, row in enumerate(top))
    return min(readings, default=_Header(len(columns), True, 0, []))


def _chosen(pages: list[_Page], columns: Columns, path: Path) -> _Page:
    whole = [page.header.titles for page in pages if not page.header.lacking]
    fitting = [p.sheet for p in pages if any(_is_like(p.header.titles, other) for other in whole)]
    if len(fitting) > 1:
        raise Error(
            f"In {path}, the sheets {listing(fitting)} could each be the table. Name one, with "
            f"sheet={fitting[0]!r} (--sheet on the command line) or, for rewards, rewards_sheet=. "
            "If they are parts of one table, put them on one sheet."
        )
    filled = [page for page in pages if not page.header.blank]
    if not filled:
        name = pages[0].name if len(pages) == 1 else path
        raise Error(f"There is no header at the top of {name}. Add one. {expected(columns)}")
    return min(filled, key=lambda page: page.header.lacking)


def _is_like(titles: list[str], other: list[str]) -> bool:
    """Whether a header is another, or would be but for one title that has no role."""
    odd = list(set(titles) - set(other))
    slip = len(odd) == 1 == len(set(other) - set(titles)) and len(set(titles) - {""}) > 3
    return titles is other or (slip and not claims(odd, ROLES))


def _cells(book: fastexcel.ExcelReader, page: _Page, columns: Columns) -> Cells:
    text, titles, first = page.text, page.header.titles, page.header.row + 1
    found = match(titles, columns, page.name)
    position = {column.absolute_index: i for i, column in enumerate(page.loaded.selected_columns)}
    for row, column in sorted(page.survey.errors + page.survey.uncomputed):
        if row >= first and position.get(column) in found.values():
            raise Error(
                f"At row {row + 1} of {page.name}, column {titles[position[column]]!r} holds an "
                "error, or a formula with no result. Open the file in a spreadsheet, mend it or "
                "calculate it, and save."
            )
    # As text, a number is cut to nine decimals; as a number, the text 007 is 7; and only a cell
    # that is no text reads as a flag. So it takes all three readings to tell what a cell holds.
    number, flag = (_load(book, page.sheet, k, len(text)).to_polars() for k in ("float", "boolean"))
    shown = [np.arange(len(text)) for _ in range(text.width)]
    for column, top, bottom in page.survey.merges:
        if top >= first and column in position:
            shown[position[column]][top : bottom + 1] = top
    # What has no role yet must not pass for empty, or for 0.
    marks: list[dict[int, str]] = [{} for _ in range(text.width)]
    for places, mark in ((page.survey.errors, "#N/A"), (page.survey.uncomputed, UNCOMPUTED)):
        for row, column in places:
            if first <= row < len(text) and column in position:
                marks[position[column]][row - first] = mark
    cells, amounts = {}, {i for role, i in found.items() if columns[role].numeric}
    for i in range(text.width):
        words, values, flags = (
            frame[:, i].gather(shown[i][first:]) for frame in (text, number, flag)
        )
        is_number = flags.is_not_null() & words.cast(pl.Float64, strict=False).is_not_null()
        typed = (_amounts if i in amounts else _names)(words, values.set(~is_number, None))
        cells[str(i)] = (
            typed.scatter(list(marks[i]), list(marks[i].values())) if marks[i] else typed
        )
    return Cells(pl.DataFrame(cells), titles, page.name, first + 1, sheet=page.sheet)


def _amounts(words: pl.Series, values: pl.Series) -> pl.Series:
    if values.null_count() == words.null_count():
        return values
    # Among text, 1.125 is written 1125e-3: a stored number has no decimal mark to be mistaken.
    spelt = {}
    for value in values.filter(values.is_finite()).unique():
        exact = Decimal(f"{value:.15g}")
        power = int(exact.as_tuple().exponent)
        spelt[value] = f"{exact.scaleb(-power):f}e{power}"
    return values.replace_strict(spelt, default=words, return_dtype=pl.String)


def _names(words: pl.Series, values: pl.Series) -> pl.Series:
    """As a spreadsheet shows them: numbers to 15 digits, and plain dates without a time."""
    words = words.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
    spelt = {value: f"{value:.15g}" for value in values.filter(values % 1 != 0).unique()}
    return values.replace_strict(spelt, default=words, return_dtype=pl.String)
