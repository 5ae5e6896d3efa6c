"""The roles that a table's columns can have, and finding the columns by their titles."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from qladder.runtime.errors import Error, listing, suggest

# The role of the columns that the user has set aside.
IGNORED = "ignored"

Titles = str | Sequence[str] | None


class Column(NamedTuple):
    """A column to look for in a table.

    Attributes:
        titles: What it may be called, whatever the case and spacing. The first wins over the rest.
        fast_types: Types to try parsing it as, which is faster than reading text in a large file.
        numeric: Whether it holds amounts, and not names.
        unless: Another role, whose column lets a table do without this one though it is required.
        chosen: The titles that the user gave it, which win over all others.
    """

    titles: Sequence[str]
    required: bool = False
    fast_types: Sequence[pl.DataType | type[pl.DataType]] = ()
    numeric: bool = False
    unless: str | None = None
    chosen: Sequence[str] = ()


class MissingColumn(Error):
    """A table lacks a column that it needs."""


class Columns(dict[str, Column]):
    """The columns to look for, by role. Where several share one, a number follows: "state 0"."""

    def select(self, roles: str, required: str = "") -> Columns:
        """The columns for space-separated `roles`, with those in `required` made required."""
        needed = {role: self[role]._replace(required=True) for role in required.split()}
        return Columns({role: self[role] for role in roles.split()} | needed)

    def candidates(self, titles: Sequence[str]) -> dict[str, list[int]]:
        """The positions of the titles that could have each role. The user's choices go first."""
        free, found = dict(enumerate(fill_titles(titles))), {}

        def claim(role: str, matches: list[int]) -> None:
            if matches:
                found[role] = sorted(set(matches))
                for i in found[role]:
                    del free[i]

        for role, column in self.items():
            claim(role, [i for given in column.chosen for i in _titled_as(given, free)])
        for role, column in self.items():
            usual = list(map(normalized, column.titles))
            for wanted in (usual[:1], usual[1:]):
                if role not in found:
                    claim(role, [i for i, title in free.items() if normalized(title) in wanted])
        return {role: found[role] for role in self if role in found}

    def n_missing(self, titles: Sequence[str]) -> int:
        """How many of the required columns a header lacks."""
        return len(self._missing(self.candidates(titles)))

    def match(self, titles: Sequence[str], name: str) -> dict[str, int]:
        """The position of each role's column. A missing or ambiguous one is refused."""
        found, shown = self.candidates(titles), fill_titles(titles)
        for role, matches in found.items():
            if len(matches) > 1 and role != IGNORED:
                raise Error(
                    f"In {name}, the columns {listing(shown[i] for i in matches)} could each be "
                    f"{role.split()[0]!r}. Keep one. {role_hint(role, shown[matches[0]])}"
                )
        for role in self._missing(found):
            column, taken = self[role], {i for matches in found.values() for i in matches}
            unused = [title for i, title in enumerate(titles) if title and i not in taken]
            wanted = repr(column.chosen[0]) if column.chosen else self._either(role)
            nearest = suggest((column.chosen or column.titles)[0], unused)
            raise MissingColumn(
                f"There is no column {wanted} in {name}, which has "
                f"{listing(filter(None, titles), 12)}.{nearest} {self.hint()} If it has another "
                f"title, pass {role_option(role, unused[0] if len(unused) == 1 else '...')}."
            )
        return {role: matches[0] for role, matches in found.items() if role != IGNORED}

    def hint(self) -> str:
        """A sentence that lists the required and the optional columns."""
        needed = dict.fromkeys(self._either(role) for role in self if self[role].required)
        rest = dict.fromkeys(repr(role.split()[0]) for role in self if role != IGNORED)
        optional = [role for role in rest if role not in " ".join(needed)]
        return f"It needs {', '.join(needed)}; and may have {', '.join(optional)}."

    def _missing(self, found: Container[object]) -> list[str]:
        absent = (role for role, column in self.items() if column.required and role not in found)
        return [role for role in absent if self[role].unless not in found]

    def _either(self, role: str) -> str:
        return " or ".join(repr(r.split()[0]) for r in (role, self[role].unless) if r)


ROLES = Columns(
    state=Column(
        ["state", "idstatefrom", "from", "from state", "state from", "current state", "s"], True
    ),
    action=Column(["action", "idaction", "decision", "a"]),
    next_state=Column(["next_state", "idstateto", "to", "to state", "state to", "next", "s'"]),
    probability=Column(["probability", "prob", "p", "chance"], numeric=True),
    reward=Column(["reward", "rewards", "payoff", "r"], numeric=True, unless="cost"),
    cost=Column(["cost", "costs"], numeric=True),
    terminated=Column(["terminated", "done", "terminal"]),
    truncated=Column(["truncated", "timeout"]),
    episode=Column(["episode", "episode id", "trajectory"]),
    step=Column(["step", "t", "timestep"], numeric=True),
    timestamp=Column(["timestamp", "datetime", "date"]),
)


