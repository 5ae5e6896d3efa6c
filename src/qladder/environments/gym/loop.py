"""The episode loop for Gymnasium. Tables, networks and fixed policies all step through it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Protocol, SupportsFloat

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import iterate

from qladder.environments.gym.make import Env, Vector
from qladder.model.policy import Info
from qladder.results.budget import UNLIMITED, Counts
from qladder.runtime.errors import Error

# What `env.step` returns.
StepResult = tuple[object, SupportsFloat, bool, bool, Info]


class Agent(Protocol):
    """What acts in some environments, which it knows by their numbers."""

    def begin(self, env: int, observation: Any, info: Info) -> None:
        """An episode has begun."""

    def act(self) -> Sequence[Any]:
        """An action for each environment."""

    def observe(
        self,
        env: int,
        observation: Any,
        reward: float,
        terminated: bool,
        truncated: bool,
        info: Info,
    ) -> None:
        """A step has been taken. It is never both terminated and truncated."""


class EpisodeLoop:
    """Ordinary environments in turn, which is faster than Gymnasium's vector of them.

    Attributes:
        lengths: The steps so far of each environment's episode.
    """

    # Whether all the environments step in one call, which cannot be stopped part way.
    together = False

    def __init__(self, envs: Sequence[Env], time_limit: int) -> None:
        self._envs, self._time_limit = envs, time_limit

    def restart(self, seeds: Sequence[int | None], once: bool = False) -> None:
        """Have an environment reset with each seed. With `once`, it stops after that episode."""
        self.lengths, self._seeds = [0] * len(seeds), list(seeds)
        self._due = list(range(len(seeds)))
        self._stopped: list[int] = []
        self._ended = self._stopped if once and not self.together else self._due

    def run(self, agent: Agent, left: Counts, turns: int = UNLIMITED) -> Counts:
        """Step each environment `turns` times, or until nothing is `left`. Returns what is."""
        (steps, episodes), lengths, limit = left, self.lengths, self._time_limit
        while turns and steps > 0 and episodes > 0:
            if self._due:
                self._reset(agent)
            for env, (seen, reward, terminated, truncated, info) in self._step(agent):
                lengths[env] += 1
                steps -= 1
                truncated = not terminated and (truncated or lengths[env] >= limit)
                agent.observe(env, seen, float(reward), terminated, truncated, info)
                if terminated or truncated:
                    lengths[env], episodes = 0, episodes - 1
                    self._ended.append(env)
                if (steps <= 0 or episodes <= 0) and not self.together:
                    break
            turns -= 1
        return Counts(steps, episodes)

    def _reset(self, agent: Agent) -> None:
        for env in self._due:
            agent.begin(env, *self._envs[env].reset(seed=self._seeds[env]))
            self._seeds[env] = None
        self._due.clear()

    def _step(self, agent: Agent) -> Iterator[tuple[int, StepResult]]:
        for env, action in enumerate(agent.act()):
            if env not in self._stopped:
                yield env, self._envs[env].step(action)


class VectorLoop(EpisodeLoop):
    """A vector environment, under any of Gymnasium's three ways to reset."""

    together = True

    def __init__(self, vector: Vector) -> None:
        super().__init__([], UNLIMITED)
        # Vector environments of one kind may share their metadata, so the attribute comes first.
        mode = getattr(vector.unwrapped, "autoreset_mode", vector.metadata.get("autoreset_mode"))
        if mode is None:
            raise Error("The vector environment must say how it resets: set its autoreset_mode.")
        self._vector, self._mode = vector, AutoresetMode(mode)

    def _reset(self, agent: Agent) -> None:
        if self._seeds:
            self._see(*self._vector.reset(seed=self._seeds[0]))
            self._seeds = []
        elif self._mode is AutoresetMode.NEXT_STEP:
            return
        elif self._mode is AutoresetMode.DISABLED:
            mask = np.isin(np.arange(self._vector.num_envs), self._due)
            self._see(*self._vector.reset(options={"reset_mask": mask}))
        for env in self._due:
            agent.begin(env, *self._latest[env])
        self._due.clear()

    def _step(self, agent: Agent) -> Iterator[tuple[int, StepResult]]:
        observations, rewards, terminated, truncated, infos = self._vector.step(
            np.array(agent.act())
        )
        self._see(observations, infos)
        only_reset, self._due[:] = set(self._due), []
        for env, (seen, info) in enumerate(self._latest):
            if env in only_reset:
                agent.begin(env, seen, info)
                continue
            if self._mode is AutoresetMode.SAME_STEP and (terminated[env] or truncated[env]):
                seen, info = _final(infos, env)
            yield env, (seen, rewards[env], terminated[env], truncated[env], info)

    def _see(self, observations: object, infos: Info) -> None:
        each = enumerate(iterate(self._vector.observation_space, observations))
        self._latest = [(seen, _info(infos, env)) for env, seen in each]


def _final(infos: Info | list[Info], env: int) -> tuple[object, Info]:
    """The last observation and info of an episode that was reset within the same step."""
    if isinstance(infos, list):
        return infos[env]["final_obs"], infos[env]["final_info"]
    return infos["final_obs"][env], _info(infos["final_info"], env)


def _info(infos: Info | list[Info], env: int) -> Info:
    """At least its action mask. A flag under that key, after an underscore, says if it gave one."""
    if isinstance(infos, list):  # from the wrapper DictInfoToList
        return infos[env]
    given = "action_mask" in infos and ("_action_mask" not in infos or infos["_action_mask"][env])
    return {"action_mask": infos["action_mask"][env]} if given else {}
