"""Reading a policy from a table."""

import warnings
from collections.abc import Callable, Mapping

import numpy as np
import polars as pl

from qladder.model.arrays import Floats, Ints, offsets, reduce_rows
from qladder.model.mdp import MDP, Spaces
from qladder.model.policy import NO_ACTION, Policy
from qladder.readers.tables import cells, contents
from qladder.readers.tables.columns import ROLES, Column, Columns, Reading, Titles, role_hint
from qladder.readers.tables.contents import group_ids
from qladder.readers.tables.margins import fill_down
from qladder.readers.tables.probabilities import read_probabilities, undo_rounding
from qladder.readers.tables.reader import TableSource, read_table
from qladder.readers.tables.rows import Rows
from qladder.runtime.errors import Error
from qladder.runtime.forks import fork_safe
from qladder.runtime.memory import check_size

COLUMNS = Columns(
    state=ROLES["state"],
    action=Column([*ROLES["action"].titles, "best action", "policy"], required=True),
    probability=ROLES["probability"],
    t=Column(["t"], numeric=True),
)


@fork_safe
def read_policy(
    table: TableSource,
    model: MDP | Spaces,
    encoding: str | None = None,
    *,
    columns: Mapping[str, Titles] | None = None,
    ignore: Titles = None,
    sheet: str | None = None,
    report: Callable[[str], object] = warnings.warn,
) -> Policy | Floats:
    """A policy from a table of `state, action`.

    A `probability` column makes it stochastic, and it is then returned as an array of states by
    actions. A `t` column gives the step, for a finite horizon.

    Args:
        table: The path of a CSV, TSV, xlsx or Parquet file, or a polars or pandas frame.
        model: The model whose states and actions it names.
        report: Is told which probabilities were rescaled as rounded.

    The other arguments are those of `from_table`.
    """
    reading = Reading.of(columns, ignore, encoding)
    rows = read_table(table, COLUMNS, reading, sheet)
    reading.check()
    return policy_from(rows, model.spaces if isinstance(model, MDP) else model, report)


def policy_from(rows: Rows, spaces: Spaces, report: Callable[[str], object]) -> Policy | Floats:
    """The policy in a table that was read with `COLUMNS`."""
    # Only where a state or a step has several rows can a blank repeat the one above.
    if "t" in rows or "probability" in rows:
        rows = fill_down(rows, "t" if "t" in rows else "state")
    state = cells.positions(rows, "state", spaces.states)
    action = cells.positions(rows, "action", spaces.actions, blanks=True)
    if "probability" in rows:
        return _stochastic(rows, spaces, state, action, report)
    step = cells.numbers(rows, "t") if "t" in rows else np.zeros(len(state))
    whole = (step >= 0) & (step < 2**53) & (step == np.floor(step))
    rows.refuse_any(~whole, "t", "Give a step: 0, 1, 2 and so on.")
    check_size("The policy", 8 * (step.max() + 1) * len(spaces.states), "Check its column t.")
    cell = step.astype(np.int64), state
    choices = np.full((int(step.max()) + 1, len(spaces.states)), NO_ACTION)
    choices[cell] = action
    if (clash := choices[cell] != action).any():
        advice = f"Another row gives it another action. {_repeats_hint(rows, state)}"
        rows.refuse_any(clash, "state", advice)
    return Policy(spaces, choices if "t" in rows else choices[0])


def _repeats_hint(rows: Rows, state: Ints) -> str:
    """Advice on a state's several rows, which names the unused column that may explain them."""
    for column in rows.unused:
        title, values = column.name, contents.as_numbers(rows, column)
        if values is None:
            continue
        if contents.sums_to_one(values, group_ids(state)):
            return f"The column {title!r} adds up to 1. {role_hint('probability', title)}"
        distinct = group_ids(state, contents.as_codes(column)).max() + 1 == len(state)
        if distinct and (values % 1 == 0).all() and not contents.is_identifier(rows, column):
            return f"The column {title!r} may count the steps. {role_hint('t', title)}"
    return "Keep one, or add a probability column."


def _stochastic(
    rows: Rows, spaces: Spaces, state: Ints, action: Ints, report: Callable[[str], object]
) -> Floats:
    if "t" in rows:
        raise Error(f"There is both a probability column and a t column in {rows.name}. Keep one.")
    acts = action != NO_ACTION
    rows, state, action = rows.filter(pl.Series(acts)), state[acts], action[acts]
    rows, probability = read_probabilities(rows, state)
    in_range = (probability >= 0) & (probability <= 1 + 1e-6)
    rows.refuse_any(~in_range, "probability", "Give a number from 0 to 1.")
    order = np.argsort(state, kind="stable")
    listed, counts = np.unique(state[order], return_counts=True)
    first, probability = offsets(counts), probability[order]

    def place(group: int) -> str:
        return f"State {spaces.states[listed[group]]!r} ({rows.where(int(order[first[group]]))})"

    notes = undo_rounding(rows, probability, first, order, place)
    sums = reduce_rows(np.add, probability, first)
    if (wrong := np.abs(sums - 1) > 1e-6).any():
        group = int(np.argmax(wrong))
        raise Error(
            f"{place(group)}: the probabilities add up to {sums[group]:.10g}, not 1. Look for a "
            "missing, repeated or mistyped row."
        )
    for note in notes:
        report(note)
    table = spaces.table(0.0)
    np.add.at(table, (state[order], action[order]), probability)
    return table
