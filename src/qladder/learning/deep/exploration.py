"""Epsilon-greedy exploration whose random actions may be repeated (Dabney and others, 2021)."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from qladder.environments.encoding import Tensor
from qladder.environments.transitions import GREEDY
from qladder.learning.deep.networks import namespace

# An environment's turn with action repeats, or without, lasts this many of its steps.
TURN = 512


def greedy(q: Tensor, mask: Tensor | None) -> Tensor:
    return (q if mask is None else namespace(q).where(mask, q, -np.inf)).argmax(axis=1)


def epsilon_greedy(q: Tensor, mask: Tensor | None, draws: Tensor) -> tuple[Tensor, Tensor]:
    """Each environment's action, and whether it is the greedy one.

    A draw from 0 up to 1 picks among the available actions, and `GREEDY` leaves it to `q`.
    """
    best = greedy(q, mask)
    if mask is None:
        picked = (draws * q.shape[1]).astype(best.dtype)
    else:
        ranks = mask.cumsum(axis=1)
        picked = (ranks > draws[:, None] * ranks[:, -1:]).argmax(axis=1)
    action = namespace(q).where(draws < 0, best, picked)
    return action, action == best


class Explorer:
    """Makes each environment's exploration draws for a round ahead.

    A random action is repeated n times with a chance in proportion to 1 / n. Repeats begin just
    often enough that they fill a share epsilon of all steps. The environments take turns to do
    without them, since some rewards are found only by a sequence of different actions.
    """

    def __init__(self, n_envs: int, persistence: int) -> None:
        self._cumulative = np.cumsum(1 / np.arange(1, persistence + 1))
        self._mean_length = persistence / self._cumulative[-1]
        # Each environment's present draw, and how many more steps it lasts.
        self.repeats = np.zeros((2, n_envs))

    def draws(
        self, length: int, epsilon: float, steps: int, rng: np.random.Generator
    ) -> NDArray[np.float32]:
        """By time and environment."""
        current, left = self.repeats
        repeats = (np.arange(len(current)) + steps // (TURN * len(current))) % 2 == 0
        chance = epsilon / (epsilon + np.where(repeats, self._mean_length, 1) * (1 - epsilon))
        draws = np.where(np.arange(length)[:, None] < left, current, GREEDY).astype(np.float32)
        begins = np.argwhere(rng.random(draws.shape) < chance)
        more = self._cumulative.searchsorted(rng.random(len(begins)) * self._cumulative[-1])
        counts = 1 + more * repeats[begins[:, 1]]
        # Short of 1 by enough that no rounding takes it past the last action.
        fresh = rng.random(len(begins)) * (1 - 1e-6)
        for (t, env), count, draw in zip(begins.tolist(), counts.tolist(), fresh, strict=True):
            if t >= left[env]:
                draws[t : t + count, env] = current[env] = draw
                left[env] = t + count
        left[:] = np.maximum(0, left - length)
        return draws
