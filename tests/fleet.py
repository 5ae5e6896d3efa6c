"""A machine that wears out, as a model's table and as a fleet's weekly log."""

from datetime import date, timedelta
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

import qladder as ql

MACHINE = pl.read_csv(Path(__file__).parent.parent / "examples/machine.csv")
HABIT = {
    "new": "run",
    "worn": {"run": 0.7, "service": 0.3},
    "broken": {"repair": 0.6, "replace": 0.4},
}


@cache
def history(seed=0, machines=40, weeks=40):
    """With the columns episode, step, state, action, cost and next_state."""
    model = ql.from_table(MACHINE, start="new")
    played = ql.rollout(
        model, HABIT, episodes=machines, max_episode_steps=weeks, seed=seed, log=True
    )
    frame = played.log.to_frame().select("episode", "state", "action", "cost", "next_state")
    return frame.insert_column(1, pl.Series("step", np.tile(np.arange(weeks), machines)))


def dates(steps, days=7):
    return pl.Series([date(2024, 1, 1) + timedelta(days * step) for step in steps])


def transitions(log):
    """The steps whose next states are known, in no order."""
    frame = log.to_frame() if isinstance(log, ql.Log) else log
    return sorted(frame.select("state", "action", "cost", "next_state").drop_nulls().rows())


def linked(frame):
    """The transitions that can be told from the rows alone: those followed by their next step."""
    later = frame.select("episode", step=pl.col("step") - 1)
    return transitions(frame.join(later, ["episode", "step"], "semi"))


def outcomes(mdp):
    return {
        (state, action): sorted((o[1], round(o[0], 9), *o[2:]) for o in mdp.outcomes(state, action))
        for state in mdp.states
        for action in mdp.available(state)
    }
