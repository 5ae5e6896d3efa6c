"""The cells of a CSV or TSV file."""

from __future__ import annotations

import csv
import io
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from qladder.core.errors import MAX_TABLE_BYTES, Error, check_size
from qladder.sources.columns import (
    CELL_BYTES,
    HEADER_LINES,
    Cells,
    Column,
    Columns,
    check_cells,
    expected,
    lacking,
    match,
    spelling,
)

SEPARATORS = ",;\t|"


class _Header(NamedTuple):
    titles: list[str]
    line: int
    separator: str
    line_end: str


def read_delimited(path: Path, columns: Columns, encoding: str | None, most: int | None) -> Cells:
    size = path.stat().st_size
    check_size(f"Reading {path}", size, "Select the part that you need, and pass the frame.")
    try:
        with path.open(encoding=encoding or "utf-8", newline="") as file:
            top = [file.readline(100_000) for _ in range(HEADER_LINES)]
            header = _header([top[0].removeprefix("\ufeff"), *top[1:]], columns, path)
            found = match(header.titles, columns, str(path))
            if CELL_BYTES * len(header.titles) * size > MAX_TABLE_BYTES:  # at a byte to a row
                check_cells(str(path), _count(path, header.line_end), len(header.titles))
            source = path if encoding is None else ("".join(top) + file.read()).encode()
        cells = _cells(source, header, {i: columns[role] for role, i in found.items()}, path, most)
    except (UnicodeError, LookupError):
        raise Error(
            f"{path} is not {encoding or 'UTF-8'} text. Save it as CSV in UTF-8, or give its "
            "encoding, such as cp1252, gbk or utf-16."
        ) from None
    return Cells(cells, header.titles, str(path), header.line + 2, header.separator)


def _count(path: Path, line_end: str) -> int:
    with path.open("rb") as file:
        blocks = (np.frombuffer(block, np.uint8) for block in iter(lambda: file.read(2**18), b""))
        return sum(int(np.count_nonzero(block == ord(line_end))) for block in blocks)


def _header(lines: Sequence[str], columns: Columns, path: Path) -> _Header:
    """The line and separator that give the most of the required titles."""

    def fit(header: _Header) -> tuple[int, bool, int, int]:
        titles = header.titles
        return -lacking(titles, columns), any(map(spelling, titles)), -header.line, len(titles)

    readings = (
        _Header([t.strip() for t in titles], number, mark, "\r" if line.endswith("\r") else "\n")
        for number, line in enumerate(lines)
        for mark in SEPARATORS
        for titles in islice(csv.reader(lines[number:], delimiter=mark, skipinitialspace=True), 1)
    )
    header = max(readings, key=fit)
    if not any(header.titles):
        raise Error(f"{path} is empty. Start it with a header. {expected(columns)}")
    return header


def _cells(
    source: Path | bytes,
    header: _Header,
    wanted: Mapping[int, Column],
    path: Path,
    most: int | None,
) -> pl.DataFrame:
    places = range(len(header.titles))

    def read(data: Any, skip: int, types: Mapping[int, Any], n_rows: int | None) -> pl.DataFrame:
        return pl.read_csv(
            data,
            separator=header.separator,
            eol_char=header.line_end,
            skip_lines=skip,
            new_columns=[str(i) for i in places],
            schema_overrides=[types.get(i) or pl.String for i in places],
            infer_schema=False,
            n_rows=n_rows,
            glob=False,
        )

    with suppress(pl.exceptions.PolarsError):
        sample = read(source, header.line, {}, 100)
        quick = {i: _quick(sample[:, i], column, header) for i, column in wanted.items()}
        with suppress(pl.exceptions.PolarsError):
            return read(source, header.line, quick, most)
        return read(source, header.line, {}, most)
    text = (source if isinstance(source, bytes) else source.read_bytes()).decode("utf-8-sig")
    return read(_tidied(text, header, path), 0, {}, most)


def _tidied(text: str, header: _Header, path: Path) -> bytes:
    """From the header on, without what polars neither takes nor places: a quote inside a cell,
    as in 5" pipe, or a row that is too long."""
    lines = islice(io.StringIO(text, newline=""), header.line, None)
    rows = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    tidy, width, line = io.StringIO(), len(header.titles), header.line + 1
    writer = csv.writer(tidy, delimiter=header.separator, lineterminator=header.line_end)
    try:
        for row in rows:
            if "".join(row[width:]).strip():
                raise Error(
                    f"Line {line} of {path} has more cells than the header's {width}. Put quotes "
                    f"round a cell that holds a {header.separator!r}, or give the column a title."
                )
            writer.writerow(row[:width])
            line = header.line + 1 + rows.line_num
    except csv.Error:
        raise Error(
            f"Line {line} of {path} has a quote that does not close at the end of its cell. "
            "Close it there, and double any quote inside."
        ) from None
    return tidy.getvalue().encode()


def _quick(sample: pl.Series, column: Column, header: _Header) -> Any:
    """The first of a column's quick types that its first cells fit."""
    for kind in column.quick:
        if kind == pl.Boolean:
            fits = sample.drop_nulls().str.to_lowercase().is_in(["true", "false"]).all()
        else:
            fits = sample.cast(kind, strict=False).null_count() == sample.null_count()
        # With other separators than the comma, a point may mark thousands.
        if fits and (kind != pl.Float64 or header.separator == ","):
            return kind
    return None
