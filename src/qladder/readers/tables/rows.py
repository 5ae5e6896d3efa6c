"""A table whose columns have been given their roles."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from qladder.model.arrays import Bools
from qladder.readers.tables.columns import ignore_hint, normalized, role_hint
from qladder.runtime.errors import Error, listing

# The column that keeps each row's position once blank ones are gone.
ROW = "_row"


@dataclass(frozen=True)
class Rows:
    """A table's rows, without blank ones or outer spaces, and the errors that point at them.

    `role in rows` says whether a column was found for a role.

    Attributes:
        frame: The columns that were found, named by their roles, and the column `ROW`.
        titles: The table's own title for each of those roles, from left to right.
        unused: The columns that have no role and were not ignored, named by their titles.
        name: What messages call the table.
        locate: Describes a row's place in the file, given its `ROW`.
        separator: The character between cells, if the file is delimited text.
        chosen: The roles whose columns the user named.
    """

    frame: pl.DataFrame
    titles: Mapping[str, str]
    unused: Sequence[pl.Series]
    name: str
    locate: Callable[[int], str]
    separator: str | None = None
    chosen: frozenset[str] = frozenset()

    def __contains__(self, role: str) -> bool:
        return role in self.titles

    def __len__(self) -> int:
        return len(self.frame)

    def where(self, row: int) -> str:
        """A row's place in the file, for a message."""
        return self.locate(self.frame[ROW][row])

    def filter(self, kept: pl.Series) -> Rows:
        unused = [column.filter(kept) for column in self.unused]
        return replace(self, frame=self.frame.filter(kept), unused=unused)

    def with_cells(self, role: str, cells: pl.Series) -> Rows:
        return replace(self, frame=self.frame.with_columns(cells.alias(role)))

    def with_role(self, role: str, column: pl.Series) -> Rows:
        """The table with one of its unused columns given a role."""
        unused = [other for other in self.unused if other is not column]
        used = replace(self, titles={**self.titles, role: column.name}, unused=unused)
        return used.with_cells(role, trimmed(column))

    def reward_role(self) -> str | None:
        """Which of "reward" and "cost" the table has, if either. Having both is refused."""
        if "reward" in self and "cost" in self:
            raise Error(
                f"There is both a reward column and a cost column in {self.name}. Keep one: "
                f"the reward less the cost, say, or {self.titles['reward']!r} without "
                f"{self.titles['cost']!r}. {ignore_hint(self.titles['cost'])}"
            )
        return next((role for role in ("reward", "cost") if role in self), None)

    def refuse(self, row: int, role: str, remedy: str) -> Error:
        """The error for a bad cell."""
        cell = self.frame[role][row]
        found = "is empty" if cell is None else f"holds {repr(cell)[:200]}"
        return Error(f"At {self.where(row)}, column {self.titles[role]!r} {found}. {remedy}")

    def refuse_any(self, wrong: Bools | pl.Series, role: str, remedy: str = "Fill it in.") -> None:
        """Raise the error for the first cell that is `wrong`, if there is one."""
        if wrong.any():
            raise self.refuse(int(np.argmax(np.asarray(wrong))), role, remedy)

    def refuse_column(self, title: str, doubt: str, role: str | None = None) -> Error:
        """The error for an unused column that may matter, with advice on giving it any `role`."""
        hint = role_hint(role, title) if role else ignore_hint(title)
        return Error(f"The column {title!r} of {self.name} {doubt}. {hint}")

    def columns_used(self) -> str:
        """A note that says which columns were read, and which were not."""

        def words(role: str, title: str) -> str:
            return role if normalized(role) == normalized(title) else f"{title!r} as {role}"

        used = ", ".join(words(role.split()[0], title) for role, title in self.titles.items())
        unused = listing((column.name for column in self.unused if column.count()), 12)
        return f"Columns used from {self.name}: {used}." + (unused and f" Not used: {unused}.")


def trimmed(cells: pl.Series) -> pl.Series:
    """A column without outer spaces, and with null for a cell that held nothing else."""
    if not isinstance(cells.dtype, pl.String | pl.Categorical | pl.Enum):
        return cells
    kind = cells.dtype
    distinct = kind.categories.to_series() if isinstance(kind, pl.Categorical) else cells.cast(str)
    if not distinct.str.contains(r"^\s|\s$|^$").any():
        return cells
    # After a space, polars takes a cell's quotes for part of it.
    text = cells.cast(pl.String).str.replace(r'^\s+"(.*)"\s*$', "$1")
    return text.str.strip_chars().replace("", None)
