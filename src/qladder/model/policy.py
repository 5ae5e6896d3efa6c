"""Policies, and the forms in which a user may give one."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from qladder.model.arrays import (
    EPS,
    Floats,
    Indices,
    Ints,
    as_floats,
    by_label,
    frozen,
    row_of_each,
)
from qladder.model.evidence import Source
from qladder.model.identity import clash
from qladder.model.leftovers import drop_leftovers
from qladder.model.mdp import MDP, Spaces
from qladder.model.names import Names
from qladder.runtime.errors import Error, listing

if TYPE_CHECKING:
    import polars as pl

NO_ACTION = -1


@dataclass(frozen=True, eq=False)
class QTable:
    """Q-values by state and action, or by step, state and action."""

    values: Floats

    def __call__(self, position: int, t: int) -> Floats:
        return np.asarray((self.values if self.values.ndim == 2 else self.values[t])[position])


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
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
            action_mask = self._padded(action_mask)
        if action_mask is not None and not action_mask[action]:
            q = self.q_values(observation, t)
            action = best_allowed(-q if self.minimize else q, action_mask)
        return self.spaces.actions[action] if self.spaces.by_name else action

    def _padded(self, mask: Any) -> Any:
        """A mask with a flag for the action None too, which a log's model may have."""
        n = len(self.spaces.actions) - (None in self.spaces.actions)
        if np.shape(mask) != (n,):
            raise Error(f"action_mask is {mask!r}. Give a flag for each of {n} actions.")
        return np.append(mask, 0)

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

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.table, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        states = self.spaces.states
        shown = ", ".join(f"{state!r}: {self.action(state)!r}" for state in states[:8])
        when = f" at step 0 of {self.horizon}" if self.horizon else ""
        return f"<Policy{when}: {shown}{', ...' if len(states) > 8 else ''}>"


def own_discount(policy: Any) -> float | None:
    """The discount that a table or a network was made for. Other forms of policy have none."""
    known = isinstance(policy, Policy) or hasattr(policy, "architecture")
    return policy.discount if known else None


def best_of(q: Floats) -> Any:
    """The position of the first highest value in each row, or -1 if all are NaN."""
    missing = np.isnan(q)
    return np.where(missing.all(axis=-1), NO_ACTION, np.where(missing, -np.inf, q).argmax(axis=-1))


def best_allowed(q: Floats, mask: Any) -> int:
    """The position of the highest value among those that a mask allows."""
    allowed = np.flatnonzero(mask)
    if not len(allowed):
        raise Error("action_mask allows no action. Allow one, or end the episode.")
    return int(allowed[max(0, best_of(q[allowed]))])


def check_step(t: object, steps: int) -> int:
    if isinstance(t, Integral) and 0 <= int(t) < steps:
        return int(t)
    raise Error(f"t is {t!r}. Give a step from 0 to {steps - 1}.")


def as_choices(spaces: Spaces, policy: Any) -> Any:
    """Any form of policy as an array over `spaces`.

    Returns:
        Integers, by state or by step and state: the positions of actions. Or floats, by state
        and action: their probabilities. Neither is yet checked against what each state offers.
    """
    if hasattr(policy, "columns"):
        raise Error("A policy cannot be a frame. Pass ql.read_policy(frame, mdp).")
    policy = by_label(policy)
    policy = getattr(policy, "policy", policy)
    if isinstance(policy, Policy):
        return _aligned(spaces, policy)
    if isinstance(policy, Mapping):
        return _from_mapping(spaces, policy)
    if hasattr(policy, "architecture"):
        raise Error(
            "A network is no table of these states. If it was trained on them, pass run.policy."
        )
    if callable(policy):
        raise Error("A policy cannot be a function. Pass {s: function(s) for s in mdp.states}.")
    array = as_floats("A policy that is not a mapping", policy)
    n_states, n_actions = len(spaces.states), len(spaces.actions)
    if array.shape == (n_states, n_actions):
        return _without_leftovers(array)
    if array.shape != (n_states,):
        raise Error(
            f"The policy has shape {array.shape}. Give {(n_states,)} positions of actions, "
            f"{(n_states, n_actions)} probabilities, or a mapping from states to actions."
        )
    valid = (array == np.floor(array)) & (array >= NO_ACTION) & (array < n_actions)
    if not valid.all():
        state = int(np.argmin(valid))
        raise Error(
            f"The policy gives state {spaces.states[state]!r} the action {array[state]:g}. An "
            f"array holds positions, 0 to {n_actions - 1}; to use names, give a mapping."
        )
    return array.astype(np.int64)


