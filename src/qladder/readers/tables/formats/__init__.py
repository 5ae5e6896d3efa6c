"""The file formats that a table can be read from.

To add one, write a file like `parquet.py`, and add an entry to `FORMATS`. Import any large library
inside the reader, so that no other format waits for it.
"""

from pathlib import Path

from qladder.readers.tables.formats.base import Cells, Format, Request
from qladder.readers.tables.formats.delimited import read_delimited
from qladder.readers.tables.formats.parquet import read_parquet


def _read_workbook(path: Path, request: Request) -> list[Cells]:
    from qladder.readers.tables.formats.workbook import read_workbook

    return read_workbook(path, request)


FORMATS = [
    Format([".parquet"], read_parquet),
    Format([".xlsx", ".xlsm"], _read_workbook, has_sheets=True),
]
# For a file with any other suffix.
DELIMITED_TEXT = Format([], read_delimited)
