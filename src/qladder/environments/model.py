"""A model, or the one that a log suggests, as an environment.

Numba, JAX and Gymnasium each load only when a method here needs them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from qladder.environments.base import Environment
from qladder.environments.episodes import Chunk, Playing
from qladder.model.arrays import Bools
from qladder.model.identity import digest
from qladder.model.mdp import MDP, Spaces
from qladder.results.budget import Budget
from qladder.runtime.errors import Error, check_count

if TYPE_CHECKING:
    from qladder.environments.encoding import Encoding
    from qladder.environments.jax.model import JaxModel
    from qladder.environments.transitions import Behaviour, Collector

# A log's default budget: so many updates for each state and action, within these limits.
STEPS_PER_PAIR, FEWEST_STEPS, MOST_STEPS = 20_000, 10**6, 10**8
ONLY_STEPS = "A log takes only a budget of steps: no time limit, scores or evaluations."


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelEnvironment(Environment):
    """A model. Tables play it in Numba's loop, and networks in JAX's."""

    mdp: MDP

    compiled = True

    @property
    def finite(self) -> Spaces:
        return self.mdp.spaces

    @property
    def model(self) -> MDP:
        return self.mdp

    def as_model(self) -> MDP:
        return self.mdp

    @property
    def family(self) -> str | None:
        return self.mdp.spaces.family

    @property
    def identity(self) -> dict[str, object]:
        return {"kind": "a model", "contents": digest(self.mdp)}

    @property
    def notes(self) -> tuple[str, ...]:
        return self.mdp.notes

    @property
    def minimize(self) -> bool:
        return self.mdp.minimize

    def available(self) -> Bools:
        return self.mdp.offered()

    def play(self, policy: object, playing: Playing) -> Iterator[Chunk]:
        from qladder.environments.tables.player import play

        return play(self.mdp, self.choices(policy), self.time_limit, playing)

    def encoding(self) -> Encoding:
        from qladder.environments.encoding import Encoding

        return Encoding.of(self._in_jax.observation_space, self._in_jax.action_space)

    def collector(self, behaviour: Behaviour, n_envs: int) -> Collector:
        from qladder.environments.jax.loop import JaxCollector

        return JaxCollector(self._in_jax, behaviour, n_envs, self.time_limit)

    @cached_property
    def _in_jax(self) -> JaxModel:
        from qladder.environments.jax.model import JaxModel

        return JaxModel(self.mdp)


@dataclass(frozen=True, eq=False, kw_only=True)
class LogEnvironment(ModelEnvironment):
    """A log's transitions, by state and action. Its `mdp` has the counts as `evidence`."""

    offline = True

    def budget(self, steps: int | None, episodes: int | None) -> Budget:
        if episodes is not None or self.stated_limit:
            raise Error(ONLY_STEPS)
        default = min(MOST_STEPS, max(FEWEST_STEPS, STEPS_PER_PAIR * len(self.mdp.pair_action)))
        return Budget(default if steps is None else check_count("steps", steps), by_episodes=False)
