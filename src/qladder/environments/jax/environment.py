"""An environment written in JAX, behind the common interface."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from qladder.environments.episodes import PLAYED, Chunk, Playing
from qladder.environments.gym.environment import GymEnvironment
from qladder.environments.gym.jax_adapter import JaxAdapter
from qladder.environments.jax.loop import JaxCollector
from qladder.environments.transitions import GREEDY, BatchPolicy, Behaviour
from qladder.results.budget import Counts

# A network is played on at most so many environments at once, so many steps to a call.
MOST_SIDE_BY_SIDE, PLAY_STEPS = 128, 64


@dataclass(frozen=True, eq=False, kw_only=True)
class JaxEnvironment(GymEnvironment):
    """Networks run on it compiled. All else steps its Gymnasium adapter, `env`."""

    compiled = True
    kind = "an environment in JAX"

    def twin(self) -> JaxEnvironment:
        return self

    def side_by_side(self, wanted: int) -> int:
        return wanted

    def collector(self, behaviour: Behaviour, n_envs: int) -> JaxCollector:
        adapter = self.env.unwrapped
        assert isinstance(adapter, JaxAdapter)
        return JaxCollector(adapter.compiled, behaviour, n_envs, self.time_limit)

    def _play_batches(
        self, policy: BatchPolicy, playing: Playing, rng: np.random.Generator
    ) -> Iterator[Chunk]:
        """Only each environment's first episode counts: the first to end would be the short."""
        n = min(playing.episodes, MOST_SIDE_BY_SIDE)
        collector = self.collector(policy.architecture, n)
        fresh, draws = collector.state, np.full((PLAY_STEPS, n), GREEDY, np.float32)
        for left in range(playing.episodes, 0, -n):
            collector.state, finished, live = fresh, np.zeros(n, PLAYED), np.ones(n, bool)
            while live.any():
                steps = collector.collect(policy.actor, draws, rng, Counts())
                ends = steps.terminated | steps.truncated
                counts = live & (ends.cumsum(axis=0) == ends)
                weight = playing.discount ** (finished["length"] + np.arange(PLAY_STEPS)[:, None])
                finished["total"] += steps.reward.sum(axis=0, dtype=float, where=counts)
                finished["discounted"] += (weight * steps.reward).sum(axis=0, where=counts)
                finished["length"] += counts.sum(axis=0)
                finished["truncated"] += (counts & steps.truncated).sum(axis=0)
                live &= ~ends.any(axis=0)
            yield Chunk(finished[:left])
