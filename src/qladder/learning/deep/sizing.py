"""From the settings and the spaces to the shapes of a run, refusing what cannot fit."""

import math

import jax

from qladder.environments.encoding import Encoding
from qladder.learning.deep.settings import DQNSettings
from qladder.learning.deep.state import Config
from qladder.learning.deep.values import Architecture, shared
from qladder.runtime.errors import Error
from qladder.runtime.memory import check_size, free_memory

# A round is at most so many steps or updates: enough that calling JAX costs little beside it.
ROUND_STEPS = ROUND_UPDATES = 128
# Replay may take this share of the memory that is free.
MOST_MEMORY = 0.85


def config_for(dqn: DQNSettings, encoding: Encoding, n_envs: int) -> Config:
    capacity = dqn.buffer_size // n_envs
    steps = min(ROUND_STEPS, ROUND_UPDATES / dqn.updates_per_step)
    # A step can write two rows, and a round must not go round its ring.
    length = min(max(1, int(steps / n_envs)), (capacity - encoding.frames) // 2)
    if length < 1:
        least = n_envs * (encoding.frames + 2)
        raise Error(f"buffer_size is too small for {n_envs} environments. Give at least {least}.")
    updates = math.ceil(length * n_envs * dqn.updates_per_step)
    draws = updates * dqn.batch_size
    check_size("A round's batches", 16 * draws * (4 + dqn.n_step), "Lower batch_size or n_envs.")
    needed, free = replay_bytes(dqn, encoding), MOST_MEMORY * _device_memory()
    if needed > free:
        raise Error(
            f"A replay buffer of {dqn.buffer_size:,} observations would take {needed / 1e9:,.1f} "
            f"GB, and there is room for {free / 1e9:,.1f} GB. Set buffer_size to "
            f"{int(dqn.buffer_size * free / needed):,} or less, or make the observations smaller."
        )
    shape = dqn.hidden, dqn.dueling, dqn.layer_norm, dqn.normalize, dqn.network
    switches = dqn.n_step, dqn.double, dqn.prioritized, dqn.clip_rewards
    architecture = shared(Architecture(encoding, *shape))
    size = 20 * sum(weight.size for weight in architecture.shapes)
    check_size("The network and its optimiser", size, "Use narrower layers, or observe less.")
    return Config(architecture, n_envs, length, capacity, updates, *switches)


def replay_bytes(dqn: DQNSettings, encoding: Encoding) -> int:
    observation = sum(leaf.nbytes for leaf in jax.tree.leaves(encoding.blank(stacks=False)))
    return int(dqn.buffer_size * (observation + 11 + 4 * dqn.prioritized))


def _device_memory() -> int:
    """What is free on the device that JAX uses."""
    stats = jax.local_devices()[0].memory_stats()
    if stats and "bytes_limit" in stats:
        return int(stats["bytes_limit"] - stats["bytes_in_use"])
    return free_memory()
