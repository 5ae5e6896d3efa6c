"""Refusing a log if an unused column could be its next state or a model's probability.

Most of a log's other fields could not, and they are left alone.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from qladder.model.arrays import Bools, Ints
from qladder.readers.logs.dependence import MOST_ROWS, dependence
from qladder.readers.logs.names import Named
from qladder.readers.logs.sequence import STATE_AFTER, Moves, Order, direction_of
from qladder.readers.tables import contents
from qladder.readers.tables.columns import choice, set_aside
from qladder.readers.tables.rows import Rows
from qladder.runtime.errors import Error

_EARLIER = {"prev", "previous", "prior", "last", "old", "before", "lag"}
_TALLIES = {"count", "counts", "n", "freq", "frequency", "weight", "times"}


def check_is_log(rows: Rows, moves: Moves, order: Order) -> None:
    """Refuse a model, or a tally of transitions: read as a log, each row would count once."""
    if moves.next_state is None or "episode" in rows or len(rows) > 10**7:
        return
    titled = "probability" in rows and "probability" not in rows.chosen
    columns = [rows.frame["probability"].alias(rows.titles["probability"])] if titled else []
    numeric = [c for c in (*columns, *rows.others) if contents.holds_numbers(c)]
    if not numeric:
        return
    pair = contents.codes(moves.state, moves.action)
    shared = np.mean(np.bincount(pair)[pair] > 1)
    unordered = shared >= 0.25 and not order.known
    tally = unordered and _never_repeats(rows, contents.codes(pair, moves.next_state))
    for column in numeric if shared else ():
        values = contents.as_numbers(rows, column)
        if values is None or not (values >= 0).all():
            continue
        if contents.adds_up(values, pair):
            raise Error(
                f"The column {column.name!r} of {rows.name} adds up to 1 for each state and "
                "action, so this is a model and no log. Read it with from_table or qladder solve"
                + ("." if titled else f", and {choice('probability', column.name)}.")
            )
        weighs = values.all() and np.ptp(values) and not contents.is_label(rows, column)
        called_so = unordered and _TALLIES.issuperset(contents.words_of(column.name) or [""])
        if (tally or called_so) and weighs and not any(column is own for own in columns):
            raise Error(
                f"The rows of {rows.name} hardly repeat and do not follow each other, so the "
                f"column {column.name!r} may say how often each happens. A log has a row for each "
                "step: repeat the rows, or make probabilities of it for from_table. "
                + set_aside(column.name)
            )


def _never_repeats(rows: Rows, transition: Ints) -> bool:
    """Whether each transition comes about once: in all, or for each value of some column."""
    groups = (contents.as_codes(c) for c in rows.others if 4 * c.n_unique() <= len(rows))
    return bool(transition.max() + 1 >= 0.9 * len(rows)) or any(
        contents.codes(transition, group).max() + 1 == len(rows) for group in groups
    )


def check_leads_on(rows: Rows, moves: Moves, order: Order, ends: Bools) -> None:
    """Refuse next states that are never a row's state, although their episodes go on."""
    if moves.next_state is None or order.episode is None:
        return
    some = np.arange(len(rows))[order.rows][:-1][order.linked][:MOST_ROWS]
    some = some[~ends[some] & (moves.next_state[some] >= 0)]
    if len(some) >= 5 and not np.isin(moves.next_state[some], moves.state[:MOST_ROWS]).any():
        advice = "No row's state is among those. Name the next states as the states are named."
        title = rows.titles["next_state 0"]
        raise rows.refuse(int(some[0]), "next_state 0", f"{advice} {set_aside(title)}")


def check_shifted(rows: Rows, moves: Moves, order: Order) -> None:
    """Refuse next states that were taken from the row below, even where that is another episode's.

    One long record that was cut into episodes has those too, but there they are like the rest.
    """
    if moves.next_state is None or "episode" not in rows or order.episode is None:
        return
    last = order.last_rows()[0]
    last = last[~moves.ended[last] & (last + 1 < len(rows))]
    if len(last) < 5 or (moves.next_state[last] != moves.state[last + 1]).any():
        return
    is_last, kept = np.isin(np.arange(len(rows)), last), np.flatnonzero(~moves.ended)[:MOST_ROWS]
    pair = contents.codes(moves.state[kept], moves.action[kept])
    if dependence(is_last[kept].astype(int), moves.next_state[kept], pair).strong:
        advice = "That is the next episode's first state, as on all last rows. Leave those blank."
        raise rows.refuse(int(last[0]), "next_state 0", advice)


def with_next_states(rows: Rows, parts: Sequence[Named], moves: Moves, order: Order) -> Rows | None:
    """The table with its next states, if an unused column is found for each part of the state."""
    columns = [_next_state_column(rows, part, moves, order) for part in parts]
    for i, column in enumerate(columns):
        if column is None:
            return None
        rows = rows.with_role(f"next_state {i}", column)
    return rows


def _next_state_column(rows: Rows, part: Named, moves: Moves, order: Order) -> pl.Series | None:
    """The unused column that is seen to hold the next row's state. One that may is refused."""
    state, linked = part.codes[0][order.rows], order.linked & ~order.lost
    for column in rows.others:
        is_time = order.time is not None and column.name == order.time.title
        found = None if is_time else contents.as_positions(column, part.names)
        if found is None or not _holds_the_states(part, found[order.rows], order):
            continue
        named = found[order.rows]
        pairs = (named[:-1], state[1:]), (named[1:], state[:-1]), (named[:-1], state[:-1])
        ahead, behind, same = (
            (np.mean(a[linked] == b[linked]) for a, b in pairs) if linked.any() else (0, 0, 0)
        )
        earlier = not _EARLIER.isdisjoint(contents.words_of(column.name))
        if same == 1:
            continue
        if behind > 0.98 > ahead and (earlier or order.time is not None):
            # A mere reminder of the last state is blank where an episode starts.
            if (named[np.append(True, ~order.linked)] < 0).all() or direction_of(moves, order) > 0:
                continue
            raise Error(
                f"The column {column.name!r} of {rows.name} holds the state of the row before. "
                f"{STATE_AFTER} {set_aside(column.name)}"
            )
        if ahead > 0.98 and not earlier:
            return column
        if order.time is None or not linked.any() or ahead > max(behind, same) + 0.1:
            raise rows.refuse_unused(column.name, "holds states, perhaps the next", "next_state")
    return None


def _holds_the_states(part: Named, named: Ints, order: Order) -> bool:
    """Small numbers may be states by chance. The next states are an episode's own, but for one."""
    if isinstance(part.names[0], str):
        return True
    assert order.episode is not None
    both = np.concatenate([part.codes[0][order.rows], named])
    cell = contents.codes(np.tile(order.episode, 2), both).reshape(2, -1)
    shared = np.minimum(*(np.bincount(half, minlength=cell.max() + 1) for half in cell)).sum()
    return bool(shared >= 0.8 * max(1, order.linked.sum()) and np.ptp(named) > 0)
