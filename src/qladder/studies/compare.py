"""`compare`: several algorithms, many seeds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qladder.environments.base import Environment
from qladder.learning.algorithm import Algorithm, discount_for
from qladder.model.policy import NO_ACTION
from qladder.problems.resolve import Problem
from qladder.results.run import Scores
from qladder.results.study import Study
from qladder.runtime.errors import Error, check_count, check_flag
from qladder.runtime.files import PathLike
from qladder.runtime.interrupts import noting_interrupts
from qladder.runtime.memory import check_size
from qladder.runtime.progress import Progress
from qladder.runtime.versions import versions
from qladder.studies.factory import factory_of
from qladder.studies.grids import Grid, GridPoints, expand
from qladder.studies.pools import as_executor, run_locally, run_on
from qladder.studies.scheduler import Scheduler
from qladder.studies.trials import Cancelled, Runner, StudySpec, Trial

if TYPE_CHECKING:
    from qladder.studies.folders import Folder

# With fewer seeds than this, a note says that the intervals are rough.
FEW_SEEDS = 10

# An array for each algorithm, with a row for each seed.
Arrays = dict[str, NDArray[Any]]


def compare(
    problem: Problem,
    algorithms: Mapping[str, Algorithm | Grid],
    *,
    steps: int | None = None,
    episodes: int | None = None,
    seeds: int | Iterable[int] = 10,
    discount: float | None = None,
    max_episode_steps: int | None = None,
    scores: int = 0,
    workers: int | None = None,
    executor: Executor | None = None,
    folder: PathLike | None = None,
    unchanged: bool = False,
    progress: bool | None = None,
) -> Study:
    """Train each algorithm with each seed. Every run is just what `train` gives for that seed.

    A run that fails is counted. A mistake that fails them all is raised. Ctrl-C raises
    `KeyboardInterrupt`, whose `study` has the seeds that every algorithm finished, or is None.

    Args:
        algorithms: `{name: algorithm}`. A `Grid` stands for several.
        seeds: How many, counting from 0, or the seeds themselves.
        workers: The most runs to do at once. By default, one for each core.
        executor: Where to do the runs, if not here: a pool, or a Dask client's `get_executor()`.
        folder: Where to store finished runs. Those already there are used, once repeating some of
            their work has shown that they are not stale.
        unchanged: Your word that the environment and your code are those of the stored runs, where
            that cannot be shown. No work is then repeated.

    The other arguments are those of `train`.
    """
    named, grids = expand(algorithms)
    steps = None if steps is None else check_count("steps", steps)
    episodes = None if episodes is None else check_count("episodes", episodes)
    chosen = _seeds(seeds, len(named) * (1000 + 16 * (episodes or 0)))
    workers = None if workers is None else check_count("workers", workers)
    executor = None if executor is None else as_executor(executor)
    factory, env = factory_of(problem, max_episode_steps)
    if executor is not None and (why := factory.uncopyable):
        raise Error(f"{why} For an executor, pass its id or a function that makes it.")
    discount = discount_for(env, discount, named.values())
    runner = Runner(StudySpec(factory, named, steps, episodes, discount, scores))
    for name in named:
        with runner.trainer(name):  # bad settings are refused here, before any run
            pass
    check_flag("unchanged", unchanged)
    store, scheduler = None, None
    try:
        if folder is not None:
            from qladder.studies.batch_files import rescored
            from qladder.studies.folders import Folder
            from qladder.studies.staleness import check_stored, uncompiled

            store = Folder(folder, runner.spec)
            runner = Runner(replace(runner.spec, algorithms=uncompiled(named), setup=store.setup))
        run = partial(_run, runner, executor, workers)
        if store is not None and not unchanged:
            check_stored(store, runner.spec, len(chosen), run, progress)
        stored = [] if store is None else [rescored(b, runner.scorer) for b in store.batches]
        on_record = None if store is None else store.add
        with Progress("Comparing", progress) as bar:
            scheduler = Scheduler(dict.fromkeys(named, chosen), stored, bar, on_record)
            pool_notes = run(scheduler, store)
        return _study(runner, env, named, grids, chosen, scheduler, pool_notes)
    except KeyboardInterrupt as interrupt:
        found = scheduler.trials.values() if scheduler else [{}]
        done = tuple(seed for seed in chosen if all(seed in runs for runs in found))
        vars(interrupt)["study"] = None
        if scheduler and done:
            note = f"This study was stopped after {len(done):,} of {len(chosen):,} seeds."
            vars(interrupt)["study"] = _study(runner, env, named, grids, done, scheduler, [note])
        raise


def _study(
    runner: Runner,
    env: Environment,
    algorithms: Mapping[str, Algorithm],
    grids: GridPoints,
    seeds: tuple[int, ...],
    scheduler: Scheduler,
    more_notes: Sequence[str],
) -> Study:
    runs = {name: [found[seed] for seed in seeds] for name, found in scheduler.trials.items()}
    every = [run for group in runs.values() for run in group]
    counts = sum(run.cut_off for run in every), sum(len(run.returns) for run in every)
    notes = dict.fromkeys(note for run in every for note in run.notes)
    optimum = np.nan if runner.scorer is None else runner.scorer.optimum
    # Going on for ever is no fault where the best policy does.
    should_end = runner.scorer is None or runner.scorer.best_ends
    return Study(
        problem=env.title,
        algorithms=algorithms,
        grids=grids,
        seeds=seeds,
        steps=runner.spec.steps,
        episodes=runner.spec.episodes,
        max_episode_steps=None if env.offline or env.vector else env.time_limit,
        spaces=env.spaces,
        discount=runner.spec.discount,
        minimize=env.minimize,
        returns=_tables(runs, "returns", np.nan),
        greedy=_columns(runs, "greedy"),
        never_ends={name: ends & should_end for name, ends in _columns(runs, "never_ends").items()},
        failures={name: tuple(run.failure for run in group) for name, group in runs.items()},
        seconds=_columns(runs, "seconds"),
        policies=_tables(runs, "policy", NO_ACTION),
        scores={
            name: Scores(np.nanmax(table[:, 0], axis=0).astype(np.int64), table[:, 1], table[:, 2])
            for name, table in _tables(runs, "scores", np.nan).items()
        },
        optimum=None if np.isnan(optimum) else optimum,
        versions=versions(),
        notes=(*_caveats(runs, scheduler), *env.cut_off(*counts), *notes, *more_notes),
    )


def _seeds(seeds: int | Iterable[int], bytes_each: int) -> tuple[int, ...]:
    given = seeds if isinstance(seeds, Iterable) else range(check_count("seeds", seeds))
    given = given if isinstance(given, range) else list(given)
    check_size("The study", len(given) * bytes_each, "Use fewer seeds or episodes.")
    chosen = tuple(check_count("A seed", seed, 0) for seed in given)
    if not chosen or len(set(chosen)) < len(chosen):
        raise Error("The seeds must be distinct, or runs would count twice. Give at least one.")
    return chosen


def _run(
    runner: Runner,
    executor: Executor | None,
    workers: int | None,
    scheduler: Scheduler,
    store: Folder | None = None,
) -> list[str]:
    """Do the missing runs, and return any notes. However that ends, finished runs are stored."""
    notes = []
    with noting_interrupts() as scheduler.interrupts:
        try:
            with suppress(Cancelled):
                if scheduler.missing and executor is not None:
                    run_on(executor, scheduler, runner, workers)
                elif scheduler.missing:
                    notes = run_locally(scheduler, runner, workers)
        finally:
            scheduler.stop()
            if store is not None:
                store.flush(scheduler.found_mistake)
    if scheduler.interrupts:
        raise KeyboardInterrupt
    scheduler.check()
    return notes


def _caveats(runs: Mapping[str, Sequence[Trial]], scheduler: Scheduler) -> Iterable[str]:
    for name, group in runs.items():
        if failed := [run for run in group if run.failure]:
            yield (
                f"{len(failed):,} of {len(group):,} runs of {name!r} failed, and are left out of "
                f"its means. Seed {failed[0].seed}: {failed[0].failure}"
            )
        idle = sum(not len(run.returns) for run in group) - len(failed)
        if 0 < idle < len(group) - len(failed):
            yield f"{idle:,} runs of {name!r} finished no episode, so they have no training return."
    if 1 < (seeds := min(map(len, runs.values()))) < FEW_SEEDS:
        yield f"With only {seeds} seeds, the intervals are rough."
    if scheduler.other_versions:
        others = ", ".join(sorted(scheduler.other_versions))
        yield f"Some runs were made with other versions, and may not repeat here: {others}."


def _columns(runs: Mapping[str, Sequence[Trial]], field: str) -> Arrays:
    return {name: np.array([getattr(run, field) for run in group]) for name, group in runs.items()}


def _tables(runs: Mapping[str, Sequence[Trial]], field: str, fill: float) -> Arrays:
    """A row for each seed, padded with `fill`, for the algorithms that have the field."""
    tables = {}
    for name, group in runs.items():
        rows = {i: row for i, run in enumerate(group) if (row := getattr(run, field)) is not None}
        if rows:
            longest = max(rows.values(), key=len)
            tables[name] = table = np.full((len(group), *longest.shape), fill, longest.dtype)
            for position, row in rows.items():
                table[position, : len(row)] = row
    return tables
