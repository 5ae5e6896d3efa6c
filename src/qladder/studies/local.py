"""Running a study on this machine's cores."""

from __future__ import annotations

import sys
import threading
from collections import deque
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING

from qladder.runtime.errors import Error
from qladder.runtime.threads import cores, spread
from qladder.studies.ledger import Ledger, Order
from qladder.studies.trials import Abandoned, Runner
from qladder.studies.workers import Parcel

if TYPE_CHECKING:
    from qladder.studies.helper import Helper

# No helper starts in a study's first moments, and then one for each so many seconds of work left.
PATIENCE_SECONDS, WORTHWHILE_SECONDS = 0.3, 2.0


def run_here(runner: Runner, ledger: Ledger, most: int | None) -> tuple[str, ...]:
    """Returns notes on anything that kept cores idle."""
    workers = min(ledger.missing, most or ledger.missing)
    if not runner.brief.supply.releases_gil:
        return _Crew(runner, ledger, workers).run()

    def drain(_: int) -> None:
        try:
            while order := ledger.take():
                ledger.record(runner.batch(*order, ledger.pulse))
        except (Abandoned, KeyboardInterrupt):
            ledger.stop()
            raise

    spread(drain, range(cores(workers)))
    return ()


class _Crew:
    """Python environments hold the GIL, so further cores take further processes.

    This process works from the start and never waits for a helper: at the end it races them for
    what they hold. So a helper that is slow to start, or that dies, costs nothing.
    """

    def __init__(self, runner: Runner, ledger: Ledger, workers: int) -> None:
        self._runner, self._ledger, self._workers = runner, ledger, workers
        self._parcel = Parcel(runner.brief)
        self._began, self._at_first = monotonic(), ledger.missing
        self._helpers: list[tuple[Helper, threading.Thread]] = []
        self._lent: deque[Order] = deque()
        self._disputed: deque[Order] = deque()
        self._complaints: dict[tuple[str, int], str] = {}
        self._lock = threading.Lock()
        self._over = False
        self._trouble: str | None = None

    def run(self) -> tuple[str, ...]:
        ledger = self._ledger
        try:
            while order := self._next():
                try:
                    ledger.record(self._runner.batch(*order, partial(self._pulse, order)))
                except Abandoned:
                    ledger.pulse()  # raises again, unless a helper merely got there first
        finally:
            self._over = True
            for helper, _ in self._helpers:
                helper.tell_to_stop()
            for helper, thread in self._helpers:
                helper.end()
                thread.join()
        return self._notes()

    def _notes(self) -> tuple[str, ...]:
        notes = [f"Some cores were left idle. {self._trouble}"] if self._trouble else []
        for (name, seed), why in self._complaints.items():
            if (trial := self._ledger.trials[name].get(seed)) and not trial.failure:
                return (*notes, f"Some runs failed in a worker process, but not here: {why}")
        return tuple(notes)

    def _next(self) -> Order | None:
        with self._lock:
            if self._disputed:
                return self._disputed.popleft()
            return self._ledger.take() or (self._lent.pop() if self._lent else None)

    def _pulse(self, order: Order) -> None:
        ledger = self._ledger
        ledger.pulse()
        if order.seeds[0] in ledger.trials[order.name]:
            raise Abandoned
        spent = monotonic() - self._began
        if spent > PATIENCE_SECONDS and self._trouble is None:
            left = ledger.waiting * spent / (1 + self._at_first - ledger.missing)
            worthwhile = min(ledger.waiting, int(left / WORTHWHILE_SECONDS))
            wanted = cores(min(self._workers, 1 + worthwhile)) - 1
            while len(self._helpers) < wanted and self._trouble is None:
                self._hire()

    def _hire(self) -> None:
        from qladder.studies.helper import Helper

        if fixed := self._runner.brief.supply.fixed:
            self._trouble = f"{fixed} Pass its id, or a function that makes it."
            return
        try:
            if not sys.executable or getattr(sys, "frozen", False):
                raise Error("This program has no Python to start.")
            packed, helper = self._parcel.packed, Helper()
        except (Error, OSError) as error:
            self._trouble = str(error)
            return
        thread = threading.Thread(target=self._employ, args=(helper, packed), daemon=True)
        thread.start()
        self._helpers.append((helper, thread))

    def _employ(self, helper: Helper, packed: bytes) -> None:
        try:
            helper.ask(packed)
            while (order := self._lend()) and (batch := helper.ask(order)):
                # Only this process may call a run a failure. A helper can lack a port or a licence.
                failed = {(batch.name, t.seed): t.failure for t in batch.trials if t.failure}
                self._complaints |= failed
                self._disputed.extend(Order(name, (seed,)) for name, seed in failed)
                sound = [trial for trial in batch.trials if not trial.failure]
                self._ledger.record(batch._replace(trials=sound))
        except Exception as error:
            if not self._over:
                ended = "A worker process ended early, so its runs were done again."
                self._trouble = str(error) if isinstance(error, Error) else ended

    def _lend(self) -> Order | None:
        with self._lock:
            order = self._ledger.take(cores(self._workers))
            if order is not None:
                self._lent.extend(Order(order.name, (seed,)) for seed in order.seeds)
            return order
