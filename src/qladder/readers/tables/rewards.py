"""A model's rewards from a table of their own."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from qladder.model.arrays import Bools, Floats, Ints
from qladder.model.build import MAX_REWARD
from qladder.model.mdp import Spaces
from qladder.readers.tables import cells
from qladder.readers.tables.columns import ROLES, ignore_hint
from qladder.readers.tables.margins import fill_repeated_names
from qladder.readers.tables.rows import Rows
from qladder.readers.tables.unused import check_unused
from qladder.runtime.errors import Error

REWARD_COLUMNS = ROLES.select("state action next_state reward cost", required="reward")


def join_rewards(
    rewards: Rows, rows: Rows, positions: Mapping[str, Ints], spaces: Spaces, needed: Bools
) -> Floats:
    """The reward of each of a model's `rows`, joined on the names that `rewards` has columns for.

    Args:
        positions: Each row's state, action and next state, by role.
        needed: The rows that can happen, and so must have a reward.
    """
    if (twice := rows.reward_role()) is not None:
        raise Error(
            f"There is a column {rows.titles[twice]!r} in {rows.name}, and a table of rewards "
            f"too. Keep one: put their sum in the column, say. {ignore_hint(rows.titles[twice])}"
        )
    if "action" in rewards and "action" not in rows:
        raise Error(f"There is a column 'action' in {rewards.name} but not in {rows.name}. Add it.")
    role = rewards.reward_role() or "reward"
    amount = cells.numbers(rewards, role)
    rewards.refuse_any(~(np.abs(amount) <= MAX_REWARD), role, "Give a finite number.")
    names = {"state": spaces.states, "action": spaces.actions, "next_state": spaces.states}
    check_unused(rewards, True, {key: names[key] for key in names if key in rows})
    rewards = fill_repeated_names(rewards)
    keys = [key for key in names if key in rewards]
    given = pl.DataFrame({key: cells.positions(rewards, key, names[key]) for key in keys})

    def describe(frame: pl.DataFrame, row: int) -> str:
        return ", ".join(f"{k.replace('_', ' ')} {names[k][frame[k][row]]!r}" for k in keys)

    def refuse_any(wrong: Bools, fault: str) -> None:
        if wrong.any():
            row = int(np.argmax(wrong))
            raise Error(f"At {rewards.where(row)}, {describe(given, row)} {fault}")

    refuse_any(~given.to_struct().is_first_distinct().to_numpy(), "is given again. Keep one row.")
    wanted = pl.DataFrame({key: positions[key] for key in keys}).cast(given.schema)
    joined = wanted.join(given.with_row_index(), keys, "left", maintain_order="left")
    source = joined["index"].cast(pl.Int64).fill_null(-1).to_numpy()
    if (missing := needed & (source < 0)).any():
        row = int(np.argmax(missing))
        raise Error(
            f"There is no {role} in {rewards.name} for {describe(wanted, row)} "
            f"({rows.where(row)}). Add a row, with 0 if it pays nothing."
        )
    unmatched = amount != 0
    unmatched[source[source >= 0]] = False
    fault = f"has a {role} that is never paid, since it has no row in {rows.name}."
    refuse_any(unmatched, f"{fault} Add its outcomes, or drop this row.")
    return np.append(amount, 0.0).take(source)
