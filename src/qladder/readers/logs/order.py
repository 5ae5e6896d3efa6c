"""Putting a log's rows in episodes and in order of time.

Where rows name their next states, an order is proven by each row leading to the one after it.
Where they do not, `time_order.py` chooses it.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from qladder.model.arrays import Ints
from qladder.readers.logs.steps import ADD_STEPS, LogSteps, Order, sort_steps
from qladder.readers.logs.time_order import order_by_time
from qladder.readers.logs.times import Times, read_times, titled_times, unused_times
from qladder.readers.tables import cells, contents
from qladder.readers.tables.rows import Rows
from qladder.runtime.errors import Error

# The share of episodes that may have a break before the order of the rows is in doubt.
BROKEN_SHARE = 0.02
# An order is first tried on about so many rows.
TRIAL_ROWS = 5000
# With fewer changes from row to row than this, a log may be in a sorted order by chance.
MIN_CHANGES = 10


def put_in_order(rows: Rows, steps: LogSteps) -> tuple[Rows, Order]:
    """The table, with a role for any unused column that was found to order it; and the order."""
    if "episode" in rows:
        steps = steps._replace(episode=_episodes(rows))
    role = next((role for role in ("step", "timestamp") if role in rows), None)
    if "timestamp" in rows.chosen and "step" not in rows.chosen:
        role = "timestamp"
    if steps.next_state is not None and steps.next_state.max() >= 0:
        rows, order = _by_next_states(rows, steps, role)
    elif "episode" in rows:
        order = order_by_time(rows, steps, role)
    else:
        order = replace(sort_steps(steps), known=False)
    for column in rows.unused:
        if order.time and column.name in (order.time.title, order.time.clock):
            rows = rows.with_role(f"step from {column.name}", column)
    return rows, order


def _episodes(rows: Rows) -> Ints:
    """A number for each row's episode, without looking names up if its rows stand together."""
    labels = rows.frame["episode"]
    rows.refuse_any(labels.is_null(), "episode")
    if not (labels.dtype.is_nested() or labels.dtype == pl.Object):
        number = labels.rle_id().to_numpy()
        if labels.is_sorted() or number[-1] + 1 == labels.n_unique():
            return number
    return cells.names(rows, "episode", "episode")[1][0]


def _breaks(order: Order, backwards: bool = False) -> tuple[int, int, int]:
    """How many rows fail to lead to the next, how many were tested, and how many episodes start."""
    state, after = order.steps.state, order.steps.next_state
    assert after is not None
    goes_on = order.linked & ~order.steps.ended[:-1]
    leads, reached = (after[1:], state[:-1]) if backwards else (after[:-1], state[1:])
    tested = goes_on & ~order.gaps & (leads >= 0)
    broken, links, stops = map(np.count_nonzero, (tested & (leads != reached), tested, ~goes_on))
    return int(broken), int(links), int(stops) + 1


def _by_next_states(rows: Rows, steps: LogSteps, role: str | None) -> tuple[Rows, Order]:
    """The order that the titled columns give, unless it has breaks and another is proven."""
    titled = titled_times(rows, role, steps.episode) if role and "episode" in rows else None
    given = sort_steps(steps, titled)
    broken, _, starts = _breaks(given)
    if broken <= BROKEN_SHARE * starts:
        return rows, given
    with suppress(Error):
        titled = titled or (read_times(rows, role) if role else None)
    found = (time for _, time in unused_times(rows) if isinstance(time, Times))
    times = [*filter(None, [titled]), None, *found]
    for table, episode in (
        [(rows, steps.episode)] if "episode" in rows else _groupings(rows, titled)
    ):
        for time in times:
            if order := _proven(steps._replace(episode=episode), time):
                return table, order
    # Rows that were lost at uneven times leave breaks too, but far fewer than a wrong order does.
    strict = given.time is not None and (np.diff(given.time.values)[given.linked] > 0).all()
    return rows, replace(given, known=bool(strict) and 2 * broken < _breaks(given, True)[0])


def _groupings(rows: Rows, time: Times | None) -> Iterator[tuple[Rows, Ints | None]]:
    """The ways to cut a log that names no episodes: not at all, or by a column, coarsest first."""
    yield rows, None
    filled = (column for column in rows.unused if not contents.as_text(column).has_nulls())
    for column in sorted(filled, key=pl.Series.n_unique):
        if 2 <= column.n_unique() <= len(rows) / 2:
            table = rows.with_role("episode", column)
            yield table, _episodes(table)
    if time is not None:  # steps that start again
        yield rows, np.append(0, np.cumsum(np.diff(time.values) <= 0))


def _proven(steps: LogSteps, time: Times | None) -> Order | None:
    """The order by `time`, if each row then leads to the next: first in a sample, then in all."""
    some = np.arange(len(steps.state))
    if (episode := steps.episode) is not None:
        some = some[episode <= np.searchsorted(np.cumsum(np.bincount(episode)), TRIAL_ROWS)]
    if len(some) > 2 * TRIAL_ROWS:
        early = np.arange(len(some)) if time is None else time.values[some]
        some = np.sort(some[np.argpartition(early, TRIAL_ROWS)[:TRIAL_ROWS]])
    for kept in (some, slice(None)):
        order = sort_steps(steps.take(kept), time and time.take(kept))
        broken, links, starts = _breaks(order)
        if broken > BROKEN_SHARE * min(starts, links) or links < max(5, len(order.late) / 8):
            return None
    return order


def check_not_rearranged(rows: Rows, order: Order) -> None:
    """Refuse rows that no column orders, if they are plainly sorted by something, or shuffled."""
    table, amount = order.table, rows.reward_role() or "reward"
    if table.episode is None or order.time is not None:
        return
    for role, column in (
        (amount, table.reward),
        ("state 0", table.state),
        ("action", table.action),
    ):
        changes = np.diff(column[order.rows])[order.linked] != 0
        # An age changes at every step, and may well be what the rows are in order of.
        if not MIN_CHANGES <= changes.sum() < len(changes):
            continue
        in_stretches = 1 + np.count_nonzero(np.diff(column)) == len(np.unique(column))
        if in_stretches or (role == "state 0" and _is_alphabetical(rows, order)):
            raise Error(
                f"The rows of {rows.name} are sorted by the column {rows.titles[role]!r}, and "
                f"nothing shows their order in time. {ADD_STEPS}"
            )
    # Scattered episodes neither stand together nor take turns in one order.
    jumps = np.diff(table.episode.astype(np.int64))
    scattered = order.linked.sum() >= 100 and min(np.mean(jumps > 0), np.mean(jumps < 0)) > 0.4
    if scattered and np.ptp(table.state) and order.persistence().weak:
        raise Error(
            f"The rows of {rows.name} seem to be shuffled: its episodes are mixed, and no row's "
            f"state bears on the next. {ADD_STEPS}"
        )


def _is_alphabetical(rows: Rows, order: Order) -> bool:
    """Whether each episode's states are words in that order. Grades and numbers can be so."""
    words = rows.frame["state 0"][order.rows].cast(pl.String).str.to_lowercase()
    names = words.unique()
    if len(names) < 3 or not names.str.contains(r"^\p{L}{3,}$").all():
        return False
    rising = (words[1:] >= words[:-1]).to_numpy()[order.linked].all()
    return bool(rising) and order.direction <= 0
