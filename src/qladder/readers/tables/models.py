"""Models from a table with a row for each outcome."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from qladder.model.arrays import Bools, Floats, Ints
from qladder.model.build import Draft, build, check_terminal_rewards, state_mask
from qladder.model.mdp import MDP, Spaces
from qladder.model.names import Names
from qladder.readers.tables import cells, contents
from qladder.readers.tables.columns import ROLES, MissingColumn, Reading, Titles, spelling
from qladder.readers.tables.lookalikes import AS_TYPED, elaborations, lookalikes, misspellings
from qladder.readers.tables.margins import with_repeats
from qladder.readers.tables.matrices import read_matrices, read_reward_matrices
from qladder.readers.tables.reader import is_workbook, read_table
from qladder.readers.tables.rewards import COLUMNS as REWARD_COLUMNS
from qladder.readers.tables.rewards import join_rewards
from qladder.readers.tables.rounding import sum_tolerance, undo_rounding, with_percentages
from qladder.readers.tables.rows import Rows
from qladder.readers.tables.unused import check_unused, splitting_column
from qladder.runtime.errors import Error, listing, suggest
from qladder.runtime.forks import fork_safe

COLUMNS = {
    role: ROLES[role]._replace(required=role in ("state", "next_state", "probability"))
    for role in ("state", "action", "next_state", "probability", "reward", "cost", "terminated")
}


@fork_safe
def from_table(
    table: Any,
    rewards: Any = None,
    *,
    columns: Mapping[str, Titles] | None = None,
    ignore: Titles = None,
    start: object = None,
    terminal: object = None,
    discount: float | None = None,
    minimize: bool = False,
    encoding: str | None = None,
    sheet: str | None = None,
    rewards_sheet: str | None = None,
    exact_names: bool = False,
) -> MDP:
    """A model from the columns `state, action, next_state, probability, reward`, or from matrices.

    A `cost` column in place of `reward` makes a model of costs, and a `terminated` column marks
    the rows that end an episode. With no `action` column, the table is a Markov chain. Any other
    column that could change the answer is refused, until it is given a role or set aside.

    Args:
        table: The path of a CSV, TSV, xlsx or Parquet file, or a polars or pandas frame.
        rewards: A second table, of `state, action, reward`, if the first has no rewards.
        columns: `{role: title}`, for the columns that have other titles.
        ignore: The titles of the columns to set aside.
        encoding: A text file's encoding, if it is not Unicode.
        sheet: The name of a workbook's sheet, if more than one has the columns.
        rewards_sheet: Likewise for the rewards. Given alone, it is in the workbook `table`.
        exact_names: Take every name as typed, even one that looks like a slip.

    The other arguments are those of `from_arrays`.
    """
    reading = Reading.of(columns, ignore, encoding, exact_names)
    options = {"start": start, "terminal": terminal, "discount": discount, "minimize": minimize}
    mdp = read_model_table(table, rewards, reading, sheet, rewards_sheet, **options)
    reading.check()
    return mdp


def read_model_table(
    table: Any,
    rewards: Any,
    reading: Reading,
    sheet: str | None,
    rewards_sheet: str | None,
    **options: Any,
) -> MDP:
    """`from_table`, but for the check of the user's titles, which a later table may yet have."""
    apart = rewards is not None or rewards_sheet is not None
    second, notes = None, []
    try:
        rows = with_repeats(read_table(table, COLUMNS, reading, sheet), "state", "action")
        notes.append(rows.columns_used())
        if not apart and sheet is None and is_workbook(table) and cells.payoff(rows) is None:
            with suppress(MissingColumn):  # Rewards on a sheet of their own must not be missed.
                second = read_table(table, REWARD_COLUMNS, reading)
                notes.append(second.columns_used())
    except MissingColumn as error:
        if (matrices := read_matrices(table, reading, sheet, apart)) is None:
            layout = "A matrix needs the same states down its left side and across its top."
            raise Error(f"{error} {layout}") from None
        rows, second, notes = matrices
    _check_is_model(rows)
    if apart:
        second = _rewards(table if rewards is None else rewards, rows, reading, rewards_sheet)
        notes.append(second.columns_used())
    return _model(rows, second, notes, reading.exact_names, **options)


def _rewards(source: Any, moves: Rows, reading: Reading, sheet: str | None) -> Rows:
    try:
        return read_table(source, REWARD_COLUMNS, reading, sheet)
    except MissingColumn:
        if (matrix := read_reward_matrices(source, moves, reading, sheet)) is None:
            raise
        return matrix


