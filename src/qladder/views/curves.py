"""Learning curves."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from qladder.model.arrays import Bools, Floats, Ints
from qladder.results.run import Run, Scores
from qladder.results.statistics import mean_and_margin
from qladder.results.study import Study
from qladder.runtime.display import marked
from qladder.runtime.errors import Error, check_count, check_number, listing
from qladder.views.measures import LACKING, Measure, check_measure, label, optimum_of, predicts
from qladder.views.style import Entry, Look, axes, chart, legend, lettered, looks, optimum_line

MOST_POINTS = 1000


class Curve(NamedTuple):
    """A `table` of seeds by the points `at`. `whole` marks the points that every seed reached."""

    at: Ints
    table: Floats
    whole: Bools


class Record(NamedTuple):
    """What a run, or one algorithm of a study, recorded. Each array has a row for each seed."""

    returns: Floats
    scores: Scores | None
    failed: Bools
    predicts: bool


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
    records = _records(study, only)
    if measure == "training":
        lines, unit = _training(study, records, smooth)
    else:
        lines = _checkpoints(study, records, measure)
        unit = "steps" if _in_steps(study) else "episodes"
    since = check_number("skip", skip, 0, 1) * max(line.at[-1] for line in lines.values())
    lines = {
        name: Curve(at[at >= since], table[:, at >= since], whole[at >= since])
        for name, (at, table, whole) in lines.items()
        if np.isfinite(table[:, at >= since]).any()
    }
    ax = axes(ax)
    key: list[Entry] = []
    for name, look in zip(records, looks(), strict=False):
        failed = records[name].failed
        remark = f" ({failed.sum():,} of {len(failed):,} failed)" if failed.any() else ""
        if name in lines:
            key.append((_draw(ax, lines[name], look), name + remark))
        else:
            key.append((Line2D([], [], ls=""), f"{name}: nothing to draw{remark}"))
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


def _draw(ax: Axes, curve: Curve, look: Look) -> Line2D:
    at, table, whole = curve
    if np.isfinite(table).all():
        mean, margin = mean_and_margin(table)
    else:
        mean, margin = np.array([mean_and_margin(x[np.isfinite(x)]) for x in table.T]).T
    plot = partial(ax.plot, marker="o", ms=3.5) if len(at) <= 25 else partial(ax.plot)
    (line,) = plot(at, np.where(whole, mean, np.nan), **look)
    if not whole.all():
        plot(at, mean, alpha=0.45, lw=1, **look)
    ax.fill_between(at, mean - margin, mean + margin, color=look["color"], alpha=0.2, lw=0)
    return line


def _training(
    study: Study | Run, records: dict[str, Record], smooth: int | None
) -> tuple[dict[str, Curve], str]:
    """The curves of the returns while training, and the title of their x axis."""
    counts = {name: np.count_nonzero(~np.isnan(r.returns), axis=1) for name, r in records.items()}
    finished = np.concatenate([count[count > 0] for count in counts.values()])
    if not len(finished):
        failed = all(record.failed.all() for record in _records(study, None).values())
        why = "Every run failed: study.failures says why." if failed else LACKING["training"]
        raise Error(f"There is no curve. {why}")
    usual = max(1, int(np.median(finished)) // 50)
    width = usual if smooth is None else check_count("smooth", smooth)
    lines, unit = {}, "episode"
    for name, count in counts.items():
        if count.any():
            shown = np.unique(np.linspace(1, count.max(), MOST_POINTS).round().astype(int))
            rows = (row[:n] for row, n in zip(records[name].returns, count, strict=True) if n)
            table = np.array([_moving_average(row, width, shown) for row in rows])
            whole = shown <= count[count > 0].min()
            if isinstance(study, Run) and _in_steps(study):
                shown, unit = np.cumsum(study.lengths)[shown - 1], "steps"
            lines[name] = Curve(shown, table, whole)
    return lines, unit + (f" (averaged over {width:,} episodes)" if width > 1 else "")


def _moving_average(returns: Floats, width: int, at: Ints) -> Floats:
    """The mean of the `width` returns up to each episode in `at`, or of as many as there are."""
    sums, until = np.append(0, np.cumsum(returns)), np.minimum(at, len(returns))
    since = np.maximum(0, until - width)
    return np.asarray((sums[until] - sums[since]) / (until - since))


def _checkpoints(
    study: Study | Run, records: dict[str, Record], measure: Measure
) -> dict[str, Curve]:
    """The curves of the exact scores or, for a run without those, of its test episodes."""
    lines, wanted = {}, measure == "error"
    for name, (_, scores, failed, predicted) in records.items():
        if scores is not None and len(scores.at) and not failed.all() and predicted == wanted:
            table = np.atleast_2d(scores.gap if predicted else scores.value)[~failed]
            lines[name] = Curve(scores.at, table, np.asarray(np.isfinite(table).all(axis=0)))
    tests = study.evaluations if isinstance(study, Run) else None
    if not lines and not wanted and tests is not None and len(tests.at):
        lines[next(iter(records))] = Curve(tests.at, tests.returns.T, np.ones(len(tests.at), bool))
    if not lines:
        remedy = "scores=20 for prediction" if wanted else "scores=20, or to train evaluations=20"
        raise Error(f"There are no checkpoints for a curve of the {measure} kind. Pass {remedy}.")
    return lines


def _records(study: Study | Run, only: Iterable[str] | None) -> dict[str, Record]:
    """The records of the algorithms to draw, by name."""
    if isinstance(study, Run):
        run = Record(study.returns[None], study.scores, np.zeros(1, bool), study.target is not None)
        found = {study.algorithm.title: run}
    else:
        failed = study.failed
        found = {
            n: Record(study.returns[n], study.scores.get(n), failed[n], predicts(study, n))
            for n in study.algorithms
        }
    chosen = [only] if isinstance(only, str) else list(found if only is None else only)
    if not chosen or not all(isinstance(name, str) and name in found for name in chosen):
        raise Error(f"only is {chosen!r}. Choose from {listing(found)}.")
    return {name: found[name] for name in chosen}


def _in_steps(study: Study | Run) -> bool:
    return study.steps is not None if isinstance(study, Study) else not study.budget.by_episodes


def _optimum(study: Study | Run, measure: Measure) -> float | None:
    if isinstance(study, Study):
        return optimum_of(study, measure)
    comparable = study.target is None and (measure != "training" or study.discount == 1)
    if study.scores is None or not comparable:
        return None
    value, gap = study.scores.value, study.scores.gap
    known = np.flatnonzero(np.isfinite(value) & np.isfinite(gap))
    return value[known[-1]] + gap[known[-1]] * (-1 if study.minimize else 1) if len(known) else None
