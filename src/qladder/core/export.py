"""Writing a table to a file."""

from __future__ import annotations

import os
import secrets
from pathlib import Path
from typing import TYPE_CHECKING

from qladder.core.errors import Error

if TYPE_CHECKING:
    import polars as pl

# A spreadsheet runs a cell that starts so as a formula. An apostrophe in front keeps it text, and
# the readers here take that off again.
FORMULA = r"'*[=+\-@\t\r]"


def check_destination(path: str | os.PathLike[str]) -> Path:
    target = Path(path).expanduser()
    if target.suffix.lower() not in (".csv", ".tsv", ".parquet"):
        raise Error(f"Cannot tell which format {target} should have. Use .csv, .tsv or .parquet.")
    if not target.parent.is_dir():
        raise Error(f"Cannot write {target}: there is no folder {target.parent}. Make it first.")
    return target.resolve()


def write_table(frame: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write CSV, TSV or Parquet, by the suffix. A failure leaves any earlier file whole."""
    import polars as pl

    target = check_destination(path)
    draft = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with draft.open("xb") as file:
            if target.suffix.lower() == ".parquet":
                frame.write_parquet(file)
            else:
                safe = frame.with_columns(pl.col(pl.String).str.replace(f"^({FORMULA})", "'$1"))
                safe.write_csv(file, separator="\t" if target.suffix.lower() == ".tsv" else ",")
        draft.replace(target)
    except OSError as error:
        raise Error(
            f"Cannot write {path}: {error.strerror or error}. Choose another place."
        ) from None
    finally:
        draft.unlink(missing_ok=True)
