"""What learning and playing return."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from qladder.model.arrays import Bools, Floats, Ints, freeze_fields, frozen
from qladder.model.log import Log, support
from qladder.model.mdp import MDP, Spaces
from qladder.model.policy import HasPolicy, Policy
from qladder.results.budget import Budget
from qladder.results.learned import (
    ActionValues,
    Learned,
    LoggedValues,
    Network,
    StateValues,
    ValueTable,
)
from qladder.results.tables import action_names, state_table, support_columns, worth
from qladder.runtime.display import FIRST_ROWS, Shown, Table, counted, figure, marked, numbers
from qladder.runtime.errors import Error
from qladder.runtime.forks import check_usable

if TYPE_CHECKING:
    import polars as pl

SPREAD = "mean", "lowest", "highest"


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
        freeze_fields(self)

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
    discount: float
    discounted_returns: Floats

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
class Run(Episodes, Shown, HasPolicy):
    """What an algorithm learned, with its training episodes. Values are in the user's sign.

    Attributes:
        problem: A few words that name it.
        budget: The one first asked for, which the schedules span.
        stopped: Whether it was cut short, by Ctrl-C or a callback, or is a checkpoint.
        learned: The algorithm's own result, which `q`, `network` and the like read.
        state: What `resume` needs.
    """

    algorithm: Any
    problem: str
    budget: Budget
    time_limit: int
    discount: float
    minimize: bool
    steps: int
    stopped: bool
    learned: Learned
    scores: Scores | None = None
    evaluations: Evaluations | None = None
    state: dict[str, Any] | None = None

    @property
    def spaces(self) -> Spaces | None:
        """The states and actions. None for a network whose observations cannot be listed."""
        return self.learned.spaces if isinstance(self.learned, ValueTable) else None

    @property
    def q(self) -> Floats | None:
        """States by actions, with NaN for an unavailable action. For prediction, one column."""
        return self.learned.q if isinstance(self.learned, ValueTable) else None

    @property
    def visits(self) -> Ints | None:
        """For a tabular algorithm, how often each entry of `q` was visited."""
        return self.learned.visits if isinstance(self.learned, ValueTable) else None

    @property
    def choices(self) -> Ints | None:
        """At discount 1, the greedy actions that end soonest, where some steps are free."""
        return self.learned.choices if isinstance(self.learned, ActionValues) else None

    @property
    def network(self) -> Any:
        """For DQN, the policy as a `NetworkPolicy`."""
        return self.learned.network if isinstance(self.learned, Network) else None

    @property
    def target(self) -> Floats | None:
        """For prediction, the policy whose values were learned, as probabilities."""
        return self.learned.target if isinstance(self.learned, StateValues) else None

    @property
    def model(self) -> MDP | None:
        """On a log, the model estimated from it."""
        return self.learned.model if isinstance(self.learned, LoggedValues) else None

    @property
    def trusted(self) -> Bools | None:
        """On a log, states by actions: those that the data allow the policy to choose from."""
        return self.learned.trusted if isinstance(self.learned, LoggedValues) else None

    @cached_property
    def policy(self) -> Any:
        """Greedy: a `Policy` where there is a `q`, or else `network`."""
        return self.learned.policy(self.minimize, self.discount)

    @cached_property
    def values(self) -> Floats:
        """Each state's estimated value: under the greedy policy, or the one being predicted."""
        q = self._table.q
        if self.target is not None:
            return q[:, 0]
        actions = self.policy.table
        return frozen(np.where(actions < 0, 0.0, q[np.arange(len(actions)), actions]))

    def value(self, state: Hashable) -> float:
        return float(self.values[self._table.spaces.states.index(state)])

    def action(self, state: Hashable) -> Any:
        return self.policy.action(state) if isinstance(self.policy, Policy) else self.policy(state)

    def to_frame(self) -> pl.DataFrame:
        """A row for each state, by name: its greedy action, its value and the data behind it.

        Where the states cannot be listed, it is `episodes_frame`.
        """
        import polars as pl

        if self.spaces is None:
            if not isinstance(policy := self.policy, Policy):
                return self.episodes_frame()
            return pl.DataFrame([policy.spaces.states.to_series("state"), policy.to_series()])
        columns: dict[str, Any] = {"state": self.spaces.states.to_series("state")}
        if self.target is None:
            columns["action"] = self.policy.to_series()
        frame = pl.DataFrame({**columns, "value": self.values})
        if self.model is not None:
            return frame.hstack(support(self.model, self.policy.table))
        return frame if self.visits is None else frame.with_columns(visits=self.visits.sum(axis=1))

    @property
    def _table(self) -> ValueTable:
        if isinstance(self.learned, ValueTable):
            return self.learned
        if isinstance(self.learned, Network):
            raise Error("These states cannot be listed. Ask run.policy.q_values(observation).")
        raise Error(f"{self.algorithm.title} learns no values. Use evaluate(problem, run).")

    def _tables(self) -> list[Table]:
        return run_tables(self)

    def _headline(self) -> str:
        recent = self.returns[-100:]
        words = marked("mean return", self.notes)
        mean = f", {words} {recent.mean():.5g} in the last {len(recent)}" if len(recent) else ""
        sizes = f"{self.steps:,} steps, {len(self.returns):,} episodes"
        return f"Run of {self.algorithm.title}: {sizes}{mean}"


def run_tables(run: Run, most: int = FIRST_ROWS) -> list[Table]:
    """What it learned, if its states can be listed, and else its returns. Then any tests."""
    tables = [_progress(run)] if len(run.returns) else []
    if run.spaces is not None:
        tables = [_learned(run, run.spaces, most)]
    if run.evaluations is not None and len(run.evaluations.at):
        at, returns = (part[-most:] for part in run.evaluations)
        rows = [[f"{n:,}", *_spread(row)] for n, row in zip(at, returns, strict=True)]
        caption = f"Greedy: {counted(returns.shape[1], 'fresh episode')} at each checkpoint"
        unit = "episodes" if run.budget.by_episodes else "steps"
        tables.append(Table([unit, *SPREAD], rows, 0, marked(caption, run.notes)))
    return tables


def _learned(run: Run, spaces: Spaces, most: int) -> Table:
    values = run.values[:most]
    noise = 1e-4 * abs(values).max()  # an estimate deserves few digits
    figures = {f"estimated {worth(run.minimize)}": numbers(values.tolist(), noise)}
    words = {"action": action_names(spaces, run.policy.table, most)} if run.target is None else {}
    if run.model is not None and run.target is None:
        figures |= support_columns(run.model, run.policy.table, most)
    elif run.visits is not None:
        figures["visits"] = [f"{visits:,}" for visits in run.visits[:most].sum(axis=1)]
    return state_table(spaces, most, words, figures)


def _progress(run: Run) -> Table:
    edges = np.unique(np.linspace(0, len(run.returns), 6).astype(int))
    rows = [[f"{a + 1:,} to {b:,}", *_spread(run.returns[a:b])] for a, b in pairwise(edges)]
    caption = f"Training: {'costs' if run.minimize else 'returns'}, exploration included"
    return Table(["episodes", *SPREAD], rows, 1, marked(caption, run.notes))


def _spread(returns: Floats) -> list[str | None]:
    return [figure(returns.mean()), f"{returns.min():z.5g}", f"{returns.max():z.5g}"]
