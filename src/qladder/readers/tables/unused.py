"""Refusing a model's table if a column that has no role could change the answer."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from qladder.model.arrays import Floats, Ints
from qladder.model.build import MAX_REWARD
from qladder.model.names import Names
from qladder.readers.tables import cells, contents
from qladder.readers.tables.columns import normalized, role_hint
from qladder.readers.tables.contents import group_ids
from qladder.readers.tables.rows import Rows
from qladder.runtime.errors import Error


def check_unused(rows: Rows, has_rewards: bool, names: Mapping[str, Names] | None = None) -> None:
    """Refuse flags that may end an episode, a second amount, or names that a reward may go by.

    Args:
        has_rewards: Whether the model's rewards or costs have been found.
        names: For a table of rewards, the model's names for each role that it could have.
    """
    amounts = []
    for column in rows.unused:
        title = column.name
        if not column.count() or normalized(title) == "idoutcome":
            continue
        flags = contents.as_flags(column)
        if flags is None:
            may_end = contents.suggests_ending(column)
        else:  # Two rows may be numbered 0 and 1, and all may have the id 1.
            numbered = (len(rows) <= 2 or flags.all()) and contents.is_identifier(rows, column)
            may_end = bool(flags.any()) and not numbered
        if may_end and "terminated" not in rows:
            doubt = "holds flags, which may mark the outcomes that end an episode"
            if names is not None:
                remedy = "If so, move it to the table of transitions, or pass terminal="
                raise rows.refuse_column(title, f"{doubt}. {remedy}")
            if contents.sample(column)[0] != cells.UNCOMPUTED:
                raise rows.refuse_column(title, doubt, "terminated")
        for role, known in (names or {}).items():
            named = None if role in rows else contents.as_positions(column, known)
            if named is not None and named.min() >= 0 and not contents.is_identifier(rows, column):
                raise rows.refuse_column(title, f"holds the names of {known.kind}s", role)
        if contents.is_amount(column) and not contents.is_identifier(rows, column):
            amounts.append(column)
    for title in _uncounted(rows, amounts):
        if has_rewards:
            why = "a model has one reward or cost, with steps of equal length"
            doubt = f"holds a second amount, and {why}. If it counts, work it into that one"
            raise rows.refuse_column(title, doubt)
        raise Error(
            f"There is no column 'reward' or 'cost' in {rows.name}, and {title!r} holds numbers. "
            f"Name it as the one or the other. {role_hint('cost', title)}"
        )


def _uncounted(rows: Rows, amounts: list[pl.Series]) -> list[str]:
    """The titles of those that are neither terms of the reward nor reward times probability."""
    if (role := rows.reward_role()) is None or not amounts:
        return [column.name for column in amounts]
    total = np.nan_to_num(cells.numbers(rows, role, blanks=True))
    given = ((column.name, contents.as_numbers(rows, column)) for column in amounts)
    terms = {title: np.nan_to_num(values) for title, values in given if values is not None}
    workings = set()
    if "probability" in rows:
        expected = total * cells.numbers(rows, "probability", blanks=True)
        workings = {title for title in terms if np.allclose(terms[title], expected, 1e-6, 0)}
    if titles := [title for title in terms if title not in workings]:
        table = np.column_stack([terms[title] for title in titles])
        if np.abs(table).max() <= MAX_REWARD and np.abs(total).max() <= MAX_REWARD:
            signs = np.linalg.lstsq(table, total)[0].round().clip(-1, 1)
            if np.allclose(table @ signs, total, 1e-9, 1e-9 * np.abs(total).max()):
                workings |= {title for title, sign in zip(titles, signs, strict=True) if sign}
    return [column.name for column in amounts if column.name not in workings]


def splitting_hint(rows: Rows, probability: Floats, pairs: Ints) -> str:
    """Advice on an unused column within whose values the probabilities do add up, if any."""
    for column in rows.unused:
        if contents.sums_to_one(probability, group_ids(pairs, contents.as_codes(column))):
            said = f"They do add up for each value of the column {column.name!r}."
            if "action" in rows:
                return f"{said} Keep the rows of one value, or make it a part of the state's name."
            return f"{said} It may be the action. {role_hint('action', column.name)}"
    return ""
