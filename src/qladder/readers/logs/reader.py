"""Reading a log of past decisions."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from qladder.model.arrays import Bools, Ints
from qladder.model.build import MAX_REWARD, state_mask
from qladder.model.log import UNKNOWN, Log
from qladder.model.mdp import Spaces
from qladder.readers.logs.dependence import MAX_TEST_ROWS, binned
from qladder.readers.logs.endings import check_endings, check_unused_flags, done_includes_truncation
from qladder.readers.logs.names import check_last_states, check_names, check_rewards, read_names
from qladder.readers.logs.order import check_not_rearranged, put_in_order
from qladder.readers.logs.steps import LogSteps, Order
from qladder.readers.logs.times import combine_times, read_times
from qladder.readers.logs.unused import check_next_states, with_next_states
from qladder.readers.tables import cells
from qladder.readers.tables.columns import (
    ROLES,
    Column,
    Columns,
    MissingColumn,
    Reading,
    Titles,
    as_titles,
    categorical,
)
from qladder.readers.tables.contents import group_ids
from qladder.readers.tables.margins import fill_down
from qladder.readers.tables.matrices import is_matrix
from qladder.readers.tables.probabilities import read_probabilities
from qladder.readers.tables.reader import TableSource, read_table
from qladder.readers.tables.rows import Rows
from qladder.runtime.display import counted
from qladder.runtime.errors import Error, suggest
from qladder.runtime.forks import fork_safe

# Titles for the probability with which the behaviour policy took the action.
_PROPENSITY = ["probability", "prob", "action probability", "action prob", "propensity"]
_PROPENSITY += ["behaviour probability", "behavior probability"]


@fork_safe
def read_log(
    table: TableSource,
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
    given = {role: titles for role, titles in named.items() if as_titles(titles)}
    if isinstance(columns, Mapping) and (twice := given.keys() & columns.keys()):
        raise Error(f"{min(twice)} is given in columns= too. Give it once.")
    titles = {**given, **Reading.of(columns, (), None).columns}
    reading = Reading.of(titles, ignore, encoding, exact_names)
    return read_log_table(table, reading, sheet, terminal, minimize)


def read_log_table(
    table: TableSource, reading: Reading, sheet: str | None, terminal: object, minimize: bool
) -> Log:
    """`read_log`, for a caller that has made the `Reading` itself."""
    rows = read_table(table, _log_columns(reading), reading, sheet)
    reading.check()
    return _make_log(_join_columns(_fill_repeated(rows)), reading.exact_names, terminal, minimize)


@fork_safe
def has_episodes(
    table: TableSource, reading: Reading | None = None, sheet: str | None = None
) -> bool:
    """Whether a table has a column of episodes, which only a log has."""
    wanted = ROLES.select("state episode")
    try:
        return "episode" in read_table(table, wanted, reading or Reading(), sheet, max_rows=1000)
    except Error:
        return False


@fork_safe
def looks_like_log(
    table: TableSource, reading: Reading | None = None, sheet: str | None = None
) -> bool:
    """Whether a table is a log, not a model: it has episodes, or no `probability` of outcomes."""
    reading = reading or Reading()
    if any(len(reading.columns.get(role, ())) > 1 for role in ("state", "episode")):
        return True
    telling = ROLES.select("state probability episode truncated")
    telling["next_state"] = ROLES["next_state"]._replace(required=True, unless="episode")
    try:
        found = read_table(table, telling, reading, sheet, max_rows=1000)
    except MissingColumn:
        if is_matrix(table, reading, sheet):
            return False
        telling["next_state"] = ROLES["next_state"]
        found = read_table(table, telling, reading, sheet, max_rows=1000)
    misspelt = suggest("probability", (column.name for column in found.unused))
    return "episode" in found or "truncated" in found or not ("probability" in found or misspelt)


def _log_columns(reading: Reading) -> Columns:
    """The columns to look for. The parts of a state are "state 0", "state 1" and so on."""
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
    named |= ROLES.select("action", required="action")
    flag, number = [pl.Boolean, pl.Int8], [pl.Int64, pl.Float64]
    columns = Columns(
        {role: column._replace(fast_types=[categorical()]) for role, column in named.items()},
        episode=ROLES["episode"]._replace(fast_types=[pl.Int64]),
        step=ROLES["step"]._replace(fast_types=number),
        timestamp=ROLES["timestamp"],
        terminated=ROLES["terminated"]._replace(fast_types=flag),
        truncated=ROLES["truncated"]._replace(fast_types=flag),
        reward=ROLES["reward"]._replace(required=True, fast_types=number),
        cost=ROLES["cost"]._replace(fast_types=number),
        probability=Column(_PROPENSITY, fast_types=[pl.Float64], numeric=True),
    )
    # Several columns may make up one of these: a site and an id, or a year and a week.
    for role in ("episode", "step", "timestamp"):
        for i, title in enumerate(reading.columns.get(role, ())[1:], 1):
            columns[f"{role} {i}"] = Column((), True, chosen=[title])
    return columns


def _fill_repeated(rows: Rows) -> Rows:
    """Fill in an episode that is typed only once, and a state that the row above leads to again."""
    rows = fill_down(rows, "episode")
    if "next_state 0" in rows and (state := rows.frame["state 0"]).has_nulls():
        filled, after = state.fill_null(strategy="forward"), rows.frame["next_state 0"].shift()
        stays = (filled.cast(pl.String) == after.cast(pl.String)).fill_null(False)
        if "episode" in rows:
            stays &= rows.frame["episode"].rle_id().diff().fill_null(1) == 0
        rows = rows.with_cells("state 0", filled.zip_with(stays, state))
    return rows


def _join_columns(rows: Rows) -> Rows:
    """Make one column of an episode or a time that the table has in several."""
    for role in ("episode", "step", "timestamp"):
        parts = sorted(part for part in rows.titles if part.split()[0] == role)
        if len(parts) > 1 and role == "episode":
            whole = group_ids(*(cells.names(rows, role, part)[1][0] for part in parts))
            rows = rows.with_cells(role, pl.Series(whole))
        elif len(parts) > 1:
            rows = rows.with_cells(role, combine_times([read_times(rows, part) for part in parts]))
    return rows


def _make_log(rows: Rows, exact_names: bool, terminal: object, minimize: bool) -> Log:
    """Parse a log's cells, put its rows in order, and refuse whatever is in doubt."""
    amount = rows.reward_role() or "reward"
    reward = cells.numbers(rows, amount, blanks=True)
    terminated, truncated = cells.flags(rows, "terminated"), cells.flags(rows, "truncated")
    if done_includes_truncation(rows):
        terminated = terminated & ~truncated
    rows, whole, parts, actions, notes = read_names(rows, reward, exact_names, terminal)
    states, (state, *rest) = whole.names, whole.codes
    next_state = rest[0] if rest else None
    # One longer than the states, for the position -1 of a blank.
    is_terminal = np.append(state_mask(states, cells.typed_names(states, terminal)), False)
    ends = terminated
    if next_state is not None and is_terminal.any():
        ends = terminated | is_terminal[next_state]
    steps = LogSteps(state, actions.codes[0], next_state, reward, ends | truncated)
    if not exact_names:
        after = np.roll(state[: MAX_TEST_ROWS + 1], -1) if next_state is None else next_state
        results = binned(reward), after
        for part in parts:
            check_names(rows, part, [steps.action, *results], ends)
        check_names(rows, actions, [state, *results], ends)

    ordered, order = put_in_order(rows, steps)
    if next_state is None and (completed := with_next_states(rows, parts, order)):
        log = _make_log(completed, exact_names, terminal, minimize)
        return replace(log, notes=(*notes, *log.notes))
    rows = ordered
    if next_state is None:
        check_not_rearranged(rows, order)
    else:
        check_next_states(rows, order, next_state, ends)
        if order.episode is not None and not exact_names:
            for part in parts:
                check_last_states(rows, part, order, ends)

    rows, probability = read_probabilities(rows) if "probability" in rows else (rows, None)
    first, next_state, terminated, truncated = _link(order, terminated, truncated)
    check_endings(rows, order, terminated)
    if is_terminal.any():
        terminated = terminated | is_terminal[next_state]
    in_terminal = is_terminal[order.steps.state]
    check_unused_flags(rows, order, terminated | in_terminal)
    log = Log(
        spaces=Spaces(states, actions.names, by_name=True, partial=True),
        state=order.steps.state,
        action=order.steps.action,
        reward=order.steps.reward,
        next_state=next_state,
        terminated=terminated,
        truncated=truncated,
        episode=np.arange(len(rows)) if order.episode is None else order.episode,
        first=first if order.known else None,
        probability=None if probability is None else probability[order.rows],
        minimize=minimize or amount == "cost",
        notes=(*notes, *_order_notes(order), rows.columns_used()),
    )
    # A row with no action only shows where an episode ended up.
    acts = (log.action >= 0) & ~in_terminal
    _check_cells(rows, log, order, acts, amount)
    if not exact_names:
        check_rewards(rows, amount, log, order)
    # An empty identity is made afresh, from the steps that are left.
    return log if acts.all() else replace(log.where(acts), identity="")


