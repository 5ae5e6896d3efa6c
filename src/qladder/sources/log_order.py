"""Putting a log's rows in episodes and in order of time.

Where rows name their next states, an order is proven by each row leading to the one after it.
Where they do not, the order makes the transitions, so a doubt about it is a refusal.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from qladder.core.arrays import Bools, Floats, Ints
from qladder.core.errors import Error
from qladder.sources import cells, contents
from qladder.sources.dependence import MOST_ROWS, Dependence, dependence
from qladder.sources.rows import Rows
from qladder.sources.times import (
    Times,
    holds_clock,
    holds_dates,
    is_numbered,
    skips,
    time_of_day,
    times,
)

# The share of episodes that may have a break before the order of the rows is in doubt.
BROKEN_SHARE = 0.02
# An order is first tried on about so many rows.
TRIAL_ROWS = 5000
ADD_STEPS = "Put the rows in order of time, or number them in a step column."


class Moves(NamedTuple):
    """Each row's positions, with -1 for a blank, and whether a flag ends its episode."""

    state: Ints
    action: Ints
    next_state: Ints | None
    ended: Bools


class Order(NamedTuple):
    """How the rows follow each other.

    Attributes:
        rows: Their positions in the table, in order; or a slice of all, if they stand so.
        episode: That of each row in order, if the log has episodes.
        lost: Whether any rows are missing after each row but the last.
        late: Whether each row is the first that is left of an episode that began earlier.
        known: Whether it is the order of time, so that it shows where episodes start.
        time: The column that gave it, in order.
    """

    rows: Any
    episode: Ints | None
    lost: Bools
    late: Bools
    known: bool = True
    time: Times | None = None

    @property
    def linked(self) -> Bools:
        """Whether each row but the last is in the same episode as the next."""
        return _linked(self.episode, len(self.late))

    def last_rows(self) -> tuple[Ints, Ints]:
        """The position in the table of each episode's last row, and the episode's length."""
        last = np.flatnonzero(np.append(~self.linked, True))
        return last if isinstance(self.rows, slice) else self.rows[last], np.diff(last, prepend=-1)

    def row(self, step: int) -> int:
        """The position in the table of a row, given its place in the order."""
        return step if isinstance(self.rows, slice) else int(self.rows[step])


def put_in_order(rows: Rows, moves: Moves) -> tuple[Rows, Order]:
    """The order, and the table with any column put to use that was found to give it."""
    episode = _episodes(rows, "episode") if "episode" in rows else None
    role = next((role for role in ("step", "timestamp") if role in rows), None)
    if "timestamp" in rows.chosen and "step" not in rows.chosen:
        role = "timestamp"
    if moves.next_state is not None and moves.next_state.max() >= 0:
        rows, order = _by_links(rows, moves, episode, role)
    elif episode is not None:
        order = _by_time(rows, moves, episode, role)
    else:
        order = _arranged(moves, None, None)._replace(known=False)
    for column in rows.others:
        if order.time is not None and column.name == order.time.title:
            return rows.with_role("step found", column), order
    return rows, order


def _episodes(rows: Rows, role: str) -> Ints:
    labels = rows.frame[role]
    cells.require(rows, role, labels.is_null().to_numpy())
    if not (labels.dtype.is_nested() or labels.dtype == pl.Object):
        number = labels.rle_id().to_numpy()
        if labels.is_sorted() or number[-1] + 1 == labels.n_unique():
            return number
    return cells.names(rows, "episode", role)[1][0]


def _linked(episode: Ints | None, count: int) -> Bools:
    return np.ones(count - 1, bool) if episode is None else episode[1:] == episode[:-1]


def _sorted(episode: Ints | None, ticks: Floats | None) -> Any:
    """The rows by episode and then by time. Ties stay as they stand."""
    keys = [key for key in (ticks, episode) if key is not None]
    if not keys:
        return slice(None)
    rising = np.ones(len(keys[0]) - 1, bool) if ticks is None else ticks[1:] >= ticks[:-1]
    if episode is not None:
        rising = (episode[1:] > episode[:-1]) | (rising & (episode[1:] == episode[:-1]))
    return slice(None) if rising.all() else np.lexsort(keys)


