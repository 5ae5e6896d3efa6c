"""Models laid out as matrices, with states down the side and next states across the top."""

import re
from collections.abc import Sequence, Set
from dataclasses import replace

import numpy as np
import polars as pl

from qladder.readers.tables import cells
from qladder.readers.tables.blocks import Block, Sheet, check_no_strays, find_blocks
from qladder.readers.tables.columns import IGNORED, ROLES, Reading, ignore_hint, normalized
from qladder.readers.tables.formats.base import HEADER_LINES, Request
from qladder.readers.tables.margins import TOTAL, fill_repeated_names
from qladder.readers.tables.reader import TableSource, assign_roles, read_cells
from qladder.readers.tables.rewards import REWARD_COLUMNS
from qladder.readers.tables.rows import ROW, Rows
from qladder.readers.tables.unused import check_unused
from qladder.runtime.errors import Error, listing

# The columns that may stand beside a matrix.
_BESIDE = ROLES.select("state action reward cost terminated")
_AMOUNTS = ROLES.select("reward cost")

# A row for each outcome, any rewards that were laid out apart, and notes on the outcomes' source.
ModelRows = tuple[Rows, Rows | None, list[str]]


def is_matrix(source: TableSource, reading: Reading, sheet: str | None) -> bool:
    """Whether a table starts with a matrix. A long table of another kind is not read through."""
    request = Request(reading.encoding, sheet, max_rows=2 * HEADER_LINES)
    return bool(_states([Sheet.of(s, request.max_rows) for s in read_cells(source, request)]))


def read_matrices(
    source: TableSource, reading: Reading, sheet: str | None, rewards_apart: bool
) -> ModelRows | None:
    """The model in a matrix for each action, or None if the source has no such matrix.

    Args:
        rewards_apart: Whether the user has said where the rewards are, so that none are sought.
    """
    if not is_matrix(source, reading, sheet):
        return None
    sheets = _read_sheets(source, reading, sheet)
    states = _states(sheets)
    found = find_blocks(sheets, states)
    kept = [block for block in found if _caption_role(block.captions, reading) != IGNORED]
    matrices, others = list[Block](), list[Block]()
    for block in kept:
        (matrices if _holds_transitions(block, states, reading) else others).append(block)
    if not matrices:
        return None
    _check_connected(matrices)
    listed = {label for block in matrices for label in block.column(block.side)}
    tables, notes = [_outcomes(block, listed, reading) for block in matrices], []
    if len(tables) > 1 and not all("action" in table for table in tables):
        actions = _action_names(matrices)
        tables = [_with_action(table, name) for table, name in zip(tables, actions, strict=True)]
        notes = [f"A matrix was read for each action: {listing(actions, 20)}."]
    rows = _concatenated(tables)
    check_no_strays(sheets, found, states | _names(rows, "action"))
    rewards = None if rewards_apart or not others else _joined_rewards(others, rows, reading, None)
    return rows, rewards, [*notes, rows.columns_used()]


def read_reward_matrices(
    source: TableSource, transitions: Rows, reading: Reading, sheet: str | None
) -> Rows | None:
    """The rewards in a matrix of states by actions or by next states, or None if there is none."""
    states = _names(transitions, "state", "next_state")
    sheets, across = _read_sheets(source, reading, sheet), states | _names(transitions, "action")
    found = find_blocks(sheets, states)
    kept = (b.respelled(across) for b in found if _caption_role(b.captions, reading) != IGNORED)
    blocks = [b for b in kept if b.under(across) and (sheet or not _rows_sum_to_one(b, states))]
    if not blocks:
        return None
    check_no_strays([block.sheet for block in blocks], found, across)
    return _joined_rewards(blocks, transitions, reading, "reward")


def _read_sheets(source: TableSource, reading: Reading, sheet: str | None) -> list[Sheet]:
    tables = read_cells(source, Request(reading.encoding, sheet))
    return [Sheet.of(t) for t in tables if _caption_role([t.sheet or ""], reading) != IGNORED]


def _names(rows: Rows, *roles: str) -> set[str]:
    return {name for r in roles if r in rows for name in rows.frame[r].cast(pl.String).drop_nulls()}


