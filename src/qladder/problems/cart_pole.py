"""Cart-pole, written in JAX. The constants are those of Gymnasium's CartPole-v1."""

from __future__ import annotations

import math
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Discrete
from jax import Array

GRAVITY, FORCE, SECONDS = 9.8, 10.0, 0.02
CART_MASS, POLE_MASS, HALF_POLE = 1.0, 0.1, 0.5
TRACK, TILT = 2.4, math.radians(12)


class CartPole(eqx.Module):
    """The state is the cart's position and velocity, and the pole's angle and angular velocity."""

    max_episode_steps: ClassVar[int] = 500
    family: ClassVar[str] = "CartPoleEnv"

    @property
    def observation_space(self) -> Box:
        high = np.array([2 * TRACK, np.inf, 2 * TILT, np.inf], np.float32)
        return Box(-high, high)

    @property
    def action_space(self) -> Discrete[np.int64]:
        return Discrete(2)

    def reset(self, key: Array) -> tuple[Array, Array]:
        state = jax.random.uniform(key, (4,), jnp.float32, -0.05, 0.05)
        return state, state

    def step(self, key: Array, state: Array, action: Array) -> tuple[Array, Array, float, Array]:
        """One Euler step of Barto, Sutton and Anderson's (1983) equations, without friction."""
        _, speed, angle, spin = state
        sine, cosine, mass = jnp.sin(angle), jnp.cos(angle), CART_MASS + POLE_MASS
        lever = POLE_MASS * HALF_POLE / mass
        push = (2 * action - 1) * FORCE / mass + lever * spin**2 * sine
        turn = (GRAVITY * sine - cosine * push) / (4 / 3 * HALF_POLE - lever * cosine**2)
        state += SECONDS * jnp.stack([speed, push - lever * turn * cosine, spin, turn])
        return state, state, 1.0, (abs(state[0]) > TRACK) | (abs(state[2]) > TILT)
