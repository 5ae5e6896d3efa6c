"""Checking where a log's episodes end, and refusing an unused column that may say so."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from qladder.model.arrays import Bools
from qladder.readers.logs.dependence import dependence
from qladder.readers.logs.steps import ADD_STEPS, Order, run_ends
from qladder.readers.tables import contents
from qladder.readers.tables.columns import ignore_hint, normalized
from qladder.readers.tables.contents import as_text, group_ids
from qladder.readers.tables.rows import Rows
from qladder.runtime.errors import Error

# A title never gives a column its role, but these words add to a doubt about its flags.
_ENDING = {"done", "dones", "terminal", "terminals", "terminated", "termination", "terminations"}
_CUT_OFF = {"truncated", "truncation", "truncations", "timeout", "timeouts", "limit", "censored"}


def done_includes_truncation(rows: Rows) -> bool:
    """Whether the column of endings has a title such as done, which covers being cut off too."""
    return normalized(rows.titles.get("terminated", "terminated")) != "terminated"


def check_endings(rows: Rows, order: Order, terminated: Bools) -> None:
    """Refuse a termination that its episode plainly goes on from. Padding or a restart may follow.

    Where only the order of the rows says what followed what, a termination must come last.
    """
    state, action, next_state, reward, *_ = order.steps
    inner = order.linked & (action[1:] >= 0)
    early, remedy = np.flatnonzero(terminated[:-1] & inner), ADD_STEPS
    if order.episode is None or not order.known or not len(early):
        return
    if next_state is not None or order.time is not None:
        early = early[np.nan_to_num(reward[early + 1]) != 0]
        if len(early) < 3 or len(np.unique(state[early + 1])) < 2:
            return
        repeated = terminated[early + 1].mean() > 0.8 > terminated[:-1][inner].mean()
        leads_on = dependence(group_ids(state[early], action[early]), state[early + 1]).strong
        if not repeated and not leads_on:
            return
        hint = ignore_hint(rows.titles["terminated"])
        remedy = f"Make it true only on the row that ends one. {hint}"
    raise rows.refuse(order.row(early[0]), "terminated", f"Yet its episode goes on. {remedy}")


def check_unused_flags(rows: Rows, order: Order, terminated: Bools) -> None:
    """Refuse a column of flags that may end episodes, or say which of them were only cut off.

    Args:
        terminated: The rows, in order, that are known to end an episode.
    """
    if "terminated" in rows and "truncated" in rows:
        return
    either = done_includes_truncation(rows)
    for column in rows.unused:
        words = set(contents.words_of(column.name))
        for flagged, is_flag in _marks(column):
            flagged = flagged[order.rows]
            if "terminated" not in rows and (flagged & ~terminated).any():
                hinted = is_flag and not words.isdisjoint(_ENDING)
                may_end = _may_end(order, flagged, is_flag, hinted)
                if may_end and (hinted or not words & _CUT_OFF):
                    usable = is_flag and "not" not in words and (hinted or flagged.mean() <= 0.5)
                    raise _may_be_ending(rows, column.name, usable)
                if _marks_short_episodes(order, flagged):
                    raise _may_be_ending(rows, column.name)
            second = "terminated" in rows and is_flag and not words & _CUT_OFF
            if second and _marks_other_endings(order, flagged, terminated):
                raise _may_be_ending(rows, column.name)
            among_ends = either and "truncated" not in rows and not (flagged & ~terminated).any()
            if among_ends and (words & _CUT_OFF or _marks_time_limit(order, flagged, terminated)):
                doubt = "may mark the episodes that were only cut off"
                raise rows.refuse_column(column.name, doubt, "truncated")


def _may_be_ending(rows: Rows, title: str, usable: bool = False) -> Error:
    """The error for a column that may mark endings, and that may be `usable` as it stands."""
    doubt = "may mark the rows that end an episode"
    if not usable:
        doubt += ". If so, add a column 'terminated' that is true on just those rows"
    return rows.refuse_column(title, doubt, "terminated" if usable else None)


def _marks(column: pl.Series) -> Iterator[tuple[Bools, bool]]:
    """The sets of rows that a column marks, and whether it does so with flags and not words."""
    if (flags := contents.as_flags(column)) is not None:
        if flags.any():
            yield flags, True
            if not flags.all():  # as in not_done
                yield ~flags, False
    elif contents.sample(column).n_unique() <= 5 and (text := as_text(column)).n_unique() <= 6:
        counts = contents.holds_numbers(column) and text.n_unique() > 3
        for word in () if counts else text.drop_nulls().unique().sort():
            yield (text == word).fill_null(False).to_numpy(), False
    elif column.has_nulls():  # as in a date of death
        yield column.is_not_null().to_numpy(), False


def _marks_other_endings(order: Order, flagged: Bools, terminated: Bools) -> bool:
    """Whether the flags are on last rows, of episodes neither terminated nor the longest."""
    if order.episode is None or (flagged & terminated).any() or (flagged[:-1] & order.linked).any():
        return False
    return bool(flagged.sum() >= 3 and not _marks_time_limit(order, flagged, terminated))


def _marks_short_episodes(order: Order, flagged: Bools) -> bool:
    """Whether the flags are constant within episodes, and set in those that stop early."""
    if order.episode is None or (np.diff(flagged) & order.linked).any():
        return False
    last, lengths = run_ends(~order.linked)
    marked, short = flagged[last], lengths < lengths.max()
    return bool(
        min(short.sum(), (~marked).sum()) >= 5
        and marked[short].mean() >= 0.95
        and short[marked].mean() > 0.5 > short[~marked].mean()
    )


def _may_end(order: Order, flagged: Bools, is_flag: bool, hinted: bool) -> bool:
    """Whether the log fails to show that episodes go on past the flagged rows.

    Args:
        is_flag: Whether the column holds true and false, and not words.
        hinted: Whether its title also speaks of an ending.
    """
    state, action, next_state, _, ended, _ = order.steps
    jumps = None if next_state is None else next_state[:-1] != state[1:]
    if not order.known:
        twice = order.episode is not None and np.bincount(order.episode[flagged]).max() > 1
        if hinted or (is_flag and not twice):
            return True
        if jumps is None or not 3 <= flagged[:-1].sum() < len(flagged) - 5:
            return False
        # The other rows lead to the next as they stand, and many of these do not.
        return bool(jumps[flagged[:-1]].mean() > 0.2 > 4 * jumps[~flagged[:-1]].mean())
    if not is_flag and (flagged.sum() < 3 or flagged.all()):
        return False
    inner = flagged[:-1] & order.linked & (action[1:] >= 0) & ~ended[:-1]
    if not inner.any() or hinted:
        return True
    if jumps is None:
        return False
    jumps &= ~order.gaps
    usual = jumps[order.linked & ~flagged[:-1]]
    if jumps[inner].mean() > 0.25 + usual.sum() / max(1, len(usual)):
        return True
    # With no episodes, a next state may be the start of the next one, as vector environments give.
    reached = np.unique(state[1:][inner])
    restarts = len(reached) == 1 or np.isin(state, reached).mean() <= 0.5
    return bool(is_flag and order.episode is None and restarts)


def _marks_time_limit(order: Order, flagged: Bools, terminated: Bools) -> bool:
    """Whether the episodes that end with a flag are all of the greatest length."""
    last, lengths = run_ends(~order.linked | terminated[:-1])
    marked = lengths[flagged[last]]
    return bool(order.known and len(marked) >= 2 and marked.min() == lengths.max() > 1)
