"""Tables of results as plain text and as HTML. A user's text always stays text."""

from __future__ import annotations

import html
import math
from collections.abc import Sequence
from typing import NamedTuple

# A longer name is cut, so that no table grows without bound.
LONGEST_CELL = 200
# How many rows of a long table are shown.
FIRST_ROWS = 10
# How a note begins if a result's rewards are not those of its task.
CHANGED = "These are not the task's own rewards"


class Table(NamedTuple):
    """A table whose first `left` columns are words, and the rest numbers. None shows as a dash."""

    titles: Sequence[str]
    rows: Sequence[Sequence[object]]
    left: int = 1
    caption: str = ""
    footer: str = ""

    def cells(self) -> list[list[str]]:
        """The titles and then the rows, as printable text."""
        return [
            ["-" if cell is None else shortened(cell, LONGEST_CELL) for cell in row]
            for row in (self.titles, *self.rows)
        ]

    def to_text(self) -> str:
        from rich.cells import cell_len  # a Chinese character is two cells wide

        cells = self.cells()
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

        def padded(column: int, cell: str) -> str:
            gap = " " * (widths[column] - cell_len(cell))
            return cell + gap if column < self.left else gap + cell

        lines = ["  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in cells]
        return "\n".join(filter(None, [printable(self.caption), *lines, printable(self.footer)]))

    def to_html(self) -> str:
        def line(tag: str, row: list[str]) -> str:
            sides = ["left"] * self.left + ["right"] * len(row)
            cells = (
                f'<{tag} style="text-align:{side}">{escaped(cell)}</{tag}>'
                for cell, side in zip(row, sides, strict=False)
            )
            return f"<tr>{''.join(cells)}</tr>"

        titles, *rows = self.cells()
        body = "\n".join(line("td", row) for row in rows)
        return (
            paragraph(self.caption, "caption")
            + f'<div class="table"><table><thead>{line("th", titles)}</thead>'
            + f"<tbody>{body}</tbody></table></div>"
            + paragraph(self.footer, "small")
        )


class Shown:
    """Shows a result as its headline, tables and notes: in a terminal, and in a notebook."""

    notes: tuple[str, ...]

    def _headline(self) -> str:
        raise NotImplementedError

    def _tables(self) -> list[Table]:
        raise NotImplementedError

    def __str__(self) -> str:
        tables = "\n\n".join(table.to_text() for table in self._tables())
        lines = [f"<{printable(self._headline())}>", tables, *map(printable, self.notes)]
        return "\n".join(filter(None, lines))

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        parts = [
            f"<p><strong>{escaped(self._headline())}</strong></p>",
            *(table.to_html() for table in self._tables()),
            *map(paragraph, self.notes),
        ]
        # These classes keep a notebook's MathJax away from names with dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def say(text: str = "", *, style: str = "", stderr: bool = False) -> None:
    """Print text, with any control characters but line breaks spelt out."""
    from rich.console import Console
    from rich.text import Text

    lines = "\n".join(map(printable, text.split("\n")))
    Console(stderr=stderr).print(Text(lines, style=style), soft_wrap=True)


def marked(words: str, notes: Sequence[str]) -> str:
    """The words, followed by "(changed rewards)" if one of the notes says that they were."""
    changed = any(note.startswith(CHANGED) for note in notes)
    return words + " (changed rewards)" * changed


def printable(name: object) -> str:
    """A name as text, with any control characters spelt out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(name))


def shortened(name: object, most: int) -> str:
    """A printable name, without its middle if it is too long. Names often differ at the end."""
    text = str(name)
    if len(text) > most:
        text = f"{text[: most // 2]}...{text[3 - most // 2 :]}"
    return printable(text)


def escaped(text: object) -> str:
    """Printable text that is safe in HTML."""
    return html.escape(printable(text))


def paragraph(text: str, kind: str = "") -> str:
    """An HTML paragraph of the CSS class `kind`, or nothing if there is no text."""
    return f"<p{f' class={kind}' if kind else ''}>{escaped(text)}</p>" if text else ""


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 step" or "2,000 steps"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def figure(value: float | None) -> str | None:
    """An estimate as text, to about four digits. None if it is missing."""
    if value is None or math.isnan(value):
        return None
    if 10 <= abs(value) < 1e7:
        return f"{value:z.2f}" if abs(value) < 1000 else f"{value:.0f}"
    return f"{value:z.4g}"


def share(value: float) -> str:
    """A percentage that is 0% or 100% only if it is exactly that."""
    if value in (0, 1):
        return f"{value:.0%}"
    return "<0.1%" if value < 0.001 else ">99.9%" if value > 0.999 else f"{value:.1%}"


def numbers(values: Sequence[float], error: float) -> list[str]:
    """Values as text: to six decimals, or more if tiny, but to none that `error` makes unsure."""
    size = max((abs(value) for value in values if math.isfinite(value)), default=0.0)
    decimals = max(6, 5 - math.floor(math.log10(size))) if size else 6
    if 0 < error < math.inf:
        decimals = max(0, min(decimals, math.floor(-math.log10(error))))
    return [f"{value:z.{decimals}f}" if abs(value) < 1e15 else f"{value:.7g}" for value in values]


def more(count: int, noun: str) -> str:
    """A footer for a table that leaves out `count` rows."""
    return f"... and {counted(count, f'more {noun}')}" if count > 0 else ""
