"""The interface of every policy, and the two kinds that are tables."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from qladder.model.arrays import EPS, Bools, Floats, Ints, as_floats, frozen
from qladder.model.evidence import Source
from qladder.model.identity import clash
from qladder.model.leftovers import drop_leftovers
from qladder.model.mdp import Spaces
from qladder.model.names import Names
from qladder.runtime.errors import Error, listing

if TYPE_CHECKING:
    import polars as pl

NO_ACTION = -1


# A policy as an array. Integers, by state or by step and state, are the positions of actions.
# Floats, by state and action, are their probabilities.
Choices = NDArray[Any]
# What a Gymnasium environment gives with each observation.
Info = Mapping[str, Any]


class BasePolicy(ABC):
    """An action, or the probabilities of actions, for an observation.

    Attributes:
        discount: The one that it was made for, if that is known.
    """

    discount: float | None = None

    @abstractmethod
    def __call__(self, observation: Any, *, action_mask: ArrayLike | None = None) -> Any:
        """The action for `env.step`, among those that `action_mask` allows."""

    @abstractmethod
    def probabilities(self, observation: Any, *, action_mask: ArrayLike | None = None) -> Floats:
        """The probability of each action, in order."""

    @abstractmethod
    def choices(self, spaces: Spaces) -> Choices:
        """The policy over a problem's states and actions. Refuses a problem that it is not for."""

    def with_code(self, code: Callable[..., object] | None) -> Self:
        """A loaded policy, with the user's function back in it if it had one."""
        return self


class HasPolicy(ABC):
    """A result that stands for its policy wherever one is taken."""

    @property
    @abstractmethod
    def policy(self) -> Any: ...


def policy_of(given: object) -> object:
    """A solution's or a run's policy. Anything else as it is."""
    return given.policy if isinstance(given, HasPolicy) else given


def own_discount(given: object) -> float | None:
    """The discount that a policy was made for. A mapping, an array or a function has none."""
    policy = policy_of(given)
    return policy.discount if isinstance(policy, BasePolicy) else None


@dataclass(frozen=True, eq=False)
class QTable:
    """Q-values by state and action, or by step, state and action."""

    values: Floats

    def __call__(self, position: int, t: int) -> Floats:
        return np.asarray((self.values if self.values.ndim == 2 else self.values[t])[position])


