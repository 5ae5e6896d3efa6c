"""The agent as pure functions: acting, and a round of learning."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from qladder.learning.deep import replay as memory
from qladder.learning.deep.encoding import Observation
from qladder.learning.deep.networks import namespace
from qladder.learning.deep.replay import Replay, Ticks
from qladder.learning.deep.runtime import as_key
from qladder.learning.deep.update import ADAM, Networks, Rates, greedy, update
from qladder.learning.deep.values import Architecture, Scaling, Weights

# The unit of values is renewed once the rewards are this many times its size.
OUTGROWN = 4


class Actor(NamedTuple):
    """All that acting needs. It is only ever replaced, so it can be read while the agent learns."""

    weights: Weights
    scaling: Scaling


class Memory(NamedTuple):
    """The rest, which each round overwrites in place.

    Attributes:
        seen: How many observations the scaling rests on.
        paid: The count, and the root mean square, of the rewards other than 0.
    """

    target: Weights
    adam: Any
    since_copy: Array
    replay: Replay
    seen: Array
    paid: Array


@dataclass(frozen=True)
class Design:
    """The settings that shape the compiled code."""

    architecture: Architecture
    n_envs: int
    ticks: int
    capacity: int
    n_step: int
    double: bool
    prioritized: bool
    clip_rewards: bool

    def initial(self, seed: Array) -> tuple[Actor, Memory]:
        architecture = self.architecture
        weights = architecture.initial(as_key(seed))
        replay = memory.empty(architecture.encoding, self.n_envs, self.capacity, self.prioritized)
        counters = jnp.int32(0), replay, jnp.float32(0), jnp.zeros(2, jnp.float32)
        actor = Actor(weights, architecture.unscaled())
        return actor, Memory(weights, ADAM.init(weights), *counters)

    def learn(
        self, actor: Actor, state: Memory, ticks: Ticks, draws: Array, count: Array, packed: Array
    ) -> tuple[Actor, Memory, Array]:
        """Store `ticks` and make `count` updates, of the `len(draws)` that there is room for.

        `packed` holds the `Rates`. Returns the updates' mean loss too.
        """
        rates = Rates(*packed)
        architecture, encoding = self.architecture, self.architecture.encoding
        if self.clip_rewards:
            ticks = ticks._replace(reward=ticks.reward.clip(-1, 1))
        scaling, replay = actor.scaling, memory.append(state.replay, ticks)
        if architecture.normalize:
            actor, state = _in_new_unit(architecture, actor, state, ticks)
            scaling, state = _standardised(actor.scaling, state, ticks)

        # Drawing all the batches at once leaves the loop little but the network's arithmetic.
        batches = memory.sample(
            replay, draws, self.n_step, encoding.frames, rates.discount, rates.correction
        )
        batches = batches._replace(reward=batches.reward / scaling.unit)
        places = batches.place, batches.later
        seen = [memory.without_images(replay, batches.ring, place) for place in places]

        def q(weights: Weights, observations: Observation) -> Any:
            return architecture.q(weights, scaling)(observations)

        def once(i: Array, carry: tuple[Networks, Array]) -> tuple[Networks, Array]:
            batch, now, later = jax.tree.map(lambda column: column[i], (batches, *seen))
            now = now._replace(images=memory.images(replay, encoding, batch.ring, batch.place))
            later = later._replace(images=memory.images(replay, encoding, batch.ring, batch.later))
            networks, errors = update(carry[0], q, now, batch, later, rates, self.double)
            return networks, jax.lax.dynamic_update_index_in_dim(carry[1], errors, i, 0)

        networks = Networks(actor.weights, state.target, state.adam, state.since_copy)
        start = networks, jnp.zeros_like(batches.reward)
        (online, target, adam, since_copy), errors = jax.lax.fori_loop(0, count, once, start)
        replay = memory.reprioritize(replay, batches, errors, jnp.arange(len(draws)) < count)
        loss = (batches.weight * errors**2).mean(axis=1).sum() / count.clip(min=1)
        return (
            Actor(online, scaling),
            Memory(target, adam, since_copy, replay, state.seen, state.paid),
            loss,
        )


def act(q: Any, mask: Any, whims: Any) -> tuple[Any, Any]:
    """Each environment's action, and whether it is the greedy one, in NumPy or in JAX.

    A whim from 0 up to 1 picks among the available actions, and a negative one leaves it to `q`.
    """
    best = greedy(q, mask)
    if mask is None:
        picked = (whims * q.shape[1]).astype(best.dtype)
    else:
        ranks = mask.cumsum(axis=1)
        picked = (ranks > whims[:, None] * ranks[:, -1:]).argmax(axis=1)
    action = namespace(q).where(whims < 0, best, picked)
    return action, action == best


class Program(NamedTuple):
    initial: Any
    learn: Any


@lru_cache(maxsize=32)
def compiled(design: Design) -> Program:
    return Program(jax.jit(design.initial), jax.jit(design.learn, donate_argnums=1))


def _standardised(scaling: Scaling, state: Memory, ticks: Ticks) -> tuple[Scaling, Memory]:
    """Chan's update of a mean and a variance."""
    kept = jnp.concatenate([ticks.started, ticks.stepped]).reshape(-1, 1)
    values = jnp.concatenate([ticks.start.values, ticks.reached.values]).reshape(len(kept), -1)
    seen = state.seen + kept.sum(dtype=jnp.float32)

    def averaged(terms: Array) -> Array:
        return jnp.where(kept, terms, 0).sum(axis=0) / seen.clip(min=1)

    mean = scaling.mean + averaged(values - scaling.mean)
    before = (scaling.variance + (mean - scaling.mean) ** 2) * state.seen / seen.clip(min=1)
    variance = before + averaged((values - mean) ** 2)
    return scaling._replace(mean=mean, variance=variance), state._replace(seen=seen)


def _in_new_unit(
    architecture: Architecture, actor: Actor, state: Memory, ticks: Ticks
) -> tuple[Actor, Memory]:
    """The unit is the root mean square of the rewards other than 0.

    Once learning has begun it moves only if they have far outgrown it, and the network's outputs
    are then scaled to match, as in van Hasselt and others' (2016) Pop-Art.
    """
    (count, size), old = state.paid, actor.scaling.unit
    sizes = abs(ticks.reward) * ticks.stepped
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
    return actor, state._replace(target=target, paid=jnp.stack([total, size]))
