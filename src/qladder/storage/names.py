"""The names of states and actions as JSON, in which a list stands for a tuple."""

import math
from collections import namedtuple
from collections.abc import Callable, Hashable, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from qladder.runtime.errors import Error

PLAIN = frozenset({str, int, bool, type(None)})


def encode_names(names: Sequence[Any]) -> list[Any]:
    kinds = set(map(type, names))
    flat = kinds == {tuple} and set(map(type, chain.from_iterable(names))) <= PLAIN
    return list(names) if flat or kinds <= PLAIN else [encode_name(name) for name in names]


def decode_names(nodes: list[Any]) -> list[Any]:
    kinds = set(map(type, nodes))
    if kinds == {list} and set(map(type, chain.from_iterable(nodes))) <= PLAIN:
        return list(map(tuple, nodes))
    return nodes if kinds <= PLAIN else [decode_name(node) for node in nodes]


def encode_name(name: Any) -> Any:
    if isinstance(name, np.generic) and name.dtype.kind in "biufcU":
        name = name.item()
    kind = type(name)
    if kind in PLAIN or (kind is float and math.isfinite(name)):
        return name
    if kind is tuple:
        return [encode_name(part) for part in name]
    if kind in (float, Decimal):
        return {kind.__name__.lower(): str(name)}
    if kind is complex:
        return {"complex": encode_name((name.real, name.imag))}
    if kind is Fraction:
        return {"fraction": [name.numerator, name.denominator]}
    if isinstance(name, tuple) and hasattr(name, "_fields"):
        return {"named": encode_name((kind.__name__, name._fields, tuple(name)))}
    raise Error(
        f"Cannot save {name!r:.80}, a {kind.__name__}: a file holds no code. Make the states, "
        "actions and settings of numbers, strings and tuples."
    )


def decode_name(node: Any) -> Any:
    if isinstance(node, list):
        return tuple(map(decode_name, node))
    if not isinstance(node, dict):
        return node
    ((kind, parts),) = node.items()
    return NAME_TAGS[kind](decode_name(parts))


@lru_cache(maxsize=256)
def _named(title: str, fields: tuple[str, ...]) -> Any:
    """A stand-in for the user's class of named tuple, which only takes plain identifiers."""
    return namedtuple(title, fields, rename=True)


NAME_TAGS: dict[str, Callable[[Any], Hashable]] = {
    "float": float,
    "decimal": Decimal,
    "complex": lambda parts: complex(*parts),
    "fraction": lambda parts: Fraction(int(parts[0]), int(parts[1])),
    "named": lambda parts: _named(*parts[:2])(*parts[2]),
}
