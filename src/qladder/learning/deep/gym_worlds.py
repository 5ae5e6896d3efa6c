"""Playing Gymnasium environments: Python steps them, and each tick asks the network once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from qladder.environments.gym.spaces import action_mask
from qladder.environments.gym.vectors import final_of, lanes_of, reset_mode
from qladder.learning.deep.agent import Actor, act
from qladder.learning.deep.encoding import Observation
from qladder.learning.deep.replay import Ticks, no_ticks
from qladder.learning.deep.values import Architecture
from qladder.results.budget import UNLIMITED, Goal
from qladder.runtime.errors import Error

ENDLESS = 50_000


class GymWorld:
    """What single and vector environments share. A resumed run starts fresh episodes."""

    def __init__(self, architecture: Architecture, n_envs: int) -> None:
        self._architecture, self._encoding = architecture, architecture.encoding
        self._now = self._encoding.blank(n_envs)
        self._masked = False
        self._lengths = [0] * n_envs
        self._seeds: list[Any] | None = None
        self.state: list[Any] = []

    def play(self, actor: Actor, whims: Any, rng: np.random.Generator, most: Goal) -> Ticks:
        ticks = no_ticks(self._encoding, *whims.shape)
        q = self._architecture.q_on_host(*actor)
        if self._seeds is None:
            self._seeds = rng.integers(2**31, size=len(self._lengths)).tolist()
        self._steps_left, self._episodes_left = most
        for t, whim in enumerate(whims):
            if self._spent:
                break
            self._reset(ticks, t)
            mask = self._now.mask if self._masked else None
            actions, ticks.greedy[t] = act(q(self._now), mask, whim)
            ticks.action[t] = actions
            self._step(ticks, t, actions + self._encoding.first_action)
        return ticks

    @property
    def _spent(self) -> bool:
        return self._steps_left <= 0 or self._episodes_left <= 0

    def _reset(self, ticks: Ticks, t: int) -> None:
        """Begin the episodes that are due."""
        raise NotImplementedError

    def _step(self, ticks: Ticks, t: int, actions: Any) -> None:
        raise NotImplementedError

    def _see(self, into: Observation, at: tuple[int, int], observation: Any, info: Any) -> None:
        env, encoding = at[1], self._encoding
        values, images = encoding.split(observation)
        into.values[at] = self._now.values[env] = values
        for i, image in enumerate(images):
            into.images[i][at] = image[-1] if encoding.padding else image
            self._now.images[i][env] = image
        mask = action_mask(observation, info, encoding.n_actions)
        if mask is not None or self._masked:
            self._masked = True
            into.mask[at] = self._now.mask[env] = True if mask is None else mask

    def _started(self, ticks: Ticks, at: tuple[int, int], observation: Any, info: Any) -> None:
        ticks.started[at] = True
        self._see(ticks.start, at, observation, info)

    def _stepped(self, ticks: Ticks, at: tuple[int, int], *result: Any) -> None:
        observation, reward, terminated, truncated, info = result
        self._see(ticks.reached, at, observation, info)
        ticks.stepped[at], ticks.reward[at] = True, reward
        self._lengths[at[1]] += 1
        self._steps_left -= 1
        if terminated or truncated:
            ticks.terminated[at], ticks.truncated[at] = terminated, not terminated
            self._lengths[at[1]] = 0
            self._episodes_left -= 1


class SingleWorld(GymWorld):
    """Ordinary environments in a plain loop, which is faster than Gymnasium's vector of them."""

    def __init__(self, envs: Sequence[Any], architecture: Architecture, time_limit: int) -> None:
        super().__init__(architecture, len(envs))
        self._envs, self._time_limit = envs, time_limit
        self._due = list(range(len(envs)))

    def _reset(self, ticks: Ticks, t: int) -> None:
        assert self._seeds is not None
        for env in self._due:
            self._started(ticks, (t, env), *self._envs[env].reset(seed=self._seeds[env]))
            self._seeds[env] = None
        self._due.clear()

    def _step(self, ticks: Ticks, t: int, actions: Any) -> None:
        lengths = self._lengths
        for env, action in enumerate(actions.tolist()):
            if self._spent:
                break
            seen, reward, ended, cut, info = self._envs[env].step(action)
            cut = cut or lengths[env] + 1 >= self._time_limit
            self._stepped(ticks, (t, env), seen, reward, ended, cut, info)
            if ended or cut:
                self._due.append(env)


class VectorWorld(GymWorld):
    """A vector environment, under any of Gymnasium's three ways to reset."""

    def __init__(self, env: VectorEnv[Any, Any, Any], architecture: Architecture) -> None:
        super().__init__(architecture, env.num_envs)
        self._env, self._mode = env, reset_mode(env)
        self._due = np.ones(env.num_envs, bool)
        self._latest: list[tuple[Any, Any]] = []

    def _reset(self, ticks: Ticks, t: int) -> None:
        assert self._seeds is not None
        if not self._latest:
            self._latest = lanes_of(self._env, *self._env.reset(seed=self._seeds[0]))
        elif self._mode is AutoresetMode.NEXT_STEP or not self._due.any():
            return
        elif self._mode is AutoresetMode.DISABLED:
            self._latest = lanes_of(
                self._env, *self._env.reset(options={"reset_mask": self._due.copy()})
            )
        for env in np.flatnonzero(self._due).tolist():
            self._started(ticks, (t, env), *self._latest[env])
        self._due[:] = False

    def _step(self, ticks: Ticks, t: int, actions: Any) -> None:
        observations, rewards, terminated, truncated, infos = self._env.step(actions)
        self._latest, resetting = lanes_of(self._env, observations, infos), self._due
        self._due = np.logical_or(terminated, truncated) & ~resetting
        for env, (seen, info) in enumerate(self._latest):
            if resetting[env]:  # this step only reset it
                self._started(ticks, (t, env), seen, info)
                continue
            if self._due[env] and self._mode is AutoresetMode.SAME_STEP:
                seen, info = final_of(infos, env)
            if self._lengths[env] >= ENDLESS and self._episodes_left < UNLIMITED / 2:
                raise Error(
                    f"An episode has passed {ENDLESS:,} steps, and a vector environment cannot be "
                    "cut off from outside. Give it a time limit, or give a budget of steps."
                )
            ends = terminated[env], truncated[env]
            self._stepped(ticks, (t, env), seen, rewards[env], *ends, info)
