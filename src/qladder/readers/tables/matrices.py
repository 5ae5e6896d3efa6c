"""Models laid out as matrices, with states down the side and next states across the top."""

from __future__ import annotations

import re
from collections.abc import Sequence, Set
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from qladder.readers.tables import cells
from qladder.readers.tables.blocks import Block, Sheet, find_blocks, stray_line
from qladder.readers.tables.columns import (
    HEADER_LINES,
    IGNORED,
    ROLES,
    Reading,
    claims,
    set_aside,
    spelling,
)
from qladder.readers.tables.margins import TOTAL, with_repeats
from qladder.readers.tables.reader import as_rows, read_sheets
from qladder.readers.tables.rewards import COLUMNS as REWARD_COLUMNS
from qladder.readers.tables.rows import ROW, Rows
from qladder.readers.tables.unused import check_unused
from qladder.runtime.errors import Error, listing

# The columns that may stand beside a matrix.
BESIDE = {role: ROLES[role] for role in ("state", "action", "reward", "cost", "terminated")}
PAYOFFS = {role: ROLES[role] for role in ("reward", "cost")}


class Matrices(NamedTuple):
    """A row for each outcome, any rewards that were laid out apart, and notes on what was used."""

    moves: Rows
    rewards: Rows | None
    notes: list[str]


def is_matrix(source: Any, reading: Reading, sheet: str | None) -> bool:
    """By its first lines, so that a long table of another kind is not read through."""
    most = 2 * HEADER_LINES
    return bool(_states([Sheet.of(s, most) for s in read_sheets(source, reading, sheet, most)]))


def read_matrices(
    source: Any, reading: Reading, sheet: str | None, rewards_apart: bool
) -> Matrices | None:
    """The model in a matrix for each action, or None if the source has no such matrix.

    Args:
        rewards_apart: Whether the user has said where the rewards are, so that none are sought.
    """
    if not is_matrix(source, reading, sheet):
        return None
    sheets = _sheets(source, reading, sheet)
    states = _states(sheets)
    found = [block for sheet in sheets for block in find_blocks(sheet, states)]
    blocks = _kept(found, reading)
    moving = [block for block in blocks if _holds_transitions(block, states, reading)]
    paying = [block for block in blocks if not any(block is other for other in moving)]
    if not moving:
        return None
    _check_connected(moving)
    listed = {label for block in moving for label in block.column(block.side)}
    tables = [_outcomes(block, listed, reading) for block in moving]
    notes = list(dict.fromkeys(table.columns_used() for table in tables if len(tables) == 1))
    if len(moving) > 1 and not all("action" in table for table in tables):
        actions = _actions(moving)
        tables = [_with_action(table, name) for table, name in zip(tables, actions, strict=True)]
        notes = [f"A matrix was read for each action: {listing(actions, 20)}."]
    moves = _joined(tables)
    if len(moving) > 1:
        notes.append(moves.columns_used())
    _check_strays(sheets, found, states | _names(moves, "action"))
    if rewards_apart or not paying:
        return Matrices(moves, None, notes)
    rewards = _rewards(paying, moves, reading, None)
    return Matrices(moves, rewards, [*notes, rewards.columns_used()])


def read_reward_matrices(
    source: Any, moves: Rows, reading: Reading, sheet: str | None
) -> Rows | None:
    """The rewards in a matrix of states by actions or by next states, or None if there is none."""
    states = _names(moves, "state") | _names(moves, "next_state")
    sheets, across = _sheets(source, reading, sheet), states | _names(moves, "action")
    found = [block for page in sheets for block in find_blocks(page, states)]
    spelt = (block.spelt(across) for block in _kept(found, reading))
    paying = [b for b in spelt if across & b.top.keys() and (sheet or not _adds_up(b, states))]
    if not paying:
        return None
    _check_strays([block.sheet for block in paying], found, across)
    return _rewards(paying, moves, reading, "reward")


def _names(rows: Rows, role: str) -> set[str]:
    return set(rows.frame[role].cast(pl.String).drop_nulls()) if role in rows else set()


def _states(sheets: Sequence[Sheet]) -> set[str]:
    """The names down the side of each block that has numbers under the same names."""
    states = set()
    for block in (block for sheet in sheets for block in find_blocks(sheet, None)):
        side = set(block.column(block.side)) - {""}
        shared = [block.column(i) for title, i in block.top.items() if title in side]
        figures = [cells.parse_number(cell) for column in shared for cell in column if cell]
        if 2 * sum(figure is not None for figure in figures) > len(figures):
            states |= side
    return states


def _sheets(source: Any, reading: Reading, sheet: str | None) -> list[Sheet]:
    tables = read_sheets(source, reading, sheet)
    return [Sheet.of(t) for t in tables if _claimed([t.sheet or ""], reading) != IGNORED]


def _kept(blocks: Sequence[Block], reading: Reading) -> list[Block]:
    return [block for block in blocks if _claimed(block.captions, reading) != IGNORED]


