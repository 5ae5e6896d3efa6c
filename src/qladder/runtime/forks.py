"""polars and JAX hang in a process that was forked once their threads had started.

This file loads with the package, so that it sees every fork. It must stay light.
"""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

# How the names of each library's threads begin, on Linux. If a library renames them, nothing fails
# here, and a forked worker meets that library as it would without qladder.
THREADS = {"polars": ("polars-", "async-executor"), "jax": ("tf_XLA", "tf_foreach")}
_started: set[str] = set()  # the libraries that had threads at a fork
_unusable: set[str] = set()  # the same, in the child

# What a fresh interpreter runs: one pickled call.
_CALL = """
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
from qladder import Error
function, arguments, options = pickle.load(sys.stdin.buffer)
try:
    result = function(*arguments, **options)
except Error as error:
    result = error
pickle.dump(result, sys.stdout.buffer)
"""


def _note_threads() -> None:
    if THREADS.keys() & sys.modules.keys():
        from pathlib import Path

        for file in Path("/proc/self/task").glob("*/comm"):
            with suppress(OSError):  # the thread has just ended
                name = file.read_text(errors="replace")
                _started.update(key for key, starts in THREADS.items() if name.startswith(starts))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_note_threads, after_in_child=lambda: _unusable.update(_started))


def check_usable(library: str) -> None:
    """Refuse to go on if "polars" or "jax" would hang in this process."""
    if library in _unusable:
        from qladder.runtime.errors import Error

        raise Error(
            f"This needs {library}, which would hang in a process forked after its parent used it. "
            "Do it in the parent, or start workers with multiprocessing.get_context('spawn')."
        )


def fork_safe(function: Callable[P, R]) -> Callable[P, R]:
    """Make a function that needs polars run in a fresh interpreter, where polars would hang."""

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> R:
        if "polars" not in _unusable:
            return function(*arguments, **options)
        import pickle
        import subprocess

        from polars import DataFrame, LazyFrame

        if any(isinstance(x, DataFrame | LazyFrame) for x in (*arguments, *options.values())):
            check_usable("polars")  # its own frames cannot even be sent
        sent = pickle.dumps(sys.path) + pickle.dumps((call, arguments, options))
        reply = subprocess.check_output([sys.executable, "-P", "-c", _CALL], input=sent)
        result: R = pickle.loads(reply)
        if isinstance(result, Exception):
            raise result
        return result

    return call
