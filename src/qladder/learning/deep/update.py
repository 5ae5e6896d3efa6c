"""One gradient update of DQN. Every way of running the agent comes through here."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from qladder.learning.deep.encoding import Observation
from qladder.learning.deep.networks import namespace
from qladder.learning.deep.replay import Sample
from qladder.learning.deep.values import Weights

ADAM = optax.scale_by_adam()


class Networks(NamedTuple):
    """`since_copy` counts the updates since the target network last moved."""

    online: Weights
    target: Weights
    adam: Any
    since_copy: Array


class Rates(NamedTuple):
    """The settings that can change with no compiling."""

    discount: Any
    learning_rate: Any
    tau: Any
    target_every: Any
    correction: Any


def update(
    networks: Networks,
    q: Callable[[Weights, Observation], Array],
    now: Observation,
    batch: Sample,
    later: Observation,
    rates: Rates,
    double: bool,
) -> tuple[Networks, Array]:
    """Move Q(now, action) towards reward + discount * Q(later, best). Returns the errors too."""
    online, target, adam, since_copy = networks

    ahead = q(target, later)
    best = greedy(q(online, later) if double else ahead, later.mask)
    goal = batch.reward + batch.discount * _of(ahead, best)

    def loss(weights: Weights) -> tuple[Array, Array]:
        errors = _of(q(weights, now), batch.action) - goal
        # Squared, since Huber's loss would not settle on the mean of skewed rewards.
        return (batch.weight * errors**2).mean(), errors

    gradient, errors = jax.grad(loss, has_aux=True)(online)
    steps, adam = ADAM.update(gradient, adam)
    online = jax.tree.map(lambda weight, step: weight - rates.learning_rate * step, online, steps)

    due = since_copy + 1 >= rates.target_every
    target = optax.incremental_update(online, target, due * rates.tau)
    return Networks(online, target, adam, jnp.where(due, 0, since_copy + 1)), errors


def greedy(q: Any, mask: Any) -> Any:
    return (q if mask is None else namespace(q).where(mask, q, -jnp.inf)).argmax(axis=1)


def _of(q: Array, action: Array) -> Array:
    """Each row's value for its action. Indexing would make the gradient a slow scatter."""
    return jnp.where(action[:, None] == jnp.arange(q.shape[1]), q, 0).sum(axis=1)
