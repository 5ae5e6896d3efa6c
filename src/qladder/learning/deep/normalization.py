"""Keeping the network's inputs and outputs near 1 in size, whatever the problem's units."""

import jax.numpy as jnp
from jax import Array

from qladder.environments.transitions import Transitions
from qladder.learning.deep.state import TrainState
from qladder.learning.deep.values import Actor, Architecture, Scaling

# The unit of values is renewed once the rewards are this many times its size.
OUTGROWN = 4


def normalized(
    architecture: Architecture, actor: Actor, state: TrainState, new: Transitions
) -> tuple[Actor, TrainState]:
    """With the scaling brought up to date by new transitions."""
    if not architecture.normalize:
        return actor, state
    actor, state = _in_new_unit(architecture, actor, state, new)
    scaling, state = _standardised(actor.scaling, state, new)
    return actor._replace(scaling=scaling), state


def _standardised(
    scaling: Scaling, state: TrainState, new: Transitions
) -> tuple[Scaling, TrainState]:
    """Chan's update of the mean and variance of the observations."""
    kept = jnp.concatenate([new.started, new.stepped]).reshape(-1, 1)
    values = jnp.concatenate([new.start.values, new.reached.values]).reshape(len(kept), -1)
    seen = state.seen + kept.sum(dtype=jnp.float32)

    def averaged(terms: Array) -> Array:
        return jnp.where(kept, terms, 0).sum(axis=0) / seen.clip(min=1)

    mean = scaling.mean + averaged(values - scaling.mean)
    before = (scaling.variance + (mean - scaling.mean) ** 2) * state.seen / seen.clip(min=1)
    variance = before + averaged((values - mean) ** 2)
    return scaling._replace(mean=mean, variance=variance), state._replace(seen=seen)


def _in_new_unit(
    architecture: Architecture, actor: Actor, state: TrainState, new: Transitions
) -> tuple[Actor, TrainState]:
    """The unit is the root mean square of the rewards other than 0.

    Once learning has begun it moves only if they have far outgrown it, and the network's outputs
    are then scaled to match, as in van Hasselt and others' (2016) Pop-Art.
    """
    (count, size), old = state.rewards, actor.scaling.unit
    sizes = abs(new.reward) * new.stepped
    top = jnp.maximum(size, sizes.max()).clip(min=1e-30)  # so that no square overflows
    total = count + (sizes > 0).sum(dtype=jnp.float32)
    size = top * jnp.sqrt((count * (size / top) ** 2 + ((sizes / top) ** 2).sum()) / total.clip(1))
    unlearned = (state.adam.count == 0) | (count == 0)
    unit = jnp.where((total > 0) & (unlearned | (size > OUTGROWN * old)), size, old)
    weights, target = (
        architecture.scaled(each, jnp.where(unlearned, 1, old / unit))
        for each in (actor.weights, state.target)
    )
    actor = Actor(weights, actor.scaling._replace(unit=unit))
    return actor, state._replace(target=target, rewards=jnp.stack([total, size]))
