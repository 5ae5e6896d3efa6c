"""Finding the blocks of a sheet that may be matrices: a header, with states down the side."""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Set
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
import polars as pl

from qladder.model.arrays import Floats
from qladder.readers.tables.cells import UNCOMPUTED, is_placeholder, parse_number
from qladder.readers.tables.columns import ROLES, normalized
from qladder.readers.tables.contents import as_text
from qladder.readers.tables.formats.base import Cells
from qladder.readers.tables.margins import TOTAL
from qladder.runtime.errors import Error

# A block's name is looked for this many lines above it.
CAPTION_LINES = 3
_REWARD_TITLES = {*ROLES["reward"].titles, *ROLES["cost"].titles}


class Sheet(NamedTuple):
    """A sheet's cells as lines of text, with "" for a blank. Any titles are the first line."""

    source: Cells
    lines: list[list[str]]

    @classmethod
    def of(cls, source: Cells, max_rows: int | None = None) -> Sheet:
        columns = [as_text(column[:max_rows]).fill_null("").to_list() for column in source.frame]
        lines = [list(line) for line in zip(*columns, strict=True)]
        # R writes no corner, which leaves the header a cell short.
        short = len(lines) > 1 and not lines[0][-1] and lines[1][-1] and lines[0][0] == lines[1][0]
        if short and source.separator and all(lines[0][:-1]):
            lines[0] = ["", *lines[0][:-1]]
        return cls(source, [list(source.titles), *lines] if source.titles else lines)

    def where(self, line: int) -> str:
        return self.source.where(line - bool(self.source.titles))


class Block(NamedTuple):
    """A header and the lines under it.

    Attributes:
        header: Its line in the sheet.
        body: The lines of its rows.
        side: The column that holds the states.
        span: All its columns.
        titles: Its header's line, with each state spelt as it is down the side.
        above: The text of the lines above it, nearest first, that belong to no other block.
    """

    sheet: Sheet
    header: int
    body: list[int]
    side: int
    span: range
    titles: list[str]
    above: list[str]

    @property
    def top(self) -> dict[str, int]:
        """The columns to the right of the states, by title."""
        return {self.titles[i]: i for i in range(self.side + 1, self.span.stop)}

    @property
    def captions(self) -> list[str]:
        """The texts that may name it: its corner, the lines above, its left margin, its sheet."""
        left = self.column(self.span.start) if self.span.start < self.side else []
        margin = next(filter(None, left), "") if len(set(left) - {""}) == 1 else ""
        return [self.titles[self.side], *self.above, margin, self.sheet.source.sheet or ""]

    @property
    def name(self) -> str:
        return next(filter(None, reversed(self.captions)), "")

    def respelled(self, names: Set[str]) -> Block:
        """The block with each title that differs from one of `names` only in case spelt so."""
        known = {name.casefold(): name for name in sorted(names)}
        titles = [t if t in names else known.get(t.casefold(), t) for t in self.titles]
        return self._replace(titles=titles)

    @property
    def states(self) -> set[str]:
        return set(self.column(self.side)) - {""}

    def under(self, titles: Set[str]) -> list[int]:
        """Its columns that have one of some titles."""
        return [i for title, i in self.top.items() if title in titles]

    def covers(self, line: int, column: int) -> bool:
        return self.header <= line <= self.body[-1] and column in self.span

    def column(self, column: int) -> list[str]:
        return [self.sheet.lines[line][column] for line in self.body]

    def numbers(self, columns: Sequence[int]) -> Floats:
        """A row of numbers for each of some columns, with 0 for a cell that holds none."""
        numbers = [parse_number(cell) or 0.0 for i in columns for cell in self.column(i)]
        return np.reshape(numbers, (len(columns), len(self.body)))

    def series(self, columns: Iterable[int]) -> pl.Series:
        """The cells of some columns, one column after another, with null for a blank."""
        return pl.Series("", [cell or None for i in columns for cell in self.column(i)], pl.String)

    def where(self, row: int = -1) -> str:
        """The place of one of its rows, or by default of its header, for a message."""
        return self.sheet.where(self.body[row] if row >= 0 else self.header)


def find_blocks(sheets: Iterable[Sheet], states: Set[str] | None) -> list[Block]:
    """The blocks whose rows start with `states`, or else with names from their own headers."""
    found: list[Block] = []
    for sheet in sheets:
        blocks: list[Block] = []
        for header, (titles, below) in enumerate(pairwise(sheet.lines)):
            for side in range(len(titles) - 1):
                free = not any(block.covers(header, side) for block in blocks)
                anchored = free and titles[side + 1] and below[side]
                if anchored and (block := _block_at(sheet, header, side, states, blocks)):
                    blocks.append(block)
        found += blocks
    return found


