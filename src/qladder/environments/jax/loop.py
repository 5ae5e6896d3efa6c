"""The episode loop for JAX: a whole round of steps is one compiled call."""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Any, NamedTuple, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from qladder.environments.encoding import Observation, Tensor
from qladder.environments.gym.jax_adapter import JaxEnv
from qladder.environments.transitions import Behaviour, Transitions
from qladder.results.budget import Counts
from qladder.runtime.jax import as_key, to_numpy


class EnvState(NamedTuple):
    """Where each environment is. A `length` of 0 means that it is due a reset."""

    state: object
    observation: Observation
    length: Array


class JaxCollector:
    """A `Collector` that plays whole rounds, so that where a run is stopped changes nothing."""

    def __init__(self, env: JaxEnv, behaviour: Behaviour, n_envs: int, time_limit: int) -> None:
        arrays, rest = eqx.partition(env, eqx.is_array)
        leaves, tree = jax.tree.flatten(arrays)
        # Any other object may have been changed since its code was compiled.
        make = _compiled if isinstance(env, eqx.Module) and _hashable(rest) else _compile
        self._play, blank = make(rest, tree, behaviour, n_envs)
        self._given = jax.device_put((leaves, np.int32(min(time_limit, 2**31 - 1))))
        self.state = blank(self._given[0])

    def collect(
        self, actor: object, draws: Tensor, rng: np.random.Generator, left: Counts
    ) -> Transitions:
        keys = rng.integers(2**32, size=(2, *draws.shape, 2), dtype=np.uint32)
        self.state, transitions = self._play(*self._given, actor, self.state, draws, keys)
        return cast(Transitions, to_numpy(transitions))


def _hashable(thing: object) -> bool:
    try:
        hash(thing)
    except TypeError:
        return False
    return True


def _compile(rest: object, tree: Any, behaviour: Behaviour, n_envs: int) -> tuple[Any, Any]:
    """The loop and its first state, as functions of the environment's arrays."""

    def made(leaves: list[Array]) -> Any:
        return eqx.combine(jax.tree.unflatten(tree, leaves), rest)

    def play(leaves: list[Array], *given: Any) -> object:
        return _play(made(leaves), behaviour, *given)

    def blank(leaves: list[Array]) -> list[Array]:
        keys = jnp.zeros((n_envs, 2), jnp.uint32)
        shapes = jax.eval_shape(jax.vmap(partial(_reset, made(leaves), behaviour)), keys)
        return [jnp.zeros(x.shape, x.dtype) for x in jax.tree.leaves(shapes)]

    return jax.jit(play), jax.jit(blank)


_compiled = lru_cache(maxsize=32)(_compile)
forget_compiled = _compiled.cache_clear


def _observed(env: JaxEnv, behaviour: Behaviour, state: object, observation: object) -> Observation:
    mask = jnp.ones(behaviour.encoding.n_actions, bool)
    if hasattr(env, "action_mask"):
        mask &= jnp.asarray(env.action_mask(state), bool)
    return Observation(*behaviour.encoding.split(observation, jnp), mask)


def _reset(env: JaxEnv, behaviour: Behaviour, key: Array) -> EnvState:
    state, observation = env.reset(as_key(key))
    # A state that starts as the integer 0 may go on in floats.
    later = jax.eval_shape(lambda *given: env.step(*given)[0], as_key(key), state, np.int32(0))
    state = jax.tree.map(lambda x, like: jnp.asarray(x, jnp.result_type(x, like)), state, later)
    return EnvState(state, _observed(env, behaviour, state, observation), jnp.int32(0))


def _play(
    env: JaxEnv,
    behaviour: Behaviour,
    time_limit: Array,
    actor: object,
    leaves: list[Array],
    draws: Array,
    keys: Array,
) -> tuple[list[Array], Transitions]:
    def step(
        now: EnvState, action: Array, greedy: Array, key: Array
    ) -> tuple[EnvState, Transitions]:
        given = action + behaviour.encoding.first_action
        state, observation, reward, terminated = env.step(as_key(key), now.state, given)
        state = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), state, now.state)
        reached = _observed(env, behaviour, state, observation)
        terminated, reward = jnp.asarray(terminated, bool), jnp.asarray(reward, jnp.float32)
        truncated = ~terminated & (now.length + 1 >= time_limit)
        before = now.length == 0, now.observation, jnp.bool(True), action, greedy
        length = jnp.where(terminated | truncated, 0, now.length + 1)
        return EnvState(state, reached, length), Transitions(
            *before, reward, reached, terminated, truncated
        )

    def restarted(now: EnvState, fresh: EnvState) -> Any:
        return jax.tree.map(partial(jnp.where, now.length == 0), fresh, now)

    def turn(envs: EnvState, drawn: tuple[EnvState, Array, Array]) -> tuple[EnvState, Transitions]:
        fresh, draw, key = drawn
        envs = jax.vmap(restarted)(envs, fresh)
        action, greedy = act(envs.observation, draw)
        return jax.vmap(step)(envs, action.astype(jnp.int32), greedy, key)

    act = behaviour.acting(actor)
    fresh = jax.vmap(jax.vmap(partial(_reset, env, behaviour)))(keys[0])
    envs = jax.tree.unflatten(jax.tree.structure(fresh), leaves)
    envs, transitions = jax.lax.scan(turn, envs, (fresh, draws, keys[1]))
    return jax.tree.leaves(envs), transitions
