"""Drawing a policy or its values against one or two variables."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import Collection
from matplotlib.colors import Colormap, ListedColormap, Normalize, to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from qladder.model.arrays import Floats, Ints
from qladder.views.scales import MOST_TICKS, Scale, scale_of, variables
from qladder.views.style import BESIDE, COLOURS, SHADES, Entry, chart, colour_bar, legend, literal
from qladder.views.subject import DETAILED, Subject

# No picture has more pixels than this along a side, so it needs no more points.
PIXELS = 600
# A map with more cells than this along a side has no room for digits in them.
MOST_LABELLED = 25


def draw_chart(ax: Axes, subject: Subject) -> None:
    """Draw the subject's actions, or its values if it has none."""
    states, names = np.flatnonzero(subject.shown), subject.spaces.states[:]
    scales = variables(names if len(states) == len(names) else [names[s] for s in states.tolist()])
    x, y = scales[0], scales[-1]
    if subject.actions is not None:
        actions, (tied, others) = subject.actions[states], subject.ties(states)
        tied = np.searchsorted(states, tied)
        if len(scales) == 1:
            _draw_dots(ax, x, subject.action_names(), actions, tied, others)
        else:
            draw_actions(ax, x, y, subject.action_names(), actions, tied)
    elif subject.values is not None:
        values = subject.values[states]
        if len(scales) == 1:
            _draw_values(ax, x, values, subject)
        else:
            image = _draw_colours(ax, x, y, values, "viridis", Normalize(*subject.limits))
            colour_bar(ax, image, subject.label)
        if endless := np.count_nonzero(~np.isfinite(values)):
            note = f"\nnot drawn: {endless:,} with no finite {subject.label}"
            ax.set_xlabel(ax.get_xlabel() + note)


def _draw_dots(
    ax: Axes, x: Scale, names: Sequence[object], actions: Ints, tied: Ints, others: Ints
) -> None:
    """Draw actions against one variable. At the points `tied`, the `others` are as good."""
    used, index = np.unique(np.append(actions, others), return_inverse=True)
    y = scale_of("action", [names[a] for a in used.tolist()])
    size = 6 if len(actions) <= 30 else 3.5 if len(actions) <= 200 else 2

    def dots(at: Floats, heights: Floats, **look: Any) -> Line2D:
        kept = _visible(at, heights)
        many = len(kept) > DETAILED
        return ax.plot(at[kept], heights[kept], "o", ms=size, rasterized=many, **look)[0]

    taken = dots(x.at, y.at[index[: len(actions)]], color=COLOURS[0], zorder=3)
    if len(tied):
        also = dots(x.at[tied], y.at[index[len(actions) :]], color=COLOURS[1], mfc="none", mew=0.8)
        legend(ax, [(taken, "taken"), (also, "as good")], **BESIDE)
    chart(ax, x.title, y.title)
    x.mark(ax.xaxis)
    y.mark(ax.yaxis)
    if y.labels:
        ax.set_ylim(-0.5, len(y.labels) - 0.5)


def _draw_values(ax: Axes, x: Scale, values: Floats, subject: Subject) -> None:
    """Draw values against one variable: as bars for a few names, and else as dots."""
    finite = np.flatnonzero(np.isfinite(values))
    kept = finite[_visible(x.at[finite], values[finite])]
    kept = kept[np.argsort(x.at[kept])]
    chart(ax, x.title, subject.label)
    if x.labels and len(values) <= MOST_TICKS:
        ax.bar(x.at[kept], values[kept], 0.6, color=COLOURS[0])
        ax.xaxis.grid(False)
    else:
        few = len(values) <= 200
        dots = partial(ax.plot, ms=3.5 if few else 1.5, rasterized=len(kept) > DETAILED)
        dots(x.at[kept], values[kept], "o-" if few and not x.labels else "o", lw=1, c=COLOURS[0])
    x.mark(ax.xaxis)
    low, high = subject.limits
    if low is not None and high is not None:
        ax.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))


