"""One HTML page that needs no network and runs no script."""

from __future__ import annotations

import base64
import io
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.resources import files
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.typing import RcKeyType

from qladder.runtime.display import Table, escaped, paragraph, shortened
from qladder.runtime.files import PathLike
from qladder.runtime.outputs import write_output
from qladder.views.style import MOST_INSIDE

CONTENT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
LONGEST_SETTING = 20_000
WIDTH = 5.4  # inches
# Text stays text, for the browser's fonts to draw, and the same figure gives the same bytes.
SVG: dict[RcKeyType, object] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "qladder",
    "svg.image_inline": True,
}
_rc_lock = threading.Lock()  # Matplotlib's settings are global


class Picture(NamedTuple):
    """A figure and its caption."""

    figure: Figure
    caption: str

    def to_html(self) -> str:
        svg = io.BytesIO()
        with _rc_lock, matplotlib.rc_context(SVG):
            self.figure.savefig(svg, format="svg", dpi=130, metadata={"Date": None})
        source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
        wide = " class=wide" if self.figure.get_figwidth() > 1.5 * WIDTH else ""
        caption = escaped(self.caption)
        return (
            f'<figure{wide}><img src="{source}" alt="{caption}">'
            f"<figcaption>{caption}</figcaption></figure>"
        )


class Chapter(NamedTuple):
    """A part of a page: a finding, main sentence first, and the evidence and settings behind it."""

    title: str
    finding: Sequence[str]
    tables: Sequence[Table]
    pictures: Sequence[Picture]
    settings: Mapping[str, object]
    notes: Sequence[str] = ()
    key: Sequence[str] = ()

    def to_html(self, level: int) -> str:
        def section(title: str, parts: Iterable[str], tag: str, attributes: str = "") -> str:
            heading, body = f"<h{level + 1}>{title}</h{level + 1}>", "".join(parts)
            return body and f"{heading}<{tag}{attributes}>{body}</{tag}>"

        tables, key = map(Table.to_html, self.tables), paragraph(" ".join(self.key), "small")
        settings = (
            f"<dt>{escaped(name)}</dt><dd>{escaped(shortened(value, LONGEST_SETTING))}</dd>"
            for name, value in self.settings.items()
            if value is not None
        )
        parts = [
            f"<h{level}>{escaped(self.title)}</h{level}>",
            paragraph(self.finding[0], "finding"),
            paragraph(" ".join(self.finding[1:])),
            *(paragraph(note, "note") for note in self.notes),
            section("Results", [*tables, key], "section"),
            section("Pictures", map(Picture.to_html, self.pictures), "div", " class=pictures"),
            section("To repeat it", settings, "dl"),
        ]
        return "\n".join(parts)


def picture(caption: str, draw: Callable[..., Axes], aspect: float | None = None) -> Picture:
    """What `draw(ax=...)` draws, small enough to read on a phone. A legend beside it widens it."""
    figure = Figure(figsize=(WIDTH, WIDTH * (aspect or 0.7)), layout="constrained")
    ax = draw(ax=figure.add_subplot())
    if not aspect and (key := ax.get_legend()) and len(key.get_texts()) > MOST_INSIDE:
        figure.set_size_inches(1.7 * WIDTH, max(0.7 * WIDTH, 0.2 * len(key.get_texts()) + 0.8))
    return Picture(figure, caption)


def write_page(path: PathLike, title: str, chapters: Sequence[Chapter], overwrite: bool) -> None:
    """Write the chapters as one page. If there are several, a list of their findings is first."""
    if len(chapters) == 1:
        body = chapters[0].to_html(1)
    else:
        findings = "".join(
            f'<li><a href="#part{n}">{escaped(c.title)}</a>. {escaped(c.finding[0])}</li>'
            for n, c in enumerate(chapters, 1)
        )
        parts = (f"<article id=part{n}>{c.to_html(2)}</article>" for n, c in enumerate(chapters, 1))
        body = f"<h1>{escaped(title)}</h1><ul class=finding>{findings}</ul>{''.join(parts)}"
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    page = f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{CONTENT_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escaped(title)}</title>
<style>{style}</style>
</head>
<body><main>{body}</main></body>
</html>
"""
    write_output(path, "report", page.encode(), overwrite)
