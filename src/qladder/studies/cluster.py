"""What is particular to Dask. It is imported only once Dask is in use."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from time import monotonic

import dask
from distributed import Client, WorkerPlugin

from qladder.runtime.errors import Error
from qladder.studies.workers import register, unregister


class _StudyPlugin(WorkerPlugin):
    """Carries a study to each worker once, also to one that joins later.

    Scattered data would be lost with the workers that held it.
    """

    def __init__(self, key: str, payload: bytes) -> None:
        self._key, self._payload = key, payload

    def setup(self, worker: object) -> None:
        register(self._key, self._payload)

    def teardown(self, worker: object) -> None:
        unregister(self._key)


@contextmanager
def broadcast(client: Client, key: str, payload: bytes) -> Iterator[Callable[[], int]]:
    """Put a study on all the workers for a while. It gives a function that counts their threads."""

    @lru_cache(maxsize=1)
    def threads(_second: int) -> int:
        return max(1, sum(client.nthreads().values()))

    try:
        try:
            client.register_plugin(_StudyPlugin(key, payload), name=key)
        except Exception as error:
            raise Error(
                f"The study could not be sent to the Dask cluster ({error!r}). Check that the "
                "client is open, and that the scheduler and the workers have qladder installed."
            ) from error
        yield lambda: threads(int(monotonic()))
    finally:
        if client.status == "running":
            with suppress(Exception):  # a worker or the scheduler may be gone
                client.unregister_worker_plugin(key)


def connect(address: str) -> Client:
    """A client of the scheduler at an address. Dask's own wait is long, for a typing slip."""
    timeout = dask.config.get("distributed.comm.timeouts.connect")
    timeout = "10s" if timeout == "30s" else timeout
    # Made in two steps, since one that fails to start must be closed, or Python hangs at exit.
    client = Client.__new__(Client)
    try:
        Client.__init__(client, address, timeout=timeout, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        with suppress(Exception):
            client.close()
        raise Error(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, "
            "and give the address that it prints, such as tcp://127.0.0.1:8786."
        ) from None
    return client
