"""One run of a study, wherever it is done, and what is kept of it."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from qladder.learning.scoring import Scorer
from qladder.learning.train import trainer_for
from qladder.learning.trainer import Trainer
from qladder.model.arrays import Floats, Ints
from qladder.model.policy import Policy
from qladder.results.run import Run
from qladder.runtime.errors import Error
from qladder.runtime.versions import versions
from qladder.studies.greedy import greedy_return
from qladder.studies.recording import Recorder
from qladder.studies.sourcing import Supply


class Abandoned(BaseException):
    """Raised through a run whose result is no longer wanted."""


class Trial(NamedTuple):
    """What a study keeps of a run: not its tables, which many seeds would make too large.

    Attributes:
        scores: The rows of a `Scores`.
        failure: Why the run failed, or "".
        setup: Its brief's. It and the last two are kept only for a folder.
        learned: A digest of its Q-values or its network's weights.
        recording: A packed `Recording`, if the environment could be recorded.
    """

    seed: int
    seconds: float
    returns: Floats = np.zeros(0)
    cut_off: int = 0
    greedy: float = np.nan
    never_ends: bool = False
    policy: Ints | None = None
    scores: Floats | None = None
    notes: Sequence[str] = ()
    failure: str = ""
    setup: str = ""
    learned: str = ""
    recording: Any = None

    @property
    def diverged(self) -> bool:
        """Whether the failure lay in the learning, and not in the code or the environment."""
        return self.failure.startswith("Learning diverged")


class Batch(NamedTuple):
    """Some runs of one algorithm, with the time that they took in all and what they ran on."""

    name: str
    trials: list[Trial]
    seconds: float
    versions: Mapping[str, str]


@dataclass(frozen=True)
class Brief:
    """All that a study's runs depend on, but for their seeds.

    Attributes:
        setup: For a folder, a digest of the study's identity and its environment's attributes.
    """

    supply: Supply
    algorithms: Mapping[str, Any]
    steps: int | None
    episodes: int | None
    discount: float
    max_episode_steps: int | None
    scores: int
    setup: str = ""


class Runner:
    """Does a brief's runs, on any number of threads."""

    def __init__(self, brief: Brief) -> None:
        self.brief = brief
        self._trainers = threading.local()

    @contextmanager
    def trainer(self, name: str, recorder: Recorder | None = None) -> Iterator[Trainer]:
        """On a Python environment, a new one. Others serve all of a thread's runs."""
        brief, kept = self.brief, vars(self._trainers)
        if name in kept:
            yield kept[name]
            return
        with ExitStack() as stack:
            stage = stack.enter_context(brief.supply.stage(brief.max_episode_steps))
            if recorder is not None and not brief.supply.releases_gil:
                stage = stack.enter_context(recorder.watching(stage))
            budget = brief.steps, brief.episodes, brief.discount, brief.scores
            trainer = trainer_for(stage, brief.algorithms[name], *budget)
            if brief.supply.releases_gil:
                kept[name] = trainer
            yield trainer

    @cached_property
    def scorer(self) -> Scorer | None:
        supply, terms = self.brief.supply, (self.brief.discount, self.brief.max_episode_steps)
        return Scorer(supply.problem, *terms) if supply.is_model else None

    def batch(self, name: str, seeds: Sequence[int], pulse: Callable[[], None]) -> Batch:
        """`pulse` is called many times a second, and may raise `Abandoned`."""
        began = perf_counter()
        trials = [self._trial(name, seed, pulse) for seed in seeds]
        return Batch(name, trials, perf_counter() - began, versions())

    def _trial(self, name: str, seed: int, pulse: Callable[[], None]) -> Trial:
        pulse()
        began, setup = perf_counter(), self.brief.setup
        recorder = Recorder() if setup else None
        try:
            with self.trainer(name, recorder) as trainer:
                began = perf_counter()
                run = trainer.run(seed, lambda _: pulse())
                trial = self._kept(trainer, run, perf_counter() - began, pulse)
                if setup:
                    trial = trial._replace(learned=_learned(run))
        except Exception as error:
            if isinstance(cause := error.__cause__, KeyboardInterrupt):
                raise cause from None  # Compiled code can turn Ctrl-C into a SystemError.
            why = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
            trial = Trial(seed, perf_counter() - began, failure=why)
        return trial._replace(setup=setup, recording=recorder and recorder.result())

    def _kept(self, trainer: Trainer, run: Run, seconds: float, pulse: Callable[[], None]) -> Trial:
        stage, table, greedy, never_ends = trainer.stage, None, np.nan, False
        if run.target is None:
            if isinstance(policy := run.policy, Policy):
                table = policy.table.astype(np.min_scalar_type(-len(policy.spaces.actions)))
            if self.scorer is not None and table is not None:
                greedy, never_ends = self.scorer.greedy(table)
            else:
                greedy, never_ends = greedy_return(stage, run, pulse)
        scores = None if run.scores is None else np.array(run.scores, np.float64)
        returns = np.asarray(run.returns, np.float64)
        cut_off = int(stage.at_limit(run.lengths, run.truncated).sum())
        counted = stage.cut_off(cut_off, len(returns))
        notes = tuple(note for note in run.notes if note not in counted)
        return Trial(run.seed, seconds, returns, cut_off, greedy, never_ends, table, scores, notes)


def _learned(run: Run) -> str:
    """It shows a change that altered what one run learned, though not yet what that run did."""
    state = hashlib.sha256()
    for array in [run.q] if run.network is None else run.network.actor.weights:
        # NaN has several bit patterns.
        state.update(np.nan_to_num(np.asarray(array)).tobytes())
    return state.hexdigest()[:16]
