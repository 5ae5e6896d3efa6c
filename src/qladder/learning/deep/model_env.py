"""A model as an environment written in JAX."""

from __future__ import annotations

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Discrete
from jax import Array

from qladder.model.arrays import Floats, Ints, row_lengths
from qladder.model.mdp import MDP
from qladder.runtime.errors import Error


class CompiledModel(eqx.Module):
    """Observations and actions are positions. It never starts in a terminal state.

    Attributes:
        pairs: States by actions: the pair, or -1 if there is none.
        bounds: For each outcome, the summed probability of it and its pair's earlier ones.
        depth: How many halvings find an outcome among those of any pair.
    """

    pairs: Any
    first_outcome: Any
    bounds: Any
    next_state: Any
    reward: Any
    ends: Any
    start_bounds: Any
    depth: int = eqx.field(static=True)

    def __init__(self, mdp: MDP) -> None:
        start = np.where(mdp.terminal, 0.0, mdp.start)
        if not start.any():
            raise Error("Every start state is terminal, so there is no step to take.")
        numbers = np.arange(len(mdp.pair_action), dtype=float)
        self.pairs = mdp.by_state_and_action(numbers, -1).astype(np.int32)
        self.first_outcome = mdp.first_outcome.astype(np.int32)
        self.bounds = _bounds(mdp.probability, mdp.first_outcome)
        self.next_state = mdp.next_state.astype(np.int32)
        self.reward = mdp.paid().astype(np.float32)
        self.ends = mdp.successor == mdp.n_states
        self.start_bounds = _bounds(start / start.sum(), np.array([0, len(start)]))
        self.depth = int(row_lengths(mdp.first_outcome).max() - 1).bit_length()

    @property
    def observation_space(self) -> Any:
        return Discrete(self.pairs.shape[0])

    @property
    def action_space(self) -> Any:
        return Discrete(self.pairs.shape[1])

    def reset(self, key: Array) -> tuple[Array, Array]:
        state = jnp.searchsorted(self.start_bounds, _draw(key), side="right").astype(jnp.int32)
        return state, state

    def step(self, key: Array, state: Array, action: Array) -> tuple[Array, Array, Array, Array]:
        pair, draw = self.pairs[state, action], _draw(key) if self.depth else 0
        low, high = self.first_outcome[pair], self.first_outcome[pair + 1] - 1
        for _ in range(self.depth):
            middle = low + (high - low) // 2
            past = self.bounds[middle] <= draw
            low, high = jnp.where(past, middle + 1, low), jnp.where(past, high, middle)
        return self.next_state[low], self.next_state[low], self.reward[low], self.ends[low]

    def action_mask(self, state: Array) -> Any:
        return self.pairs[state] >= 0


# Draws and bounds are 32-bit integers, which resolve rare outcomes better than floats do.
_CERTAIN = 2**32 - 1


def _draw(key: Array) -> Array:
    return jax.random.bits(key, dtype=jnp.uint32).clip(max=np.uint32(_CERTAIN - 1))


def _bounds(probability: Floats, first: Ints) -> Any:
    sums = np.cumsum(probability)
    before, last = np.append(0, sums)[first[:-1]], sums[first[1:] - 1]
    lengths = row_lengths(first)
    shares = (sums - np.repeat(before, lengths)) / np.repeat(last - before, lengths)
    return np.round(shares * _CERTAIN).astype(np.uint32)
