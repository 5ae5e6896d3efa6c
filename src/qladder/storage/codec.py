"""Between objects and a tree of JSON, whose arrays are kept apart.

A node is a plain value, a list, or an object whose one key says what it stands for.

The walks are methods, since a closure that calls itself is a reference cycle, which would keep a
replay buffer alive until the next garbage collection.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from qladder.model.arrays import by_label
from qladder.model.names import Names
from qladder.model.policy import QTable
from qladder.results.solution import Solution
from qladder.storage.arrays import OnDisk
from qladder.storage.names import NAME_TAGS, decode_name, decode_names, encode_name, encode_names
from qladder.storage.schema import BY_CLASS, BY_TAG, Record, missing_code

# The key of DQN's replay buffer in a run's state. Only `resume` reads it.
REPLAY_ROWS = "rows"

# From an array's number, and whether it may stay on disk, to the array.
ReadArray = Callable[[int, bool], object]
# Called with any tag that the schema lacks. It may import the tag's class.
Register = Callable[[str], object]


def encode(thing: Any) -> tuple[Any, list[Any]]:
    """The tree, and the arrays that it refers to by number."""
    encoder = _Encoder()
    return encoder.node(thing), encoder.arrays


def decode(tree: Any, read_array: ReadArray, register: Register | None = None) -> Any:
    return _Decoder(read_array, register).value(tree)


class _Encoder:
    def __init__(self) -> None:
        self.arrays: list[Any] = []
        self._numbers: dict[int, int] = {}

    def node(self, value: Any, labelled: bool = False) -> Any:
        node = self.node
        if isinstance(getattr(value, "__self__", None), Solution):  # a policy's Q-values
            value = QTable(value.__self__.q_by_step())
        if record := BY_CLASS.get(type(value)):
            keys = record.attributes().items()
            return {record.tag: {key: self._field(record, value, name) for key, name in keys}}
        if hasattr(value, "iloc"):  # a setting given through pandas
            return node(by_label(value) if value.ndim == 1 and labelled else value.to_numpy())
        numeric = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
        if numeric or isinstance(value, OnDisk):
            if self._numbers.setdefault(id(value), len(self.arrays)) == len(self.arrays):
                self.arrays.append(value)
            return {"array": self._numbers[id(value)]}
        if isinstance(value, Names):
            names = value[:]
            listed = node(names) if isinstance(names, range) else encode_names(names)
            return {"names": [value.kind, listed]}
        if isinstance(value, range):
            return {"range": [value.start, value.stop, value.step]}
        if isinstance(value, Mapping):
            return {"mapping": [[node(key), node(item)] for key, item in value.items()]}
        if type(value) in (list, tuple):
            items = [node(item) for item in value]
            return items if isinstance(value, list) else {"tuple": items}
        return encode_name(value)

    def _field(self, record: Record, owner: object, name: str) -> Any:
        value = getattr(owner, name)
        if name == record.code and value:
            return {"code": None}
        return self.node(value, name != "initial")


class _Decoder:
    def __init__(self, read_array: ReadArray, register: Register | None) -> None:
        self._array, self._register = cache(read_array), register

    def value(self, node: Any, on_disk: bool = False) -> Any:
        value = self.value
        if isinstance(node, list):
            return [value(item, on_disk) for item in node]
        if not isinstance(node, dict):
            return node
        ((tag, parts),) = node.items()
        match tag:
            case "array":
                return self._array(parts, on_disk)
            case "names":
                kind, listed = parts
                read = value if isinstance(listed, dict) else decode_names
                return Names(kind, read(listed))
            case "range":
                return range(*parts)
            case "mapping":
                return {value(key): value(item, key == REPLAY_ROWS) for key, item in parts}
            case "tuple":
                return tuple(map(value, parts))
            case "code":
                return missing_code
        if tag in NAME_TAGS:
            return decode_name(node)
        if tag not in BY_TAG and self._register:
            self._register(tag)
        record = BY_TAG[tag]
        names = record.attributes()
        made = (record.make or record.cls)(
            **{names.get(key, key): value(x) for key, x in parts.items()}
        )
        if record.check:
            record.check(made)
        return made
