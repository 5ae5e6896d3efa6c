"""With columns renamed, shuffled and added, a table gives the clean answer or a refusal."""

import os
import random

import numpy as np
import polars as pl
import pytest
from fleet import dates, outcomes

import qladder as ql

SEEDS = range(int(os.environ.get("QLADDER_SEEDS", 100)))
NAMES = [["idle", "busy", "full", "down", "cold"], [0, 1, 2, 3, 4], ["s1", "s2", "s3", "s4", "s5"]]
TITLES = ["Lage", "col_7", "状态", "Field", "x", "my value", "zz", "Über", "data", "info", "q"]


def model_table(rng):
    """Each action has outcomes of its own, and some of them end the episode."""
    states, rows = rng.choice(NAMES)[: rng.randint(3, 5)], []
    ending = rng.choice([0, 0.15])
    for i, state in enumerate(states):
        for j, action in enumerate(["hold", "push"]):
            chance = rng.randint(1, 4) / 10
            targets = [states[(i + j) % len(states)], rng.choice(states), states[i - 1]]
            for p, to in zip((0.9 - chance, chance, 0.1), targets, strict=True):
                cost = float(rng.randint(0, 90))
                rows.append(
                    (state, action, to, round(p, 2), cost, p < 0.2 and rng.random() < 4 * ending)
                )
    titles = ["state", "action", "next_state", "probability", "cost", "terminated"]
    return pl.DataFrame(rows, titles, orient="row")


def harmless(rng, frame, log):
    """Notes, row numbers and, for a log, its other fields."""
    n, numbers = len(frame), np.random.default_rng(rng.randrange(2**32))
    extra = {
        "notes": pl.Series(
            [rng.choice([None, None, "ask Ops", "checked twice"]) for _ in range(n)]
        ),
        "row": pl.Series(np.arange(1, n + 1)),
        "author": pl.Series([rng.choice(["north", "south"]) for _ in range(n)]),
    }
    if log:
        extra["vibration"] = pl.Series(numbers.normal(5, 1, n).round(3))
        extra["invoice"] = pl.Series(numbers.integers(10**5, 10**6, n))
        extra["crew"] = pl.Series(numbers.integers(11, 14, n))
        extra["raining"] = pl.Series(numbers.random(n) < 0.3)
    return frame.with_columns(**{title: c for title, c in extra.items() if rng.random() < 0.5})


def disguised(rng, frame, roles):
    """With some of its roles under strange titles, and its columns in any order."""
    chosen = [role for role in roles if role in frame.columns and rng.random() < 0.25]
    titles = dict(zip(chosen, rng.sample(TITLES, len(chosen)), strict=True))
    return frame.select(rng.sample(frame.columns, frame.width)).rename(titles), titles


def saved(rng, frame, folder):
    if rng.random() < 0.5:
        return frame
    frame.write_csv(folder / "table.csv", separator=rng.choice(",;\t"))
    return folder / "table.csv"


def test_a_model(tmp_path):
    for seed in SEEDS:
        rng = random.Random(seed)
        table = model_table(rng)
        clean = outcomes(ql.from_table(table))
        frame = harmless(rng, table.sample(fraction=1, shuffle=True, seed=seed), log=False)
        amount = rng.random() < 0.2
        if amount:
            frame = frame.with_columns(fee=pl.Series([rng.choice([0, 7, 30]) for _ in frame[:, 0]]))
        frame, titles = disguised(rng, frame, table.columns)
        source = saved(rng, frame, tmp_path)
        matters = amount or titles.keys() - {"terminated"} or (titles and table["terminated"].any())
        if matters:
            with pytest.raises(ql.Error, match="|".join(["fee", *titles.values()])):
                ql.from_table(source)
        else:
            assert outcomes(ql.from_table(source)) == clean, seed
        assert outcomes(ql.from_table(source, columns=titles, ignore=["fee"] * amount)) == clean, (
            seed
        )


def steps_of(log):
    frame = log.to_frame().select("state", "action", "cost", "next_state", "terminated")
    return sorted(
        frame.filter(pl.col("next_state").is_not_null() & ~pl.col("terminated")).rows()
    ), sorted(frame.filter("terminated").drop("next_state").rows())


def test_a_log(tmp_path):
    read = 0
    for seed in SEEDS:
        rng = random.Random(seed)
        mdp = ql.from_table(model_table(rng))
        played = ql.rollout(mdp, episodes=30, max_episode_steps=25, seed=seed, log=True)
        table = played.log.to_frame().drop("probability", "truncated")
        step = table.select(pl.int_range(pl.len()).over("episode"))[:, 0]
        table = (
            table.with_columns(step=step)
            if rng.random() < 0.5
            else table.with_columns(timestamp=dates(step))
        )
        table = table.drop("next_state") if rng.random() < 0.5 else table
        table = table.filter(
            np.random.default_rng(seed).random(len(table)) >= rng.choice([0, 0, 0.2])
        )
        clean = ql.read_log(table)
        arranged = rng.choice(
            [table, table.reverse(), table.sample(fraction=1, shuffle=True, seed=seed)]
        )
        frame, titles = disguised(rng, harmless(rng, arranged, log=True), table.columns)
        source = saved(rng, frame, tmp_path)
        logs = [ql.read_log(source, columns=titles)]
        try:
            logs.append(ql.read_log(source))
        except ql.Error as error:
            assert any(title in str(error) for title in titles.values()), (seed, str(error))  # noqa: PT017
        for log in logs:
            assert steps_of(log) == steps_of(clean), seed
            starts = [
                sorted(x.to_frame().filter(x.first)["state"])
                for x in (log, clean)
                if x.first is not None
            ]
            assert starts[0] == starts[-1], seed
        read += len(logs) - 1
    assert read > 0.2 * len(SEEDS)
