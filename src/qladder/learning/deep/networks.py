"""The built-in network: convolutions for any images, and then dense layers."""

import math
from itertools import pairwise
from types import ModuleType
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from qladder.environments.encoding import Tensor

# Each layer's kernel, stride and channels, by the image's shorter side. The first is that of Mnih
# and others (2015).
CONVOLUTIONS = {
    48: ((8, 4, 32), (4, 2, 64), (3, 1, 64)),
    16: ((4, 2, 16), (4, 2, 32)),
    0: ((3, 1, 16),),
}


def namespace(array: Tensor) -> ModuleType:
    """NumPy or JAX's NumPy, for code that serves both."""
    return np if type(array) is np.ndarray else jnp


class Dense(NamedTuple):
    """Inputs by outputs, which XLA multiplies faster than the transpose in `eqx.nn.Linear`."""

    weight: Tensor
    bias: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return x @ self.weight + self.bias


def dense(inputs: int, outputs: int, key: Array) -> Dense:
    bound = 1 / math.sqrt(inputs)
    drawn = jax.random.uniform(key, (inputs + 1, outputs), jnp.float32, -bound, bound)
    return Dense(drawn[:-1], drawn[-1])


class Convolution(eqx.Module):
    """As one matrix product, since on a CPU the gradient of XLA's own is ten times as slow.

    The image is cut into tiles of one stride. Each row of the kernel is applied to every run of
    tiles across, and the rows' results are shifted and added. That copies less than whole patches.
    """

    rows: Dense
    span: int = eqx.field(static=True)
    stride: int = eqx.field(static=True)

    def __init__(self, inputs: int, kernel: int, stride: int, outputs: int, key: Array) -> None:
        self.span, self.stride = kernel // stride, stride
        self.rows = dense(stride * kernel * inputs, self.span * outputs, key)

    def __call__(self, images: Array) -> Tensor:
        stride, shifts = self.stride, range(self.span)
        margins = [(0, -side % stride) for side in images.shape[1:3]]
        images = jnp.pad(images, [(0, 0), *margins, (0, 0)])
        count, rows, columns = len(images), images.shape[1] // stride, images.shape[2] // stride
        tiles = images.reshape(count, rows, stride, columns, -1).swapaxes(2, 3)
        tiles = tiles.reshape(count, rows, columns, -1)
        rows, columns = rows - self.span + 1, columns - self.span + 1
        runs = jnp.concatenate([tiles[:, :, j : j + columns] for j in shifts], axis=-1)
        parts = self.rows(runs)
        width = parts.shape[-1] // self.span
        return sum(parts[:, i : i + rows, :, i * width : (i + 1) * width] for i in shifts)


class QNetwork(eqx.Module):
    """From a vector, an image, or a tuple of those, to a value for each action, in batches.

    With no images it runs on NumPy's arrays too.
    """

    towers: tuple[tuple[Convolution, ...], ...]
    layers: tuple[Dense, ...]
    head: Dense
    dueling: bool = eqx.field(static=True)
    layer_norm: bool = eqx.field(static=True)

    def __init__(
        self,
        example: Tensor,
        n_actions: int,
        key: Array,
        hidden: tuple[int, ...] | None,
        dueling: bool,
        layer_norm: bool,
    ) -> None:
        self.dueling, self.layer_norm = dueling, layer_norm
        inputs = jax.tree.leaves(example)
        plans = [_plan(x.shape[1:]) for x in inputs]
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
        self.layers = tuple(dense(a, b, next(keys)) for a, b in pairwise(widths))
        self.head = dense(widths[-1], n_actions + dueling, next(keys))

    def __call__(self, inputs: Tensor) -> Tensor:
        xp, layer_norm = namespace(inputs), self.layer_norm
        x = inputs if xp is np else _features(self.towers, inputs)
        for layer in self.layers:
            x = layer(x)
            if layer_norm:
                x = x - _mean(x)
                x = x * (1 / xp.sqrt(_mean(x * x) + 1e-5))
            x = jax.nn.relu(x) if xp is jnp else np.maximum(x, 0)
        x = self.head(x)
        return x[:, :1] + x[:, 1:] - _mean(x[:, 1:]) if self.dueling else x


def _mean(x: Tensor) -> Tensor:
    return x.sum(axis=1, keepdims=True) * (1 / x.shape[1])


def _plan(shape: tuple[int, ...]) -> tuple[tuple[int, int, int], ...]:
    if len(shape) == 1:
        return ()
    return next(plan for side, plan in CONVOLUTIONS.items() if min(shape[:2]) >= side)


def _features(towers: tuple[tuple[Convolution, ...], ...], inputs: Tensor) -> Array:
    features = []
    for tower, x in zip(towers, jax.tree.leaves(inputs), strict=True):
        for convolution in tower:
            x = jax.nn.relu(convolution(x))
        features.append(x.reshape(len(x), -1))
    return jnp.concatenate(features, axis=1)
