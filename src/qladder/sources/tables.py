"""Models from a table with a row for each outcome."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from qladder.core.arrays import Bools, Floats, Ints
from qladder.core.build import Draft, build, state_mask
from qladder.core.errors import Error, listing, suggest
from qladder.core.forks import fork_safe
from qladder.core.model import MDP, Spaces
from qladder.core.names import Names
from qladder.sources import cells, columns
from qladder.sources.columns import spelling
from qladder.sources.lookalikes import lookalikes
from qladder.sources.reader import Rows, read_table
from qladder.sources.rewards import COLUMNS as REWARD_COLUMNS
from qladder.sources.rewards import join_rewards
from qladder.sources.rounding import sum_tolerance, undo_rounding

COLUMNS = {
    "state": columns.STATE,
    "action": columns.ACTION,
    "next_state": columns.NEXT_STATE._replace(required=True),
    "probability": columns.PROBABILITY._replace(required=True),
    "reward": columns.REWARD,
    "cost": columns.COST,
    "terminated": columns.TERMINATED,
}


@fork_safe
def from_table(
    table: Any,
    rewards: Any = None,
    *,
    start: object = None,
    terminal: object = None,
    discount: float | None = None,
    minimize: bool = False,
    encoding: str | None = None,
    sheet: str | None = None,
    rewards_sheet: str | None = None,
) -> MDP:
    """A model from the columns `state, action, next_state, probability, reward`.

    A `cost` column in place of `reward` makes a model of costs, and a `terminated` column marks
    the rows that end an episode. With no `action` column, the table is a Markov chain.

    Args:
        table: The path of a CSV, TSV, xlsx or Parquet file, or a polars or pandas frame.
        rewards: A second table, of `state, action, reward`, if the first has no rewards.
        encoding: A text file's encoding, if it is not UTF-8.
        sheet: The name of a workbook's sheet, if more than one has the columns.
        rewards_sheet: Likewise for the rewards. Given alone, it is in the workbook `table`.

    The other arguments are those of `from_arrays`.
    """
    rows = read_table(table, COLUMNS, encoding, sheet)
    _check_is_model(rows)
    states, (state, next_state) = cells.names(rows, "state", "state", "next_state")
    actions, action = Names("action", range(1)), np.zeros_like(state)
    if "action" in rows:
        actions, (action,) = cells.names(rows, "action", "action")
    ends = cells.flags(rows, "terminated")
    probability = cells.numbers(rows, "probability")

    spaces = Spaces(states, actions)
    declared = state_mask(states, cells.as_typed(states, terminal))
    possible = (probability != 0) & ~declared[state]
    notes = _dead_ends(rows, states, state, next_state, possible & ~ends, declared)
    if rewards is None and rewards_sheet is None:
        paid = cells.payoff(rows)
        reward = cells.numbers(rows, paid) if paid else _no_rewards(rows)
    else:
        source = table if rewards is None else rewards
        second = read_table(source, REWARD_COLUMNS, encoding, rewards_sheet)
        positions = {"state": state, "action": action, "next_state": next_state}
        paid, reward = cells.payoff(second), join_rewards(second, rows, positions, spaces, possible)
    draft = Draft.from_rows(state, action, next_state, probability, reward, ends, rows.where)
    assert draft.origin is not None
    place = partial(draft.place, spaces)
    notes += undo_rounding(rows, draft.probability, draft.first_outcome, draft.origin, place)
    alike = lookalikes(spaces)
    try:
        return build(
            draft,
            spaces,
            start=cells.as_typed(states, start),
            terminal=declared,
            discount=discount,
            minimize=minimize or paid == "cost",
            notes=notes + alike,
            sum_tolerance=sum_tolerance(rows),
        )
    except Error as error:  # a stray spelling splits a pair, whose parts then do not add up
        raise Error(" ".join([str(error), *alike])) from None


def _check_is_model(rows: Rows) -> None:
    for title in rows.others.columns:
        if spelling(title) in ("episode", "truncated"):
            raise Error(
                f"With its column {title!r}, {rows.name} is a log and not a model. Read it with "
                "read_log, or run qladder train on it."
            )
        if spelling(title) == "idoutcome" and rows.others[title].drop_nulls().n_unique() > 1:
            raise Error(
                f"The column {title!r} of {rows.name} numbers several models in one table. "
                "Keep the rows of one of them."
            )


def _no_rewards(rows: Rows) -> Floats:
    """A chain may go without, unless a column of numbers may be its rewards under another title."""
    plain = (c for c in rows.others if c.count() and (c.dtype.is_numeric() or c.dtype == pl.String))
    numeric = [c.name for c in plain if c.cast(pl.String).str.contains(r"^\W*\d").all()]
    if "action" not in rows and not numeric:
        return np.zeros(len(rows.frame))
    remedy = f"If {numeric[0]!r} is one, rename it; if not, drop it." if numeric else "Add one."
    raise Error(
        f"There is no column 'reward' or 'cost' in {rows.name}. {remedy} If they are in a table of "
        "their own, give it as rewards= (--rewards on the command line)."
    )


def _dead_ends(
    rows: Rows, states: Names, state: Ints, next_state: Ints, possible: Bools, declared: Bools
) -> list[str]:
    """Refuse a state with no rows unless it is terminal: a slip must not be a free exit."""
    has_rows = np.bincount(state, minlength=len(states)) > 0
    dangling = np.flatnonzero(possible & ~(has_rows | declared)[next_state])
    if not len(dangling):
        return []
    if spelling(rows.titles["state"]) == "idstatefrom":
        listed = _named(states, np.unique(next_state[dangling]))
        return [f"These states have no rows, so they are terminal: {listing(listed, 20)}."]
    name = states[next_state[dangling[0]]]
    nearest = (
        suggest(name, _named(states, np.flatnonzero(has_rows))) if isinstance(name, str) else ""
    )
    raise Error(
        f"At {rows.where(int(dangling[0]))}, the next state {name!r} has no rows of its own."
        f"{nearest} If the episode ends there, declare it with terminal={name!r} (--terminal on "
        "the command line) or a terminated column."
    )


def _named(states: Names, positions: Ints) -> Iterable[Any]:
    return (states[position] for position in positions)
