"""Making a Gymnasium environment from its id, a function, or one written in JAX."""

from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from qladder.environments.gym.jax_adapter import as_gymnasium, is_jax_env
from qladder.environments.spaces import Env, Vector
from qladder.runtime.errors import Error

# Half an hour of play, at four frames a step.
ATARI_TIME_LIMIT = 27_000


def make_env(source: object, time_limit: int | None = None, **options: Any) -> Env | Vector:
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


def single(env: Env | Vector) -> Env:
    if isinstance(env, VectorEnv):
        raise Error("Only DQN takes a vector environment. Give a single one, or its id.")
    return env


def is_atari(name: str) -> bool:
    return name.startswith("ALE/") or "NoFrameskip-" in name


def atari(name: str, max_episode_steps: int | None = None, **options: Any) -> Env:
    """An Atari game as DQN is usually given it: the last 4 frames, grey and 84 by 84.

    Each step is 4 frames. `options` go to `gymnasium.make`. An Atari id given as a problem means
    this.
    """
    try:
        import ale_py
        import cv2  # noqa: F401
    except ImportError:
        raise Error("Atari needs an extra. Install qladder with [atari] after its path.") from None
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    skip = options.pop("frameskip", 4)
    frames = gym.wrappers.AtariPreprocessing(
        gym.make(name, frameskip=1, **options), frame_skip=skip
    )
    stacks = gym.wrappers.FrameStackObservation(frames, 4)
    return gym.wrappers.TimeLimit(stacks, max_episode_steps or ATARI_TIME_LIMIT)
