"""Choosing the order of a log that names no next states.

The order then makes the transitions, so any doubt about it is a refusal. Throughout, `as_given` is
the order in which each episode's rows stand, and `others` are unused columns that could be times.
"""

from dataclasses import replace

import numpy as np

from qladder.model.arrays import Floats, Ints
from qladder.readers.logs.steps import STATE_AFTER, LogSteps, Order, sort_steps
from qladder.readers.logs.times import Times, sorted_rows, titled_times, unused_times, with_clock
from qladder.readers.tables import contents
from qladder.readers.tables.columns import ignore_hint
from qladder.readers.tables.rows import Rows
from qladder.runtime.errors import Error


def order_by_time(rows: Rows, steps: LogSteps, role: str | None) -> Order:
    """The order by the column with `role`, or by an unused one, or else as the rows stand."""
    order = _likeliest_order(rows, sort_steps(steps), role)
    if order.direction < 0:
        by = "" if order.time is None else f", going by the column {order.time.title!r}"
        raise Error(
            f"The rows of {rows.name} seem to run newest first{by}: each action bears on the state "
            "in the row before it, and not on that after. Number them from the oldest, in a step "
            f"column, or add a column of next states. {STATE_AFTER}"
        )
    return order


def _likeliest_order(rows: Rows, as_given: Order, role: str | None) -> Order:
    episode = as_given.table.episode
    titled = titled_times(rows, role, episode) if role else None
    if titled and not titled.ties(episode).size:
        order = as_given.by(titled)
        if role not in rows.chosen and _is_measurement(titled, as_given, order):
            doubt = "would put the rows in another order, though they follow each other as they are"
            raise rows.refuse_column(titled.title, doubt, "step")
        _check_no_coarser(rows, order)
        return order
    found = list(unused_times(rows))
    others = [time for _, time in found if isinstance(time, Times) and _trend(time, as_given).any()]
    others = [time for time in others if not _is_running_total(time, as_given)]
    if titled and _trend(titled, as_given).any():
        return _by_tied_dates(rows, as_given, titled, others, titled=True)
    for column, error in found:
        if isinstance(error, Error) and _changes(contents.as_codes(column), as_given).any():
            why = str(error).removesuffix(f". {ignore_hint(column.name)}").removesuffix(".")
            doubt = f"holds dates, which may give the rows' order. {why}"
            raise rows.refuse_column(column.name, doubt, "step")
    dates = [with_clock(rows, time, episode) for time in others if time.dated]
    if not dates:
        return _by_counts(rows, as_given, others)
    date = min(dates, key=lambda time: time.ties(episode).size)
    rising = {(trend > 0).any() for time in dates if _is_monotonic(trend := _trend(time, as_given))}
    if len(rising) > 1 or not _is_monotonic(_trend(date, as_given)):
        raise rows.refuse_column(date.title, "holds dates, which may give the order", "step")
    if date.ties(episode).size:
        return _by_tied_dates(rows, as_given, date, others, titled=False)
    return as_given.by(date)


def _by_tied_dates(
    rows: Rows, as_given: Order, date: Times, others: list[Times], titled: bool
) -> Order:
    """The order by a finer column that agrees with the dates, or else as the rows stand."""
    by_date, episode = as_given.by(date), as_given.table.episode
    dates = date.values[by_date.rows]
    for finer in (time for time in others if not time.ties(episode).size):
        agrees = np.array_equal(date.values[sorted_rows(episode, finer.values)], dates)
        if agrees and not _is_row_number(finer):
            return _without_gaps(rows, as_given.by(finer))
    # The rows that share a date are tested as if they were an episode.
    tied = np.diff(dates) == 0
    days = replace(by_date, episode=np.append(0, np.cumsum(~(tied & by_date.linked))))
    place, steps = rows.where(by_date.row(np.argmax(days.linked) + 1)), as_given.table
    if not (_changes(steps.state, days).any() or _changes(steps.action, days).any()):
        raise Error(
            f"At {place}, the time in {date.title!r}, the state and the action all "
            "repeat another row's. Drop the repeats, or number the rows in a step column."
        )
    backward, forward = days.action_effect(-1), days.action_effect(1)
    unclear = backward.strong and 3 * backward.statistic > forward.statistic
    if unclear or (_trend(date, as_given) < 0).any():
        raise Error(
            f"At {place}, column {date.title!r} repeats a time of its episode, and "
            "nothing shows which row came first. Add a column of steps, or of next states."
        )
    for time in others:
        disagrees = _counts_down(time, days) or _is_shuffled_count(time, days)
        if disagrees and days.direction <= 0:
            doubt = f"may give the order of the rows that share a {date.title!r}"
            raise rows.refuse_column(time.title, doubt, "step")
    # A date that nobody named, and that many rows share, may be that of a last repair.
    return by_date if titled or 10 * tied[by_date.linked].mean() < 1 else as_given