@dataclass(frozen=True)
class Reading:
    """The user's options for reading one or more tables, and the titles met so far.

    Attributes:
        columns: The user's titles for each role. A title holds in whichever tables have it.
        seen: Each title of the tables read so far, and whether it was used or ignored on request.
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
        """From the arguments of a public function, which are checked."""
        if not isinstance(columns, Mapping | None):
            raise Error(f"columns is {columns!r}. Give roles and titles: {{'state': 'Condition'}}.")
        roles = {normalized(title): role for role, c in ROLES.items() for title in c.titles}
        roles["time"] = "timestamp"
        chosen: dict[str, list[str]] = {}
        for key, titles in (columns or {}).items():
            if (role := roles.get(normalized(str(key)))) is None:
                raise Error(
                    f"There is no role {key!r}.{suggest(key, ROLES)} The role comes first, and "
                    f"then the title. The roles are {', '.join(ROLES)}."
                )
            chosen.setdefault(role, []).extend(as_titles(titles))
        given = [title for titles in (*chosen.values(), set(as_titles(ignore))) for title in titles]
        if twice := [title for title in given if given.count(title) > 1]:
            raise Error(f"The column {twice[0]!r} is named twice. Give it one role, or ignore it.")
        return cls(chosen, as_titles(ignore), encoding, exact_names)

    def applied(self, columns: Columns) -> Columns:
        """Some columns with the user's titles added, and an entry for the ignored ones."""
        named = {role: self.columns.get("step" if role == "t" else role) for role in columns}
        # Where a role has further columns, as "step 1", the first takes just the first title.
        firsts = {role: t[:1] if f"{role} 1" in columns else t for role, t in named.items() if t}
        chosen = {role: columns[role]._replace(chosen=titles) for role, titles in firsts.items()}
        return Columns({**columns, **chosen, IGNORED: Column((), chosen=self.ignore)})

    def check(self) -> None:
        """Once all tables are read, refuse a title that the user gave and none of them used."""
        used = [title for title, claimed in self.seen.items() if claimed]
        for role, titles in (*self.columns.items(), (IGNORED, self.ignore)):
            for title in titles:
                if _titled_as(title, dict(enumerate(used))):
                    continue
                if _titled_as(title, dict(enumerate(self.seen))):
                    raise Error(f"This table has no role {role!r} for {title!r}. Leave that out.")
                hint = suggest(title, self.seen) or f" The columns are {listing(self.seen, 12)}."
                raise Error(f"There is no column {title!r}.{hint}")


def as_titles(given: object) -> list[str]:
    """None, one title or several as a list of strings."""
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return [] if given is None else [str(title).strip() for title in several]


@lru_cache(maxsize=4096)
def normalized(title: str) -> str:
    """A title without case, spaces, punctuation or a unit in brackets."""
    return _squeezed(re.sub(r"(?s)(?<=.)[(\[].*[)\]]", "", title))


def _squeezed(title: str) -> str:
    return re.sub(r"[^\w']|_", "", title).casefold()


def fill_titles(titles: Iterable[str]) -> list[str]:
    """The titles with "column 6" or the like for a blank one, so that users can name it."""
    return [title.strip() or f"column {number}" for number, title in enumerate(titles, 1)]


def _titled_as(given: str, titles: Mapping[int, str]) -> list[int]:
    """The columns that a user's title stands for. It may leave out case, spacing and the unit."""
    loose = _squeezed(given) or None
    exact = [i for i, title in titles.items() if title == given]
    return exact or [i for i, t in titles.items() if loose in (normalized(t), _squeezed(t))]


def role_hint(role: str, title: str) -> str:
    """Advice on how to give a column a role, or else to ignore it."""
    return f"To use it, pass {role_option(role, title)}. {ignore_hint(title)}"


def ignore_hint(title: str) -> str:
    return f"To set it aside, pass ignore=[{title!r}] (--ignore {title!r})."


def role_option(role: str, title: str) -> str:
    role = role.split()[0]
    return f"columns={{{role!r}: {title!r}}} (--column {f'{role}={title}'!r})"


def categorical() -> pl.Categorical:
    """A type for text that is stored once for each distinct value, with its own codes from 0."""
    return pl.Categorical(pl.Categories.random())