def _arranged(moves: Moves, episode: Ints | None, time: Times | None) -> Order:
    count = len(moves.state)
    rows = _sorted(episode, None if time is None else time.ticks)
    episode = None if episode is None else episode[rows]
    order = Order(rows, episode, np.zeros(count - 1, bool), np.zeros(count, bool))
    if time is None:
        return order
    time, linked = time._replace(ticks=time.ticks[rows]), order.linked
    lost = skips(time, linked)
    if lost is None or not lost.any():
        return order._replace(time=time)
    # An action after which a period is always skipped takes that long. No row is lost there.
    pair = contents.codes(moves.state[rows][:-1], moves.action[rows][:-1])
    tries, gaps = (np.bincount(pair, weights) for weights in (linked, lost))
    elsewhere = (lost.sum() - gaps + 1) / (linked.sum() - tries + 2)
    lost &= ~((gaps == tries) & (elsewhere**tries < 1e-6))[pair]
    # Where many episodes open at the same time, those that open later have lost their starts.
    opens = np.append(True, ~linked)
    period = np.median(np.diff(time.ticks)[linked & ~lost])
    late = opens & (time.ticks > time.ticks.min() + period / 2)
    together = (opens & ~late).sum() >= max(2, opens.sum() * (1 - lost.sum() / linked.sum()) / 2)
    return order._replace(lost=lost, late=late & together & lost.any(), time=time)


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
    titled = None if role is None or episode is None else _titled(rows, role, episode)
    given = _arranged(moves, episode, titled)
    broken, _, starts = _breaks(moves, given)
    if broken <= BROKEN_SHARE * starts:
        return rows, given
    with suppress(Error):
        titled = titled or (times(rows, role) if role else None)
    found = (time for _, time in _clocks(rows) if isinstance(time, Times))
    clocks = [*filter(None, [titled]), None, *found]
    for column, labels in [(None, episode)] if episode is not None else _groupings(rows, titled):
        for time in clocks:
            if _is_proven(moves, labels, time):
                used = rows if column is None else rows.with_role("episode", column)
                return used, _arranged(moves, labels, time)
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
        order = _arranged(part, labels, time and time._replace(ticks=time.ticks[kept]))
        broken, links, starts = _breaks(part, order)
        if broken > BROKEN_SHARE * min(starts, links) or links < max(5, len(part.state) / 8):
            return False
    return True


def _titled(rows: Rows, role: str, episode: Ints) -> Times:
    """From the column whose title says that it gives the order, with any column of clock times."""
    time = times(rows, role)
    if role == "step" and not time.dated:
        order = _sorted(episode, time.ticks)
        twice = (np.diff(time.ticks[order]) == 0) & _linked(episode[order], len(episode))
        if twice.any():
            row = int(np.arange(len(episode))[order][np.argmax(twice) + 1])
            raise rows.refuse(row, role, "Its episode has that step already. Drop or renumber one.")
    return _with_clock(rows, time, episode)


def _with_clock(rows: Rows, time: Times, episode: Ints) -> Times:
    """Plain dates with the time of day from a column of its own, if they tie without it."""
    clocks = [column for column in rows.others if holds_clock(column)] if time.dated else []
    if len(clocks) != 1 or (time.ticks % 1).any() or not _ties(time, episode):
        return time
    return time._replace(ticks=time.ticks + time_of_day(clocks[0]))


def _ties(time: Times, episode: Ints) -> int:
    order = _sorted(episode, time.ticks)
    same = _linked(episode[order], len(episode))
    return int(np.count_nonzero(same & (np.diff(time.ticks[order]) == 0)))


def _clocks(rows: Rows) -> Iterator[tuple[pl.Series, Times | Error]]:
    """The unused columns that could give an order, or why one of dates cannot be read."""
    for column in rows.others:
        dated = holds_dates(column)
        if dated and 2 * contents.as_text(column).count() <= len(column):
            continue  # the date of something that happens now and then
        if dated or contents.holds_numbers(column) or is_numbered(column) or holds_clock(column):
            try:
                yield column, times(rows.with_role("step", column), "step")
            except Error as error:
                if dated:
                    yield column, error


