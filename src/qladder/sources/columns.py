"""The columns that a table may have, and finding them by their titles."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from qladder.core.errors import Error, check_size, listing, suggest

# The header is looked for this far down.
HEADER_LINES = 30
# About what a cell takes on its way from a file to a model.
CELL_BYTES = 32


class Column(NamedTuple):
    """A column to look for.

    Attributes:
        titles: What it may be called, whatever the case and spacing. The first wins over the rest.
        quick: Types to try reading it as, which is faster than as text in a large file.
        numeric: Whether it holds amounts, and not names.
        unless: The titles of another column that a required one can do without.
    """

    titles: Sequence[str]
    required: bool = False
    quick: Sequence[Any] = ()
    numeric: bool = False
    unless: Sequence[str] = ()


Columns = Mapping[str, Column]

STATE = Column(
    ("state", "idstatefrom", "from", "from state", "state from", "current state", "s"), True
)
ACTION = Column(("action", "idaction", "decision", "a"))
NEXT_STATE = Column(("next_state", "idstateto", "to", "to state", "state to", "next", "s'"))
PROBABILITY = Column(("probability", "prob", "p", "chance"), numeric=True)
REWARD = Column(("reward", "rewards", "payoff", "r"), numeric=True)
COST = Column(("cost", "costs"), numeric=True)
REWARD_UNLESS_COST = REWARD._replace(required=True, unless=COST.titles)
TERMINATED = Column(("terminated", "done", "terminal"))


class Cells(NamedTuple):
    """The cells under a header, as a file or a frame holds them.

    Attributes:
        name: Words for the source, in a message.
        first_line: The number by which an editor or a spreadsheet shows the first row.
        separator: That of a text file.
    """

    cells: pl.DataFrame
    titles: Sequence[str]
    name: str
    first_line: int | None = None
    separator: str | None = None


def spelling(title: str) -> str:
    """A title without case, spaces, punctuation or a unit in brackets."""
    return re.sub(r"[^\w']|_", "", re.sub(r"(?s)(?<=.)[(\[].*[)\]]", "", title)).casefold()


def lacking(titles: Iterable[str], columns: Columns) -> int:
    """How many of the required columns a header goes without."""
    spelt = set(map(spelling, titles))
    required = (column for column in columns.values() if column.required)
    return sum(spelt.isdisjoint(map(spelling, (*c.titles, *c.unless))) for c in required)


def match(titles: Sequence[str], columns: Columns, name: str) -> dict[str, int]:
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
    spelt = set(map(spelling, titles))
    for role, column in columns.items():
        if column.required and role not in found and spelt.isdisjoint(map(spelling, column.unless)):
            unused = [title for i, title in enumerate(titles) if i not in found.values()]
            raise Error(
                f"There is no column {_either(column)} in {name}, which has "
                f"{listing(filter(None, titles), 12)}.{suggest(column.titles[0], unused)} "
                + expected(columns)
            )
    return found


def expected(columns: Columns) -> str:
    needed = [_either(column) for column in columns.values() if column.required]
    rest = [repr(column.titles[0]) for column in columns.values() if not column.required]
    rest = [title for title in rest if title not in " ".join(needed)]
    return f"It needs {', '.join(needed)}; and may have {', '.join(rest)}."


def check_cells(name: str, n_rows: int, n_columns: int) -> None:
    """Refuse a file that would not fit in memory, before it is read."""
    check_size(
        f"Reading {n_rows:,} rows by {n_columns:,} columns from {name}",
        CELL_BYTES * n_rows * n_columns,
        "Select the rows and columns that you need with polars, and pass the frame.",
    )


def categorical() -> pl.Categorical:
    """Text that is stored once for each distinct value, with codes of its own from 0."""
    return pl.Categorical(pl.Categories.random())


def _either(column: Column) -> str:
    return " or ".join(map(repr, (column.titles[0], *column.unless[:1])))
