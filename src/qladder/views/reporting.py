"""`report`: what the page for a solution, an evaluation, a run or a study holds."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from qladder.problems.resolve import Problem
from qladder.results.run import Run, run_tables
from qladder.results.solution import Evaluation, Solution, solution_table, values_table
from qladder.results.study import Study, study_key, study_tables, varied_settings
from qladder.runtime.display import Table, counted, share
from qladder.runtime.errors import Error
from qladder.runtime.files import PathLike, page_destination
from qladder.runtime.versions import versions
from qladder.views import findings
from qladder.views.comparisons import seeds, sensitivity
from qladder.views.curves import curves
from qladder.views.maps import legible_map
from qladder.views.measures import MEASURES, Measure, label, predicts, ranked, wins_of
from qladder.views.page import Chapter, Picture, picture, write_page
from qladder.views.policies import aspect_of, draw, timetable
from qladder.views.solvers import convergence, has_trail
from qladder.views.subject import Subject, of_policy, of_values

# These bound the size of a page.
MOST_ROWS, MOST_CURVES, MOST_COMPARED = 500, 6, 30


def report(
    result: Evaluation | Run | Study,
    path: PathLike,
    *,
    title: str | None = None,
    problem: Problem | None = None,
    overwrite: bool = False,
) -> Path:
    """Write one self-contained HTML page: the finding, tables, pictures, and how to repeat it.

    Args:
        result: A solution, an evaluation, a run or a study.
        path: A name that ends in .html.
        problem: For a tabular run, its model, so that a grid or a board is drawn as one.
        overwrite: Replace any file. By default, only an earlier report of qladder's is replaced.

    Returns:
        The path of the page.
    """
    written = page_destination(path)
    if problem is not None and not isinstance(result, Run):
        raise Error("Only a run's report takes problem=. Leave it out.")
    if isinstance(result, Evaluation):
        chapter = _values_chapter(result)
    elif isinstance(result, Run):
        chapter = run_chapter(result)._replace(pictures=_run_pictures(result, problem))
    elif isinstance(result, Study):
        chapter = study_chapter(result)._replace(pictures=_study_pictures(result))
    else:
        raise Error(
            f"There is no report of a {type(result).__name__}. Pass what solve, evaluate, train or "
            "compare returns."
        )
    title = title or chapter.title
    write_page(written, title, [chapter._replace(title=title)], overwrite)
    return written


def _values_chapter(result: Evaluation) -> Chapter:
    mdp, horizon = result.mdp, result.criterion.horizon
    settings: dict[str, object] = {"model": repr(mdp)[1:-1], "criterion": result.criterion}
    if isinstance(result, Solution):
        title, table = "The best policy", solution_table(result, MOST_ROWS)
        pictures = _state_pictures(of_policy(result, None), " at the first step" if horizon else "")
        if horizon:
            pictures.append(picture("The action at each step.", partial(timetable, result)))
        if has_trail(result):
            pictures.append(picture("How the error fell.", partial(convergence, result)))
        work = f"{counted(result.iterations, 'improvement')}, {counted(result.sweeps, 'sweep')}"
        settings |= {"method": result.method, "work": work}
    else:
        title, table = "The worth of a policy", values_table(result, MOST_ROWS)
        pictures = _state_pictures(of_values(result, None))
    settings |= {"error bound": f"{result.error_bound:.2e}", "versions": installed()}
    table = table._replace(caption=f"With all {counted(horizon, 'step')} to go" if horizon else "")
    return Chapter(title, findings.of_values(result), [table], pictures, settings, result.notes)


def _state_pictures(subject: Subject, when: str = "") -> list[Picture]:
    """Pictures of the policy and the values: together on a map, and else apart."""
    if not subject.shown.any():
        return []
    views = {f"Each state's {subject.label}{when}.": replace(subject, actions=None)}
    if subject.actions is not None and legible_map(subject.mdp):
        views = {f"Each state's action and {subject.label}{when}.": subject}
    elif subject.actions is not None:
        views = {f"Each state's action{when}.": subject} | views
    aspect = aspect_of(subject.mdp)
    return [picture(text, partial(draw, view), aspect) for text, view in views.items()]


def run_chapter(run: Run) -> Chapter:
    """A run's chapter, without pictures."""
    settings = {
        "problem": run.problem,
        "algorithm": repr(run.algorithm),
        "budget": run.budget,
        "steps taken": f"{run.steps:,}",
        "discount": run.discount,
        "time limit": None if run.model else counted(run.time_limit, "step"),
        "seed": run.seed,
        "versions": installed(),
    }
    title, tables = f"{run.algorithm.title} on {run.problem}", run_tables(run, MOST_ROWS)
    title = title[0].upper() + title[1:]
    return Chapter(title, findings.of_run(run), tables, [], settings, run.notes)


