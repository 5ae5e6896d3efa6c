"""A log's rows in some order: the gaps between them, and how they bear on each other."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from qladder.model.arrays import Bools, Floats, Ints
from qladder.readers.logs.dependence import MOST_ROWS, Dependence, dependence
from qladder.readers.logs.times import Times, skips
from qladder.readers.tables import contents

ADD_STEPS = "Put the rows in order of time, or number them in a step column."
STATE_AFTER = (
    "If a row's state is the one that its action led to, name that column as next_state, and the "
    "one that the action was taken in as state, with columns= (--column)."
)


class Moves(NamedTuple):
    """Each row's positions, with -1 for a blank; whether a flag ends its episode; and its pay."""

    state: Ints
    action: Ints
    next_state: Ints | None
    ended: Bools
    reward: Floats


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
        return same_episode(self.episode, len(self.late))

    def last_rows(self) -> tuple[Ints, Ints]:
        """The position in the table of each episode's last row, and the episode's length."""
        last = np.flatnonzero(np.append(~self.linked, True))
        return last if isinstance(self.rows, slice) else self.rows[last], np.diff(last, prepend=-1)

    def row(self, step: int) -> int:
        """The position in the table of a row, given its place in the order."""
        return step if isinstance(self.rows, slice) else int(self.rows[step])


def same_episode(episode: Ints | None, count: int) -> Bools:
    return np.ones(count - 1, bool) if episode is None else episode[1:] == episode[:-1]


def sorted_rows(episode: Ints | None, ticks: Floats | None) -> Any:
    """The rows by episode and then by time. Ties stay as they stand."""
    keys = [key for key in (ticks, episode) if key is not None]
    if not keys:
        return slice(None)
    rising = np.ones(len(keys[0]) - 1, bool) if ticks is None else ticks[1:] >= ticks[:-1]
    if episode is not None:
        rising = (episode[1:] > episode[:-1]) | (rising & (episode[1:] == episode[:-1]))
    return slice(None) if rising.all() else np.lexsort(keys)


def ties(time: Times, episode: Ints) -> int:
    order = sorted_rows(episode, time.ticks)
    same = same_episode(episode[order], len(episode))
    return int(np.count_nonzero(same & (np.diff(time.ticks[order]) == 0)))


def arranged(moves: Moves, episode: Ints | None, time: Times | None) -> Order:
    count = len(moves.state)
    rows = sorted_rows(episode, None if time is None else time.ticks)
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


def _links(moves: Moves, order: Order) -> tuple[Ints, Ints, Ints]:
    """States and actions in order, and the positions of the rows that have a next."""
    kept = np.arange(len(moves.state))[order.rows][: MOST_ROWS + 1]
    goes_on = order.linked[: len(kept) - 1] & ~moves.ended[kept][:-1]
    return moves.state[kept], moves.action[kept], np.flatnonzero(goes_on)


def persistence(moves: Moves, order: Order) -> Dependence:
    """How far a row's state bears on that of the next row."""
    state, _, links = _links(moves, order)
    return dependence(state[links], state[links + 1])


def reaction(moves: Moves, order: Order, step: int) -> Dependence:
    """How far a row's action, given its state, bears on the state `step` rows on."""
    state, action, links = _links(moves, order)
    here = links + (step < 0)
    here = here[action[here] >= 0]
    return dependence(action[here], state[here + step], state[here])


def direction_of(moves: Moves, order: Order) -> int:
    """1 if the rows are seen to run forwards, -1 if backwards, and 0 if they do not show it.

    An action can change what comes after it. Given the state, it says nothing of what came before.
    """
    backward, forward = (reaction(moves, order, step) for step in (-1, 1))
    return (forward.strong and backward.weak) - (backward.strong and forward.weak)