def _check_connected(blocks: Sequence[Block]) -> None:
    """Refuse a matrix that spells all its states in a way of its own."""
    sides = [set(block.column(block.side)) - {""} for block in blocks]
    for i, block in enumerate(blocks if blocks[1:] else ()):
        others = ((sides[j], other) for j, other in enumerate(blocks) if j != i)
        if not any(
            sides[i] & other.top.keys() or side & block.top.keys() for side, other in others
        ):
            raise Error(
                f"The matrix at {block.where()} has no state in common with the others. Give them "
                "the same names, or delete it."
            )


def _check_strays(sheets: Sequence[Sheet], blocks: Sequence[Block], names: Set[str]) -> None:
    for sheet in sheets:
        if (line := stray_line(sheet, blocks, names)) is not None:
            raise Error(
                f"At {sheet.where(line)}, there are numbers that are in no matrix. Each needs the "
                "states down its side, a header right above it, and no blank column. Mend that, or "
                "delete them."
            )


def _claimed(captions: Sequence[str], reading: Reading) -> str | None:
    """Whether some captions set a block aside, or call it rewards or costs."""
    titles = [part for text in filter(None, captions) for part in (text, *re.findall(r"\w+", text))]
    found = claims(titles, reading.applied(PAYOFFS))
    reading.seen.update({titles[i]: True for matches in found.values() for i in matches})
    return IGNORED if IGNORED in found else min(found, key=found.__getitem__, default=None)


def _numbers(block: Block, column: int) -> Any:
    return np.array([cells.parse_number(cell) or 0.0 for cell in block.column(column)])


def _adds_up(block: Block, states: Set[str]) -> bool:
    """Whether most of its rows add up to 1, or to 100, under these titles."""
    columns = [_numbers(block, i) for title, i in block.top.items() if title in states]
    sums = np.sum(columns, axis=0) if columns else np.zeros(0)
    sums = sums[sums != 0]
    return any(2 * np.sum(np.abs(sums / whole - 1) <= 0.02) > len(sums) for whole in (1, 100))


def _holds_transitions(block: Block, states: Set[str], reading: Reading) -> bool:
    if states.isdisjoint(block.top):
        return False
    called = _claimed(block.captions, reading)
    # A sheet's heading may speak of costs, and costs may add up to 100.
    return called is None or (
        _adds_up(block, states)
        and all(_numbers(block, i).max() <= 1 for i in _under(block, states))
    )


def _under(block: Block, titles: Set[str]) -> list[int]:
    return [i for title, i in block.top.items() if title in titles]


def _next_states(block: Block, listed: Set[str]) -> list[int]:
    """Its columns of probabilities. One for a state with no rows is known by the rows' sums."""
    columns = _under(block, listed)
    sums = np.sum([_numbers(block, i) for i in columns] or [np.zeros(1)], axis=0)
    whole = 100 if sums.max() > 1.5 else 1
    for title, i in block.top.items():
        is_role = spelling(title) in ("action", "reward", "cost") or TOTAL.search(title)
        values = np.zeros(1) if i in columns or is_role else _numbers(block, i)
        if values.any() and values.min() >= 0 and (sums + values <= 1.02 * whole).all():
            columns, sums = [*columns, i], sums + values
    return sorted(columns)


def _beside(block: Block, apart: Sequence[int], reading: Reading) -> Rows:
    """Its states, and the columns beside them that are not among `apart`."""
    titles = {i: block.title(i) for i in block.span if i not in apart} | {block.side: "state"}
    side = list(filter(None, block.column(block.side)))
    if block.span.start < block.side and not block.title(block.span.start):
        acts = len(set(side)) < len(side) and "action" not in claims(list(block.top), BESIDE)
        titles[block.span.start] = "action" if acts else "column 1"
    if apart:
        titles = {i: title for i, title in titles.items() if not TOTAL.search(title)}
    reading.seen[block.title(block.side)] = True
    table = block.cells(titles)
    # Without this column, a row whose state is left blank would be dropped as empty.
    table = table._replace(
        cells=table.cells.with_columns(line=pl.lit(0)), titles=[*table.titles, "\0"]
    )
    columns = {
        **reading.applied(BESIDE if apart else REWARD_COLUMNS),
        "line": ROLES["step"]._replace(chosen=["\0"]),
    }
    rows = as_rows(table, columns, reading)
    named = {role: title for role, title in rows.titles.items() if role != "line"}
    rows = replace(rows, frame=rows.frame.drop("line"), titles=named, locate=block.where)
    return with_repeats(rows, "state", "action")


def _melted(rows: Rows, block: Block, columns: Sequence[int], key: str, amount: str) -> Rows:
    """A row for each cell under `columns`, with its title as `key`."""
    titles = pl.Series([block.title(i) for i in columns], dtype=pl.String)
    figures = pl.Series(
        [cell or None for i in columns for cell in block.column(i)], dtype=pl.String
    )
    row, column = np.divmod(np.arange(len(rows) * len(columns)), len(columns))
    place = column * len(block.body) + rows.frame[ROW].to_numpy()[row]
    frame = rows.frame[row].with_columns(**{key: titles[column], amount: figures[place]})
    return replace(rows, frame=frame, titles={**rows.titles, key: key, amount: amount}, others=[])


