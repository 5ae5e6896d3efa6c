"""Collecting transitions for a network, from several environments side by side."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from qladder.environments.encoding import Encoding, Observation, Tensor
from qladder.environments.spaces import Space
from qladder.model.policy import BasePolicy, Info
from qladder.results.budget import Counts

# An exploration draw from 0 up to 1 picks a random action. This one leaves it to the network.
GREEDY = -1.0

# From observations and exploration draws to actions, and whether each is the greedy one.
Act = Callable[[Observation, Tensor], tuple[Tensor, Tensor]]


class Transitions(NamedTuple):
    """Arrays by time and environment.

    Attributes:
        started: Whether the environment was reset, which gave the observation `start`.
        stepped: Whether it then took a step, which the later fields describe.
        greedy: Whether the action was the network's choice too.
    """

    started: Tensor
    start: Observation
    stepped: Tensor
    action: Tensor
    greedy: Tensor
    reward: Tensor
    reached: Observation
    terminated: Tensor
    truncated: Tensor

    @classmethod
    def empty(cls, encoding: Encoding, length: int, n_envs: int) -> Transitions:
        def zeros(kind: type = bool) -> Tensor:
            return np.zeros((length, n_envs), kind)

        start, reached = (encoding.blank(length, n_envs, stacks=False) for _ in range(2))
        action, reward = zeros(np.int32), zeros(np.float64)
        return cls(zeros(), start, zeros(), action, zeros(), reward, reached, zeros(), zeros())


class Behaviour(Hashable, Protocol):
    """A way of acting, apart from its weights, the `actor`. Code is compiled once for each."""

    @property
    def encoding(self) -> Encoding: ...

    def acting(self, actor: Any) -> Act:
        """The acting function, for JAX to trace."""

    def acting_on_host(self, actor: Any) -> Act:
        """The acting function, on NumPy's arrays. An observation's mask may be None."""


class Collector(Protocol):
    """Environments in mid-episode. `state` has what an exact resume needs, if one can be had."""

    state: list[Tensor]

    def collect(
        self, actor: object, draws: Tensor, rng: np.random.Generator, left: Counts
    ) -> Transitions:
        """Take a step for each exploration draw. It may stop once what is `left` is spent."""


class BatchPolicy(BasePolicy):
    """A policy that environments can run on many observations at once, or compile."""

    architecture: Behaviour
    actor: object

    @abstractmethod
    def actions(self, observations: Sequence[object], infos: Sequence[Info]) -> list[int]:
        """For several observations at once, each with the info that came with it."""

    @abstractmethod
    def check(self, observations: Space, actions: Space, family: str | None) -> None:
        """Refuse a problem that this policy is known not to be for."""
