"""The columns that a table may have, and finding them by their titles."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import polars as pl

from qladder.runtime.errors import Error, listing, suggest
from qladder.runtime.memory import check_size

# The header is looked for this far down.
HEADER_LINES = 30
# About what a cell takes on its way from a file to a model.
CELL_BYTES = 32
IGNORED = "ignored"

Titles = str | Sequence[str] | None


class Column(NamedTuple):
    """A column to look for.

    Attributes:
        titles: What it may be called, whatever the case and spacing. The first wins over the rest.
        quick: Types to try reading it as, which is faster than as text in a large file.
        numeric: Whether it holds amounts, and not names.
        unless: Another role, whose column lets a table do without this required one.
        chosen: The titles that the user gave it, which win over all others.
    """

    titles: Sequence[str]
    required: bool = False
    quick: Sequence[Any] = ()
    numeric: bool = False
    unless: str | None = None
    chosen: Sequence[str] = ()


# By role. Where several columns share one, a number follows it, as in "state 0".
Columns = Mapping[str, Column]

STATE = Column(
    ("state", "idstatefrom", "from", "from state", "state from", "current state", "s"), True
)
ACTION = Column(("action", "idaction", "decision", "a"))
NEXT_STATE = Column(("next_state", "idstateto", "to", "to state", "state to", "next", "s'"))
PROBABILITY = Column(("probability", "prob", "p", "chance"), numeric=True)
REWARD = Column(("reward", "rewards", "payoff", "r"), numeric=True)
COST = Column(("cost", "costs"), numeric=True)
REWARD_UNLESS_COST = REWARD._replace(required=True, unless="cost")
TERMINATED = Column(("terminated", "done", "terminal"))
TRUNCATED = Column(("truncated", "timeout"))
EPISODE = Column(("episode", "episode id", "trajectory"))
STEP = Column(("step", "t", "timestep"), numeric=True)
TIMESTAMP = Column(("timestamp", "datetime", "date"))

_NAMES = STATE, ACTION, NEXT_STATE
_KNOWN = *_NAMES, PROBABILITY, REWARD, COST, TERMINATED, TRUNCATED, EPISODE, STEP, TIMESTAMP
ROLES = {column.titles[0]: column for column in _KNOWN}


class MissingColumn(Error):
    """A table lacks a column that it needs."""


class Cells(NamedTuple):
    """The cells under a header, as a file or a frame holds them.

    Attributes:
        name: Words for the source, in a message. Results repeat them, so they name no folder.
        first_line: The number by which an editor or a spreadsheet shows the first row.
        separator: That of a text file.
        sheet: That of a workbook.
    """

    cells: pl.DataFrame
    titles: Sequence[str]
    name: str
    first_line: int | None = None
    separator: str | None = None
    sheet: str | None = None

    def where(self, position: int) -> str:
        if self.first_line is None:
            return f"row {position} of {self.name}, counting from 0"
        return f"{'line' if self.separator else 'row'} {self.first_line + position} of {self.name}"


@dataclass(frozen=True)
class Reading:
    """What the user has said about how to read one or more tables.

    Attributes:
        columns: The titles for each role. A title holds in whichever tables have it.
        seen: The titles of the tables read so far, against which `check` tests those given.
    """

    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    ignore: Sequence[str] = ()
    encoding: str | None = None
    exact_names: bool = False
    seen: dict[str, bool] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        columns: Mapping[str, Titles] | None,
        ignore: Titles,
        encoding: str | None,
        exact_names: bool = False,
    ) -> Reading:
        if not isinstance(columns, Mapping | None):
            raise Error(f"columns is {columns!r}. Give roles and titles: {{'state': 'Condition'}}.")
        roles = {spelling(title): role for role, c in ROLES.items() for title in c.titles}
        roles["time"] = "timestamp"
        chosen: dict[str, list[str]] = {}
        for key, titles in (columns or {}).items():
            if (role := roles.get(spelling(str(key)))) is None:
                raise Error(
                    f"There is no role {key!r}.{suggest(key, ROLES)} The role comes first, and "
                    f"then the title. The roles are {', '.join(ROLES)}."
                )
            chosen.setdefault(role, []).extend(listed(titles))
        given = [title for titles in (*chosen.values(), set(listed(ignore))) for title in titles]
        if twice := [title for title in given if given.count(title) > 1]:
            raise Error(f"The column {twice[0]!r} is named twice. Give it one role, or ignore it.")
        return cls(chosen, listed(ignore), encoding, exact_names)

    def applied(self, columns: Columns) -> Columns:
        """The columns with the user's titles, and one more for those that are set aside."""
        named = {role: self.columns.get("step" if role == "t" else role) for role in columns}
        # Where a role has further columns, as "step 1", the first takes just the first title.
        firsts = {role: t[:1] if f"{role} 1" in columns else t for role, t in named.items() if t}
        chosen = {role: columns[role]._replace(chosen=titles) for role, titles in firsts.items()}
        return {**columns, **chosen, IGNORED: Column((), chosen=self.ignore)}

    def check(self) -> None:
        """Refuse a title that was given, and that no table had a use for."""
        used = [title for title, claimed in self.seen.items() if claimed]
        for role, titles in (*self.columns.items(), (IGNORED, self.ignore)):
            for title in titles:
                if _answering(title, dict(enumerate(used))):
                    continue
                if _answering(title, dict(enumerate(self.seen))):
                    raise Error(f"This table has no role {role!r} for {title!r}. Leave that out.")
                hint = suggest(title, self.seen) or f" The columns are {listing(self.seen, 12)}."
                raise Error(f"There is no column {title!r}.{hint}")


