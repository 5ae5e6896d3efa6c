"""Reading a table as people keep it. Models, logs and policies all come through here."""

from __future__ import annotations

import csv
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from qladder.core.errors import Error
from qladder.sources.columns import Cells, Columns, check_cells, match
from qladder.sources.delimited import read_delimited

OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
# The column that keeps each row's position once blank ones are gone.
ROW = "_row"


@dataclass(frozen=True)
class Rows:
    """The columns looked for, under their roles, without blank rows or outer spaces.

    Attributes:
        titles: The user's title of each column found.
        others: The columns that were not recognised.

    The rest are those of `Cells`.
    """

    frame: pl.DataFrame
    titles: Mapping[str, str]
    others: pl.DataFrame
    name: str
    first_line: int | None = None
    separator: str | None = None

    def __contains__(self, role: str) -> bool:
        return role in self.titles

    def where(self, row: int) -> str:
        position = self.frame[ROW][row]
        if self.first_line is None:
            return f"row {position} of {self.name}, counting from 0"
        return f"{'line' if self.separator else 'row'} {self.first_line + position} of {self.name}"

    def refuse(self, row: int, role: str, remedy: str) -> Error:
        """The error for a bad cell."""
        cell = self.frame[role][row]
        found = "is empty" if cell is None else f"holds {repr(cell)[:200]}"
        return Error(f"At {self.where(row)}, column {self.titles[role]!r} {found}. {remedy}")


def read_table(
    source: Any,
    columns: Columns,
    encoding: str | None = None,
    sheet: str | None = None,
    most: int | None = None,
) -> Rows:
    """Read a CSV, TSV, xlsx or Parquet file, up to `most` rows; or a polars or pandas frame."""
    is_path = isinstance(source, str | os.PathLike)
    if sheet is not None and not is_workbook(source):
        raise Error(f"sheet is {sheet!r}, but only an xlsx file has sheets. Leave it out.")
    grid = _from_file(source, columns, encoding, sheet, most) if is_path else _from_frame(source)
    cells, titles, name = grid.cells, grid.titles, grid.name

    found = match(titles, columns, name)
    rest = {t: cells[:, i] for i, t in enumerate(titles) if t and i not in found.values()}
    known = pl.DataFrame({role: _trimmed(cells[:, i]) for role, i in found.items()})
    known = known.with_row_index(ROW)
    if all(known[role].has_nulls() for role in found):
        known = known.filter(pl.any_horizontal(pl.col(list(found)).is_not_null()))
    if known.is_empty():
        raise Error(f"There are no rows in {name}. Put them under the header.")
    named = {role: titles[i] for role, i in found.items()}
    return Rows(known, named, pl.DataFrame(rest), name, grid.first_line, grid.separator)


def is_workbook(source: Any) -> bool:
    return (
        isinstance(source, str | os.PathLike)
        and READERS.get(Path(source).suffix.lower()) is _from_workbook
    )


def _from_file(
    source: Any, columns: Columns, encoding: str | None, sheet: str | None, most: int | None
) -> Cells:
    path = Path(source).expanduser()
    if path.suffix.lower() in OTHER_WORKBOOKS:
        raise Error(f"{path} is in a format that cannot be read here. Save it as .xlsx or CSV.")
    if path.suffix.lower() == ".qladder":
        raise Error(f"{path} is a saved file, not a table. Pass ql.load(path).")
    try:
        read: Callable[..., Cells] = READERS.get(path.suffix.lower()) or _from_text
        return read(path, columns, encoding, sheet, most)
    except OSError as error:
        raise Error(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, csv.Error) as error:
        raise Error(
            f"Cannot read {path}: {str(error).partition(chr(10))[0]}. Check that it is a table, "
            "and was saved whole."
        ) from None


def _from_text(path: Path, columns: Columns, encoding: Any, _: Any, most: int | None) -> Cells:
    return read_delimited(path, columns, encoding, most)


def _from_workbook(path: Path, columns: Columns, _: Any, sheet: Any, most: int | None) -> Cells:
    from qladder.sources.workbook import read_workbook

    return read_workbook(path, columns, sheet, most)


def _from_parquet(path: Path, _: Columns, __: Any, ___: Any, most: int | None) -> Cells:
    scan = pl.scan_parquet(path, n_rows=most, glob=False)
    titles = scan.collect_schema().names()
    check_cells(str(path), scan.select(pl.len()).collect().item(), len(titles))
    return Cells(scan.collect(), titles, str(path))


# Any other suffix is taken for delimited text.
READERS: dict[str, Callable[..., Cells]] = {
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
    if levels := [name for name in source.index.names if name and name not in source.columns]:
        source = source.reset_index(levels)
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


def _trimmed(cells: pl.Series) -> pl.Series:
    if not isinstance(cells.dtype, pl.String | pl.Categorical | pl.Enum):
        return cells
    kind = cells.dtype
    distinct = kind.categories.to_series() if isinstance(kind, pl.Categorical) else cells.cast(str)
    if not distinct.str.contains(r"^\s|\s$|^$").any():
        return cells
    # After a space, polars takes a cell's quotes for part of it.
    text = cells.cast(pl.String).str.replace(r'^\s+"(.*)"\s*$', "$1")
    return text.str.strip_chars().replace("", None)
