"""What planning returns."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from qladder.model.arrays import Bools, Floats, Ints, frozen, row_of_each
from qladder.model.log import support
from qladder.model.mdp import MDP, action_name
from qladder.model.policy import Choices, HasPolicy, Policy, check_step
from qladder.model.time_limit import earned_within
from qladder.results.tables import action_names, state_table, support_columns, worth
from qladder.runtime.display import FIRST_ROWS, Shown, Table, counted, numbers
from qladder.runtime.memory import check_size

if TYPE_CHECKING:
    import polars as pl

MOST_TIES = 4


@dataclass(frozen=True)
class Criterion:
    """What is added up: rewards at a discount, over a horizon if any, or their average."""

    discount: float
    horizon: int | None = None
    average: bool = False

    def outlasts(self, time_limit: int | None) -> bool:
        """Whether it counts steps that the time limit cuts off."""
        return time_limit is not None and (self.horizon is None or self.horizon > time_limit)

    def __str__(self) -> str:
        if self.average:
            return "long-run average"
        if self.horizon is None:
            return f"discount {self.discount:.15g}"
        discount = f", discount {self.discount:.15g}" if self.discount < 1 else ""
        return f"horizon {self.horizon:,}{discount}"


class History(NamedTuple):
    """A row after each sweep or linear solve: the values, and the positions of the actions."""

    values: Floats
    policies: Ints


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evaluation(Shown):
    """The values of a policy, in the user's sign.

    Attributes:
        values: In the order of `mdp.states`. Under `average=True`, the gain: the reward per step.
        error_bound: No value is further than this from the truth.
        bias: Under `average=True`, what each state collects in all beyond its gain.
        values_by_step: Under a horizon, the values with t steps taken, for t from 0 to the horizon.
        choices: The policy as an array, where the model's time limit calls for it.
        notes: What a reader should know about these results.
    """

    mdp: MDP
    criterion: Criterion
    values: Floats
    error_bound: float
    bias: Floats | None = None
    values_by_step: Floats | None = None
    choices: Choices | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for array in (self.values, self.bias, self.values_by_step):
            if array is not None:
                frozen(array)

    @property
    def gain(self) -> Floats | None:
        return self.values if self.criterion.average else None

    @property
    def start_value(self) -> float:
        """The mean value over the start distribution."""
        starts = self.mdp.start > 0
        # Not a dot product, whose last digit depends on how many threads BLAS has.
        return float((self.mdp.start[starts] * self.values[starts]).sum())

    @cached_property
    def value_within_limit(self) -> float | None:
        """What the policy earns from the start within the model's time limit, if it has one."""
        limit = self.mdp.time_limit
        if limit is None or self.choices is None:
            return None
        if not self.criterion.outlasts(limit):
            return self.start_value
        return earned_within(self.mdp, self.choices, self.criterion.discount, limit)

    @cached_property
    def q(self) -> Floats:
        """States by actions, with NaN for an unavailable action. Under a horizon, at step 0."""
        return frozen(self.mdp.by_state_and_action(self._pair_q(0)))

    def q_by_step(self) -> Floats:
        """`q` for each step of the horizon, or just `q` if there is none."""
        steps = self.criterion.horizon
        if steps is None:
            return self.q
        check_size("The Q-values", steps * self.q.nbytes, "Save the solution, not its policy.")
        return np.array([self.mdp.by_state_and_action(self._pair_q(t)) for t in range(steps)])

    def value(self, state: Hashable, t: int = 0) -> float:
        return float(self.values_at(t)[self.mdp.states.index(state)])

    def q_values(self, state: Hashable, t: int = 0) -> dict[Any, float]:
        """`{action: Q-value}` for the actions that a state offers."""
        q = self._pair_q(t, self.mdp.states.index(state))
        return dict(zip(self.mdp.available(state), q.tolist(), strict=True))

    def to_frame(self, t: int = 0) -> pl.DataFrame:
        """A row for each state, by name."""
        import polars as pl

        bias = {} if self.bias is None else {"bias": self.bias}
        states = self.mdp.states.to_series("state")
        return pl.DataFrame({"state": states, "value": self.values_at(t), **bias})

    def q_frame(self, t: int = 0) -> pl.DataFrame:
        """A row for each state and action that it offers, by name."""
        import polars as pl

        mdp = self.mdp
        states = mdp.states.to_series("state").gather(row_of_each(mdp.first_pair))
        actions = mdp.actions.to_series("action").gather(mdp.pair_action)
        rows = {} if mdp.evidence is None else {"rows": mdp.evidence.rows}
        return pl.DataFrame({"state": states, "action": actions, "q": self._pair_q(t), **rows})

    def values_at(self, t: int) -> Floats:
        """With `t` steps taken, which matters only under a horizon."""
        steps = self.values_by_step
        return self.values if steps is None else steps[check_step(t, len(steps))]

    def _pair_q(self, t: int, position: int | None = None) -> Floats:
        """The Q-values of every pair, or of one state's."""
        mdp = self.mdp
        pairs = slice(0, len(mdp.pair_action)) if position is None else mdp.pairs(position)
        reward = mdp.signed(mdp.pair_reward[pairs])
        if self.bias is None:
            steps = self.values_by_step
            ahead = self.values if steps is None else steps[check_step(t, len(steps) - 1) + 1]
            return reward + self.criterion.discount * mdp.expected(ahead, pairs)
        gain = self.values[row_of_each(mdp.first_pair) if position is None else position]
        q = reward - gain + mdp.expected(self.bias, pairs)
        # A step that changes the gain is worth that much for ever.
        rise = mdp.expected(self.values, pairs) - gain
        changes = np.abs(rise) > 2 * self.error_bound + 1e-12 * np.abs(gain)
        return np.where(changes, np.copysign(np.inf, rise), q)

    def _headline(self) -> str:
        amount = f"{self.start_value:.7g}"
        if limit := within_limit(self):
            each = " a step" * self.criterion.average
            amount = f"{earned(self):.7g} {limit} ({amount}{each} without it)"
        return (
            f"{type(self).__name__} of {self.mdp.n_states:,} states, {self.criterion}: start "
            f"{worth(self.mdp.minimize)} {amount}, error bound {self.error_bound:.1e}"
        )

    def _tables(self) -> list[Table]:
        return [values_table(self)]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution(Evaluation, HasPolicy):
    """The optimal values, and a policy that earns them to within `error_bound`.

    Attributes:
        choices: The position of each state's action. `policy` wraps it.
        tie: Q-values that differ by no more than this, and rounding, count as equal.
        trusted: For a model from a log, the pairs that the data allow it to choose from.
        iterations: How many times the policy was improved.
        sweeps: How many passes were made over the states, in backups and in evaluation.
    """

    choices: Ints = field()
    tie: float
    method: str
    iterations: int
    sweeps: int
    history: History | None = None
    trusted: Bools | None = None

    @property
    def policy(self) -> Policy:
        mdp, average = self.mdp, self.criterion.average
        made = mdp.minimize, mdp.source, None if average else self.criterion.discount, average
        return Policy(mdp.spaces, self.choices, self._state_q, *made)

    def action(self, state: Hashable, t: int = 0) -> Any:
        """The best action in a state, or None if it is terminal."""
        return self.policy.action(state, t)

    def best_actions(self, state: Hashable, t: int = 0) -> list[Any]:
        """Every action that ties for the best Q-value.

        At discount 1 that includes those that only pass time for free. `action` ends soonest.
        """
        position = self.mdp.states.index(state)
        q = self.mdp.signed(self._pair_q(t, position))
        if self.trusted is not None:
            q[~self.trusted[self.mdp.pairs(position)]] = -np.inf
        best = q.max(initial=-np.inf)
        bar = best - 1e-12 * abs(best) if np.isfinite(best) else best
        chosen, offered = self.action(state, t), self.mdp.available(state)

        def ties(action: Any, value: float) -> bool:
            # Errors in the values cancel as far as two actions lead to the same states.
            near = value >= bar - self.tie
            return bool(near and value >= bar - self.tie * self._distance(state, action, chosen))

        return [a for a, value in zip(offered, q, strict=True) if a == chosen or ties(a, value)]

    def _distance(self, state: Hashable, one: Hashable, other: Hashable) -> float:
        """The total variation distance between two actions' next states."""
        gaps: defaultdict[Any, float] = defaultdict(float)
        for action, sign in ((one, 1), (other, -1)):
            for probability, to, _, ends in self.mdp.outcomes(state, action):
                gaps[ends, None if ends else to] += sign * probability
        return sum(map(abs, gaps.values())) / 2

    def to_frame(self, t: int = 0) -> pl.DataFrame:
        """A row for each state, by name, with its best action and its value."""
        frame = super().to_frame(t).insert_column(1, self.policy.to_series(t))
        return frame.hstack(support(self.mdp, self.policy.at(t)))

    def _tables(self) -> list[Table]:
        return [solution_table(self)]

    def _state_q(self, position: int, t: int) -> Floats:
        q = np.full(self.mdp.n_actions, np.nan)
        q[self.mdp.pair_action[self.mdp.pairs(position)]] = self._pair_q(t, position)
        return q