def listed(titles: Any) -> list[str]:
    several = isinstance(titles, Iterable) and not isinstance(titles, str)
    return [] if titles is None else [str(t).strip() for t in (titles if several else [titles])]


@lru_cache(maxsize=4096)
def spelling(title: str) -> str:
    """A title without case, spaces, punctuation or a unit in brackets."""
    return _squeezed(re.sub(r"(?s)(?<=.)[(\[].*[)\]]", "", title))


def _squeezed(title: str) -> str:
    return re.sub(r"[^\w']|_", "", title).casefold()


def titled(titles: Iterable[str]) -> list[str]:
    """With a name for each column that has none, by which the user can refer to it."""
    return [title.strip() or f"column {number}" for number, title in enumerate(titles, 1)]


def _answering(given: str, titles: Mapping[int, str]) -> list[int]:
    """The columns that a user's title stands for. It may leave out case, spacing and the unit."""
    loose = _squeezed(given) or None
    exact = [i for i, title in titles.items() if title == given]
    return exact or [i for i, t in titles.items() if loose in (spelling(t), _squeezed(t))]


def claims(titles: Sequence[str], columns: Columns) -> dict[str, list[int]]:
    """The columns that could have each role. The user's choices go first, then earlier roles."""
    free, found = dict(enumerate(titled(titles))), {}

    def claim(role: str, matches: list[int]) -> None:
        if matches:
            found[role] = sorted(set(matches))
            for i in found[role]:
                del free[i]

    for role, column in columns.items():
        claim(role, [i for given in column.chosen for i in _answering(given, free)])
    for role, column in columns.items():
        spelt = list(map(spelling, column.titles))
        for wanted in (spelt[:1], spelt[1:]):
            if role not in found:
                claim(role, [i for i, title in free.items() if spelling(title) in wanted])
    return {role: found[role] for role in columns if role in found}


def lacking(titles: Sequence[str], columns: Columns) -> int:
    """How many of the required columns a header goes without."""
    return len(_missing(claims(titles, columns), columns))


def _missing(found: Mapping[str, object], columns: Columns) -> list[str]:
    absent = (role for role, column in columns.items() if column.required and role not in found)
    return [role for role in absent if columns[role].unless not in found]


def match(titles: Sequence[str], columns: Columns, name: str) -> dict[str, int]:
    """The position of each column that the table has."""
    found, shown = claims(titles, columns), titled(titles)
    for role, matches in found.items():
        if len(matches) > 1 and role != IGNORED:
            raise Error(
                f"In {name}, the columns {listing(shown[i] for i in matches)} could each be "
                f"{role.split()[0]!r}. Keep one. {remedy(role, shown[matches[0]])}"
            )
    for role in _missing(found, columns):
        column, taken = columns[role], {i for matches in found.values() for i in matches}
        unused = [title for i, title in enumerate(titles) if title and i not in taken]
        wanted = repr(column.chosen[0]) if column.chosen else _either(role, columns)
        raise MissingColumn(
            f"There is no column {wanted} in {name}, which has {listing(filter(None, titles), 12)}."
            f"{suggest((column.chosen or column.titles)[0], unused)} {expected(columns)} If it has "
            f"another title, pass {choice(role, unused[0] if len(unused) == 1 else '...')}."
        )
    return {role: matches[0] for role, matches in found.items() if role != IGNORED}


def remedy(role: str, title: str) -> str:
    """How to give a column a role, or else to set it aside."""
    return f"To use it, pass {choice(role, title)}. {set_aside(title)}"


def set_aside(title: str) -> str:
    return f"To set it aside, pass ignore=[{title!r}] (--ignore {title!r})."


def choice(role: str, title: str) -> str:
    role = role.split()[0]
    return f"columns={{{role!r}: {title!r}}} (--column {f'{role}={title}'!r})"


def expected(columns: Columns) -> str:
    needed = dict.fromkeys(_either(role, columns) for role, c in columns.items() if c.required)
    rest = dict.fromkeys(repr(role.split()[0]) for role in columns if role != IGNORED)
    optional = [role for role in rest if role not in " ".join(needed)]
    return f"It needs {', '.join(needed)}; and may have {', '.join(optional)}."


def _either(role: str, columns: Columns) -> str:
    return " or ".join(repr(r.split()[0]) for r in (role, columns[role].unless) if r)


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
