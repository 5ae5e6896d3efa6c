"""Reading a log of past decisions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from qladder.core.arrays import Bools, Floats, Ints
from qladder.core.build import MAX_REWARD, state_mask
from qladder.core.errors import Error, suggest
from qladder.core.forks import fork_safe
from qladder.core.log import UNKNOWN, Log
from qladder.core.model import Spaces
from qladder.core.names import Names
from qladder.sources import cells, columns
from qladder.sources.columns import Column, categorical, spelling
from qladder.sources.reader import Rows, read_table
from qladder.sources.times import times

EPISODE = Column(("episode", "episode id", "trajectory"), quick=[pl.Int64])
STEP = Column(("step", "t", "timestep"), quick=[pl.Float64], numeric=True)
TRUNCATED = Column(("truncated", "timeout"))
TIME = Column(("timestamp", "datetime", "date"))
# The share of episodes that may have a break before the order of the rows is in doubt.
BROKEN_SHARE = 0.02
PROPENSITY = (
    *columns.PROBABILITY.titles[:2],
    "action probability",
    "action prob",
    "behaviour probability",
    "behavior probability",
    "propensity",
)

Titles = str | Sequence[str] | None


@fork_safe
def read_log(
    table: Any,
    *,
    state: Titles = None,
    next_state: Titles = None,
    action: str | None = None,
    episode: str | None = None,
    terminal: object = None,
    minimize: bool = False,
    encoding: str | None = None,
    sheet: str | None = None,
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
        encoding: A text file's encoding, if it is not UTF-8.
        sheet: The name of a workbook's sheet, if more than one has the columns.
    """
    wanted = _columns(_listed(state), _listed(next_state), action, episode)
    rows = read_table(table, wanted, encoding, sheet)
    paid = cells.payoff(rows) or "reward"
    states, now, after = _states(rows, len(_listed(state)) or 1)
    actions, (taken,) = cells.names(rows, "action", "action", gaps=True)
    reward = cells.numbers(rows, paid, gaps=True)
    terminated, truncated = cells.flags(rows, "terminated"), cells.flags(rows, "truncated")
    if spelling(rows.titles.get("terminated", "")) == "done":  # which means either
        terminated = terminated & ~truncated
    order, number, time = _episodes(rows)

    steps: dict[str, Any] = {"state": now, "action": taken, "reward": reward}
    steps |= {"terminated": terminated, "truncated": truncated}
    steps["next_state"] = np.full(len(now), UNKNOWN, np.int32) if after is None else after
    if "probability" in rows:
        steps["probability"] = cells.numbers(rows, "probability", gaps=True)
    if order is not None:
        steps = {name: column[order] for name, column in steps.items()}
    _link(steps, number, time)
    _check_endings(rows, steps, order, after is None and time is None)
    ending = state_mask(states, cells.as_typed(states, terminal))
    if ending.any():
        steps["terminated"] = steps["terminated"] | np.append(ending, False)[steps["next_state"]]
    # A row with no action only shows where an episode ended up.
    acts = (steps["action"] >= 0) & ~ending[steps["state"]]
    _check(rows, steps, order, acts, paid)
    if not acts.all():
        steps = {name: column[acts] for name, column in steps.items() if column is not None}
    spaces = Spaces(states, actions, by_name=True, partial=True)
    return Log(spaces=spaces, **steps, minimize=minimize or paid == "cost")


@fork_safe
def looks_like_log(table: Any, encoding: str | None = None, sheet: str | None = None) -> bool:
    """Whether a table is a log, not a model: it has episodes, or no `probability` of outcomes."""
    telling = {"state": columns.STATE, "probability": columns.PROBABILITY, "episode": EPISODE}
    telling["next_state"] = columns.NEXT_STATE._replace(required=True, unless=EPISODE.titles)
    telling["truncated"] = TRUNCATED
    found = read_table(table, telling, encoding, sheet, most=1000)
    misspelt = suggest("probability", found.others.columns)
    return "episode" in found or "truncated" in found or not ("probability" in found or misspelt)


def _listed(titles: Titles) -> list[str]:
    return [titles] if isinstance(titles, str) else list(titles or ())


def _columns(
    state: list[str], next_state: list[str], action: str | None, episode: str | None
) -> dict[str, Column]:
    if next_state and len(next_state) != (len(state) or 1):
        raise Error("state and next_state name different numbers of columns. Make them match.")
    now = [Column([title], True) for title in state] or [columns.STATE]
    after = [Column([title], True) for title in next_state]
    after = after or [Column([f"next_{title}", f"{title}_next"]) for title in state]
    if len(now) == 1 and not next_state:
        after = [Column([*(after[0].titles if after else ()), *columns.NEXT_STATE.titles])]
    episodes = EPISODE._replace(titles=[episode], required=True) if episode else EPISODE
    if not next_state:
        after[0] = after[0]._replace(required=True, unless=episodes.titles)
    named = {f"state {i}": column for i, column in enumerate(now)}
    named |= {f"next_state {i}": column for i, column in enumerate(after)}
    named["action"] = Column([action] if action else columns.ACTION.titles, True)
    return {
        **{role: column._replace(quick=[categorical()]) for role, column in named.items()},
        "episode": episodes,
        "step": STEP,
        "time": TIME,
        "terminated": columns.TERMINATED._replace(quick=[pl.Boolean, pl.Int8]),
        "truncated": TRUNCATED._replace(quick=[pl.Boolean, pl.Int8]),
        "reward": columns.REWARD_UNLESS_COST._replace(quick=[pl.Float64]),
        "cost": columns.COST._replace(quick=[pl.Float64]),
        "probability": Column(PROPENSITY, quick=[pl.Float64], numeric=True),
    }