def chosen_pairs(mdp: MDP, actions: Ints) -> Indices:
    """The pair that each state takes, in order and without the terminal states."""
    owner = row_of_each(mdp.first_pair)
    pairs = np.flatnonzero(mdp.pair_action == actions[owner])
    lacking = ~mdp.terminal
    lacking[owner[pairs]] = False
    if lacking.any():
        state = int(np.argmax(lacking))
        raise _unavailable(mdp, state, int(actions[state]))
    return pairs.astype(np.uint32)


def stationary(actions: Ints) -> Ints:
    """The actions of a policy that must not depend on time."""
    if actions.ndim == 2:
        raise Error(
            f"This policy depends on time. Use it under horizon={len(actions)}, or take one step's "
            "actions with policy.at(t)."
        )
    return actions


def pair_weights(mdp: MDP, choices: Any) -> Floats:
    """The probability with which a policy that does not depend on time takes each pair."""
    if choices.dtype.kind != "f":
        weights = np.zeros(len(mdp.pair_action))
        weights[chosen_pairs(mdp, stationary(choices))] = 1.0
        return weights
    owner = row_of_each(mdp.first_pair)
    stray = (choices != 0) & ~mdp.terminal[:, None]
    stray[owner, mdp.pair_action] = False
    if stray.any():
        raise _unavailable(mdp, *np.argwhere(stray)[0])
    sums = check_probabilities(mdp.spaces, choices, ~mdp.terminal)
    return np.asarray(choices[owner, mdp.pair_action] / sums[owner])


def check_probabilities(spaces: Spaces, choices: Floats, acts: Any) -> Floats:
    """Refuse a state that `acts` and whose row is not a distribution. Returns the rows' sums."""
    sums: Floats = choices.sum(axis=1)
    wrong = acts & ~((np.abs(sums - 1) <= 1e-6) & (choices.min(axis=1) >= 0))
    if wrong.any():
        state = int(np.argmax(wrong))
        raise Error(
            f"In state {spaces.states[state]!r} the policy's probabilities are "
            f"{listing(choices[state].tolist())}. Make them at least 0, and add up to 1."
        )
    return sums


def _unavailable(mdp: MDP, position: int, action: int) -> Error:
    state = mdp.states[position]
    taken = (
        "no action" if action == NO_ACTION else f"the unavailable action {mdp.actions[action]!r}"
    )
    return Error(
        f"The policy gives state {state!r} {taken}. Choose from {listing(mdp.available(state))}."
    )


def _aligned(spaces: Spaces, policy: Policy) -> Ints:
    own = policy.spaces
    if own is spaces:
        return policy.table
    relabelled = own.family and spaces.family and own.action_labels != spaces.action_labels
    if relabelled or clash(own.family, spaces.family):
        raise Error(
            f"This policy was made for {_describe(own)}, and its actions may mean something else "
            f"in {_describe(spaces)}. If you know that they do not, pass policy.to_dict()."
        )
    if own.states == spaces.states and own.actions == spaces.actions:
        return policy.table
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


def _from_mapping(spaces: Spaces, policy: Mapping[Any, Any]) -> Any:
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
        odds = known(spaces.actions, choice if isinstance(choice, Mapping) else {choice: 1.0})
        table[state, list(odds)] = as_floats("The policy's probabilities", list(odds.values()))
    return _without_leftovers(table)


def _without_leftovers(table: Floats) -> Floats:
    """With 0 for what rounding left of one minus the rest."""
    if not ((np.abs(table) < 1e-14) & (table != 0)).any():
        return table
    flat = table.flatten()
    drop_leftovers(flat, np.arange(0, table.size + 1, table.shape[1]), EPS)
    return flat.reshape(table.shape)
