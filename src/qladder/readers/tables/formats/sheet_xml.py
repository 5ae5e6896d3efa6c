"""What fastexcel does not report about a workbook, read from its XML.

fastexcel fills the whole rectangle that a sheet's cells span, and aborts if that does not fit. And
it reads an error such as #REF!, or the rest of a merged cell, as empty.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

import polars as pl

from qladder.readers.tables.cells import UNCOMPUTED
from qladder.runtime.memory import check_size

# Memory taken for each byte of XML, and for each place in the rectangle.
EXPANSION, PLACE_BYTES = 10, 100
_VISIBLE = None, "visible"
_PLACE = r'\sr="([A-Z]+)(\d+)"'
_FILLED = r"<(\w+:)?c\s[^>]*[^/>]>"
_FORMULA = _FILLED + r"<(\w+:)?f\b([^>]*/>|[^>]*>[^<]*</(\w+:)?f>)"
# A formula with no result, unless that is the empty text.
_NO_RESULT = _FORMULA + r"(<(\w+:)?v(\s*/>|></)|</(\w+:)?c>)"
# A formula with the result 0, which is what a program stores that cannot work one out.
_ZERO = _FORMULA + r"<(\w+:)?v>0</"


class SheetEntry(NamedTuple):
    """A sheet's file in the archive. If `stale`, its formulas are recalculated on opening."""

    part: str
    visible: bool
    stale: bool


class SpecialCells(NamedTuple):
    """The cells of a sheet that fastexcel misreads. Rows and columns count from 0.

    Attributes:
        faults: By row and column, a text for each error and each formula that has no result.
        merges: The column, first row and last row of each merged cell.
    """

    faults: dict[tuple[int, int], str]
    merges: list[tuple[int, int, int]]


def list_sheets(archive: ZipFile) -> dict[str, SheetEntry]:
    """The sheets of cells, by name. A workbook that unpacks to too much is refused."""
    unpacked = sum(part.file_size for part in archive.infolist() if part.filename.endswith(".xml"))
    remedy = "Save the table alone, as CSV or Parquet."
    check_size(f"Unpacking {archive.filename}", EXPANSION * unpacked, remedy)
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    parts = {
        link.get("Id"): "xl/" + link.attrib["Target"].removeprefix("/").removeprefix("xl/")
        for link in links
        if link.attrib["Type"].endswith("/worksheet")
    }
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    stale = any(c.get("fullCalcOnLoad") in ("1", "true") for c in book.iterfind("{*}calcPr"))
    return {
        sheet.attrib["name"]: SheetEntry(parts[link], sheet.get("state") in _VISIBLE, stale)
        for sheet in book.iterfind("{*}*/{*}sheet")
        for key, link in sheet.attrib.items()
        if key.endswith("}id") and link in parts
    }


def special_cells(archive: ZipFile, sheet: SheetEntry, name: str) -> SpecialCells:
    """Find a sheet's special cells, and refuse it if its cells lie too far apart to be read."""
    xml = pl.Series([archive.read(sheet.part)]).cast(pl.String)

    def every(pattern: str) -> pl.Series:
        return xml.str.extract_all(pattern)[0]  # type: ignore[no-any-return]

    filled = every(_FILLED)
    letters, rows = filled.str.extract_groups(_PLACE).struct.unnest().drop_nulls()
    if len(rows):
        last, height = max(letters.unique(), key=_column_number), max(rows.unique().cast(pl.Int64))
        check_size(
            f"Reading A1 to {last}{height} of {name}",
            PLACE_BYTES * height * (_column_number(last) + 1),
            f"Delete any stray cell in column {last} or row {height}.",
        )
    errors = filled.filter(filled.str.contains('t="e"', literal=True))
    uncomputed = every(_NO_RESULT)
    uncomputed = uncomputed.filter(~uncomputed.str.contains('t="str"', literal=True))
    zeros = every(_ZERO).to_list() if sheet.stale else []
    merges = re.findall(r'"([A-Z]+)(\d+):[A-Z]+(\d+)"', "".join(every(r"mergeCell\s[^>]*")))
    return SpecialCells(
        _marked(errors, "#N/A") | _marked([*uncomputed, *zeros], UNCOMPUTED),
        [(_column_number(column), int(top) - 1, int(bottom) - 1) for column, top, bottom in merges],
    )


def _marked(cells: Iterable[str], mark: str) -> dict[tuple[int, int], str]:
    found = re.findall(_PLACE, "".join(cells))
    return {(int(row) - 1, _column_number(column)): mark for column, row in found}


def _column_number(letters: str) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1