def earned(result: Evaluation) -> float:
    """The figure that leads: the start value, within the model's time limit if it has one."""
    return result.start_value if result.value_within_limit is None else result.value_within_limit


def within_limit(result: Evaluation) -> str:
    """Words for `earned`, or none if it is just the start value."""
    if result.value_within_limit is None or not result.criterion.outlasts(result.mdp.time_limit):
        return ""
    return f"within the time limit of {counted(result.mdp.time_limit or 0, 'step')}"


def values_table(result: Evaluation, most: int = FIRST_ROWS) -> Table:
    return state_table(result.mdp.spaces, most, {}, _values(result, most))


def solution_table(best: Solution, most: int = FIRST_ROWS) -> Table:
    spaces, ties = best.mdp.spaces, []
    for state in spaces.states[:most]:
        others = [a for a in best.best_actions(state) if a != best.action(state)]
        named = [str(action_name(spaces, action)) for action in others[:MOST_TIES]]
        ties.append(", ".join(named) + (", ..." if len(others) > MOST_TIES else ""))
    actions = best.policy.at(0)
    words = {"action": action_names(spaces, actions, most)} | (
        {"as good": ties} if any(ties) else {}
    )
    return state_table(
        spaces, most, words, _values(best, most) | support_columns(best.mdp, actions, most)
    )


def _values(result: Evaluation, most: int) -> dict[str, Any]:
    title = worth(result.mdp.minimize) + (" per step" if result.criterion.average else "")
    columns = {title: result.values} | ({} if result.bias is None else {"bias": result.bias})
    return {name: numbers(v[:most].tolist(), result.error_bound) for name, v in columns.items()}