def _by_time(rows: Rows, moves: Moves, episode: Ints, role: str | None) -> Order:
    standing = _arranged(moves, episode, None)
    titled = None if role is None else _titled(rows, role, episode)
    if role is not None and titled is not None and not _ties(titled, episode):
        order = _arranged(moves, episode, titled)
        if role not in rows.chosen and _is_a_reading(moves, titled, standing, order):
            doubt = "would put the rows in another order, though they follow each other as they are"
            raise rows.refuse_unused(titled.title, doubt, "step")
        return order
    found = list(_clocks(rows))
    others = [time for _, time in found if isinstance(time, Times) and _trend(time, standing).any()]
    if titled is None or not _trend(titled, standing).any():
        titled = None
        for column, error in found:
            if isinstance(error, Error) and _changes(column, standing):
                doubt = f"holds dates, which may give the rows' order. {str(error)[:-1]}"
                raise rows.refuse_unused(column.name, doubt, "step")
    dates = [_with_clock(rows, time, episode) for time in others if time.dated]
    date = titled or min(dates, key=lambda time: _ties(time, episode), default=None)
    if date is None:
        return _by_counts(rows, moves, episode, standing, others)
    if titled is None:
        rising = {
            (trend > 0).any() for time in dates if _is_steady(trend := _trend(time, standing))
        }
        if len(rising) > 1 or not _is_steady(_trend(date, standing)):
            raise rows.refuse_unused(date.title, "holds dates, which may give the order", "step")
    if not _ties(date, episode):
        return _arranged(moves, episode, date)
    return _by_tied_dates(rows, moves, episode, date, others, titled is not None)


def _trend(time: Times, standing: Order) -> Floats:
    """The changes from row to row within episodes, as the rows stand."""
    return np.asarray(np.diff(time.ticks[standing.rows])[standing.linked])


def _is_steady(trend: Floats) -> bool:
    return bool((trend >= 0).all() or (trend <= 0).all())


def _changes(column: pl.Series, standing: Order) -> bool:
    return bool(np.diff(contents.as_codes(column)[standing.rows])[standing.linked].any())


def _is_a_reading(moves: Moves, time: Times, standing: Order, order: Order) -> bool:
    """Whether a column of numbers with a title such as t is a temperature, say, and no time."""
    assert order.time is not None
    if time.dated or _is_steady(_trend(time, standing)):
        return False
    uneven = skips(order.time, order.linked) is None
    return uneven and _foretells(moves, standing).strong and _direction(moves, order) <= 0


def _by_tied_dates(
    rows: Rows, moves: Moves, episode: Ints, date: Times, others: list[Times], titled: bool
) -> Order:
    """By a finer column that agrees with the dates, or else as the rows stand."""
    by_date = _arranged(moves, episode, date)
    assert by_date.time is not None
    for finer in (time for time in others if not _ties(time, episode)):
        agrees = np.array_equal(date.ticks[_sorted(episode, finer.ticks)], by_date.time.ticks)
        if agrees and not _is_row_number(finer):
            return _checked_count(rows, _arranged(moves, episode, finer))
    standing, tied = _arranged(moves, episode, None), np.diff(by_date.time.ticks) == 0
    days = by_date._replace(episode=np.append(0, np.cumsum(~(tied & by_date.linked))))
    backward, forward = (_reaction(moves, days, step) for step in (-1, 1))
    if (_trend(date, standing) < 0).any() or (
        backward.strong and 3 * backward.statistic > forward.statistic
    ):
        row = by_date.row(int(np.argmax(tied & by_date.linked)) + 1)
        raise Error(
            f"At {rows.where(row)}, column {date.title!r} repeats a time of its episode, and "
            "nothing shows which row came first. Add a column of steps, or of next states."
        )
    for time in others:
        disagrees = _counts_down(time, days) or _is_shuffled_count(time, days)
        if disagrees and _direction(moves, days) <= 0:
            doubt = f"may give the order of the rows that share a {date.title!r}"
            raise rows.refuse_unused(time.title, doubt, "step")
    # A date that nobody named, and that many rows share, may be that of a last repair.
    return by_date if titled or 10 * tied[by_date.linked].mean() < 1 else standing


