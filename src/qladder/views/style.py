"""What all pictures share: colours, axes, legends, and names drawn as they were typed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import count
from typing import Any, TypedDict
from unicodedata import east_asian_width

import numpy as np
from matplotlib import colormaps, font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar
from matplotlib.colorizer import ColorizingArtist
from matplotlib.colors import ListedColormap
from matplotlib.text import Text
from matplotlib.typing import LineStyleType

from qladder.runtime.display import shortened
from qladder.runtime.errors import Error

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES: list[LineStyleType] = ["-", "--", "-.", (0, (1, 1)), (0, (6, 1, 1, 1, 1, 1))]
MARKERS = "os^Dv"
# Rising in lightness, and all light enough for black arrows and digits.
SHADES = ListedColormap(colormaps["YlGnBu_r"](np.linspace(0.45, 0.97, 128)))
# A legend of more entries than this goes beside its picture.
MOST_INSIDE = 7
BESIDE = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
# Matplotlib's font of placeholders. It warns of each missing letter unless this is asked for.
LAST_RESORT = "Last Resort High-Efficiency"

Entry = tuple[Artist, object]  # of a legend: what was drawn, and its name


class Look(TypedDict):
    color: str
    linestyle: LineStyleType


def axes(ax: Axes | None, aspect: float | None = None) -> Axes:
    """The axes given, or new ones in a figure whose height is `aspect` times its width."""
    if isinstance(ax, Axes):
        return ax
    if ax is not None:
        raise Error(f"ax is a {type(ax).__name__}. Pass one Matplotlib axes, or leave it out.")
    from matplotlib import pyplot

    width, height = pyplot.rcParams["figure.figsize"]
    size = width, width * aspect if aspect else height
    return pyplot.figure(figsize=size, layout="constrained").add_subplot()


def looks() -> Iterator[Look]:
    """A style for each line in turn. Colour is never the only difference."""
    for n in count():
        yield {"color": COLOURS[n % len(COLOURS)], "linestyle": DASHES[n % len(DASHES)]}


def chart(ax: Axes, x: str, y: str) -> None:
    """Label both axes, and give them a light grid."""
    ax.set(xlabel=literal(x, 80), ylabel=literal(y, 80), axisbelow=True)
    ax.grid(color="0.92")
    ax.spines[["top", "right"]].set_visible(False)


def legend(ax: Axes, entries: Sequence[Entry], **place: Any) -> None:
    """Draw a legend of the entries. By itself, Matplotlib skips a name that starts with _."""
    if entries:
        labels = [literal(name, 70) for _, name in entries]
        for (handle, _), label in zip(entries, labels, strict=True):
            handle.set_label(label)  # for a legend that the user makes afresh
        place = place or (BESIDE if len(entries) > MOST_INSIDE else {})
        ax.legend([handle for handle, _ in entries], labels, fontsize="small", **place)


def optimum_line(line: Callable[..., Artist], optimum: float | None) -> list[Entry]:
    """Draw the optimum, if known, with `axhline` or `axvline`. Return its entry for the legend."""
    if optimum is None:
        return []
    return [(line(optimum, color="0.3", lw=0.8), f"optimum, {optimum:.5g}")]


def colour_bar(ax: Axes, image: ColorizingArtist, label: str) -> Colorbar:
    """A colour bar as tall as the axes, whatever their aspect, that goes when they are cleared."""
    return Colorbar(ax.inset_axes((1.02, 0, 0.035, 1)), image, label=label)


def literal(name: object, most: int = 24) -> str:
    """A name as text that Matplotlib will not take for mathematics."""
    wide = sum(east_asian_width(letter) == "W" for letter in str(name)[:most]) > most // 2
    return shortened(name, max(14, most // 2) if wide else most).replace("$", r"\$")


def lettered(ax: Axes) -> Axes:
    """The same axes, whose texts are set to fall back on fonts that have their letters."""
    for text in ax.findobj(Text):
        if not text.get_text().isascii():
            font = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
            lacking = [c for c in text.get_text() if c != "\n" and not font.get_char_index(ord(c))]
            fallbacks = dict.fromkeys(filter(None, map(_family_with, lacking)))
            families = sorted(fallbacks, key=lambda family: family == LAST_RESORT)
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *families])))
    return ax


@cache
def _family_with(letter: str) -> str | None:
    for family, letters in _upright_fonts():
        if ord(letter) in letters:
            return family
    return LAST_RESORT if LAST_RESORT in font_manager.get_font_names() else None


@cache
def _upright_fonts() -> list[tuple[str, frozenset[int]]]:
    files = {
        font.name: font.fname
        for font in font_manager.fontManager.ttflist
        if font.style == "normal" and font.weight in (400, 500) and font.name != LAST_RESORT
    }
    fonts = []
    for family, file in sorted(files.items()):
        with suppress(OSError, RuntimeError):  # removed or damaged since Matplotlib listed it
            fonts.append((family, frozenset(font_manager.get_font(file).get_charmap())))
    return fonts
