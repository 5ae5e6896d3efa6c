"""A model as an environment written in JAX."""

from dataclasses import replace
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Discrete
from jax import Array

from qladder.environments.encoding import Tensor
from qladder.environments.sampler import sampler
from qladder.environments.spaces import Space
from qladder.model.mdp import MDP
from qladder.runtime.errors import Error


class Outcomes(NamedTuple):
    """The sampler's outcomes by column. A dict would keep runs from sharing compiled code."""

    reward: Tensor
    keep: Tensor
    alias: Tensor
    state: Tensor
    ends: Tensor


class JaxModel(eqx.Module):
    """Observations and actions are positions. It never starts in a terminal state.

    Attributes:
        pairs: States by actions: the pair, or -1 if there is none.
        first: Where each pair's outcomes begin, and after them the start states.
        deterministic: Whether every pair has one outcome, so that steps need no random numbers.
    """

    pairs: Tensor
    first: Tensor
    outcomes: Outcomes
    deterministic: bool = eqx.field(static=True)

    def __init__(self, mdp: MDP) -> None:
        start = np.where(mdp.terminal, 0.0, mdp.start)
        if not start.any():
            raise Error("Every start state is terminal, so there is no step to take.")
        outcomes = sampler(replace(mdp, start=start / start.sum())).outcomes
        numbers = np.arange(len(mdp.pair_action), dtype=float)
        self.pairs = mdp.by_state_and_action(numbers, -1).astype(np.int32)
        self.first = np.append(mdp.first_outcome, len(outcomes)).astype(np.int32)
        kinds = np.float32, np.float32, np.int32, np.int32, bool
        self.outcomes = Outcomes(
            *(
                outcomes[name].astype(kind)
                for name, kind in zip(Outcomes._fields, kinds, strict=True)
            )
        )
        self.deterministic = len(mdp.successor) == len(mdp.pair_action)

    @property
    def observation_space(self) -> Space:
        return Discrete(self.pairs.shape[0])

    @property
    def action_space(self) -> Space:
        return Discrete(self.pairs.shape[1])

    def reset(self, key: Array) -> tuple[Array, Array]:
        state = self.outcomes.state[self._draw(key, len(self.first) - 2)]
        return state, state

    def step(self, key: Array, state: Array, action: Array) -> tuple[Array, Array, Array, Array]:
        pair = self.pairs[state, action]
        outcome = pair if self.deterministic else self._draw(key, pair)
        state = self.outcomes.state[outcome]
        return state, state, self.outcomes.reward[outcome], self.outcomes.ends[outcome]

    def action_mask(self, state: Array) -> Tensor:
        return self.pairs[state] >= 0

    def _draw(self, key: Array, row: Array | int) -> Tensor:
        # Whole 32-bit words resolve rare outcomes better than JAX's uniform floats do.
        slot, fraction = jax.random.bits(key, (2,), jnp.uint32)
        count = (self.first[row + 1] - self.first[row]).astype(jnp.uint32)
        slot = self.first[row] + (slot % count).astype(jnp.int32)
        passed_on = fraction.astype(jnp.float32) * 2.0**-32 >= self.outcomes.keep[slot]
        return slot + passed_on * self.outcomes.alias[slot]
