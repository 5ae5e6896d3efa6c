"""Setting JAX up: its persistent compilation cache, and a guard against forks."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.experimental.compilation_cache import compilation_cache
from platformdirs import user_cache_path

from qladder.core.forks import check_usable
from qladder.core.progress import compiling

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
    """Leaves alone a cache that the user has set up, and does without if none can be written."""
    jax.monitoring.register_event_listener(_on_event)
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


def _on_event(event: str, **_: object) -> None:
    if event == "/jax/compilation_cache/cache_misses":
        compiling()