def _run_pictures(run: Run, problem: Problem | None) -> list[Picture]:
    pictures = []
    if len(run.returns):
        pictures += _curves("Training, exploration included.", partial(curves, run))
    if any(kept is not None and len(kept.at) for kept in (run.scores, run.evaluations)):
        measure: Measure = "greedy" if run.target is None else "error"
        caption = "The greedy policy" if run.target is None else "The error"
        drawing = partial(curves, run, measure=measure)
        pictures.append(picture(f"{caption}, at checkpoints.", drawing))
    if run.spaces is not None:
        subject = of_policy if run.target is None else of_values
        pictures += _state_pictures(subject(run if problem is None else problem, run))
    return pictures


def study_chapter(study: Study) -> Chapter:
    """A study's chapter, without pictures."""
    tables = study_tables(study, MOST_ROWS, wide=True)
    tables += [table for table in (_head_to_head(study), _failures(study)) if table.rows]
    algorithms = list(study.algorithms.items())[:MOST_ROWS]
    settings = {
        "problem": study.problem,
        "budget": counted(study.steps or study.episodes or 0, "step" if study.steps else "episode"),
        "discount": study.discount,
        "time limit": study.max_episode_steps and counted(study.max_episode_steps, "step"),
        "seeds": _seeds(study.seeds),
        **{f"algorithm {name}": repr(algorithm) for name, algorithm in algorithms},
        "versions": installed(study.versions),
    }
    title, finding = f"A study of {study.problem}", findings.of_study(study)
    return Chapter(title, finding, tables, [], settings, study.notes, study_key(tables))


def _study_pictures(study: Study) -> list[Picture]:
    pictures = []
    for measure in MEASURES:
        order, what = [one.name for one in ranked(study, measure)], label(measure, study.minimize)
        if not order:
            continue
        few = len(study.algorithms) <= MOST_CURVES
        only, which = (None, "") if few else (order[:MOST_CURVES], ", for the best means")
        predicting = [predicts(study, name) for name in order if name in study.scores]
        if measure == "training" or (measure == "error") in predicting:
            drawing = partial(curves, study, measure=measure, only=only)
            band = ", with 95% bands" if len(study.seeds) > 1 else ""
            pictures += _curves(f"The mean {what}{which}{band}.", drawing)
        if len(study.algorithms) <= MOST_COMPARED:
            drawing = partial(seeds, study, measure=measure)
            aspect = 0.3 + 0.08 * len(study.algorithms)
            pictures.append(picture(f"The {what}, at the end.", drawing, aspect))
        for setting in varied_settings(study)[:4] if len(study.algorithms) <= 100 else ():
            drawing = partial(sensitivity, study, setting=setting, measure=measure)
            pictures.append(picture(f"The {what} against {setting}, with 95% intervals.", drawing))
    return pictures


def _curves(caption: str, drawing: Callable[..., Axes]) -> list[Picture]:
    """A picture of curves, and a close-up too if a poor start flattens all that follows."""
    whole = picture(caption, drawing)
    close = picture("The same, after its first tenth.", partial(drawing, skip=0.1))
    far, near = (np.ptp(drawn.figure.axes[0].get_ylim()) for drawn in (whole, close))
    return [whole, close] if far > 3 * near else [whole]


def _head_to_head(study: Study) -> Table:
    """The best mean by each measure, against each of the others."""
    rows = []
    for measure in MEASURES:
        for best in ranked(study, measure)[:1]:
            own = wins_of(study, best.name, measure).head(MOST_COMPARED)
            for name, other, _, chance, low, high in own.iter_rows():
                rows.append([measure, name, other, share(chance), f"{share(low)} to {share(high)}"])
    titles = ["measure", "a run of", "beats one of", "chance", "95% interval"]
    return Table(titles, rows, 3, "Head to head: a seed that failed or never ends loses")


def _failures(study: Study) -> Table:
    """Each algorithm's first failure, and how many of its seeds failed."""
    rows = []
    for name, failed in study.failed.items():
        if failed.any():
            first, count = int(np.argmax(failed)), f"{failed.sum():,}"
            rows.append([name, study.failures[name][first], study.seeds[first], count])
    titles = ["algorithm", "first failure", "its seed", "seeds that failed"]
    return Table(titles, rows[:MOST_ROWS], 2, "Failures")


def _seeds(given: Sequence[int]) -> str:
    if len(given) > 2 and list(given) == list(range(given[0], given[0] + len(given))):
        return f"{given[0]} to {given[-1]}"
    return ", ".join(map(str, given))


def installed(recorded: Mapping[str, str] | None = None) -> str:
    """The versions that a result recorded, or else those here."""
    return ", ".join(" ".join(item) for item in (recorded or versions()).items())
