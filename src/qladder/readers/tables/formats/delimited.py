"""Reading a CSV, TSV or other delimited text file."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fileinput import hook_compressed
from functools import partial
from itertools import islice, pairwise, zip_longest
from json import detect_encoding
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from qladder.readers.tables.cells import decimal_marks
from qladder.readers.tables.columns import Column, Columns, normalized
from qladder.readers.tables.formats.base import (
    CELL_BYTES,
    HEADER_LINES,
    Cells,
    Request,
    check_cells,
)
from qladder.runtime.errors import Error
from qladder.runtime.memory import MAX_TABLE_BYTES, check_size

SEPARATORS = ",;\t|"
PACKED = ".gz", ".bz2"
MAX_UNPACKED_BYTES = 2**30


class _Header(NamedTuple):
    titles: list[str]
    line: int
    separator: str
    line_end: str


def read_delimited(path: Path, request: Request) -> list[Cells]:
    """Find the encoding, the separator and the header, and read the rows under it."""
    encoding, _, max_rows, columns = request
    try:
        source = _as_utf8(path, encoding)
        with _open_text(source) as file:
            top = [file.readline(100_000) for _ in range(HEADER_LINES)]
        header = _find_header(top, columns, path)
        size = len(source) if isinstance(source, bytes) else path.stat().st_size
        if CELL_BYTES * len(header.titles) * size > MAX_TABLE_BYTES:  # at a byte to a row
            check_cells(path.name, _count_lines(source, header.line_end), len(header.titles))
        if not columns:
            with _open_text(source) as file:
                lines = csv.reader(file, delimiter=header.separator, skipinitialspace=True)
                cells = enumerate(zip_longest(*islice(lines, max_rows)))
                frame = pl.DataFrame([pl.Series(str(i), column, pl.String) for i, column in cells])
            return [Cells(frame, [], path.name, 1, header.separator)]
        frame = _read_body(source, header, path.name, request)
    except (UnicodeError, LookupError):
        raise Error(
            f"{path} is not {encoding or 'UTF-8'} text. Save it as CSV in UTF-8, or give its "
            "encoding, such as cp1252 or gbk."
        ) from None
    return [Cells(frame, header.titles, path.name, header.line + 2, header.separator)]


def _as_utf8(path: Path, encoding: str | None) -> Path | bytes:
    """The file itself if polars can read it as it is, and else its text."""
    check_size(f"Reading {path}", path.stat().st_size, "Select a part, and pass the frame.")
    packed = path.suffix in PACKED
    with hook_compressed(path, "rb") as file:
        data: bytes = file.read(4)
        # This knows each form of Unicode by its first bytes, whether or not the text is JSON.
        encoding = encoding or detect_encoding(data)
        if not packed and encoding in ("utf-8", "utf-8-sig"):
            return path
        data += file.read(MAX_UNPACKED_BYTES if packed else -1)
    if packed and len(data) > MAX_UNPACKED_BYTES:
        raise Error(f"{path} unpacks to over 1 GiB, which is the limit. Unpack it first.")
    return str(data, encoding).encode()


def _open_text(source: Path | bytes) -> io.TextIOWrapper:
    file = io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
    return io.TextIOWrapper(file, "utf-8-sig", newline="")


def _count_lines(source: Path | bytes, line_end: str) -> int:
    with _open_text(source) as file:
        blocks = iter(lambda: bytes(file.buffer.read(2**18)), b"")
        ends = (np.frombuffer(block, np.uint8) == ord(line_end) for block in blocks)
        return int(sum(map(np.count_nonzero, ends)))


def _find_header(lines: Sequence[str], columns: Columns, path: Path) -> _Header:
    """The line and separator that give the most of the required titles."""

    def fit(header: _Header) -> tuple[int, ...]:
        titles = header.titles
        if not columns:  # for a matrix, the one that gives the most names
            return (sum(bool(re.search(r"[^\W\d]|^\d+$", title)) for title in titles),)
        return -columns.n_missing(titles), any(map(normalized, titles)), -header.line, len(titles)

    headers = (
        _Header([t.strip() for t in titles], number, mark, "\r" if line.endswith("\r") else "\n")
        for number, line in enumerate(lines)
        for mark in SEPARATORS
        for titles in islice(csv.reader(lines[number:], delimiter=mark, skipinitialspace=True), 1)
    )
    header = max(headers, key=fit)
    if not any(header.titles):
        raise Error(f"{path} is empty. Start it with a header. {columns.hint()}")
    return header


def _read_body(source: Path | bytes, header: _Header, name: str, request: Request) -> pl.DataFrame:
    """The rows under the header: typed if polars can parse them, or else as text."""
    columns, places = request.columns, range(len(header.titles))
    wanted = {i: columns[role] for role, i in columns.match(header.titles, name).items()}
    read = partial(
        pl.read_csv,
        separator=header.separator,
        eol_char=header.line_end,
        skip_lines=header.line,
        new_columns=[str(i) for i in places],
        schema_overrides=[pl.String for _ in places],
        infer_schema=False,
        n_rows=request.max_rows,
        glob=False,
    )
    with suppress(pl.exceptions.PolarsError):
        sample = read(source, n_rows=100)
        fast = {i: _fast_type(sample[:, i], column) for i, column in wanted.items()}
        for types in (fast, {i: kind for i, kind in fast.items() if not wanted[i].numeric}):
            with suppress(pl.exceptions.PolarsError):
                return read(source, schema_overrides=[types.get(i, pl.String) for i in places])
        return read(source)
    with _open_text(source) as file:
        return read(_tidied(islice(file, header.line, None), header, name), skip_lines=0)


def _tidied(lines: Iterator[str], header: _Header, name: str) -> bytes:
    """The lines written again for polars, which fails on 5" pipe or on a row that is too long."""
    rows = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    tidy, width, line = io.StringIO(), len(header.titles), header.line + 1
    writer = csv.writer(tidy, delimiter=header.separator, lineterminator=header.line_end)
    lengths: Counter[int] = Counter()
    split: dict[int, int] = {}

    def too_long(line: int) -> Error:
        return Error(
            f"Line {line} of {name} has more cells than the header's {width}. Put quotes "
            f"round a cell that holds a {header.separator!r}, or give the column a title."
        )

    try:
        for row in rows:
            if "".join(row[width:]).strip():
                raise too_long(line)
            lengths[len(row)] += any(row)
            if len(row) > width and header.separator == "," and _has_split_number(row):
                split.setdefault(len(row), line)
            writer.writerow(row[:width])
            line = header.line + 1 + rows.line_num
    except csv.Error:
        raise Error(
            f"Line {line} of {name} has a quote that does not close at the end of its cell. "
            "Close it there, and double any quote inside."
        ) from None
    # Extra empty cells are harmless if all rows have them. In a few, a comma has pushed them out.
    lengths[width] -= 1
    shortest = min((length for length, count in lengths.items() if count > 0), default=width)
    if odd := [line for length, line in split.items() if length > max(width, shortest)]:
        raise too_long(min(odd))
    return tidy.getvalue().encode()


def _has_split_number(row: Sequence[str]) -> bool:
    return any(re.search(r"\d$", a) and re.match(r"\d", b) for a, b in pairwise(row))


def _fast_type(sample: pl.Series, column: Column) -> pl.DataType | type[pl.DataType]:
    """The first of a column's fast types that its first cells fit, or else text."""
    for kind in column.fast_types:
        if kind == pl.Boolean:
            fits = sample.drop_nulls().str.to_lowercase().is_in(["true", "false"]).all()
        else:
            fits = sample.cast(kind, strict=False).null_count() == sample.null_count()
        # Until the column shows otherwise, a point may mark thousands.
        if fits and (kind != pl.Float64 or decimal_marks(sample) == {"."}):
            return kind
    return pl.String
