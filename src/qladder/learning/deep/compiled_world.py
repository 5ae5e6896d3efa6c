"""Playing environments that are written in JAX: a whole round is one compiled call."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from qladder.environments.jax.adapter import JaxEnv
from qladder.learning.deep.agent import Actor, act
from qladder.learning.deep.encoding import Observation
from qladder.learning.deep.exploration import GREEDY
from qladder.learning.deep.policy import NetworkPolicy
from qladder.learning.deep.replay import Ticks
from qladder.learning.deep.runtime import as_key, to_numpy
from qladder.learning.deep.values import Architecture
from qladder.results.budget import Goal
from qladder.results.run import PLAYED

MOST_LANES, PLAY_TICKS = 128, 64


class Lanes(NamedTuple):
    """Where each environment is. A `length` of 0 means that it is due a reset."""

    state: Any
    observation: Observation
    length: Array


class CompiledWorld:
    """It always plays whole rounds, so that where a run is stopped changes nothing."""

    def __init__(
        self, env: JaxEnv, architecture: Architecture, n_envs: int, time_limit: int
    ) -> None:
        arrays, rest = eqx.partition(env, eqx.is_array)
        leaves, tree = jax.tree.flatten(arrays)
        # Any other object may have been changed since its code was compiled.
        make = _compiled if isinstance(env, eqx.Module) and _hashable(rest) else _compile
        self._play, lanes = make(rest, tree, architecture, n_envs)
        self._given = jax.device_put((leaves, np.int32(min(time_limit, 2**31 - 1))))
        self.state = lanes(self._given[0])

    def play(self, actor: Actor, whims: Any, rng: np.random.Generator, _: Goal) -> Ticks:
        keys = rng.integers(2**32, size=(2, *whims.shape, 2), dtype=np.uint32)
        self.state, ticks = self._play(*self._given, actor, self.state, whims, keys)
        return cast(Ticks, to_numpy(ticks))


def first_episodes(
    env: JaxEnv,
    policy: NetworkPolicy,
    episodes: int,
    time_limit: int,
    discount: float,
    rng: np.random.Generator,
) -> Iterator[Any]:
    """Greedy episodes, each the first of its environment: the first to end would be the short."""
    lanes = min(episodes, MOST_LANES)
    world = CompiledWorld(env, policy.architecture, lanes, time_limit)
    fresh, whims = world.state, np.full((PLAY_TICKS, lanes), GREEDY, np.float32)
    for done in range(0, episodes, lanes):
        world.state, finished, live = fresh, np.zeros(lanes, PLAYED), np.ones(lanes, bool)
        while live.any():
            ticks = world.play(policy.actor, whims, rng, Goal())
            ends = ticks.terminated | ticks.truncated
            counts = live & (ends.cumsum(axis=0) == ends)
            finished["total"] += ticks.reward.sum(axis=0, dtype=float, where=counts)
            weight = discount ** (finished["length"] + np.arange(PLAY_TICKS)[:, None])
            finished["discounted"] += (weight * ticks.reward).sum(axis=0, where=counts)
            finished["length"] += counts.sum(axis=0)
            finished["truncated"] += (counts & ticks.truncated).sum(axis=0)
            live &= ~ends.any(axis=0)
        yield finished[: episodes - done]


def _hashable(thing: object) -> bool:
    try:
        hash(thing)
    except TypeError:
        return False
    return True


def _compile(rest: Any, tree: Any, architecture: Architecture, n_envs: int) -> tuple[Any, Any]:
    def made(leaves: list[Array]) -> Any:
        return eqx.combine(jax.tree.unflatten(tree, leaves), rest)

    def play(leaves: list[Array], *given: Any) -> Any:
        return _play(made(leaves), architecture, *given)

    def lanes(leaves: list[Array]) -> Any:
        keys = jnp.zeros((n_envs, 2), jnp.uint32)
        shapes = jax.eval_shape(jax.vmap(partial(_reset, made(leaves), architecture)), keys)
        return [jnp.zeros(x.shape, x.dtype) for x in jax.tree.leaves(shapes)]

    return jax.jit(play), jax.jit(lanes)


_compiled = lru_cache(maxsize=32)(_compile)
forget_compiled = _compiled.cache_clear


def _observed(env: Any, architecture: Architecture, state: Any, observation: Any) -> Observation:
    mask = jnp.ones(architecture.encoding.n_actions, bool)
    if hasattr(env, "action_mask"):
        mask &= jnp.asarray(env.action_mask(state), bool)
    return Observation(*architecture.encoding.split(observation, jnp), mask)


def _reset(env: Any, architecture: Architecture, key: Array) -> Lanes:
    state, observation = env.reset(as_key(key))
    # A state that starts as the integer 0 may go on in floats.
    later = jax.eval_shape(lambda *given: env.step(*given)[0], as_key(key), state, np.int32(0))
    state = jax.tree.map(lambda x, like: jnp.asarray(x, jnp.result_type(x, like)), state, later)
    return Lanes(state, _observed(env, architecture, state, observation), jnp.int32(0))


def _play(
    env: Any,
    architecture: Architecture,
    time_limit: Array,
    actor: Actor,
    leaves: list[Array],
    whims: Array,
    keys: Array,
) -> tuple[list[Array], Ticks]:
    def step(lane: Lanes, action: Array, greedy: Array, key: Array) -> tuple[Lanes, Ticks]:
        given = action + architecture.encoding.first_action
        state, observation, reward, terminated = env.step(as_key(key), lane.state, given)
        state = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), state, lane.state)
        reached = _observed(env, architecture, state, observation)
        terminated, reward = jnp.asarray(terminated, bool), jnp.asarray(reward, jnp.float32)
        truncated = ~terminated & (lane.length + 1 >= time_limit)
        before = lane.length == 0, lane.observation, jnp.bool(True), action, greedy
        length = jnp.where(terminated | truncated, 0, lane.length + 1)
        return Lanes(state, reached, length), Ticks(*before, reward, reached, terminated, truncated)

    def restarted(lane: Lanes, fresh: Lanes) -> Any:
        return jax.tree.map(partial(jnp.where, lane.length == 0), fresh, lane)

    def tick(lanes: Lanes, drawn: tuple[Lanes, Array, Array]) -> tuple[Lanes, Ticks]:
        fresh, whim, key = drawn
        lanes = jax.vmap(restarted)(lanes, fresh)
        action, greedy = act(q(lanes.observation), lanes.observation.mask, whim)
        return jax.vmap(step)(lanes, action.astype(jnp.int32), greedy, key)

    q = architecture.q(*actor)
    fresh = jax.vmap(jax.vmap(partial(_reset, env, architecture)))(keys[0])
    lanes = jax.tree.unflatten(jax.tree.structure(fresh), leaves)
    lanes, ticks = jax.lax.scan(tick, lanes, (fresh, whims, keys[1]))
    return jax.tree.leaves(lanes), ticks
