"""Reading a log of past decisions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from qladder.model.arrays import Bools, Floats, Ints
from qladder.model.build import MAX_REWARD, state_mask
from qladder.model.log import UNKNOWN, Log
from qladder.model.mdp import Spaces
from qladder.model.names import Names
from qladder.readers.logs.dependence import MOST_ROWS, binned, dependence
from qladder.readers.logs.endings import check_flags, ends_either_way
from qladder.readers.logs.names import Named, check_amounts, check_last_states, check_names, respelt
from qladder.readers.logs.order import put_in_order
from qladder.readers.logs.sequence import ADD_STEPS, Moves, Order
from qladder.readers.logs.sorting import check_as_they_happened
from qladder.readers.logs.times import combined, times
from qladder.readers.logs.unused import (
    check_is_log,
    check_leads_on,
    check_shifted,
    with_next_states,
)
from qladder.readers.tables import cells, contents
from qladder.readers.tables.columns import (
    ROLES,
    Column,
    MissingColumn,
    Reading,
    Titles,
    categorical,
    listed,
    set_aside,
)
from qladder.readers.tables.margins import with_outline
from qladder.readers.tables.matrices import is_matrix
from qladder.readers.tables.reader import read_table
from qladder.readers.tables.rounding import with_percentages
from qladder.readers.tables.rows import Rows
from qladder.runtime.display import counted
from qladder.runtime.errors import Error, suggest
from qladder.runtime.forks import fork_safe

PROPENSITY = (
    *ROLES["probability"].titles[:2],
    "action probability",
    "action prob",
    "behaviour probability",
    "behavior probability",
    "propensity",
)


@fork_safe
def read_log(
    table: Any,
    *,
    state: Titles = None,
    next_state: Titles = None,
    action: str | None = None,
    episode: str | None = None,
    columns: Mapping[str, Titles] | None = None,
    ignore: Titles = None,
    terminal: object = None,
    minimize: bool = False,
    encoding: str | None = None,
    sheet: str | None = None,
    exact_names: bool = False,
) -> Log:
    """A log from the columns `state, action, reward, next_state`.

    It may also have `episode`, `step` or `timestamp`, `terminated`, `truncated`, and the
    `probability` with which the action was taken; and `cost` in place of `reward`. Given `episode`,
    the next state may be left to the next row.

    Args:
        table: The path of a CSV, TSV, xlsx or Parquet file, or a polars or pandas frame.
        state: The column that holds the state, or several, which make it a tuple.
        next_state: Likewise. By default, the state's titles after "next_".
        action: The action's column, if it has another title.
        episode: The episode's column, if it has another title.
        terminal: The states in which an episode ends. Only these and `terminated` end one.
        minimize: Whether the rewards are costs.

    The other arguments are those of `from_table`.
    """
    named = {"state": state, "next_state": next_state, "action": action, "episode": episode}
    given = {role: titles for role, titles in named.items() if listed(titles)}
    if isinstance(columns, Mapping) and (twice := given.keys() & columns.keys()):
        raise Error(f"{min(twice)} is given in columns= too. Give it once.")
    reading = Reading.of(
        {**given, **Reading.of(columns, (), None).columns}, ignore, encoding, exact_names
    )
    return read_log_table(table, reading, sheet, terminal, minimize)


def read_log_table(
    table: Any, reading: Reading, sheet: str | None, terminal: object, minimize: bool
) -> Log:
    rows = read_table(table, _columns(reading), reading, sheet)
    reading.check()
    return _log(_with_wholes(_with_repeats(rows)), reading.exact_names, terminal, minimize)


@fork_safe
def has_episodes(table: Any, reading: Reading | None = None, sheet: str | None = None) -> bool:
    """Whether a table has a column of episodes, which only a log has."""
    wanted = {"state": ROLES["state"], "episode": ROLES["episode"]}
    try:
        return "episode" in read_table(table, wanted, reading or Reading(), sheet, most=1000)
    except Error:
        return False


@fork_safe
def looks_like_log(table: Any, reading: Reading | None = None, sheet: str | None = None) -> bool:
    """Whether a table is a log, not a model: it has episodes, or no `probability` of outcomes."""
    reading = reading or Reading()
    if any(len(reading.columns.get(role, ())) > 1 for role in ("state", "episode")):
        return True
    telling = {role: ROLES[role] for role in ("state", "probability", "episode", "truncated")}
    telling |= {"next_state": ROLES["next_state"]._replace(required=True, unless="episode")}
    try:
        found = read_table(table, telling, reading, sheet, most=1000)
    except MissingColumn:
        if is_matrix(table, reading, sheet):
            return False
        telling["next_state"] = ROLES["next_state"]
        found = read_table(table, telling, reading, sheet, most=1000)
    misspelt = suggest("probability", (column.name for column in found.others))
    return "episode" in found or "truncated" in found or not ("probability" in found or misspelt)


def _columns(reading: Reading) -> dict[str, Column]:
    state, next_state = (reading.columns.get(role, ()) for role in ("state", "next_state"))
    if next_state and len(next_state) != (len(state) or 1):
        raise Error("state and next_state name different numbers of columns. Make them match.")
    now = [Column((), True, chosen=[title]) for title in state] or [ROLES["state"]]
    after = [Column((), True, chosen=[title]) for title in next_state]
    after = after or [Column([f"next_{title}", f"{title}_next"]) for title in state]
    if len(now) == 1 and not next_state:
        after = [Column([*(after[0].titles if after else ()), *ROLES["next_state"].titles])]
    if not next_state:
        after[0] = after[0]._replace(required=True, unless="episode")
    named = {f"state {i}": column for i, column in enumerate(now)}
    named |= {f"next_state {i}": column for i, column in enumerate(after)}
    parts: dict[str, Column] = {}
    named["action"] = ROLES["action"]._replace(required=True)
    # Several columns may make up one of these: a site and an id, or a year and a week.
    for role in ("episode", "step", "timestamp"):
        for i, title in enumerate(reading.columns.get(role, ())[1:], 1):
            parts[f"{role} {i}"] = Column((), True, chosen=[title])
    flag, number = [pl.Boolean, pl.Int8], [pl.Int64, pl.Float64]
    return {
        **{role: column._replace(quick=[categorical()]) for role, column in named.items()},
        "episode": ROLES["episode"]._replace(quick=[pl.Int64]),
        "step": ROLES["step"]._replace(quick=number),
        "timestamp": ROLES["timestamp"],
        "terminated": ROLES["terminated"]._replace(quick=flag),
        "truncated": ROLES["truncated"]._replace(quick=flag),
        "reward": ROLES["reward"]._replace(required=True, unless="cost", quick=number),
        "cost": ROLES["cost"]._replace(quick=number),
        "probability": Column(PROPENSITY, quick=[pl.Float64], numeric=True),
        **parts,
    }


def _with_repeats(rows: Rows) -> Rows:
    """Fill in an episode that is typed only once, and a state that the row above leads to again."""
    rows = with_outline(rows, "episode")
    if "next_state 0" in rows and (state := rows.frame["state 0"]).has_nulls():
        filled, after = state.fill_null(strategy="forward"), rows.frame["next_state 0"].shift()
        stays = (filled.cast(pl.String) == after.cast(pl.String)).fill_null(False)
        if "episode" in rows:
            stays &= rows.frame["episode"].rle_id().diff().fill_null(1) == 0
        rows = rows.with_cells("state 0", filled.zip_with(stays, state))
    return rows


def _with_wholes(rows: Rows) -> Rows:
    """With one column for an episode or a time that the table has in several."""
    for role in ("episode", "step", "timestamp"):
        parts = sorted(part for part in rows.titles if part.split()[0] == role)
        if len(parts) > 1 and role == "episode":
            whole = contents.codes(*(cells.names(rows, role, part)[1][0] for part in parts))
            rows = rows.with_cells(role, pl.Series(whole))
        elif len(parts) > 1:
            rows = rows.with_cells(role, combined([times(rows, part) for part in parts]))
    return rows


def _log(rows: Rows, exact_names: bool, terminal: object, minimize: bool) -> Log:
    paid = cells.payoff(rows) or "reward"
    reward = cells.numbers(rows, paid, gaps=True)
    terminated, truncated = cells.flags(rows, "terminated"), cells.flags(rows, "truncated")
    if ends_either_way(rows):
        terminated = terminated & ~truncated
    rows, parts, actions, notes = _names(rows, reward, exact_names, terminal)
    states, now, after = _states(parts)
    (taken,) = actions.codes
    ending = state_mask(states, cells.as_typed(states, terminal))
    ends = terminated
    if after is not None and ending.any():
        ends = terminated | np.append(ending, False)[after]
    moves = Moves(now, taken, after, ends | truncated, reward)
    if not exact_names:
        results = binned(reward), np.roll(now[: MOST_ROWS + 1], -1) if after is None else after
        for part in parts:
            check_names(rows, part, [taken, *results], ends)
        check_names(rows, actions, [now, *results], ends)

    ordered, order = put_in_order(rows, moves)
    if after is None and (completed := with_next_states(rows, parts, moves, order)):
        log = _log(completed, exact_names, terminal, minimize)
        return replace(log, notes=(*notes, *log.notes))
    rows = ordered
    if after is None:
        check_as_they_happened(rows, moves, order)
    check_is_log(rows, moves, order)
    check_leads_on(rows, moves, order, ends)
    check_shifted(rows, moves, order)
    if after is not None and order.episode is not None and not exact_names:
        for part in parts:
            check_last_states(rows, part, *order.last_rows(), ends)

    steps: dict[str, Any] = {"state": now, "action": taken, "reward": reward}
    steps |= {"terminated": terminated, "truncated": truncated}
    steps["next_state"] = np.full(len(now), UNKNOWN, np.int32) if after is None else after
    if "probability" in rows:
        rows, steps["probability"] = with_percentages(rows)
    steps = {name: column[order.rows] for name, column in steps.items()}
    _link(steps, order, moves.ended[order.rows])
    _check_endings(rows, steps, order, after is None and order.time is None)
    if ending.any():
        steps["terminated"] = steps["terminated"] | np.append(ending, False)[steps["next_state"]]
    check_flags(rows, moves, order, steps["terminated"] | ending[steps["state"]])
    # A row with no action only shows where an episode ended up.
    acts = (steps["action"] >= 0) & ~ending[steps["state"]]
    _check(rows, steps, order, acts, paid)
    if not exact_names:
        check_amounts(rows, paid, steps, order)
    if not acts.all():
        steps = {name: column[acts] for name, column in steps.items() if column is not None}
    return Log(
        spaces=Spaces(states, actions.names, by_name=True, partial=True),
        **steps,
        minimize=minimize or paid == "cost",
        notes=(*notes, *_order_notes(order, after is None), rows.columns_used()),
    )


def _names(
    rows: Rows, reward: Floats, exact_names: bool, terminal: object
) -> tuple[Rows, list[Named], Named, list[str]]:
    """The names of each part of the state, and of the actions; and notes on any mended."""
    n_parts = sum(role.startswith("state") for role in rows.titles)
    has_next = [f"next_state {i}" in rows for i in range(n_parts)]
    if any(has_next) and not all(has_next):
        raise Error(
            f"Only some of the state's columns have a next in {rows.name}. Give all or none."
        )
    groups = [
        ("state", [f"state {i}", f"next_state {i}"][: 1 + all(has_next)]) for i in range(n_parts)
    ]
    groups.append(("action", ["action"]))
    if "episode" in rows and rows.frame["episode"].dtype == pl.String and not exact_names:
        groups.append(("episode", ["episode"]))
    found, notes = [], []
    for kind, roles in groups:
        named = Named.read(rows, kind, roles)
        if kind == "state":
            cells.require(rows, roles[0], named.codes[0] < 0)
        if not exact_names and len(named.names):
            idle = np.isnan(reward) if kind == "action" else None
            rows, named, said = respelt(rows, named, idle, listed(terminal))
            notes += said
        found.append(named)
    if not len(found[n_parts].names):
        raise rows.refuse(0, "action", "Fill it in.")
    return rows, found[:n_parts], found[n_parts], notes


def _states(parts: list[Named]) -> tuple[Names, Ints, Ints | None]:
    """The states, each row's, and each row's next if there are columns for it."""
    _, names, codes = parts[0]
    if len(parts) > 1:
        table = pl.DataFrame([np.concatenate(part.codes) for part in parts], orient="col")
        seen = table.filter(pl.all_horizontal(pl.all() >= 0)).unique().sort(pl.all())
        found = table.join(seen.with_row_index(), table.columns, "left", maintain_order="left")
        codes = np.split(found["index"].cast(pl.Int32).fill_null(UNKNOWN).to_numpy(), len(codes))
        tuples = (
            tuple(part.names[i] for part, i in zip(parts, row, strict=True)) for row in seen.rows()
        )
        names = Names("state", tuples)
    return names, codes[0], codes[1] if codes[1:] else None


def _link(steps: dict[str, Any], order: Order, ended: Bools) -> None:
    """Add `episode` and `first`, and take from the next row what a row does not say itself."""
    state, after, same, ended = steps["state"], steps["next_state"], order.linked, ended[:-1]
    closing = np.append(False, same & (steps["action"][1:] < 0))
    first = np.append(True, ~same | (ended & ~order.lost)) & ~closing & ~order.late
    steps["first"] = first if order.known else None
    steps["episode"] = np.arange(len(state)) if order.episode is None else order.episode
    if order.episode is not None and order.known and after.min() < 0:
        follows = same & (~ended | closing[1:]) & ~order.lost
        following = np.append(np.where(follows, state[1:], UNKNOWN), UNKNOWN)
        steps["next_state"] = np.where(after < 0, following, after).astype(np.int32)
    if closing.any():  # its flags speak of the step that led to it
        for name in ("terminated", "truncated"):
            steps[name] = steps[name] | np.append((steps[name] & closing)[1:] & ~order.lost, False)


def _order_notes(order: Order, by_order: bool) -> list[str]:
    notes = []
    if order.time is not None and (count := np.count_nonzero(order.lost)):
        notes.append(
            f"By the column {order.time.title!r}, rows are missing in "
            f"{counted(int(count), 'place')}. No step was made across those."
        )
    if by_order and order.time is None:
        notes.append("Each row leads to the next of its episode, in the order that they stand.")
    return notes


def _check_endings(rows: Rows, steps: dict[str, Any], order: Order, by_order: bool) -> None:
    """After an ending, rows may start afresh or be padding. They must not plainly go on from it.

    Where only the order of the rows says what followed what, an ending must come last.
    """
    ended, state, action = steps["terminated"], steps["state"], steps["action"]
    inner = order.linked & (action[1:] >= 0)
    if order.episode is None or not order.known or not (ended[:-1] & inner).any():
        return
    early, remedy = np.flatnonzero(ended[:-1] & inner), ADD_STEPS
    if not by_order:
        early = early[np.nan_to_num(steps["reward"][early + 1]) != 0]
        if len(early) < 3 or len(np.unique(state[early + 1])) < 2:
            return
        repeated = ended[early + 1].mean() > 0.8 > ended[:-1][inner].mean()
        if (
            not repeated
            and not dependence(contents.codes(state[early], action[early]), state[early + 1]).strong
        ):
            return
        remedy = (
            f"Make it true only on the row that ends one. {set_aside(rows.titles['terminated'])}"
        )
    raise rows.refuse(order.row(int(early[0])), "terminated", f"Yet its episode goes on. {remedy}")


def _check(rows: Rows, steps: dict[str, Any], order: Order, acts: Bools, paid: str) -> None:
    def refuse(wrong: Bools, role: str, remedy: str) -> None:
        if wrong.any():
            raise rows.refuse(order.row(int(np.argmax(wrong))), role, remedy)

    reward, idle = steps["reward"], steps["action"] < 0
    if idle.any():
        last = np.append(~order.linked, True) & (order.episode is not None)
        refuse(idle & ~last, "action", "Fill it in. Only an episode's last row may have none.")
        remedy = (
            "A row with no action pays nothing. Put this on the row of the step that earned it."
        )
        refuse(idle & (np.nan_to_num(reward) != 0), paid, remedy)
    if not -MAX_REWARD <= reward.min() <= reward.max() <= MAX_REWARD:
        refuse(acts & ~(np.abs(reward) <= MAX_REWARD), paid, "Give a finite number.")
    if "probability" in steps:
        odds = steps["probability"]
        refuse(acts & ~((odds > 0) & (odds <= 1)), "probability", "Give a number above 0, up to 1.")
