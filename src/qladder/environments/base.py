"""The interface that the verbs learn and play through, whatever the problem is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from qladder.environments.episodes import Chunk, Playing
from qladder.model.arrays import Bools, Floats, Ints
from qladder.model.choices import as_choices, chosen_pairs, pair_weights, stationary
from qladder.model.mdp import MDP, Spaces
from qladder.model.policy import NO_ACTION, Choices, check_probabilities
from qladder.results.budget import Budget
from qladder.runtime.errors import Error

if TYPE_CHECKING:
    from qladder.environments.encoding import Encoding
    from qladder.environments.transitions import Behaviour, Collector


@dataclass(frozen=True, eq=False, kw_only=True)
class Environment(ABC):
    """A problem made ready to learn or play on. `problems.resolve` makes one.

    Attributes:
        title: A few words that name the problem.
        env: The Gymnasium environment, or None if a model is played directly.
        asked_limit: The user's time limit.
        stated_limit: The time limit that holds, if it is the problem's or the user's.
        default_limit: The time limit where none is stated.
        made: Closes the Gymnasium environments that were made for it, at the end of a `with`.
        compiled: Whether its episodes can run in compiled code, which releases the GIL.
        offline: Whether its transitions come from a log, so that an agent cannot choose them.
        vector: Whether it is a vector environment, which resets and limits its own episodes.
    """

    title: str
    env: Any = None
    asked_limit: int | None = None
    stated_limit: int | None = None
    default_limit: int = 10_000
    stated_discount: float | None = None
    made: ExitStack = field(default_factory=ExitStack)

    compiled: ClassVar[bool] = False
    offline: ClassVar[bool] = False
    vector: ClassVar[bool] = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.made.close()

    # What the problem is.

    @property
    def time_limit(self) -> int:
        return self.stated_limit or self.default_limit

    @property
    @abstractmethod
    def finite(self) -> Spaces:
        """The states and actions, for what needs a table of them. Others are refused."""

    @cached_property
    def spaces(self) -> Spaces | None:
        """The states and actions, if they are finite."""
        try:
            return self.finite
        except Error:
            return None

    @property
    @abstractmethod
    def model(self) -> MDP | None:
        """The model that it plays, if it is known to play one."""

    @abstractmethod
    def as_model(self) -> MDP:
        """Its model, from a transition table if need be. One that has none is refused."""

    @property
    @abstractmethod
    def family(self) -> str | None:
        """Problems of one family give their observations and actions the same meaning."""

    @property
    @abstractmethod
    def identity(self) -> dict[str, object]:
        """What tells this problem from others. Saved runs hold it. An unknown part is None."""

    @property
    @abstractmethod
    def notes(self) -> tuple[str, ...]:
        """What a reader of any returns should know about the problem."""

    @property
    def minimize(self) -> bool:
        """Whether results are costs. The loops themselves always see rewards."""
        return False

    def signed(self, values: Floats) -> Floats:
        """A copy, negated if results are costs: from rewards to the user's sign, or back."""
        return 0.0 - values if self.minimize else values.copy()

    # Experience.

    @abstractmethod
    def play(self, policy: object, playing: Playing) -> Iterator[Chunk]:
        """A policy's episodes, in order. None is any available action at random."""

    @abstractmethod
    def encoding(self) -> Encoding:
        """How a network reads its observations."""

    @abstractmethod
    def collector(self, behaviour: Behaviour, n_envs: int) -> Collector:
        """For training a network on `n_envs` environments, as many as `side_by_side` allows."""

    def side_by_side(self, wanted: int) -> int:
        """How many environments can be played at once."""
        return wanted

    def twin(self) -> Environment | None:
        """The same problem, to play without disturbing this one, if that can be had."""
        return self

    def budget(self, steps: int | None, episodes: int | None) -> Budget:
        return Budget.of(steps, episodes)

    # Policies that are tables.

    def available(self) -> Bools | None:
        """States by actions, if that is known before they are visited."""
        return None

    def choices(self, policy: object) -> Choices:
        """A policy as an array, checked against the model if there is one. None is at random."""
        if policy is None:
            return self.probabilities(None)
        choices = as_choices(self.finite, policy)
        if choices.dtype.kind == "f":
            return self.probabilities(choices)
        if self.model is not None:
            for actions in np.atleast_2d(choices):
                chosen_pairs(self.model, actions)
        return choices

    def probabilities(self, policy: object) -> Floats:
        """A policy as states by actions. None is any available action at random."""
        if policy is None:
            available = self.available()
            table = self.finite.table(1.0) if available is None else available * 1.0
            return np.asarray(table / np.maximum(1, table.sum(axis=1, keepdims=True)))
        choices = as_choices(self.finite, policy)
        if self.model is not None:
            return self.model.by_state_and_action(pair_weights(self.model, choices), 0.0)
        if choices.dtype.kind == "f":
            sums = check_probabilities(self.finite, choices)
            return np.asarray(choices / np.where(sums > 0, sums, 1.0)[:, None])
        table, states = self.finite.table(0.0), np.flatnonzero(choices != NO_ACTION)
        table[states, stationary(choices)[states]] = 1.0
        return table

    # Notes on how episodes ended.

    def at_limit(self, lengths: Ints, truncated: Bools) -> Bools:
        """The episodes that the time limit ended. The environment cut off any others itself."""
        return np.asarray(truncated & (lengths == self.time_limit))

    def endings(self, lengths: Ints, truncated: Bools, counted: bool = True) -> tuple[str, ...]:
        """Notes on what cut episodes off. With `counted`, the environment's own are counted too."""
        limited = self.at_limit(lengths, truncated)
        notes, own = self.cut_off(int(limited.sum()), len(lengths)), lengths[truncated & ~limited]
        if not len(own):
            return notes
        if not counted:
            return (*notes, "Some episodes were cut off by the environment itself.")
        after = " to ".join(f"{steps:,}" for steps in np.unique([own.min(), own.max()]))
        share = f"{len(own):,} of {len(lengths):,} episodes"
        return (*notes, f"{share} were cut off by the environment itself, after {after} steps.")

    def cut_off(self, count: int, episodes: int) -> tuple[str, ...]:
        """A note on the `count` episodes that the time limit ended."""
        limit = "the time limit" if self.stated_limit else "the default max_episode_steps"
        limit = "a time limit" if self.vector else f"{limit} of {self.time_limit:,} steps"
        return (f"{count:,} of {episodes:,} episodes were cut off, by {limit}.",) if count else ()
