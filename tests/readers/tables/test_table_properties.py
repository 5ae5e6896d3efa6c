"""Random tables in random dress read as they were made, and damaged ones are refused."""

import csv
import io
import os
import random
import re
from datetime import date, time, timedelta
from decimal import Decimal
from functools import partial
from zipfile import ZipFile

import pandas as pd
import polars as pl
import pytest
from xlsxwriter import Workbook

import qladder as ql

SEEDS = range(int(os.environ.get("QLADDER_SEEDS", 60)))
WORDS = ["NA", "007", "1.0", "null", "né", "坏", "a,b", "c;d", 'e "f"', "g|h", "=1+1", "to", "x y"]
TITLES = {
    "state": ["state", "From", "Current State"],
    "action": ["action", "ACTION", "Decision"],
    "next_state": ["next_state", "To", "Next State"],
    "probability": ["probability", "Prob"],
    "reward": ["reward", " Reward (EUR)"],
    "terminated": ["terminated", "Done"],
    "notes": ["notes", "Checked by"],
}
FORMS = ["csv", "csv", "xlsx", "parquet", "polars", "pandas"]
JUNK = [None, "", " ", "nan", "inf", "-1", "1e999", "1/0", "%", "1,234", "1.2.3", '"', "\n", "\0"]
JUNK += ["2024-13-45", "9" * 30, "²", "()", "1e-99999999999999999999", "'", "true", "sNaN"]
NUMBERS = {"inf", "-1", "1e999", "1,234", "9" * 30, "1e-99999999999999999999"}


def model_rows(rng):
    states = rng.sample(rng.choice([WORDS, [-3, 0, 7, 12, 10**12]]), rng.randint(1, 4))
    rows = []
    for state in states:
        for action in rng.sample(WORDS[3:], rng.randint(1, 2)):
            cuts = [0, *sorted(rng.sample(range(1, 100), rng.randint(0, 2))), 100]
            rows += [
                {
                    "state": state,
                    "action": action,
                    "next_state": rng.choice(states),
                    "probability": (cuts[i + 1] - cuts[i]) / 100,
                    "reward": rng.randint(-500_000, 500_000) / 100,
                    "terminated": rng.random() < 0.2,
                }
                for i in range(len(cuts) - 1)
            ]
    rng.shuffle(rows)
    return rows


def typed(rng, role, cell, comma):
    if isinstance(cell, bool):
        return rng.choice([("no", "yes"), ("0", "1"), ("FALSE", "TRUE"), ("", "y")])[cell]
    if not isinstance(cell, float):
        return "" if cell is None else rng.choice(["{}", "{} "]).format(cell)
    spellings = [f"{cell:.2f}", f"{cell:.8e}", f"{cell:,.2f}", f"{cell:,.2f}".replace(",", " ")]
    if role == "probability":
        spellings += [f"{cell:.0%}", f"{round(100 * cell)}/100"]
    text = rng.choice(spellings)
    return text.translate(str.maketrans(".,", ",.")) if comma else text


def dress(rng, rows, folder, form):
    """The rows as a file or a frame, with every liberty that must not change their meaning."""
    roles = rng.sample([*rows[0], "notes"], len(rows[0]) + 1)
    titles, comma = [rng.choice(TITLES[role]) for role in roles], rng.random() < 0.5
    body = [[row.get(role, rng.choice([None, *WORDS[3:]])) for role in roles] for row in rows]
    body.insert(rng.randrange(len(body) + 1), [None] * len(roles))
    for j, role in enumerate(roles):
        share = 1 if form == "csv" else rng.choice([0, 0.5, 1] if form == "xlsx" else [0, 1])
        for row in body:
            if rng.random() < share:
                row[j] = typed(rng, role, row[j], comma)
    above, path = rng.choice([[], [["Plant 7; March, 2024"], []]]), folder / f"table.{form}"
    if form == "csv":
        encoding, end = rng.choice(["utf-8", "utf-8-sig"]), rng.choice(["\n", "\r\n", "\r"])
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        with path.open("w", encoding=encoding, newline="") as file:
            style = {"delimiter": rng.choice(",;\t|"), "lineterminator": end, "quoting": quoting}
            csv.writer(file, **style).writerows([*above, titles, *body])
    elif form == "xlsx":
        with Workbook(path, {"strings_to_formulas": False, "in_memory": True}) as book:
            sheet, left = book.add_worksheet(), rng.randrange(30)
            for i, row in enumerate([*above, titles, *body], rng.randrange(3)):
                sheet.write_row(i, left, row)
    elif form == "pandas":
        return pd.DataFrame(body, columns=titles)
    else:
        frame = pl.DataFrame(dict(zip(titles, zip(*body, strict=True), strict=True)), strict=False)
        if form == "polars":
            return frame
        frame.write_parquet(path)
    return path


def cases():
    for seed in SEEDS:
        rng = random.Random(seed)
        yield seed, rng, model_rows(rng), FORMS[seed % len(FORMS)]


def test_a_model_reads_as_it_was_made(tmp_path):
    for seed, rng, rows, form in cases():
        mdp = ql.from_table(dress(rng, rows, tmp_path, form))
        found = [
            (state, action, to, round(probability, 12), reward, ends)
            for state in mdp.states
            for action in mdp.available(state)
            for probability, to, reward, ends in mdp.outcomes(state, action)
        ]
        assert sorted(found) == sorted(tuple(row.values()) for row in rows), seed


def test_a_log_reads_as_it_was_made(tmp_path):
    for seed, rng, rows, form in cases():
        rows = [row | {"probability": 0.11} for row in rows]
        log = ql.read_log(dress(rng, rows, tmp_path, form), exact_names=True)
        assert log.to_frame().select(*rows[0]).to_dicts() == rows, seed


