"""Refusing a log if a column that has no role could change the answer.

Most of a log's other fields could not, and they are left alone.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from qladder.core.arrays import Bools, Ints
from qladder.core.errors import Error
from qladder.sources import contents
from qladder.sources.columns import choice, set_aside, spelling
from qladder.sources.log_names import Named
from qladder.sources.log_order import Moves, Order
from qladder.sources.rows import Rows

# A title never gives a column its role, but these words add to a doubt about its flags.
_ENDING = {"done", "dones", "terminal", "terminals", "terminated", "termination", "terminations"}
_CUT_OFF = {"truncated", "truncation", "truncations", "timeout", "timeouts", "limit", "censored"}
_EARLIER = {"prev", "previous", "prior", "last", "old", "before", "lag"}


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
    tally = shared >= 0.25 and not order.known
    tally = tally and contents.codes(pair, moves.next_state).max() + 1 >= 0.9 * len(rows)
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
        if tally and weighs and not any(column is own for own in columns):
            raise Error(
                f"The rows of {rows.name} hardly repeat and do not follow each other, so the "
                f"column {column.name!r} may say how often each happens. A log has a row for each "
                "step: repeat the rows, or make probabilities of it for from_table. "
                + set_aside(column.name)
            )


def with_next_states(rows: Rows, parts: Sequence[Named], order: Order) -> Rows | None:
    """The table with its next states, if an unused column is found for each part of the state."""
    columns = [_next_state_column(rows, part, order) for part in parts]
    for i, column in enumerate(columns):
        if column is None:
            return None
        rows = rows.with_role(f"next_state {i}", column)
    return rows


def _next_state_column(rows: Rows, part: Named, order: Order) -> pl.Series | None:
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
        if same == 1 or (behind > 0.98 > ahead and (earlier or order.time is not None)):
            continue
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
                if _may_end(moves, order, flagged, certain, hinted):
                    if words & _CUT_OFF and not hinted:
                        continue
                    doubt = "may mark the rows that end an episode"
                    raise rows.refuse_unused(column.name, doubt, "terminated")
            among_ends = either and "truncated" not in rows and not (flagged & ~terminated).any()
            if among_ends and (words & _CUT_OFF or _is_on_time(order, flagged, terminated)):
                doubt = "may mark the episodes that were only cut off"
                raise rows.refuse_unused(column.name, doubt, "truncated")


def _marks(column: pl.Series) -> Iterator[tuple[Bools, bool]]:
    """The sets of rows that a column marks, and whether it does so with flags and not words."""
    if (flags := contents.as_flags(column)) is not None:
        if flags.any():
            yield flags, True
            if not flags.all():  # as in not_done
                yield ~flags, False
    elif not contents.holds_numbers(column) and contents.sample(column).n_unique() <= 5:
        text = contents.as_text(column)
        if text.n_unique() <= 6:
            for word in text.drop_nulls().unique().sort():
                yield (text == word).fill_null(False).to_numpy(), False


def _may_end(moves: Moves, order: Order, flagged: Bools, certain: bool, hinted: bool) -> bool:
    """Whether the log fails to show that episodes go on past these rows."""
    if not order.known:
        twice = order.episode is not None and np.bincount(order.episode[flagged]).max() > 1
        return hinted or (certain and not twice)
    state, acts = moves.state[order.rows], moves.action[order.rows] >= 0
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


def _is_on_time(order: Order, flagged: Bools, terminated: Bools) -> bool:
    """Whether they are just the ends of the longest episodes, and some others end sooner."""
    opens = np.flatnonzero(np.append(True, ~order.linked | terminated[:-1]))
    lengths = np.diff(opens, append=len(flagged))
    marked = flagged[opens + lengths - 1]
    longest = lengths == lengths.max()
    return bool(order.known and marked.sum() >= 2 and longest[marked].all() and lengths.max() > 1)
