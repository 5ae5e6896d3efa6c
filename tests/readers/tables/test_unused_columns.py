"""No column of a model or a policy is dropped if it could change the answer."""

import json
from datetime import date, timedelta

import polars as pl
import pytest
from fleet import MACHINE, history, outcomes

import qladder as ql
from qladder.cli import main

CLEAN = outcomes(ql.from_table(MACHINE))
RENT_OR_SELL = pl.DataFrame({"action": ["rent", "sell"], "reward": [2, 10]}).with_columns(
    state=pl.lit("own"), next_state=pl.lit("own"), probability=1
)


@pytest.mark.parametrize("title", ["is_done", "dones", "terminals", "结束", ""])
@pytest.mark.parametrize(
    "flags",
    [[False, True], [0, 1], ["no", "yes"], [None, "x"], ["continue", "end"], ["nie", "tak"]],
)
def test_an_ending_under_another_title(title, flags):
    table, shown = RENT_OR_SELL.with_columns(pl.Series(title, flags)), title or "column 6"
    with pytest.raises(ql.Error, match=f"'{shown}' .*may mark.*--column 'terminated={shown}'"):
        ql.from_table(table)
    best = ql.solve(ql.from_table(table, columns={"terminated": shown}), discount=0.95)
    assert (best.action("own"), best.value("own")) == ("rent", pytest.approx(2 / 0.05))
    assert ql.solve(ql.from_table(table, ignore=shown), discount=0.95).action("own") == "sell"


@pytest.mark.parametrize(
    "cells",
    [
        [400, 400, 400, 400, 0, 0, 0, 0],
        [400, 400, 400, 400, None, None, None, None],
        ["$400", "$400", "$400", "$400", "-", "-", "n/a", "-"],
        ["1 week"] * 6 + ["2 weeks", "3 weeks"],
        ["0:30"] * 6 + ["8:00", "1:00"],
        [timedelta(1)] * 7 + [timedelta(3)],
        ["3 days 00:00:00"] * 8,
        ["Rs. 500"] * 8,
        ["1h 30m"] * 6 + ["45m"] * 2,
        ["200/day"] * 2 + [None] * 6,
        ["400"] * 2 + ["entfällt"] * 6,
        [5] * 8,
        [3, 1, 4, 15, 9, 2, 6, 5],
    ],
)
def test_a_second_amount(cells):
    table = MACHINE.with_columns(extra=pl.Series(cells))
    with pytest.raises(ql.Error, match=r"'extra' .*second amount.*ignore=\['extra'\]"):
        ql.from_table(table)
    assert outcomes(ql.from_table(table, ignore=["extra"])) == CLEAN


@pytest.mark.parametrize("title", ["cost_per_line", "price_index"])
def test_an_amount_whose_title_sounds_like_a_count(title):
    with pytest.raises(ql.Error, match="second amount"):
        ql.from_table(MACHINE.with_columns(pl.Series(title, [104, 97] * 4)))


def test_notes_row_numbers_and_workings_are_harmless():
    table = MACHINE.with_row_index("#").with_columns(
        position=pl.Series([14, 15, 12, 13, 10, 11, 17, 16]),
        state_id=pl.col("state").rank("dense"),
        notes=pl.Series(["see 2023 report", None, "42", "guess", "", "", "ask Sales", None]),
        revised=date(2024, 3, 1),
        checked=pl.lit("01.03.2024"),
        comment=pl.Series(["2023"] + [None] * 7),
        version=3,
        spare=0,
        scenario_id=1,
        part=pl.lit("SKU 123"),
        parts=pl.col("cost") / 4,
        labour=3 * pl.col("cost") / 4 + pl.col("probability"),
        rebate=pl.col("probability"),
        expected=pl.col("cost") * pl.col("probability"),
    )
    mdp = ql.from_table(table)
    assert outcomes(mdp) == CLEAN
    assert "Not used: '#', 'position'" in mdp.notes[0]


CHINESE = dict(zip(MACHINE.columns, ["状态", "动作", "下一状态", "概率", "成本"], strict=True))


def test_columns_gives_any_title_a_role_and_results_say_so(tmp_path):
    MACHINE.rename(CHINESE).write_csv(tmp_path / "m.csv")
    with pytest.raises(ql.Error, match=r"no column 'state'.*columns=\{'state'"):
        ql.from_table(tmp_path / "m.csv")
    mdp = ql.from_table(tmp_path / "m.csv", columns=CHINESE)
    assert (outcomes(mdp), mdp.minimize) == (CLEAN, True)
    assert "Columns used from m.csv: '状态' as state, " in str(ql.solve(mdp, discount=0.9))


