"""Putting a log's rows in episodes and in order of time.

Where rows name their next states, an order is proven by each row leading to the one after it.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import polars as pl

from qladder.model.arrays import Ints
from qladder.readers.logs.sequence import Moves, Order, arranged
from qladder.readers.logs.succession import order_by_time, titled_times, unused_times
from qladder.readers.logs.times import Times, times
from qladder.readers.tables import cells, contents
from qladder.readers.tables.rows import Rows
from qladder.runtime.errors import Error

# The share of episodes that may have a break before the order of the rows is in doubt.
BROKEN_SHARE = 0.02
# An order is first tried on about so many rows.
TRIAL_ROWS = 5000


def put_in_order(rows: Rows, moves: Moves) -> tuple[Rows, Order]:
    """The order, and the table with any column put to use that was found to give it."""
    episode = _episodes(rows, "episode") if "episode" in rows else None
    role = next((role for role in ("step", "timestamp") if role in rows), None)
    if "timestamp" in rows.chosen and "step" not in rows.chosen:
        role = "timestamp"
    if moves.next_state is not None and moves.next_state.max() >= 0:
        rows, order = _by_links(rows, moves, episode, role)
    elif episode is not None:
        order = order_by_time(rows, moves, episode, role)
    else:
        order = arranged(moves, None, None)._replace(known=False)
    used = () if order.time is None else (order.time.title, order.time.clock)
    for column in rows.others:
        if column.name in used:
            rows = rows.with_role(f"step from {column.name}", column)
    return rows, order


def _episodes(rows: Rows, role: str) -> Ints:
    labels = rows.frame[role]
    cells.require(rows, role, labels.is_null().to_numpy())
    if not (labels.dtype.is_nested() or labels.dtype == pl.Object):
        number = labels.rle_id().to_numpy()
        if labels.is_sorted() or number[-1] + 1 == labels.n_unique():
            return number
    return cells.names(rows, "episode", role)[1][0]


def _breaks(moves: Moves, order: Order, backwards: bool = False) -> tuple[int, int, int]:
    """How many rows fail to lead to the next, how many were tested, and how many episodes start."""
    assert moves.next_state is not None
    state, after = moves.state[order.rows], moves.next_state[order.rows]
    goes_on = order.linked & ~moves.ended[order.rows][:-1]
    leads, reached = (after[1:], state[:-1]) if backwards else (after[:-1], state[1:])
    tested = goes_on & ~order.lost & (leads >= 0)
    counts = tested & (leads != reached), tested, np.append(True, ~goes_on)
    broken, links, starts = (int(np.count_nonzero(count)) for count in counts)
    return broken, links, starts


def _by_links(
    rows: Rows, moves: Moves, episode: Ints | None, role: str | None
) -> tuple[Rows, Order]:
    titled = None if role is None or episode is None else titled_times(rows, role, episode)
    given = arranged(moves, episode, titled)
    broken, _, starts = _breaks(moves, given)
    if broken <= BROKEN_SHARE * starts:
        return rows, given
    with suppress(Error):
        titled = titled or (times(rows, role) if role else None)
    found = (time for _, time in unused_times(rows) if isinstance(time, Times))
    clocks = [*filter(None, [titled]), None, *found]
    for column, labels in [(None, episode)] if episode is not None else _groupings(rows, titled):
        for time in clocks:
            if _is_proven(moves, labels, time):
                used = rows if column is None else rows.with_role("episode", column)
                return used, arranged(moves, labels, time)
    # Rows that were lost at uneven times leave breaks too, but far fewer than a wrong order does.
    strict = given.time is not None and (np.diff(given.time.ticks)[given.linked] > 0).all()
    return rows, given._replace(known=bool(strict) and 2 * broken < _breaks(moves, given, True)[0])


def _groupings(rows: Rows, time: Times | None) -> Iterator[tuple[pl.Series | None, Ints | None]]:
    """The ways to cut a log that names no episodes: not at all, or by a column, coarsest first."""
    yield None, None
    filled = (column for column in rows.others if not contents.as_text(column).has_nulls())
    for column in sorted(filled, key=pl.Series.n_unique):
        if 2 <= column.n_unique() <= len(rows) / 2:
            yield column, _episodes(rows.with_role("episode", column), "episode")
    if time is not None:  # steps that start again
        yield None, np.append(0, np.cumsum(np.diff(time.ticks) <= 0))


def _is_proven(moves: Moves, episode: Ints | None, time: Times | None) -> bool:
    """Whether the rows lead from one to the next in this order: some of them, and then all."""
    some = np.arange(len(moves.state))
    if episode is not None:
        some = some[episode <= np.searchsorted(np.cumsum(np.bincount(episode)), TRIAL_ROWS)]
    if len(some) > 2 * TRIAL_ROWS:
        early = np.arange(len(some)) if time is None else time.ticks[some]
        some = np.sort(some[np.argpartition(early, TRIAL_ROWS)[:TRIAL_ROWS]])
    for kept in (some, slice(None)):
        part = Moves._make(np.asarray(column)[kept] for column in moves)
        labels = None if episode is None else episode[kept]
        order = arranged(part, labels, time and time._replace(ticks=time.ticks[kept]))
        broken, links, starts = _breaks(part, order)
        if broken > BROKEN_SHARE * min(starts, links) or links < max(5, len(part.state) / 8):
            return False
    return True
