"""The built-in network: convolutions for any images, and then dense layers."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

# Each layer's kernel, stride and channels, by the image's shorter side. The first is that of Mnih
# and others (2015).
CONVOLUTIONS = {
    48: ((8, 4, 32), (4, 2, 64), (3, 1, 64)),
    16: ((4, 2, 16), (4, 2, 32)),
    0: ((3, 1, 16),),
}


class Dense(eqx.Module):
    """Inputs by outputs, which XLA multiplies faster than the transpose in `eqx.nn.Linear`."""

    weight: Array
    bias: Array

    def __init__(self, inputs: int, outputs: int, key: Array) -> None:
        bound = 1 / math.sqrt(inputs)
        drawn = jax.random.uniform(key, (inputs + 1, outputs), jnp.float32, -bound, bound)
        self.weight, self.bias = drawn[:-1], drawn[-1]

    def __call__(self, x: Array) -> Array:
        return x @ self.weight + self.bias


class Convolution(eqx.Module):
    """A product with the image's patches. On a CPU, the gradient of XLA's own is far slower."""

    dense: Dense
    span: int = eqx.field(static=True)
    stride: int = eqx.field(static=True)

    def __init__(self, inputs: int, kernel: int, stride: int, outputs: int, key: Array) -> None:
        self.dense = Dense(kernel * kernel * inputs, outputs, key)
        self.span, self.stride = kernel // stride, stride

    def __call__(self, image: Array) -> Array:
        stride, span = self.stride, range(self.span)
        image = jnp.pad(image, [(0, -side % stride) for side in image.shape[:2]] + [(0, 0)])
        rows, columns = (side // stride for side in image.shape[:2])
        tiles = image.reshape(rows, stride, columns, -1).swapaxes(1, 2).reshape(rows, columns, -1)
        rows, columns = rows - self.span + 1, columns - self.span + 1
        shifted = [tiles[i : i + rows, j : j + columns] for i in span for j in span]
        return self.dense(jnp.concatenate(shifted, axis=-1))


class QNetwork(eqx.Module):
    """From a vector, an image, or a tuple of those, to a value for each action."""

    towers: tuple[tuple[Convolution, ...], ...]
    layers: tuple[Dense, ...]
    head: Dense
    dueling: bool = eqx.field(static=True)
    layer_norm: bool = eqx.field(static=True)

    def __init__(
        self,
        example: Any,
        n_actions: int,
        key: Array,
        hidden: tuple[int, ...] | None,
        dueling: bool,
        layer_norm: bool,
    ) -> None:
        self.dueling, self.layer_norm = dueling, layer_norm
        inputs = jax.tree.leaves(example)
        plans = [_plan(x.shape) for x in inputs]
        hidden = ((512,) if CONVOLUTIONS[48] in plans else (128, 128)) if hidden is None else hidden
        keys = iter(jax.random.split(key, sum(map(len, plans)) + len(hidden) + 1))
        self.towers = tuple(
            tuple(
                Convolution(plan[i - 1][2] if i else x.shape[-1], *layer, next(keys))
                for i, layer in enumerate(plan)
            )
            for x, plan in zip(inputs, plans, strict=True)
        )
        widths = [jax.eval_shape(_features, self.towers, example).size, *hidden]
        self.layers = tuple(Dense(a, b, next(keys)) for a, b in pairwise(widths))
        self.head = Dense(widths[-1], n_actions + dueling, next(keys))

    def __call__(self, inputs: Any) -> Array:
        x = _features(self.towers, inputs)
        for layer in self.layers:
            x = layer(x)
            x = jax.nn.relu(_normalized(x) if self.layer_norm else x)
        x = self.head(x)
        return x[0] + x[1:] - x[1:].mean() if self.dueling else x


def _normalized(x: Array) -> Array:
    centred = x - x.mean()
    return centred * jax.lax.rsqrt((centred**2).mean() + 1e-5)


def _plan(shape: tuple[int, ...]) -> tuple[tuple[int, int, int], ...]:
    if len(shape) == 1:
        return ()
    return next(plan for side, plan in CONVOLUTIONS.items() if min(shape[:2]) >= side)


def _features(towers: tuple[tuple[Convolution, ...], ...], inputs: Any) -> Array:
    features = []
    for tower, x in zip(towers, jax.tree.leaves(inputs), strict=True):
        for convolution in tower:
            x = jax.nn.relu(convolution(x))
        features.append(x.ravel())
    return jnp.concatenate(features)
