"""Learning curves."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from qladder.model.arrays import Bools, Floats, Ints
from qladder.results.run import Run
from qladder.results.statistics import mean_and_margin
from qladder.results.study import Study
from qladder.runtime.display import marked
from qladder.runtime.errors import Error, check_count, check_number, listing
from qladder.views.measures import LACKING, Measure, check_measure, label, optimum_of, predicts
from qladder.views.style import axes, chart, legend, lettered, looks, optimum_line

MOST_POINTS = 1000


class Curve(NamedTuple):
    """`table` is seeds by the points `at`. `whole` marks those that every seed reached."""

    at: Ints
    table: Floats
    whole: Bools


def curves(
    study: Study | Run,
    *,
    measure: Measure = "training",
    smooth: int | None = None,
    skip: float = 0.0,
    only: Iterable[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Learning curves: the mean across seeds, with a 95% band. Nothing is clipped.

    Failed seeds are left out. Under a budget of steps, seeds finish different numbers of episodes.
    One that has stopped holds its last average, and from there the curve is faint.

    Args:
        measure: The returns while "training"; or, at the checkpoints of `scores=N`, the worth of
            the "greedy" policy or the "error" of predicted values. A run's `evaluations=N` give
            a greedy curve too, whose band is across its test episodes.
        smooth: The width of the moving average, in episodes. By default a fiftieth of the run.
        skip: The share of the run to leave out at the start, for a close-up of the rest.
        only: The names of the algorithms to draw.
    """
    if not isinstance(study, Study | Run):
        raise Error(f"curves takes a study or a run, not a {type(study).__name__}.")
    check_measure(measure)
    names = _chosen(study, only)
    if measure == "training":
        lines, unit = _training(study, names, smooth)
    else:
        lines, unit = (
            _checkpoints(study, names, measure),
            "steps" if _in_steps(study) else "episodes",
        )
    since = check_number("skip", skip, 0, 1) * max(line.at[-1] for line in lines.values())
    lines = {
        name: Curve(at[at >= since], table[:, at >= since], whole[at >= since])
        for name, (at, table, whole) in lines.items()
        if np.isfinite(table[:, at >= since]).any()
    }
    ax, key = axes(ax), []
    for name, look in zip(names, looks(), strict=False):
        if name in lines:
            key.append((_draw(ax, lines[name], look), name + _remark(study, name)))
        else:
            key.append((Line2D([], [], ls=""), f"{name}: nothing to draw{_remark(study, name)}"))
    if not all(line.whole.all() for line in lines.values()):
        faint = "some seeds had stopped" if measure == "training" else "endless policies left out"
        key.append((Line2D([], [], color="0.75", lw=1), f"faint: {faint}"))
    key += optimum_line(ax.axhline, _optimum(study, measure))
    tested = measure == "greedy" and study.scores is None
    paid = "cost" if study.minimize else "return"
    what = f"{paid} of the greedy policy" if tested else label(measure, study.minimize)
    chart(ax, unit, marked(what, study.notes))
    if ax.get_xlim()[1] >= 10_000:
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    legend(ax, key)
    return lettered(ax)


def _draw(ax: Axes, curve: Curve, look: dict[str, Any]) -> Line2D:
    at, table, whole = curve
    if np.isfinite(table).all():
        mean, margin = mean_and_margin(table)
    else:
        mean, margin = np.array([mean_and_margin(x[np.isfinite(x)]) for x in table.T]).T
    dots: dict[str, Any] = {"marker": "o", "ms": 3.5} if len(at) <= 25 else {}
    (line,) = ax.plot(at, np.where(whole, mean, np.nan), **look, **dots)
    if not whole.all():
        ax.plot(at, mean, alpha=0.45, lw=1, **look, **dots)
    ax.fill_between(at, mean - margin, mean + margin, color=look["color"], alpha=0.2, lw=0)
    return line


