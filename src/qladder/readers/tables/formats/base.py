"""What the reader of a file format is given, and what it returns."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from qladder.readers.tables.columns import Columns
from qladder.runtime.memory import check_size

# The header is looked for this far down.
HEADER_LINES = 30
# About what a cell takes on its way from a file to a model.
CELL_BYTES = 32


class Request(NamedTuple):
    """What is wanted from a file. A reader may ignore whatever does not apply to its format.

    Attributes:
        encoding: The text encoding that the user gave, if any.
        sheet: The sheet that the user named, if any.
        max_rows: How many rows are enough, if not all. Returning more only costs time.
        columns: The columns sought, which tell the header from any lines above it. If there are
            none, matrices are sought: give every sheet, and take no line for a header.
    """

    encoding: str | None
    sheet: str | None
    max_rows: int | None = None
    columns: Columns = Columns()


class Cells(NamedTuple):
    """A table as its file holds it, before any column has a role or any cell is parsed.

    Attributes:
        frame: The rows under the header. Its columns may be text or of any other type.
        titles: The title of each column of `frame`. Unlike its names, they may be blank or repeat.
        name: What messages and notes call the table: the file's name, without its folder.
        first_line: The number that an editor or a spreadsheet shows for the first row, if any.
        separator: The character between cells, if the file is delimited text.
        sheet: The sheet's title, if the file is a workbook.
    """

    frame: pl.DataFrame
    titles: Sequence[str]
    name: str
    first_line: int | None = None
    separator: str | None = None
    sheet: str | None = None

    def where(self, row: int) -> str:
        """A row's place, for a message: "line 7 of fleet.csv", say."""
        if self.first_line is None:
            return f"row {row} of {self.name}, counting from 0"
        return f"{'line' if self.separator else 'row'} {self.first_line + row} of {self.name}"


class Format(NamedTuple):
    """A file format for tables.

    Attributes:
        suffixes: The endings of its file names, in lower case and with the dot.
        read: Returns a list of one table, or of one for each sheet if the request has no columns.
            It raises `Error` for a bad file, but may leave polars' errors and `OSError` uncaught.
        has_sheets: Whether a file may hold several tables, among which `sheet=` chooses.
    """

    suffixes: Sequence[str]
    read: Callable[[Path, Request], list[Cells]]
    has_sheets: bool = False


def check_cells(name: str, n_rows: int, n_columns: int) -> None:
    """Refuse a file that would not fit in memory, before it is read."""
    check_size(
        f"Reading {n_rows:,} rows by {n_columns:,} columns from {name}",
        CELL_BYTES * n_rows * n_columns,
        "Select the rows and columns that you need with polars, and pass the frame.",
    )