def _states(rows: Rows, n_parts: int) -> tuple[Names, Ints, Ints | None]:
    """The states, each row's, and each row's next if there are columns for it."""
    has_next = [f"next_state {i}" in rows for i in range(n_parts)]
    if any(has_next) and not all(has_next):
        raise Error(
            f"Only some of the state's columns have a next in {rows.name}. Give all or none."
        )
    parts = []
    for i in range(n_parts):
        roles = [f"state {i}", f"next_state {i}"][: 1 + has_next[i]]
        names, codes = cells.names(rows, "state", *roles, gaps=True)
        cells.require(rows, roles[0], codes[0] < 0)
        parts.append((names, codes))
    if n_parts > 1:
        table = pl.DataFrame([np.concatenate(codes) for _, codes in parts], orient="col")
        seen = table.filter(pl.all_horizontal(pl.all() >= 0)).unique().sort(pl.all())
        found = table.join(seen.with_row_index(), table.columns, "left", maintain_order="left")
        codes = np.split(found["index"].cast(pl.Int32).fill_null(UNKNOWN).to_numpy(), len(roles))
        tuples = (
            tuple(part[0][i] for part, i in zip(parts, row, strict=True)) for row in seen.rows()
        )
        names = Names("state", tuples)
    return names, codes[0], codes[1] if all(has_next) else None


def _episodes(rows: Rows) -> tuple[Ints | None, Ints | None, Floats | None]:
    """The order that puts the rows in episodes and in time, if they are not; and then each row's
    episode and step, where the log has those."""
    if "episode" not in rows:
        return None, None, None
    labels = rows.frame["episode"]
    cells.require(rows, "episode", labels.is_null().to_numpy())
    number = labels.rle_id().to_numpy()
    together = labels.is_sorted() or number[-1] + 1 == labels.n_unique()
    if not together:
        number = cells.names(rows, "episode", "episode")[1][0]
    role = next((role for role in ("step", "time") if role in rows), None)
    time = None if role is None else times(rows, role)
    if together and (time is None or ((np.diff(time) > 0) | (np.diff(number) > 0)).all()):
        return None, number, time
    order = np.lexsort((number,) if time is None else (time, number))
    if time is not None and role == "step":
        twice = (np.diff(time[order]) == 0) & (np.diff(number[order]) == 0)
        if twice.any():
            row = int(order[np.argmax(twice) + 1])
            raise rows.refuse(row, role, "Its episode has that step already. Drop or renumber one.")
    return order, number[order], None if time is None else time[order]


def _link(steps: dict[str, Any], number: Ints | None, time: Floats | None) -> None:
    """Add `episode` and `first`, and take from the next row what a row does not say itself."""
    state, after = steps["state"], steps["next_state"]
    ended = steps["terminated"][:-1] | steps["truncated"][:-1]
    same = np.ones(len(ended), bool) if number is None else number[1:] == number[:-1]
    closing = np.append(False, same & (steps["action"][1:] < 0))
    first = np.append(True, ~same | ended) & ~closing
    # Only rows in order of time show where episodes start, and those lead from one to the next.
    breaks = np.count_nonzero((after[:-1] != state[1:]) & (after[:-1] >= 0) & ~first[1:])
    in_order = time is not None or breaks <= BROKEN_SHARE * np.count_nonzero(first)
    steps["first"] = first if in_order else None
    steps["episode"] = np.arange(len(state)) if number is None else number
    if number is not None and after.min() < 0:
        follows = same & (~ended | closing[1:]) & in_order
        if time is not None and 2 * np.count_nonzero(same & (np.diff(time) == 1)) > same.sum():
            follows &= np.diff(time) == 1  # steps count in ones, so any other gap is a lost row
        following = np.append(np.where(follows, state[1:], UNKNOWN), UNKNOWN)
        steps["next_state"] = np.where(after < 0, following, after).astype(np.int32)
    if closing.any():  # its flags speak of the step that led to it
        for name in ("terminated", "truncated"):
            steps[name] = steps[name] | np.append((steps[name] & closing)[1:], False)


def _check_endings(rows: Rows, steps: dict[str, Any], order: Ints | None, by_order: bool) -> None:
    """Where only the order of the rows says what followed what, an ending must come last."""
    if by_order:
        goes_on = (np.diff(steps["episode"]) == 0) & (steps["action"][1:] >= 0)
        early = steps["terminated"][:-1] & goes_on
        if early.any():
            remedy = "Yet its episode goes on. Put the rows in order of time, or add a step column."
            row = int(np.argmax(early))
            raise rows.refuse(row if order is None else int(order[row]), "terminated", remedy)


def _check(rows: Rows, steps: dict[str, Any], order: Ints | None, acts: Bools, paid: str) -> None:
    def refuse(wrong: Bools, role: str, remedy: str) -> None:
        if wrong.any():
            step = int(np.argmax(wrong))
            raise rows.refuse(step if order is None else int(order[step]), role, remedy)

    reward, idle = steps["reward"], steps["action"] < 0
    if idle.any():
        last = np.append(steps["episode"][1:] != steps["episode"][:-1], True) & ("episode" in rows)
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
