"""Estimating a model from a log."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from qladder.model.arrays import Bools, Ints
from qladder.model.build import Draft, build, state_mask
from qladder.model.evidence import Evidence
from qladder.model.log import UNKNOWN, Log
from qladder.model.mdp import MDP
from qladder.model.names import Names
from qladder.readers.logs.reader import read_log
from qladder.readers.tables.columns import Titles
from qladder.readers.tables.reader import TableSource
from qladder.runtime.errors import Error, check_number, listing
from qladder.runtime.forks import fork_safe

# Where an action leads if the log never shows what followed it.
BEYOND = "<beyond the log>"
PAIR = ["state", "action"]


@fork_safe
def from_log(
    log: Log | TableSource,
    *,
    columns: Mapping[str, Titles] | None = None,
    ignore: Titles = None,
    start: object = None,
    terminal: object = None,
    discount: float | None = None,
    minimize: bool = False,
    confidence: float | None = 0.99,
    stop_value: float | None = None,
) -> MDP:
    """The model whose probabilities and rewards are a log's averages, over the actions it tried.

    A state where the log merely stops has the one action None, and a pessimistic value.

    Args:
        log: A log, or a table for `read_log`, which is given `columns`, `ignore` and `terminal`.
        start: By default where the log's episodes start, if it shows that.
        confidence: How sure `solve` must be of a gain before it leaves the log's usual action.
            With None it takes the averages at face value.
        stop_value: The value of a state where the log stops. By default, that of receiving the
            log's worst reward at every step.

    The other arguments are those of `from_arrays`.
    """
    if not isinstance(log, Log):
        log = read_log(log, columns=columns, ignore=ignore, terminal=terminal)
    elif columns or ignore:
        raise Error("This log has been read already. Pass columns= and ignore= to read_log.")
    if confidence is not None and check_number("confidence", confidence, 0.5, 1) == 1:
        raise Error("confidence is 1, which no data can give. Use a number just under it.")
    minimize = minimize or log.minimize
    states, actions = log.spaces.states, log.spaces.actions
    ending = state_mask(states, terminal)
    outcomes = _outcomes(log, ending)
    lost = outcomes.filter(pl.col("next_state") == len(states))["state"].unique(maintain_order=True)
    if len(lost):
        states, ending = Names("state", [*states, BEYOND]), np.append(ending, False)

    acted = np.unique(outcomes["state"].to_numpy())
    going_on = outcomes.filter(~pl.col("terminated"))["next_state"].to_numpy()
    stops = np.unique(going_on[~np.isin(going_on, acted, kind="table")])
    # A part of a log keeps the names of states that it never sees. They are no free exits either.
    seen = np.concatenate([acted, outcomes["next_state"].to_numpy(), np.flatnonzero(ending)])
    unseen = np.flatnonzero(np.bincount(seen, minlength=len(states)) == 0)
    notes = []
    if len(stops) or len(unseen):
        reward, ends, note = _stop_value(log, outcomes["terminated"].any(), minimize, stop_value)
        loops = _stop_outcomes(np.union1d(stops, unseen), len(actions), reward, ends)
        outcomes = pl.concat([outcomes, loops], how="vertical_relaxed")
        actions = Names("action", [*actions, None])
        places = {
            "stops, with no sign of an end, in": stops[stops < len(log.spaces.states)],
            "stops after an action in": lost.to_numpy(),
            "never sees": unseen,
        }
        listed = {how: listing((states[s] for s in some), 20) for how, some in places.items()}
        gaps = [f"{how} {names}" for how, names in listed.items() if names]
        notes.append(f"The log {'; and '.join(gaps)}. {note}")
    if confidence is not None:
        notes.append(
            "The values are estimates, with a sampling error that no error bound covers. The "
            "policy leaves the log's usual action only for a gain shown with "
            f"{100 * confidence:g}% confidence."
        )

    outcomes = outcomes.sort(*PAIR, "next_state", "terminated")
    sums = pl.col("rows", "samples", "scatter").sum()
    pairs = outcomes.group_by(PAIR, maintain_order=True).agg(sums)
    table = outcomes.select(*PAIR, "next_state", "probability", "reward", "terminated")
    state, action, next_state, probability, rewards, terminated = (c.to_numpy() for c in table)
    if start is None and log.first is not None and log.first.any():
        counts = np.bincount(log.state[log.first], minlength=len(states))
        start = counts / counts.sum()
    elif start is None:
        start = np.bincount(acted, minlength=len(states)) / len(acted)
        notes.append("The log does not show where episodes start, so that is taken as uniform.")
    evidence = Evidence(
        rows=pairs["rows"].to_numpy(),
        samples=pairs["samples"].to_numpy(),
        scatter=pairs["scatter"].to_numpy(),
        stops=tuple(states[s] for s in stops),
        confidence=confidence,
        source=log.source,
    )
    return build(
        Draft.from_rows(state, action, next_state, probability, rewards, terminated),
        replace(log.spaces, states=states, actions=actions),
        start=start,
        discount=log.discount if discount is None else discount,
        minimize=minimize,
        notes=[*notes, *log.notes],
        evidence=evidence,
    )


def _outcomes(log: Log, ending: Bools) -> pl.DataFrame:
    """A row for each state, action and outcome seen.

    A step whose next state was not logged still shows its reward, and that it did not end. It is
    shared among the pair's other steps that went on or, if there are none, leads beyond the log.
    """
    terminated = log.terminated
    if ending.any():
        terminated = terminated | np.append(ending, False)[log.next_state]
    steps = {"state": log.state, "action": log.action, "next_state": log.next_state}
    frame = pl.LazyFrame({**steps, "terminated": terminated, "reward": log.reward})
    reward, rows, after = pl.col("reward"), pl.col("rows"), pl.col("next_state")
    seen = frame.group_by(*steps, "terminated").agg(
        rows=pl.len().cast(pl.Int64),
        # The mean of equal numbers must be that number, or a free loop would pay or cost.
        reward=pl.when(reward.min() == reward.max()).then(reward.min()).otherwise(reward.mean()),
        scatter=reward.var(ddof=0) * pl.len(),
    )
    grouped = seen.collect(engine="streaming")
    grouped = grouped.filter(~ending[grouped["state"].to_numpy()])
    kept = *PAIR, "next_state", "terminated", "probability", "reward", "rows", "samples", "scatter"
    if not (grouped["next_state"] == UNKNOWN).any():
        shares = grouped.with_columns(probability=rows / rows.sum().over(PAIR), samples=rows)
        return shares.select(kept)
    unseen = (after == UNKNOWN) & ~pl.col("terminated")
    went_on = (after != UNKNOWN) & ~pl.col("terminated")
    n_unseen, n_on = (rows * unseen).sum().over(PAIR), (rows * went_on).sum().over(PAIR)
    extra = pl.when(went_on).then(rows / n_on).otherwise(0.0) * n_unseen
    unseen_reward = (rows * reward * unseen).sum().over(PAIR) / n_unseen
    blended = reward + (unseen_reward - reward) * extra / (rows + extra)
    target = pl.when(unseen).then(len(ending)).when(after == UNKNOWN).then("state").otherwise(after)
    # Counts stay whole, so that they add up exactly: the first outcome takes all the extra rows.
    is_first = went_on & (went_on.cum_sum().over(PAIR) == 1)
    shares = grouped.with_columns(
        next_state=target,
        probability=(rows + extra) / rows.sum().over(PAIR),
        reward=pl.when(extra > 0).then(blended).otherwise(reward),
        samples=rows,
        rows=rows + pl.when(is_first).then(n_unseen).otherwise(0),
        dropped=unseen & (n_on > 0),
    )
    return shares.filter(~pl.col("dropped")).select(kept)


def _stop_value(
    log: Log, can_end: bool, minimize: bool, stop_value: float | None
) -> tuple[float, float, str]:
    """A stop's reward at each step, its probability of then ending, and a note on both."""
    if stop_value is not None:
        return check_number("stop_value", stop_value), 1.0, f"That is valued at {stop_value:g}."
    worst = float(log.reward.max() if minimize else log.reward.min())
    kind = "cost" if minimize else "reward"
    note = f"That is valued as the log's worst {kind}, {worst:g}, at every step"
    if not can_end:
        return worst, 0.0, f"{note}."
    if (worst <= 0) if minimize else (worst >= 0):
        return 0.0, 1.0, "That is valued at 0, the worst that the log allows."
    # It must end at last, or at discount 1 every state that can reach it would be worth -inf.
    opens = np.flatnonzero(log.first) if log.first is not None else np.zeros(0, int)
    length = max(1000, 10 * int(np.diff(opens, append=len(log)).max(initial=0)))
    return worst, 1 / length, f"{note} for about {length:,} steps."


def _stop_outcomes(stops: Ints, action: int, reward: float, ends: float) -> pl.DataFrame:
    """Two outcomes for each state where the log stops: staying there, and ending there."""
    pairs = pl.DataFrame({"state": stops, "action": action, "next_state": stops})
    outcomes = pl.DataFrame({"terminated": [False, True], "probability": [1 - ends, ends]})
    outcomes = outcomes.with_columns(reward=reward, rows=0, samples=0, scatter=0.0)
    return pairs.join(outcomes, how="cross")
