"""Reading a Gymnasium environment's spaces, time limit and family."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from numbers import Real
from typing import Any
from zlib import crc32

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import ArrayLike

from qladder.environments.gym.discretize import Discretize
from qladder.environments.gym.jax_adapter import JaxAdapter
from qladder.environments.gym.model_env import ModelEnv
from qladder.environments.gym.tasks import first_sub_env, is_ale_vector, task_of
from qladder.environments.spaces import Env, Space, Vector, action_numbers, axes_of
from qladder.model.arrays import Bools
from qladder.model.identity import TASK_MARK
from qladder.model.mdp import Spaces
from qladder.model.names import Names
from qladder.runtime.errors import Error

MAX_OBSERVATIONS = 5_000_000
SAME_OBSERVATIONS = (
    gym.ActionWrapper,
    gym.RewardWrapper,
    gym.wrappers.OrderEnforcing,
    gym.wrappers.RecordEpisodeStatistics,
    gym.wrappers.RecordVideo,
    gym.wrappers.TimeLimit,
)


def wrappers(env: Env | Vector) -> Iterator[gym.Wrapper[Any, Any, Any, Any]]:
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def time_limit(env: Env | Vector) -> int | None:
    if isinstance(env, VectorEnv):
        inner: Any = env.unwrapped
        stated = getattr(inner, "max_episode_steps", getattr(inner.spec, "max_episode_steps", None))
        return time_limit(inner.envs[0]) if hasattr(inner, "envs") else stated
    limits = [w._max_episode_steps for w in wrappers(env) if isinstance(w, gym.wrappers.TimeLimit)]
    return min(limits, default=None)


def title(env: Env | Vector) -> str:
    inner = env.unwrapped
    return inner.spec.id if inner.spec else type(getattr(inner, "compiled", inner)).__name__


def is_reshaped(env: Env | Vector) -> bool:
    """Whether wrappers have changed the spaces."""
    inner = env.unwrapped
    return (env.observation_space, env.action_space) != (
        inner.observation_space,
        inner.action_space,
    )


def single_spaces(env: Env | Vector) -> tuple[Space, Space]:
    """The observations and actions of one environment, also if `env` is a vector of them."""
    if isinstance(env, VectorEnv):
        return env.single_observation_space, env.single_action_space
    return env.observation_space, env.action_space


def family_of(env: Env | Vector) -> str | None:
    """Problems of one family give their observations and actions the same meaning."""
    inner = env.unwrapped
    if isinstance(inner, VectorEnv):
        with first_sub_env(inner) as sub_env:
            if sub_env is not None:
                return family_of(sub_env)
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


def options_of(env: Env | Vector) -> dict[str, str] | None:
    """The id and the plain options that a single environment was made from, if they are known."""
    spec = None if isinstance(env, VectorEnv) else env.unwrapped.spec
    if spec is None:
        return None
    plain = {key: repr(x) for key, x in spec.kwargs.items() if isinstance(x, str | Real | list)}
    return {"id": spec.id} | {key: text for key, text in plain.items() if key != "render_mode"}


def stack_padding(env: Env | Vector) -> str | None:
    """How the observations are padded, if they are sure to be a stack of the latest frames."""
    while isinstance(env, gym.wrappers.vector.RecordEpisodeStatistics):
        env = env.env
    if isinstance(env, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv):
        with first_sub_env(env) as sub_env:
            return None if sub_env is None else stack_padding(sub_env)
    for wrapper in wrappers(env):
        if type(wrapper) is gym.wrappers.FrameStackObservation:
            return wrapper.padding_type if wrapper.padding_type in ("reset", "zero") else None
        if not isinstance(wrapper, SAME_OBSERVATIONS):
            break
    return None


def spaces_of(env: Env | Vector) -> Spaces:
    """The states and actions of a discrete environment. Their names are what it uses itself."""
    inner, (observations, actions) = env.unwrapped, single_spaces(env)
    if isinstance(inner, ModelEnv) and not is_reshaped(env):
        return replace(inner.mdp.spaces, by_name=False)
    numbers = action_numbers(actions)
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
    return Spaces(Names("state", names), Names("action", numbers), family_of(env), by_name=True)


class Positions:
    """Turns an environment's observations into positions, and positions into its actions."""

    def __init__(self, spaces: Spaces) -> None:
        self._spaces = spaces
        self.actions: list[int] = list(
            spaces.actions if spaces.by_name else range(len(spaces.actions))
        )
        self.known: dict[object, int] = {}

    def position(self, observation: Any) -> int:
        """Each observation is checked once, and then remembered."""
        try:
            return self.known[observation]
        except TypeError:  # an array
            parts = np.ravel(observation).tolist()
            return self.position(tuple(parts) if np.ndim(observation) else parts[0])
        except KeyError:
            try:
                self.known[observation] = position = self._spaces.position(observation)
            except Error:
                raise Error(
                    f"The environment gave the observation {observation!r}, which is outside its "
                    "observation_space. Mend one or the other."
                ) from None
            return position

    def allowed(self, state: int, mask: ArrayLike) -> Bools:
        allowed = np.asarray(mask, bool)
        if allowed.shape != (len(self.actions),) or not allowed.any():
            raise Error(
                f"In state {self._spaces.states[state]!r} the action_mask is {mask!r}. Give a flag "
                f"for each of {len(self.actions)} actions, and allow one or end the episode."
            )
        return allowed
