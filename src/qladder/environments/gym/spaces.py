"""Making a Gymnasium environment, and reading its spaces and its time limit."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from numbers import Real
from typing import Any, cast
from zlib import crc32

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from qladder.environments.gym.model_env import ModelEnv
from qladder.environments.gym.tasks import first_lane, is_ale_vector, task_of
from qladder.environments.gym.wrappers import Discretize, atari, is_atari
from qladder.environments.jax.adapter import JaxAdapter, as_gymnasium, is_jax_env
from qladder.model.arrays import Bools
from qladder.model.identity import TASK_MARK
from qladder.model.mdp import Spaces
from qladder.model.names import Names
from qladder.runtime.errors import Error

Env = gym.Env[Any, Any]

MAX_OBSERVATIONS = 5_000_000
SAME_OBSERVATIONS = (
    gym.ActionWrapper,
    gym.RewardWrapper,
    gym.wrappers.OrderEnforcing,
    gym.wrappers.RecordEpisodeStatistics,
    gym.wrappers.RecordVideo,
    gym.wrappers.TimeLimit,
)


def make_env(source: Any, time_limit: int | None = None, **options: Any) -> Any:
    """An environment from itself, its id or a function that makes it. It may be a vector one."""
    if isinstance(source, str):
        try:
            make = atari if is_atari(source) else gym.make
            return make(source, time_limit, **options)
        except Error:
            raise
        except (gym.error.Error, ImportError, LookupError, TypeError, ValueError) as error:
            reason = f"({type(error).__name__}): {error}"
            raise Error(f"Gymnasium cannot make {source!r} {reason}") from None
    env = source() if callable(source) else source
    if isinstance(env, gym.Env | VectorEnv):
        return env
    if is_jax_env(env):
        return as_gymnasium(env, time_limit)
    raise Error(
        f"A {type(env).__name__} is not a problem. Give a model, a built-in problem's name, a "
        "table's path, or a Gymnasium environment, its id or a function that makes it. One "
        "written in JAX needs its two spaces, reset(key) and step(key, state, action)."
    )


def single(env: Any) -> Env:
    if isinstance(env, VectorEnv):
        raise Error("Only DQN's training takes a vector environment. Give a single one, or its id.")
    return cast(Env, env)


def wrappers(env: Env) -> Iterator[gym.Wrapper[Any, Any, Any, Any]]:
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def time_limit(env: Any) -> int | None:
    if isinstance(env, VectorEnv):
        inner: Any = env.unwrapped
        stated = getattr(inner, "max_episode_steps", getattr(inner.spec, "max_episode_steps", None))
        return time_limit(inner.envs[0]) if hasattr(inner, "envs") else stated
    limits = [w._max_episode_steps for w in wrappers(env) if isinstance(w, gym.wrappers.TimeLimit)]
    return min(limits, default=None)


def title(env: Any) -> str:
    inner = env.unwrapped
    return inner.spec.id if inner.spec else type(getattr(inner, "compiled", inner)).__name__


def is_reshaped(env: Env) -> bool:
    """Whether wrappers have changed the spaces."""
    inner = env.unwrapped
    return (env.observation_space, env.action_space) != (
        inner.observation_space,
        inner.action_space,
    )


def single_spaces(env: Any) -> tuple[Any, Any]:
    """The observations and actions of one environment, also if `env` is a vector of them."""
    if isinstance(env, VectorEnv):
        return env.single_observation_space, env.single_action_space
    return env.observation_space, env.action_space


def family_of(env: Any) -> str | None:
    """Problems of one family give their observations and actions the same meaning."""
    inner = env.unwrapped
    if isinstance(inner, VectorEnv):
        with first_lane(inner) as lane:
            if lane is not None:
                return family_of(lane)
        if is_ale_vector(inner):
            return TASK_MARK.join(filter(None, ["AtariEnv", task_of(inner, [])]))
        return "CartPoleEnv" if type(inner).__name__ == "CartPoleVectorEnv" else None
    if isinstance(inner, ModelEnv):
        return inner.mdp.spaces.family
    if isinstance(inner, JaxAdapter):
        return getattr(inner.compiled, "family", None)
    # A subclass keeps the meaning of its parent's actions.
    kinds = [kind for kind in type(inner).__mro__ if issubclass(kind, gym.Env)][::-1]
    kinds = kinds[1:] or kinds
    lists = (np.ravel(w.choices).tolist() for w in wrappers(env) if isinstance(w, Discretize))
    marks = "".join(f" with choices {crc32(str(choices).encode()):x}" for choices in lists)
    return TASK_MARK.join(filter(None, [kinds[0].__name__ + marks, task_of(inner, kinds)]))


def options_of(env: Any) -> dict[str, str] | None:
    """The id and the plain options that a single environment was made from, if they are known."""
    spec = None if isinstance(env, VectorEnv) else env.unwrapped.spec
    if spec is None:
        return None
    plain = {key: repr(x) for key, x in spec.kwargs.items() if isinstance(x, str | Real | list)}
    return {"id": spec.id} | {key: text for key, text in plain.items() if key != "render_mode"}


def stack_padding(env: Any) -> str | None:
    """How the observations are padded, if they are sure to be a stack of the latest frames."""
    while isinstance(env, gym.wrappers.vector.RecordEpisodeStatistics):
        env = env.env
    if isinstance(env, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv):
        with first_lane(env) as lane:
            return stack_padding(lane)
    for wrapper in wrappers(env):
        if type(wrapper) is gym.wrappers.FrameStackObservation:
            return wrapper.padding_type if wrapper.padding_type in ("reset", "zero") else None
        if not isinstance(wrapper, SAME_OBSERVATIONS):
            break
    return None


def action_mask(observation: Any, info: Any, n_actions: int) -> Bools | None:
    """The mask in `info`, or else in an observation that is a dict."""
    mask = info.get("action_mask")
    if mask is None and isinstance(observation, dict):
        mask = observation.get("action_mask")
    if mask is not None and np.shape(mask) != (n_actions,):
        raise Error(f"The action_mask is {mask!r}. Give a flag for each of {n_actions} actions.")
    return None if mask is None else np.asarray(mask, bool)


def check_actions(space: Any) -> None:
    if not isinstance(space, gym.spaces.Discrete):
        raise Error(
            f"The actions are {space}, and Q-values need Discrete ones. Wrap the environment in "
            "ql.Discretize(env, bins=5), or on the command line add --discretize 5."
        )


def spaces_of(env: Any) -> Spaces:
    """The states and actions of a discrete environment. Their names are what it uses itself."""
    inner, (observations, actions) = env.unwrapped, single_spaces(env)
    if isinstance(inner, ModelEnv) and not is_reshaped(env):
        return replace(inner.mdp.spaces, by_name=False)
    check_actions(actions)
    axes = axes_of(observations)
    if axes is None:
        raise Error(
            f"The observations of {title(env)} are {observations}, and a table needs Discrete "
            "ones, a Tuple of those, MultiDiscrete or MultiBinary. Use DQN, or wrap it, in "
            "gymnasium.wrappers.DiscretizeObservation for example."
        )
    if math.prod(map(len, axes)) > MAX_OBSERVATIONS and len(axes) > 1:
        raise Error(
            f"{title(env)} has {math.prod(map(len, axes)):,} possible observations, and the limit "
            f"is {MAX_OBSERVATIONS:,}. Wrap it to observe less."
        )
    names = axes[0] if isinstance(observations, gym.spaces.Discrete) else product(*axes)
    numbers = range(int(actions.start), int(actions.start + actions.n))
    return Spaces(Names("state", names), Names("action", numbers), family_of(env), by_name=True)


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


def axes_of(space: gym.Space[Any]) -> list[range] | None:
    """The values of each component of a space, if it is discrete."""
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
        return [axis for part in space.spaces for axis in axes_of(part) or ()]
    return None
