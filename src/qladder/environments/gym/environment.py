"""A Gymnasium environment, single or vector, behind the common interface."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from qladder.environments.base import Environment
from qladder.environments.encoding import Encoding
from qladder.environments.episodes import PLAYING, Chunk, Playing
from qladder.environments.gym import reading, tasks
from qladder.environments.gym.collector import GymCollector
from qladder.environments.gym.loop import EpisodeLoop, VectorLoop
from qladder.environments.gym.make import single
from qladder.environments.gym.player import (
    BatchPlayer,
    LoggingPlayer,
    Player,
    TablePlayer,
    at_random,
)
from qladder.environments.gym.table import from_gymnasium
from qladder.environments.spaces import Env, Vector
from qladder.environments.transitions import BatchPolicy, Behaviour, Collector
from qladder.model.identity import digest, kind_of
from qladder.model.mdp import MDP, Spaces, model_behind
from qladder.model.policy import Policy, RandomizedPolicy
from qladder.runtime.display import CHANGED
from qladder.runtime.errors import Error

# A network answers for this many environments in about the time that it takes for one.
MOST_SIDE_BY_SIDE = 16


@dataclass(frozen=True, eq=False, kw_only=True)
class GymEnvironment(Environment):
    """A Gymnasium environment, which Python steps.

    Attributes:
        another: Makes a further environment like `env`, if that can be done.
        settings: What `env` was constructed with, if that could be read before its first episode.
    """

    env: Env | Vector = field()
    another: Callable[[], Env | Vector] | None = None
    settings: Mapping[str, str] = field(default_factory=dict)

    kind: ClassVar[str] = "an environment"

    @cached_property
    def finite(self) -> Spaces:
        return reading.spaces_of(single(self.env))

    @property
    def model(self) -> MDP | None:
        """The model that it plays, if `to_gymnasium` made it."""
        behind = model_behind(self.env)
        return behind if behind and self.spaces and not self.spaces.by_name else None

    def as_model(self) -> MDP:
        return from_gymnasium(single(self.env))

    @property
    def family(self) -> str | None:
        return reading.family_of(self.env)

    @property
    def identity(self) -> dict[str, object]:
        # An attribute that playing has changed is the environment's state, and not a setting.
        now = tasks.settings_of(self.env) if self.settings else {}
        settings = {f"setting {k}": text for k, text in self.settings.items() if now.get(k) == text}
        family, spaces = self.family, reading.single_spaces(self.env)
        return {
            "kind": self.kind,
            "contents": self.model and digest(self.model),
            "family": kind_of(family),
            "task": None if family == kind_of(family) else family,
            "spaces": [str(getattr(space, "n", space.shape)) for space in spaces],
            "options": reading.options_of(self.env),
            "reward wrappers": " and ".join(tasks.reward_changers(self.env)) or "none",
            **settings,
        }

    @cached_property
    def notes(self) -> tuple[str, ...]:
        changers = " and ".join(tasks.reward_changers(self.env))
        remedy = "For its own score, play the policy without that."
        return (f"{CHANGED}: they are changed by {changers}. {remedy}",) if changers else ()

    def twin(self) -> GymEnvironment | None:
        if self.another is None:
            return None
        self.made.callback((env := self.another()).close)
        # A function may hand out one environment again and again.
        return None if env.unwrapped is self.env.unwrapped else replace(self, env=env)

    def side_by_side(self, wanted: int) -> int:
        while len(self._envs) < wanted and (twin := self.twin()):
            self._envs.append(single(twin.env))
        return max(1, min(wanted, len(self._envs)))

    @cached_property
    def _envs(self) -> list[Env]:
        return [single(self.env)]

    def loop(self) -> EpisodeLoop:
        """Over `env`, and any more that `side_by_side` has made."""
        return EpisodeLoop(self._envs, self.time_limit)

    def encoding(self) -> Encoding:
        return Encoding.of(*reading.single_spaces(self.env), reading.stack_padding(self.env))

    def collector(self, behaviour: Behaviour, n_envs: int) -> Collector:
        return GymCollector(self.loop(), behaviour, n_envs)

    def play(self, policy: object, playing: Playing) -> Iterator[Chunk]:
        function = None if isinstance(policy, Policy | RandomizedPolicy) else policy
        if self.spaces is not None and not callable(function) and not self.vector:
            return self._play_table(policy, playing)
        if playing.record:
            raise Error("A log needs states that can be listed, and a policy that is a table.")
        rng = np.random.default_rng([playing.seed, *b"play"])
        observations, actions = reading.single_spaces(self.env)
        if isinstance(policy, BatchPolicy):
            policy.check(observations, actions, self.family)
            return self._play_batches(policy, playing, rng)
        if policy is None:
            return self._play(Player(at_random(actions, rng)), 1, playing, rng)
        if self.vector and not callable(function):
            raise Error(
                "A table cannot play a vector environment. Give a single one, or run.network."
            )
        if not callable(function):
            raise Error(
                f"The observations of {self.title} cannot be listed, so a table is no policy for "
                "it. Give a DQN's policy, or a function of the observation."
            )
        return self._play(Player(lambda _, seen, __: function(seen)), 1, playing, rng)

    def _play_batches(
        self, policy: BatchPolicy, playing: Playing, rng: np.random.Generator
    ) -> Iterator[Chunk]:
        wanted = min(MOST_SIDE_BY_SIDE, playing.episodes // 4)
        return self._play(BatchPlayer(policy), wanted, playing, rng)

    def _play(
        self, player: Player, wanted: int, playing: Playing, rng: np.random.Generator
    ) -> Iterator[Chunk]:
        """Each episode has a seed of its own, so that how many play at once makes no difference."""
        n, loop = self.side_by_side(wanted), self.loop()
        remaining = range(playing.episodes, 0, -n)
        sizes = (n if loop.together else min(n, left) for left in remaining)
        batches = (rng.integers(2**31, size=size).tolist() for size in sizes)
        return player.play(loop, batches, playing.discount, self.time_limit)

    def _play_table(self, policy: object, playing: Playing) -> Iterator[Chunk]:
        """Only the first episode is given a seed, as in tabular learning."""
        from qladder.runtime.random import reset_seed, streams  # DQN need not wait for Numba.

        choices = None if policy is None else self.choices(policy)
        valued = policy if isinstance(policy, Policy) and policy.table is choices else None
        rng, env_rng = streams(playing.seed, PLAYING, 2)
        kind = LoggingPlayer if playing.record else TablePlayer
        player = kind(self.finite, choices, valued, np.random.default_rng(rng[0]))
        seeds = ([None if i else reset_seed(env_rng)] for i in range(playing.episodes))
        return player.play(self.loop(), seeds, playing.discount, self.time_limit)


@dataclass(frozen=True, eq=False, kw_only=True)
class VectorEnvironment(GymEnvironment):
    """A Gymnasium vector, with its own size and time limit. Tables cannot play it."""

    env: Vector = field()

    vector = True

    @cached_property
    def spaces(self) -> Spaces | None:
        try:
            return reading.spaces_of(self.env)
        except Error:
            return None

    def twin(self) -> None:
        return None

    def side_by_side(self, wanted: int) -> int:
        return self.env.num_envs

    def loop(self) -> EpisodeLoop:
        return VectorLoop(self.env)
