"""Reading a log's states and actions, and keeping stray spellings and placeholders out."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from qladder.model.arrays import Bools, Floats, Ints
from qladder.model.log import UNKNOWN, Log
from qladder.model.names import Names
from qladder.readers.logs.dependence import MAX_TEST_ROWS, dependence
from qladder.readers.logs.steps import Order
from qladder.readers.tables import cells
from qladder.readers.tables.columns import as_titles
from qladder.readers.tables.contents import group_ids
from qladder.readers.tables.lookalikes import EXACT_HINT, elaborations, lookalikes, misspellings
from qladder.readers.tables.rows import Rows
from qladder.runtime.errors import Error

# A spelling that is this much rarer than its lookalike is a slip for it.
RARER = 10
# The numbers that stand for a missing one.
SENTINELS = {sign * (10**digits - 1) for sign in (1, -1) for digits in range(2, 10)}
# Doing nothing, or having no fault, is often called so.
LIKELY_NAMES = "none", "nil"


class NameColumns(NamedTuple):
    """Some columns' shared names, and each cell's position among them or -1 for a blank."""

    roles: Sequence[str]
    names: Names
    codes: list[Ints]

    @classmethod
    def read(cls, rows: Rows, kind: str, roles: Sequence[str]) -> NameColumns:
        return cls(roles, *cells.names(rows, kind, *roles, blanks=True))

    def counts(self) -> list[Ints]:
        """For each column, how often it has each name."""
        return [np.bincount(codes + 1, minlength=len(self.names) + 1)[1:] for codes in self.codes]

    def refuse(self, rows: Rows, name: int, remedy: str) -> Error:
        role, codes = next(c for c in zip(self.roles, self.codes, strict=True) if name in c[1])
        return rows.refuse(int(np.argmax(codes == name)), role, f"{remedy} {EXACT_HINT}")


def read_names(
    rows: Rows, reward: Floats, exact_names: bool, terminal: object
) -> tuple[Rows, NameColumns, list[NameColumns], NameColumns, list[str]]:
    """The table with slips mended; its states, their parts and its actions; and notes on slips."""
    n_parts = sum(role.startswith("state") for role in rows.titles)
    has_next = [f"next_state {i}" in rows for i in range(n_parts)]
    if any(has_next) and not all(has_next):
        raise Error(
            f"Only some of the state's columns have a next in {rows.name}. Give all or none."
        )
    kinds = ["state", "next_state"] if all(has_next) else ["state"]
    groups = [("state", [f"{kind} {i}" for kind in kinds]) for i in range(n_parts)]
    groups.append(("action", ["action"]))
    if "episode" in rows and rows.frame["episode"].dtype == pl.String and not exact_names:
        groups.append(("episode", ["episode"]))
    found, notes = [], []
    for kind, roles in groups:
        named = NameColumns.read(rows, kind, roles)
        if kind == "state":
            rows.refuse_any(named.codes[0] < 0, roles[0])
        if not exact_names and len(named.names):
            idle = np.isnan(reward) if kind == "action" else None
            rows, named, said = _mend_names(rows, named, idle, as_titles(terminal))
            notes += said
        found.append(named)
    if not len(found[n_parts].names):
        raise rows.refuse(0, "action", "Fill it in.")
    return rows, _joined(found[:n_parts]), found[:n_parts], found[n_parts], notes


def _joined(parts: list[NameColumns]) -> NameColumns:
    """The states as tuples of their parts, if they have several."""
    if len(parts) == 1:
        return parts[0]
    table = pl.DataFrame([np.concatenate(part.codes) for part in parts], orient="col")
    seen = table.filter(pl.all_horizontal(pl.all() >= 0)).unique().sort(pl.all())
    found = table.join(seen.with_row_index(), table.columns, "left", maintain_order="left")
    codes = found["index"].cast(pl.Int32).fill_null(UNKNOWN).to_numpy()
    columns = ([part.names[i] for i in c] for part, c in zip(parts, seen, strict=True))
    roles, names = parts[0].roles, Names("state", zip(*columns, strict=True))
    return NameColumns(roles, names, np.split(codes, len(roles)))


def _mend_names(
    rows: Rows, named: NameColumns, idle: Bools | None, declared: Collection[object]
) -> tuple[Rows, NameColumns, list[str]]:
    """Read a rare lookalike as the usual name, and a certain placeholder as blank, with a note.

    Args:
        idle: For actions, the rows that have no reward and so may have no action.
        declared: The names that the user has called terminal.
    """
    names = named.names
    if not isinstance(names[0], str):
        return rows, named, []
    groups, placeholders = lookalikes(names), cells.placeholders(names.to_series("name")).arg_true()
    if not groups and not len(placeholders):
        return rows, named, []
    counts = named.counts()
    total, meant = np.sum(counts, axis=0), dict[int, str | None]()
    for name in placeholders:
        if names.kind == "state":
            blank = not counts[0][name] and names[name] not in declared
        else:
            blank = idle is not None and idle[named.codes[0] == name].all()
        if blank:
            meant[name] = None
    for group in groups:
        usual = max(group, key=total.__getitem__)
        for name in (name for name in group if name != usual and name not in meant):
            if RARER * total[name] <= total[usual]:
                meant[name] = names[usual]
            elif names.kind != "episode":
                remedy = f"Other cells hold {names[usual]!r}. Spell them one way."
                raise named.refuse(rows, name, remedy)
    if not meant:
        return rows, named, []
    # The last is for the position -1.
    texts = pl.Series("", [*(meant.get(i, name) for i, name in enumerate(names)), None], pl.String)
    for role, codes in zip(named.roles, named.codes, strict=True):
        rows = rows.with_cells(role, texts.gather(codes))
    words = [f"{names[i]!r} as {'blank' if to is None else repr(to)}" for i, to in meant.items()]
    more = f"; and {len(words) - 8:,} more" if words[8:] else ""
    note = f"Among the {names.kind}s, these were read so: {'; '.join(words[:8])}{more}."
    return rows, NameColumns.read(rows, names.kind, named.roles), [note]


def check_names(rows: Rows, named: NameColumns, evidence: Sequence[Ints], ends: Bools) -> None:
    """Refuse a name that seems to be a placeholder or a slip.

    Args:
        evidence: Other columns, in which the rows of a true name would differ from the rest.
        ends: The rows that end an episode, whose next states matter to nothing.
    """
    names, own = named.names, named.codes[0]

    def is_distinct(name: int, usual: int | None = None) -> bool:
        """Whether a name's rows differ from those of the `usual` name, or else of all others."""
        first = own[:MAX_TEST_ROWS]
        kept = np.flatnonzero(first >= 0 if usual is None else np.isin(first, (name, usual)))
        return any(dependence(own[kept] == name, sign[kept]).strong for sign in evidence)

    if not isinstance(names[0], str):
        sentinels = sorted(SENTINELS.intersection((names[0], names[-1])))
        rest = [abs(name) for name in (*names[:2], *names[-2:]) if name not in sentinels]
        for name in sentinels:
            stands_out = rest and abs(name) > 5 * max(rest)
            if stands_out and names.index(name) in own:
                raise named.refuse(rows, names.index(name), _if_missing(names.kind))
        common = names[0] == -1 and np.count_nonzero(own[:MAX_TEST_ROWS] == 0) >= 30
        if common and names.kind == "state" and not is_distinct(0):
            raise named.refuse(rows, 0, _if_missing(names.kind))
        return
    counts = named._replace(codes=[own, *(codes[~ends] for codes in named.codes[1:])]).counts()
    total, text = np.sum(counts, axis=0), names.to_series("name")
    words = text.filter(~text.str.contains(r"^[-+<>≤≥(\[]*\d[\d.,\s+%)\]-]*$"))
    for name in cells.placeholders(text).arg_true():
        share, word = counts[0][name] / len(own), names[name].casefold()
        plain = word in cells.MISSING
        idle = names.kind == "action" and not plain and word != "unknown"
        likely_name = idle or word in LIKELY_NAMES
        if plain and len(words) == 1 < len(names) - 1:
            missing = True
        elif likely_name:
            lone = counts[0][name] == 1 and len(own) >= 25 and not word.isalpha()
            missing = (share < 0.02 or lone) and not is_distinct(name)
        elif len(own) < 200:
            missing = share * len(names) < 0.75 and (len(own) >= 30 or len(counts) == 1)
        else:
            missing = (plain and share * len(names) < 0.15) or not is_distinct(name)
        if missing and share:
            raise named.refuse(rows, name, _if_missing(names.kind))

    # A word or two among numbers, or a number or two among words.
    numbers = text.filter(~text.is_in(words.implode()))
    odd, kind = (words, "numbers") if len(words) <= len(numbers) else (numbers, "words")
    for name in map(names.index, odd if len(odd) <= 2 <= len(names) - len(odd) else ()):
        stray = 0 < 20 * counts[0][name] <= len(own) and names[name].casefold() not in LIKELY_NAMES
        if stray and (counts[0][name] <= 3 or not is_distinct(name)):
            raise named.refuse(rows, name, f"The other {names.kind}s are {kind}. Mend it.")

    # A rare name that is nearly a common one.
    rare = (total > 0) & (4 * total <= total.max())
    found = dict(misspellings(names, rare))
    # Where many names are seldom seen, being seldom seen is no sign of a slip.
    if 4 * np.count_nonzero(seldom := (counts[0] == 1) & rare) <= len(names) + 4:
        found |= elaborations(names, seldom, counts[0] >= 50)
    common = dict(misspellings(names, ~rare & (total > 0))) if found else {}
    for name, near in found.items():
        usual = max(near, key=total.__getitem__)
        # Where common names are as near to each other, as LLH is to LHH, they are codes.
        systematic = any(not rare[other] and total[other] for other in common.get(usual, ()))
        few = counts[0][name] <= 3 and 8 * counts[0][name] <= counts[0][usual]
        alike = 4 * total[name] <= total[usual] and counts[0][usual] >= 8
        if alike and not systematic and (few or not is_distinct(name, usual)):
            raise named.refuse(rows, name, f"Did you mean {names[usual]!r}?")


