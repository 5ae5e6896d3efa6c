"""The one sparse model."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from qladder.model.arrays import (
    Bools,
    Floats,
    Indices,
    frozen,
    reduce_rows,
    row_lengths,
    row_of,
    row_of_each,
)
from qladder.model.evidence import Evidence, Source
from qladder.model.layouts import Board, GridMap
from qladder.model.names import Names
from qladder.runtime.display import FIRST_ROWS, Shown, Table, more
from qladder.runtime.errors import Error, listing
from qladder.runtime.memory import check_size


@dataclass(frozen=True, eq=False)
class Spaces:
    """What a policy must know of its problem.

    Attributes:
        family: Problems of one family give their states and actions the same meaning.
        action_labels: Words for actions whose names are bare numbers.
        by_name: Whether the environment's observations and actions are names, not positions.
        partial: Whether they come from a log, which may have seen only some of its problem.
    """

    states: Names
    actions: Names
    family: str | None = None
    action_labels: tuple[str, ...] | None = None
    by_name: bool = False
    partial: bool = False

    @property
    def action_words(self) -> Sequence[Any]:
        return self.action_labels or self.actions

    def find(self, state: Any) -> int | None:
        """The position of a state, or None. In a log's file, one such as (1, 2) was text."""
        position = self.states.find(state)
        return self.states.find(str(state)) if position is None and self.partial else position

    def position(self, observation: Any) -> int:
        """The position of the state that an environment's observation stands for."""
        if isinstance(observation, np.ndarray):
            observation = (
                tuple(observation.ravel().tolist()) if observation.ndim else observation.item()
            )
        if self.by_name:
            found = self.find(observation)
            return self.states.index(observation) if found is None else found
        if isinstance(observation, Integral) and 0 <= int(observation) < len(self.states):
            return int(observation)
        raise Error(
            f"An observation is a position from 0 to {len(self.states) - 1}, not {observation!r}. "
            "To ask by name, use .action(state)."
        )

    def table(self, fill: float) -> Floats:
        """A new array of states by actions."""
        shape = len(self.states), len(self.actions)
        check_size(
            f"A table of {shape[0]:,} states by {shape[1]:,} actions",
            8 * shape[0] * shape[1],
            "Let the states share their action names, or ask for one state at a time.",
        )
        return np.full(shape, fill, np.float64)


