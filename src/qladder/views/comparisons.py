"""Pictures of how a study's runs ended: side by side, and against a setting."""

from collections.abc import Iterable, Mapping
from itertools import cycle
from typing import TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from qladder.results.solution import Evaluation, earned, within_limit
from qladder.results.study import Study, varied_settings
from qladder.results.tables import worth
from qladder.runtime.errors import Error, listing, suggest
from qladder.views.measures import LACKING, Measure, Standing, label, optimum_of, standings
from qladder.views.scales import Scale, scale_of
from qladder.views.style import (
    COLOURS,
    MARKERS,
    Entry,
    axes,
    chart,
    legend,
    lettered,
    literal,
    looks,
    optimum_line,
)

Value = TypeVar("Value")  # of a setting
MOST_DOTS = 200


def seeds(study: Study, *, measure: Measure = "greedy", ax: Axes | None = None) -> Axes:
    """How each algorithm ended: a dot for each seed, and their mean with its 95% interval.

    Args:
        measure: The worth of the final "greedy" policy, where it ends; the return of the last 100
            "training" episodes; or the "error" of predicted values.
    """
    found, ax, names = _standings(study, measure), axes(ax), []
    for row, (name, look) in enumerate(zip(study.algorithms, looks(), strict=False)):
        count = len(found[name].sample) if name in found else 0
        part = f"\n{count:,} of {len(study.seeds):,} seeds" if count < len(study.seeds) else ""
        names.append(literal(name, 36) + part)
        if count:
            # Evenly through the order, so the best and the worst are always among them.
            kept = np.unique(np.linspace(0, count - 1, MOST_DOTS).round().astype(int))
            sample, (mean, low, high) = np.sort(found[name].sample)[kept], found[name].mean
            spread = 0.4 * (np.arange(len(kept)) * 0.618 % 1)
            colour = look["color"] if len(study.algorithms) <= len(COLOURS) else COLOURS[0]
            ax.plot(sample, row - spread, "o", color=colour, ms=3.5, alpha=0.5, mew=0)
            ax.plot([low, high], [row + 0.15] * 2, color="black", lw=2)
            ax.plot(mean, row + 0.15, "D", color="black", ms=4.5)
    chart(ax, "", "")
    ax.set_xlabel(f"{label(measure, study.minimize)}\nseeds, and their mean with its 95% interval")
    ax.yaxis.grid(False)
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.5, -0.6)
    place = {"loc": "lower right", "bbox_to_anchor": (1, 1), "frameon": False, "borderpad": 0}
    legend(ax, optimum_line(ax.axvline, optimum_of(study, measure)), **place)
    return lettered(ax)


def sensitivity(
    study: Study | Mapping[Value, Evaluation],
    setting: str | None = None,
    *,
    measure: Measure = "greedy",
    ax: Axes | None = None,
) -> Axes:
    """The result against a setting, with 95% intervals across seeds.

    Args:
        study: One with a `Grid`, which gets a line for each choice of its other settings. Or a
            mapping from a setting's values to solutions, whose start values are drawn.
        setting: Its name. It may be left out if the grids varied just one.
        measure: As in `seeds`.
    """
    if isinstance(study, Mapping):
        return _of_solutions(study, setting or "setting", ax)
    found = {n: (*one.mean, len(one.sample)) for n, one in _standings(study, measure).items()}
    setting = _chosen_setting(study, setting)
    lines: dict[str, list[str]] = {}  # the algorithms on each line
    for name, (family, varied) in study.grids.items():
        if setting in varied:
            rest = [f"{key}={_short(value)}" for key, value in varied.items() if key != setting]
            lines.setdefault(", ".join([family, *rest]), []).append(name)
    values = {name: study.grids[name][1][setting] for names in lines.values() for name in names}
    x, ax = _scale(setting, values.values()), axes(ax)
    place = dict(zip(values, x.at, strict=True))
    key: list[Entry] = []
    for (title, names), look, marker in zip(lines.items(), looks(), cycle(MARKERS), strict=False):
        points = np.array([(place[name], *found.get(name, [np.nan] * 4)) for name in names])
        at, mean, low, high, count = points[np.argsort(points[:, 0])].T
        key.append((ax.plot(at, mean, marker=marker, ms=5, **look)[0], title))
        if (part := count < len(study.seeds)).any():
            ax.plot(at[part], mean[part], marker, ms=5, c=look["color"], mfc="white", zorder=3)
        ax.vlines(at, low, high, color=look["color"], lw=1.2)
    if len(ax.lines) > len(lines):
        hollow = Line2D([], [], ls="", marker="o", ms=5, color="0.3", mfc="white")
        key.append((hollow, "hollow: some seeds left out"))
    legend(ax, key + optimum_line(ax.axhline, optimum_of(study, measure)))
    return _finish(ax, x, label(measure, study.minimize))


def _chosen_setting(study: Study, setting: str | None) -> str:
    settings = varied_settings(study)
    if not settings:
        raise Error("This study varied no setting. Give compare a Grid in place of an algorithm.")
    if setting in settings or (setting is None and len(settings) == 1):
        return setting or settings[0]
    hint = suggest(setting, settings) if setting else ""
    raise Error(f"setting is {setting!r}. Choose from {listing(settings)}.{hint}")


def _of_solutions(results: Mapping[Value, Evaluation], setting: str, ax: Axes | None) -> Axes:
    if not results or not all(isinstance(result, Evaluation) for result in results.values()):
        raise Error("Give a study, or solutions by a setting's value: {0.9: solve(...), ...}.")
    x, ax = _scale(setting, results), axes(ax)
    order, values = np.argsort(x.at), np.array([earned(result) for result in results.values()])
    ax.plot(x.at[order], values[order], "o-", color=COLOURS[0], ms=5)
    limited = " within the time limit" * any(map(within_limit, results.values()))
    return _finish(ax, x, f"start {worth(next(iter(results.values())).mdp.minimize)}{limited}")


def _short(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _scale(setting: str, values: Iterable[object]) -> Scale:
    """The places of a setting's values. Most become text, since a list cannot be a name."""
    return scale_of(setting, [v if isinstance(v, float | np.floating) else str(v) for v in values])


def _finish(ax: Axes, x: Scale, y: str) -> Axes:
    """Label the axes, and make the setting's logarithmic if that spaces its values more evenly."""
    chart(ax, x.title, y)
    x.mark(ax.xaxis)
    levels = np.unique(x.at)
    if not x.labels and levels[0] > 0 and len(levels) > 2:
        gaps, ratios = np.diff(levels), np.diff(np.log(levels))
        if ratios.min() / ratios.sum() > 1.5 * gaps.min() / gaps.sum():
            ax.set_xscale("log")
            if len(levels) <= 8:
                ax.set_xticks(levels, [f"{level:.3g}" for level in levels])
                ax.minorticks_off()
    return lettered(ax)


def _standings(study: Study, measure: Measure) -> dict[str, Standing]:
    if not isinstance(study, Study):
        raise Error(f"This picture takes a study, not a {type(study).__name__}. Use compare.")
    if found := standings(study, measure):
        return {one.name: one for one in found}
    raise Error(f"There is nothing to draw. {LACKING[measure]}")
