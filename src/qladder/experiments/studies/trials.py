"""One run of a study, wherever it is done, and what is kept of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from qladder.core.arrays import Floats, Ints
from qladder.core.errors import Error
from qladder.core.policy import Policy
from qladder.core.progress import Progress
from qladder.core.runs import Run
from qladder.core.versions import versions
from qladder.experiments.playing import play
from qladder.experiments.scoring import Scorer
from qladder.experiments.stage import Stage, staged
from qladder.experiments.studies.sourcing import Supply
from qladder.experiments.training import trainer_for

# On an environment, each final policy is tested on this many fresh episodes.
TEST_EPISODES = 10


class Abandoned(BaseException):
    """Raised through a run whose result is no longer wanted."""


class Trial(NamedTuple):
    """What a study keeps of a run: not its tables, which many seeds would make too large.

    Attributes:
        scores: The rows of a `Scores`.
        failure: Why the run failed, or "".
    """

    seed: int
    seconds: float
    returns: Floats = np.zeros(0)
    cut_off: int = 0
    greedy: float = np.nan
    never_ends: bool = False
    policy: Ints | None = None
    scores: Floats | None = None
    failure: str = ""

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
    """All that a study's runs depend on, but for their seeds."""

    supply: Supply
    algorithms: Mapping[str, Any]
    steps: int | None
    episodes: int | None
    discount: float | None
    max_episode_steps: int | None
    scores: int


class Runner:
    """Does a brief's runs, on any number of threads."""

    def __init__(self, brief: Brief) -> None:
        self.brief = brief
        self._trainers: dict[str, Any] = {}

    @contextmanager
    def stage(self) -> Iterator[Stage]:
        if self.brief.supply.compiled:
            yield self._shared
            return
        with staged(self.brief.supply.fresh(), self.brief.max_episode_steps) as stage:
            yield stage

    def trainer(self, stage: Stage, name: str) -> Any:
        if name in self._trainers:
            return self._trainers[name]
        brief = self.brief
        budget = brief.steps, brief.episodes, stage.discount(brief.discount), brief.scores
        trainer = trainer_for(stage, brief.algorithms[name], *budget)
        if brief.supply.compiled:
            self._trainers[name] = trainer
        return trainer

    @cached_property
    def scorer(self) -> Scorer | None:
        if not self.brief.supply.compiled or self._shared.mdp is None:
            return None
        return Scorer(self._shared.mdp, self._shared.discount(self.brief.discount))

    @cached_property
    def _shared(self) -> Stage:
        with staged(self.brief.supply.problem, self.brief.max_episode_steps) as stage:
            return stage

    def batch(self, name: str, seeds: Sequence[int], pulse: Callable[[], None]) -> Batch:
        """`pulse` is called many times a second, and may raise `Abandoned`."""
        began = perf_counter()
        trials = [self._trial(name, seed, pulse) for seed in seeds]
        return Batch(name, trials, perf_counter() - began, versions())

    def _trial(self, name: str, seed: int, pulse: Callable[[], None]) -> Trial:
        pulse()
        began = perf_counter()
        try:
            with self.stage() as stage:
                trainer = self.trainer(stage, name)
                began = perf_counter()
                run = trainer.run(seed, lambda _: pulse())
                return self._kept(stage, run, perf_counter() - began)
        except Exception as error:
            why = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
            return Trial(seed, perf_counter() - began, failure=why)

    def _kept(self, stage: Stage, run: Run, seconds: float) -> Trial:
        table, greedy, never_ends = None, np.nan, False
        if run.target is None:
            if isinstance(policy := run.policy, Policy):
                table = policy.table.astype(np.min_scalar_type(-len(policy.spaces.actions)))
            if self.scorer is not None and table is not None:
                greedy, never_ends = self.scorer.greedy(table)
            else:
                greedy, never_ends = _tested(stage, run)
        scores = None if run.scores is None else np.array(run.scores, np.float64)
        returns, cut_off = np.asarray(run.returns, np.float64), int(run.truncated.sum())
        return Trial(run.seed, seconds, returns, cut_off, greedy, never_ends, table, scores)


def _tested(stage: Stage, run: Run) -> tuple[float, bool]:
    """The mean return of fresh episodes, and whether the policy is stuck.

    Lasting until the time limit is the aim on a cart-pole. It counts as stuck only where it pays no
    more than the recent training episodes that ended.
    """
    test = play(stage, run.policy, TEST_EPISODES, run.seed, Progress("", show=False))
    ended = run.returns[~run.truncated][-100:]
    return test.mean, bool(test.truncated.all() and len(ended) and test.mean <= ended.mean())
