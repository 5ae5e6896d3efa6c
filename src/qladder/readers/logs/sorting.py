"""Refusing a log that has no column of order, and whose rows have plainly lost theirs."""

from __future__ import annotations

import numpy as np
import polars as pl

from qladder.readers.logs.sequence import ADD_STEPS, Moves, Order, direction_of, persistence
from qladder.readers.tables import cells
from qladder.readers.tables.rows import Rows
from qladder.runtime.errors import Error

# With fewer changes from row to row than this, a log may be in a sorted order by chance.
LEAST_CHANGES = 10


def check_as_they_happened(rows: Rows, moves: Moves, order: Order) -> None:
    if order.episode is None or order.time is not None:
        return
    paid = cells.payoff(rows) or "reward"
    for role, column in {
        paid: moves.reward,
        "state 0": moves.state,
        "action": moves.action,
    }.items():
        changes = np.diff(column[order.rows])[order.linked] != 0
        # An age changes at every step, and may well be what the rows are in order of.
        if not LEAST_CHANGES <= changes.sum() < len(changes):
            continue
        in_stretches = 1 + np.count_nonzero(np.diff(column)) == len(np.unique(column))
        if in_stretches or (role == "state 0" and _is_alphabetical(rows, moves, order)):
            raise Error(
                f"The rows of {rows.name} are sorted by the column {rows.titles[role]!r}, and "
                f"nothing shows their order in time. {ADD_STEPS}"
            )
    if _is_scattered(order) and np.ptp(moves.state) and persistence(moves, order).weak:
        raise Error(
            f"The rows of {rows.name} seem to be shuffled: its episodes are mixed, and no row's "
            f"state bears on the next. {ADD_STEPS}"
        )


def _is_alphabetical(rows: Rows, moves: Moves, order: Order) -> bool:
    """Whether each episode's states are words in that order. Grades and numbers can be so."""
    words = rows.frame["state 0"][order.rows].cast(pl.String).str.to_lowercase()
    names = words.unique()
    if len(names) < 3 or not names.str.contains(r"^\p{L}{3,}$").all():
        return False
    rising = (words[1:] >= words[:-1]).to_numpy()[order.linked].all()
    return bool(rising) and direction_of(moves, order) <= 0


def _is_scattered(order: Order) -> bool:
    """Whether episodes neither stand together nor take turns in one order."""
    assert order.episode is not None
    episode = np.empty_like(order.episode, np.int64)
    episode[order.rows] = order.episode
    moves = np.diff(episode)
    return bool(order.linked.sum() >= 100 and min(np.mean(moves > 0), np.mean(moves < 0)) > 0.4)
