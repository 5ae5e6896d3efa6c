"""Reading a table as people keep it: finding the header, and knowing its columns."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from qladder.core.errors import Error, listing, suggest

# Each column's spellings, without case, spaces or punctuation. The first wins over the others.
SPELLINGS = {
    "state": ("state", "idstatefrom", "from", "fromstate", "statefrom", "currentstate", "s"),
    "action": ("action", "idaction", "decision", "a"),
    "next_state": ("nextstate", "idstateto", "to", "tostate", "stateto", "next", "s'"),
    "probability": ("probability", "prob", "p", "chance"),
    "reward": ("reward", "rewards", "payoff", "r"),
    "cost": ("cost", "costs"),
    "terminated": ("terminated", "done", "terminal"),
}
SEPARATORS = ",;\t|"
HEADER_LINES = 30
# The column that keeps each row's position through filters.
ROW = "_row"


@dataclass(frozen=True)
class Table:
    """A table's known columns under their own names, without blank rows.

    Attributes:
        frame: A file's cells are all text.
        titles: The user's title of each known column.
        others: The columns that were not recognised.
        first_line: The line of the first row under the header, or None if it is not from text.
    """

    frame: pl.DataFrame
    titles: Mapping[str, str]
    others: pl.DataFrame
    name: str
    first_line: int | None = None
    separator: str | None = None

    def __contains__(self, column: str) -> bool:
        return column in self.titles

    def where(self, row: int) -> str:
        position = self.frame[ROW][row]
        if self.first_line is None:
            return f"row {position} of {self.name}, counting from 0"
        return f"line {self.first_line + position} of {self.name}"

    def refuse(self, row: int, column: str, remedy: str) -> Error:
        """The error for a bad cell."""
        cell = self.frame[column][row]
        found = "is empty" if cell is None or cell == "" else f"holds {cell!r}"
        return Error(f"At {self.where(row)}, column {self.titles[column]!r} {found}. {remedy}")


def read_table(
    source: Any, required: Sequence[str], optional: Sequence[str], encoding: str | None = None
) -> Table:
    """Read a CSV, TSV or Parquet file, or a polars or pandas frame."""
    first_line = separator = None
    if isinstance(source, str | os.PathLike):
        path, name = Path(source).expanduser(), str(source)
        try:
            if path.suffix.lower() == ".parquet":
                frame = pl.read_parquet(path, glob=False)
                titles = frame.columns
            else:
                frame, titles, first_line, separator = _read_text(path, required, encoding)
        except OSError as error:
            raise Error(f"Cannot read {name}: {error.strerror or error}. Check the path.") from None
        except pl.exceptions.PolarsError as error:
            raise Error(
                f"Cannot read {name}: {str(error).splitlines()[0]}. Check that it is a table."
            ) from None
    else:
        (frame, titles), name = _from_frame(source), "the frame"

    found = _match(titles, [*required, *optional], name)
    for column in required:
        if column not in found:
            unused = [title for i, title in enumerate(titles) if i not in found.values()]
            raise Error(
                f"There is no column {column!r} in {name}, which has {listing(titles, 12)}."
                + (suggest(column, unused).replace("Did you mean", "Is it") or "")
                + f" Title the columns {', '.join(required)}, and then any of {', '.join(optional)}."
            )
    rest = {t: frame[:, i] for i, t in enumerate(titles) if t and i not in found.values()}
    known = pl.DataFrame({column: frame[:, i] for column, i in found.items()})
    known = known.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    known = known.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    filled = pl.any_horizontal(pl.col(list(found)).is_not_null())
    known = known.with_row_index(ROW).filter(filled)
    if known.is_empty():
        raise Error(f"There are no rows in {name}. Put them under the header.")
    named = {column: titles[i] for column, i in found.items()}
    return Table(known, named, pl.DataFrame(rest), name, first_line, separator)


def spelling(title: str) -> str:
    return re.sub(r"[^\w']|_", "", re.sub(r"[(\[].*[)\]]", "", title)).casefold()


def _read_text(
    path: Path, required: Sequence[str], encoding: str | None
) -> tuple[pl.DataFrame, list[str], int, str]:
    """The cells under the header, its titles, the line after it, and the separator."""
    try:
        text = path.read_text(encoding=encoding or "utf-8").removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        raise Error(
            f"{path} is not {encoding or 'UTF-8'} text. Save it as CSV in UTF-8, or name its "
            "encoding, such as cp1252, gbk or utf-16."
        ) from None
    top = [match.group() for match in islice(re.finditer(r".*\n?", text), HEADER_LINES)]
    readings = [
        (next(csv.reader([line[:10_000]], delimiter=mark, skipinitialspace=True), []), row, mark)
        for row, line in enumerate(top)
        for mark in SEPARATORS
    ]
    wanted = {name for column in required for name in SPELLINGS[column]}

    def fit(reading: tuple[list[str], int, str]) -> tuple[int, int, int]:
        hits = min(len(required), sum(spelling(title) in wanted for title in reading[0]))
        return hits, -reading[1], len(reading[0])

    titles, row, separator = max(readings, key=fit)
    titles = [title.strip() for title in titles]
    if not titles:
        raise Error(f"{path} has no header. Start it with the titles {', '.join(required)}.")
    body = text[sum(map(len, top[: row + 1])) :]
    # One spare column catches the rows that are too long, which polars would not place.
    schema = dict.fromkeys(map(str, range(len(titles) + 1)), pl.String)
    frame = pl.read_csv(
        (separator * len(titles) + "\n" + body).encode(),
        has_header=False,
        separator=separator,
        schema=schema,
        truncate_ragged_lines=True,
    )[1:]
    overflow = frame[:, -1].str.strip_chars().str.len_bytes().gt(0).arg_true()
    if len(overflow):
        raise Error(
            f"Line {row + 2 + overflow[0]} of {path} has more cells than the header's "
            f"{len(titles)}. Put quotes round any cell that holds a {separator!r}."
        )
    return frame, titles, row + 2, separator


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


def _match(titles: Sequence[str], columns: Sequence[str], name: str) -> dict[str, int]:
    """The position of each column that the table has."""
    spelt = [spelling(title) for title in titles]
    found = {}
    for column in columns:
        own, *synonyms = SPELLINGS[column]
        matches = [i for i, title in enumerate(spelt) if title == own]
        matches = matches or [i for i, title in enumerate(spelt) if title in synonyms]
        if len(matches) > 1:
            raise Error(
                f"In {name}, the columns {listing(titles[i] for i in matches)} could each be "
                f"{column!r}. Keep one, and rename or drop the rest."
            )
        if matches:
            found[column] = matches[0]
    return found
