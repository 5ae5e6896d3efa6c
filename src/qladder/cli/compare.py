"""The `compare` command."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import Parameter

import qladder as ql
from qladder.cli import output as results
from qladder.cli.algorithms import algorithms, files_named
from qladder.cli.options import Flag, OutputOptions, Repeated, TrainingOptions, assignments, listed
from qladder.cli.problems import ProblemOptions
from qladder.runtime.display import say
from qladder.runtime.errors import Error

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from qladder.learning.algorithm import Algorithm


@Parameter(name="*", group="Study")
@dataclass(frozen=True, kw_only=True)
class StudyOptions:
    """What to run, and where.

    Args:
        seeds: How many.
        grid: NAME=A,B,C: try each value, in the algorithms that have that setting. Repeat it to
            try every combination.
        workers: The most runs to do at once. By default, one for each core.
        scheduler: The address of a Dask scheduler, whose workers will do the runs.
        folder: Store finished runs here. Those already there are checked, and then used.
        unchanged: Your word that the environment and your code are those of the stored runs.
    """

    seeds: int = 10
    grid: Repeated = field(default_factory=list)
    workers: int | None = None
    scheduler: str | None = None
    folder: Path | None = None
    unchanged: Flag = False


def compare(
    source: str,
    /,
    *algorithm: str,
    plan: StudyOptions = StudyOptions(),
    training: TrainingOptions = TrainingOptions(),
    problem: ProblemOptions = ProblemOptions(),
    output: OutputOptions = OutputOptions(),
    **settings: str,
) -> None:
    """Train several algorithms over many seeds, and set them side by side.

    ```
    qladder compare cliff sarsa q-learning --episodes 500 --epsilon 0.1 --seeds 1000
    qladder compare Taxi-v4 sarsa sarsa:lam=0.8 --steps 100000
    qladder compare cliff sarsa --episodes 500 --grid step-size=0.1,0.5 --grid epsilon=0.05,0.1
    qladder compare Taxi-v4 sarsa q-learning --folder taxi --scheduler tcp://127.0.0.1:8786
    ```

    Args:
        source: A built-in problem, a Gymnasium id, `module:function` or a model's file.
        algorithm: Those in `qladder list`, each with any settings of its own after a colon.
        settings: Settings for all the algorithms that have them, as in `train`.
    """
    from qladder.views.terminal import show_study

    if not algorithm:
        raise Error("Name the algorithms to compare, such as: sarsa q-learning. See qladder list.")
    if plan.folder is not None and not plan.folder.exists():  # other outputs may go inside it
        plan.folder.mkdir(parents=True)
    output.check("study", *problem.inputs(source), *files_named([*algorithm, *plan.grid], settings))
    made = problem.problem(source, time_limit=training.max_episode_steps)
    if isinstance(made, ql.Log):
        raise Error(f"{source} is a log, where all learners tend to one answer. Use train.")
    named = _named(list(algorithm), settings, plan.grid, partial(problem.policy, problem=made))
    problem.check_titles()
    scored = isinstance(made, ql.MDP) and any(
        not (a.algorithm if isinstance(a, ql.Grid) else a).learns_policy for a in named.values()
    )
    with _executor(plan.scheduler) as executor:
        study = ql.compare(
            made,
            named,
            seeds=plan.seeds,
            scores=int(scored),
            workers=plan.workers,
            executor=executor,
            folder=plan.folder,
            unchanged=plan.unchanged,
            **training.given(*named.values()),
        )
    about = {"discount": study.discount, "optimum": study.optimum}
    results.deliver(
        output,
        study,
        frame=study.summary,
        record=lambda: (
            about | {"summary": study.summary().to_dicts(), "wins": study.wins().to_dicts()}
        ),
        show=lambda: show_study(study),
    )


def _named(
    specs: list[str], flags: dict[str, str], grid: list[str], policy: Callable[[str], object]
) -> dict[str, Algorithm | ql.Grid]:
    """The algorithms by name. A setting after one's colon wins over the grid and over a flag."""
    if len(set(specs)) < len(specs):
        raise Error("An algorithm is named twice. Name each once, or give one other settings.")
    axes = assignments(grid)
    if len(axes) < len(grid) or axes.keys() & {key.replace("-", "_") for key in flags}:
        raise Error("A setting of the grid is given twice. List all its values in one --grid.")
    bases = algorithms(specs, flags, policy)
    varied: list[dict[str, list[object]]] = [{} for _ in specs]
    for key, texts in axes.items():
        for text in listed(texts) or [""]:
            made = algorithms(specs, flags | {key: text.strip()}, policy)
            for spec, one, values in zip(specs, made, varied, strict=True):
                if hasattr(one, key) and not re.search(f"[:,] *{key} *=", spec.replace("-", "_")):
                    values.setdefault(key, []).append(getattr(one, key))
    return {
        spec: ql.Grid(base, **values) if values else base
        for spec, base, values in zip(specs, bases, varied, strict=True)
    }


@contextmanager
def _executor(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    if find_spec("distributed") is None:
        raise Error("--scheduler needs Dask. Install qladder with [dask] after its path.")
    from qladder.studies.cluster import connect

    with connect(address) as client:
        if not client.nthreads():
            say(f"Waiting for a worker. Start one with: dask worker {address}", stderr=True)
        yield client.get_executor()
