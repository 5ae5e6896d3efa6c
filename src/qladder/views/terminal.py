"""Tables in the terminal. Cells are plain text, so that a name is never taken for markup."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from qladder.views.style import printable

if TYPE_CHECKING:
    import polars as pl

    from qladder.core.model import Spaces
    from qladder.core.study import Study

# A longer table is cut to its first rows.
MOST_ROWS, FIRST_ROWS = 120, 25


def say(text: str = "", *, style: str = "", stderr: bool = False) -> None:
    lines = "\n".join(map(printable, text.split("\n")))
    Console(stderr=stderr).print(Text(lines, style=style), soft_wrap=True)


def show_table(titles: Sequence[str], rows: Iterable[Sequence[Any]], left: int = 1) -> None:
    """The first `left` columns are words, and the rest numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, title in enumerate(titles):
        table.add_column(
            Text(title), justify="left" if position < left else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text("-" if cell is None else printable(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:  # a file or a pipe has no edge to fold at
        console.width = 10_000
    console.print(table)


def show_states(frame: pl.DataFrame, spaces: Spaces, error: float) -> None:
    """A frame with a row for each state, to the digits that `error` leaves sure."""
    shown = frame.head(FIRST_ROWS) if len(frame) > MOST_ROWS else frame
    columns = []
    for cells in shown:
        column: list[Any] = cells.to_list()
        if cells.name in ("value", "bias"):
            column = numbers(column, error)
        elif cells.name.endswith("action") and spaces.action_labels:
            column = [a if a is None else f"{a} ({spaces.action_labels[a]})" for a in column]
        columns.append(column)
    titles = [title.replace("_", " ") for title in shown.columns]
    show_table(titles, zip(*columns, strict=True), left=1 + ("action" in titles))
    if len(shown) < len(frame):
        say(f"... and {len(frame) - len(shown):,} more states. --out or --json gives them all.")


def show_study(study: Study) -> None:
    def figure(value: float | None) -> str | None:
        return None if value is None else f"{value:z.2f}" if abs(value) >= 10 else f"{value:z.4g}"

    summary = study.summary()
    extra = [name for name in ("gap", "error") if name in summary.columns]
    show_table(
        ["algorithm", "training", "95% interval", "greedy", "never ends", *extra],
        (
            [
                row["algorithm"],
                figure(row["training_return"]),
                None if row["low"] is None else f"{figure(row['low'])} to {figure(row['high'])}",
                figure(row["greedy_value"]),
                f"{row['never_ends']:.1%}",
                *(figure(row[name]) for name in extra),
            ]
            for row in summary.iter_rows(named=True)
        ),
    )
    say("\nTraining: the mean return of the last 100 episodes, exploration included.")
    if study.optimum is None:
        say("Greedy: what the final policy earns, over the seeds where it ends.")
    else:
        say("Greedy: the final policy's exact value, over the seeds where it ends.")
        say(f"The optimum is {study.optimum:.6g}.")


def numbers(values: Sequence[float], error: float) -> list[str]:
    """To six decimals, or more for tiny values, but to none that `error` puts in doubt."""
    size = max((abs(value) for value in values if math.isfinite(value)), default=0.0)
    decimals = max(6, 5 - math.floor(math.log10(size))) if size else 6
    if error > 0:
        decimals = max(0, min(decimals, math.floor(-math.log10(error))))
    return [f"{value:z.{decimals}f}" if abs(value) < 1e15 else f"{value:.7g}" for value in values]
