"""A model's rewards from a table of their own."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import polars as pl

from qladder.model.arrays import Bools, Floats, Ints
from qladder.model.build import MAX_REWARD
from qladder.model.mdp import Spaces
from qladder.readers.tables import cells, columns
from qladder.readers.tables.columns import set_aside
from qladder.readers.tables.margins import with_repeats
from qladder.readers.tables.rows import Rows
from qladder.readers.tables.unused import check_unused
from qladder.runtime.errors import Error

COLUMNS = {
    "state": columns.STATE,
    "action": columns.ACTION,
    "next_state": columns.NEXT_STATE,
    "reward": columns.REWARD_UNLESS_COST,
    "cost": columns.COST,
}


def join_rewards(
    rewards: Rows, moves: Rows, positions: Mapping[str, Ints], spaces: Spaces, needed: Bools
) -> Floats:
    """The reward of each row of `moves`, by whichever of its names `rewards` has columns for.

    Args:
        positions: Each row's state, action and next state.
        needed: The rows that can happen, and so must have a reward.
    """
    if (twice := cells.payoff(moves)) is not None:
        raise Error(
            f"There is a column {moves.titles[twice]!r} in {moves.name}, and a table of rewards "
            f"too. Keep one: put their sum in the column, say. {set_aside(moves.titles[twice])}"
        )
    if "action" in rewards and "action" not in moves:
        raise Error(
            f"There is a column 'action' in {rewards.name} but not in {moves.name}. Add it."
        )
    paid = cells.payoff(rewards) or "reward"
    amount = cells.numbers(rewards, paid)
    if not (sound := np.abs(amount) <= MAX_REWARD).all():
        raise rewards.refuse(int(np.argmin(sound)), paid, "Give a finite number.")
    names = {"state": spaces.states, "action": spaces.actions, "next_state": spaces.states}
    check_unused(rewards, True, {role: names[role] for role in names if role in moves})
    rewards = with_repeats(rewards, "state", "action")
    keys = [role for role in names if role in rewards]
    given = pl.DataFrame({key: cells.positions(rewards, key, names[key]) for key in keys})

    def words(frame: pl.DataFrame, row: int) -> str:
        return ", ".join(f"{k.replace('_', ' ')} {names[k][frame[k][row]]!r}" for k in keys)

    repeats = given.select(~pl.struct(keys).is_first_distinct()).to_series().arg_true()
    if len(repeats):
        row = repeats[0]
        raise Error(f"At {rewards.where(row)}, {words(given, row)} is given again. Keep one row.")
    wanted = pl.DataFrame({key: positions[key] for key in keys}).cast(given.schema)
    joined = wanted.join(given.with_row_index(), keys, "left", maintain_order="left")
    source = joined["index"].cast(pl.Int64).fill_null(-1).to_numpy()
    if (missing := needed & (source < 0)).any():
        row = int(np.argmax(missing))
        raise Error(
            f"There is no {paid} in {rewards.name} for {words(wanted, row)} "
            f"({moves.where(row)}). Add a row, with 0 if it pays nothing."
        )
    unpaid = amount != 0
    unpaid[source[source >= 0]] = False
    if unpaid.any():
        row = int(np.argmax(unpaid))
        raise Error(
            f"At {rewards.where(row)}, {words(given, row)} has a {paid} that is never paid, since "
            f"it has no row in {moves.name}. Add its outcomes, or drop this row."
        )
    return np.append(amount, 0.0).take(source)
