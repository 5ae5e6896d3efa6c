"""What is kept in NumPy from each round: the finished episodes, and the masks seen."""

import math
from typing import Any

import numpy as np

from qladder.environments.encoding import Encoding
from qladder.environments.episodes import EPISODE, Records
from qladder.environments.transitions import Transitions
from qladder.results.budget import Counts
from qladder.runtime.errors import Error
from qladder.storage.arrays import restored

# Up to this many values, a network's policy is also given as a table.
LARGEST_TABLE = 10**7


class EpisodeStatistics:
    """Adds up episodes, and refuses rewards, observations and masks that no network can use.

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
    def counts(self) -> Counts:
        return Counts(self.steps, len(self.ends))

    @property
    def episodes(self) -> Records:
        return self._episodes[: len(self.ends)]

    def add(self, new: Transitions) -> None:
        self._check(new)
        # A resumed run may begin again in the midst of an episode.
        self._open[:, new.started[0]] = 0
        steps = new.stepped.cumsum().reshape(new.stepped.shape)
        gains = np.stack([new.reward, new.stepped], dtype=float)
        since = np.zeros(gains.shape[2], int)
        for t, env in np.argwhere(new.terminated | new.truncated).tolist():
            total, length = self._open[:, env] + gains[:, since[env] : t + 1, env].sum(axis=1)
            self._open[:, env], since[env] = 0, t + 1
            if len(self.ends) == len(self._episodes):
                self._episodes = np.resize(self._episodes, 2 * len(self.ends) + 1)
            self._episodes[len(self.ends)] = total, length, new.truncated[t, env]
            self.ends.append(self.steps + int(steps[t, env]))
        self._open += gains.sum(axis=1, where=np.arange(len(steps))[:, None] >= since)
        self.steps += int(steps[-1, -1])

    def _check(self, new: Transitions) -> None:
        wrong = ~(abs(new.reward) < np.finfo(np.float32).max)
        if wrong.any():
            raise Error(
                f"Near step {self.steps + 1:,} the environment paid {new.reward[wrong][0]}. Keep "
                "its rewards finite, and under 1e38."
            )
        acting = new.started, new.stepped & ~new.terminated
        for seen, acts in zip((new.start, new.reached), acting, strict=True):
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

    def restore(self, state: dict[str, Any]) -> None:
        self.steps, self.ends = state["steps"], state["ends"].tolist()
        self.allowed = restored("masks", state["allowed"], self.allowed).copy()
        self._open = restored("episodes", state["open"], self._open).copy()
        self._episodes = np.zeros(len(self.ends), EPISODE)
        for name in EPISODE.names or ():
            self._episodes[name] = state[name]
