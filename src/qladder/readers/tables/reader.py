"""From a file or a frame to rows whose columns have roles. Models, logs and policies all use it."""

import csv
import os
import zlib
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from qladder.readers.tables.cells import check_split_numbers
from qladder.readers.tables.columns import IGNORED, Columns, Reading, fill_titles
from qladder.readers.tables.formats import DELIMITED_TEXT, FORMATS
from qladder.readers.tables.formats.base import Cells, Format, Request
from qladder.readers.tables.margins import without_blanks, without_totals
from qladder.readers.tables.rows import ROW, Rows, trimmed
from qladder.runtime.errors import Error
from qladder.runtime.files import PathLike


class PandasFrame(Protocol):
    """A pandas frame, known by an attribute so that pandas need not be installed."""

    @property
    def iloc(self) -> object: ...


TableSource = PathLike | pl.DataFrame | pl.LazyFrame | PandasFrame

# What to say of a file whose suffix no format has, where it cannot be delimited text either.
_UNREADABLE = {
    ".xls .xlsb .ods .numbers": "in a format that cannot be read here. Save it as .xlsx or CSV.",
    ".zip .xz .zst .7z": "packed in a way that cannot be read here. Unpack it, or use .gz.",
    ".qladder": "a saved file, not a table. Pass ql.load(path).",
}
_DAMAGE = pl.exceptions.PolarsError, pl.exceptions.PanicException, csv.Error, EOFError, zlib.error


def read_table(
    source: TableSource,
    columns: Columns,
    reading: Reading,
    sheet: str | None = None,
    max_rows: int | None = None,
) -> Rows:
    """Read a file or a frame, and find `columns` in it."""
    columns = reading.applied(columns)
    (table,) = read_cells(source, Request(reading.encoding, sheet, max_rows, columns))
    return assign_roles(table, columns, reading)


def read_cells(source: TableSource, request: Request) -> list[Cells]:
    """The cells of a frame, or of a file in the format that its suffix names."""
    if request.sheet is not None and not has_sheets(source):
        kinds = " or ".join(known.suffixes[0][1:] for known in FORMATS if known.has_sheets)
        raise Error(
            f"sheet is {request.sheet!r}, but only an {kinds} file has sheets. Leave it out."
        )
    if not isinstance(source, str | os.PathLike):
        return [_from_frame(source)]
    path = Path(source).expanduser()
    for suffixes, what in _UNREADABLE.items():
        if path.suffix.lower() in suffixes.split() and _format(path) is DELIMITED_TEXT:
            raise Error(f"{path} is {what}")
    try:
        return _format(path).read(path, request)
    except (*_DAMAGE, OSError) as error:
        if (reason := getattr(error, "strerror", None)) or not path.exists():
            reason = f"{reason or 'No such file or directory'}. Check the path."
        else:
            first_line = str(error).partition("\n")[0]
            reason = f"{first_line}. Check that it is a table, and was saved whole."
        raise Error(f"Cannot read {path}: {reason}") from None


def has_sheets(source: TableSource) -> bool:
    return isinstance(source, str | os.PathLike) and _format(Path(source)).has_sheets


def _format(path: Path) -> Format:
    return next((f for f in FORMATS if path.suffix.lower() in f.suffixes), DELIMITED_TEXT)


def _from_frame(frame: Any) -> Cells:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        frame = frame.lazy().collect()
        return Cells(frame, frame.columns, "the frame")
    if not hasattr(frame, "iloc") or not hasattr(frame, "columns"):
        kind = type(frame).__name__
        raise Error(f"A table is a path, or a polars or pandas frame, not a {kind}.")
    index, columns = frame.index, {}
    if levels := [name for name in index.names if name and name not in frame.columns]:
        frame = frame.reset_index(levels)
    elif index.names == [None] and index.dtype.kind not in "iu":  # names or dates, not row numbers
        frame = frame.reset_index(allow_duplicates=True)
    # Column by column, since polars' own conversion needs pyarrow.
    for i, (_, cells) in enumerate(frame.items()):
        array = cells.to_numpy()
        # A nullable integer column with a gap comes as floats, which would merge large ids.
        if array.dtype.kind in "biuf" and (array.dtype.kind != "f" or cells.dtype.kind not in "iu"):
            columns[str(i)] = pl.Series(array, nan_to_null=True)
        else:
            pairs = zip(cells.astype(object).tolist(), cells.isna().tolist(), strict=True)
            texts = [None if gap else str(c) for c, gap in pairs]
            columns[str(i)] = pl.Series(texts, dtype=pl.String)
    return Cells(pl.DataFrame(columns), [str(title) for title in frame.columns], "the frame")


def assign_roles(
    table: Cells, columns: Columns, reading: Reading, keep_blank: bool = False
) -> Rows:
    """Find `columns`, which include the user's titles, and drop blank rows, totals and notes."""
    found, titles = columns.match(table.titles, table.name), fill_titles(table.titles)
    taken = {*found.values(), *columns.candidates(titles).get(IGNORED, ())}
    for i, title in enumerate(titles):
        reading.seen[title] = i in taken or reading.seen.get(title, False)
    known = pl.DataFrame({role: trimmed(table.frame[:, i]) for role, i in found.items()})
    unused = {i: table.frame[:, i].alias(title) for i, title in enumerate(titles) if i not in taken}
    rows = Rows(
        known.with_row_index(ROW),
        {role: titles[found[role]] for role in sorted(found, key=found.__getitem__)},
        list(unused.values()),
        table.name,
        table.where,
        table.separator,
        frozenset(role for role in found if columns[role].chosen),
    )
    amounts = [role for role in found if columns[role].numeric]
    for role in amounts:
        if table.separator == "," and found[role] + 1 in unused:
            check_split_numbers(rows, role, unused[found[role] + 1])
    rows = without_totals(rows if keep_blank else without_blanks(rows), amounts)
    if not len(rows):
        raise Error(f"There are no rows in {table.name}. Put them under the header.")
    return rows