def _outcomes(block: Block, listed: Set[str], reading: Reading) -> Rows:
    """A blank, a dash or 0 is no outcome. So a row of nothing else is an unavailable action."""
    columns = _next_states(block, listed)
    beside = _beside(block, columns, reading)
    check_unused(beside, cells.payoff(beside) is not None)
    rows = _melted(beside, block, columns, "next_state", "probability")
    typed = rows.frame["probability"]
    nothing = [
        c for c in typed.drop_nulls().unique() if c in cells.NOTHING or cells.parse_number(c) == 0
    ]
    return rows.filter(typed.is_not_null() & ~typed.is_in(nothing))


def _actions(blocks: Sequence[Block]) -> list[str]:
    """From the first kind of caption that tells all the blocks apart."""
    kinds = list(zip(*(block.captions for block in blocks), strict=True))
    named_sheets = not any(re.fullmatch(r"Sheet ?\d+", title) for title in kinds[-1])
    for captions in kinds[-1:] * named_sheets + kinds:
        names = [re.sub(r"(?i)^action\b[\s:=]*(?=\w)|:$", "", caption) for caption in captions]
        if all(names) and len(set(names)) == len(names):
            return names
    raise Error(
        f"The matrices at {blocks[0].where()} and {blocks[1].where()} need the names of their "
        "actions. Put each name in its matrix's corner or right above it."
    )


def _with_action(rows: Rows, name: str) -> Rows:
    rows = replace(rows, titles={**rows.titles, "action": "action"})
    return rows.with_cells("action", pl.repeat(name, len(rows), eager=True))


def _joined(tables: Sequence[Rows]) -> Rows:
    for table in tables:
        if differ := table.titles.keys() ^ tables[0].titles.keys():
            raise Error(
                f"Of the blocks at {tables[0].locate(-1)} and {table.locate(-1)}, only one has "
                f"{listing(sorted(differ))}. Give them the same columns."
            )
    frame = pl.concat(table.frame.select(ROW, *tables[0].titles) for table in tables)
    owner, row = np.repeat(np.arange(len(tables)), [len(t) for t in tables]), frame[ROW]
    sources = {table.name for table in tables}
    return replace(
        tables[0],
        frame=frame.drop(ROW).with_row_index(ROW),
        others=tables[0].others if len(tables) == 1 else [],
        name=tables[0].name if len(sources) == 1 else tables[0].name.rpartition("' of ")[2],
        locate=lambda position: tables[owner[position]].locate(row[position]),
    )


def _rewards(blocks: Sequence[Block], moves: Rows, reading: Reading, default: str | None) -> Rows:
    """`default` is what a matrix holds if no caption says so."""
    tables = [_reward_rows(block, moves, reading, default) for block in blocks]
    if len(tables) > 1 and not all("next_state" in t and "action" in t for t in tables):
        caption = next(filter(None, blocks[1].captions[::-1]), "")
        raise Error(
            f"The blocks at {blocks[0].where()} and {blocks[1].where()} each hold amounts, and a "
            f"model has one reward or cost. Work them into one. {set_aside(caption)}"
        )
    return _joined(tables)


def _reward_rows(block: Block, moves: Rows, reading: Reading, default: str | None) -> Rows:
    states, actions = _names(moves, "state") | _names(moves, "next_state"), _names(moves, "action")
    if claims(list(block.top), reading.applied(PAYOFFS)).keys() - {IGNORED}:
        return _beside(block, [], reading)
    block = block.spelt(states | actions)
    paid, across = _claimed(block.captions, reading) or default, block.top.keys()
    words = " ".join(block.captions)
    named = [a for a in actions if re.search(rf"(?<!\w){re.escape(a)}(?!\w)", words)]
    by_action = not named and len(across & actions) >= max(1, len(across & states))
    if paid is None or not (by_action or across & states):
        caption = next(filter(None, block.captions[::-1]), "")
        raise Error(
            f"The block at {block.where()} has numbers for each state. If they are the rewards or "
            f"costs, write 'reward' or 'cost' in its corner, and the actions or the next states "
            f"across its top. {set_aside(caption)}"
        )
    if by_action and actions == states:
        raise Error(
            f"The columns at {block.where()} could be actions or next states. Give the rewards "
            "as a table of state, action, reward."
        )
    key, columns = (
        ("action", _under(block, actions)) if by_action else ("next_state", _under(block, states))
    )
    beside = _beside(block, columns, reading)
    check_unused(beside, True)
    rows = _melted(beside, block, columns, key, paid)
    if by_action:
        return rows.filter(rows.frame[paid].is_not_null() & ~rows.frame[paid].is_in(cells.NOTHING))
    # A matrix has a cell for each next state, whether or not it can follow.
    rows = _with_action(rows, max(named, key=len)) if named else rows
    keys = [role for role in ("state", "action", "next_state") if role in rows]
    possible = moves.frame.select(pl.col(keys).cast(pl.String))
    frame = rows.frame.join(possible, keys, "semi").with_columns(pl.col(paid).fill_null("0"))
    return replace(rows, frame=frame)
