"""Refusing a log whose unused column may say where episodes end, or which were only cut off."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import polars as pl

from qladder.model.arrays import Bools
from qladder.readers.logs.sequence import Moves, Order
from qladder.readers.tables import contents
from qladder.readers.tables.columns import set_aside, spelling
from qladder.readers.tables.rows import Rows
from qladder.runtime.errors import Error

# A title never gives a column its role, but these words add to a doubt about its flags.
_ENDING = {"done", "dones", "terminal", "terminals", "terminated", "termination", "terminations"}
_CUT_OFF = {"truncated", "truncation", "truncations", "timeout", "timeouts", "limit", "censored"}


def ends_either_way(rows: Rows) -> bool:
    """Whether the column of endings has a title such as done, which covers being cut off too."""
    return spelling(rows.titles.get("terminated", "terminated")) != "terminated"


def check_flags(rows: Rows, moves: Moves, order: Order, terminated: Bools) -> None:
    """Refuse a column of flags that may end episodes, or say which of them were only cut off.

    Args:
        terminated: The rows, in order, that are known to end an episode.
    """
    if "terminated" in rows and "truncated" in rows:
        return
    either = ends_either_way(rows)
    for column in rows.others:
        words = set(contents.words_of(column.name))
        for flagged, certain in _marks(column):
            flagged = flagged[order.rows]
            if "terminated" not in rows and (flagged & ~terminated).any():
                hinted = certain and not words.isdisjoint(_ENDING)
                may_end = _may_end(moves, order, flagged, certain, hinted)
                if may_end and (hinted or not words & _CUT_OFF):
                    usable = certain and "not" not in words and (hinted or flagged.mean() <= 0.5)
                    raise _may_be_ending(rows, column.name, usable)
                if _marks_short_episodes(order, flagged):
                    raise _may_be_ending(rows, column.name, False)
            second = "terminated" in rows and certain and not words & _CUT_OFF
            if second and _ends_others(order, flagged, terminated):
                raise _may_be_ending(rows, column.name, False)
            among_ends = either and "truncated" not in rows and not (flagged & ~terminated).any()
            if among_ends and (words & _CUT_OFF or _is_on_time(order, flagged, terminated)):
                doubt = "may mark the episodes that were only cut off"
                raise rows.refuse_unused(column.name, doubt, "truncated")


def _may_be_ending(rows: Rows, title: str, usable: bool) -> Error:
    """`usable` is whether the column would serve as it is."""
    doubt = "may mark the rows that end an episode"
    if usable:
        return rows.refuse_unused(title, doubt, "terminated")
    return Error(
        f"The column {title!r} of {rows.name} {doubt}. If so, add a column 'terminated' that is "
        f"true on just those rows. {set_aside(title)}"
    )


def _marks(column: pl.Series) -> Iterator[tuple[Bools, bool]]:
    """The sets of rows that a column marks, and whether it does so with flags and not words."""
    if (flags := contents.as_flags(column)) is not None:
        if flags.any():
            yield flags, True
            if not flags.all():  # as in not_done
                yield ~flags, False
    elif (
        contents.sample(column).n_unique() <= 5
        and (text := contents.as_text(column)).n_unique() <= 6
    ):
        counts = contents.holds_numbers(column) and text.n_unique() > 3
        for word in () if counts else text.drop_nulls().unique().sort():
            yield (text == word).fill_null(False).to_numpy(), False
    elif column.has_nulls():  # as in a date of death
        yield column.is_not_null().to_numpy(), False


def _ends_others(order: Order, flagged: Bools, terminated: Bools) -> bool:
    """Whether they are last rows, of episodes that neither are known to end nor are the longest."""
    if order.episode is None or (flagged & terminated).any() or (flagged[:-1] & order.linked).any():
        return False
    return bool(flagged.sum() >= 3 and not _is_on_time(order, flagged, terminated))


def _marks_short_episodes(order: Order, flagged: Bools) -> bool:
    """Whether it is the same all through each episode, and set in those that stop early."""
    if order.episode is None or (np.diff(flagged) & order.linked).any():
        return False
    opens = np.flatnonzero(np.append(True, ~order.linked))
    lengths, marked = np.diff(opens, append=len(flagged)), flagged[opens]
    short = lengths < lengths.max()
    return bool(
        min(short.sum(), (~marked).sum()) >= 5
        and marked[short].mean() >= 0.95
        and short[marked].mean() > 0.5 > short[~marked].mean()
    )


def _may_end(moves: Moves, order: Order, flagged: Bools, certain: bool, hinted: bool) -> bool:
    """Whether the log fails to show that episodes go on past these rows."""
    state, acts = moves.state[order.rows], moves.action[order.rows] >= 0
    if not order.known:
        twice = order.episode is not None and np.bincount(order.episode[flagged]).max() > 1
        return hinted or (certain and not twice) or _explains_breaks(moves, order, flagged)
    if not certain and (flagged.sum() < 3 or flagged.all()):
        return False
    inner = flagged[:-1] & order.linked & acts[1:] & ~moves.ended[order.rows][:-1]
    if not inner.any() or hinted:
        return True
    if moves.next_state is None:
        return False
    jumps = (moves.next_state[order.rows][:-1] != state[1:]) & ~order.lost
    usual = jumps[order.linked & ~flagged[:-1]]
    if jumps[inner].mean() > 0.25 + usual.sum() / max(1, len(usual)):
        return True
    # With no episodes, a next state may be the start of the next one, as vector environments give.
    reached = np.unique(state[1:][inner])
    restarts = len(reached) == 1 or np.isin(state, reached).mean() <= 0.5
    return bool(certain and order.episode is None and restarts)


def _explains_breaks(moves: Moves, order: Order, flagged: Bools) -> bool:
    """Whether the other rows lead to the next as they stand, and many of these do not."""
    if moves.next_state is None or not 3 <= flagged[:-1].sum() < len(flagged) - 5:
        return False
    jumps = moves.next_state[order.rows][:-1] != moves.state[order.rows][1:]
    return bool(jumps[flagged[:-1]].mean() > 0.2 > 4 * jumps[~flagged[:-1]].mean())


def _is_on_time(order: Order, flagged: Bools, terminated: Bools) -> bool:
    """Whether they are just the ends of the longest episodes, and some others end sooner."""
    opens = np.flatnonzero(np.append(True, ~order.linked | terminated[:-1]))
    lengths = np.diff(opens, append=len(flagged))
    marked = flagged[opens + lengths - 1]
    longest = lengths == lengths.max()
    return bool(order.known and marked.sum() >= 2 and longest[marked].all() and lengths.max() > 1)
