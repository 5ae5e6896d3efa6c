"""Models from a table with a row for each outcome."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import compress

import numpy as np

from qladder.model.arrays import Bools, Floats, Ints
from qladder.model.build import Draft, build, check_terminal_rewards, state_mask
from qladder.model.mdp import MDP, Spaces
from qladder.model.names import Names
from qladder.readers.tables import cells, contents
from qladder.readers.tables.columns import ROLES, MissingColumn, Reading, Titles, normalized
from qladder.readers.tables.contents import group_ids
from qladder.readers.tables.lookalikes import EXACT_HINT, elaborations, lookalikes, misspellings
from qladder.readers.tables.margins import fill_repeated_names
from qladder.readers.tables.matrices import ModelRows, read_matrices, read_reward_matrices
from qladder.readers.tables.probabilities import read_probabilities, sum_tolerance, undo_rounding
from qladder.readers.tables.reader import TableSource, has_sheets, read_table
from qladder.readers.tables.rewards import REWARD_COLUMNS, join_rewards
from qladder.readers.tables.rows import Rows
from qladder.readers.tables.unused import check_unused, splitting_hint
from qladder.runtime.errors import Error, listing, suggest
from qladder.runtime.forks import fork_safe

COLUMNS = ROLES.select(
    "state action next_state probability reward cost terminated", "next_state probability"
)


@fork_safe
def from_table(
    table: TableSource,
    rewards: TableSource | None = None,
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
    sheets = sheet, rewards_sheet
    mdp = read_model_table(table, rewards, reading, *sheets, start, terminal, discount, minimize)
    reading.check()
    return mdp


def read_model_table(
    table: TableSource,
    rewards: TableSource | None,
    reading: Reading,
    sheet: str | None,
    rewards_sheet: str | None,
    start: object,
    terminal: object,
    discount: float | None,
    minimize: bool,
) -> MDP:
    """`from_table`, for a caller that makes the `Reading`, and checks it after its last table."""
    apart = rewards is not None or rewards_sheet is not None
    rows, reward_rows, sources = _read_transitions(table, reading, sheet, apart)
    _check_is_model(rows)
    if apart:
        source = table if rewards is None else rewards
        reward_rows = _read_rewards(source, rows, reading, rewards_sheet)
    if reward_rows is not None:
        sources.append(reward_rows.columns_used())

    states, (state, next_state) = cells.names(rows, "state", "state", "next_state")
    actions, action = Names("action", range(1)), np.zeros_like(state)
    if "action" in rows:
        actions, (action,) = cells.names(rows, "action", "action")
    positions = {"state": state, "action": action, "next_state": next_state}
    ends = cells.flags(rows, "terminated")
    rows, probability = read_probabilities(rows, state, action)
    rows.refuse_any(np.isnan(probability), "probability", "Give a number.")
    reward_role = (rows if reward_rows is None else reward_rows).reward_role()
    check_unused(rows, reward_role is not None)

    spaces, start = Spaces(states, actions), cells.typed_names(states, start)
    declared = state_mask(states, cells.typed_names(states, terminal))
    possible = (probability != 0) & ~declared[state]
    notes = _check_dead_ends(rows, states, positions, possible & ~ends, declared)
    if not reading.exact_names and isinstance(states[0], str):
        _check_typos(rows, states, positions, probability, start)
    if reward_rows is not None:
        reward = join_rewards(reward_rows, rows, positions, spaces, possible)
    elif reward_role is None and "action" in rows:
        raise Error(
            f"There is no column 'reward' or 'cost' in {rows.name}. Add one. If they are in a "
            "table of their own, give it as rewards= (--rewards on the command line)."
        )
    else:
        reward = cells.numbers(rows, reward_role) if reward_role else np.zeros(len(rows))

    draft = Draft.from_rows(state, action, next_state, probability, reward, ends, rows.where)
    assert draft.origin is not None
    by_state = reward_rows is not None and {"action", "next_state"}.isdisjoint(reward_rows.titles)
    check_terminal_rewards(draft, spaces, declared, by_state)
    place = partial(draft.place, spaces)
    notes += undo_rounding(rows, draft.probability, draft.first_outcome, draft.origin, place)
    alike = [] if reading.exact_names else _lookalike_notes(spaces)
    try:
        return build(
            draft,
            spaces,
            start=start,
            terminal=declared,
            discount=discount,
            minimize=minimize or reward_role == "cost",
            notes=notes + alike + sources,
            sum_tolerance=sum_tolerance(rows),
        )
    except Error as error:
        if contents.sums_to_one(probability, pairs := group_ids(state, action)):
            raise
        why = _why_sums_miss(rows, probability, pairs, group_ids(next_state, action))
        raise Error(" ".join(filter(None, [str(error), *alike, why]))) from None


def _read_transitions(
    table: TableSource, reading: Reading, sheet: str | None, apart: bool
) -> ModelRows:
    """Read outcomes from rows or else matrices, and seek rewards unless they are `apart`."""
    try:
        rows, rewards = fill_repeated_names(read_table(table, COLUMNS, reading, sheet)), None
    except MissingColumn as error:
        if (matrices := read_matrices(table, reading, sheet, apart)) is None:
            layout = "A matrix needs the same states down its left side and across its top."
            raise Error(f"{error} {layout}") from None
        return matrices
    if not apart and sheet is None and has_sheets(table) and rows.reward_role() is None:
        with suppress(MissingColumn):  # Rewards on a sheet of their own must not be missed.
            rewards = read_table(table, REWARD_COLUMNS, reading)
    return rows, rewards, [rows.columns_used()]


def _read_rewards(source: TableSource, rows: Rows, reading: Reading, sheet: str | None) -> Rows:
    try:
        return read_table(source, REWARD_COLUMNS, reading, sheet)
    except MissingColumn:
        if (matrix := read_reward_matrices(source, rows, reading, sheet)) is None:
            raise
        return matrix


def _why_sums_miss(rows: Rows, probability: Floats, pairs: Ints, transposed: Ints) -> str:
    """Advice for probabilities that miss 1. Rows are grouped by action and state, or next state."""
    if contents.sums_to_one(probability, transposed):
        return (
            "They add up for each next state instead. Swap the two: a matrix has a row per state."
        )
    if np.bincount(pairs, probability).max() > 5 and probability.max() <= 1:
        return "If this is a log, read it with read_log, or name its episodes: --column episode=..."
    return splitting_hint(rows, probability, pairs)


def _check_is_model(rows: Rows) -> None:
    """Refuse a log, or several models in one table."""
    for column in rows.unused:
        if normalized(column.name) in ("episode", "truncated"):
            raise Error(
                f"With its column {column.name!r}, {rows.name} is a log and not a model. Read it "
                "with read_log, or run qladder train on it."
            )
        if normalized(column.name) == "idoutcome" and column.drop_nulls().n_unique() > 1:
            raise Error(
                f"The column {column.name!r} of {rows.name} numbers several models in one table. "
                "Keep the rows of one of them."
            )


def _lookalike_notes(spaces: Spaces) -> list[str]:
    """Notes on names such as "run" and "Run", which are kept as different names."""
    return [
        f"These {names.kind}s look alike, and are kept apart: "
        f"{'; '.join(listing(names[i] for i in group) for group in groups[:5])}"
        f"{'; and more' if groups[5:] else ''}. If they are the same, spell them one way."
        for names in (spaces.states, spaces.actions)
        if (groups := lookalikes(names))
    ]


def _check_typos(
    rows: Rows, states: Names, positions: Mapping[str, Ints], probability: Floats, start: object
) -> None:
    """Refuse a state that is spelt nearly as another, and has just the actions which that lacks.

    It must differ only in case or punctuation, or else be one to which no other state leads.
    """
    state, action, next_state = positions.values()
    leaves = (next_state != state) & (probability != 0)
    arrivals = np.bincount(next_state[leaves], minlength=len(states))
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
            advice = f"Did you mean {states[usual]!r}, which lacks its actions? {EXACT_HINT}"
            raise rows.refuse(int(own[0]), "state", advice)


def _check_dead_ends(
    rows: Rows, states: Names, positions: Mapping[str, Ints], goes_on: Bools, terminal: Bools
) -> list[str]:
    """Refuse a next state that has no rows and is not terminal, or return a note if allowed."""
    state, _, next_state = positions.values()
    has_rows = np.bincount(state, minlength=len(states)) > 0
    dangling = np.flatnonzero(goes_on & ~(has_rows | terminal)[next_state])
    if not len(dangling):
        return []
    if normalized(rows.titles["state"]) == "idstatefrom":  # by that format's own rule
        listed = listing((states[i] for i in np.unique(next_state[dangling])), 20)
        return [f"These states have no rows, so they are terminal: {listed}."]
    name = states[next_state[dangling[0]]]
    nearest = suggest(name, compress(states, has_rows)) if isinstance(name, str) else ""
    raise Error(
        f"At {rows.where(int(dangling[0]))}, the next state {name!r} has no rows of its own."
        f"{nearest} If the episode ends there, declare it with terminal={name!r} (--terminal on "
        "the command line) or a terminated column."
    )
