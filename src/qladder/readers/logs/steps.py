"""A log's steps, an order for them, and the evidence on whether that is the order of time."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qladder.model.arrays import Bools, Floats, Ints
from qladder.readers.logs.dependence import MAX_TEST_ROWS, Dependence, dependence
from qladder.readers.logs.times import Times, same_episode, sorted_rows
from qladder.readers.tables.contents import group_ids

ADD_STEPS = "Put the rows in order of time, or number them in a step column."
STATE_AFTER = (
    "If a row's state is the one that its action led to, name that column as next_state, and the "
    "one that the action was taken in as state, with columns= (--column)."
)


class LogSteps(NamedTuple):
    """A log's columns as arrays. Names are given by their positions, with -1 for a blank."""

    state: Ints
    action: Ints
    next_state: Ints | None
    reward: Floats
    ended: Bools  # terminated or truncated, or in a terminal state
    episode: Ints | None = None

    def take(self, rows: Ints | slice) -> LogSteps:
        return LogSteps._make(None if column is None else column[rows] for column in self)


@dataclass(frozen=True)
class Order:
    """A log's rows, sorted by episode and then by time. Its arrays are in that order.

    Attributes:
        table: The steps in the table's own order.
        rows: The table's row for each step, or a slice of all if they are in order already.
        episode: Each step's episode, if the log has episodes.
        time: The column that gave the order, if one did.
        gaps: Whether rows are missing after each step but the last.
        late: Whether each step is the first that is left of an episode that began earlier.
        known: Whether this is known to be the order of time, so that it shows episodes' starts.
    """

    table: LogSteps
    rows: Ints | slice
    episode: Ints | None
    time: Times | None
    gaps: Bools
    late: Bools
    known: bool = True

    @cached_property
    def steps(self) -> LogSteps:
        return self.table.take(self.rows)

    @cached_property
    def linked(self) -> Bools:
        """Whether each step but the last is in the same episode as the next."""
        return same_episode(self.episode, len(self.late))

    def by(self, time: Times) -> Order:
        """The same rows in the order of another column."""
        return sort_steps(self.table, time)

    def row(self, step: int | np.intp) -> int:
        """The table's row for a step."""
        return int(step if isinstance(self.rows, slice) else self.rows[step])

    def last_rows(self) -> tuple[Ints, Ints]:
        """The table's row for each episode's last step, and the episode's length."""
        last, lengths = run_ends(~self.linked)
        return last if isinstance(self.rows, slice) else self.rows[last], lengths

    def persistence(self) -> Dependence:
        """How far each step's state depends on that of the step before."""
        steps, links = self._sample
        return dependence(steps.state[links], steps.state[links + 1])

    def action_effect(self, offset: int) -> Dependence:
        """How far the state `offset` steps away depends on a step's action, given its state."""
        (state, action, *_), links = self._sample
        here = links + (offset < 0)
        here = here[action[here] >= 0]
        return dependence(action[here], state[here + offset], given=state[here])

    @cached_property
    def direction(self) -> int:
        """1 if the steps are seen to run forwards, -1 if backwards, and 0 if they do not show it.

        An action can change what follows it. Given the state, it says nothing of what came before.
        """
        backward, forward = self.action_effect(-1), self.action_effect(1)
        return (forward.strong and backward.weak) - (backward.strong and forward.weak)

    @cached_property
    def _sample(self) -> tuple[LogSteps, Ints]:
        """Enough steps for a test, and the positions of those that have a next."""
        steps = self.table.take(np.arange(len(self.late))[self.rows][: MAX_TEST_ROWS + 1])
        return steps, np.flatnonzero(self.linked[:MAX_TEST_ROWS] & ~steps.ended[:-1])


def run_ends(cuts: Bools) -> tuple[Ints, Ints]:
    """The last step and the length of each run, given the steps but the last that end one."""
    last = np.flatnonzero(np.append(cuts, True))
    return last, np.diff(last, prepend=-1)


def sort_steps(table: LogSteps, time: Times | None = None) -> Order:
    """Sort steps by episode and by any `time`, and find where that shows rows to be missing."""
    count, rows = len(table.state), sorted_rows(table.episode, time.values if time else None)
    episode = None if table.episode is None else table.episode[rows]
    time = time and time.take(rows)
    order = Order(table, rows, episode, time, np.zeros(count - 1, bool), np.zeros(count, bool))
    if time is None or (gaps := time.gaps(linked := order.linked)) is None or not gaps.any():
        return order
    # An action after which a period is always skipped takes that long. No row is lost there.
    pair = group_ids(table.state[rows][:-1], table.action[rows][:-1])
    tries, skips = (np.bincount(pair, weights) for weights in (linked, gaps))
    elsewhere = (gaps.sum() - skips + 1) / (linked.sum() - tries + 2)
    gaps &= ~((skips == tries) & (elsewhere**tries < 1e-6))[pair]
    # Where many episodes open at the same time, those that open later have lost their starts.
    opens = np.append(True, ~linked)
    period = np.median(np.diff(time.values)[linked & ~gaps])
    late = opens & (time.values > time.values.min() + period / 2)
    together = (opens & ~late).sum() >= max(2, opens.sum() * (1 - gaps.sum() / linked.sum()) / 2)
    return replace(order, gaps=gaps, late=late & together & gaps.any())
