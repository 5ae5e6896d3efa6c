"""Which of a study's runs are done, and which come next. Any thread may ask."""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from qladder.runtime.errors import Error
from qladder.runtime.progress import Progress
from qladder.runtime.versions import versions
from qladder.studies.trials import Abandoned, Batch, Trial

# Short runs are sent away in batches that take about this long.
BATCH_SECONDS = 1.0
# If so many of the first seeds all fail, that is a mistake, and not bad luck.
FIRST_SEEDS = 20


class Order(NamedTuple):
    """Runs to be done."""

    name: str
    seeds: tuple[int, ...]


class Ledger:
    """The algorithms take turns, so that a mistake in any of them shows early."""

    def __init__(
        self, seeds: Mapping[str, Sequence[int]], done: Iterable[Batch], bar: Progress
    ) -> None:
        self.trials: dict[str, dict[int, Trial]] = {name: {} for name in seeds}
        self.other_versions: set[str] = set()
        self.on_record: Callable[[Batch], None] = lambda _: None
        self.interrupts: Sequence[bool] = ()
        self._seeds, self._bar = seeds, bar
        self._lock = threading.RLock()
        self._pace: dict[str, float] = {}
        self._works: set[str] = set()
        self._stopped = False
        self._fault: Error | None = None
        self.mistaken = False
        self.total = self.missing = sum(map(len, seeds.values()))
        wanted = {name: set(some) for name, some in seeds.items()}
        for batch in done:
            trials = [trial for trial in batch.trials if trial.seed in wanted[batch.name]]
            self._enter(batch._replace(trials=trials))
        self._waiting = {
            name: deque(seed for seed in seeds[name] if seed not in found)
            for name, found in self.trials.items()
        }
        self._turns = deque(name for name, queue in self._waiting.items() if queue)
        self.waiting = self.missing

    def take(self, workers: int | None = None) -> Order | None:
        """The next run; or, given how many workers there are, as many as suit one of them."""
        with self._lock:
            if self._stopped or not self._turns:
                return None
            name, count = self._turns.popleft(), 1
            queue = self._waiting[name]
            if workers is not None and name in self._pace:
                # Batches shrink towards the end, so that the workers finish together.
                share = math.ceil(len(queue) / (2 * workers))
                count = max(1, min(share, int(BATCH_SECONDS / max(self._pace[name], 1e-6))))
            order = Order(name, tuple(queue.popleft() for _ in range(count)))
            self.waiting -= count
            if queue:
                self._turns.append(name)
            return order

    def record(self, batch: Batch) -> None:
        """A fault that this brings to light stops the study."""
        with self._lock:
            if self._stopped or not batch.trials:
                return
            self._pace[batch.name] = batch.seconds / len(batch.trials)
            fresh = self._enter(batch)
            try:
                if any(trial.failure for trial in fresh.trials):
                    self._suspect(batch.name)
                self.on_record(fresh)
            except Error as error:
                self.stop(error)

    def stop(self, fault: Error | None = None) -> None:
        with self._lock:
            self._stopped, self._fault = True, self._fault or fault

    def pulse(self) -> None:
        """Show progress, or end the caller's work if the study has stopped."""
        if self.interrupts:
            raise KeyboardInterrupt
        if self._stopped:
            raise Abandoned
        done = self.total - self.missing
        self._bar.update(done / self.total, lambda: f"{done:,} of {self.total:,} runs")

    def check(self) -> None:
        """Raise what stopped the study, or what would have if its runs had been done now."""
        if self._fault is not None:
            raise self._fault
        for name in self.trials:
            self._suspect(name)

    def _enter(self, batch: Batch) -> Batch:
        found = self.trials[batch.name]
        fresh = [trial for trial in batch.trials if trial.seed not in found]
        found.update((trial.seed, trial) for trial in fresh)
        self.missing -= len(fresh)
        if not all(trial.failure for trial in fresh):
            self._works.add(batch.name)
        if fresh and batch.versions != (own := versions()):
            theirs = batch.versions.items()
            self.other_versions |= {f"{k} {v}" for k, v in theirs if own.get(k, v) != v}
        return batch._replace(trials=fresh)

    def _suspect(self, name: str) -> None:
        """Only the first seeds count, so the verdict does not depend on the order of the runs.

        Settings that always diverge are a finding, so long as some other algorithm works.
        """
        if name not in self._works and name in self._turns:
            self._turns.remove(name)
            self._turns.appendleft(name)
        failures = self._first_failures(name)
        if not failures:
            return
        if not any(trial.diverged for trial in failures) or all(
            map(self._first_failures, self.trials)
        ):
            self.mistaken = True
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
