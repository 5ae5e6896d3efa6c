"""Environments written in JAX: their protocol, and playing one through Gymnasium's."""

from __future__ import annotations

from functools import partial
from inspect import signature
from typing import TYPE_CHECKING, Any, Protocol, TypeGuard

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from qladder.environments.spaces import Env, Space
from qladder.runtime.errors import Error, check_count

if TYPE_CHECKING:
    from jax import Array


class JaxEnv(Protocol):
    """One environment as pure functions, which qladder compiles and runs many of at once.

    The state is any tree of arrays, and the spaces are Gymnasium's. It may also have
    `max_episode_steps`, and a method `action_mask(state)`.
    """

    @property
    def observation_space(self) -> Space: ...

    @property
    def action_space(self) -> Space: ...

    def reset(self, key: Array) -> tuple[Any, Any]:
        """A first state and its observation."""

    def step(self, key: Array, state: Any, action: Array) -> tuple[Any, Any, Any, Any]:
        """The next state, its observation, the reward, and whether the episode terminated."""


def is_jax_env(thing: Any) -> TypeGuard[JaxEnv]:
    """Told from other kinds of environment by the arguments of its `step`."""
    members = "reset", "step", "observation_space", "action_space"
    if isinstance(thing, gym.Env | type) or not all(hasattr(thing, name) for name in members):
        return False
    return len(signature(thing.step).parameters) == 3


class JaxAdapter(Env):
    """A `JaxEnv` as a Gymnasium environment, for the tabular learners and the like."""

    def __init__(self, env: JaxEnv) -> None:
        import equinox as eqx
        import jax

        def seen(state: object, key: Array, observation: object, *rest: object) -> object:
            mask = getattr(env, "action_mask", None)
            return (state, key), (observation, *rest, {"action_mask": mask(state)} if mask else {})

        def reset(seed: Array) -> object:
            now, later = jax.random.split(jax.random.key(seed))
            state, observation = env.reset(now)
            return seen(state, later, observation)

        def step(state: object, key: Array, action: Array) -> object:
            now, later = jax.random.split(key)
            state, *results = env.step(now, state, action)
            return seen(state, later, *results)

        # Tracing needs JAX's arrays, to index with traced ones.
        env = jax.tree.map(lambda x: jax.numpy.asarray(x) if eqx.is_array(x) else x, env)
        _check(env)
        self.compiled = env
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self._reset, self._step = jax.jit(reset), jax.jit(step)
        self._plain = partial(jax.tree.map, lambda leaf: np.asarray(leaf)[()])
        self._carried: Any = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._carried, results = self._reset(self.np_random.integers(2**31, dtype=np.int32))
        observation, info = self._plain(results)
        return observation, info

    def step(self, action: ArrayLike) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._carried, results = self._step(
            *self._carried, np.asarray(action, self.action_space.dtype)
        )
        observation, reward, terminated, info = self._plain(results)
        return observation, float(reward), bool(terminated), False, info


def _check(env: JaxEnv) -> None:
    import jax

    def trial(key: Array, action: Array) -> None:
        state, _ = _results(env.reset(key), "reset", "state, observation")
        given = env.step(key, state, action)
        later, _, *scalars = _results(given, "step", "state, observation, reward, terminated")
        if any(map(np.shape, scalars)):
            raise Error("step must give the reward and terminated as scalars, of shape ().")
        if jax.tree.map(np.shape, state) != jax.tree.map(np.shape, later):
            raise Error("reset and step give states of different shapes. Make them the same.")
        if hasattr(env, "action_mask") and np.shape(env.action_mask(state)) != (space.n,):
            raise Error(f"action_mask must give a flag for each of {space.n} actions.")

    space: Any = env.action_space
    action = jax.ShapeDtypeStruct(space.shape, jax.dtypes.canonicalize_dtype(space.dtype))
    jax.eval_shape(lambda action: trial(jax.random.key(0), action), action)


def _results(given: object, method: str, names: str) -> tuple[Any, ...]:
    if not isinstance(given, tuple) or len(given) != names.count(",") + 1:
        raise Error(f"In an environment written in JAX, {method} must return ({names}).")
    return given


def as_gymnasium(env: JaxEnv, time_limit: int | None = None) -> Env:
    """`time_limit` replaces the environment's own."""
    adapter = JaxAdapter(env)
    limit = time_limit or getattr(env, "max_episode_steps", None)
    if not limit:
        return adapter
    return gym.wrappers.TimeLimit(adapter, check_count("max_episode_steps", limit))