def check_rewards(rows: Rows, role: str, log: Log, order: Order) -> None:
    """Refuse a reward such as -999 that stands apart, and comes now and then on many transitions.

    A true penalty comes with all the rows of a few.
    """
    known = np.flatnonzero(log.next_state[:MAX_TEST_ROWS] >= 0)
    reward = np.nan_to_num(log.reward[known])
    for sentinel in SENTINELS.intersection((reward.min(initial=0), reward.max(initial=0))):
        marked = reward == sentinel
        if abs(sentinel) < 999 or (reward[~marked] / sentinel).max(initial=0) >= 0.2:
            continue
        parts = log.state, log.action, log.next_state, log.terminated
        transition = group_ids(*(part[known] for part in parts))
        hit = np.unique(transition[marked])
        if len(hit) >= 3 and 4 * marked.sum() < np.isin(transition, hit).sum():
            remedy = f"{_if_missing(role)} If it is right, pass exact_names=True (--exact-names)."
            raise rows.refuse(order.row(known[np.argmax(marked)]), role, remedy)


def _if_missing(kind: str) -> str:
    return (
        f"If the {kind} is missing there, fill it in, or delete the row and give the log a column "
        "of steps or dates to show the gap."
    )


def check_last_states(rows: Rows, named: NameColumns, order: Order, ends: Bools) -> None:
    """Refuse a next state that only marks where the log stops, such as END or -1."""
    (state, after), (last, lengths) = named.codes, order.last_rows()
    last, lengths = last[~ends[last]], lengths[~ends[last]]
    marks = np.unique(after[last])
    for code in marks[~np.isin(marks, state) & (marks >= 0)]:
        name, marked = named.names[code], after[last] == code
        follows_many = len(np.unique(state[last[marked]])) > 1
        # A true state comes when the state before leads to it, and not when time is up.
        timed = marked.all() and len(last) >= 3 and np.ptp(lengths) == 0 and lengths[0] >= 3
        sentinel = name in SENTINELS and abs(name) > 99
        if sentinel or (follows_many and (timed or (name == -1 and code == 0))):
            remedy = (
                "No row acts in it. If it stands for an unknown next state, leave it blank. If "
                f"episodes end there, pass terminal={name!r} (--terminal)."
            )
            raise named.refuse(rows, code, remedy)
