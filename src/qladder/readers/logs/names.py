"""Keeping stray spellings, and marks for "missing", out of a log's names and rewards."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from qladder.model.arrays import Bools, Ints
from qladder.model.names import Names
from qladder.readers.logs.dependence import MOST_ROWS, dependence
from qladder.readers.logs.sequence import Order
from qladder.readers.tables import cells, contents
from qladder.readers.tables.lookalikes import AS_TYPED, elaborations, lookalikes, misspellings
from qladder.readers.tables.rows import Rows
from qladder.runtime.errors import Error, listing

# A spelling that is this much rarer than its lookalike is a slip for it.
RARER = 10
# The numbers that stand for a missing one.
SENTINELS = {sign * (10**digits - 1) for sign in (1, -1) for digits in range(2, 10)}
# Doing nothing, or having no fault, is often called so.
LIKELY_NAMES = "none", "nil"


class Named(NamedTuple):
    """The names in some columns, and each cell's position among them, or -1 for a blank."""

    roles: Sequence[str]
    names: Names
    codes: list[Ints]

    @classmethod
    def read(cls, rows: Rows, kind: str, roles: Sequence[str]) -> Named:
        return cls(roles, *cells.names(rows, kind, *roles, gaps=True))

    def counts(self) -> list[Ints]:
        """For each column, how often it has each name."""
        return [np.bincount(codes + 1, minlength=len(self.names) + 1)[1:] for codes in self.codes]

    def refuse(self, rows: Rows, name: int, remedy: str) -> Error:
        role, codes = next(c for c in zip(self.roles, self.codes, strict=True) if name in c[1])
        return rows.refuse(int(np.argmax(codes == name)), role, f"{remedy} {AS_TYPED}")


def respelt(
    rows: Rows, named: Named, idle: Bools | None, declared: Collection[object]
) -> tuple[Rows, Named, list[str]]:
    """Mend what is certain, and say so: a rare lookalike, and a placeholder that follows no act.

    Args:
        idle: For actions, the rows that pay nothing and so may have none.
        declared: The names that the user has called terminal.
    """
    names = named.names
    if not isinstance(names[0], str):
        return rows, named, []
    groups = lookalikes(names)
    lowered = names.to_series("name").str.to_lowercase()
    placeholders = lowered.is_in(cells.MISSING | cells.NOTHING).arg_true().to_list()
    if not groups and not placeholders:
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
    texts = pl.Series(
        [*(meant.get(i, name) for i, name in enumerate(names)), None], dtype=pl.String
    )
    for role, codes in zip(named.roles, named.codes, strict=True):
        rows = rows.with_cells(role, texts.gather(np.where(codes < 0, len(names), codes)))
    words = [f"{names[i]!r} as {'blank' if to is None else repr(to)}" for i, to in meant.items()]
    more = f"; and {len(words) - 8:,} more" if words[8:] else ""
    note = f"Among the {names.kind}s, these were read so: {'; '.join(words[:8])}{more}."
    return rows, Named.read(rows, names.kind, named.roles), [note]