def _states(sheets: Sequence[Sheet]) -> set[str]:
    """The names down the side of each block that has numbers under the same names."""
    states = set()
    for block in find_blocks(sheets, None):
        typed = [cell for i in block.under(block.states) for cell in block.column(i) if cell]
        if 2 * sum(cells.parse_number(cell) is not None for cell in typed) > len(typed):
            states |= block.states
    return states


def _check_connected(blocks: Sequence[Block]) -> None:
    """Refuse a matrix that spells all its states in a way of its own."""
    for block in blocks if len(blocks) > 1 else ():
        others = (other for other in blocks if other is not block)
        if not any(other.under(block.states) or block.under(other.states) for other in others):
            raise Error(
                f"The matrix at {block.where()} has no state in common with the others. Give them "
                "the same names, or delete it."
            )


def _caption_role(captions: Sequence[str], reading: Reading) -> str | None:
    """The role that some captions give a block: `IGNORED`, "reward", "cost" or None."""
    titles = [part for text in filter(None, captions) for part in (text, *re.findall(r"\w+", text))]
    found = reading.applied(_AMOUNTS).candidates(titles)
    reading.seen.update({titles[i]: True for matches in found.values() for i in matches})
    return IGNORED if IGNORED in found else min(found, key=found.__getitem__, default=None)


def _rows_sum_to_one(block: Block, states: Set[str]) -> bool:
    """Whether most of a block's rows add up to 1, or to 100, under the states' titles."""
    sums = block.numbers(block.under(states)).sum(axis=0)
    sums = sums[sums != 0]
    return any(2 * np.sum(np.abs(sums / whole - 1) <= 0.02) > len(sums) for whole in (1, 100))


def _holds_transitions(block: Block, states: Set[str], reading: Reading) -> bool:
    if states.isdisjoint(block.top):
        return False
    if _caption_role(block.captions, reading) is None:
        return True
    # A sheet's heading may speak of costs, and costs may add up to 100.
    return bool(block.numbers(block.under(states)).max() <= 1) and _rows_sum_to_one(block, states)


def _next_state_columns(block: Block, listed: Set[str]) -> list[int]:
    """A block's columns of probabilities. The sums show those of states with no rows."""
    columns = block.under(listed)
    sums = block.numbers(columns).sum(axis=0)
    whole = 100 if sums.max() > 1.5 else 1
    for title, i in block.top.items():
        is_role = normalized(title) in ("action", "reward", "cost") or TOTAL.search(title)
        values = np.zeros(1) if i in columns or is_role else block.numbers([i])[0]
        if values.any() and values.min() >= 0 and (sums + values <= 1.02 * whole).all():
            columns, sums = [*columns, i], sums + values
    return sorted(columns)


def _side_columns(block: Block, apart: Sequence[int], reading: Reading) -> Rows:
    """A block's states, and its columns that are not among `apart`, as a table."""
    titles = {i: block.titles[i] for i in block.span if i not in apart} | {block.side: "state"}
    side = list(filter(None, block.column(block.side)))
    if block.span.start < block.side and not block.titles[block.span.start]:
        acts = len(set(side)) < len(side) and "action" not in _BESIDE.candidates(list(block.top))
        titles[block.span.start] = "action" if acts else "column 1"
    if apart:
        titles = {i: title for i, title in titles.items() if not TOTAL.search(title)}
    reading.seen[block.titles[block.side]] = True
    frame = pl.DataFrame([block.series([i]).alias(str(i)) for i in titles])
    table = block.sheet.source._replace(frame=frame, titles=list(titles.values()))
    columns = reading.applied(_BESIDE if apart else REWARD_COLUMNS)
    # A row may be blank here and have its numbers in the matrix.
    rows = assign_roles(table, columns, reading, keep_blank=True)
    return fill_repeated_names(replace(rows, locate=block.where))


