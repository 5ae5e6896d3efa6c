"""Digests of data and code that are the same in every process, as pickles are not."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Set
from dataclasses import fields, is_dataclass
from functools import cached_property
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from qladder.core.names import Names
from qladder.experiments.studies.packing import is_users

# Objects nested deeper than this are not looked into.
DEEPEST = 100
# Gymnasium fills these in at first use, and no run depends on them.
INCIDENTAL = frozenset(("_np_random", "_np_random_seed", "_cached_spec", "low_repr", "high_repr"))
_METHODS = FunctionType, staticmethod, classmethod, property, cached_property


class Fingerprints:
    """A library's code counts by its name, and the user's by what it does.

    Attributes:
        variables: A digest of each global, closure variable and class attribute that the code seen
            so far can read. They are kept apart, since some are settings and some mere counters.
    """

    def __init__(self) -> None:
        self.variables: dict[str, str] = {}
        self._open: set[int] = set()
        self._seen: dict[int, tuple[Any, str]] = {}

    def of(self, thing: Any) -> str:
        return hashlib.sha256(self._text(thing).encode(errors="replace")).hexdigest()[:32]

    def _text(self, thing: Any) -> str:
        if isinstance(thing, np.generic):
            thing = thing.item()
        if type(thing) is float and thing.is_integer():
            thing = int(thing)
        if thing is None or type(thing) in (bool, int, float, complex, str, bytes, range):
            return repr(thing)
        if id(thing) in self._seen:
            return self._seen[id(thing)][1]
        if id(thing) in self._open or len(self._open) > DEEPEST:
            return "..."
        self._open.add(id(thing))
        try:
            text = f"({','.join(self._parts(thing))})"
        finally:
            self._open.remove(id(thing))
        if type(thing) is not tuple:  # a web of objects is walked once, not along every path
            self._seen[id(thing)] = thing, (text := self.of(text))
        return text

    def _parts(self, thing: Any) -> Iterator[str]:
        text = self._text
        if isinstance(thing, list | tuple | Names):
            yield from map(text, thing)
        elif isinstance(thing, Mapping):
            items = [(key, value) for key, value in thing.items() if key not in INCIDENTAL]
            yield from (f"{text(key)}:{text(value)}" for key, value in items)
        elif isinstance(thing, Set):
            yield from sorted(map(text, thing))
        elif isinstance(thing, ModuleType):
            yield thing.__name__
        elif isinstance(thing, type):
            yield from self._class(thing)
        elif isinstance(thing, FunctionType):
            yield from self._function(thing)
        elif isinstance(thing, CodeType):  # not its file or its lines, so that it may move
            yield text([thing.co_code, thing.co_consts, thing.co_names])
        elif isinstance(thing, MethodType):
            yield text([thing.__func__, thing.__self__])
        elif (inner := _wrapped(thing)) is not None:
            yield text(inner)
        elif is_dataclass(thing):
            yield text([type(thing), *(getattr(thing, f.name, None) for f in fields(thing))])
        elif (array := _array(thing)) is not None:
            yield f"{array.dtype}{array.shape}{hashlib.sha256(array.view(np.uint8)).hexdigest()}"
        else:
            yield text([type(thing), _state(thing)])

    def _class(self, kind: type) -> Iterator[str]:
        yield kind.__qualname__
        if not is_users(module := getattr(kind, "__module__", "builtins")):
            yield module
            return
        yield self._text(kind.__bases__)
        for name, value in sorted(vars(kind).items()):
            if isinstance(value, _METHODS):
                yield f"{name}:{self._text(value)}"
            elif not name.startswith(("__", "_abc_", "_is_protocol")):
                self._note(f"{kind.__name__}.{name}", value)

    def _function(self, function: FunctionType) -> Iterator[str]:
        code, seen = function.__code__, {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            try:
                seen[name] = cell.cell_contents
            except ValueError:  # it was never set
                continue
        if is_users(function.__module__):
            yield self._text([code, function.__defaults__, function.__kwdefaults__])
            names = list(_names(code))
            seen |= {
                name: function.__globals__[name] for name in names if name in function.__globals__
            }
            for name, module in list(seen.items()):
                if isinstance(module, ModuleType) and is_users(module.__name__):
                    seen |= {f"{name}.{n}": vars(module)[n] for n in names if n in vars(module)}
        else:
            yield f"{function.__module__}.{code.co_qualname}"
        for name, value in seen.items():
            if callable(value):
                yield f"{name}:{self._text(value)}"
            else:
                self._note(f"{name} in {code.co_name}", value)

    def _note(self, label: str, value: Any) -> None:
        digest = self.of(value)
        while label in self.variables:  # closures of one function share their labels
            label += "'"
        self.variables[label] = digest


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _wrapped(thing: Any) -> Any:
    """The function inside a compiled one, a cached one, a static method or a property."""
    if isinstance(thing, property):
        return thing.fget, thing.fset
    if isinstance(thing, cached_property):
        return thing.func
    if callable(thing) or isinstance(thing, classmethod):
        return getattr(thing, "__wrapped__", None)
    return None


def _array(thing: Any) -> Any:
    try:
        array = np.ascontiguousarray(thing) if hasattr(type(thing), "__array__") else None
    except Exception:
        return None
    return None if array is None or array.dtype.hasobject else array


def _state(thing: Any) -> Any:
    """What pickling would keep. A lock or an open file has nothing to compare."""
    if hasattr(thing, "_ezpickle_args"):
        return vars(thing)
    try:
        reduced = thing.__reduce_ex__(4)
    except Exception:
        return None
    if isinstance(reduced, str):
        return reduced
    return [list(part) if isinstance(part, Iterator) else part for part in reduced[1:]]
