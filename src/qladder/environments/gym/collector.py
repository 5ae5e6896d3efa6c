"""Collecting transitions from Gymnasium. Each turn of the loop asks the network once."""

from __future__ import annotations

import numpy as np

from qladder.environments.encoding import Observation, Tensor
from qladder.environments.gym.loop import EpisodeLoop, GymAgent
from qladder.environments.spaces import action_mask
from qladder.environments.transitions import Behaviour, Transitions
from qladder.model.policy import Info
from qladder.results.budget import UNLIMITED, Counts
from qladder.runtime.errors import Error

# Under a budget of episodes, a vector environment's episode of this length is taken never to end.
ENDLESS = 50_000


class GymCollector(GymAgent):
    """A `Collector`, and the loop's agent. A resumed run starts fresh episodes."""

    batched = True

    def __init__(self, loop: EpisodeLoop, behaviour: Behaviour, n_envs: int) -> None:
        self._loop, self._behaviour, self._encoding = loop, behaviour, behaviour.encoding
        self._now = self._encoding.blank(n_envs)
        # Acting is quicker with no mask, so there is none until an environment gives one.
        self._shown, self._started = self._now._replace(mask=None), False
        self.state: list[Tensor] = []

    def collect(
        self, actor: object, draws: Tensor, rng: np.random.Generator, left: Counts
    ) -> Transitions:
        self._kept, self._draws = Transitions.empty(self._encoding, *draws.shape), draws
        self._act, loop = self._behaviour.acting_on_host(actor), self._loop
        if not self._started:
            loop.restart(rng.integers(2**31, size=draws.shape[1]).tolist())
            self._started = True
        for self._t in range(len(draws)):
            left = loop.run(self, left, one_turn=True)
        if loop.together and max(loop.lengths) > ENDLESS and left.episodes < UNLIMITED / 2:
            raise Error(
                f"An episode has passed {ENDLESS:,} steps, and a vector environment cannot be "
                "cut off from outside. Give it a time limit, or give a budget of steps."
            )
        return self._kept

    def begin(self, env: int, observation: object, info: Info) -> None:
        self._kept.started[self._t, env] = True
        self._see(self._kept.start, env, observation, info)

    def act(self) -> list[int]:
        actions, self._kept.greedy[self._t] = self._act(self._shown, self._draws[self._t])
        self._kept.action[self._t] = actions
        return [action + self._encoding.first_action for action in actions.tolist()]

    def observe(
        self, env: int, seen: object, reward: float, terminated: bool, truncated: bool, info: Info
    ) -> None:
        kept, at = self._kept, (self._t, env)
        self._see(kept.reached, env, seen, info)
        kept.stepped[at], kept.reward[at] = True, reward
        if terminated or truncated:
            kept.terminated[at], kept.truncated[at] = terminated, truncated

    def _see(self, into: Observation, env: int, observation: object, info: Info) -> None:
        at, encoding = (self._t, env), self._encoding
        values, images = encoding.split(observation)
        into.values[at] = self._now.values[env] = values
        for i, image in enumerate(images):
            into.images[i][at] = image[-1] if encoding.padding else image
            self._now.images[i][env] = image
        mask = action_mask(observation, info, encoding.n_actions)
        if mask is not None or self._shown is self._now:
            self._shown = self._now
            into.mask[at] = self._now.mask[env] = True if mask is None else mask
