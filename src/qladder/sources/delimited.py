"""The cells of a CSV or TSV file."""

from __future__ import annotations

import csv
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from qladder.core.errors import MAX_TABLE_BYTES, Error, check_size
from qladder.sources.columns import (
    CELL_BYTES,
    HEADER_LINES,
    Column,
    Columns,
    Grid,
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


def read_delimited(path: Path, columns: Columns, encoding: str | None, most: int | None) -> Grid:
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
    return Grid(cells, header.titles, str(path), header.line + 2, header.separator)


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
        for titles in csv.reader([line], delimiter=mark, skipinitialspace=True)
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
    def read(types: Mapping[int, Any], n_rows: int | None = most, **options: Any) -> pl.DataFrame:
        places = range(len(header.titles))
        return pl.read_csv(
            source,
            separator=header.separator,
            eol_char=header.line_end,
            skip_lines=header.line,
            new_columns=[str(i) for i in places],
            schema_overrides=[types.get(i) or pl.String for i in places],
            infer_schema=False,
            n_rows=n_rows,
            glob=False,
            **options,
        )

    try:
        sample = read({}, 100)
        return read({i: _quick(sample[:, i], column, header) for i, column in wanted.items()})
    except pl.exceptions.PolarsError:
        # Either a cell is not of its quick type or a row is too long, which polars does not place.
        text = (source if isinstance(source, bytes) else source.read_bytes()).decode()
    lines = islice(text.split(header.line_end), header.line + 1, None)
    rows = csv.reader(lines, delimiter=header.separator, skipinitialspace=True)
    for row in rows:
        if len(row) > len(header.titles) and "".join(row[len(header.titles) :]).strip():
            raise Error(
                f"Line {header.line + 1 + rows.line_num} of {path} has more cells than the "
                f"header's {len(header.titles)}. Put quotes round a cell that holds a "
                f"{header.separator!r}, or give the last column a title."
            )
    return read({}, truncate_ragged_lines=True)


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
