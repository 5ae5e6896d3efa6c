"""From an observation to Q-values: scaling the inputs, the network, and scaling its outputs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from qladder.core.errors import Error, check_size
from qladder.deep.encoding import Encoding, Observation, Part
from qladder.deep.networks import QNetwork

# A standardised input is cut off here: a value that has hardly varied yet may come to.
MOST_DEVIATIONS = 10.0

# A network's arrays, without their module: JAX passes a plain tuple many times faster.
Weights = tuple[Array, ...]


class Scaling(NamedTuple):
    """The mean and variance of the values seen so far, and the unit of the network's outputs."""

    mean: Any
    variance: Any
    unit: Any


@dataclass(frozen=True)
class Architecture:
    """A network without its weights. Equal ones share their compiled code."""

    encoding: Encoding
    hidden: tuple[int, ...] | None
    dueling: bool
    layer_norm: bool
    normalize: bool
    network: Callable[[Any, int, Any], Any] | None

    def initial(self, key: Array) -> Weights:
        return tuple(jax.tree.leaves(eqx.filter(self._module(key), eqx.is_inexact_array)))

    def unscaled(self) -> Scaling:
        zeros = np.zeros(self.encoding.width, np.float32)
        return Scaling(zeros, zeros, np.float32(1))

    def q(self, weights: Weights, scaling: Scaling, observations: Observation) -> Array:
        """For a batch of observations, in `scaling.unit`s, whatever the masks."""
        module = eqx.combine(jax.tree.unflatten(self._skeleton[0], weights), self._skeleton[1])
        q: Array = jax.vmap(lambda one: module(self._inputs(scaling, one)))(observations)
        if jnp.shape(q)[1:] != (self.encoding.n_actions,):
            raise Error(
                f"The network gives shape {jnp.shape(q)[1:]}. Have it give one value for each of "
                f"{self.encoding.n_actions} actions."
            )
        return q.astype(jnp.float32)

    @property
    def shapes(self) -> list[Any]:
        """Each weight's shape and type."""
        return self._skeleton[2]

    @cached_property
    def _skeleton(self) -> tuple[Any, Any, list[Any]]:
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
        size = 20 * sum(shape.size for shape in shapes)
        check_size("The network and its optimiser", size, "Use narrower layers, or observe less.")
        return tree, rest, shapes

    def _module(self, key: Array) -> Any:
        example = self._inputs(self.unscaled(), self.encoding.blank())
        if self.network is not None:
            return self.network(example, self.encoding.n_actions, key)
        shape = self.hidden, self.dueling, self.layer_norm
        return QNetwork(example, self.encoding.n_actions, key, *shape)

    def _inputs(self, scaling: Scaling, observation: Observation) -> Any:
        values, counts = observation.values, np.array(self.encoding.counts)
        inputs = list(map(_image, self.encoding.images, observation.images))
        if len(counts):
            numbers = values
            if self.normalize:
                # A value that has never varied counts as it is, less its mean.
                varies = scaling.variance > 1e-12 * scaling.mean**2
                spread = jnp.sqrt(jnp.where(varies, scaling.variance, 1))
                numbers = ((values - scaling.mean) / spread).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)
            vector = [numbers if not counts.any() else numbers[counts == 0]]
            for count in np.unique(counts[counts > 0]):
                hot = values[counts == count, None] == jnp.arange(count, dtype=jnp.float32)
                vector.append(hot.astype(jnp.float32).ravel())
            inputs.insert(0, jnp.concatenate(vector))
        return inputs[0] if len(inputs) == 1 else tuple(inputs)


def _image(part: Part, pixels: Array) -> Array:
    """Rows by columns by channels. The two longest neighbouring axes are the rows and columns."""
    sides = [min(part.shape[axis : axis + 2]) for axis in range(len(part.shape) - 1)]
    rows = int(np.argmax(sides))
    image = jnp.moveaxis(pixels, (rows, rows + 1), (0, 1)).reshape(*part.shape[rows : rows + 2], -1)
    return image.astype(jnp.float32) / part.top