def _model(
    rows: Rows,
    second: Rows | None,
    sources: list[str],
    exact_names: bool,
    *,
    start: object,
    terminal: object,
    discount: float | None,
    minimize: bool,
) -> MDP:
    states, (state, next_state) = cells.names(rows, "state", "state", "next_state")
    actions, action = Names("action", range(1)), np.zeros_like(state)
    if "action" in rows:
        actions, (action,) = cells.names(rows, "action", "action")
    ends = cells.flags(rows, "terminated")
    rows, probability = with_percentages(rows, state, action)
    if np.isnan(probability).any():
        raise rows.refuse(int(np.argmax(np.isnan(probability))), "probability", "Give a number.")
    paid = cells.payoff(rows if second is None else second)
    check_unused(rows, paid is not None)

    spaces, start = Spaces(states, actions), cells.as_typed(states, start)
    declared = state_mask(states, cells.as_typed(states, terminal))
    possible = (probability != 0) & ~declared[state]
    notes = _dead_ends(rows, states, state, next_state, possible & ~ends, declared)
    if not exact_names:
        _check_slips(rows, states, state, action, next_state, probability, start)
    if second is None:
        reward = cells.numbers(rows, paid) if paid else _no_rewards(rows)
    else:
        positions = {"state": state, "action": action, "next_state": next_state}
        reward = join_rewards(second, rows, positions, spaces, possible)
    draft = Draft.from_rows(state, action, next_state, probability, reward, ends, rows.where)
    assert draft.origin is not None
    by_state = second is not None and "action" not in second and "next_state" not in second
    check_terminal_rewards(draft, spaces, declared, by_state)
    place = partial(draft.place, spaces)
    notes += undo_rounding(rows, draft.probability, draft.first_outcome, draft.origin, place)
    alike = [] if exact_names else _alike(spaces)
    try:
        return build(
            draft,
            spaces,
            start=start,
            terminal=declared,
            discount=discount,
            minimize=minimize or paid == "cost",
            notes=notes + alike + sources,
            sum_tolerance=sum_tolerance(rows),
        )
    except Error as error:
        if contents.adds_up(probability, contents.codes(state, action)):
            raise
        hints = *alike, _why_sums_miss(rows, probability, state, action, next_state)
        raise Error(" ".join([str(error), *filter(None, hints)])) from None


def _why_sums_miss(
    rows: Rows, probability: Floats, state: Ints, action: Ints, next_state: Ints
) -> str:
    if contents.adds_up(probability, contents.codes(next_state, action)):
        return (
            "They add up for each next state instead. Swap the two: a matrix has a row per state."
        )
    pairs = contents.codes(state, action)
    if np.bincount(pairs, probability).max() > 5 and probability.max() <= 1:
        return "If this is a log, read it with read_log, or name its episodes: --column episode=..."
    return splitting_column(rows, probability, pairs)


def _check_is_model(rows: Rows) -> None:
    for column in rows.others:
        if spelling(column.name) in ("episode", "truncated"):
            raise Error(
                f"With its column {column.name!r}, {rows.name} is a log and not a model. Read it "
                "with read_log, or run qladder train on it."
            )
        if spelling(column.name) == "idoutcome" and column.drop_nulls().n_unique() > 1:
            raise Error(
                f"The column {column.name!r} of {rows.name} numbers several models in one table. "
                "Keep the rows of one of them."
            )


def _no_rewards(rows: Rows) -> Floats:
    if "action" in rows:
        raise Error(
            f"There is no column 'reward' or 'cost' in {rows.name}. Add one. If they are in a "
            "table of their own, give it as rewards= (--rewards on the command line)."
        )
    return np.zeros(len(rows))


def _alike(spaces: Spaces) -> list[str]:
    """Notes on names such as "run" and "Run", each of which has rows that hold together."""
    return [
        f"These {names.kind}s look alike, and are kept apart: "
        f"{'; '.join(listing(names[i] for i in group) for group in groups[:5])}"
        f"{'; and more' if groups[5:] else ''}. If they are the same, spell them one way."
        for names in (spaces.states, spaces.actions)
        if (groups := lookalikes(names))
    ]


def _check_slips(
    rows: Rows,
    states: Names,
    state: Ints,
    action: Ints,
    next_state: Ints,
    probability: Floats,
    start: object,
) -> None:
    """Refuse a state that is spelt nearly as another, and has just the actions which that lacks.

    It must differ only in case or punctuation, or else be one to which no other state leads.
    """
    if not isinstance(states[0], str):
        return
    arrivals = np.bincount(
        next_state[(next_state != state) & (probability != 0)], None, len(states)
    )
    unreached = arrivals == 0
    if isinstance(start, str) and start in states:
        unreached[states.index(start)] = False
    slips = *misspellings(states, unreached), *elaborations(states, unreached, ~unreached)
    pairs = [(i, j) for i, near in slips for j in near]
    for group in lookalikes(states):
        usual = max(group, key=arrivals.__getitem__)
        pairs += [(i, usual) for i in group if i != usual]
    if not pairs:
        return
    order = np.argsort(state, kind="stable")
    first = np.searchsorted(state[order], np.arange(len(states) + 1))
    for stray, usual in pairs:
        own, other = (order[first[i] : first[i + 1]] for i in (stray, usual))
        if len(own) and len(other) and set(action[own]).isdisjoint(action[other]):
            advice = f"Did you mean {states[usual]!r}, which lacks its actions? {AS_TYPED}"
            raise rows.refuse(int(own[0]), "state", advice)


def _dead_ends(
    rows: Rows, states: Names, state: Ints, next_state: Ints, possible: Bools, declared: Bools
) -> list[str]:
    """Refuse a state with no rows unless it is terminal: a slip must not be a free exit."""
    has_rows = np.bincount(state, minlength=len(states)) > 0
    dangling = np.flatnonzero(possible & ~(has_rows | declared)[next_state])
    if not len(dangling):
        return []
    if spelling(rows.titles["state"]) == "idstatefrom":
        listed = _named(states, np.unique(next_state[dangling]))
        return [f"These states have no rows, so they are terminal: {listing(listed, 20)}."]
    name = states[next_state[dangling[0]]]
    nearest = (
        suggest(name, _named(states, np.flatnonzero(has_rows))) if isinstance(name, str) else ""
    )
    raise Error(
        f"At {rows.where(int(dangling[0]))}, the next state {name!r} has no rows of its own."
        f"{nearest} If the episode ends there, declare it with terminal={name!r} (--terminal on "
        "the command line) or a terminated column."
    )


def _named(states: Names, positions: Ints) -> Iterable[Any]:
    return (states[position] for position in positions)