@dataclass(frozen=True, eq=False, repr=False)
class Policy(BasePolicy):
    """An action for each state. Call it on an observation, or ask by name with `action`.

    Attributes:
        table: The position of each state's action, or -1 where there is none. Under a horizon it
            has a row for each step. `numpy.asarray(policy)` gives it too.
        q: The Q-values of the state at a position and step, if they are known.
        minimize: Whether those are costs.
        source: The logged episodes that it was learned from, if any.
        discount: The one that it was made for, if that is known.
        average: Whether it was made for the long-run average, which has no discount.
    """

    spaces: Spaces
    table: Ints
    q: Callable[[int, int], Floats] | None = None
    minimize: bool = False
    source: Source | None = None
    discount: float | None = None
    average: bool = False

    def __post_init__(self) -> None:
        frozen(self.table)

    @property
    def horizon(self) -> int | None:
        return len(self.table) if self.table.ndim == 2 else None

    def __call__(self, observation: Any, t: int = 0, *, action_mask: Any = None) -> Any:
        """The action for `env.step`, among those that `action_mask` allows."""
        position = self.spaces.position(observation)
        action = int(self.at(t)[position])
        if self.spaces.partial and (action == NO_ACTION or self.spaces.actions[action] is None):
            state = self.spaces.states[position]
            raise Error(f"The log never acts in state {state!r}. Fall back on a rule of your own.")
        action = max(0, action)  # in a terminal state, any will do
        if action_mask is not None and np.shape(action_mask) != (len(self.spaces.actions),):
            action_mask = _padded(self.spaces, action_mask)
        if action_mask is not None and not action_mask[action]:
            q = self.q_values(observation, t)
            action = best_allowed(-q if self.minimize else q, action_mask)
        return self.spaces.actions[action] if self.spaces.by_name else action

    def probabilities(self, observation: Any, t: int = 0, *, action_mask: Any = None) -> Floats:
        """1 for the action that a call gives, and 0 for the others."""
        action, names = self(observation, t, action_mask=action_mask), self.spaces.actions
        return one_hot(names.index(action) if self.spaces.by_name else action, len(names))

    def choices(self, spaces: Spaces) -> Ints:
        return self.table if _same(self.spaces, spaces) else _aligned(spaces, self)

    def action(self, state: Hashable, t: int = 0) -> Any:
        """The name of a state's action at step `t`, or None in a terminal state."""
        action = self.at(t)[self.spaces.states.index(state)]
        return None if action == NO_ACTION else self.spaces.actions[action]

    def q_values(self, observation: Any, t: int = 0) -> Floats:
        """The Q-value of each action, or NaN where it is unavailable."""
        if self.q is None:
            raise Error("This policy has no Q-values. Get them from evaluate(mdp, policy).")
        self.at(t)
        return self.q(self.spaces.position(observation), t)

    def at(self, t: int) -> Ints:
        """The positions of the actions at step `t`, counted from 0."""
        if self.table.ndim == 1:
            return self.table
        return np.asarray(self.table[check_step(t, len(self.table))])

    def to_dict(self, t: int = 0) -> dict[Any, Any]:
        """`{state: action}` by name, without the terminal states."""
        pairs = zip(self.spaces.states, self.at(t).tolist(), strict=True)
        actions = [*self.spaces.actions, None]
        return {state: actions[a] for state, a in pairs if actions[a] is not None}

    def to_series(self, t: int = 0) -> pl.Series:
        """The actions' names as a column, with null in the terminal states."""
        import polars as pl

        positions = pl.Series(self.at(t)).replace(NO_ACTION, None)
        return self.spaces.actions.to_series("action").gather(positions)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Ints:
        return np.array(self.table, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        states = self.spaces.states
        shown = ", ".join(f"{state!r}: {self.action(state)!r}" for state in states[:8])
        when = f" at step 0 of {self.horizon}" if self.horizon else ""
        return f"<Policy{when}: {shown}{', ...' if len(states) > 8 else ''}>"


@dataclass(frozen=True, eq=False, repr=False)
class RandomizedPolicy(BasePolicy):
    """A probability for each action in each state. Make one with `as_policy`.

    Attributes:
        table: States by actions. A row of zeros is a state with no action. `numpy.asarray(policy)`
            gives it too.

    The other attributes are those of `Policy`.
    """

    spaces: Spaces
    table: Floats
    source: Source | None = None
    discount: float | None = None
    average: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "table", frozen(as_floats("table", self.table).copy()))
        if self.table.shape != (len(self.spaces.states), len(self.spaces.actions)):
            raise Error("A randomized policy needs a probability for each state and action.")
        check_probabilities(self.spaces, self.table)

    @property
    def horizon(self) -> None:
        """It never depends on time."""

    def __call__(
        self,
        observation: Any,
        *,
        action_mask: ArrayLike | None = None,
        rng: np.random.Generator | None = None,
    ) -> Any:
        """Draw an action for `env.step`. Give a NumPy generator as `rng` to repeat the draws."""
        row = self.probabilities(observation, action_mask=action_mask)
        action = int(np.random.default_rng(rng).choice(len(row), p=row))
        return self.spaces.actions[action] if self.spaces.by_name else action

    def probabilities(self, observation: Any, *, action_mask: ArrayLike | None = None) -> Floats:
        """The probability of each action, in order, given that `action_mask` allows it."""
        spaces, position = self.spaces, self.spaces.position(observation)
        everything = np.ones(len(spaces.actions) - (None in spaces.actions))
        row = self.table[position] * _padded(
            spaces, everything if action_mask is None else action_mask
        )
        if not row.any():
            state = spaces.states[position]
            raise Error(f"The policy gives state {state!r} no action that is allowed. Give it one.")
        return np.asarray(row / row.sum())

    def action(self, state: Hashable, rng: np.random.Generator | None = None) -> Any:
        """Draw the name of a state's action, or give None in a state that has none."""
        row, names = self.table[self.spaces.states.index(state)], self.spaces.actions
        if not row.any():
            return None
        return names[np.random.default_rng(rng).choice(len(row), p=row / row.sum())]

    def choices(self, spaces: Spaces) -> Choices:
        return self.table if _same(self.spaces, spaces) else from_mapping(spaces, self.to_dict())

    def to_dict(self) -> dict[Any, dict[Any, float]]:
        """`{state: {action: probability}}` by name, without what is never taken."""
        rows = zip(self.spaces.states, self.table, strict=True)
        names = self.spaces.actions
        return {s: {names[a]: float(p[a]) for a in np.flatnonzero(p)} for s, p in rows if p.any()}

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Floats:
        return np.array(self.table, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        states, actions = self.table.shape
        return f"<RandomizedPolicy: {states:,} states, {actions:,} actions>"


def _padded(spaces: Spaces, mask: ArrayLike) -> Bools:
    """A mask with a flag for the action None too, which a log's model may have."""
    n = len(spaces.actions) - (None in spaces.actions)
    if np.shape(mask) not in ((n,), (len(spaces.actions),)):
        raise Error(f"action_mask is {mask!r}. Give a flag for each of {n} actions.")
    return np.append(mask, 0)[: len(spaces.actions)].astype(bool)


def one_hot(position: int, count: int) -> Floats:
    return np.eye(1, count, position).ravel()


def best_of(q: Floats) -> Ints:
    """The position of the first highest value in each row, or -1 if all are NaN."""
    missing = np.isnan(q)
    return np.where(missing.all(axis=-1), NO_ACTION, np.where(missing, -np.inf, q).argmax(axis=-1))


def best_allowed(q: Floats, mask: ArrayLike) -> int:
    """The position of the highest value among those that a mask allows."""
    allowed = np.flatnonzero(mask)
    if not len(allowed):
        raise Error("action_mask allows no action. Allow one, or end the episode.")
    return int(allowed[max(0, int(best_of(q[allowed])))])


def check_step(t: object, steps: int) -> int:
    if isinstance(t, Integral) and 0 <= int(t) < steps:
        return int(t)
    raise Error(f"t is {t!r}. Give a step from 0 to {steps - 1}.")


def check_probabilities(spaces: Spaces, choices: Floats, acts: Bools | None = None) -> Floats:
    """Refuse a row that is no distribution, and return the rows' sums.

    Only the states that `acts` count, which by default are those whose row is not all 0.
    """
    acts = np.asarray(choices.any(axis=1)) if acts is None else acts
    sums: Floats = choices.sum(axis=1)
    wrong = acts & ~((np.abs(sums - 1) <= 1e-6) & (choices.min(axis=1) >= 0))
    if wrong.any():
        state = int(np.argmax(wrong))
        raise Error(
            f"In state {spaces.states[state]!r} the policy's probabilities are "
            f"{listing(choices[state].tolist())}. Make them at least 0, and add up to 1."
        )
    return sums


def _same(own: Spaces, spaces: Spaces) -> bool:
    """Whether a policy's states and actions are a problem's. Another family's are refused."""
    if own is spaces:
        return True
    relabelled = own.family and spaces.family and own.action_labels != spaces.action_labels
    if relabelled or clash(own.family, spaces.family):
        raise Error(
            f"This policy was made for {_describe(own)}, and its actions may mean something else "
            f"in {_describe(spaces)}. If you know that they do not, pass policy.to_dict()."
        )
    return own.states == spaces.states and own.actions == spaces.actions


def _aligned(spaces: Spaces, policy: Policy) -> Ints:
    """A policy's actions, matched by name to states and actions in another order."""
    own = policy.spaces
    partial = own.partial or spaces.partial
    states = [own.find(state) for state in spaces.states]
    if not partial and (None in states or len(own.states) != len(states)):
        raise Error(
            f"This policy was made for a problem with other states ({len(own.states):,}: "
            f"{listing(own.states, 3)}) than this one ({len(states):,}: "
            f"{listing(spaces.states, 3)}). Solve this one, or give a mapping from its states."
        )
    actions = np.full(len(own.actions) + 1, NO_ACTION)
    for action in np.setdiff1d(policy.table, NO_ACTION):
        if own.actions[action] in spaces.actions or not partial:
            actions[action] = spaces.actions.index(own.actions[action])
    rows = np.array([-1 if state is None else state for state in states])
    return np.where(rows < 0, NO_ACTION, actions[policy.table[..., rows]])


def _describe(spaces: Spaces) -> str:
    labels = f" (actions {', '.join(spaces.action_labels)})" if spaces.action_labels else ""
    return f"{spaces.family}{labels}"


def from_mapping(spaces: Spaces, policy: Mapping[Any, Any]) -> Choices:
    """From `{state: action}` or `{state: {action: probability}}`."""

    def known(names: Names, entries: Mapping[Any, Any]) -> dict[int, Any]:
        kept = (name for name in entries if not spaces.partial or name in names)
        return {names.index(name): entries[name] for name in kept if entries[name] is not None}

    given = known(spaces.states, policy)
    if not any(isinstance(choice, Mapping) for choice in given.values()):
        actions = np.full(len(spaces.states), NO_ACTION)
        for state, choice in given.items():
            if not spaces.partial or choice in spaces.actions:
                actions[state] = spaces.actions.index(choice)
        return actions
    table = spaces.table(0.0)
    for state, choice in given.items():
        shares = known(spaces.actions, choice if isinstance(choice, Mapping) else {choice: 1.0})
        table[state, list(shares)] = as_floats("The policy's probabilities", list(shares.values()))
    return without_leftovers(table)


def without_leftovers(table: Floats) -> Floats:
    """With 0 for what rounding left of one minus the rest."""
    if not ((np.abs(table) < 1e-14) & (table != 0)).any():
        return table
    flat = table.flatten()
    drop_leftovers(flat, np.arange(0, table.size + 1, table.shape[1]), EPS)
    return flat.reshape(table.shape)
