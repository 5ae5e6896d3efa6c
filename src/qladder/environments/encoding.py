"""An observation from any space, as one row of numbers and some images."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from gymnasium import spaces

from qladder.environments.spaces import Space, action_numbers
from qladder.model.arrays import Floats
from qladder.runtime.errors import Error
from qladder.storage.schema import stored_as

# Each category is an input of its own.
MOST_CATEGORIES = 2**16
SMALLEST_SIDE = 5

# An array of NumPy's or of JAX's, in code that serves both.
Tensor: TypeAlias = Any


class Observation(NamedTuple):
    """An encoded observation. Each array may have leading axes.

    Attributes:
        values: The numbers, and the positions of the categories.
        mask: Which actions are available.
    """

    values: Tensor
    images: tuple[Tensor, ...]
    mask: Tensor


@stored_as("part")
class Part(NamedTuple):
    """One leaf of an observation.

    Attributes:
        path: The keys or positions that lead to it.
        starts, counts: For categories, each one's first value and how many it has.
        image: For an image, the type that it is kept as.
        top: For an image, what its pixels are divided by.
    """

    path: tuple[str | int, ...]
    shape: tuple[int, ...]
    starts: tuple[int, ...] = ()
    counts: tuple[int, ...] = ()
    image: str | None = None
    top: float = 1.0

    @property
    def title(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)

    def of(self, observation: Any) -> Any:
        for key in self.path:
            observation = observation[key]
        return observation


@stored_as("encoding")
@dataclass(frozen=True)
class Encoding:
    """What a network must know of its problem's spaces.

    Attributes:
        padding: If the observation is a stack of the latest frames, what stands for those before
            an episode's first: "reset" or "zero".
    """

    parts: tuple[Part, ...]
    n_actions: int
    first_action: int = 0
    padding: str | None = None

    @classmethod
    def of(cls, observations: Space, actions: Space, padding: str | None = None) -> Encoding:
        numbers = action_numbers(actions)
        parts = tuple(_parts(observations, ()))
        stacked = len(parts) == 1 and parts[0].image and len(parts[0].shape) > 2
        return cls(parts, len(numbers), numbers.start, padding if stacked else None)

    @cached_property
    def numbers(self) -> tuple[Part, ...]:
        return tuple(part for part in self.parts if not part.image)

    @cached_property
    def images(self) -> tuple[Part, ...]:
        return tuple(part for part in self.parts if part.image)

    @cached_property
    def width(self) -> int:
        return sum(math.prod(part.shape) for part in self.numbers)

    @cached_property
    def counts(self) -> tuple[int, ...]:
        """For each of the values, how many categories it has, or 0 if it is a number."""
        return tuple(n for p in self.numbers for n in p.counts or [0] * math.prod(p.shape))

    @cached_property
    def _vector(self) -> tuple[int, ...] | None:
        """The observation's shape if it is a plain vector, which needs no taking apart."""
        plain = self.parts == (Part((), (self.width,)),)
        return (self.width,) if plain else None

    @property
    def frames(self) -> int:
        return self.parts[0].shape[0] if self.padding else 1

    def blank(self, *leading: int, stacks: bool = True) -> Observation:
        """Zeros, with every action available. Without `stacks`, a stack is its latest frame."""
        skip = int(self.padding is not None and not stacks)
        return Observation(
            np.zeros((*leading, self.width), np.float32),
            tuple(np.zeros((*leading, *part.shape[skip:]), part.image) for part in self.images),
            np.ones((*leading, self.n_actions), bool),
        )

    def split(self, observation: object, xp: ModuleType = np) -> tuple[Tensor, tuple[Tensor, ...]]:
        """An observation's values and images. `xp` is NumPy, or JAX's NumPy."""
        if self._vector and type(observation) is np.ndarray and observation.shape == self._vector:
            return observation.astype(np.float32), ()
        values, images = [], []
        for part in self.parts:
            try:
                leaf = xp.asarray(part.of(observation))
                fits = leaf.shape == part.shape and leaf.dtype.kind in "biuf"
            except (LookupError, TypeError, ValueError):
                leaf, fits = None, False
            if not fits:
                found = "missing" if leaf is None else f"{leaf.dtype} of shape {leaf.shape}"
                raise Error(
                    f"The {part.title} is {found}, and should be numbers of shape {part.shape}. "
                    "Give one observation, from an environment wrapped as it was in training."
                )
            if part.image:
                images.append(leaf.astype(part.image))
            else:
                values.append(leaf.ravel() - np.array(part.starts) if part.counts else leaf.ravel())
        joined = values[0] if len(values) == 1 else xp.concatenate([xp.zeros(0), *values])
        return joined.astype(np.float32), tuple(images)

    def check(self, values: Tensor) -> None:
        """Refuse values that no network could make sense of."""
        low, high = self._range
        wrong = ~((values >= low) & (values <= high))
        if wrong.any():
            column = int(np.argwhere(wrong)[0][-1])
            part = [p for p in self.numbers for _ in range(math.prod(p.shape))][column]
            fault = "outside its space" if part.counts else f"not finite: {values[wrong][0]}"
            raise Error(f"The {part.title} is {fault}. Mend the environment, or its space.")

    @cached_property
    def _range(self) -> tuple[Floats, Floats]:
        counts, largest = np.array(self.counts), np.finfo(np.float32).max
        return np.where(counts, 0, -largest), np.where(counts, counts - 1, largest)


def _parts(space: Space, path: tuple[str | int, ...]) -> Iterator[Part]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        inner = space.spaces
        for key, part in inner.items() if isinstance(inner, dict) else enumerate(inner):
            yield from _parts(part, (*path, key))
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        if counts.sum() > MOST_CATEGORIES:
            raise Error(
                f"{space} has over {MOST_CATEGORIES:,} values, each an input of the network. Use a "
                "tabular algorithm, or observe the state's features as a Box."
            )
        starts = np.ravel(space.start).tolist()
        yield Part(path, space.shape or (), tuple(starts), tuple(counts.tolist()))
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        image = _image_type(space.shape, np.dtype(space.dtype))
        top = float(np.max(getattr(space, "high", 1), initial=0)) if image else 1.0
        yield Part(path, space.shape, image=image, top=top if 0 < top < 2**16 else 1.0)
    else:
        raise Error(
            f"A network cannot read {space}. Use a wrapper to turn it into a Box, Discrete, "
            "MultiDiscrete or MultiBinary, or a Dict or Tuple of those."
        )


def _image_type(shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> str | None:
    """A table of floats is taken for numbers, since a stack of vectors looks just like one."""
    small = dtype in (np.uint8, np.int8, np.bool_)
    if len(shape) not in ((2, 3, 4) if small else (3, 4)) or sorted(shape)[-2] < SMALLEST_SIDE:
        return None
    return dtype.name if small else "float32"
