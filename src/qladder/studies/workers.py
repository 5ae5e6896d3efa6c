"""The far side of an executor: a study's brief is received once, and serves all its batches."""

from __future__ import annotations

import pickle
import secrets
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from qladder import __version__
from qladder.runtime.errors import Error
from qladder.studies.ledger import Order
from qladder.studies.packing import pack
from qladder.studies.trials import Abandoned, Batch, Brief, Runner

# Those of JAX's settings that change its numbers.
JAX_SETTINGS = (
    "jax_enable_x64",
    "jax_default_prng_impl",
    "jax_threefry_partitionable",
    "jax_default_matmul_precision",
)
# A pool's worker is never told that a study is over, so it keeps only the latest ones.
MOST_GUESTS = 2


class Parcel:
    """A brief, packed only if some worker turns out to be in another process."""

    def __init__(self, brief: Brief) -> None:
        self.token = f"qladder-{secrets.token_hex(16)}"
        self._brief = brief

    @cached_property
    def packed(self) -> bytes:
        jax = sys.modules.get("jax")
        settings = {key: jax.config.values[key] for key in JAX_SETTINGS} if jax else {}
        try:
            return pickle.dumps((__version__, settings, pack(self._brief)))
        except Exception as error:
            raise Error(
                f"The study cannot be sent to another process: {error}. Give the problem as an id, "
                "or as a function that makes all that it needs."
            ) from error


class Host:
    """A study on a worker. It is unpacked by the first batch to need it."""

    def __init__(self, source: Runner | bytes) -> None:
        self._source = source
        self._lock = threading.Lock()
        self.closed = False

    def runner(self) -> Runner:
        with self._lock:
            if isinstance(self._source, bytes):
                self._source = Runner(_unpacked(self._source))
            return self._source

    def work(self, order: Order) -> Batch | None:
        try:
            return self.runner().batch(*order, self._pulse)
        except Abandoned:
            return None

    def _pulse(self) -> None:
        if self.closed:
            raise Abandoned


_hosts: dict[str, Host] = {}
_guests: dict[str, Host] = {}


def admit(token: str, source: Runner | bytes) -> None:
    _hosts.setdefault(token, Host(source))


def dismiss(token: str) -> None:
    """Forget a study, and stop those of its runs that are under way."""
    if (host := _hosts.pop(token, None)) is not None:
        host.closed = True


@contextmanager
def hosting(runner: Runner) -> Iterator[Parcel]:
    """Workers that are threads of this process share its runner."""
    parcel = Parcel(runner.brief)
    admit(parcel.token, runner)
    try:
        yield parcel
    finally:
        dismiss(parcel.token)


def run_batch(token: str, order: Order, packed: bytes | None) -> Batch | None:
    """The task that executors run. None asks for it again, with the brief."""
    host = _hosts.get(token) or _guests.get(token)
    if host is None and packed is not None:
        host = _guests.setdefault(token, Host(packed))
        for old in list(_guests)[:-MOST_GUESTS]:
            _guests.pop(old, None)
    return None if host is None else host.work(order)


def _unpacked(packed: bytes) -> Any:
    version, settings, brief = pickle.loads(packed)
    if version != __version__:
        raise Error(f"A worker has qladder {__version__}, not {version}. Install the same on all.")
    try:
        for key, value in settings.items():
            import jax

            jax.config.update(key, value)
        return pickle.loads(brief)
    except Exception as error:
        raise Error(
            f"A worker cannot load the study ({type(error).__name__}: {error}). Install the same "
            "packages there as here."
        ) from error
