"""One run of a study, wherever it is done, and what is kept of it."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from qladder.learning.scoring import Scorer
from qladder.learning.train import trainer_for
from qladder.learning.trainer import Trainer
from qladder.model.arrays import Floats, Ints
from qladder.model.policy import Policy
from qladder.results.run import Run
from qladder.runtime.errors import DivergenceError, Error
from qladder.runtime.versions import versions
from qladder.studies.factory import Factory
from qladder.studies.greedy import greedy_return
from qladder.studies.recording import Recorder

if TYPE_CHECKING:
    from qladder.learning.deep.dqn import DQN
    from qladder.learning.tabular.algorithms import Tabular

Algorithm: TypeAlias = "Tabular | DQN"


class Cancelled(BaseException):
    """Raised through a run whose result is no longer wanted."""


class Task(NamedTuple):
    """Some runs to be done: an algorithm's name, and seeds."""

    name: str
    seeds: tuple[int, ...]


class Trial(NamedTuple):
    """What a study keeps of a run: not its tables, which many seeds would make too large.

    Attributes:
        cut_off: How many episodes the time limit ended.
        scores: The rows of a `Scores`.
        failure: Why the run failed, or "".
        diverged: Whether the failure lay in the learning, and not in the code or the environment.
        setup: That of its `StudySpec`. It and the fields after it are kept only for a folder.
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
    diverged: bool = False
    setup: str = ""
    learned: str = ""
    recording: NDArray[np.uint8] | None = None


class Batch(NamedTuple):
    """Some runs of one algorithm, with the time that they took in all and what they ran on."""

    name: str
    trials: list[Trial]
    seconds: float
    versions: Mapping[str, str]


@dataclass(frozen=True)
class StudySpec:
    """All that a study's runs depend on, but for their seeds.

    Attributes:
        setup: That of the study's folder, if it has one. Runs then keep what a later check needs.
    """

    factory: Factory
    algorithms: Mapping[str, Algorithm]
    steps: int | None
    episodes: int | None
    discount: float
    scores: int
    setup: str = ""


class Runner:
    """Does a study's runs, on any number of threads."""

    def __init__(self, spec: StudySpec) -> None:
        self.spec = spec
        self._trainers, self._versions = threading.local(), versions()

    @contextmanager
    def trainer(self, name: str, recorder: Recorder | None = None) -> Iterator[Trainer]:
        """An algorithm's trainer: new for each run on a Python environment, else one a thread."""
        spec, kept = self.spec, vars(self._trainers)
        if name in kept:
            yield kept[name]
            return
        with ExitStack() as stack:
            stage = stack.enter_context(spec.factory.open())
            if recorder is not None and not spec.factory.releases_gil:
                stage = stack.enter_context(recorder.watching(stage))
            budget = spec.steps, spec.episodes, spec.discount, spec.scores
            trainer = trainer_for(stage, spec.algorithms[name], *budget)
            if spec.factory.releases_gil:
                kept[name] = trainer
            yield trainer

    @cached_property
    def scorer(self) -> Scorer | None:
        model, limit = self.spec.factory.model, self.spec.factory.max_episode_steps
        return None if model is None else Scorer(model, self.spec.discount, limit)

    def run(self, task: Task, poll: Callable[[], None]) -> Batch | None:
        """Do a task. None means that `poll`, which is called often, raised `Cancelled`."""
        began = perf_counter()
        try:
            trials = [self._trial(task.name, seed, poll) for seed in task.seeds]
        except Cancelled:
            return None
        return Batch(task.name, trials, perf_counter() - began, self._versions)

    def _trial(self, name: str, seed: int, poll: Callable[[], None]) -> Trial:
        poll()
        began, setup = perf_counter(), self.spec.setup
        recorder = Recorder() if setup else None
        try:
            with self.trainer(name, recorder) as trainer:
                began = perf_counter()
                run = trainer.run(seed, lambda _: poll())
                trial = self._judge(trainer, run, perf_counter() - began, poll)
                if setup:
                    trial = trial._replace(learned=_learned(run))
        except Exception as error:
            if isinstance(cause := error.__cause__, KeyboardInterrupt):
                raise cause from None  # Compiled code can turn Ctrl-C into a SystemError.
            why = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
            diverged = isinstance(error, DivergenceError)
            trial = Trial(seed, perf_counter() - began, failure=why, diverged=diverged)
        return trial._replace(setup=setup, recording=recorder.result() if recorder else None)

    def _judge(self, trainer: Trainer, run: Run, seconds: float, poll: Callable[[], None]) -> Trial:
        stage, table, greedy, never_ends = trainer.stage, None, np.nan, False
        if run.target is None:
            if isinstance(policy := run.policy, Policy):
                table = policy.table.astype(np.min_scalar_type(-len(policy.spaces.actions)))
            if self.scorer is not None and table is not None:
                greedy, never_ends = self.scorer.greedy(table)
            else:
                greedy, never_ends = greedy_return(stage, run, poll)
        scores = None if run.scores is None else np.array(run.scores, np.float64)
        returns = np.asarray(run.returns, np.float64)
        cut_off = int(stage.at_limit(run.lengths, run.truncated).sum())
        counted = stage.cut_off(cut_off, len(returns))
        notes = tuple(note for note in run.notes if note not in counted)
        return Trial(run.seed, seconds, returns, cut_off, greedy, never_ends, table, scores, notes)


def _learned(run: Run) -> str:
    """A digest of what a run learned. A change can show there before it alters any action."""
    state = hashlib.sha256()
    for array in [run.q] if run.network is None else run.network.actor.weights:
        # NaN has several bit patterns.
        state.update(np.nan_to_num(np.asarray(array)).tobytes())
    return state.hexdigest()[:16]
