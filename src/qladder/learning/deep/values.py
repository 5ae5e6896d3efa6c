"""From an observation to Q-values: scaling the inputs, the network, and scaling its outputs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from qladder.environments.encoding import SMALLEST_SIDE, Encoding, Observation, Part, Tensor
from qladder.environments.transitions import Act
from qladder.learning.deep.exploration import epsilon_greedy
from qladder.learning.deep.networks import QNetwork, namespace
from qladder.learning.deep.settings import MakeNetwork
from qladder.runtime.errors import Error
from qladder.runtime.jax import prepare, to_numpy
from qladder.storage.schema import stored_as

# A standardised input is cut off here: a value that has hardly varied yet may come to.
MOST_DEVIATIONS = 10.0

# A network's arrays, without their module: JAX passes a plain tuple many times faster.
Weights = tuple[Tensor, ...]


@stored_as("scaling")
class Scaling(NamedTuple):
    """The mean and variance of the values seen so far, and the unit of the network's outputs."""

    mean: Tensor
    variance: Tensor
    unit: Tensor


@stored_as("actor")
class Actor(NamedTuple):
    """All that acting needs. It is only ever replaced, so it can be read while the agent learns."""

    weights: Weights
    scaling: Scaling


@stored_as("architecture", code="network")
@dataclass(frozen=True)
class Architecture:
    """A network without its weights. It is the `Behaviour` that environments are given."""

    encoding: Encoding
    hidden: tuple[int, ...] | None
    dueling: bool
    layer_norm: bool
    normalize: bool
    network: MakeNetwork | None

    def __reduce__(self) -> tuple[object, ...]:
        return Architecture, tuple(getattr(self, field.name) for field in fields(self))

    def initial(self, key: Array) -> Weights:
        return tuple(jax.tree.leaves(eqx.filter(self._module(key), eqx.is_inexact_array)))

    def unscaled(self) -> Scaling:
        zeros = np.zeros(self.encoding.width, np.float32)
        return Scaling(zeros, zeros, np.float32(1))

    def scaled(self, weights: Weights, factor: Array) -> Weights:
        """With the outputs multiplied. A user's network is left to learn that for itself."""
        return weights if self.network else (*weights[:-2], *(factor * w for w in weights[-2:]))

    def q(self, weights: Weights, scaling: Scaling) -> Callable[[Observation], Tensor]:
        """From a batch of observations to their Q-values, in `scaling.unit`s, masks aside."""
        module = eqx.combine(jax.tree.unflatten(self._skeleton[0], weights), self._skeleton[1])
        inputs = self._inputs(scaling)
        if self.network is None:
            return lambda observations: module(inputs(observations))

        def own(observations: Observation) -> Array:
            q = jax.vmap(module)(inputs(observations))
            if jnp.shape(q)[1:] != (self.encoding.n_actions,):
                raise Error(
                    f"The network gives shape {jnp.shape(q)[1:]}. Have it give one value for each "
                    f"of {self.encoding.n_actions} actions."
                )
            return jnp.asarray(q, jnp.float32)

        return own

    def acting(self, actor: Actor) -> Act:
        return _exploring(self.q(*actor))

    def acting_on_host(self, actor: Actor) -> Act:
        return _exploring(self.q_on_host(*actor))

    def q_on_host(self, weights: Weights, scaling: Scaling) -> Callable[[Observation], Tensor]:
        """`q` from and to NumPy. A dense network takes less time in NumPy than a call into JAX."""
        if self.network is None and not self.encoding.images:
            return self.q(tuple(map(np.asarray, weights)), Scaling(*map(np.asarray, scaling)))
        prepare()
        given = jax.device_put((weights, scaling))
        return lambda seen: to_numpy(self._compiled_q(*given, seen.values, seen.images))

    @cached_property
    def _compiled_q(self) -> Callable[..., Array]:
        def q(
            weights: Weights, scaling: Scaling, values: Array, images: tuple[Array, ...]
        ) -> Tensor:
            return self.q(weights, scaling)(Observation(values, images, None))

        return jax.jit(q)

    @property
    def shapes(self) -> list[jax.ShapeDtypeStruct]:
        """Each weight's shape and type."""
        return self._skeleton[2]

    @cached_property
    def _skeleton(self) -> tuple[Any, Any, list[jax.ShapeDtypeStruct]]:
        def is_abstract(leaf: object) -> bool:
            return isinstance(leaf, jax.ShapeDtypeStruct)

        module = eqx.filter_eval_shape(lambda: self._module(jax.random.key(0)))
        arrays, rest = eqx.partition(module, is_abstract)
        shapes, tree = jax.tree.flatten(arrays)
        if not shapes or not all(jnp.issubdtype(x.dtype, jnp.floating) for x in shapes):
            raise Error(
                "network must make an Equinox module whose arrays are all weights to learn, as "
                "floats. Mark any other field as static."
            )
        return tree, rest, shapes

    def _module(self, key: Array) -> Any:
        n_actions = self.encoding.n_actions
        batch = self._inputs(self.unscaled())(jax.tree.map(jnp.asarray, self.encoding.blank(1)))
        if self.network is not None:
            module = self.network(jax.tree.map(lambda x: x[0], batch), n_actions, key)
            return eqx.nn.inference_mode(module)  # there is no key to give a dropout layer
        return QNetwork(batch, n_actions, key, self.hidden, self.dueling, self.layer_norm)

    def _inputs(self, scaling: Scaling) -> Callable[[Observation], Tensor]:
        """What the network is given: a vector, an image, or a tuple of the vector and images."""
        mean, variance, _ = scaling
        # A value that has never varied counts as it is, less its mean.
        varies = variance > 1e-12 * mean**2
        factor = (variance * varies + ~varies) ** -0.5
        counts, parts = np.array(self.encoding.counts, int), self.encoding.images
        groups = [(counts == n, np.arange(n, dtype=np.float32)) for n in np.unique(counts) if n]

        def inputs(observations: Observation) -> Tensor:
            vector = values = observations.values
            xp = namespace(values)
            if self.normalize:
                vector = xp.minimum((values - mean) * factor, MOST_DEVIATIONS)
                vector = xp.maximum(vector, -MOST_DEVIATIONS)
            if groups:
                hot = [(values[:, at, None] == n).reshape(len(values), -1) for at, n in groups]
                vector = xp.concatenate([vector[:, counts == 0], *hot], axis=1, dtype=np.float32)
            if not parts:
                return vector
            every = [vector] * bool(len(counts)) + list(map(_images, parts, observations.images))
            return every[0] if len(every) == 1 else tuple(every)

        return inputs


def _exploring(q: Callable[[Observation], Tensor]) -> Act:
    return lambda seen, draws: epsilon_greedy(q(seen), seen.mask, draws)


@lru_cache(maxsize=32)
def shared(architecture: Architecture) -> Architecture:
    """One instance for all equal architectures, so that each is traced and compiled once."""
    return architecture


def _images(part: Part, pixels: Array) -> Array:
    """Rows by columns by channels. Those are two neighbouring axes: equal ones, or the longest."""
    ranks = [(a == b >= SMALLEST_SIDE, min(a, b)) for a, b in pairwise(part.shape)]
    rows = 1 + ranks.index(max(ranks))
    moved = jnp.moveaxis(pixels, (rows, rows + 1), (1, 2))
    return moved.reshape(*moved.shape[:3], -1).astype(jnp.float32) / part.top
