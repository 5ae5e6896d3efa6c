"""Refusing a log that may be a model or a tally, and finding or checking its next states.

A log's other unused columns cannot change its transitions, and are left alone.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from qladder.model.arrays import Bools, Ints
from qladder.readers.logs.dependence import MAX_TEST_ROWS, dependence
from qladder.readers.logs.names import NameColumns
from qladder.readers.logs.steps import STATE_AFTER, Order
from qladder.readers.tables import contents
from qladder.readers.tables.columns import ignore_hint, role_option
from qladder.readers.tables.contents import group_ids
from qladder.readers.tables.rows import Rows
from qladder.runtime.errors import Error

_EARLIER = {"prev", "previous", "prior", "last", "old", "before", "lag"}
_TALLIES = {"count", "counts", "n", "freq", "frequency", "weight", "times"}


def check_next_states(rows: Rows, order: Order, next_state: Ints, ends: Bools) -> None:
    """Refuse a table with next states if it is no log, or if they cannot be what followed."""
    if "episode" not in rows and len(rows) <= 10**7:
        _check_is_log(rows, order, next_state)
    if order.episode is not None:
        _check_recur(rows, order, next_state, ends)
    if "episode" in rows:
        _check_not_shifted(rows, order, next_state)


def _check_is_log(rows: Rows, order: Order, next_state: Ints) -> None:
    """Refuse a model, or a tally of transitions: read as a log, each row would count once."""
    titled = "probability" in rows and "probability" not in rows.chosen
    columns = [rows.frame["probability"].alias(rows.titles["probability"])] if titled else []
    numeric = [c for c in (*columns, *rows.unused) if contents.holds_numbers(c)]
    if not numeric:
        return
    pair = group_ids(order.table.state, order.table.action)
    shared = np.mean(np.bincount(pair)[pair] > 1)
    unordered = shared >= 0.25 and not order.known
    tally = unordered and _never_repeats(rows, group_ids(pair, next_state))
    for column in numeric if shared else ():
        values = contents.as_numbers(rows, column)
        if values is None or not (values >= 0).all():
            continue
        if contents.sums_to_one(values, pair):
            raise Error(
                f"The column {column.name!r} of {rows.name} adds up to 1 for each state and "
                "action, so this is a model and no log. Read it with from_table or qladder solve"
                + ("." if titled else f", and {role_option('probability', column.name)}.")
            )
        weighs = values.all() and np.ptp(values) and not contents.is_identifier(rows, column)
        called_so = unordered and _TALLIES.issuperset(contents.words_of(column.name) or [""])
        if (tally or called_so) and weighs and not any(column is own for own in columns):
            raise Error(
                f"The rows of {rows.name} hardly repeat and do not follow each other, so the "
                f"column {column.name!r} may say how often each happens. A log has a row for each "
                "step: repeat the rows, or make probabilities of it for from_table. "
                + ignore_hint(column.name)
            )


def _never_repeats(rows: Rows, transition: Ints) -> bool:
    """Whether each transition comes about once: in all, or for each value of some column."""
    groups = (contents.as_codes(c) for c in rows.unused if 4 * c.n_unique() <= len(rows))
    return bool(transition.max() + 1 >= 0.9 * len(rows)) or any(
        group_ids(transition, group).max() + 1 == len(rows) for group in groups
    )


def _check_recur(rows: Rows, order: Order, next_state: Ints, ends: Bools) -> None:
    """Refuse next states that are never a row's state, although their episodes go on."""
    some = np.arange(len(rows))[order.rows][:-1][order.linked][:MAX_TEST_ROWS]
    some = some[~ends[some] & (next_state[some] >= 0)]
    if len(some) >= 5 and not np.isin(next_state[some], order.table.state[:MAX_TEST_ROWS]).any():
        advice = "No row's state is among those. Name the next states as the states are named."
        title = rows.titles["next_state 0"]
        raise rows.refuse(int(some[0]), "next_state 0", f"{advice} {ignore_hint(title)}")


def _check_not_shifted(rows: Rows, order: Order, next_state: Ints) -> None:
    """Refuse next states that were taken from the row below, even where that is another episode's.

    One long record that was cut into episodes has those too, but there they are like the rest.
    """
    steps, last = order.table, order.last_rows()[0]
    last = last[~steps.ended[last] & (last + 1 < len(rows))]
    if len(last) < 5 or (next_state[last] != steps.state[last + 1]).any():
        return
    kept = np.flatnonzero(~steps.ended)[:MAX_TEST_ROWS]
    pair = group_ids(steps.state[kept], steps.action[kept])
    if dependence(np.isin(kept, last).astype(int), next_state[kept], pair).strong:
        advice = "That is the next episode's first state, as on all last rows. Leave those blank."
        raise rows.refuse(int(last[0]), "next_state 0", advice)


def with_next_states(rows: Rows, parts: Sequence[NameColumns], order: Order) -> Rows | None:
    """The table with its next states, if an unused column is found for each part of the state."""
    columns = [_next_state_column(rows, part, order) for part in parts]
    for i, column in enumerate(columns):
        if column is None:
            return None
        rows = rows.with_role(f"next_state {i}", column)
    return rows


def _next_state_column(rows: Rows, part: NameColumns, order: Order) -> pl.Series | None:
    """The unused column that is seen to hold the next row's state. One that may is refused."""
    state, linked = part.codes[0][order.rows], order.linked & ~order.gaps
    for column in rows.unused:
        is_time = order.time is not None and column.name == order.time.title
        found = None if is_time else contents.as_positions(column, part.names)
        if found is None or not _holds_the_states(part, named := found[order.rows], order):
            continue
        pairs = (named[:-1], state[1:]), (named[1:], state[:-1]), (named[:-1], state[:-1])
        # The shares of rows in which it holds the next row's state, the last row's and its own.
        ahead, behind, same = ((a == b)[linked].mean() if linked.any() else 0 for a, b in pairs)
        earlier = not _EARLIER.isdisjoint(contents.words_of(column.name))
        if same == 1:
            continue
        if behind > 0.98 > ahead and (earlier or order.time is not None):
            # A mere reminder of the last state is blank where an episode starts.
            if (named[np.append(True, ~order.linked)] < 0).all() or order.direction > 0:
                continue
            doubt = f"holds the state of the row before. {STATE_AFTER.removesuffix('.')}"
            raise rows.refuse_column(column.name, doubt)
        if ahead > 0.98 and not earlier:
            return column
        if order.time is None or not linked.any() or ahead > max(behind, same) + 0.1:
            raise rows.refuse_column(column.name, "holds states, perhaps the next", "next_state")
    return None


def _holds_the_states(part: NameColumns, named: Ints, order: Order) -> bool:
    """Whether a column's values are mostly its episodes' states. Numbers may be by chance."""
    if isinstance(part.names[0], str):
        return True
    assert order.episode is not None
    both = np.concatenate([part.codes[0][order.rows], named])
    cell = group_ids(np.tile(order.episode, 2), both).reshape(2, -1)
    shared = np.minimum(*(np.bincount(half, minlength=cell.max() + 1) for half in cell)).sum()
    return bool(shared >= 0.8 * max(1, order.linked.sum()) and np.ptp(named) > 0)
