"""Gymnasium's types, and reading its spaces and action masks."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv

from qladder.model.arrays import Bools
from qladder.model.policy import Info
from qladder.runtime.errors import Error

Space = gym.Space[Any]
Env = gym.Env[Any, Any]
Vector = VectorEnv[Any, Any, Any]


def axes_of(space: Space) -> list[range] | None:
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


def action_numbers(space: Space) -> range:
    """The actions of a Discrete space. Any other is refused."""
    if not isinstance(space, gym.spaces.Discrete):
        raise Error(
            f"The actions are {space}, and Q-values need Discrete ones. Wrap the environment in "
            "ql.Discretize(env, bins=5), or on the command line add --discretize 5."
        )
    return range(int(space.start), int(space.start + space.n))


def action_mask(observation: object, info: Info, n_actions: int) -> Bools | None:
    """The mask in `info`, or else in an observation that is a dict."""
    mask = info.get("action_mask")
    if mask is None and isinstance(observation, dict):
        mask = observation.get("action_mask")
    if mask is not None and np.shape(mask) != (n_actions,):
        raise Error(f"The action_mask is {mask!r}. Give a flag for each of {n_actions} actions.")
    return None if mask is None else np.asarray(mask, bool)