def check_names(rows: Rows, named: Named, signs: Sequence[Ints], ends: Bools) -> None:
    """Refuse a name that seems to be a placeholder or a slip.

    Args:
        signs: Other columns, in which the rows of a true name would differ from the rest.
        ends: The rows that end an episode, whose next states matter to nothing.
    """
    names, own = named.names, named.codes[0]

    def is_distinct(name: int, others: Bools) -> bool:
        """Whether its rows differ from those of some other names."""
        kept = np.flatnonzero((others | (own == name))[:MOST_ROWS])
        return any(dependence(own[kept] == name, sign[kept]).strong for sign in signs)

    if not isinstance(names[0], str):
        wild = sorted(SENTINELS.intersection((names[0], names[-1])))
        rest = [abs(name) for name in (*names[:2], *names[-2:]) if name not in wild]
        for name in wild:
            stands_out = rest and abs(name) > 5 * max(rest)
            if stands_out and names.index(name) in own:
                raise named.refuse(rows, names.index(name), _if_missing(names.kind))
        common = names[0] == -1 and np.count_nonzero(own[:MOST_ROWS] == 0) >= 30
        if common and names.kind == "state" and not is_distinct(0, own >= 0):
            raise named.refuse(rows, 0, _if_missing(names.kind))
        return
    counts = named._replace(codes=[own, *(codes[~ends] for codes in named.codes[1:])]).counts()
    total = np.sum(counts, axis=0)
    text = names.to_series("name")
    words = text.filter(~text.str.contains(r"^[-+<>≤≥(\[]*\d[\d.,\s+%)\]-]*$"))
    for name in text.str.to_lowercase().is_in(cells.MISSING | cells.NOTHING).arg_true():
        share, word = counts[0][name] / len(own), names[name].casefold()
        plain = word in cells.MISSING
        idle = names.kind == "action" and not plain and word != "unknown"
        likely_name = idle or word in LIKELY_NAMES
        if plain and len(words) == 1 < len(names) - 1:
            missing = True
        elif likely_name:
            lone = counts[0][name] == 1 and len(own) >= 25 and not word.isalpha()
            missing = (share < 0.02 or lone) and not is_distinct(name, own >= 0)
        elif len(own) < 200:
            missing = share * len(names) < 0.75 and (len(own) >= 30 or len(counts) == 1)
        else:
            missing = (plain and share * len(names) < 0.15) or not is_distinct(name, own >= 0)
        if missing and share:
            raise named.refuse(rows, name, _if_missing(names.kind))
    odd, kind = min(
        (words, "numbers"),
        (text.filter(~text.is_in(words.implode())), "words"),
        key=lambda part: len(part[0]),
    )
    for name in map(names.index, odd if len(odd) <= 2 <= len(names) - len(odd) else ()):
        stray = 0 < 20 * counts[0][name] <= len(own) and names[name].casefold() not in LIKELY_NAMES
        if stray and (counts[0][name] <= 3 or not is_distinct(name, own >= 0)):
            raise named.refuse(rows, name, f"The other {names.kind}s are {kind}. Mend it.")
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
        if alike and not systematic and (few or not is_distinct(name, own == usual)):
            raise named.refuse(rows, name, f"Did you mean {names[usual]!r}?")


def check_amounts(rows: Rows, role: str, steps: Mapping[str, Any], order: Order) -> None:
    """Refuse a reward such as -999 that stands apart, and comes now and then on many transitions.

    A true penalty comes with all the rows of a few.
    """
    known = np.flatnonzero(steps["next_state"][:MOST_ROWS] >= 0)
    paid = np.nan_to_num(steps["reward"][known])
    for wild in SENTINELS.intersection((paid.min(initial=0), paid.max(initial=0))):
        marked = paid == wild
        if abs(wild) < 999 or (paid[~marked] / wild).max(initial=0) >= 0.2:
            continue
        parts = "state", "action", "next_state", "terminated"
        transition = contents.codes(*(steps[part][known] for part in parts))
        hit = np.unique(transition[marked])
        if len(hit) >= 3 and 4 * marked.sum() < np.isin(transition, hit).sum():
            remedy = f"{_if_missing(role)} If it is right, pass exact_names=True (--exact-names)."
            raise rows.refuse(order.row(int(known[np.argmax(marked)])), role, remedy)


def _if_missing(kind: str) -> str:
    return (
        f"If the {kind} is missing there, fill it in, or delete the row and give the log a column "
        "of steps or dates to show the gap."
    )


def check_last_states(rows: Rows, named: Named, last: Ints, lengths: Ints, ends: Bools) -> None:
    """Refuse a next state that marks where the log stops, such as END or -1, and is no state.

    Args:
        last: The last row of each episode, and `lengths` its length.
        ends: The rows that end an episode.
    """
    state, after = named.codes
    last, lengths = last[~ends[last]], lengths[~ends[last]]
    marks, counts = np.unique(after[last], return_counts=True)
    for name, count in zip(
        marks[~np.isin(marks, state)], counts[~np.isin(marks, state)], strict=True
    ):
        if name < 0:
            continue
        marked = after[last] == name
        # A true state comes when the state before leads to it, and not when time is up.
        timed = count >= 3 and np.ptp(lengths[marked]) == 0 and lengths[marked][0] >= 3
        timed = timed and len(np.unique(state[last[marked]])) > 1 and marked.all()
        number = named.names[name]
        below = number == -1 and name == 0 and len(np.unique(state[last[marked]])) > 1
        if timed or below or (isinstance(number, int) and number in SENTINELS and abs(number) > 99):
            raise named.refuse(
                rows,
                name,
                f"No row acts in it. If it stands for an unknown next state, leave it blank. If "
                f"episodes end there, pass terminal={listing([number])} (--terminal).",
            )