class Outcome(NamedTuple):
    """One thing that can follow an action."""

    probability: float
    next_state: Any
    reward: float
    terminated: bool


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MDP(Shown):
    """An immutable, sparse Markov decision process. Make one with a `from_*` function.

    A state owns a run of state-action *pairs*, in the order of `actions`, and a pair owns a run of
    outcomes. A state with no pairs is terminal.

    Attributes:
        first_pair: The pairs of state s are `first_pair[s]:first_pair[s + 1]`.
        pair_action: Each pair's action.
        pair_reward: Each pair's expected reward. Costs are stored negated.
        first_outcome: The outcomes of pair p are `first_outcome[p]:first_outcome[p + 1]`.
        probability: Each outcome's probability, above zero.
        successor: Each outcome's next state, or `n_states` if it ends the episode.
        ascending: Whether every pair's successors are in strictly rising order.
        final_state: The next state of each outcome that ends the episode, in order.
        outcome_reward: Each outcome's reward, or None if each pays its pair's.
        start: The probability of starting in each state.
        discount: The discount that the problem states, if any.
        minimize: Whether the user's numbers are costs.
        time_limit: The step limit of the environment that the model came from, if any.
        evidence: The data behind a model that was estimated from a log.
        notes: What a reader of the results should know about the model.
    """

    spaces: Spaces
    first_pair: Indices
    pair_action: Indices
    pair_reward: Floats
    first_outcome: Indices
    probability: Floats
    successor: Indices
    ascending: bool
    final_state: Indices
    outcome_reward: Floats | None
    start: Floats
    discount: float | None = None
    minimize: bool = False
    time_limit: int | None = None
    layout: GridMap | Board | None = None
    evidence: Evidence | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for array in self._arrays():
            frozen(array)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def __deepcopy__(self, _: object) -> MDP:
        return self

    def _arrays(self) -> list[Any]:
        return [value for value in vars(self).values() if isinstance(value, np.ndarray)]

    @property
    def states(self) -> Names:
        return self.spaces.states

    @property
    def actions(self) -> Names:
        return self.spaces.actions

    @property
    def n_states(self) -> int:
        return len(self.first_pair) - 1

    @property
    def n_actions(self) -> int:
        return len(self.actions)

    @property
    def nbytes(self) -> int:
        """The memory that the arrays take."""
        return sum(array.nbytes for array in self._arrays())

    @property
    def terminal(self) -> Bools:
        """Which states have no action."""
        return np.equal(self.first_pair[1:], self.first_pair[:-1])

    @cached_property
    def next_state(self) -> Indices:
        """Each outcome's next state, whether or not the episode ends there."""
        if not len(self.final_state):
            return self.successor.view()
        states = self.successor.copy()
        states[states == self.n_states] = self.final_state
        return frozen(states)

    @property
    def source(self) -> Source | None:
        """The logged episodes that it was estimated from, if any."""
        return self.evidence.source if self.evidence else None

    def outcome_rewards(self) -> Floats:
        """Each outcome's reward. Costs are negated."""
        if self.outcome_reward is None:
            return np.repeat(self.pair_reward, row_lengths(self.first_outcome))
        return self.outcome_reward

    def reward_of(self, pair: int, outcome: int) -> float:
        """What one outcome of a pair pays. A cost is negated."""
        rewards = self.outcome_reward
        return float(self.pair_reward[pair] if rewards is None else rewards[outcome])

    def signed(self, values: Floats) -> Floats:
        """Rewards as the user's numbers, or back: negated for a model of costs."""
        return 0.0 - values if self.minimize else values

    def pairs(self, position: int) -> slice:
        """The pairs of the state at a position."""
        return slice(int(self.first_pair[position]), int(self.first_pair[position + 1]))

    def available(self, state: Hashable) -> list[Any]:
        """The actions that a state offers."""
        return [self.actions[a] for a in self.pair_action[self.pairs(self.states.index(state))]]

    def outcomes(self, state: Hashable, action: Hashable) -> list[Outcome]:
        """What can follow an action in a state."""
        offered = self.available(state)
        if action not in offered:
            raise Error(
                f"State {state!r} has no action {action!r}. It has: {listing(offered) or 'none'}."
            )
        pair = self.pairs(self.states.index(state)).start + offered.index(action)
        row = slice(self.first_outcome[pair], self.first_outcome[pair + 1])
        paid = np.full(row.stop - row.start, self.pair_reward[pair])
        rewards = self.signed(paid if self.outcome_reward is None else self.outcome_reward[row])
        return [
            Outcome(float(p), self.states[s], float(r), bool(to == self.n_states))
            for p, s, r, to in zip(
                self.probability[row],
                self.next_state[row],
                rewards,
                self.successor[row],
                strict=True,
            )
        ]

    def by_state_and_action(self, per_pair: Floats | float, fill: float = np.nan) -> Floats:
        """A number for each pair as a table, with `fill` for unavailable actions."""
        table = self.spaces.table(fill)
        table[row_of_each(self.first_pair), self.pair_action] = per_pair
        return table

    def offered(self) -> Bools:
        """States by actions: which are available."""
        return self.by_state_and_action(1.0, 0.0) > 0

    def expected(self, values: Floats, pairs: slice | None = None) -> Floats:
        """The mean value of what follows each pair. The end of an episode is worth zero."""
        first = self.first_outcome
        if pairs is not None:
            first = first[pairs.start : pairs.stop + 1]
        row = slice(first[0], first[-1])
        successor = self.successor[row]
        terms = values.take(successor, mode="clip")
        terms[successor == self.n_states] = 0.0
        terms *= self.probability[row]
        return reduce_rows(np.add, terms, first - first[0])

    def __repr__(self) -> str:
        return f"<{self._headline()}>"

    def _tables(self) -> list[Table]:
        return [model_table(self)]

    def _headline(self) -> str:
        n_terminal = np.count_nonzero(self.terminal)
        parts = [
            f"{self.n_states:,} states" + (f" ({n_terminal:,} terminal)" if n_terminal else ""),
            f"{self.n_actions:,} actions",
            f"{len(self.successor):,} outcomes",
            *(["costs"] if self.minimize else []),
            *([f"discount {self.discount:g}"] if self.discount is not None else []),
        ]
        return f"{type(self).__name__}: {', '.join(parts)}"


def model_behind(env: Any) -> MDP | None:
    """The model that an environment from `to_gymnasium` plays."""
    mdp = getattr(getattr(env, "unwrapped", None), "mdp", None)
    return mdp if isinstance(mdp, MDP) else None


def action_name(spaces: Spaces, action: Hashable) -> Any:
    """An action's name, with the word for it if that is a bare number."""
    if action is None or not spaces.action_labels:
        return action
    return f"{action} ({spaces.action_labels[spaces.actions.index(action)]})"


def model_table(mdp: MDP, most: int = FIRST_ROWS) -> Table:
    """The first outcomes, with the columns that `from_table` reads."""
    rows = []
    for outcome in range(min(most, len(mdp.successor))):
        pair = row_of(mdp.first_outcome, outcome)
        reward = mdp.reward_of(pair, outcome)
        rows.append(
            [
                mdp.states[row_of(mdp.first_pair, pair)],
                action_name(mdp.spaces, mdp.actions[mdp.pair_action[pair]]),
                mdp.states[mdp.next_state[outcome]],
                f"{mdp.probability[outcome]:.6g}",
                f"{-reward if mdp.minimize else reward:z.6g}",
                "yes" if mdp.successor[outcome] == mdp.n_states else "",
            ]
        )
    paid = "cost" if mdp.minimize else "reward"
    titles = ["state", "action", "next state", "probability", paid, "terminated"]
    return Table(titles, rows, left=3, footer=more(len(mdp.successor) - most, "outcome"))
