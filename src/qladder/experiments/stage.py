"""A problem made ready to learn or play on, with its time limit and its discount settled."""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from qladder.core.arrays import Bools, Floats
from qladder.core.errors import check_count, check_number
from qladder.core.model import MDP, Spaces
from qladder.core.policy import NO_ACTION, as_choices, check_probabilities, pair_weights, stationary
from qladder.problems.lookup import is_file, resolve

DEFAULT_DISCOUNT = 0.99
DEFAULT_TIME_LIMIT = 10_000


@dataclass(frozen=True)
class Stage:
    """A model, or else an environment.

    Attributes:
        own_limit: Whether the time limit is the problem's or the user's, not the default.
    """

    mdp: MDP | None
    env: Any
    spaces: Spaces
    time_limit: int
    own_limit: bool
    stated_discount: float | None

    @property
    def model(self) -> MDP | None:
        """The model, or the one behind an environment from `to_gymnasium`, to check policies on."""
        behind = None if self.env is None else getattr(self.env.unwrapped, "mdp", None)
        return behind if isinstance(behind, MDP) and not self.spaces.by_name else self.mdp

    @property
    def minimize(self) -> bool:
        return self.mdp is not None and self.mdp.minimize

    def discount(self, given: float | None) -> float:
        if given is not None:
            return check_number("discount", given, 0, 1)
        return DEFAULT_DISCOUNT if self.stated_discount is None else self.stated_discount

    def signed(self, values: Floats) -> Floats:
        return 0.0 - values if self.minimize else values.copy()

    def available(self) -> Bools | None:
        return None if self.mdp is None else self.mdp.by_state_and_action(1.0, 0.0) > 0

    def probabilities(self, policy: Any) -> Floats:
        """A policy as states by actions. None is any available action at random."""
        if policy is None:
            available = self.available()
            table = self.spaces.table(1.0) if available is None else available * 1.0
            return np.asarray(table / np.maximum(1, table.sum(axis=1, keepdims=True)))
        choices = as_choices(self.spaces, policy)
        if self.model is not None:
            return self.model.by_state_and_action(pair_weights(self.model, choices), 0.0)
        if choices.dtype.kind == "f":
            acts = choices.any(axis=1)
            sums = check_probabilities(self.spaces, choices, acts)
            return np.asarray(choices / np.where(acts, sums, 1.0)[:, None])
        table, states = self.spaces.table(0.0), np.flatnonzero(choices != NO_ACTION)
        table[states, stationary(choices)[states]] = 1.0
        return table

    def cut_off(self, count: int, episodes: int) -> tuple[str, ...]:
        """A note on the `count` episodes that the time limit ended."""
        limit = "the time limit" if self.own_limit else "the default max_episode_steps"
        limit += f" of {self.time_limit:,} steps"
        return (f"{count:,} of {episodes:,} episodes were cut off, by {limit}.",) if count else ()


@contextmanager
def staged(problem: Any, max_episode_steps: int | None) -> Iterator[Stage]:
    """An environment that is made here is closed afterwards."""
    limit = (
        None if max_episode_steps is None else check_count("max_episode_steps", max_episode_steps)
    )
    if is_file(problem):
        from qladder.sources.logs import looks_like_log, read_log

        problem = read_log(problem) if looks_like_log(problem) else problem
    found = resolve(problem, limit)
    if isinstance(found, MDP):
        limit = limit or found.time_limit
        yield Stage(
            found, None, found.spaces, limit or DEFAULT_TIME_LIMIT, bool(limit), found.discount
        )
        return
    from qladder.sources import gym_spaces

    try:
        limit = min(filter(None, (limit, gym_spaces.time_limit(found))), default=None)
        stated = getattr(getattr(found.unwrapped, "mdp", None), "discount", None)
        spaces = gym_spaces.spaces_of(found)
        yield Stage(None, found, spaces, limit or DEFAULT_TIME_LIMIT, bool(limit), stated)
    finally:
        if found is not problem:
            found.close()


def as_seed(seed: int | None) -> int:
    """The seed given, or a fresh one, which results record so that they can be repeated."""
    return secrets.randbits(32) if seed is None else check_count("seed", seed, 0)