def _by_counts(rows: Rows, as_given: Order, others: list[Times]) -> Order:
    """The order by an unused column that counts the steps, or else as the rows stand."""
    direction = as_given.direction
    for time in others:
        if direction <= 0 and _counts_down(time, as_given):
            doubt = "counts down, as if the newest came first"
            if not (_trend(time, as_given) < 0).all():
                raise _needs_several(rows, time.title, doubt)
            if direction == 0:
                raise rows.refuse_column(time.title, doubt, "step")
            return _without_gaps(rows, as_given.by(time))
        shuffled = direction <= 0 and _is_shuffled_count(time, as_given)
        if shuffled or _is_better_count(time, as_given):
            raise rows.refuse_column(time.title, "may be a count of the steps", "step")
    if direction == 0:
        _check_no_better_order(rows, as_given, others)
    rising = (t for t in others if (_trend(t, as_given) > 0).all() and not _is_row_number(t))
    if counts := [order for order in map(as_given.by, rising) if _has_period(order)]:
        return _without_gaps(rows, min(counts, key=lambda order: order.gaps.sum()))
    return as_given


def _check_no_better_order(rows: Rows, as_given: Order, others: list[Times]) -> None:
    """Where the rows show no direction of time, refuse a column by which they follow better."""
    episode, draws = as_given.table.episode, np.random.default_rng(0).random(len(rows))
    by_chance = replace(as_given, rows=sorted_rows(episode, draws)).persistence()
    shuffled = not as_given.persistence().exceeds(by_chance)
    for time in others:
        if 2 * time.ties(episode).size < as_given.linked.sum():
            order = as_given.by(time)
            if order.direction or (shuffled and order.persistence().exceeds(by_chance)):
                doubt = "may give the order, for the rows follow each other better by it"
                raise rows.refuse_column(time.title, doubt, "step")


def _check_no_coarser(rows: Rows, order: Order) -> None:
    """Refuse weeks that skip just where another count, such as their year, goes back."""
    if order.time is None or order.time.dated or not order.gaps.any():
        return
    for column, time in unused_times(rows):
        trend = _trend(time, order) if isinstance(time, Times) else np.zeros(0)
        if trend.any() and (trend <= 0).all() and order.gaps[order.linked][trend < 0].all():
            raise _needs_several(rows, column.name, f"falls just where {order.time.title!r} skips")


def _needs_several(rows: Rows, title: str, doubt: str) -> Error:
    return rows.refuse_column(
        title,
        f"{doubt}, but does not order the rows alone. Name all that do, coarsest first: "
        "columns={'step': ['year', 'week']} (--column step=year --column step=week)",
    )


def _without_gaps(rows: Rows, order: Order) -> Order:
    """Refuse an unused count that skips. Only a title could show that it counts the steps."""
    if order.time and not order.time.dated and order.gaps.any():
        place = rows.where(order.row(np.argmax(order.gaps) + 1))
        doubt = f"skips at {place}. If it counts the steps, rows are missing there"
        raise rows.refuse_column(order.time.title, doubt, "step")
    return order


def _changes(values: Ints | Floats, order: Order) -> Floats:
    """A column's differences from each step to the next of its episode."""
    return np.asarray(np.diff(values[order.rows])[order.linked])


def _trend(time: Times, order: Order) -> Floats:
    return _changes(time.values, order)


def _is_monotonic(trend: Floats) -> bool:
    return bool((trend >= 0).all() or (trend <= 0).all())


def _is_row_number(time: Times) -> bool:
    return bool((np.diff(time.values) == 1).all())


def _has_period(order: Order) -> bool:
    return order.time is not None and order.time.gaps(order.linked) is not None


def _is_running_total(time: Times, as_given: Order) -> bool:
    """Whether a column adds up rewards that vary, up to each row or the one before."""
    change, reward = np.abs(_trend(time, as_given)), np.abs(as_given.table.reward[as_given.rows])
    shifts = (part[as_given.linked] for part in (reward[1:], reward[:-1]))
    # Totals are rounded to cents, so changes that vary by little more would match any small reward.
    varies = not time.dated and np.ptp(change) > 0.1
    return bool(varies) and any(np.allclose(change, part, atol=0.011) for part in shifts)


def _is_measurement(time: Times, as_given: Order, order: Order) -> bool:
    """Whether a column of numbers with a title such as t is a temperature, say, and no time."""
    if time.dated or _is_monotonic(_trend(time, as_given)):
        return False
    return not _has_period(order) and as_given.persistence().strong and order.direction <= 0


def _counts_down(time: Times, order: Order) -> bool:
    """Whether a column never rises, or mostly falls by one, as the weeks of several years would."""
    trend = _trend(time, order)
    if len(trend := trend[trend != 0]) < 2 or len(np.unique(time.values)) < 3:
        return False
    return bool((trend < 0).all() or np.mean(trend == -1) >= 0.8)


def _is_shuffled_count(time: Times, order: Order) -> bool:
    """Whether a column goes up and down as the rows stand, but keeps a period once sorted."""
    return bool(0.2 < np.mean(_trend(time, order) > 0) < 0.8) and _is_count(time, order)


def _is_better_count(time: Times, as_given: Order) -> bool:
    """Whether the rows are only partly in a count's order, as when Week 10 sorts before Week 2."""
    if _is_monotonic(_trend(time, as_given)) or not _is_count(time, as_given):
        return False
    return as_given.by(time).persistence().statistic > as_given.persistence().statistic + 30


def _is_count(time: Times, order: Order) -> bool:
    """Whether a column holds whole numbers that, sorted within each episode, keep a period."""
    if not _trend(time, order).all() or (time.values % 1).any():
        return False
    time = time.take(order.rows)
    time = time.take(sorted_rows(order.episode, time.values))
    return not time.ties(order.episode).size and time.gaps(order.linked) is not None
