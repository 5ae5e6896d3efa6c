"""`Grid`: an algorithm at every combination of some settings."""

from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import fields, is_dataclass, replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

from qladder.learning.algorithm import Algorithm
from qladder.runtime.errors import Error, listing, suggest

MOST_POINTS = 10_000
LONGEST_LABEL = 40

# For each algorithm that came from a grid: the grid's name, and the settings that it varied.
GridPoints = dict[str, tuple[str, dict[str, object]]]


class Grid:
    """An algorithm at every combination of some settings, to be given to `compare`.

    `Grid(Sarsa(), step_size=[0.1, 0.5], epsilon=[0.1, 0.2])` stands for four algorithms.
    """

    def __init__(self, algorithm: Algorithm, /, **settings: Iterable[object]) -> None:
        if not is_dataclass(algorithm) or isinstance(algorithm, type):
            raise Error(f"A grid starts from an algorithm such as Sarsa(), not {algorithm!r}.")
        if not settings:
            raise Error("Give the grid a setting to vary: Grid(Sarsa(), step_size=[0.1, 0.5]).")
        self.algorithm = algorithm
        self.settings = {key: _axis(algorithm, key, values) for key, values in settings.items()}
        if (size := prod(map(len, self.settings.values()))) > MOST_POINTS:
            raise Error(f"The grid has {size:,} points, over {MOST_POINTS:,}. Use fewer values.")
        self._points = list(self._combinations())

    def _combinations(self) -> Iterator[tuple[str, dict[str, object], Algorithm]]:
        axes = [zip(_labels(key, v), v, strict=True) for key, v in self.settings.items()]
        for point in product(*axes):
            labels, values = zip(*point, strict=True)
            label = ", ".join(labels)
            varied: dict[str, Any] = dict(zip(self.settings, values, strict=True))
            try:
                yield label, varied, replace(self.algorithm, **varied)
            except Error as error:
                raise Error(f"At {label} in the grid: {error}") from None

    def __repr__(self) -> str:
        axes = (f"{key}={list(values)!r}" for key, values in self.settings.items())
        return f"Grid({self.algorithm!r}, {', '.join(axes)})"


def expand(given: object) -> tuple[dict[str, Algorithm], GridPoints]:
    """The algorithms by name, with one for each point of a grid, and those points."""
    if not isinstance(given, Mapping) or not given or not all(isinstance(n, str) for n in given):
        raise Error("Give the algorithms by name: {'sarsa': Sarsa(), 'q': QLearning()}.")
    algorithms: dict[str, Algorithm] = {}
    grids = {}
    for family, entry in given.items():
        for label, varied, made in entry._points if isinstance(entry, Grid) else [("", {}, entry)]:
            name = f"{family} ({label})" if varied else family
            if name in algorithms:
                raise Error(f"Two algorithms would be called {name!r}. Rename one.")
            algorithms[name] = made
            if varied:
                grids[name] = family, varied
    return algorithms, grids


def _axis(algorithm: Algorithm, key: str, given: object) -> tuple[object, ...]:
    known = [field.name for field in fields(algorithm)]
    if key not in known:
        hint = suggest(key, known) or f" It has {listing(known, 30)}."
        raise Error(f"{type(algorithm).__name__} has no setting {key!r}.{hint}")
    given = given.tolist() if isinstance(given, np.ndarray) else given
    # A tuple such as hidden=(64, 64) is one value.
    single = isinstance(given, tuple) and isinstance(getattr(algorithm, key), tuple)
    if single or not isinstance(given, Iterable) or isinstance(given, str | Mapping | Set):
        raise Error(f"The grid's {key} is {given!r}. Give a list of the values to try.")
    values = tuple(value.item() if isinstance(value, np.generic) else value for value in given)
    if not values:
        raise Error(f"The grid has no value for {key}. Give at least one.")
    plain = [value for value in values if isinstance(value, int | float | str)]
    if len(set(plain)) < len(plain):
        raise Error(f"The grid repeats a value of {key}. Give each once.")
    return values


def _labels(key: str, values: tuple[object, ...]) -> list[str]:
    """The shortest texts that tell the values apart, or else their positions."""
    for spell in (_short, repr):
        texts = list(map(spell, values))
        # An address would change from one process to the next.
        readable = all(len(t) <= LONGEST_LABEL and "\n" not in t and "0x" not in t for t in texts)
        if readable and len(set(texts)) == len(texts):
            return [f"{key}={text}" for text in texts]
    return [f"{key}=#{position}" for position in range(len(values))]


def _short(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    if is_dataclass(value) and not isinstance(value, type):
        parts = (_short(getattr(value, field.name)) for field in fields(value))
        return f"{type(value).__name__}({', '.join(parts)})"
    return str(getattr(value, "__name__", value))
