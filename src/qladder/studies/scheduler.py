"""The scheduler, which hands a study's seeds to pools of workers and collects the results."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import NamedTuple

from qladder.runtime.errors import Error
from qladder.runtime.progress import Progress
from qladder.runtime.versions import versions
from qladder.studies.trials import Batch, Cancelled, Job, Trial

# Short runs are sent away in batches that take about this long.
BATCH_SECONDS = 1.0
# If so many of the first seeds all fail, that is a mistake, and not bad luck.
FIRST_SEEDS = 20


class Pool(NamedTuple):
    """Some workers, as the scheduler sees them.

    Attributes:
        submit: Starts a job. A result of None means that it was not done.
        capacity: How many jobs the pool may hold at once.
        workers: How many workers to size a batch for. None gives each job one seed.
        speculative: Whether another pool repeats its failed runs, and at the end its unfinished
            ones. Such a pool can be slow, or die, and hold nothing up.
    """

    submit: Callable[[Job], Future[Batch | None]]
    capacity: Callable[[], int] = lambda: 1
    workers: Callable[[], int] | None = None
    speculative: bool = False


class Scheduler:
    """The runs that are done and those that are to come. Any thread may call it.

    The algorithms take turns, so that a mistake in any of them shows early.

    Attributes:
        trials: The finished runs, by algorithm and seed.
        missing: How many runs have not finished.
        waiting: How many of those no pool has been given.
        retried: Why each run that failed in a speculative pool did so.
        interrupts: Not empty once Ctrl-C has been pressed.
    """

    def __init__(
        self,
        seeds: Mapping[str, Sequence[int]],
        stored: Iterable[Batch],
        bar: Progress,
        on_record: Callable[[Batch], None] | None,
    ) -> None:
        self.trials: dict[str, dict[int, Trial]] = {name: {} for name in seeds}
        self.retried: dict[Job, str] = {}
        self.other_versions: set[str] = set()
        self.interrupts: Sequence[bool] = ()
        self.found_mistake = self._stopped = False
        self._seeds, self._bar, self._on_record = seeds, bar, on_record
        self._lock, self._versions = threading.RLock(), versions()
        self._seconds_per_run: dict[str, float] = {}
        self._succeeded: set[str] = set()
        self._error: Error | None = None
        self._retries: deque[Job] = deque()
        self._backups: list[Job] = []
        self._total = self.missing = sum(map(len, seeds.values()))
        wanted = {name: set(some) for name, some in seeds.items()}
        for batch in stored:
            self._add(batch, [trial for trial in batch.trials if trial.seed in wanted[batch.name]])
        self._queues = {
            name: deque(seed for seed in seeds[name] if seed not in found)
            for name, found in self.trials.items()
        }
        self._turns = deque(name for name, queue in self._queues.items() if queue)
        self.waiting = self.missing

    def run(self, pool: Pool) -> None:
        """Keep a pool busy until no job is left for it. Several may run at once, on threads."""
        pending: dict[Future[Batch | None], Job] = {}
        try:
            while self.missing:
                self.poll()
                while len(pending) < pool.capacity() and (job := self._next_job(pool)):
                    pending[pool.submit(job)] = job
                if not pending:
                    return
                for future in wait(pending, 0.1, FIRST_COMPLETED).done:
                    if batch := future.result():
                        self._record(batch, pool)
                    elif not self.is_done(job := pending[future]):
                        pending[pool.submit(job)] = job
                    del pending[future]
        finally:
            # What has arrived is kept, even after Ctrl-C or another job's error.
            for future in pending:
                arrived = not future.cancel() and future.done() and not future.exception()
                if arrived and (batch := future.result()):
                    self._record(batch, pool)

    def poll(self) -> None:
        """Show progress, and raise if the study has been interrupted or stopped."""
        if self.interrupts:
            raise KeyboardInterrupt
        if self._stopped:
            raise Cancelled
        done = self._total - self.missing
        self._bar.update(done / self._total, lambda: f"{done:,} of {self._total:,} runs")

    def is_done(self, job: Job) -> bool:
        return all(map(self.trials[job.name].__contains__, job.seeds))

    def stop(self, error: Error | None = None) -> None:
        """Record no more results, and cancel the runs that are under way."""
        with self._lock:
            self._stopped, self._error = True, self._error or error

    def check(self) -> None:
        """Raise what stopped the study, or what would have if its stored runs had been done now."""
        if self._error is not None:
            raise self._error
        for name in self.trials:
            self._check_failures(name)

    def _next_job(self, pool: Pool) -> Job | None:
        workers = pool.workers() if pool.workers else None
        with self._lock:
            if self._stopped:
                return None
            if self._retries and not pool.speculative:
                return self._retries.popleft()
            if not self._turns:
                return self._backups.pop() if self._backups and not pool.speculative else None
            name, count = self._turns.popleft(), 1
            queue = self._queues[name]
            if workers is not None and name in self._seconds_per_run:
                # Batches shrink towards the end, so that the workers finish together.
                share = math.ceil(len(queue) / (2 * workers))
                fitting = int(BATCH_SECONDS / max(self._seconds_per_run[name], 1e-6))
                count = max(1, min(share, fitting))
            job = Job(name, tuple(queue.popleft() for _ in range(count)))
            self.waiting -= count
            if queue:
                self._turns.append(name)
            if pool.speculative:
                self._backups += (Job(name, (seed,)) for seed in job.seeds)
            return job

    def _record(self, batch: Batch, pool: Pool) -> None:
        """Take in a pool's results. An error that this brings to light stops the study."""
        with self._lock:
            if self._stopped:
                return
            name, trials = batch.name, batch.trials
            self._seconds_per_run[name] = batch.seconds / len(trials)
            if pool.speculative:  # Its failure may be its own, for lack of a port or a licence.
                failed = {Job(name, (t.seed,)): t.failure for t in trials if t.failure}
                self.retried |= failed
                self._retries += failed
                trials = [trial for trial in trials if not trial.failure]
            fresh = self._add(batch, trials)
            try:
                if any(trial.failure for trial in fresh):
                    self._check_failures(name)
                if self._on_record is not None:
                    self._on_record(batch._replace(trials=fresh))
            except Error as error:
                self.stop(error)

    def _add(self, batch: Batch, trials: list[Trial]) -> list[Trial]:
        """Add some of a batch's runs, and return those that are new."""
        found = self.trials[batch.name]
        fresh = [trial for trial in trials if trial.seed not in found]
        found.update((trial.seed, trial) for trial in fresh)
        self.missing -= len(fresh)
        if not all(trial.failure for trial in fresh):
            self._succeeded.add(batch.name)
        if fresh and batch.versions != (own := self._versions):
            theirs = batch.versions.items()
            self.other_versions |= {f"{k} {v}" for k, v in theirs if own.get(k, v) != v}
        return fresh

    def _check_failures(self, name: str) -> None:
        """Raise if an algorithm's first seeds have all failed, whatever order they ran in.

        Settings that always diverge are a finding, so long as some other algorithm works.
        """
        if name not in self._succeeded and name in self._turns:  # It goes next, to settle this.
            self._turns.remove(name)
            self._turns.appendleft(name)
        failures = self._first_failures(name)
        if not failures:
            return
        diverged = any(trial.diverged for trial in failures)
        if not diverged or all(map(self._first_failures, self.trials)):
            self.found_mistake = True
            which = f"The first {len(failures)} runs" if len(failures) > 1 else "The first run"
            raise Error(
                f"{which} of {name!r} failed, so the study stopped. To look into it, train with "
                f"seed={failures[0].seed}, which gave:\n{failures[0].failure}"
            )

    def _first_failures(self, name: str) -> list[Trial]:
        """The runs of the first seeds, if they have all failed."""
        found = [self.trials[name].get(seed) for seed in self._seeds[name][:FIRST_SEEDS]]
        failures = [trial for trial in found if trial is not None and trial.failure]
        return failures if len(failures) == len(found) else []
