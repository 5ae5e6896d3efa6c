"""The pools that a study runs on: a user's executor, threads, or worker processes."""

from __future__ import annotations

import secrets
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import ExitStack, closing, suppress
from functools import cache, partial
from time import monotonic

from qladder.runtime.errors import Error
from qladder.runtime.threads import cores, spread
from qladder.studies.process import WorkerProcess
from qladder.studies.scheduler import Pool, Scheduler
from qladder.studies.trials import Batch, Cancelled, Job, Runner
from qladder.studies.workers import make_payload, register, run_job, unregister

# The workers that an executor is taken to have, if it does not tell.
ASSUMED_WORKERS = 64
# No process starts in a study's first moments, and then one for each so many seconds of work left.
DELAY_SECONDS, SECONDS_PER_PROCESS = 0.3, 2.0


def as_executor(given: object) -> Executor:
    """The executor given, or that of a Dask client."""
    executor = given.get_executor() if hasattr(given, "get_executor") else given
    if not isinstance(executor, Executor):
        raise Error(
            f"executor is {given!r}. Give a concurrent.futures.Executor, such as "
            "ProcessPoolExecutor() or a Dask client's get_executor()."
        )
    return executor


def run_on(executor: Executor, scheduler: Scheduler, runner: Runner, most: int | None) -> None:
    """Run a study on an executor, and leave it open with none of the study's work waiting."""
    key, payload = f"qladder-{secrets.token_hex(16)}", cache(partial(make_payload, runner.spec))
    submitted: set[Job] = set()

    def submit(job: Job) -> Future[Batch | None]:
        # A job comes round again if its worker lacked the study. Only then is that pickled.
        again = job in submitted
        submitted.add(job)
        return executor.submit(run_job, key, job, payload() if again else None)

    def workers() -> int:
        size = dask_threads() if dask_threads else getattr(executor, "_max_workers", None)
        return min(size or most or ASSUMED_WORKERS, most or sys.maxsize)

    # Executors have no public way to tell their size, nor Dask's to give its client.
    client, dask_threads = getattr(executor, "_client", None), None
    with ExitStack() as stack:
        register(key, runner)  # for workers that are threads of this process
        stack.callback(unregister, key)
        if "distributed" in sys.modules and isinstance(client, sys.modules["distributed"].Client):
            from qladder.studies.cluster import broadcast

            dask_threads = stack.enter_context(broadcast(client, key, payload()))
        try:
            # A second batch in each worker's queue hides the round trip.
            scheduler.run(Pool(submit, lambda: most or 2 * workers(), workers))
        except Error:
            raise
        except Exception as error:
            raise Error(
                f"The executor could not finish the study ({error!r}). Check that it is open and "
                "that its workers are alive. With folder=, a rerun does only what is missing."
            ) from error


def run_locally(scheduler: Scheduler, runner: Runner, most: int | None) -> list[str]:
    """Run a study on this machine's cores. It returns notes on anything that kept some idle."""
    workers = min(scheduler.missing, most or scheduler.missing)
    if runner.spec.factory.releases_gil:
        thread = Pool(_blocking(lambda job: runner.run(job, scheduler.poll)))
        spread(scheduler.run, [thread] * cores(workers))
        return []

    def poll(job: Job) -> None:
        scheduler.poll()
        if scheduler.is_done(job):  # A worker process got there first.
            raise Cancelled
        processes.grow()

    with closing(_Processes(scheduler, runner, workers)) as processes:
        scheduler.run(Pool(_blocking(lambda job: runner.run(job, partial(poll, job)))))
    notes = [f"Some cores were left idle. {processes.failure}"] if processes.failure else []
    for (name, (seed,)), why in scheduler.retried.items():
        if (trial := scheduler.trials[name].get(seed)) and not trial.failure:
            return [*notes, f"Some runs failed in a worker process, but not here: {why}"]
    return notes


def _blocking(run: Callable[[Job], Batch | None]) -> Callable[[Job], Future[Batch | None]]:
    """A pool's `submit` that does the job on the calling thread."""

    def submit(job: Job) -> Future[Batch | None]:
        future: Future[Batch | None] = Future()
        future.set_result(run(job))
        return future

    return submit


class _Processes:
    """The worker processes that join this one on a Python environment, which holds the GIL.

    Each is a speculative pool, so this process never waits for one.

    Attributes:
        failure: Why a process could not start or went wrong, after which no more are started.
    """

    def __init__(self, scheduler: Scheduler, runner: Runner, workers: int) -> None:
        self._scheduler, self._workers = scheduler, workers
        self._uncopyable = runner.spec.factory.uncopyable
        self._payload = cache(partial(make_payload, runner.spec))
        self._began, self._runs = monotonic(), scheduler.missing
        self._started: dict[WorkerProcess, threading.Thread] = {}
        self._closed = False
        self.failure = ""

    def grow(self) -> None:
        """Start as many processes as the work that is left is worth."""
        spent, waiting = monotonic() - self._began, self._scheduler.waiting
        if spent <= DELAY_SECONDS or self.failure:
            return
        seconds_left = waiting * spent / (1 + self._runs - self._scheduler.missing)
        worthwhile = min(waiting, int(seconds_left / SECONDS_PER_PROCESS))
        try:
            for _ in range(len(self._started), cores(min(self._workers, 1 + worthwhile)) - 1):
                if self._uncopyable:
                    raise Error(f"{self._uncopyable} Pass its id, or a function that makes it.")
                payload, process = self._payload(), WorkerProcess()
                thread = threading.Thread(target=self._serve, args=(process, payload), daemon=True)
                thread.start()
                self._started[process] = thread
        except (Error, OSError) as error:
            self.failure = str(error)

    def close(self) -> None:
        self._closed = True
        for process in self._started:
            process.stop()
        for process, thread in self._started.items():
            process.join()
            thread.join()

    def _serve(self, process: WorkerProcess, payload: bytes) -> None:
        pool = Pool(_blocking(process.run), workers=partial(cores, self._workers), speculative=True)
        try:
            with suppress(Cancelled, KeyboardInterrupt):  # The main thread sees these too.
                process.load(payload)
                self._scheduler.run(pool)
        except Exception as error:
            if not self._closed:
                ended = "A worker process ended early, so its runs were done again."
                self.failure = str(error) if isinstance(error, Error) else ended
