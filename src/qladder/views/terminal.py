"""Tables in the terminal. Cells are plain text, so that a name is never taken for markup."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from qladder.model.mdp import Spaces, action_name
from qladder.results.study import Study, study_key, study_tables
from qladder.runtime import display
from qladder.runtime.display import numbers, printable, say

if TYPE_CHECKING:
    import polars as pl

# A longer table is cut to its first rows.
MOST_ROWS, FIRST_ROWS = 120, 25


def _print_cells(given: display.Table, whole: bool = False) -> None:
    """Print a table's titles and rows. `whole` keeps each number on one line."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, title in enumerate(given.titles):
        if position < given.left:
            table.add_column(Text(title), overflow="fold")
        else:
            table.add_column(Text(title), justify="right", overflow="fold", no_wrap=whole)
    for row in given.rows:
        table.add_row(*(Text("-" if cell is None else printable(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:  # a file or a pipe has no edge to fold at
        console.width = 10_000
    console.print(table)


def show(table: display.Table) -> None:
    """Print a table with its caption and footer, and a blank line after."""
    say(table.caption, style="bold")
    _print_cells(table, whole=Console().width >= 72)
    say(f"{textwrap.fill(table.footer, 80)}\n" if table.footer else "")


def show_states(frame: pl.DataFrame, spaces: Spaces, error: float) -> None:
    """Print a frame with a row for each state, to the digits that `error` leaves sure."""
    shown = frame.head(FIRST_ROWS) if len(frame) > MOST_ROWS else frame
    columns = []
    for cells in shown:
        column = cells.to_list()
        if cells.name in ("value", "bias"):
            column = numbers(column, error)
        elif cells.name.endswith("action") and spaces.action_labels:
            column = [action_name(spaces, action) for action in column]
        columns.append(column)
    titles = [title.replace("_", " ") for title in shown.columns]
    _print_cells(display.Table(titles, list(zip(*columns, strict=True)), 1 + ("action" in titles)))
    if len(shown) < len(frame):
        say(f"... and {len(frame) - len(shown):,} more states. --out or --json gives them all.")


def show_study(study: Study) -> None:
    tables = study_tables(study, len(study.algorithms))
    for table in tables:
        show(table)
    say("\n".join(study_key(tables)))
