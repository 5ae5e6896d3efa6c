"""What DQN keeps on the device, and the settings that shape its compiled code."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import optax
from jax import Array

from qladder.environments.encoding import Tensor
from qladder.learning.deep import replay
from qladder.learning.deep.replay import Replay
from qladder.learning.deep.values import Actor, Architecture, Weights
from qladder.runtime.jax import as_key

ADAM = optax.scale_by_adam()


class TrainState(NamedTuple):
    """All but the online network. Each round overwrites it in place. Files keep its order.

    Attributes:
        since_sync: The updates since the target network last moved.
        seen: How many observations the scaling rests on.
        rewards: The count, and the root mean square, of the rewards other than 0.
    """

    target: Weights
    adam: optax.ScaleByAdamState
    since_sync: Array
    replay: Replay
    seen: Array
    rewards: Array


class Networks(NamedTuple):
    """What a gradient step changes."""

    online: Weights
    target: Weights
    adam: optax.ScaleByAdamState
    since_sync: Array


class Hyperparameters(NamedTuple):
    """The settings that can change with no compiling. `correction` is prioritised replay's beta."""

    discount: Tensor
    learning_rate: Tensor
    tau: Tensor
    target_every: Tensor
    correction: Tensor


@dataclass(frozen=True)
class Config:
    """The settings that shape the compiled code.

    Attributes:
        length: The steps that each environment takes in a round.
        capacity: The rows that replay keeps for each environment.
        most_updates: The most that a round can make.
    """

    architecture: Architecture
    n_envs: int
    length: int
    capacity: int
    most_updates: int
    n_step: int
    double: bool
    prioritized: bool
    clip_rewards: bool

    def initial(self, seed: Array) -> tuple[Actor, TrainState]:
        architecture = self.architecture
        weights = architecture.initial(as_key(seed))
        buffer = replay.empty(architecture.encoding, self.n_envs, self.capacity, self.prioritized)
        counters = jnp.int32(0), buffer, jnp.float32(0), jnp.zeros(2, jnp.float32)
        actor = Actor(weights, architecture.unscaled())
        return actor, TrainState(weights, ADAM.init(weights), *counters)
