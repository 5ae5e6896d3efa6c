"""Setting JAX up: its persistent compilation cache, and a guard against forks."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jax
import numpy as np
from platformdirs import user_cache_path

from qladder.runtime.forks import check_usable
from qladder.runtime.progress import compiling

# JAX's default of a second would leave out most of our programs.
LEAST_SECONDS = 0.03


def prepare() -> None:
    """Call this before JAX is given any work."""
    check_usable("jax")
    _set_up_cache()


def as_key(words: Any) -> Any:
    """A key from two 32-bit words, whichever generator the user has made JAX's default."""
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def to_numpy(tree: Any) -> Any:
    """A pytree with NumPy's arrays in the place of JAX's.

    JAX does the waiting, since NumPy would hold the GIL, and for ever if the work had failed.
    """
    return jax.tree.map(np.asarray, jax.block_until_ready(tree))


@cache
def _set_up_cache() -> None:
    """Each step only saves time or explains a wait, so one that JAX refuses is left out."""
    for step in (_report_compiling, _drop_damaged_entries, _choose_folder):
        with suppress(Exception):
            step()


def _report_compiling() -> None:
    def listen(event: str, *_: object, **__: object) -> None:
        if event == "/jax/compilation_cache/cache_misses":
            compiling()

    jax.monitoring.register_event_listener(listen)


def _choose_folder() -> None:
    """Keep to a cache that the user has set up, and do without if none can be written."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = user_cache_path("qladder") / "jax"
    # What is in it gets run, so it is the user's alone.
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.is_absolute() and os.access(folder, os.W_OK):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", LEAST_SECONDS)
        from jax.experimental.compilation_cache import compilation_cache

        compilation_cache.reset_cache()  # JAX may already have found that it had no cache


def _drop_damaged_entries() -> None:
    """JAX writes an entry in place and never replaces one, so a cut one would warn for ever.

    These names are private. The wrappers pass on any arguments, so a new signature does no harm.
    """
    from jax._src import compilation_cache as entries

    def guarded(access: Any, failure: type[Exception], *, retry: bool) -> Any:
        def call(*arguments: Any, **options: Any) -> Any:
            try:
                return access(*arguments, **options)
            except failure:
                settings = jax.config.values
                if not arguments or settings.get("jax_raise_persistent_cache_errors"):
                    raise
                with suppress(OSError):  # The first argument is the entry's key.
                    Path(settings["jax_compilation_cache_dir"], f"{arguments[0]}-cache").unlink()
                return access(*arguments, **options) if retry else None

        return call

    # Reading again has JAX report a miss in its own way.
    read = guarded(entries.get_executable_and_time, Exception, retry=True)
    write = guarded(entries.put_executable_and_time, OSError, retry=False)
    entries.get_executable_and_time, entries.put_executable_and_time = read, write
