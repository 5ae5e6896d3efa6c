"""Models from a table with a row for each outcome."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from qladder.core.arrays import Bools, Ints, reduce_rows
from qladder.core.build import SUM_TOLERANCE, Draft, build, state_mask
from qladder.core.errors import Error, listing, suggest
from qladder.core.model import MDP, Spaces
from qladder.core.names import Names
from qladder.sources import cells, reader
from qladder.sources.reader import Table, read_table, spelling

# The most that rounding is ever allowed to explain.
MAX_ROUNDING = 0.01
COLUMNS = {
    "state": reader.STATE,
    "action": reader.ACTION,
    "next_state": reader.NEXT_STATE._replace(required=True),
    "probability": reader.PROBABILITY._replace(required=True),
    "reward": reader.REWARD,
    "cost": reader.COST,
    "terminated": reader.TERMINATED,
}


def from_table(
    table: Any,
    *,
    start: object = None,
    terminal: object = None,
    discount: float | None = None,
    minimize: bool = False,
    encoding: str | None = None,
) -> MDP:
    """A model from the columns `state, action, next_state, probability, reward`.

    A `cost` column in place of `reward` makes a model of costs, and a `terminated` column marks
    the rows that end an episode. With no `action` column, the table is a Markov chain.

    Args:
        table: The path of a CSV, TSV or Parquet file, or a polars or pandas frame.
        encoding: A text file's encoding, if it is not UTF-8.

    The other arguments are those of `from_arrays`.
    """
    rows = read_table(table, COLUMNS, encoding)
    _check_columns(rows)
    states, (state, next_state) = cells.names(rows, "state", "state", "next_state")
    actions, action = Names("action", range(1)), np.zeros_like(state)
    if "action" in rows:
        actions, (action,) = cells.names(rows, "action", "action")
    paid = cells.payoff(rows)
    reward = cells.numbers(rows, paid) if paid else np.zeros(len(state))
    ends = cells.flags(rows, "terminated")
    probability = cells.numbers(rows, "probability")

    spaces = Spaces(states, actions)
    declared = state_mask(states, cells.as_typed(states, terminal))
    draft = Draft.from_rows(state, action, next_state, probability, reward, ends, rows.where)
    possible = ~ends & (probability != 0) & ~declared[state]
    notes = _dead_ends(rows, states, state, next_state, possible, declared)
    notes += _undo_rounding(rows, draft, spaces)
    return build(
        draft,
        spaces,
        start=cells.as_typed(states, start),
        terminal=declared,
        discount=discount,
        minimize=minimize or paid == "cost",
        notes=notes,
    )


def _check_columns(rows: Table) -> None:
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
    if cells.payoff(rows) is None:
        # A chain may go without, unless a column of numbers may be its rewards under another title.
        numeric = [c.name for c in rows.others if c.cast(pl.String).str.contains(r"^\W*\d").all()]
        if "action" in rows or numeric:
            raise Error(
                f"There is no column 'reward' or 'cost' in {rows.name}."
                + (
                    f" If {numeric[0]!r} is one, rename it; if not, drop it."
                    if numeric
                    else " Add one."
                )
            )


def _dead_ends(
    rows: Table, states: Names, state: Ints, next_state: Ints, possible: Bools, declared: Bools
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


def _undo_rounding(rows: Table, draft: Draft, spaces: Spaces) -> list[str]:
    """Rescale the pairs whose sum is off by no more than the typed digits explain."""
    assert draft.origin is not None
    first, typed = draft.first_outcome, rows.frame["probability"]
    sums = reduce_rows(np.add, draft.probability, first)
    gap = np.abs(sums - 1)
    rescaled = []
    for pair in np.flatnonzero((gap > SUM_TOLERANCE) & (gap <= MAX_ROUNDING + 1e-12)).tolist():
        row = slice(first[pair], first[pair + 1])
        explained = sum(map(cells.rounding, typed.gather(draft.origin[row]).cast(pl.String)))
        if gap[pair] >= explained - 1e-12:
            break  # `build` refuses it
        draft.probability[row] /= sums[pair]
        rescaled.append(pair)
    if not rescaled:
        return []
    places = "; ".join(draft.place(spaces, pair) for pair in rescaled[:5])
    more = f"; and {len(rescaled) - 5:,} more" if len(rescaled) > 5 else ""
    return [f"Rounded probabilities were rescaled to add up to 1. {places}{more}."]
