"""Drawing a policy or its values against one or two variables."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize, to_rgba
from matplotlib.patches import Patch

from qladder.model.arrays import Floats, Ints
from qladder.views.scales import MOST_TICKS, Scale, scale_of, variables
from qladder.views.style import BESIDE, COLOURS, SHADES, chart, colour_bar, legend, literal
from qladder.views.subject import DETAILED, Subject

# No picture has more pixels than this along a side, so it needs no more points.
PIXELS = 600
# A map with more cells than this along a side has no room for digits in them.
WRITTEN = 25


def draw_chart(ax: Axes, subject: Subject) -> None:
    """The actions, or the values if there are none."""
    states, names = np.flatnonzero(subject.shown), subject.spaces.states[:]
    scales = variables(names if len(states) == len(names) else [names[s] for s in states.tolist()])
    if subject.actions is None:
        assert subject.values is not None
        values = subject.values[states]
        if len(scales) == 1:
            _value_line(ax, scales[0], values, subject)
        else:
            image = _field(ax, scales[0], scales[1], values, "viridis", Normalize(*subject.limits))
            colour_bar(ax, image, subject.label)
        if endless := np.count_nonzero(~np.isfinite(values)):
            note = f"\nnot drawn: {endless:,} with no finite {subject.label}"
            ax.set_xlabel(ax.get_xlabel() + note)
        return
    tied, others = subject.ties(states)
    tied = np.searchsorted(states, tied)
    if len(scales) == 1:
        _dots(ax, scales[0], subject.action_names(), subject.actions[states], tied, others)
    else:
        x, y = scales
        draw_actions(ax, x, y, subject.action_names(), subject.actions[states], tied)


def _dots(ax: Axes, x: Scale, names: Any, actions: Ints, tied: Ints, others: Ints) -> None:
    used, index = np.unique(np.append(actions, others), return_inverse=True)
    y = scale_of("action", [names[a] for a in used.tolist()])
    heights = y.at[index]
    kept = _apart(x.at, heights[: len(actions)])
    size = 6 if len(actions) <= 30 else 3.5 if len(actions) <= 200 else 2
    look: dict[str, Any] = {"ms": size, "ls": "", "marker": "o", "rasterized": len(kept) > DETAILED}
    (taken,) = ax.plot(x.at[kept], heights[kept], color=COLOURS[0], zorder=3, **look)
    if len(tied):
        heights = heights[len(actions) :]
        kept = _apart(x.at[tied], heights)
        look |= {"color": COLOURS[1], "mfc": "none", "mew": 0.8, "rasterized": len(kept) > DETAILED}
        (also,) = ax.plot(x.at[tied][kept], heights[kept], **look)
        legend(ax, [(taken, "taken"), (also, "as good")], **BESIDE)
    chart(ax, x.title, y.title)
    x.mark(ax.xaxis)
    y.mark(ax.yaxis)
    if y.labels:
        ax.set_ylim(-0.5, len(y.labels) - 0.5)


def _value_line(ax: Axes, x: Scale, values: Floats, subject: Subject) -> None:
    finite = np.flatnonzero(np.isfinite(values))
    kept = finite[_apart(x.at[finite], values[finite])]
    kept = kept[np.argsort(x.at[kept])]
    chart(ax, x.title, subject.label)
    if x.labels and len(values) <= MOST_TICKS:
        ax.bar(x.at[kept], values[kept], 0.6, color=COLOURS[0])
        ax.xaxis.grid(False)
    else:
        few = len(values) <= 200
        look: dict[str, Any] = {"ms": 3.5 if few else 1.5, "rasterized": len(kept) > DETAILED}
        line = "-" if few and not x.labels else ""
        ax.plot(x.at[kept], values[kept], marker="o", ls=line, lw=1, color=COLOURS[0], **look)
    x.mark(ax.xaxis)
    low, high = subject.limits
    if low is not None and high is not None:
        ax.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))


def draw_actions(ax: Axes, x: Scale, y: Scale, names: Any, actions: Ints, tied: Any = ()) -> None:
    """A colour for each action over two variables. A dot marks the points where another ties."""
    used, index = np.unique(actions, return_inverse=True)
    scale = scale_of("action", [names[a] for a in used.tolist()])
    key: list[tuple[Any, object]] = []
    if len(used) <= len(COLOURS) and (scale.labels or len(used) <= 2):
        tints = ListedColormap([to_rgba(colour, 0.65) for colour in COLOURS[: len(used)]])
        _field(ax, x, y, index, tints, Normalize(-0.5, len(used) - 0.5))
        key += [(Patch(facecolor=tints(i)), names[a]) for i, a in enumerate(used.tolist())]
        marks = [str(names[a])[:1] for a in used.tolist()] if scale.labels else None
    else:
        low, high = scale.at.min(), scale.at.max()
        shades, norm = SHADES.reversed(), Normalize(low, high)
        if low < 0 < high:
            shades = ListedColormap(colormaps["RdBu_r"](np.linspace(0.17, 0.83, 129)))
            norm = Normalize(-max(-low, high), max(-low, high))
        scale.mark(colour_bar(ax, _field(ax, x, y, scale.at[index], shades, norm), "").ax.yaxis)
        marks = None
    if not scale.labels:
        marks = [f"{number:g}" for number in scale.at]
    sides = [len(np.unique(part.at)) for part in (x, y)]
    roomy = max(sides) <= WRITTEN and marks and len(set(marks)) == len(marks)
    if roomy and marks and max(map(len, marks)) * sides[0] <= 2 * WRITTEN:
        look: dict[str, Any] = {"ha": "center", "va": "center", "in_layout": False}
        for across, up, i in zip(x.at, y.at, index, strict=True):
            ax.text(across, up, literal(marks[i]), size=7 if max(sides) > 12 else 9, **look)
    if len(tied):
        ring: dict[str, Any] = {"mfc": "none", "mew": 0.7, "color": "black"}
        size = float(np.clip(220 / max(sides), 4, 18)) if max(sides) <= 60 else 7
        (dots,) = ax.plot(x.at[tied], y.at[tied], "o", ms=size, **ring)
        if key:
            key.append((dots, "another ties"))
        else:
            ax.set_xlabel(f"{ax.get_xlabel()}\nin a ringed state, another action ties")
    legend(ax, key, title="action", markerscale=0.6, **BESIDE)


def _field(ax: Axes, x: Scale, y: Scale, shade: Any, shades: Any, norm: Normalize) -> Any:
    """Cells where the points lie on a lattice, and dots where they are scattered."""
    (columns, across), (rows, up) = _cells(x.at), _cells(y.at)
    look: dict[str, Any] = {"cmap": shades, "norm": norm}
    if len(across) * len(up) <= 20 * len(shade) + 100:
        table = np.full((len(up) - 1, len(across) - 1), np.nan)
        table[rows, columns] = shade
        image: Any = ax.pcolormesh(across, up, np.ma.masked_invalid(table), rasterized=True, **look)
    else:
        kept = _apart(x.at, y.at)
        many = len(kept) > DETAILED
        size = 4 if many else 20
        look |= {"lw": 0 if many else 0.3, "edgecolors": "0.4", "rasterized": many}
        image = ax.scatter(x.at[kept], y.at[kept], size, shade[kept], **look)
    x.mark(ax.xaxis)
    y.mark(ax.yaxis)
    return image


def _cells(at: Floats) -> tuple[Ints, Floats]:
    """The cell of each point, and the cells' edges."""
    levels, cell = np.unique(at, return_inverse=True)
    if len(levels) > PIXELS:
        return _pixel(at), np.linspace(levels[0], levels[-1], PIXELS + 1)
    gaps = np.diff(levels) if len(levels) > 1 else np.ones(1)
    return cell, np.append(
        levels - np.append(gaps[0], gaps)[: len(levels)] / 2, levels[-1] + gaps[-1] / 2
    )


def _apart(x: Floats, y: Floats) -> Ints:
    """The positions of the points to draw: of those that share a pixel, one."""
    if len(x) <= DETAILED:
        return np.arange(len(x))
    owner = np.full((PIXELS, PIXELS), -1)
    owner[_pixel(x), _pixel(y)] = np.arange(len(x))
    return owner[owner >= 0]


def _pixel(at: Floats) -> Ints:
    share = (at - at.min()) / (np.ptp(at) or 1)
    return np.asarray(np.minimum(PIXELS * share, PIXELS - 1), int)
