"""Writing a table to a file."""

from __future__ import annotations

import io
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from qladder.runtime.errors import Error
from qladder.runtime.files import PathLike
from qladder.runtime.outputs import write_output

if TYPE_CHECKING:
    import polars as pl

# A spreadsheet runs a cell that starts so as a formula. In a text file, an apostrophe in front
# keeps it text, and the readers here take that off again.
FORMULA = r"'*[=+\-@\t\r]"
# What Excel can hold: rows under a header, characters in a cell, and whole numbers to the digit.
EXCEL_ROWS, EXCEL_CHARACTERS, EXCEL_INTEGERS = 2**20 - 1, 2**15 - 1, 10**15


def check_format(path: PathLike) -> None:
    if Path(path).suffix.lower() not in WRITERS:
        raise Error(f"Cannot tell which format {path} should have. Use {', '.join(WRITERS)}.")


def write_table(frame: pl.DataFrame, path: PathLike, kind: str, overwrite: bool = False) -> None:
    """Write CSV, TSV, xlsx or Parquet, by the suffix. `kind` is what the table is of."""
    check_format(path)
    write_output(path, kind, WRITERS[Path(path).suffix.lower()](frame, path), overwrite)


# Each goes by way of memory, since polars reports a full disk as an error of its own.
def _text(frame: pl.DataFrame, _: PathLike, separator: str = ",") -> memoryview:
    import polars as pl

    text = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
    safe = frame.with_columns(text.str.replace(f"^({FORMULA})", "'$1"))
    safe.write_csv(packed := io.BytesIO(), separator=separator)
    return packed.getbuffer()


def _parquet(frame: pl.DataFrame, _: PathLike) -> memoryview:
    frame.write_parquet(packed := io.BytesIO())
    return packed.getbuffer()


def _workbook(frame: pl.DataFrame, path: PathLike) -> bytes:
    """Cell by cell, since polars' own writer turns text into links and rounds what it shows."""
    from xlsxwriter import Workbook  # type: ignore[import-untyped, unused-ignore]

    def too_much(amount: str, limit: int) -> Error:
        return Error(
            f"Cannot write {path}: it has {amount}, and Excel holds {limit:,}. "
            "Write .csv or .parquet."
        )

    if len(frame) > EXCEL_ROWS:
        raise too_much(f"{len(frame):,} rows", EXCEL_ROWS)
    book = Workbook(packed := io.BytesIO(), {"in_memory": True})
    sheet = book.add_worksheet()
    sheet.freeze_panes(1, 0)
    sheet.set_column(0, frame.width - 1, 16)
    for column, cells in enumerate(frame):
        for row, cell in enumerate([cells.name, *cells]):
            if isinstance(cell, bool):
                sheet.write_boolean(row, column, cell)
            elif _is_number(cell):
                sheet.write_number(row, column, cell)
            elif cell is not None:
                if len(text := str(cell)) > EXCEL_CHARACTERS:
                    raise too_much(f"a name of {len(text):,} characters", EXCEL_CHARACTERS)
                if text.startswith("<r>"):  # which XlsxWriter would take for markup
                    sheet.write_rich_string(row, column, "<", "r", text[2:])
                else:
                    sheet.write_string(row, column, text)
    book.close()
    return packed.getvalue()


def _is_number(cell: object) -> bool:
    if isinstance(cell, int):
        return abs(cell) < EXCEL_INTEGERS
    return isinstance(cell, float) and math.isfinite(cell)


WRITERS: dict[str, Callable[[pl.DataFrame, PathLike], bytes | memoryview]] = {
    ".csv": _text,
    ".tsv": partial(_text, separator="\t"),
    ".xlsx": _workbook,
    ".parquet": _parquet,
}
