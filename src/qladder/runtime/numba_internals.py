"""Every undocumented part of Numba that qladder uses. Each is optional, and only saves time.

A release other than the tested one must first pass a trial of each, in every process. Loading
kernels without the compiler is kept to the tested release, since its failure would be a crash.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import BuiltinFunctionType
from typing import Any
from zlib import crc32

import numba
import numpy as np
from numba.extending import intrinsic

from qladder.runtime.progress import compiling

TESTED = numba.__version__.startswith("0.68.")

# Kernels never allocate. Without reference counting, arrays pass between them for free.
_NO_COUNTING = {"_nrt": False}
# Leaving out the wrappers for callers that a function never has makes compiling quicker.
_FOR_PYTHON = _NO_COUNTING | {"no_cfunc_wrapper": True}
_FOR_KERNELS = _FOR_PYTHON | {"no_cpython_wrapper": True}


def _passes(trial: Callable[[], object]) -> bool:
    try:
        return bool(trial())
    except Exception:
        return False


def _options_work() -> bool:
    if TESTED:
        from numba.core.cpu import CPUTargetOptions

        return _FOR_KERNELS.keys() <= set(dir(CPUTargetOptions))
    inner = numba.njit(**_FOR_KERNELS)(lambda array: array[1])
    return bool(numba.njit(**_FOR_PYTHON)(lambda array: inner(array))(np.arange(2)) == 1)


# Options of `numba.njit`: for a user's function, one that Python calls, and one that kernels call.
_OPTIONS = _passes(_options_work)
USER_OPTIONS, KERNEL_OPTIONS, INLINE_OPTIONS = (
    (_NO_COUNTING, _FOR_PYTHON, _FOR_KERNELS) if _OPTIONS else ({}, {}, {})
)


def _entry_point(compiled: Any, *examples: object) -> Any:
    found = compiled.compile(tuple(map(numba.typeof, examples)))
    return found if isinstance(found, BuiltinFunctionType) else compiled


_ENTRY_POINTS = TESTED or _passes(lambda: _entry_point(numba.njit(lambda x: -x), 1)(1) == -1)


def entry_point(compiled: Any, *examples: object) -> Any:
    """The machine code for arguments like these, as a Python function. Or else `compiled`."""
    return _entry_point(compiled, *examples) if _ENTRY_POINTS else compiled


def _prefetch(_typing: object, array: Any, index: Any) -> tuple[object, Callable[..., None]]:
    def emit(context: Any, builder: Any, _signature: object, args: Any) -> None:
        from llvmlite import ir

        data = context.make_array(array)(context, builder, args[0]).data
        position = context.cast(builder, args[1], index, numba.types.intp)
        pointer, word = context.get_value_type(numba.types.voidptr), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        address = builder.bitcast(builder.gep(data, [position]), pointer)
        builder.call(hint, [address, word(0), word(3), word(1)])  # read, keep close, data

    return numba.types.void(array, index), emit


# LLVM's prefetch instruction, for kernels to call. Or else a function that does nothing.
prefetch_instruction = intrinsic(_prefetch)
if not TESTED and not _passes(
    lambda: numba.njit(lambda array: prefetch_instruction(array, 0))(np.ones(1)) is None
):
    prefetch_instruction = numba.njit(lambda array, index: None)


def guard_cache(compiled: Any) -> None:
    """Make a function's disk cache survive damage and a full disk. Or else leave it as it is."""
    with suppress(AttributeError):
        _ignore_failures(compiled._cache)
        _add_checksums(compiled._cache._cache_file)


def _ignore_failures(cache: Any) -> None:
    """Have any failure to load or to save mean only that the function is compiled again."""
    load, save = cache.load_overload, cache.save_overload
    if TESTED and _OPTIONS:  # Code that counts references would crash without the compiler.
        # Numba's own first loads all that compiling needs: a third of a small job's time.
        load = getattr(cache, "_load_overload", load)

    def attempt(method: Callable[..., object], *arguments: object, **options: object) -> object:
        with suppress(Exception):
            return method(*arguments, **options)
        return None

    cache.load_overload, cache.save_overload = partial(attempt, load), partial(attempt, save)


def _add_checksums(files: Any) -> None:
    """Have a damaged entry count as missing, since its code would crash.

    An entry holds its own key, since a failed write can leave the index naming another's file.
    The index's keys are marked, so that Numba by itself never finds one of these entries.
    """
    load, save, clear = files.load, files.save, files.flush

    def checked_load(key: object) -> object:
        entry = load(("checked", key))
        if entry is None or crc32(entry[1]) != entry[0]:
            return None
        held, data = pickle.loads(entry[1])
        return data if held == key else None

    def checked_save(key: object, data: object) -> None:
        packed = pickle.dumps((key, data))
        entry = ("checked", key), (crc32(packed), packed)
        try:
            save(*entry)
        except Exception:  # The index may be damaged, so start a new one.
            clear()
            save(*entry)

    files.load, files.save = checked_load, checked_save


def _report_compiling() -> None:
    from numba.core import event

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, *_: object) -> None:
            compiling()

        def on_end(self, *_: object) -> None:
            pass

    event.register("numba:compile", Listener())


with suppress(Exception):  # This comes last, so that the trials go unreported.
    _report_compiling()