def test_a_chosen_title_wins_and_keeps_its_unit():
    table = MACHINE.rename({"cost": "Total (EUR)", "state": "Condition"}).with_columns(
        pl.lit(7).alias("Total (USD)"), State=pl.lit("Ohio")
    )
    columns = {"state": "condition", "cost": "Total (EUR)"}
    assert outcomes(ql.from_table(table, columns=columns, ignore="Total (USD)")) == CLEAN


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"stat": "state"}}, "no role 'stat'. Did you mean 'state'"),
        ({"columns": {"Condition": "state"}}, "role comes first"),
        ({"columns": {"cost": "kost"}}, "no column 'kost'. Did you mean 'cost'"),
        ({"ignore": ["budget"]}, "no column 'budget'"),
        ({"columns": {"state": "state"}, "ignore": "state"}, "named twice"),
        ({"columns": ["state"]}, "Give roles and titles"),
    ],
)
def test_a_slip_in_the_options_is_refused(options, message):
    with pytest.raises(ql.Error, match=message):
        ql.from_table(MACHINE, **options)


def test_a_column_that_splits_the_probabilities_is_named():
    with pytest.raises(ql.Error, match=r"each value of the column 'choice'.*action=choice"):
        ql.from_table(MACHINE.rename({"action": "choice"}))
    both = pl.concat(MACHINE.with_columns(plant=pl.lit(name)) for name in ("north", "south"))
    with pytest.raises(ql.Error, match=r"each value of the column 'plant'. Keep the rows of one"):
        ql.from_table(both)


def test_a_table_of_rewards_is_checked_and_named_alike():
    moves, costs = MACHINE.drop("cost"), pl.DataFrame({"state": ["new", "worn", "broken"]})
    costs = costs.with_columns(Outlay=pl.Series([0, 60, 200]))
    with pytest.raises(ql.Error, match=r"'when' .*names of actions"):
        ql.from_table(moves, costs.with_columns(when=pl.lit("run")), columns={"cost": "Outlay"})
    with pytest.raises(ql.Error, match=r"'tax' .*second amount"):
        ql.from_table(moves, costs.with_columns(tax=5), columns={"cost": "Outlay"})
    mdp = ql.from_table(moves, costs.with_columns(tax=5), columns={"cost": "Outlay"}, ignore="tax")
    assert mdp.outcomes("worn", "run")[0].reward == 60


def test_a_policys_columns():
    mdp = ql.from_table(MACHINE)
    table = pl.DataFrame({"state": ["worn", None], "do": ["run", "service"], "share": [80, 20]})
    with pytest.raises(ql.Error, match=r"'share' adds up to 1"):
        ql.read_policy(table.fill_null("worn"), mdp, columns={"action": "do"})
    odds = ql.read_policy(table, mdp, columns={"action": "do", "probability": "share"})
    assert odds[1].tolist() == [0.8, 0.2, 0, 0]


@pytest.mark.parametrize("title", ["trans_prob", "weight", "probability"])
def test_a_model_is_not_taken_for_a_log(tmp_path, capsys, title):
    table = MACHINE.rename({"probability": title})
    with pytest.raises(ql.Error, match=f"'{title}' .*a model and no log"):
        ql.from_log(table)
    table.write_csv(path := tmp_path / "m.csv")
    command = ["train", str(path), "--discount", "0.95", "--steps", "1000", "--json"]
    if title != "probability":
        with pytest.raises(SystemExit):
            main(command)
        assert "a model and no log" in " ".join(capsys.readouterr().err.split())
    main([*command, "--column", f"probability={title}"])
    assert "gap" in json.loads(capsys.readouterr().out)


def test_a_tally_is_not_taken_for_a_log():
    tally = history().group_by("state", "action", "cost", "next_state", maintain_order=True).len()
    with pytest.raises(ql.Error, match=r"'len' may say how often"):
        ql.read_log(tally)


def test_each_command_takes_the_options_for_whichever_table_has_the_title(tmp_path, capsys):
    model, policy = str(tmp_path / "m.csv"), str(tmp_path / "p.csv")
    MACHINE.rename({"state": "Condition"}).with_columns(budget=5).write_csv(model)
    rule = {"state": ["new", "worn", "broken"], "Advice": ["run", "service", "repair"]}
    pl.DataFrame(rule).write_csv(policy)
    options = ["--column", "state=Condition", "--ignore", "budget", "--json"]
    main(["solve", model, "--average", *options])
    main(["evaluate", model, policy, "--average", "--column", "action=Advice", *options])
    for line in capsys.readouterr().out.splitlines():
        assert json.loads(line)["start_value"] == pytest.approx(70 / 4)
    main(["play", model, policy, "--column", "action=Advice", *options])
    main(["compare", model, "sarsa", "--steps", "100", "--seeds", "2", *options])
    with pytest.raises(SystemExit):
        main(["solve", model, "--average", *options, "--ignore", "budgte"])
    assert "Did you mean 'budget'" in " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize(
    ("title", "words"),
    [("status", ["open", "closed"]), ("last", [None, "*"]), ("sold", [None, "sold"])],
)
def test_an_ending_in_other_words(title, words):
    with pytest.raises(ql.Error, match=f"'{title}' .*may mark"):
        ql.from_table(RENT_OR_SELL.with_columns(pl.Series(title, words)))