def _by_counts(
    rows: Rows, moves: Moves, episode: Ints, standing: Order, others: list[Times]
) -> Order:
    direction = _direction(moves, standing)
    for time in others:
        if direction <= 0 and _counts_down(time, standing):
            if direction < 0 and (_trend(time, standing) < 0).all():
                return _checked_count(rows, _arranged(moves, episode, time))
            raise rows.refuse_unused(time.title, "counts down, as if the newest came first", "step")
        if _is_shuffled_count(time, standing) and direction <= 0:
            raise rows.refuse_unused(time.title, "may be a count of the steps", "step")
    if direction < 0:
        raise Error(
            f"The rows of {rows.name} seem to run newest first: each action bears on the state in "
            f"the row above it, and not on that below. {ADD_STEPS}"
        )
    if _foretells(moves, standing).weak:
        for time in others:
            fine = 2 * _ties(time, episode) < standing.linked.sum()
            if fine and _foretells(moves, _arranged(moves, episode, time)).strong:
                doubt = "may give the order, for no row bears on the next as they stand"
                raise rows.refuse_unused(time.title, doubt, "step")
    rising = [t for t in others if (_trend(t, standing) > 0).all() and not _is_row_number(t)]
    orders = [_arranged(moves, episode, time) for time in rising]
    counts = [o for o in orders if o.time and skips(o.time, o.linked) is not None]
    return _checked_count(rows, min(counts, key=lambda o: o.lost.sum())) if counts else standing


def _checked_count(rows: Rows, order: Order) -> Order:
    """Only a title shows that a count is of steps, and not of something that can jump."""
    if order.time is not None and not order.time.dated and order.lost.any():
        place = rows.where(order.row(int(np.argmax(order.lost)) + 1))
        doubt = f"skips at {place}. If it counts the steps, rows are missing there"
        raise rows.refuse_unused(order.time.title, doubt, "step")
    return order


def _is_row_number(time: Times) -> bool:
    return bool((np.diff(time.ticks) == 1).all())


def _counts_down(time: Times, order: Order) -> bool:
    """Whether it never rises, or mostly falls by one, as the weeks of several years would."""
    trend = _trend(time, order)
    if len(trend := trend[trend != 0]) < 2 or len(np.unique(time.ticks)) < 3:
        return False
    return bool((trend < 0).all() or np.mean(trend == -1) >= 0.8)


def _is_shuffled_count(time: Times, order: Order) -> bool:
    """Whether it goes up and down as the rows stand, but keeps a period once they are sorted."""
    trend = _trend(time, order)
    if order.episode is None or not 0.2 < np.mean(trend > 0) < 0.8 or not trend.all():
        return False
    time = time._replace(ticks=time.ticks[order.rows])
    ticks = time.ticks[_sorted(order.episode, time.ticks)]
    return (
        not _ties(time, order.episode)
        and skips(time._replace(ticks=ticks), order.linked) is not None
    )


def _links(moves: Moves, order: Order) -> tuple[Ints, Ints, Ints]:
    """States and actions in order, and the positions of the rows that have a next."""
    kept = np.arange(len(moves.state))[order.rows][: MOST_ROWS + 1]
    goes_on = order.linked[: len(kept) - 1] & ~moves.ended[kept][:-1]
    return moves.state[kept], moves.action[kept], np.flatnonzero(goes_on)


def _foretells(moves: Moves, order: Order) -> Dependence:
    """How far a row's state bears on that of the next row."""
    state, _, links = _links(moves, order)
    return dependence(state[links], state[links + 1])


def _reaction(moves: Moves, order: Order, step: int) -> Dependence:
    """How far a row's action, given its state, bears on the state `step` rows on."""
    state, action, links = _links(moves, order)
    here = links + (step < 0)
    here = here[action[here] >= 0]
    return dependence(action[here], state[here + step], state[here])


def _direction(moves: Moves, order: Order) -> int:
    """1 if the rows are seen to run forwards, -1 if backwards, and 0 if they do not show it.

    An action can change what comes after it. Given the state, it says nothing of what came before.
    """
    backward, forward = (_reaction(moves, order, step) for step in (-1, 1))
    return (forward.strong and backward.weak) - (backward.strong and forward.weak)
