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
    """Refuse a path whose suffix names no format that can be written."""
    if Path(path).suffix.lower() not in WRITERS:
        raise Error(f"Cannot tell which format {path} should have. Use {', '.join(WRITERS)}.")


def write_table(frame: pl.DataFrame, path: PathLike, kind: str, overwrite: bool = False) -> None:
    """Write a frame in the format that the suffix names. `kind` is what it holds, as "log"."""
    check_format(path)
    write_output(path, kind, WRITERS[Path(path).suffix.lower()](frame, path), overwrite)


# Each writer returns the file's bytes, since polars reports a full disk as an error of its own.
def _as_text(frame: pl.DataFrame, _: PathLike, separator: str = ",") -> memoryview:
    import polars as pl

    text = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
    safe = frame.with_columns(text.str.replace(f"^({FORMULA})", "'$1"))
    safe.write_csv(buffer := io.BytesIO(), separator=separator)
    return buffer.getbuffer()


def _as_parquet(frame: pl.DataFrame, _: PathLike) -> memoryview:
    frame.write_parquet(buffer := io.BytesIO())
    return buffer.getbuffer()


def _as_workbook(frame: pl.DataFrame, path: PathLike) -> bytes:
    """Cell by cell, since polars' own writer turns text into links and rounds what it shows."""
    from xlsxwriter import Workbook  # type: ignore[import-untyped, unused-ignore]

    def too_much(amount: str, limit: int) -> Error:
        return Error(
            f"Cannot write {path}: it has {amount}, and Excel holds {limit:,}. "
            "Write .csv or .parquet."
        )

    if len(frame) > EXCEL_ROWS:
        raise too_much(f"{len(frame):,} rows", EXCEL_ROWS)
    book = Workbook(buffer := io.BytesIO(), {"in_memory": True})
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
    return buffer.getvalue()


def _is_number(cell: object) -> bool:
    if isinstance(cell, int):
        return abs(cell) < EXCEL_INTEGERS
    return isinstance(cell, float) and math.isfinite(cell)


WRITERS: dict[str, Callable[[pl.DataFrame, PathLike], bytes | memoryview]] = {
    ".csv": _as_text,
    ".tsv": partial(_as_text, separator="\t"),
    ".xlsx": _as_workbook,
    ".parquet": _as_parquet,
}
