"""What is kept on the host of each round: the finished episodes, and the masks seen."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from qladder.learning.deep.encoding import Encoding
from qladder.learning.deep.replay import Ticks
from qladder.results.budget import EPISODE, restored
from qladder.runtime.errors import Error

# Up to this many values, a network's policy is also given as a table.
LARGEST_TABLE = 10**7


class Tally:
    """It also refuses rewards, observations and masks that no network could learn from.

    Attributes:
        ends: The step at which each episode ended.
        allowed: Observations by actions, where those are few: whether a mask has allowed it.
    """

    def __init__(self, encoding: Encoding, n_envs: int) -> None:
        self.encoding = encoding
        self.steps = 0
        self.ends: list[int] = []
        self._episodes = np.zeros(64, EPISODE)
        # The return and the length so far of each environment's episode.
        self._open = np.zeros((2, n_envs))
        rows = 0 if encoding.images else math.prod(encoding.counts)
        few = rows * encoding.n_actions <= LARGEST_TABLE
        self.allowed = np.zeros((rows if few else 0, encoding.n_actions), bool)

    @property
    def episodes(self) -> Any:
        return self._episodes[: len(self.ends)]

    def add(self, ticks: Ticks) -> None:
        self._check(ticks)
        # A resumed run may begin again in the midst of an episode.
        self._open[:, ticks.started[0]] = 0
        steps = ticks.stepped.cumsum().reshape(ticks.stepped.shape)
        gains = np.stack([ticks.reward, ticks.stepped], dtype=float)
        since = np.zeros(gains.shape[2], int)
        for tick, env in np.argwhere(ticks.terminated | ticks.truncated).tolist():
            total, length = self._open[:, env] + gains[:, since[env] : tick + 1, env].sum(axis=1)
            self._open[:, env], since[env] = 0, tick + 1
            if len(self.ends) == len(self._episodes):
                self._episodes = np.resize(self._episodes, 2 * len(self.ends) + 1)
            self._episodes[len(self.ends)] = total, length, ticks.truncated[tick, env]
            self.ends.append(self.steps + int(steps[tick, env]))
        self._open += gains.sum(axis=1, where=np.arange(len(steps))[:, None] >= since)
        self.steps += int(steps[-1, -1])

    def _check(self, ticks: Ticks) -> None:
        wrong = ~(abs(ticks.reward) < np.finfo(np.float32).max)
        if wrong.any():
            raise Error(
                f"Near step {self.steps + 1:,} the environment paid {ticks.reward[wrong][0]}. Keep "
                "its rewards finite, and under 1e38."
            )
        acting = ticks.started, ticks.stepped & ~ticks.terminated
        for seen, acts in zip((ticks.start, ticks.reached), acting, strict=True):
            self.encoding.check(seen.values)
            if not seen.mask.all() and not seen.mask[acts].any(axis=1).all():
                raise Error("An action_mask allows no action. Allow one, or end the episode.")
            if len(self.allowed):
                rows = np.ravel_multi_index(seen.values[acts].T.astype(int), self.encoding.counts)
                times, actions = np.nonzero(seen.mask[acts])
                self.allowed[rows[times], actions] = True

    def snapshot(self) -> dict[str, Any]:
        columns = {name: self.episodes[name].copy() for name in EPISODE.names or ()}
        arrays = {"ends": np.array(self.ends, np.int64), "open": self._open.copy()}
        return {"steps": self.steps, "allowed": self.allowed.copy(), **arrays, **columns}

    def restore(self, state: Any) -> None:
        self.steps, self.ends = state["steps"], state["ends"].tolist()
        self.allowed = restored("masks", state["allowed"], self.allowed).copy()
        self._open = restored("episodes", state["open"], self._open).copy()
        self._episodes = np.zeros(len(self.ends), EPISODE)
        for name in EPISODE.names or ():
            self._episodes[name] = state[name]
