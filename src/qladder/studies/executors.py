"""Running a study on a user's `concurrent.futures.Executor`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from typing import Any

from qladder.runtime.errors import Error
from qladder.studies.ledger import Ledger, Order
from qladder.studies.trials import Batch, Runner
from qladder.studies.workers import Parcel, hosting, run_batch

# The workers that an executor is taken to have, if it does not tell.
ASSUMED_WORKERS = 64


def as_executor(given: Any) -> Executor:
    """A Dask client stands for its executor."""
    executor = given.get_executor() if hasattr(given, "get_executor") else given
    if not isinstance(executor, Executor):
        raise Error(
            f"executor is {given!r}. Give a concurrent.futures.Executor, such as "
            "ProcessPoolExecutor() or a Dask client's get_executor()."
        )
    return executor


def run_on(executor: Executor, runner: Runner, ledger: Ledger, most: int | None) -> None:
    """The executor is left open, with none of the study's work waiting on it."""
    client: Any = getattr(executor, "_client", None)
    with hosting(runner) as parcel:
        if "distributed" in sys.modules and isinstance(client, sys.modules["distributed"].Client):
            from qladder.studies.cluster import shared_on

            with shared_on(client, parcel) as threads:
                _feed(executor, parcel, ledger, threads, most)
        else:
            size = getattr(executor, "_max_workers", None) or most or ASSUMED_WORKERS
            _feed(executor, parcel, ledger, lambda: size, most)


def _feed(
    executor: Executor, parcel: Parcel, ledger: Ledger, size: Callable[[], int], most: int | None
) -> None:
    flying: dict[Future[Batch | None], Order] = {}

    def send(order: Order, packed: bytes | None) -> None:
        flying[executor.submit(run_batch, parcel.token, order, packed)] = order

    try:
        while ledger.missing:
            ledger.pulse()
            workers = min(size(), most or sys.maxsize)
            # A second batch in each worker's queue hides the round trip.
            while len(flying) < (most or 2 * workers) and (order := ledger.take(workers)):
                send(order, None)
            done = wait(flying, 0.1, FIRST_COMPLETED).done
            # What has arrived is recorded before any bad news is read.
            for future in sorted(done, key=lambda f: f.cancelled() or f.exception() is not None):
                if (batch := future.result()) is None:
                    send(flying[future], parcel.packed)
                else:
                    ledger.record(batch)
                del flying[future]
    except Error:
        raise
    except KeyboardInterrupt:
        for future in flying:
            arrived = future.done() and not future.cancelled() and not future.exception()
            if arrived and (batch := future.result()):
                ledger.record(batch)
        raise
    except Exception as error:
        raise Error(
            f"The executor could not finish the study ({error!r}). Check that it is open and that "
            "its workers are alive. With folder=, a rerun does only what is missing."
        ) from error
    finally:
        for future in flying:
            future.cancel()
