"""A table whose columns have been given their roles."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from qladder.readers.tables.columns import remedy, spelling
from qladder.runtime.errors import Error, listing

# The column that keeps each row's position once blank ones are gone.
ROW = "_row"


@dataclass(frozen=True)
class Rows:
    """The columns looked for, under their roles, without blank rows or outer spaces.

    Attributes:
        titles: The user's title of each column found, from left to right.
        others: The columns that have no role and were not set aside, under their titles.
        name: Words for the source.
        locate: Words for the place of a row, given its `ROW`.
        separator: That of a text file.
        chosen: The roles whose columns the user named.
    """

    frame: pl.DataFrame
    titles: Mapping[str, str]
    others: Sequence[pl.Series]
    name: str
    locate: Callable[[int], str]
    separator: str | None = None
    chosen: frozenset[str] = frozenset()

    def __contains__(self, role: str) -> bool:
        return role in self.titles

    def __len__(self) -> int:
        return len(self.frame)

    def where(self, row: int) -> str:
        return self.locate(self.frame[ROW][row])

    def filter(self, kept: pl.Series) -> Rows:
        others = [column.filter(kept) for column in self.others]
        return replace(self, frame=self.frame.filter(kept), others=others)

    def with_cells(self, role: str, cells: pl.Series) -> Rows:
        return replace(self, frame=self.frame.with_columns(cells.alias(role)))

    def with_role(self, role: str, other: pl.Series) -> Rows:
        """With one of `others` put to use."""
        others = [column for column in self.others if column is not other]
        used = replace(self, titles={**self.titles, role: other.name}, others=others)
        return used.with_cells(role, trimmed(other))

    def refuse(self, row: int, role: str, remedy: str) -> Error:
        """The error for a bad cell."""
        cell = self.frame[role][row]
        found = "is empty" if cell is None else f"holds {repr(cell)[:200]}"
        return Error(f"At {self.where(row)}, column {self.titles[role]!r} {found}. {remedy}")

    def refuse_unused(self, title: str, doubt: str, role: str) -> Error:
        """The error for a column that may have a role, and so cannot be dropped."""
        return Error(f"The column {title!r} of {self.name} {doubt}. {remedy(role, title)}")

    def columns_used(self) -> str:
        """A note that says which columns were read, and which were not."""

        def words(role: str, title: str) -> str:
            return role if spelling(role) == spelling(title) else f"{title!r} as {role}"

        used = ", ".join(words(role.split()[0], title) for role, title in self.titles.items())
        unused = listing((column.name for column in self.others if column.count()), 12)
        return f"Columns used from {self.name}: {used}." + (unused and f" Not used: {unused}.")


def trimmed(cells: pl.Series) -> pl.Series:
    """Without outer spaces, and with null for a cell that held nothing else."""
    if not isinstance(cells.dtype, pl.String | pl.Categorical | pl.Enum):
        return cells
    kind = cells.dtype
    distinct = kind.categories.to_series() if isinstance(kind, pl.Categorical) else cells.cast(str)
    if not distinct.str.contains(r"^\s|\s$|^$").any():
        return cells
    # After a space, polars takes a cell's quotes for part of it.
    text = cells.cast(pl.String).str.replace(r'^\s+"(.*)"\s*$', "$1")
    return text.str.strip_chars().replace("", None)