def _unpivoted(rows: Rows, block: Block, columns: Sequence[int], key: str, amount: str) -> Rows:
    """A row for each cell under `columns`, with its title as `key` and its text as `amount`."""
    titles = pl.Series([block.titles[i] for i in columns], dtype=pl.String)
    row, column = np.divmod(np.arange(len(rows) * len(columns)), len(columns))
    figures = block.series(columns)[column * len(block.body) + rows.frame[ROW].to_numpy()[row]]
    frame = rows.frame[row].with_columns(**{key: titles[column], amount: figures})
    return replace(rows, frame=frame, titles={**rows.titles, key: key, amount: amount}, unused=[])


def _outcomes(block: Block, listed: Set[str], reading: Reading) -> Rows:
    """A row for each of a matrix's cells but blanks, dashes and zeros."""
    columns = _next_state_columns(block, listed)
    beside = _side_columns(block, columns, reading)
    check_unused(beside, beside.reward_role() is not None)
    rows = _unpivoted(beside, block, columns, "next_state", "probability")
    typed = rows.frame["probability"]
    zeros = [cell for cell in typed.drop_nulls().unique() if cells.parse_number(cell) == 0]
    return rows.filter(typed.is_not_null() & ~typed.is_in([*zeros, *cells.NOTHING]))


def _action_names(blocks: Sequence[Block]) -> list[str]:
    """Each matrix's action, from the first kind of caption that tells them all apart."""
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


def _concatenated(tables: Sequence[Rows]) -> Rows:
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
        unused=tables[0].unused if len(tables) == 1 else [],
        name=tables[0].name if len(sources) == 1 else tables[0].name.rpartition("' of ")[2],
        locate=lambda position: tables[owner[position]].locate(row[position]),
    )


def _joined_rewards(
    blocks: Sequence[Block], transitions: Rows, reading: Reading, default: str | None
) -> Rows:
    """The blocks as one table of rewards. `default` is their role if no caption gives one."""
    tables = [_reward_rows(block, transitions, reading, default) for block in blocks]
    if len(tables) > 1 and not all("next_state" in t and "action" in t for t in tables):
        raise Error(
            f"The blocks at {blocks[0].where()} and {blocks[1].where()} each hold amounts, and a "
            f"model has one reward or cost. Work them into one. {ignore_hint(blocks[1].name)}"
        )
    return _concatenated(tables)


def _reward_rows(block: Block, transitions: Rows, reading: Reading, default: str | None) -> Rows:
    """A block as a table of rewards: it is one, or has actions or next states across its top."""
    states, actions = _names(transitions, "state", "next_state"), _names(transitions, "action")
    if reading.applied(_AMOUNTS).candidates(list(block.top)).keys() - {IGNORED}:
        return _side_columns(block, [], reading)
    block = block.respelled(states | actions)
    role, across = _caption_role(block.captions, reading) or default, block.top.keys()
    words = " ".join(block.captions)
    named = [a for a in actions if re.search(rf"(?<!\w){re.escape(a)}(?!\w)", words)]
    by_action = not named and len(across & actions) >= max(1, len(across & states))
    if role is None or not (by_action or across & states):
        raise Error(
            f"The block at {block.where()} has numbers for each state. If they are the rewards or "
            f"costs, write 'reward' or 'cost' in its corner, and the actions or the next states "
            f"across its top. {ignore_hint(block.name)}"
        )
    if by_action and actions == states:
        raise Error(
            f"The columns at {block.where()} could be actions or next states. Give the rewards "
            "as a table of state, action, reward."
        )
    columns = block.under(actions if by_action else states)
    beside = _side_columns(block, columns, reading)
    check_unused(beside, True)
    rows = _unpivoted(beside, block, columns, "action" if by_action else "next_state", role)
    if by_action:
        return rows.filter(rows.frame[role].is_not_null() & ~rows.frame[role].is_in(cells.NOTHING))
    # A matrix has a cell for each next state, whether or not it can follow.
    rows = _with_action(rows, max(named, key=len)) if named else rows
    keys = [key for key in ("state", "action", "next_state") if key in rows]
    possible = transitions.frame.select(pl.col(keys).cast(pl.String))
    frame = rows.frame.join(possible, keys, "semi").with_columns(pl.col(role).fill_null("0"))
    return replace(rows, frame=frame)
