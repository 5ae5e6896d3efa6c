"""Watching over a run: its progress bar, its callback, its checkpoints and Ctrl-C."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from operator import truediv
from pathlib import Path
from time import monotonic

import numpy as np

from qladder.learning.trainer import RunState, Trainer
from qladder.results.run import Run
from qladder.runtime.errors import Error, check_count, check_number
from qladder.runtime.files import PathLike
from qladder.runtime.interrupts import noting_interrupts
from qladder.runtime.progress import Progress
from qladder.storage.saving import save

RECENT_EPISODES = 20


@dataclass(frozen=True, repr=False)
class Status:
    """What a callback is told.

    Attributes:
        metrics: Those that exist so far of "return" (the mean of the last 20 training episodes),
            "evaluation" (the latest greedy one), "epsilon" or "temperature", and "loss".
        run: Call it, during the callback, for the run so far. That one cannot be resumed.
    """

    steps: int
    episodes: int
    metrics: dict[str, float]
    run: Callable[[], Run]

    def __str__(self) -> str:
        shown = (f"{name} {value:.4g}" for name, value in self.metrics.items())
        return ", ".join([f"{self.steps:,} steps", *shown])

    def __repr__(self) -> str:
        return f"<Status: {self}>"


@dataclass(frozen=True)
class TrainingMonitor:
    """The arguments of `train` and `resume` that change nothing in what is learned."""

    callback: Callable[[Status], object] | None
    callback_every: int | None
    checkpoint: PathLike | None
    checkpoint_every: float
    progress: bool | None

    def __post_init__(self) -> None:
        if self.callback is not None and not callable(self.callback):
            raise Error(f"callback is {self.callback!r}. Give a function of one argument.")
        if self.callback_every is not None:
            check_count("callback_every", self.callback_every)
        check_number("checkpoint_every", self.checkpoint_every, 0)

    def run(self, trainer: Trainer, state: RunState) -> Run:
        learner, budget = state.learner, trainer.task.budget
        every = int(self.callback_every or max(1, budget.amount // 100))
        saved, held = -np.inf, None

        def report() -> bool:
            nonlocal saved, held
            share = max(map(truediv, learner.counts, state.goal))
            bar.update(share, lambda: str(_status(trainer, state)))
            if self.checkpoint is not None and monotonic() - saved >= self.checkpoint_every:
                # The place was checked before training.
                save(trainer.result(state, resumable=True), self.checkpoint, overwrite=True)
                saved, held = monotonic(), learner.counts.steps
            return bool(pressed)

        with closing(learner), noting_interrupts() as pressed:
            with Progress("Training", self.progress) as bar:
                try:
                    while not learner.counts.reached(state.goal):
                        pause = budget.goal((budget.spent(learner.counts) // every + 1) * every)
                        if not trainer.drive(state, report, pause if self.callback else state.goal):
                            break
                        if self.callback and self.callback(_status(trainer, state)):
                            break
                except KeyboardInterrupt:
                    if pressed:  # twice, and so at any point: the run may not be whole
                        raise
                    pressed.append(True)
                except Exception as error:
                    if held is not None:
                        error.add_note(f"{self.checkpoint} holds the run as of step {held:,}.")
                    raise
            run = trainer.result(state, resumable=True)
            if self.checkpoint is not None:
                save(run, self.checkpoint, overwrite=True)
        if pressed:
            raise self._interrupt(run)
        return run

    def _interrupt(self, run: Run) -> KeyboardInterrupt:
        """Not a subclass, since only this very class makes Python exit as a shell expects."""
        interrupt = KeyboardInterrupt()
        vars(interrupt)["run"] = run
        saved = "" if self.checkpoint is None else f" It is saved in {Path(self.checkpoint)} too."
        interrupt.add_note(
            f"Stopped at step {run.steps:,}. The run so far is this exception's attribute `run`: "
            f"at a prompt, sys.last_value.run.{saved}"
        )
        return interrupt


def _status(trainer: Trainer, state: RunState) -> Status:
    learner, metrics = state.learner, {}
    latest = (part["total"][-RECENT_EPISODES:] for part in learner.finished()[-RECENT_EPISODES:])
    if len(recent := np.concatenate([np.zeros(0), *latest])[-RECENT_EPISODES:]):
        metrics["return"] = trainer.task.env.signed(recent).mean()
    if state.evaluations:
        metrics["evaluation"] = state.evaluations[-1].mean()
    known = {name: float(x) for name, x in (metrics | learner.metrics()).items() if not np.isnan(x)}
    return Status(*learner.counts, known, lambda: trainer.result(state, False))
