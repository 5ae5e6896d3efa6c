"""The algorithms that hold a user's code, which only their runs can vouch for."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from types import FunctionType
from typing import Any

from qladder.storage.own_code import CODE_FIELDS
from qladder.storage.schema import tag_of


def has_own_code(algorithm: Any) -> bool:
    tag = tag_of(algorithm)
    return tag is None or (tag in CODE_FIELDS and getattr(algorithm, CODE_FIELDS[tag]) is not None)


def uncompiled(algorithms: Mapping[str, Any]) -> dict[str, Any]:
    """The same algorithms, for which nothing that this process compiled earlier will be used.

    Compiling freezes the globals that code reads, so old code would vouch for old runs.
    """
    if worlds := sys.modules.get("qladder.learning.deep.compiled_world"):
        worlds.forget_compiled()
    copy, renewed = cache(_copy), dict(algorithms)
    for name, algorithm in algorithms.items():
        field = CODE_FIELDS.get(tag_of(algorithm) or "")
        if field and (code := getattr(algorithm, field)) is not None:
            renewed[name] = replace(algorithm, **{field: copy(code)})
    return renewed


def _copy(code: Any) -> Any:
    code = getattr(code, "py_func", code)
    if not isinstance(code, FunctionType):
        return partial(code)
    parts = code.__code__, code.__globals__, code.__name__, code.__defaults__, code.__closure__
    function = FunctionType(*parts)
    function.__kwdefaults__ = code.__kwdefaults__
    return function
