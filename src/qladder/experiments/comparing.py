"""`compare`: several algorithms, many seeds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import count
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from qladder.core.arrays import Floats, Ints
from qladder.core.errors import Error, check_count, check_size
from qladder.core.progress import Progress
from qladder.core.runs import Run, Scores
from qladder.core.study import Study
from qladder.core.threads import spread
from qladder.core.versions import versions
from qladder.experiments.playing import play
from qladder.experiments.scoring import Scorer
from qladder.experiments.stage import Stage, staged
from qladder.experiments.trainer import Trainer
from qladder.experiments.training import trainer_for
from qladder.tabular.algorithms import Tabular

# On an environment, each final policy is tested on this many fresh episodes.
TEST_EPISODES = 10


class _Kept(NamedTuple):
    """What a study keeps of a run: not its tables, which many seeds would make too large."""

    returns: Floats
    cut_off: int
    policy: Ints | None
    greedy: float
    never_ends: bool
    scores: Scores | None
    seconds: float = 0.0


def compare(
    problem: Any,
    algorithms: Mapping[str, Tabular],
    *,
    steps: int | None = None,
    episodes: int | None = None,
    seeds: int | Iterable[int] = 10,
    discount: float | None = None,
    max_episode_steps: int | None = None,
    scores: int = 0,
    workers: int | None = None,
    progress: bool | None = None,
) -> Study:
    """Train each algorithm with each seed. Every run is just what `train` gives for that seed.

    Args:
        algorithms: `{name: algorithm}`.
        seeds: How many, counting from 0, or the seeds themselves.
        workers: The most cores to use on a model; all by default. An environment uses one.

    The other arguments are those of `train`.
    """
    if not isinstance(algorithms, Mapping) or not algorithms:
        raise Error("Give the algorithms by name: {'sarsa': Sarsa(), 'q': QLearning()}.")
    given: Any = seeds if isinstance(seeds, Iterable) else range(check_count("seeds", seeds))
    given = given if isinstance(given, range) else list(given)
    size = len(algorithms) * len(given) * (1000 + 16 * check_count("episodes", episodes or 0, 0))
    check_size("The study", size, "Use fewer seeds or episodes.")
    chosen = tuple(check_count("A seed", seed, 0) for seed in given)
    if not chosen or len(set(chosen)) < len(chosen):
        raise Error("The seeds must be distinct, or runs would count twice. Give at least one.")
    workers = None if workers is None else check_count("workers", workers)

    with staged(problem, max_episode_steps) as stage, Progress("Comparing", progress) as bar:
        discount = stage.discount(discount)
        trainers = {
            name: trainer_for(stage, algorithm, steps, episodes, discount, scores)
            for name, algorithm in algorithms.items()
        }
        jobs = [(trainer, seed) for trainer in trainers.values() for seed in chosen]
        scorer = None if stage.mdp is None else Scorer(stage.mdp, discount)
        started = count()

        def work(job: tuple[Trainer, int]) -> _Kept:
            number = next(started)

            def report(_: object) -> None:
                bar.update(number / len(jobs), lambda: f"run {number + 1:,} of {len(jobs):,}")

            began = perf_counter()
            run = job[0].run(job[1], report)
            seconds = perf_counter() - began
            return _keep(stage, run, scorer)._replace(seconds=seconds)

        results = iter(spread(work, jobs, 1 if scorer is None else workers))
        kept = {name: [next(results) for _ in chosen] for name in trainers}
        optimum = np.nan if scorer is None else scorer.optimum

    runs = [run for group in kept.values() for run in group]
    counts = sum(run.cut_off for run in runs), sum(len(run.returns) for run in runs)
    return Study(
        algorithms=dict(algorithms),
        problem=problem if isinstance(problem, str) else repr(stage.mdp or stage.env).strip("<>"),
        grids={},
        steps=steps,
        episodes=episodes,
        max_episode_steps=stage.time_limit,
        failures=dict.fromkeys(kept, ("",) * len(chosen)),
        seconds=_gathered(kept, "seconds"),
        versions=versions(),
        seeds=chosen,
        spaces=stage.spaces,
        discount=discount,
        minimize=stage.minimize,
        returns={name: _padded([run.returns for run in group]) for name, group in kept.items()},
        greedy=_gathered(kept, "greedy"),
        never_ends=_gathered(kept, "never_ends"),
        policies=_gathered(kept, "policy"),
        scores={
            name: Scores(table[0, 0].astype(np.int64), table[:, 1], table[:, 2])
            for name, table in _gathered(kept, "scores").items()
        },
        optimum=None if np.isnan(optimum) else optimum,
        notes=stage.cut_off(*counts)
        + tuple(dict.fromkeys(n for t in trainers.values() for n in t.notes)),
    )


def _keep(stage: Stage, run: Run, scorer: Scorer | None) -> _Kept:
    policy, greedy, never_ends = None, np.nan, False
    if run.target is None:
        policy = run.policy.table.astype(np.min_scalar_type(-len(stage.spaces.actions)))
        if scorer is not None:
            greedy, never_ends = scorer.greedy(policy)
        else:
            test = play(stage, run.policy, TEST_EPISODES, run.seed, Progress("", show=False))
            greedy, never_ends = test.mean, bool(test.truncated.all() and not run.truncated.all())
    return _Kept(run.returns, int(run.truncated.sum()), policy, greedy, never_ends, run.scores)


def _gathered(kept: Mapping[str, list[_Kept]], field: str) -> dict[str, Any]:
    """One field for each seed, for the algorithms that have it."""
    return {
        name: np.array([getattr(run, field) for run in group])
        for name, group in kept.items()
        if getattr(group[0], field) is not None
    }


def _padded(rows: list[Floats]) -> Floats:
    table = np.full((len(rows), max(map(len, rows))), np.nan)
    for line, row in zip(table, rows, strict=True):
        line[: len(row)] = row
    return table
