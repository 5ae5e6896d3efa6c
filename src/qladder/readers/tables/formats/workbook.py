"""Reading an xlsx workbook."""

import zlib
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import fastexcel
import numpy as np
import polars as pl

from qladder.readers.tables.columns import ROLES, Columns
from qladder.readers.tables.formats.base import HEADER_LINES, Cells, Request
from qladder.readers.tables.formats.sheet_xml import SpecialCells, list_sheets, special_cells
from qladder.runtime.errors import Error, listing, suggest

# The ways in which the libraries report a file that is not a sound workbook.
_DAMAGE = (BadZipFile, zlib.error, EOFError, LookupError, ParseError, RuntimeError, UnicodeError)


class _Page(NamedTuple):
    """A sheet read as text.

    Attributes:
        position: For each of the sheet's column numbers, that in `text`.
        first: The row of `text` under the header, whose cells are `titles`.
    """

    sheet: str
    name: str
    special: SpecialCells
    position: dict[int, int]
    text: pl.DataFrame
    first: int
    titles: list[str]


def read_workbook(path: Path, request: Request) -> list[Cells]:
    """The named sheet, or the visible one that has the columns; with no columns, all visible."""
    _, sheet, max_rows, columns = request
    try:
        with ZipFile(path) as archive:
            known = list_sheets(archive)
            if sheet is not None and sheet not in known:
                hint = suggest(sheet, known) or f" It has {listing(known, 20)}."
                raise Error(f"There is no sheet {sheet!r} in {path}.{hint}")
            load = partial(fastexcel.read_excel(path).load_sheet, header_row=None, skip_rows=0)
            pages = []
            for title in [sheet] if sheet else [t for t in known if known[t].visible]:
                name = f"sheet {title!r} of {path.name}"
                special = special_cells(archive, known[title], name)
                loaded = load(title, dtypes="string", n_rows=max_rows and HEADER_LINES + max_rows)
                position = {c.absolute_index: i for i, c in enumerate(loaded.selected_columns)}
                text = loaded.to_polars()
                first, titles = _find_header(text, columns) if columns else (0, [])
                pages.append(_Page(title, name, special, position, text, first, titles))
        chosen = [_choose_sheet(pages, columns, path)] if columns else pages
        return [_cells(load, page, columns) for page in chosen]
    except (*_DAMAGE, fastexcel.FastExcelError):
        raise Error(
            f"{path} is not an xlsx workbook, or is damaged or has a password. Open it in a "
            "spreadsheet, and save it again as .xlsx or CSV."
        ) from None


def _find_header(text: pl.DataFrame, columns: Columns) -> tuple[int, list[str]]:
    """The row under the header, and the titles: those of the first filled row that lacks least."""
    top = ([(cell or "").strip() for cell in row] for row in text.head(HEADER_LINES).rows())
    headers = enumerate(top, 1)
    return min(headers, key=lambda h: (columns.n_missing(h[1]), not any(h[1])), default=(1, []))


def _choose_sheet(pages: list[_Page], columns: Columns, path: Path) -> _Page:
    """The sheet that lacks the fewest columns. Several that could be the table are refused."""
    whole = [page.titles for page in pages if not columns.n_missing(page.titles)]
    fitting = [p.sheet for p in pages if any(_is_like(p.titles, other) for other in whole)]
    if len(fitting) > 1:
        raise Error(
            f"In {path}, the sheets {listing(fitting)} could each be the table. Name one, with "
            f"sheet={fitting[0]!r} (--sheet on the command line) or, for rewards, rewards_sheet=. "
            "If they are parts of one table, put them on one sheet."
        )
    filled = [page for page in pages if any(page.titles)]
    if not filled:
        name = pages[0].name if len(pages) == 1 else path
        raise Error(f"There is no header at the top of {name}. Add one. {columns.hint()}")
    return min(filled, key=lambda page: columns.n_missing(page.titles))


def _is_like(titles: list[str], other: list[str]) -> bool:
    """Whether a header is another, or would be but for one title that has no role."""
    odd = list(set(titles) - set(other))
    slip = len(odd) == 1 == len(set(other) - set(titles)) and len(set(titles) - {""}) > 3
    return titles is other or (slip and not ROLES.candidates(odd))


def _cells(load: Callable[..., fastexcel.ExcelSheet], page: _Page, columns: Columns) -> Cells:
    """The cells under a sheet's header, with merged ones repeated and faulty ones marked."""
    sheet, name, special, position, text, first, titles = page
    found = columns.match(titles, name)
    # In a column that has no role yet, a fault must not pass for empty, or for 0.
    marks: list[dict[int, str]] = [{} for _ in range(text.width)]
    for (row, column), mark in sorted(special.faults.items()):
        if row >= first and position.get(column) in found.values():
            raise Error(
                f"At row {row + 1} of {name}, column {titles[position[column]]!r} holds an "
                "error, or a formula with no result. Open the file in a spreadsheet, mend it or "
                "calculate it, and save."
            )
        if first <= row < len(text) and column in position:
            marks[position[column]][row - first] = mark
    # As text, a number is cut to nine decimals; as a number, the text 007 is 7; and only a cell
    # that is no text reads as a flag. So it takes all three readings to tell what a cell holds.
    typed = [
        load(sheet, dtypes=kind, n_rows=len(text)).to_polars() for kind in ("float", "boolean")
    ]
    shown = [np.arange(len(text)) for _ in range(text.width)]
    for column, top, bottom in special.merges:
        if top >= first and column in position:
            shown[position[column]][top : bottom + 1] = top
    frame, amounts = {}, {i for role, i in found.items() if columns[role].numeric}
    for i, marked in enumerate(marks):
        words, values, flags = (each[:, i].gather(shown[i][first:]) for each in (text, *typed))
        is_number = flags.is_not_null() & words.cast(pl.Float64, strict=False).is_not_null()
        cells = (_as_amounts if i in amounts else _as_names)(words, values.set(~is_number, None))
        frame[str(i)] = cells.scatter(list(marked), list(marked.values())) if marked else cells
    return Cells(pl.DataFrame(frame), titles, name, first + 1, sheet=sheet)


def _as_amounts(words: pl.Series, values: pl.Series) -> pl.Series:
    if values.null_count() == words.null_count():
        return values
    # Among text, 1.125 is written 1125e-3: a stored number has no decimal mark to be mistaken.
    spelt = {}
    for value in values.filter(values.is_finite()).unique():
        exact = Decimal(f"{value:.15g}")
        power = int(exact.as_tuple().exponent)
        spelt[value] = f"{exact.scaleb(-power):f}e{power}"
    return values.replace_strict(spelt, default=words, return_dtype=pl.String)


def _as_names(words: pl.Series, values: pl.Series) -> pl.Series:
    """Cells as a spreadsheet shows them: numbers to 15 digits, and plain dates with no time."""
    words = words.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
    spelt = {value: f"{value:.15g}" for value in values.filter(values % 1 != 0).unique()}
    return values.replace_strict(spelt, default=words, return_dtype=pl.String)
