"""A wrapper that makes an environment's actions finite."""

import math
from collections.abc import Collection, Iterable, Sequence
from itertools import product
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from qladder.environments.gym.make import make_env, single
from qladder.environments.spaces import Env, Space, axes_of
from qladder.runtime.errors import Error, check_count

MOST_ACTIONS = 10_000


class Discretize(gym.ActionWrapper[Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Turn continuous or many-part actions into a numbered list, which is kept as `choices`.

    Args:
        env: An environment or its id.
        bins: How many evenly spaced values each continuous action takes, both bounds included.
        choices: The actions to offer, such as some combinations of buttons. By default, all.
    """

    def __init__(
        self, env: Env | str, bins: int = 5, choices: Iterable[ArrayLike] | None = None
    ) -> None:
        choices = None if choices is None else list(choices)
        gym.utils.RecordConstructorArgs.__init__(self, bins=bins, choices=choices)
        gym.ActionWrapper.__init__(self, single(make_env(env)))
        space = self.env.action_space
        if choices is None:
            choices = _every_action(space, check_count("bins", bins, 2))
        self.choices = [_as_action(space, choice) for choice in choices]
        if not self.choices:
            raise Error("choices is empty. List the actions to offer, or leave it out for all.")
        self.action_space = spaces.Discrete(len(self.choices))

    def action(self, action: int) -> object:
        if not 0 <= action < len(self.choices):
            raise Error(f"The action is {action!r}. Give one from 0 to {len(self.choices) - 1}.")
        return self.choices[action].copy()[()]


def _every_action(space: Space, bins: int) -> list[ArrayLike]:
    axes: Sequence[Collection[float]] | None = axes_of(space)
    if isinstance(space, spaces.Box) and space.is_bounded():
        bounds = zip(space.low.flat, space.high.flat, strict=True)
        points = min(bins, MOST_ACTIONS + 1)
        axes = [np.unique(np.linspace(*ends, points).astype(space.dtype)) for ends in bounds]
    if axes is None or space.shape is None:
        raise Error(f"The actions {space} have no list of their own. Give one as choices=.")
    count = math.prod(map(len, axes))
    if count > MOST_ACTIONS:
        raise Error(
            f"That makes {count:,} actions, and the limit is {MOST_ACTIONS:,}. Use fewer bins, or "
            "list the useful ones as choices=."
        )
    return list(product(*axes))


def _as_action(space: Space, choice: ArrayLike) -> NDArray[np.generic]:
    try:
        action = np.asarray(choice, space.dtype).reshape(space.shape)
    except (TypeError, ValueError):
        action = None
    if action is None or action not in space:
        raise Error(f"The choice {choice!r} is not among the actions {space}. Mend or drop it.")
    return action
