"""Reading a table as people keep it: finding the header, and knowing its columns."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from qladder.core.errors import Error, listing, suggest

SEPARATORS = ",;\t|"
HEADER_LINES = 30
# The column that keeps each row's position once blank ones are gone.
ROW = "_row"


class Column(NamedTuple):
    """A column to look for.

    Attributes:
        titles: What it may be called, whatever the case and spacing. The first wins over the rest.
        quick: Types to try reading it as, which is faster than as text in a large file.
    """

    titles: Sequence[str]
    required: bool = False
    quick: Sequence[Any] = ()


STATE = Column(
    ("state", "idstatefrom", "from", "from state", "state from", "current state", "s"), True
)
ACTION = Column(("action", "idaction", "decision", "a"))
NEXT_STATE = Column(("next_state", "idstateto", "to", "to state", "state to", "next", "s'"))
PROBABILITY = Column(("probability", "prob", "p", "chance"))
REWARD = Column(("reward", "rewards", "payoff", "r"))
COST = Column(("cost", "costs"))
TERMINATED = Column(("terminated", "done", "terminal"))


@dataclass(frozen=True)
class Table:
    """The columns looked for, under their roles, without blank rows or outer spaces.

    Attributes:
        titles: The user's title of each column found.
        others: The columns that were not recognised.
        first_line: The line of the first row under the header, or None if it is not from text.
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
        return f"line {self.first_line + position} of {self.name}"

    def refuse(self, row: int, role: str, remedy: str) -> Error:
        """The error for a bad cell."""
        cell = self.frame[role][row]
        found = "is empty" if cell is None else f"holds {cell!r}"
        return Error(f"At {self.where(row)}, column {self.titles[role]!r} {found}. {remedy}")


class _Header(NamedTuple):
    titles: list[str]
    line: int
    separator: str


def read_table(
    source: Any, columns: Mapping[str, Column], encoding: str | None = None, most: int | None = None
) -> Table:
    """Read a CSV, TSV or Parquet file, up to `most` rows; or a polars or pandas frame."""
    first_line = separator = None
    if isinstance(source, str | os.PathLike):
        path, name = Path(source).expanduser(), str(source)
        try:
            if path.suffix.lower() == ".parquet":
                frame = pl.read_parquet(path, n_rows=most, glob=False)
                titles = frame.columns
            else:
                frame, (titles, line, separator) = _read_text(path, columns, encoding, most)
                first_line = line + 2
        except OSError as error:
            raise Error(f"Cannot read {name}: {error.strerror or error}. Check the path.") from None
        except (pl.exceptions.PolarsError, csv.Error) as error:
            raise Error(
                f"Cannot read {name}: {str(error).splitlines()[0]}. Check that it is a table, and "
                "that its quotes are closed."
            ) from None
    else:
        (frame, titles), name = _from_frame(source), "the frame"

    found = _match(titles, columns, name)
    rest = {t: frame[:, i] for i, t in enumerate(titles) if t and i not in found.values()}
    known = pl.DataFrame({role: _trimmed(frame[:, i]) for role, i in found.items()})
    known = known.with_row_index(ROW)
    if all(known[role].has_nulls() for role in found):
        known = known.filter(pl.any_horizontal(pl.col(list(found)).is_not_null()))
    if known.is_empty():
        raise Error(f"There are no rows in {name}. Put them under the header.")
    named = {role: titles[i] for role, i in found.items()}
    return Table(known, named, pl.DataFrame(rest), name, first_line, separator)


def spelling(title: str) -> str:
    """A title without case, spaces, punctuation or a unit in brackets."""
    return re.sub(r"[^\w']|_", "", re.sub(r"(?<=.)[(\[].*[)\]]", "", title)).casefold()


def categorical() -> pl.Categorical:
    """Text that is stored once for each distinct value, with codes of its own from 0."""
    return pl.Categorical(pl.Categories.random())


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


def _read_text(
    path: Path, columns: Mapping[str, Column], encoding: str | None, most: int | None
) -> tuple[pl.DataFrame, _Header]:
    try:
        if encoding is None:
            with path.open(encoding="utf-8-sig", newline="") as file:
                top = [file.readline(100_000) for _ in range(HEADER_LINES)]
            source: Path | bytes = path
        else:
            text = path.read_text(encoding).removeprefix("\ufeff")
            top, source = [line + "\n" for line in text[:100_000].split("\n")], text.encode()
        header = _header(top[:HEADER_LINES], columns, path)
        line_end = "\r" if top[header.line].endswith("\r") else "\n"
        return _cells(source, header, columns, line_end, path, most), header
    except (UnicodeError, LookupError):
        raise Error(
            f"{path} is not {encoding or 'UTF-8'} text. Save it as CSV in UTF-8, or give its "
            "encoding, such as cp1252, gbk or utf-16."
        ) from None