def _link(order: Order, terminated: Bools, truncated: Bools) -> tuple[Bools, Ints, Bools, Bools]:
    """Each step's `first`, `next_state` and flags, with what only the following row shows."""
    state, action, next_state, _, ended, _ = order.steps
    closes = order.linked & (action[1:] < 0)  # the next row has no action, and shows the end
    opens = (~order.linked | (ended[:-1] & ~order.gaps)) & ~closes
    if next_state is None:
        next_state = np.full(len(state), UNKNOWN, np.int32)
    if order.episode is not None and order.known and next_state.min() < 0:
        follows = order.linked & (~ended[:-1] | closes) & ~order.gaps
        following = np.append(np.where(follows, state[1:], UNKNOWN), UNKNOWN)
        next_state = np.where(next_state < 0, following, next_state).astype(np.int32)
    flags = [terminated[order.rows], truncated[order.rows]]
    if closes.any():  # that row's flags speak of the step that led to it
        flags = [flag | np.append(flag[1:] & closes & ~order.gaps, False) for flag in flags]
    return np.append(True, opens) & ~order.late, next_state, flags[0], flags[1]


def _order_notes(order: Order) -> Iterator[str]:
    if order.time is None and order.table.next_state is None:
        yield "Each row leads to the next of its episode, in the order that they stand."
    if order.time is not None and (count := int(np.count_nonzero(order.gaps))):
        yield (
            f"By the column {order.time.title!r}, rows are missing in {counted(count, 'place')}. "
            "No step was made across those."
        )


def _check_cells(rows: Rows, log: Log, order: Order, acts: Bools, amount: str) -> None:
    """Refuse a missing action, or a reward or probability that is out of range."""

    def refuse(wrong: Bools, role: str, remedy: str) -> None:
        if wrong.any():
            raise rows.refuse(order.row(np.argmax(wrong)), role, remedy)

    if (idle := log.action < 0).any():
        last = np.append(~order.linked, True) & (order.episode is not None)
        refuse(idle & ~last, "action", "Fill it in. Only an episode's last row may have none.")
        move = "Put this on the row of the step that earned it."
        pays = np.nan_to_num(log.reward) != 0
        refuse(idle & pays, amount, f"A row with no action pays nothing. {move}")
    if not -MAX_REWARD <= log.reward.min() <= log.reward.max() <= MAX_REWARD:
        refuse(acts & ~(np.abs(log.reward) <= MAX_REWARD), amount, "Give a finite number.")
    if log.probability is not None:
        in_range = (log.probability > 0) & (log.probability <= 1)
        refuse(acts & ~in_range, "probability", "Give a number above 0, up to 1.")
