"""Numba compilation, with a disk cache that cannot go stale.

A kernel is a compiled function. It releases the GIL, checks no bounds, and must not allocate.

Numba checks only a kernel's own file, so code inlined from another file would outlive an edit or
an upgrade. It names its cache files after the function, so each kernel's name here carries a
fingerprint of all that it can see: its file, and the kernels, numbers, dtypes and named tuple
classes among its globals. Import those by name: what a kernel reaches through a module's attribute
is not seen.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from numbers import Number
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import is_jitted

from qladder.runtime import numba_internals
from qladder.runtime.errors import Error
from qladder.runtime.numba_internals import (
    INLINE_OPTIONS,
    KERNEL_OPTIONS,
    USER_OPTIONS,
    prefetch_instruction,
)

F = TypeVar("F", bound=Callable[..., Any])
R = TypeVar("R")

# Casts for kernels. Numba's `int` keeps an unsigned type, which meets a signed one as a float;
# and an unsigned index skips the check for negative ones.
signed = cast(Callable[[object], int], np.int64)
unsigned = cast(Callable[[object], int], np.uint64)

if not is_jitted(numba.njit(lambda: None)):
    raise Error("qladder's kernels cannot run as plain Python. Unset NUMBA_DISABLE_JIT.")


def kernel(function: F) -> F:
    """Compile a function that Python calls, and cache it on disk."""
    with suppress(RuntimeError):  # With no folder to write to, each process compiles it.
        compiled = _compile(function, cache=True, **KERNEL_OPTIONS)
        numba_internals.guard_cache(compiled)
        return compiled
    return uncached_kernel(function)


def uncached_kernel(function: F) -> F:
    """Like `kernel`, for one that calls a user's code, whose changes no fingerprint can follow."""
    return _compile(function, **KERNEL_OPTIONS)


def inline(function: F) -> F:
    """Compile a function that only kernels call, and that is merged into them."""
    return _compile(function, forceinline=True, **INLINE_OPTIONS)


def vectorised(function: F) -> F:
    """Like `inline`, but sums may be reordered so that they run on SIMD."""
    return _compile(function, forceinline=True, fastmath={"reassoc", "contract"}, **INLINE_OPTIONS)


def checked(function: F) -> F:
    """Compile a user's function for kernels to call. An index out of bounds raises IndexError."""
    compiler = numba.njit(nogil=True, boundscheck=True, forceinline=True, **USER_OPTIONS)
    return cast(F, compiler(function))


def rebind(template: F, **parts: object) -> F:
    """A copy of a plain function that sees `parts` in place of the globals of those names.

    A kernel handed to another as an argument or a closure defeats the cache; a global does not.
    """
    return cast(F, FunctionType(template.__code__, template.__globals__ | parts))


def direct(compiled: Callable[..., R], *examples: object) -> Callable[..., R]:
    """A kernel for arguments of the examples' types, which does not look them up at each call."""
    return cast(Callable[..., R], numba_internals.entry_point(compiled, *examples))


def _compile(function: F, **options: object) -> F:
    function.__qualname__ = f"{function.__name__}_{_fingerprint(function)}"
    return cast(F, numba.njit(nogil=True, error_model="numpy", **options)(function))


def _fingerprint(function: Callable[..., object]) -> str:
    files = __file__, numba_internals.__file__, function.__code__.co_filename
    parts = [*map(_file_digest, files), *INLINE_OPTIONS]
    for name, value in function.__globals__.items():
        if is_jitted(value):
            parts.append(f"{name}={value.py_func.__qualname__}")
        elif isinstance(value, Number):
            parts.append(f"{name}={value!r}")
        elif isinstance(value, np.dtype):
            parts.append(f"{name}={value.descr}")
        elif isinstance(value, type) and issubclass(value, tuple):
            # Numba tells named tuples apart by their fields' types, and not by their names.
            parts.append(f"{name}={getattr(value, '_fields', ())}")
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:12]


@cache
def _file_digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


@inline
def prefetch(array: object, index: int) -> None:
    """Have the processor start loading `array[index]`. An index out of bounds does no harm."""
    prefetch_instruction(array, index)
