"""Numba compilation, with a disk cache that cannot go stale.

Numba checks only a kernel's own file, so code inlined from another file would outlive an edit or
an upgrade. It names its cache files after the function, so each kernel's name here carries a
fingerprint of all that it can see: its file, and the kernels and numbers among its globals.
Import those by name: what a kernel reaches through a module's attribute is not seen.
"""

from __future__ import annotations

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from numbers import Number
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast
from zlib import crc32

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.extending import is_jitted

from qladder.runtime.errors import Error
from qladder.runtime.progress import compiling

F = TypeVar("F", bound=Callable[..., Any])

# Casts for kernels. Numba's `int` keeps an unsigned type, which meets a signed one as a float;
# and an unsigned index skips the check for negative ones.
signed = cast(Callable[[Any], int], np.int64)
unsigned = cast(Callable[[Any], int], np.uint64)

_NO_WRAPPERS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


if numba.config.DISABLE_JIT:
    raise Error("qladder's kernels cannot run as plain Python. Unset NUMBA_DISABLE_JIT.")


class _Entries(IndexDataCacheFile):  # type: ignore[misc]
    """A damaged index or entry counts as missing, so compiling writes it again.

    An entry holds its own key, since a failed write can leave the index naming another's file.
    """

    def save(self, key: Any, data: Any) -> None:
        packed = self._dump((key, data))
        super().save(key, (crc32(packed), packed))

    def load(self, key: Any) -> Any:
        with suppress(Exception):
            checksum, packed = super().load(key)
            if crc32(packed) == checksum:
                held, data = pickle.loads(packed)
                return data if held == key else None
        return None

    def _load_index(self) -> dict[Any, str]:
        try:
            return dict(super()._load_index())
        except Exception:
            return {}


class _Cache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _Entries(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first loads all that compiling needs: a third of a small job's time."""
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full disk only means that the next process compiles too.
            super().save_overload(signature, compiled)


class _Notice(event.Listener):  # type: ignore[misc]
    def on_start(self, _: object) -> None:
        compiling()

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _Notice())


@cache
def _file_digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def _fingerprint(function: Any) -> str:
    parts = [_file_digest(__file__), _file_digest(function.__code__.co_filename)]
    for name, value in function.__globals__.items():
        if is_jitted(value):
            parts.append(f"{name}={value.py_func.__qualname__}")
        elif isinstance(value, Number):
            parts.append(f"{name}={value!r}")
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:12]


def _compile(function: F, *, cached: bool, **options: Any) -> F:
    function.__qualname__ = f"{function.__name__}_{_fingerprint(function)}"
    # Kernels never allocate. Without reference counting, arrays pass between them for free.
    compiled = numba.njit(nogil=True, error_model="numpy", _nrt=False, **options)(function)
    if cached:
        with suppress(RuntimeError):  # no writable folder: compile in each process
            compiled._cache = _Cache(function)
    return cast(F, compiled)


def kernel(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk."""
    return _compile(function, cached=True, no_cfunc_wrapper=True)


def inline(function: F) -> F:
    """Compile a function that only kernels call, and that is merged into them."""
    return _compile(function, cached=False, forceinline=True, **_NO_WRAPPERS)


def vectorised(function: F) -> F:
    """Like `inline`, but sums may be reordered so that they run on SIMD."""
    flags = {"reassoc", "contract"}
    return _compile(function, cached=False, forceinline=True, fastmath=flags, **_NO_WRAPPERS)


def checked(function: F) -> F:
    """Compile a user's function for kernels to call, with bounds checks."""
    return cast(F, numba.njit(nogil=True, boundscheck=True, forceinline=True, _nrt=False)(function))


def uncached_kernel(function: F) -> F:
    """A kernel that calls a user's code, whose changes no fingerprint could follow."""
    return _compile(function, cached=False, no_cfunc_wrapper=True)


def rebind(template: F, **parts: object) -> F:
    """A copy of a plain function that sees `parts` in place of the globals of those names.

    A kernel handed to another as an argument or a closure defeats the cache; a global does not.
    """
    return cast(F, FunctionType(template.__code__, template.__globals__ | parts))


def direct(compiled: Any, *examples: object) -> Any:
    """A kernel for arguments like these, without the cost of working out their types each call."""
    return compiled.compile(tuple(map(numba.typeof, examples)))