def test_a_policy_reads_as_it_was_made(tmp_path):
    for seed, rng, rows, form in cases():
        mdp, policy = ql.from_table(pl.DataFrame(rows)), {r["state"]: r["action"] for r in rows}
        chosen = [{"state": state, "action": action} for state, action in policy.items()]
        assert ql.read_policy(dress(rng, chosen, tmp_path, form), mdp).to_dict() == policy, seed


def refusal(kind, table, mdp):
    """The message with which a table is refused, or "" if it is read. It must then be sound."""
    try:
        if kind == "model":
            found = ql.from_table(table)
        elif kind == "log":
            found = ql.read_log(table, exact_names=True)
        else:
            found = ql.read_policy(table, mdp, report=print)
    except ql.Error as error:
        return str(error)
    if kind == "model":
        for state in found.states:
            for action in found.available(state):
                assert sum(o.probability for o in found.outcomes(state, action)) == pytest.approx(1)
    elif kind == "log":
        assert found.to_frame()["reward"].is_finite().all()
    return ""


def read_every_way(rows, make_table):
    """The refusals of a model's rows, and of a log and a policy like them, once made a table."""
    mdp, policy = ql.from_table(pl.DataFrame(rows)), {r["state"]: r["action"] for r in rows}
    kinds = {
        "model": rows,
        "log": [row | {"probability": 0.11} for row in rows],
        "policy": [{"state": state, "action": action} for state, action in policy.items()],
    }
    return {kind: refusal(kind, make_table(own), mdp) for kind, own in kinds.items()}


def with_junk(rng, folder, form, role, junk, rows):
    if role in rows[0]:
        rows = [row | {role: str(row[role])} for row in rows]
        rng.choice(rows)[role] = junk
    return dress(rng, rows, folder, form)


def test_junk_in_a_cell(tmp_path):
    for seed, rng, rows, form in cases():
        role, junk = rng.choice(list(rows[0])), rng.choice(JUNK)
        said = read_every_way(rows, partial(with_junk, rng, tmp_path, form, role, junk))
        names_the_column = re.compile(f"column '({'|'.join(map(re.escape, titles_of(role)))})'")
        blank = not (junk or "").strip()
        if role in ("state", "action", "next_state"):
            # Any text is a name in a log, but a policy must keep to its model's.
            assert blank or not said["log"], seed
            assert blank or role == "next_state" or names_the_column.search(said["policy"]), seed
            continue
        assert not said["policy"], seed
        if (role == "terminated" and (blank or junk == "true")) or (role, junk) == ("reward", "-1"):
            assert (said["model"], said["log"]) == ("", ""), seed
        elif role == "terminated" or junk not in NUMBERS:
            assert names_the_column.search(said["model"]), seed
            assert names_the_column.search(said["log"]), seed
        elif role == "probability" or junk in ("inf", "1e999"):
            assert said["model"], seed
            assert names_the_column.search(said["log"]), seed


def titles_of(role):
    return [title.strip() for title in TITLES[role]]


def damaged(rng, data):
    start = rng.randrange(len(data))
    stop = rng.choice([start, start + 1, start + 20, len(data)])
    return data[:start] + rng.choice([b"", b'"', b"\n", b",", b"9", rng.randbytes(1)]) + data[stop:]


def damaged_file(rng, folder, form, rows):
    path = dress(rng, rows, folder, form)
    if form == "xlsx" and rng.random() < 0.5:  # inside a sound archive
        with ZipFile(io.BytesIO(path.read_bytes())) as whole, ZipFile(path, "w") as archive:
            hit = rng.choice([name for name in whole.namelist() if name.startswith("xl/")])
            for name in whole.namelist():
                data = whole.read(name)
                archive.writestr(name, damaged(rng, data) if name == hit else data)
    else:
        path.write_bytes(damaged(rng, path.read_bytes()))
    return path


@pytest.mark.parametrize("form", ["csv", "xlsx", "parquet"])
def test_a_damaged_file(tmp_path, form):
    """Some damage is harmless, as in a note or a workbook's theme. Most is not."""
    said = []
    for _, rng, rows, _ in list(cases())[::3]:
        said += read_every_way(rows, partial(damaged_file, rng, tmp_path, form)).values()
    refusals = [message for message in said if message]
    assert 0.3 * len(said) < len(refusals) < len(said)
    assert sum(f"table.{form}" in message for message in refusals) >= 0.9 * len(refusals)


ROW = {"state": 1, "action": 1, "next_state": 1, "probability": 1, "reward": 1, "done": 0}
# Each with the columns that cannot hold it.
AMOUNTS, ORDERS = {"probability", "reward", "done"}, {"step", "date", "t"}
ODD_CELLS = [
    (None, {"state", "action", "probability", "reward", "episode"} | ORDERS),
    *((cell, AMOUNTS | ORDERS) for cell in ([1], {"a": 1}, b"\xff")),
    *((cell, AMOUNTS) for cell in (date(2024, 3, 1), time(9), timedelta(1))),
    (Decimal("1.0"), set()),
    (2**100, {"probability", "done"}),
]


@pytest.mark.parametrize(("cell", "unfit"), ODD_CELLS, ids=[repr(cell) for cell, _ in ODD_CELLS])
def test_a_column_of_any_type(cell, unfit):
    for role in [*ROW, "episode", "notes", *ORDERS]:
        changed = {"episode": 1} if role in ORDERS else {}
        changed[role] = cell
        said = read_every_way([ROW], lambda rows, c=changed: pl.DataFrame([rows[0] | c]))
        if role in unfit:
            assert f"column {role!r}" in said["log"]
            assert said["model"]
        else:
            assert not said["log"], role
        if role in ("action", "done") and role not in unfit:
            assert not said["model"], role
