"""Setting JAX up: its persistent compilation cache, and a guard against forks."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental.compilation_cache import compilation_cache
from platformdirs import user_cache_path

from qladder.runtime.forks import check_usable
from qladder.runtime.progress import compiling

# JAX's default of a second would leave out most of our programs.
LEAST_SECONDS = 0.03


def prepare() -> None:
    check_usable("jax")
    _keep_compiled_code()


def as_key(words: Any) -> Any:
    """A key from two 32-bit words, whichever generator the user has made JAX's default."""
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def to_numpy(tree: Any) -> Any:
    """NumPy by itself would wait with the GIL held, and for ever if the work had failed."""
    return jax.tree.map(np.asarray, jax.block_until_ready(tree))


@cache
def _keep_compiled_code() -> None:
    """Uses a cache that the user has set up, and does without if none can be written."""
    jax.monitoring.register_event_listener(_on_event)
    with suppress(ImportError, AttributeError):  # The names that this replaces are private.
        _drop_damaged_entries()
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    with suppress(OSError, RuntimeError):
        folder = user_cache_path("qladder") / "jax"
        # What is in it gets run, so it is the user's alone.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if folder.is_absolute() and os.access(folder, os.W_OK):
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", LEAST_SECONDS)
            compilation_cache.reset_cache()


def _drop_damaged_entries() -> None:
    """JAX writes an entry in place and never replaces one, so a cut one would warn for ever."""
    from jax._src import compilation_cache as entries

    def guarded(access: Any, failure: type[Exception]) -> Any:
        def call(key: str, *arguments: Any, **options: Any) -> Any:
            try:
                return access(key, *arguments, **options)
            except failure:
                settings = jax.config.values
                if settings["jax_raise_persistent_cache_errors"]:
                    raise
                with suppress(OSError):
                    Path(settings["jax_compilation_cache_dir"], f"{key}-cache").unlink()
                return None, None  # This is how JAX reports a miss.

        return call

    entries.get_executable_and_time = guarded(entries.get_executable_and_time, Exception)
    entries.put_executable_and_time = guarded(entries.put_executable_and_time, OSError)


def _on_event(event: str, **_: object) -> None:
    if event == "/jax/compilation_cache/cache_misses":
        compiling()
