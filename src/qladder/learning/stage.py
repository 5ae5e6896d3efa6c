"""A problem made ready to learn or play on, with its time limit and its discount settled."""

from __future__ import annotations

import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from qladder.model.arrays import Bools, Floats, Ints
from qladder.model.identity import digest, kind_of
from qladder.model.mdp import MDP, Spaces, model_behind
from qladder.model.policy import (
    NO_ACTION,
    as_choices,
    check_probabilities,
    own_discount,
    pair_weights,
    stationary,
)
from qladder.problems.resolve import is_file, resolve, title_of
from qladder.runtime.display import CHANGED
from qladder.runtime.errors import Error, check_count, check_number

DEFAULT_DISCOUNT = 0.99
DEFAULT_TIME_LIMIT = 10_000


@dataclass(frozen=True)
class Stage:
    """A model, or else an environment.

    Attributes:
        title: A few words that name the problem.
        own_limit: Whether the time limit is the problem's or the user's, not the default.
        asked_limit: The user's.
        another: Makes a further environment like `env`, if that can be done.
        settings: What `env` was constructed with, if that could be read before its first episode.
    """

    mdp: MDP | None
    env: Any
    title: str
    time_limit: int
    own_limit: bool
    stated_discount: float | None
    asked_limit: int | None = None
    another: Callable[[], Any] | None = None
    settings: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def spaces(self) -> Spaces | None:
        """The states and actions, if they are finite."""
        try:
            return self._spaces
        except Error:
            return None

    @property
    def finite(self) -> Spaces:
        """The states and actions, for what needs a table of them, and one environment."""
        if self.env is not None:
            from qladder.environments.gym.spaces import single

            single(self.env)
        return self._spaces

    @cached_property
    def _spaces(self) -> Spaces:
        if self.mdp is not None:
            return self.mdp.spaces
        from qladder.environments.gym.spaces import spaces_of

        return spaces_of(self.env)

    @property
    def vector(self) -> bool:
        if self.env is None:
            return False
        from gymnasium.vector import VectorEnv

        return isinstance(self.env, VectorEnv)

    @property
    def compiled(self) -> Any:
        """The environment written in JAX, if `env` only stands in for one."""
        from gymnasium.wrappers import TimeLimit

        from qladder.environments.jax.adapter import JaxAdapter

        inner = self.env.env if type(self.env) is TimeLimit else self.env
        return inner.compiled if isinstance(inner, JaxAdapter) else None

    @property
    def model(self) -> MDP | None:
        """The model, or the one behind an environment from `to_gymnasium`, to check policies on."""
        behind = model_behind(self.env)
        return behind if behind and self.spaces and not self.spaces.by_name else self.mdp

    @property
    def on_log(self) -> bool:
        return self.mdp is not None and self.mdp.evidence is not None

    @property
    def identity(self) -> dict[str, Any]:
        """What tells this problem from others. A part that cannot be known is None."""
        if self.mdp is not None:
            return {"kind": "a model", "contents": digest(self.mdp)}
        from qladder.environments.gym.spaces import family_of, options_of, single_spaces
        from qladder.environments.gym.tasks import reward_changers, settings_of

        # An attribute that playing has changed is the environment's state, and not a setting.
        now = settings_of(self.env) if self.settings else {}
        settings = {f"setting {k}": text for k, text in self.settings.items() if now.get(k) == text}
        shapes = [str(getattr(space, "n", space.shape)) for space in single_spaces(self.env)]
        family = family_of(self.env)
        return {
            "kind": "an environment" + " in JAX" * (self.compiled is not None),
            "contents": self.model and digest(self.model),
            "family": kind_of(family),
            "task": None if family == kind_of(family) else family,
            "spaces": shapes,
            "options": options_of(self.env),
            "reward wrappers": " and ".join(reward_changers(self.env)) or "none",
            **settings,
        }

    def lanes(self, count: int) -> list[Any]:
        """`env`, and as many more like it as can be made, up to `count` in all."""
        while len(self._lanes) < count and (twin := self.twin()):
            self._lanes.append(twin.env)
        return self._lanes[: max(1, count)]

    @cached_property
    def _lanes(self) -> list[Any]:
        return [self.env]

    def twin(self) -> Stage | None:
        """The same problem, to play without disturbing this one."""
        if self.mdp is not None or self.compiled is not None:
            return self
        env = self.another() if self.another and not self.vector else None
        # A function may hand out one environment again and again.
        fresh = env is not None and env.unwrapped is not self.env.unwrapped
        return replace(self, env=env) if fresh else None

    @property
    def minimize(self) -> bool:
        return self.mdp is not None and self.mdp.minimize

    def discount(self, given: float | None, algorithms: Iterable[Any] = ()) -> float:
        """By default the problem's own, which that of any policy to be predicted must match."""
        if given is not None:
            return check_number("discount", given, 0, 1)
        targets = (getattr(algorithm, "policy", None) for algorithm in algorithms)
        own = (own_discount(getattr(target, "policy", target)) for target in targets)
        stated = sorted({each for each in (self.stated_discount, *own) if each is not None})
        if len(stated) > 1:
            choices = " or ".join(f"discount={each:.15g}" for each in stated)
            raise Error(
                "The problem and the policies to predict do not state one discount. "
                f"Pass {choices} to say which."
            )
        return stated[0] if stated else DEFAULT_DISCOUNT

    def signed(self, values: Floats) -> Floats:
        return 0.0 - values if self.minimize else values.copy()

    def available(self) -> Bools | None:
        return None if self.mdp is None else self.mdp.offered()

    def probabilities(self, policy: Any) -> Floats:
        """A policy as states by actions. None is any available action at random."""
        if policy is None:
            available = self.available()
            table = self.finite.table(1.0) if available is None else available * 1.0
            return np.asarray(table / np.maximum(1, table.sum(axis=1, keepdims=True)))
        choices = as_choices(self.finite, policy)
        if self.model is not None:
            return self.model.by_state_and_action(pair_weights(self.model, choices), 0.0)
        if choices.dtype.kind == "f":
            acts = choices.any(axis=1)
            sums = check_probabilities(self.finite, choices, acts)
            return np.asarray(choices / np.where(acts, sums, 1.0)[:, None])
        table, states = self.finite.table(0.0), np.flatnonzero(choices != NO_ACTION)
        table[states, stationary(choices)[states]] = 1.0
        return table

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What a reader of any returns should know about the problem."""
        if self.mdp is not None:
            return self.mdp.notes
        from qladder.environments.gym.tasks import reward_changers

        changers = " and ".join(reward_changers(self.env))
        remedy = "For its own score, play the policy without that."
        return (f"{CHANGED}: they are changed by {changers}. {remedy}",) if changers else ()

    def at_limit(self, lengths: Ints, truncated: Bools) -> Bools:
        """The episodes that the time limit ended. The environment cut off any others itself."""
        return np.asarray(truncated & (lengths == self.time_limit))

    def endings(self, lengths: Ints, truncated: Bools, counted: bool = True) -> tuple[str, ...]:
        """Notes on what cut episodes off. Unless `counted`, the environment's fits any seed."""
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
        limit = "the time limit" if self.own_limit else "the default max_episode_steps"
        limit = "a time limit" if self.vector else f"{limit} of {self.time_limit:,} steps"
        return (f"{count:,} of {episodes:,} episodes were cut off, by {limit}.",) if count else ()


