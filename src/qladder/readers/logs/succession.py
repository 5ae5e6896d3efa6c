"""The order of a log that names no next states.

The order then makes the transitions, so a doubt about it is a refusal.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import polars as pl

from qladder.model.arrays import Floats, Ints
from qladder.readers.logs.sequence import (
    STATE_AFTER,
    Moves,
    Order,
    arranged,
    direction_of,
    persistence,
    reaction,
    same_episode,
    sorted_rows,
    ties,
)
from qladder.readers.logs.times import (
    Times,
    holds_clock,
    holds_dates,
    is_numbered,
    skips,
    time_of_day,
    times,
)
from qladder.readers.tables import contents
from qladder.readers.tables.columns import set_aside
from qladder.readers.tables.rows import Rows
from qladder.runtime.errors import Error


def titled_times(rows: Rows, role: str, episode: Ints) -> Times:
    """From the column whose title says that it gives the order, with any column of clock times."""
    time = times(rows, role)
    if role == "step" and not time.dated:
        order = sorted_rows(episode, time.ticks)
        twice = (np.diff(time.ticks[order]) == 0) & same_episode(episode[order], len(episode))
        if twice.any():
            row = int(np.arange(len(episode))[order][np.argmax(twice) + 1])
            remedy = (
                "Its episode has that step already. Drop or renumber one. If it takes a further "
                "column to tell episodes apart, name both: columns={'episode': ['site', 'id']}."
            )
            raise rows.refuse(row, role, remedy)
    return _with_clock(rows, time, episode)


def _with_clock(rows: Rows, time: Times, episode: Ints) -> Times:
    """Plain dates with the time of day from a column of its own, if they tie without it."""
    clocks = [column for column in rows.others if holds_clock(column)] if time.dated else []
    if len(clocks) != 1 or (time.ticks % 1).any() or not ties(time, episode):
        return time
    return time._replace(ticks=time.ticks + time_of_day(clocks[0]), clock=clocks[0].name)


def unused_times(rows: Rows) -> Iterator[tuple[pl.Series, Times | Error]]:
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


def order_by_time(rows: Rows, moves: Moves, episode: Ints, role: str | None) -> Order:
    order = _likeliest_order(rows, moves, episode, role)
    if direction_of(moves, order) < 0:
        by = "" if order.time is None else f", going by the column {order.time.title!r}"
        raise Error(
            f"The rows of {rows.name} seem to run newest first{by}: each action bears on the state "
            "in the row before it, and not on that after. Number them from the oldest, in a step "
            f"column, or add a column of next states. {STATE_AFTER}"
        )
    return order


def _likeliest_order(rows: Rows, moves: Moves, episode: Ints, role: str | None) -> Order:
    standing = arranged(moves, episode, None)
    titled = None if role is None else titled_times(rows, role, episode)
    if role is not None and titled is not None and not ties(titled, episode):
        order = arranged(moves, episode, titled)
        if role not in rows.chosen and _is_a_reading(moves, titled, standing, order):
            doubt = "would put the rows in another order, though they follow each other as they are"
            raise rows.refuse_unused(titled.title, doubt, "step")
        _check_no_coarser(rows, order)
        return order
    found = list(unused_times(rows))
    others = [time for _, time in found if isinstance(time, Times) and _trend(time, standing).any()]
    others = [time for time in others if not _is_running_total(moves, time, standing)]
    if titled is None or not _trend(titled, standing).any():
        titled = None
        for column, error in found:
            if isinstance(error, Error) and _changes(column, standing):
                why = str(error).removesuffix(f". {set_aside(column.name)}").removesuffix(".")
                doubt = f"holds dates, which may give the rows' order. {why}"
                raise rows.refuse_unused(column.name, doubt, "step")
    dates = [_with_clock(rows, time, episode) for time in others if time.dated]
    date = titled or min(dates, key=lambda time: ties(time, episode), default=None)
    if date is None:
        return _by_counts(rows, moves, episode, standing, others)
    if titled is None:
        rising = {
            (trend > 0).any() for time in dates if _is_steady(trend := _trend(time, standing))
        }
        if len(rising) > 1 or not _is_steady(_trend(date, standing)):
            raise rows.refuse_unused(date.title, "holds dates, which may give the order", "step")
    if not ties(date, episode):
        return arranged(moves, episode, date)
    return _by_tied_dates(rows, moves, episode, date, others, titled is not None)


def _check_no_coarser(rows: Rows, order: Order) -> None:
    """Refuse weeks that skip just where another count, such as their year, goes back."""
    if order.time is None or order.time.dated or not order.lost.any():
        return
    for column, time in unused_times(rows):
        trend = _trend(time, order) if isinstance(time, Times) else np.zeros(0)
        if trend.any() and (trend <= 0).all() and order.lost[order.linked][trend < 0].all():
            raise _not_alone(rows, column.name, f"falls just where {order.time.title!r} skips")


def _not_alone(rows: Rows, title: str, doubt: str) -> Error:
    return Error(
        f"The column {title!r} of {rows.name} {doubt}, but does not order the rows alone. Name "
        "all that do, coarsest first: columns={'step': ['year', 'week']} (--column step=year "
        f"--column step=week). {set_aside(title)}"
    )


def _is_running_total(moves: Moves, time: Times, standing: Order) -> bool:
    """Whether it adds up rewards that vary, up to each row or the one before."""
    change, paid = np.abs(_trend(time, standing)), np.abs(moves.reward[standing.rows])
    shifts = (part[standing.linked] for part in (paid[1:], paid[:-1]))
    # Totals are rounded to cents, so changes that vary by little more would match any small reward.
    varies = not time.dated and np.ptp(change) > 0.1
    return bool(varies) and any(np.allclose(change, part, atol=0.011) for part in shifts)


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
    return uneven and persistence(moves, standing).strong and direction_of(moves, order) <= 0


def _by_tied_dates(
    rows: Rows, moves: Moves, episode: Ints, date: Times, others: list[Times], titled: bool
) -> Order:
    """By a finer column that agrees with the dates, or else as the rows stand."""
    by_date = arranged(moves, episode, date)
    assert by_date.time is not None
    for finer in (time for time in others if not ties(time, episode)):
        agrees = np.array_equal(date.ticks[sorted_rows(episode, finer.ticks)], by_date.time.ticks)
        if agrees and not _is_row_number(finer):
            return _checked_count(rows, arranged(moves, episode, finer))
    standing, tied = arranged(moves, episode, None), np.diff(by_date.time.ticks) == 0
    days = by_date._replace(episode=np.append(0, np.cumsum(~(tied & by_date.linked))))
    backward, forward = (reaction(moves, days, step) for step in (-1, 1))
    unclear = backward.strong and 3 * backward.statistic > forward.statistic
    same = [np.diff(column[by_date.rows])[days.linked] == 0 for column in moves[:2]]
    row = by_date.row(int(np.argmax(days.linked)) + 1)
    if np.all(same):
        raise Error(
            f"At {rows.where(row)}, the time in {date.title!r}, the state and the action all "
            "repeat another row's. Drop the repeats, or number the rows in a step column."
        )
    if unclear or (_trend(date, standing) < 0).any():
        raise Error(
            f"At {rows.where(row)}, column {date.title!r} repeats a time of its episode, and "
            "nothing shows which row came first. Add a column of steps, or of next states."
        )
    for time in others:
        disagrees = _counts_down(time, days) or _is_shuffled_count(time, days)
        if disagrees and direction_of(moves, days) <= 0:
            doubt = f"may give the order of the rows that share a {date.title!r}"
            raise rows.refuse_unused(time.title, doubt, "step")
    # A date that nobody named, and that many rows share, may be that of a last repair.
    return by_date if titled or 10 * tied[by_date.linked].mean() < 1 else standing


def _by_counts(
    rows: Rows, moves: Moves, episode: Ints, standing: Order, others: list[Times]
) -> Order:
    direction = direction_of(moves, standing)
    for time in others:
        if direction <= 0 and _counts_down(time, standing):
            if direction < 0 and (_trend(time, standing) < 0).all():
                return _checked_count(rows, arranged(moves, episode, time))
            doubt = "counts down, as if the newest came first"
            if not (_trend(time, standing) < 0).all():
                raise _not_alone(rows, time.title, doubt)
            raise rows.refuse_unused(time.title, doubt, "step")
        shuffled = direction <= 0 and _is_shuffled_count(time, standing)
        if shuffled or _is_better_count(moves, episode, time, standing):
            raise rows.refuse_unused(time.title, "may be a count of the steps", "step")
    if direction == 0:
        _check_not_shuffled(rows, moves, episode, standing, others)
    rising = [t for t in others if (_trend(t, standing) > 0).all() and not _is_row_number(t)]
    orders = [arranged(moves, episode, time) for time in rising]
    if counts := [o for o in orders if o.time and skips(o.time, o.linked) is not None]:
        return _checked_count(rows, min(counts, key=lambda o: o.lost.sum()))
    return standing


def _check_not_shuffled(
    rows: Rows, moves: Moves, episode: Ints, standing: Order, others: list[Times]
) -> None:
    """For rows in which the actions' effects show no direction."""
    draws = np.random.default_rng(0).random(len(episode))
    chance = persistence(moves, standing._replace(rows=sorted_rows(episode, draws)))
    shuffled = not persistence(moves, standing).exceeds(chance)
    for time in others:
        if 2 * ties(time, episode) < standing.linked.sum():
            order = arranged(moves, episode, time)
            if direction_of(moves, order) or (
                shuffled and persistence(moves, order).exceeds(chance)
            ):
                doubt = "may give the order, for the rows follow each other better by it"
                raise rows.refuse_unused(time.title, doubt, "step")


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
    return bool(0.2 < np.mean(_trend(time, order) > 0) < 0.8) and _keeps_period(time, order)


def _is_better_count(moves: Moves, episode: Ints, time: Times, standing: Order) -> bool:
    """Whether the rows are only partly in its order, as when Week 10 is sorted before Week 2."""
    if _is_steady(_trend(time, standing)) or not _keeps_period(time, standing):
        return False
    by_it = persistence(moves, arranged(moves, episode, time))
    return by_it.statistic > persistence(moves, standing).statistic + 30


def _keeps_period(time: Times, order: Order) -> bool:
    if order.episode is None or not _trend(time, order).all() or (time.ticks % 1).any():
        return False
    time = time._replace(ticks=time.ticks[order.rows])
    ticks = time.ticks[sorted_rows(order.episode, time.ticks)]
    return (
        not ties(time, order.episode)
        and skips(time._replace(ticks=ticks), order.linked) is not None
    )
