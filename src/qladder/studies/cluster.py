"""What is particular to Dask. It is imported only once Dask is in use."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from time import monotonic
from typing import Any

import dask
from distributed import Client, WorkerPlugin

from qladder.runtime.errors import Error
from qladder.studies.workers import Parcel, admit, dismiss


class _Delivery(WorkerPlugin):
    """The scheduler hands a plugin to each worker once, also to one that joins later.

    Scattered data would be lost with the workers that held it.
    """

    def __init__(self, token: str, packed: bytes) -> None:
        self._token, self._packed = token, packed

    def setup(self, worker: object) -> None:
        admit(self._token, self._packed)

    def teardown(self, worker: object) -> None:
        dismiss(self._token)


@contextmanager
def shared_on(client: Any, parcel: Parcel) -> Iterator[Callable[[], int]]:
    """Put a study on all the workers for a while. It gives a count of their threads."""

    @lru_cache(maxsize=1)
    def threads(_second: int) -> int:
        return max(1, sum(client.nthreads().values()))

    delivery = _Delivery(parcel.token, parcel.packed)
    try:
        try:
            client.register_plugin(delivery, name=parcel.token)
        except Exception as error:
            raise Error(
                f"The study could not be sent to the Dask cluster ({error!r}). Check that the "
                "client is open, and that the scheduler and the workers have qladder installed."
            ) from error
        yield lambda: threads(int(monotonic()))
    finally:
        if client.status == "running":
            with suppress(Exception):  # a worker or the scheduler may be gone
                client.unregister_worker_plugin(parcel.token)


def connect(address: str) -> Any:
    """A client of the scheduler at an address. Dask's own wait is long, for a typing slip."""
    patience = dask.config.get("distributed.comm.timeouts.connect")
    patience = "10s" if patience == "30s" else patience
    # Made in two steps, since one that fails to start must be closed, or Python hangs at exit.
    client: Any = Client.__new__(Client)
    try:
        client.__init__(address, timeout=patience, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        with suppress(Exception):
            client.close()
        raise Error(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, "
            "and give the address that it prints, such as tcp://127.0.0.1:8786."
        ) from None
    return client
