"""One run of a study, wherever it is done, and what is kept of it."""

import hashlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from time import perf_counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qladder.environments.base import Environment
from qladder.learning.algorithm import Algorithm, Task
from qladder.learning.rollout import play
from qladder.learning.scoring import Scorer
from qladder.learning.trainer import TEST_EPISODES, Trainer
from qladder.model.arrays import Floats, Ints
from qladder.model.policy import Policy
from qladder.results.run import Run
from qladder.runtime.errors import DivergenceError, Error
from qladder.runtime.versions import versions
from qladder.storage.codec import encode
from qladder.studies.factory import Factory
from qladder.studies.recording import Recorder


class Cancelled(BaseException):
    """Raised through a run whose result is no longer wanted."""


class Job(NamedTuple):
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
            env = stack.enter_context(spec.factory.open())
            if recorder is not None and not spec.factory.releases_gil:
                env = stack.enter_context(recorder.watching(env))
            task = Task(env, env.budget(spec.steps, spec.episodes), spec.discount)
            trainer = Trainer(task, spec.algorithms[name], spec.scores)
            if spec.factory.releases_gil:
                kept[name] = trainer
            yield trainer

    @cached_property
    def scorer(self) -> Scorer | None:
        model, limit = self.spec.factory.model, self.spec.factory.max_episode_steps
        return None if model is None else Scorer(model, self.spec.discount, limit)

    def run(self, job: Job, poll: Callable[[], None]) -> Batch | None:
        """Do a job. None means that `poll`, which is called often, raised `Cancelled`."""
        began = perf_counter()
        try:
            trials = [self._trial(job.name, seed, poll) for seed in job.seeds]
        except Cancelled:
            return None
        return Batch(job.name, trials, perf_counter() - began, self._versions)

    def _trial(self, name: str, seed: int, poll: Callable[[], None]) -> Trial:
        poll()
        began, setup = perf_counter(), self.spec.setup
        recorder = Recorder() if setup else None
        try:
            with self.trainer(name, recorder) as trainer:
                began = perf_counter()
                run = trainer.run(seed, poll)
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
        env, table, greedy, never_ends = trainer.task.env, None, np.nan, False
        if run.target is None:
            if isinstance(policy := run.policy, Policy):
                table = policy.table.astype(np.min_scalar_type(-len(policy.spaces.actions)))
            if self.scorer is not None and table is not None:
                greedy, never_ends = self.scorer.greedy(table)
            else:
                greedy, never_ends = greedy_return(env, run, poll)
        scores = None if run.scores is None else np.array(run.scores, np.float64)
        returns = np.asarray(run.returns, np.float64)
        cut_off = int(env.at_limit(run.lengths, run.truncated).sum())
        counted = env.cut_off(cut_off, len(returns))
        notes = tuple(note for note in run.notes if note not in counted)
        return Trial(run.seed, seconds, returns, cut_off, greedy, never_ends, table, scores, notes)


def _learned(run: Run) -> str:
    """A digest of what a run learned. A change can show there before it alters any action."""
    state = hashlib.sha256()
    arrays = run.network.actor.weights if run.network else [run.q]
    for array in encode(run.learned)[1] if arrays[0] is None else arrays:
        # NaN has several bit patterns.
        state.update(np.nan_to_num(np.asarray(array)).tobytes())
    return state.hexdigest()[:16]


def greedy_return(env: Environment, run: Run, poll: Callable[[], None]) -> tuple[float, bool]:
    """The greedy policy's mean return on fresh episodes, and whether it is stuck.

    Lasting until the time limit is the aim on a cart-pole. It counts as stuck only where it pays no
    more than the recent training episodes that ended.
    """
    test = play(env, run.network if env.vector else run, TEST_EPISODES, run.seed, lambda _: poll())
    ended = run.returns[~run.truncated][-100:]
    return test.mean, bool(test.truncated.all() and len(ended) and test.mean <= ended.mean())
