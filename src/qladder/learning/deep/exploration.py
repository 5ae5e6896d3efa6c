"""Epsilon-greedy exploration whose random actions may persist (Dabney and others, 2021)."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

GREEDY = -1.0
# An environment's turn with spells, or without, lasts this many of its steps.
TURN = 512


class Explorer:
    """Draws each environment's whims for a round ahead, as `act` takes them.

    A spell of n steps has a chance in proportion to 1 / n. Spells begin just often enough that
    they fill a share epsilon of all steps. The environments take turns to do without spells, since
    some rewards are found only by a sequence of different actions.
    """

    def __init__(self, n_envs: int, persistence: int) -> None:
        self._odds = np.cumsum(1 / np.arange(1, persistence + 1))
        self._mean_length = persistence / self._odds[-1]
        # Each environment's present whim, and how many more steps it lasts.
        self.spells = np.zeros((2, n_envs))

    def whims(
        self, ticks: int, epsilon: float, steps: int, rng: np.random.Generator
    ) -> NDArray[np.float32]:
        whim, left = self.spells
        holds = (np.arange(len(whim)) + steps // (TURN * len(whim))) % 2 == 0
        chance = epsilon / (epsilon + np.where(holds, self._mean_length, 1) * (1 - epsilon))
        whims = np.where(np.arange(ticks)[:, None] < left, whim, GREEDY).astype(np.float32)
        begins = np.argwhere(rng.random(whims.shape) < chance)
        more = self._odds.searchsorted(rng.random(len(begins)) * self._odds[-1])
        lengths = 1 + more * holds[begins[:, 1]]
        # Short of 1 by enough that no rounding takes it past the last action.
        fresh = rng.random(len(begins)) * (1 - 1e-6)
        for (tick, env), length, value in zip(
            begins.tolist(), lengths.tolist(), fresh, strict=True
        ):
            if tick >= left[env]:
                whims[tick : tick + length, env] = whim[env] = value
                left[env] = tick + length
        left[:] = np.maximum(0, left - ticks)
        return whims
