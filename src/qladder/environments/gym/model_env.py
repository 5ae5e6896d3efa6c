"""A model as a Gymnasium environment."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from qladder.environments.sampler import sampler
from qladder.environments.spaces import Env
from qladder.model.mdp import MDP
from qladder.runtime.errors import Error, check_count


class ModelEnv(Env):
    """Observations and actions are positions in `mdp.states` and `mdp.actions`.

    `info["action_mask"]` marks the available actions. Any other is played as the state's first, so
    an agent that ignores the mask gains nothing by it. After a step, `info["played_action"]` is the
    one that was played, or -1 in a terminal state. Costs are paid as negative rewards.
    """

    def __init__(self, mdp: MDP, render_mode: str | None = None) -> None:
        if render_mode is not None:
            raise Error(f"This environment has no render mode {render_mode!r}. Use ql.plot.policy.")
        self.mdp = mdp
        self.observation_space = gym.spaces.Discrete(mdp.n_states)
        self.action_space = gym.spaces.Discrete(mdp.n_actions)
        # The state, under the name that Gymnasium's own tabular environments give it.
        self.s = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        outcomes, first_start = sampler(self.mdp)
        self.s = self._draw(first_start, len(outcomes))[1]
        return self.s, self._info()

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        mdp = self.mdp
        if not 0 <= action < mdp.n_actions:
            raise Error(f"The action is {action!r}. Give a position, 0 to {mdp.n_actions - 1}.")
        pairs = mdp.pairs(self.s)
        offered = mdp.pair_action[pairs].tolist()
        if not offered:
            return self.s, 0.0, True, False, self._info(played_action=-1)
        pair = pairs.start + (offered.index(action) if action in offered else 0)
        reward, self.s, ends = self._draw(*mdp.first_outcome[pair : pair + 2].tolist())
        return self.s, reward, ends, False, self._info(played_action=offered[pair - pairs.start])

    def _draw(self, first: int, end: int) -> tuple[float, int, bool]:
        """One of a range of the sampler's outcomes: its reward, its state, and whether it ends."""
        outcomes = sampler(self.mdp).outcomes
        if end - first > 1:
            point = self.np_random.random() * (end - first)
            _, keep, alias, _, _ = outcomes.item(slot := first + int(point))
            first = slot if point % 1 < keep else slot + int(alias)
        reward, _, _, state, ends = outcomes.item(first)
        return float(reward), int(state), bool(ends)

    def _info(self, **more: int) -> dict[str, Any]:
        mask = np.zeros(self.mdp.n_actions, np.int8)
        mask[self.mdp.pair_action[self.mdp.pairs(self.s)]] = 1
        return {"action_mask": mask, **more}


def to_gymnasium(mdp: MDP, *, max_episode_steps: int | None = None) -> Env:
    """A Gymnasium environment that plays a model, under the model's time limit or the one given.

    Observations and actions are positions, and `info["action_mask"]` marks the available actions.
    Any other is played as the state's first, and `info["played_action"]` says which was played.
    """
    if not isinstance(mdp, MDP):
        raise Error(
            f"to_gymnasium takes a model, not a {type(mdp).__name__}. Make one with from_*."
        )
    env = ModelEnv(mdp)
    env.spec = EnvSpec("qladder/Model-v0", f"{__name__}:ModelEnv", kwargs={"mdp": mdp})
    limit = mdp.time_limit if max_episode_steps is None else max_episode_steps
    if limit is None:
        return env
    return gym.wrappers.TimeLimit(env, check_count("max_episode_steps", limit))