def draw_actions(
    ax: Axes,
    x: Scale,
    y: Scale,
    names: Sequence[object],
    actions: Ints,
    tied: Sequence[int] | Ints = (),
) -> None:
    """Draw actions in colour over two variables. A ring marks each point where another ties."""
    used, index = np.unique(actions, return_inverse=True)
    scale = scale_of("action", [names[a] for a in used.tolist()])
    key: list[Entry] = []
    marks = [] if scale.labels else [f"{number:g}" for number in scale.at]
    if len(used) <= len(COLOURS) and (scale.labels or len(used) <= 2):
        tints = ListedColormap([to_rgba(colour, 0.65) for colour in COLOURS[: len(used)]])
        _draw_colours(ax, x, y, index, tints, Normalize(-0.5, len(used) - 0.5))
        key += [(Patch(facecolor=tints(i)), names[a]) for i, a in enumerate(used.tolist())]
        marks = [str(names[a])[:1] for a in used.tolist()] if scale.labels else marks
    else:
        low, high = scale.at.min(), scale.at.max()
        shades, norm = SHADES.reversed(), Normalize(low, high)
        if low < 0 < high:
            shades = ListedColormap(colormaps["RdBu_r"](np.linspace(0.17, 0.83, 129)))
            norm = Normalize(-max(-low, high), max(-low, high))
        image = _draw_colours(ax, x, y, scale.at[index], shades, norm)
        scale.mark(colour_bar(ax, image, "").ax.yaxis)
    sides = [len(np.unique(part.at)) for part in (x, y)]
    roomy = max(sides) <= MOST_LABELLED and 0 < len(set(marks)) == len(marks)
    if roomy and max(map(len, marks)) * sides[0] <= 2 * MOST_LABELLED:
        write = partial(ax.text, ha="center", va="center", in_layout=False)
        for across, up, i in zip(x.at, y.at, index, strict=True):
            write(across, up, literal(marks[i]), size=7 if max(sides) > 12 else 9)
    if len(tied):
        size = float(np.clip(220 / max(sides), 4, 18)) if max(sides) <= 60 else 7
        (dots,) = ax.plot(x.at[tied], y.at[tied], "o", ms=size, mfc="none", mew=0.7, color="black")
        if key:
            key.append((dots, "another ties"))
        else:
            ax.set_xlabel(f"{ax.get_xlabel()}\nin a ringed state, another action ties")
    legend(ax, key, title="action", markerscale=0.6, **BESIDE)


def _draw_colours(
    ax: Axes, x: Scale, y: Scale, shade: Floats | Ints, shades: Colormap | str, norm: Normalize
) -> Collection:
    """Colour each point by its `shade`: as a cell if they lie on a lattice, and else as a dot."""
    (columns, across), (rows, up) = _cells(x.at), _cells(y.at)
    image: Collection
    if len(across) * len(up) <= 20 * len(shade) + 100:
        table = np.full((len(up) - 1, len(across) - 1), np.nan)
        table[rows, columns] = shade
        image = ax.pcolormesh(across, up, table, cmap=shades, norm=norm, rasterized=True)
    else:
        kept = _visible(x.at, y.at)
        size, edge, many = (4, 0, True) if len(kept) > DETAILED else (20, 0.3, False)
        dots = partial(ax.scatter, lw=edge, edgecolors="0.4", rasterized=many)
        image = dots(x.at[kept], y.at[kept], size, shade[kept], cmap=shades, norm=norm)
    x.mark(ax.xaxis)
    y.mark(ax.yaxis)
    return image


def _cells(at: Floats) -> tuple[Ints, Floats]:
    """The cell of each point, and the cells' edges."""
    levels, cell = np.unique(at, return_inverse=True)
    if len(levels) > PIXELS:
        return _pixel(at), np.linspace(levels[0], levels[-1], PIXELS + 1)
    gaps = np.diff(levels) if len(levels) > 1 else np.ones(1)
    lower = levels - np.append(gaps[0], gaps)[: len(levels)] / 2
    return cell, np.append(lower, levels[-1] + gaps[-1] / 2)


def _visible(x: Floats, y: Floats) -> Ints:
    """The positions of the points to draw. Of many that share a pixel, only one is kept."""
    if len(x) <= DETAILED:
        return np.arange(len(x))
    owner = np.full((PIXELS, PIXELS), -1)
    owner[_pixel(x), _pixel(y)] = np.arange(len(x))
    return owner[owner >= 0]


def _pixel(at: Floats) -> Ints:
    share = (at - at.min()) / (np.ptp(at) or 1)
    return np.asarray(np.minimum(PIXELS * share, PIXELS - 1), int)
