"""Reading a table as people keep it. Models, logs and policies all come through here."""

from __future__ import annotations

import csv
import os
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from qladder.readers.tables.columns import (
    IGNORED,
    Cells,
    Columns,
    Reading,
    check_cells,
    claims,
    match,
    titled,
)
from qladder.readers.tables.delimited import check_split_numbers, read_delimited
from qladder.readers.tables.margins import without_margins
from qladder.readers.tables.rows import ROW, Rows, trimmed
from qladder.runtime.errors import Error

OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
OTHER_ARCHIVES = (".zip", ".xz", ".zst", ".7z")


class Request(NamedTuple):
    """What to read from a file.

    Attributes:
        columns: Those whose header is looked for. With None, every row of every sheet is wanted.
        most: The most rows to read.
    """

    columns: Columns | None
    encoding: str | None
    sheet: str | None
    most: int | None


def read_table(
    source: Any,
    columns: Columns,
    reading: Reading,
    sheet: str | None = None,
    most: int | None = None,
) -> Rows:
    """Read a CSV, TSV, xlsx or Parquet file, up to `most` rows; or a polars or pandas frame."""
    columns = reading.applied(columns)
    (table,) = _read(source, Request(columns, reading.encoding, sheet, most))
    return as_rows(table, columns, reading)


def read_sheets(
    source: Any, reading: Reading, sheet: str | None = None, most: int | None = None
) -> list[Cells]:
    """Every cell, with no row taken for a header: of one sheet, or else of each visible one."""
    return _read(source, Request(None, reading.encoding, sheet, most))


def as_rows(table: Cells, columns: Columns, reading: Reading) -> Rows:
    """Give the columns their roles. `columns` has the user's titles in it already."""
    found, titles = match(table.titles, columns, table.name), titled(table.titles)
    taken = {*found.values(), *claims(titles, columns).get(IGNORED, ())}
    for i, title in enumerate(titles):
        reading.seen[title] = i in taken or reading.seen.get(title, False)
    known = pl.DataFrame({role: trimmed(table.cells[:, i]) for role, i in found.items()})
    rows = Rows(
        known.with_row_index(ROW),
        {role: titles[found[role]] for role in sorted(found, key=found.__getitem__)},
        [table.cells[:, i].alias(title) for i, title in enumerate(titles) if i not in taken],
        table.name,
        table.where,
        table.separator,
        frozenset(role for role in found if columns[role].chosen),
    )
    if table.separator == ",":
        for role, i in found.items():
            if columns[role].numeric and i + 1 < len(titles) and i + 1 not in taken:
                check_split_numbers(rows, role, table.cells[:, i + 1].alias(titles[i + 1]))
    rows = without_margins(rows, [role for role in found if columns[role].numeric])
    if not len(rows):
        raise Error(f"There are no rows in {table.name}. Put them under the header.")
    return rows


def is_workbook(source: Any) -> bool:
    return (
        isinstance(source, str | os.PathLike)
        and READERS.get(Path(source).suffix.lower()) is _from_workbook
    )


def _read(source: Any, request: Request) -> list[Cells]:
    if request.sheet is not None and not is_workbook(source):
        raise Error(f"sheet is {request.sheet!r}, but only an xlsx file has sheets. Leave it out.")
    if not isinstance(source, str | os.PathLike):
        return [_from_frame(source)]
    path = Path(source).expanduser()
    suffix = path.suffix.lower()
    if suffix in OTHER_WORKBOOKS:
        raise Error(f"{path} is in a format that cannot be read here. Save it as .xlsx or CSV.")
    if suffix in OTHER_ARCHIVES:
        raise Error(f"{path} is packed in a way that cannot be read here. Unpack it, or use .gz.")
    if suffix == ".qladder":
        raise Error(f"{path} is a saved file, not a table. Pass ql.load(path).")
    try:
        return list(READERS.get(suffix, _from_text)(path, request))
    except (*_DAMAGE, OSError) as error:
        if reason := getattr(error, "strerror", None) or not path.exists():
            reason = "No such file or directory" if reason is True else reason
            raise Error(f"Cannot read {path}: {reason}. Check the path.") from None
        raise Error(
            f"Cannot read {path}: {str(error).partition(chr(10))[0]}. Check that it is a table, "
            "and was saved whole."
        ) from None


_DAMAGE = pl.exceptions.PolarsError, pl.exceptions.PanicException, csv.Error, EOFError, zlib.error


def _from_text(path: Path, request: Request) -> Sequence[Cells]:
    return [read_delimited(path, request.columns, request.encoding, request.most)]


def _from_workbook(path: Path, request: Request) -> Sequence[Cells]:
    from qladder.readers.tables.workbook import read_workbook

    return read_workbook(path, request.columns, request.sheet, request.most)


def _from_parquet(path: Path, request: Request) -> Sequence[Cells]:
    scan = pl.scan_parquet(path, n_rows=request.most, glob=False)
    titles = scan.collect_schema().names()
    check_cells(path.name, scan.select(pl.len()).collect().item(), len(titles))
    return [Cells(scan.collect(), titles, path.name)]


# Any other suffix is taken for delimited text.
READERS: dict[str, Callable[[Path, Request], Sequence[Cells]]] = {
    ".parquet": _from_parquet,
    ".xlsx": _from_workbook,
    ".xlsm": _from_workbook,
}


def _from_frame(source: Any) -> Cells:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        frame = source.lazy().collect()
        return Cells(frame, frame.columns, "the frame")
    if not hasattr(source, "iloc") or not hasattr(source, "columns"):
        raise Error(
            f"A table is a path, or a polars or pandas frame, not a {type(source).__name__}."
        )
    index = source.index
    if levels := [name for name in index.names if name and name not in source.columns]:
        source = source.reset_index(levels)
    elif index.names == [None] and index.dtype.kind not in "iu":  # names or dates, not row numbers
        source = source.reset_index(allow_duplicates=True)
    columns = {}
    # Column by column, since polars' own conversion needs pyarrow.
    for i, (_, cells) in enumerate(source.items()):
        array = cells.to_numpy()
        # A nullable integer column with a gap comes as floats, which would merge large ids.
        if array.dtype.kind in "biuf" and (array.dtype.kind != "f" or cells.dtype.kind not in "iu"):
            columns[str(i)] = pl.Series(array, nan_to_null=True)
        else:
            pairs = zip(cells.astype(object).tolist(), cells.isna().tolist(), strict=True)
            columns[str(i)] = pl.Series(
                [None if gap else str(c) for c, gap in pairs], dtype=pl.String
            )
    return Cells(pl.DataFrame(columns), [str(title) for title in source.columns], "the frame")
