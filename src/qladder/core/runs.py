"""What learning and playing return."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from qladder.core.arrays import Bools, Floats, Ints, frozen
from qladder.core.budget import EPISODE, Budget
from qladder.core.display import Shown, Table, marked
from qladder.core.errors import Error
from qladder.core.forks import check_usable
from qladder.core.log import Log, support
from qladder.core.model import MDP, Spaces
from qladder.core.policy import Policy, QTable, best_of
from qladder.core.tabulate import run_tables

if TYPE_CHECKING:
    import polars as pl

# An episode that was only played has a discounted sum too.
PLAYED = np.dtype([*EPISODE.descr, ("discounted", "f8")])


class Scores(NamedTuple):
    """Exact scores at checkpoints of a run.

    Attributes:
        at: The steps or episodes taken, whichever the budget counts.
        value: The start value of the greedy policy, within the problem's or the user's time limit.
            For prediction, the estimated start value.
        gap: How far that falls short of the optimum or, for prediction, the root mean square error
            over the states in which the run can come to act.
    """

    at: Ints
    value: Floats
    gap: Floats


class Evaluations(NamedTuple):
    """Tests of the greedy policy at checkpoints of a run.

    Attributes:
        at: The steps or episodes taken, whichever the budget counts.
        returns: Checkpoints by test episodes.
    """

    at: Ints
    returns: Floats


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Episodes:
    """Finished episodes, in order.

    Attributes:
        returns: The plain sum of each one's rewards, or costs.
        truncated: Whether a time limit cut it off.
        notes: What a reader should know about these results.
    """

    returns: Floats
    lengths: Ints
    truncated: Bools
    seed: int
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                frozen(value)

    def episodes_frame(self) -> pl.DataFrame:
        """A row for each episode."""
        import polars as pl

        check_usable("polars")
        columns = {"return": self.returns, "length": self.lengths, "truncated": self.truncated}
        return pl.DataFrame(columns).with_row_index("episode")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Rollout(Episodes):
    """A policy's episodes.

    Attributes:
        log: Their steps, if `rollout` was asked for them.
        discounted_returns: Each one's sum at `discount`. Their mean estimates the start value.
    """

    log: Log | None = None
    discount: float = 1.0
    discounted_returns: Floats = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if self.discounted_returns is None:
            object.__setattr__(self, "discounted_returns", self.returns)
        super().__post_init__()

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def standard_error(self) -> float:
        return _standard_error(self.returns)

    @property
    def discounted_mean(self) -> float:
        return float(self.discounted_returns.mean())

    @property
    def discounted_standard_error(self) -> float:
        return _standard_error(self.discounted_returns)

    def __repr__(self) -> str:
        head = (
            f"Rollout of {len(self.returns):,} episodes: {marked('mean return', self.notes)} "
            f"{self.mean:.5g}, standard error {self.standard_error:.2g}"
        )
        if self.discount < 1:
            head += (
                f"; at discount {self.discount:.15g}, {self.discounted_mean:.5g}, "
                f"standard error {self.discounted_standard_error:.2g}"
            )
        return "\n".join([f"<{head}>", *self.notes])


def _standard_error(sample: Floats) -> float:
    return float(sample.std(ddof=1) / np.sqrt(len(sample))) if len(sample) > 1 else np.nan


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Run(Episodes, Shown):
    """What an algorithm learned, with its training episodes. Values are in the user's sign.

    Attributes:
        problem: A few words that name it.
        budget: The one first asked for, which the schedules span.
        stopped: Whether it was cut short, by Ctrl-C or a callback, or is a checkpoint.
        q: States by actions, with NaN for an unavailable action. For prediction, one column. It
            and `spaces` are None for a network whose observations cannot be listed.
        choices: At discount 1, the greedy actions that end soonest, where some steps are free.
        visits: For a tabular algorithm, how often each entry of `q` was visited.
        network: For DQN, the policy as a network.
        state: What `resume` needs.
        target: For prediction, the policy whose values were learned, as probabilities.
        model: On a log, the model estimated from it.
        trusted: On a log, states by actions: those that the data allow the policy to choose from.
    """

    algorithm: Any
    problem: str
    budget: Budget
    time_limit: int
    discount: float
    minimize: bool
    steps: int
    stopped: bool
    spaces: Spaces | None = None
    q: Floats | None = None
    choices: Ints | None = None
    visits: Ints | None = None
    network: Any = None
    target: Floats | None = None
    scores: Scores | None = None
    evaluations: Evaluations | None = None
    model: MDP | None = None
    trusted: Bools | None = None
    state: dict[str, Any] | None = None

    @cached_property
    def policy(self) -> Any:
        """Greedy: a `Policy` where there is a `q`, or else `network`."""
        if self.target is not None:
            raise Error("Prediction learns the values of your policy, not a policy. Read .values.")
        if self.q is None or self.spaces is None:
            known = self.network.discount is not None
            return self.network if known else replace(self.network, discount=self.discount)
        q = -self.q if self.minimize else self.q
        actions = best_of(q if self.trusted is None else np.where(self.trusted, q, np.nan))
        actions = actions if self.choices is None else self.choices
        source = self.model.source if self.model else None
        return Policy(self.spaces, actions, QTable(self.q), self.minimize, source, self.discount)

    @cached_property
    def values(self) -> Floats:
        """Each state's estimated value: under the greedy policy, or the one being predicted."""
        q = self._table[1]
        if self.target is not None:
            return q[:, 0]
        actions = self.policy.table
        return frozen(np.where(actions < 0, 0.0, q[np.arange(len(actions)), actions]))

    def value(self, state: Hashable) -> float:
        return float(self.values[self._table[0].states.index(state)])

    def action(self, state: Hashable) -> Any:
        return self.policy(state) if self.q is None else self.policy.action(state)

    def to_frame(self) -> pl.DataFrame:
        """A row for each state, by name: its greedy action, its value and the data behind it.

        Where the states cannot be listed, it is `episodes_frame`.
        """
        import polars as pl

        if self.spaces is None:
            return self.episodes_frame()
        columns: dict[str, Any] = {"state": self.spaces.states.to_series("state")}
        if self.target is None:
            columns["action"] = self.policy.to_series()
        frame = pl.DataFrame({**columns, "value": self.values})
        if self.model is not None:
            return frame.hstack(support(self.model, self.policy.table))
        return frame if self.visits is None else frame.with_columns(visits=self.visits.sum(axis=1))

    @property
    def _table(self) -> tuple[Spaces, Floats]:
        if self.spaces is None or self.q is None:
            raise Error("These states cannot be listed. Ask run.policy.q_values(observation).")
        return self.spaces, self.q

    def _tables(self) -> list[Table]:
        return run_tables(self)

    def _headline(self) -> str:
        recent = self.returns[-100:]
        words = marked("mean return", self.notes)
        mean = f", {words} {recent.mean():.5g} in the last {len(recent)}" if len(recent) else ""
        sizes = f"{self.steps:,} steps, {len(self.returns):,} episodes"
        return f"Run of {self.algorithm.title}: {sizes}{mean}"