def _header(lines: Sequence[str], columns: Mapping[str, Column], path: Path) -> _Header:
    """The line and separator that give the most of the required titles."""
    required = [set(map(spelling, c.titles)) for c in columns.values() if c.required]

    def fit(header: _Header) -> tuple[int, bool, int, int]:
        spelt = set(map(spelling, header.titles))
        hits = sum(bool(spelt & titles) for titles in required)
        return hits, any(spelt), -header.line, len(header.titles)

    readings = (
        _Header([title.strip() for title in titles], number, mark)
        for number, line in enumerate(lines)
        for mark in SEPARATORS
        for titles in csv.reader([line], delimiter=mark, skipinitialspace=True)
    )
    header = max(readings, key=fit)
    if not any(header.titles):
        raise Error(f"{path} is empty. Start it with a header. {_expected(columns)}")
    return header


def _cells(
    source: Path | bytes,
    header: _Header,
    columns: Mapping[str, Column],
    line_end: str,
    path: Path,
    most: int | None,
) -> pl.DataFrame:
    def read(types: Mapping[int, Any], n_rows: int | None = most, **options: Any) -> pl.DataFrame:
        places = range(len(header.titles))
        return pl.read_csv(
            source,
            separator=header.separator,
            eol_char=line_end,
            skip_lines=header.line,
            new_columns=[str(i) for i in places],
            schema_overrides=[types.get(i) or pl.String for i in places],
            infer_schema=False,
            n_rows=n_rows,
            glob=False,
            **options,
        )

    found = _match(header.titles, columns, str(path))
    try:
        sample = read({}, 100)
        quick = {i: _quick(sample[:, i], columns[role], header) for role, i in found.items()}
        return read(quick)
    except pl.exceptions.PolarsError:
        # Either a cell is not of its quick type or a row is too long, which polars does not place.
        text = (source if isinstance(source, bytes) else source.read_bytes()).decode()
    rows = csv.reader(text.split(line_end), delimiter=header.separator, skipinitialspace=True)
    for row in islice(rows, header.line + 1, None):
        if len(row) > len(header.titles) and "".join(row[len(header.titles) :]).strip():
            raise Error(
                f"Line {rows.line_num} of {path} has more cells than the header's "
                f"{len(header.titles)}. Put quotes round a cell that holds a {header.separator!r}."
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


def _from_frame(source: Any) -> tuple[pl.DataFrame, list[str]]:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        frame = source.lazy().collect()
        return frame, frame.columns
    if not hasattr(source, "iloc") or not hasattr(source, "columns"):
        raise Error(
            f"A table is a path, or a polars or pandas frame, not a {type(source).__name__}."
        )
    if any(source.index.names):
        source = source.reset_index()
    columns = {}
    # Column by column, since polars' own conversion needs pyarrow.
    for i, (_, cells) in enumerate(source.items()):
        array = cells.to_numpy()
        if array.dtype.kind in "biuf":
            columns[str(i)] = pl.Series(array, nan_to_null=True)
        else:
            pairs = zip(cells.tolist(), cells.isna().tolist(), strict=True)
            columns[str(i)] = pl.Series(
                [None if gap else str(c) for c, gap in pairs], dtype=pl.String
            )
    return pl.DataFrame(columns), [str(title) for title in source.columns]


def _match(titles: Sequence[str], columns: Mapping[str, Column], name: str) -> dict[str, int]:
    """The position of each column that the table has. An earlier role has the first claim."""
    found: dict[str, int] = {}
    for role, column in columns.items():
        free = {i: spelling(title) for i, title in enumerate(titles) if i not in found.values()}
        own, *synonyms = map(spelling, column.titles)
        matches = [i for i, title in free.items() if title == own]
        matches = matches or [i for i, title in free.items() if title in synonyms]
        if len(matches) > 1:
            raise Error(
                f"In {name}, the columns {listing(titles[i] for i in matches)} could each be "
                f"{column.titles[0]!r}. Keep one, and rename or drop the rest."
            )
        if matches:
            found[role] = matches[0]
    for role, column in columns.items():
        if column.required and role not in found:
            unused = [title for i, title in enumerate(titles) if i not in found.values()]
            raise Error(
                f"There is no column {column.titles[0]!r} in {name}, which has "
                f"{listing(titles, 12)}.{suggest(column.titles[0], unused)} {_expected(columns)}"
            )
    return found


def _expected(columns: Mapping[str, Column]) -> str:
    needed = [column.titles[0] for column in columns.values() if column.required]
    rest = [column.titles[0] for column in columns.values() if not column.required]
    return f"It needs {', '.join(needed)}; and may have {', '.join(rest)}."