def _block_at(
    sheet: Sheet, header: int, side: int, states: Set[str] | None, earlier: list[Block]
) -> Block | None:
    """The block whose top left corner is at line `header` and column `side`, if there is one."""
    lines, titles = sheet.lines, sheet.lines[header]
    if states is not None and not any(line[side] in states for line in lines[header + 1 :][:2]):
        return None
    stop = next((i for i in range(side + 1, len(titles)) if not titles[i]), len(titles))
    top = titles[side + 1 : stop]
    known = states or {form for t in top for form in (t, t.lower(), t.capitalize(), t.title())}
    # The first state may be one to which nothing leads, and so have no column.
    labels = [line[side] for line in lines[header + 1 : header + 2 + (len(top) > 1)]]
    is_actions = normalized(titles[side]) == "action" and top[0] not in known
    if known.isdisjoint(labels) or len(set(top)) < len(top) or is_actions:
        return None
    body = _body_lines(lines, header, side, top, known)
    if not any(_is_numeric_cell(cell) for line in body for cell in lines[line][side + 1 : stop]):
        return None
    margin = side and titles[side - 1] not in known and any(lines[n][side - 1] for n in body)
    span, above = range(side - bool(margin), stop), list[str]()
    for line in range(header - 1, max(-1, header - 1 - CAPTION_LINES), -1):
        words = list(dict.fromkeys(filter(None, lines[line][span.start : stop])))
        if any(block.covers(line, side) for block in earlier):
            break
        full = sum(map(bool, lines[line])) >= max(3, sum(map(bool, titles)) - 1)
        if line == header - 1 and full and len(set(lines[line]) - {""}) > 1:
            return None  # Both are rows of some other kind of table.
        above.append(" ".join(words))
    above += [""] * (CAPTION_LINES - len(above))
    block = Block(sheet, header, body, side, span, titles, above)
    return block.respelled(states or set(block.column(side)))


def _body_lines(
    lines: list[list[str]], header: int, side: int, top: list[str], known: Set[str]
) -> list[int]:
    """The lines up to the next block's header or caption, without blank ones and totals."""
    body: list[int] = []
    seen, parted, columns = set[str](), False, slice(side + 1, side + 1 + len(top))
    for number in range(header + 1, len(lines)):
        label, cells = lines[number][side], lines[number][columns]
        if not label and not any(cells):
            parted = True
            continue
        numeric, is_state = any(map(_is_numeric_cell, cells)), label in known
        heads_next = number + 1 < len(lines) and lines[number + 1][columns] == top
        if (
            (cells == top and (parted or not is_state or label in seen))
            or (heads_next and not (any(cells) if is_state or not label else all(cells)))
            or (not is_state and (parted or not numeric))
        ):
            break
        parted = False
        seen.add(label)
        if is_state or not TOTAL.search(label):
            body.append(number)
    return body


def _is_numeric_cell(cell: str) -> bool:
    return parse_number(cell) is not None or is_placeholder(cell) or cell == UNCOMPUTED


def check_no_strays(sheets: Iterable[Sheet], blocks: Sequence[Block], names: Set[str]) -> None:
    """Refuse a number that is in no block, and that may belong to the model.

    That is one beside one of `names`, or in a full column that stands apart from a block's.
    """
    for sheet in sheets:
        own = [block for block in blocks if block.sheet is sheet]
        for number, line in enumerate(sheet.lines):
            near = [block for block in own if block.covers(number, block.side)]
            loose = {i: c for i, c in enumerate(line) if c and not any(i in b.span for b in near)}
            label, amount, *_ = *loose.values(), "", ""
            named = label in names or normalized(label) in _REWARD_TITLES
            apart = (_holds_amounts(b, i) for b, i in product(near, loose) if number != b.header)
            if (named and parse_number(amount) is not None) or any(apart):
                raise Error(
                    f"At {sheet.where(number)}, there are numbers that are in no matrix. Each "
                    "needs the states down its side, a header right above it, and no blank "
                    "column. Mend that, or delete them."
                )


def _holds_amounts(block: Block, column: int) -> bool:
    title, cells = block.titles[column], block.column(column)
    varies = bool(title) and not TOTAL.search(title) and len(set(cells)) > 1
    return varies and all(parse_number(cell) is not None for cell in cells)