@contextmanager
def staged(problem: Any, max_episode_steps: int | None) -> Iterator[Stage]:
    """An environment that is made here is closed afterwards."""
    limit = (
        None if max_episode_steps is None else check_count("max_episode_steps", max_episode_steps)
    )
    named = problem
    if is_file(problem):
        from qladder.readers.logs.reader import looks_like_log, read_log
        from qladder.storage import is_saved, load

        if is_saved(problem):
            problem = load(problem)
        elif looks_like_log(problem):
            problem = read_log(problem)
    found = resolve(problem, limit)
    if isinstance(found, MDP):
        own = limit or found.time_limit
        title = title_of(named) if isinstance(named, str | os.PathLike) else found.spaces.family
        given = own or DEFAULT_TIME_LIMIT, bool(own), found.discount, limit
        yield Stage(found, None, title or f"a model of {found.n_states:,} states", *given)
        return
    from qladder.environments.gym import spaces as gym_spaces
    from qladder.environments.gym import tasks as gym_tasks

    made = [] if found is problem else [found]

    def another() -> Any:
        made.append(resolve(problem, limit))
        return made[-1]

    try:
        own = min(filter(None, (limit, gym_spaces.time_limit(found))), default=None)
        stated = getattr(model_behind(found), "discount", None)
        given = own or DEFAULT_TIME_LIMIT, bool(own), stated, limit
        settings = gym_tasks.settings_of(found) if gym_tasks.is_unplayed(found) else {}
        more = another if made else None
        stage = Stage(None, found, gym_spaces.title(found), *given, more, settings)
        if stage.vector and limit:
            raise Error("A vector environment keeps its own time limit. Set it in make_vec.")
        yield stage
    finally:
        for env in made:
            env.close()


def as_seed(seed: int | None) -> int:
    """The seed given, or a fresh one, which results record so that they can be repeated."""
    return secrets.randbits(32) if seed is None else check_count("seed", seed, 0)
