"""The episode loop for Gymnasium. Tables, networks and fixed policies all step through it."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from qladder.environments.spaces import Env, Vector
from qladder.model.policy import Info
from qladder.results.budget import UNLIMITED, Counts
from qladder.runtime.errors import Error


class GymAgent:
    """What acts in the loop. `env` is the number of one of the loop's environments.

    `begin` and `observe` return the next action, unless the agent is `batched`. An agent that is
    not batched plays one environment, or a vector one.
    """

    batched = False

    def act(self) -> Sequence[object]:
        """If it is `batched`, an action for each environment, chosen in one go."""
        raise NotImplementedError

    def begin(self, env: int, observation: object, info: Info) -> object:
        raise NotImplementedError

    def observe(
        self, env: int, seen: object, reward: float, terminated: bool, truncated: bool, info: Info
    ) -> object:
        """A step is never both terminated and truncated. If it is either, no action is needed."""
        raise NotImplementedError


class EpisodeLoop:
    """Steps ordinary environments in turn, which is faster than Gymnasium's vector of them.

    Attributes:
        lengths, totals: The steps and the return so far of each environment's episode.
    """

    # Whether all the environments step in one call, which cannot be stopped part way.
    together = False

    def __init__(self, envs: Sequence[Env], time_limit: int) -> None:
        self._envs, self._time_limit = envs, time_limit
        self._steps: list[Callable[[Any], Any]] = [env.step for env in envs]

    def restart(self, seeds: Sequence[int | None], once: bool = False) -> None:
        """Have an environment reset with each seed. With `once`, it stops after that episode."""
        n, self._seeds, self._once = len(seeds), list(seeds), once and not self.together
        self.lengths, self.totals = [0] * n, [0.0] * n
        self._actions: list[object] = [None] * n
        self._due, self._active = list(range(n)), list(range(n))

    def run(self, agent: GymAgent, left: Counts, one_turn: bool = False) -> Counts:
        """Take steps until nothing is `left`, and return what is. A turn steps each environment."""
        (steps, episodes), lengths, totals, actions = left, self.lengths, self.totals, self._actions
        observe, step, limit, together = agent.observe, self._steps, self._time_limit, self.together
        alone = not (agent.batched or together)
        while steps > 0 and episodes > 0:
            if self._due:
                self._reset(agent)
            for env in repeat(0) if alone else self._turn(agent):
                seen, reward, terminated, truncated, info = step[env](actions[env])
                lengths[env] = length = lengths[env] + 1
                try:
                    totals[env] += (reward := float(reward))
                except (TypeError, ValueError):
                    raise Error(f"The environment paid {reward!r}. Have it pay a number.") from None
                steps -= 1
                if terminated or truncated or length >= limit:
                    observe(env, seen, reward, terminated, not terminated, info)
                    self._end(env)
                    episodes -= 1
                    if alone or not (episodes or together):
                        break
                else:
                    actions[env] = observe(env, seen, reward, False, False, info)
                if not (steps or together):
                    break
            if one_turn:
                break
        return Counts(steps, episodes)

    def _reset(self, agent: GymAgent) -> None:
        for env in self._due:
            self._actions[env] = agent.begin(env, *self._envs[env].reset(seed=self._seeds[env]))
            self._seeds[env] = None
        self._due.clear()

    def _turn(self, agent: GymAgent) -> list[int]:
        """Get all the actions at once, and say which environments take a step."""
        if agent.batched:
            self._actions[:] = agent.act()
        return self._active

    def _end(self, env: int) -> None:
        self.lengths[env], self.totals[env] = 0, 0.0
        if self._once:
            self._active = [other for other in self._active if other != env]
        else:
            self._due.append(env)


class VectorLoop(EpisodeLoop):
    """A vector environment, under any of Gymnasium's three ways to reset.

    Each turn steps it once, and the loop then reads each environment's part of the result.
    """

    together = True

    def __init__(self, vector: Vector) -> None:
        super().__init__([], UNLIMITED)
        # Vector environments of one kind may share their metadata, so the attribute comes first.
        mode = getattr(vector.unwrapped, "autoreset_mode", vector.metadata.get("autoreset_mode"))
        if mode is None:
            raise Error("The vector environment must say how it resets: set its autoreset_mode.")
        self._vector, self._mode = vector, AutoresetMode(mode)
        self._steps = [partial(self._result, env) for env in range(vector.num_envs)]

    def _reset(self, agent: GymAgent) -> None:
        if self._seeds:
            self._see(*self._vector.reset(seed=self._seeds[0]))
            self._seeds = []
        elif self._mode is AutoresetMode.NEXT_STEP:
            return
        elif self._mode is AutoresetMode.DISABLED:
            self._see(*self._vector.reset(options={"reset_mask": np.isin(self._active, self._due)}))
        self._begin(agent)

    def _turn(self, agent: GymAgent) -> list[int]:
        only_reset, active = set(self._due), super()._turn(agent)
        seen, *self._results, self._infos = self._vector.step(self._joined_actions())
        self._see(seen, self._infos)
        self._begin(agent)
        return [env for env in active if env not in only_reset]

    def _joined_actions(self) -> object:
        space = self._vector.single_action_space
        if isinstance(space, Discrete):
            return np.array(self._actions)
        joined: Any = create_empty_array(space, len(self._actions))
        return concatenate(space, self._actions, joined)

    def _begin(self, agent: GymAgent) -> None:
        for env in self._due:
            self._actions[env] = agent.begin(env, *self._latest[env])
        self._due.clear()

    def _result(self, env: int, _action: object) -> tuple[object, ...]:
        rewards, terminated, truncated = self._results
        is_reset = self._mode is AutoresetMode.SAME_STEP and (terminated[env] or truncated[env])
        seen, info = _final(self._infos, env) if is_reset else self._latest[env]
        return seen, rewards[env], terminated[env], truncated[env], info

    def _see(self, observations: object, infos: Info) -> None:
        each = enumerate(iterate(self._vector.observation_space, observations))
        self._latest = [(seen, _info(infos, env)) for env, seen in each]


def _final(infos: Info | list[Info], env: int) -> tuple[object, Info]:
    """The last observation and info of an episode that was reset within the same step."""
    if isinstance(infos, list):
        return infos[env]["final_obs"], infos[env]["final_info"]
    return infos["final_obs"][env], _info(infos["final_info"], env)


def _info(infos: Info | list[Info], env: int) -> Info:
    """One environment's info, or just its action mask. `_action_mask` flags those that gave one."""
    if isinstance(infos, list):  # from the wrapper DictInfoToList
        return infos[env]
    given = "action_mask" in infos and ("_action_mask" not in infos or infos["_action_mask"][env])
    return {"action_mask": infos["action_mask"][env]} if given else {}
