"""Making a Gymnasium environment, and reading its spaces and its time limit."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import gymnasium as gym
import numpy as np

from qladder.core.arrays import Bools
from qladder.core.errors import Error
from qladder.core.model import Spaces
from qladder.core.names import Names
from qladder.sources.environment import ModelEnv

Env = gym.Env[Any, Any]

MAX_OBSERVATIONS = 5_000_000


def make_env(source: Any, time_limit: int | None = None, **options: Any) -> Env:
    """An environment from itself, its id or a function that makes it."""
    try:
        env = gym.make(source, time_limit, **options) if isinstance(source, str) else source
        env = env() if callable(env) else env
    except (gym.error.Error, ImportError, LookupError, TypeError, ValueError) as error:
        if not isinstance(source, str):
            raise
        raise Error(f"Gymnasium cannot make {source!r} ({type(error).__name__}): {error}") from None
    if not isinstance(env, gym.Env):
        raise Error(
            f"A {type(env).__name__} is not a problem. Give a model, a built-in problem's name, a "
            "table's path, or a single Gymnasium environment, its id or a function that makes it."
        )
    return env


def wrappers(env: Env) -> Iterator[gym.Wrapper[Any, Any, Any, Any]]:
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def time_limit(env: Env) -> int | None:
    limits = [w._max_episode_steps for w in wrappers(env) if isinstance(w, gym.wrappers.TimeLimit)]
    return min(limits, default=None)


def title(env: Env) -> str:
    return env.spec.id if env.spec else type(env.unwrapped).__name__


def is_reshaped(env: Env) -> bool:
    """Whether wrappers have changed the spaces."""
    inner = env.unwrapped
    return (env.observation_space, env.action_space) != (
        inner.observation_space,
        inner.action_space,
    )


def spaces_of(env: Env) -> Spaces:
    """The states and actions of a discrete environment. Their names are what it uses itself."""
    inner = env.unwrapped
    if isinstance(inner, ModelEnv) and not is_reshaped(env):
        return replace(inner.mdp.spaces, by_name=False)
    if not isinstance(env.action_space, gym.spaces.Discrete):
        raise Error(
            f"The actions of {title(env)} are {env.action_space}, and a table needs Discrete ones. "
            "Wrap it, in gymnasium.wrappers.DiscretizeAction for example."
        )
    (actions,), axes = _axes(env, env.action_space), _axes(env, env.observation_space)
    if math.prod(map(len, axes)) > MAX_OBSERVATIONS and len(axes) > 1:
        raise Error(
            f"{title(env)} has {math.prod(map(len, axes)):,} possible observations, and the limit "
            f"is {MAX_OBSERVATIONS:,}. Wrap it to observe less."
        )
    single = isinstance(env.observation_space, gym.spaces.Discrete)
    states = Names("state", axes[0] if single else product(*axes))
    # A subclass keeps the meaning of its parent's actions.
    family = [kind for kind in type(inner).__mro__ if issubclass(kind, gym.Env)]
    name = family[max(0, len(family) - 2)].__name__
    return Spaces(states, Names("action", actions), name, by_name=True)


class Translator:
    """Between an environment's observations and actions, and positions, as fast as Python goes."""

    def __init__(self, spaces: Spaces) -> None:
        self._spaces = spaces
        self.actions = list(spaces.actions if spaces.by_name else range(len(spaces.actions)))
        self._known: dict[Any, int] = {}

    def position(self, observation: Any) -> int:
        """Each observation is checked once, and then remembered."""
        try:
            return self._known[observation]
        except TypeError:  # an array
            parts = np.ravel(observation).tolist()
            return self.position(tuple(parts) if np.ndim(observation) else parts[0])
        except KeyError:
            try:
                self._known[observation] = position = self._spaces.position(observation)
            except Error:
                raise Error(
                    f"The environment gave the observation {observation!r}, which is outside its "
                    "observation_space. Mend one or the other."
                ) from None
            return position

    def allowed(self, state: int, mask: Any) -> Bools:
        allowed = np.asarray(mask, bool)
        if allowed.shape != (len(self.actions),) or not allowed.any():
            raise Error(
                f"In state {self._spaces.states[state]!r} the action_mask is {mask!r}. Give a flag "
                f"for each of {len(self.actions)} actions, and allow one or end the episode."
            )
        return allowed


def _axes(env: Env, space: gym.Space[Any]) -> list[range]:
    """The values of each component of a discrete space."""
    if isinstance(space, gym.spaces.Discrete):
        return [range(int(space.start), int(space.start + space.n))]
    if isinstance(space, gym.spaces.MultiDiscrete):
        bounds = zip(space.start.flat, (space.start + space.nvec).flat, strict=True)
        return [range(int(low), int(high)) for low, high in bounds]
    if isinstance(space, gym.spaces.MultiBinary):
        return [range(2)] * int(np.prod(space.shape))
    if isinstance(space, gym.spaces.Tuple) and all(
        isinstance(part, gym.spaces.Discrete) for part in space.spaces
    ):
        return [axis for part in space.spaces for axis in _axes(env, part)]
    raise Error(
        f"The observations of {title(env)} are {env.observation_space}, and a table needs Discrete "
        "ones, a Tuple of those, MultiDiscrete or MultiBinary. Wrap it, in "
        "gymnasium.wrappers.DiscretizeObservation for example."
    )
