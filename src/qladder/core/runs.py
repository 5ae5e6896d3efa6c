"""What learning and playing return."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from qladder.core.arrays import Bools, Floats, Ints, frozen
from qladder.core.errors import Error
from qladder.core.log import Log, support
from qladder.core.model import MDP, Spaces
from qladder.core.policy import Policy, best_of

if TYPE_CHECKING:
    import polars as pl


class Scores(NamedTuple):
    """Exact scores at checkpoints of a run.

    Attributes:
        at: The steps or episodes taken, whichever the budget counts.
        value: The start value of the greedy policy or, for prediction, the estimate of it.
        gap: How far that falls short of the optimum or, for prediction, the root mean square error
            over the states in which the run can come to act.
    """

    at: Ints
    value: Floats
    gap: Floats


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


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Rollout(Episodes):
    """A policy's episodes. `log` holds their steps, if `rollout` was asked for it."""

    log: Log | None = None

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def standard_error(self) -> float:
        count = len(self.returns)
        return float(self.returns.std(ddof=1) / np.sqrt(count)) if count > 1 else np.nan

    def __repr__(self) -> str:
        head = (
            f"<Rollout of {len(self.returns):,} episodes: mean return {self.mean:.5g}, "
            f"standard error {self.standard_error:.2g}>"
        )
        return "\n".join([head, *self.notes])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Run(Episodes):
    """What an algorithm learned, with its training episodes. Values are in the user's sign.

    Attributes:
        q: States by actions, with NaN for an unavailable action. For prediction, one column.
        visits: How often each entry of `q` was visited.
        target: For prediction, the policy whose values were learned, as probabilities.
        model: On a log, the model estimated from it.
        trusted: On a log, states by actions: those that the data allow the policy to choose from.
    """

    algorithm: Any
    spaces: Spaces
    discount: float
    minimize: bool
    steps: int
    q: Floats
    visits: Ints
    target: Floats | None = None
    scores: Scores | None = None
    model: MDP | None = None
    trusted: Bools | None = None

    @cached_property
    def policy(self) -> Policy:
        """Greedy in `q`. Ties go to the first action."""
        if self.target is not None:
            raise Error("Prediction learns the values of your policy, not a policy. Read .values.")
        q = -self.q if self.minimize else self.q
        actions = best_of(q if self.trusted is None else np.where(self.trusted, q, np.nan))
        source = self.model.source if self.model else None
        return Policy(self.spaces, actions, self._q, self.minimize, source)

    @cached_property
    def values(self) -> Floats:
        """Each state's estimated value: under the greedy policy, or the one being predicted."""
        if self.target is not None:
            return self.q[:, 0]
        actions = self.policy.table
        return frozen(np.where(actions < 0, 0.0, self.q[np.arange(len(actions)), actions]))

    def value(self, state: Hashable) -> float:
        return float(self.values[self.spaces.states.index(state)])

    def action(self, state: Hashable) -> Any:
        return self.policy.action(state)

    def to_frame(self) -> pl.DataFrame:
        """A row for each state, by name: its greedy action, its value and the data behind it."""
        import polars as pl

        columns: dict[str, Any] = {"state": self.spaces.states.to_series("state")}
        if self.target is None:
            columns["action"] = self.policy.to_series()
        frame = pl.DataFrame({**columns, "value": self.values})
        if self.model is not None:
            return frame.hstack(support(self.model, self.policy.table))
        return frame.with_columns(visits=self.visits.sum(axis=1))

    def _q(self, position: int, _: int) -> Floats:
        return np.asarray(self.q[position])

    def __repr__(self) -> str:
        recent = self.returns[-100:]
        mean = f", mean return {recent.mean():.5g} in the last {len(recent)}" if len(recent) else ""
        sizes = f"{self.steps:,} steps, {len(self.returns):,} episodes"
        head = f"<Run of {self.algorithm.title}: {sizes}{mean}>"
        return "\n".join([head, *self.notes])