def _training(
    study: Study | Run, names: list[str], smooth: int | None
) -> tuple[dict[str, Curve], str]:
    tables = study.returns if isinstance(study, Study) else {names[0]: study.returns[None]}
    counts = {name: np.count_nonzero(~np.isnan(tables[name]), axis=1) for name in names}
    finished = np.concatenate([count[count > 0] for count in counts.values()])
    if not len(finished):
        raise Error(f"There is no curve. {_all_failed(study) or LACKING['training']}")
    width = (
        max(1, int(np.median(finished)) // 50) if smooth is None else check_count("smooth", smooth)
    )
    lines, unit = {}, "episode"
    for name, count in counts.items():
        if count.any():
            shown = np.unique(np.linspace(1, count.max(), MOST_POINTS).round().astype(int))
            rows = (row[:n] for row, n in zip(tables[name], count, strict=True) if n)
            table = np.array([_moving_average(row, width, shown) for row in rows])
            whole = shown <= count[count > 0].min()
            if isinstance(study, Run) and _in_steps(study):
                shown, unit = np.cumsum(study.lengths)[shown - 1], "steps"
            lines[name] = Curve(shown, table, whole)
    return lines, unit + (f" (averaged over {width:,} episodes)" if width > 1 else "")


def _moving_average(returns: Floats, width: int, at: Ints) -> Floats:
    """Over the episodes up to each of `at`: at first fewer than `width`, and at most all."""
    sums, until = np.append(0, np.cumsum(returns)), np.minimum(at, len(returns))
    since = np.maximum(0, until - width)
    return np.asarray((sums[until] - sums[since]) / (until - since))


def _checkpoints(study: Study | Run, names: list[str], measure: Measure) -> dict[str, Curve]:
    lines, wanted = {}, measure == "error"
    for name in names:
        if isinstance(study, Study):
            scores, kept = study.scores.get(name), ~study.failed[name]
            predicted = predicts(study, name)
        else:
            scores, kept, predicted = study.scores, np.ones(1, bool), study.target is not None
        if scores is not None and len(scores.at) and kept.any() and predicted == wanted:
            table = np.atleast_2d(scores.gap if predicted else scores.value)[kept]
            lines[name] = Curve(scores.at, table, np.asarray(np.isfinite(table).all(axis=0)))
    tests = study.evaluations if isinstance(study, Run) else None
    if not lines and not wanted and tests is not None and len(tests.at):
        lines[names[0]] = Curve(tests.at, tests.returns.T, np.ones(len(tests.at), bool))
    if not lines:
        remedy = "scores=20 for prediction" if wanted else "scores=20, or to train evaluations=20"
        raise Error(f"There are no checkpoints for a curve of the {measure} kind. Pass {remedy}.")
    return lines


def _chosen(study: Study | Run, only: Iterable[str] | None) -> list[str]:
    names = list(study.algorithms) if isinstance(study, Study) else [study.algorithm.title]
    chosen = names if only is None else [only] if isinstance(only, str) else list(only)
    if not chosen or any(name not in names for name in chosen):
        raise Error(f"only is {chosen!r}. Choose from {listing(names)}.")
    return chosen


def _in_steps(study: Study | Run) -> bool:
    return study.steps is not None if isinstance(study, Study) else not study.budget.by_episodes


def _remark(study: Study | Run, name: str) -> str:
    if not isinstance(study, Study) or not study.failed[name].any():
        return ""
    return f" ({study.failed[name].sum():,} of {len(study.seeds):,} failed)"


def _all_failed(study: Study | Run) -> str:
    failed = isinstance(study, Study) and all(seeds.all() for seeds in study.failed.values())
    return "Every run failed: study.failures says why." if failed else ""


def _optimum(study: Study | Run, measure: Measure) -> float | None:
    if isinstance(study, Study):
        return optimum_of(study, measure)
    if study.scores is None or study.target is not None:
        return None
    if measure == "training" and study.discount < 1:
        return None
    value, gap = study.scores.value, study.scores.gap
    known = np.flatnonzero(np.isfinite(value) & np.isfinite(gap))
    return value[known[-1]] + gap[known[-1]] * (-1 if study.minimize else 1) if len(known) else None
