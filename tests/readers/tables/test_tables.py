"""Tables as people keep them."""

import bz2
import gzip

import pandas as pd
import polars as pl
import pytest
from fleet import MACHINE

import qladder as ql

HEADER = "state,action,next_state,probability,reward\n"
NOTED = HEADER.replace("\n", ",notes\n")
CLEAN = HEADER + "né,go,né,0.25,1250.5\nné,go,坏,0.75,-2\n坏,fix,né,1,0\n"
OUTCOMES = [(0.25, "né", 1250.5, False), (0.75, "坏", -2.0, False)]


@pytest.fixture
def read(tmp_path):
    def read(text, written_as="utf-8", **options):
        path = tmp_path / "model.csv"
        path.write_bytes(text.encode(written_as))
        return ql.from_table(path, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1250", "1.250"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        "Plant 7, as of March\n\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
        CLEAN.replace(HEADER, "From,ACTION,Next State,Prob,Reward (EUR)\n"),
        CLEAN.replace("0.25", "25%").replace("0.75", "3/4").replace("1250.5", '"$1,250.50"'),
        CLEAN.replace("-2", "(2)"),
        CLEAN.replace("\nné,go,坏", "\n,,坏"),
        CLEAN.replace("\nné,go,坏", "\n,go,坏"),
        CLEAN.replace("probability", "probability (%)")
        .replace("0.", "")
        .replace("1255", "1250.5")
        .replace(",1,", ",100,"),
        CLEAN.replace("0.25", "25").replace("0.75", "75").replace(",1,", ",100,"),
        CLEAN.replace(",0\n", ", $-   \n"),
        CLEAN + "Total,,,2,1248.5\n",
        CLEAN + ",,,,1248.5\n",
        CLEAN.replace("\n坏", "\nné Total,,,1,1248.5\n坏") + "合计,,,2,1248.5\n",
        CLEAN + "\nSource: the plant's records, 2024\nDiscount rate,0.95\n",
        CLEAN.replace("-2", "-2 EUR"),
        CLEAN.replace(HEADER, 'state,action,"next\nstate",probability,"reward\n(EUR)"\n'),
        CLEAN.replace("\n", ',5" pipe\n').replace('5" pipe', "note", 1),
        CLEAN.replace("0.25", "\uff12\uff15\uff05"),
        CLEAN.replace("fix,né", "fix,ne\u0301"),
        "note,reward,probability,next_state,action,state\n"
        '"a, b",1250.5,0.25,né,go,né\n,-2,0.75,坏,go,né\n,0,1,né,fix,坏',
    ],
)
def test_a_file_as_it_is_saved_reads_like_a_clean_one(read, text):
    mdp = read(text)
    assert (mdp.states, mdp.actions) == (["né", "坏"], ["go", "fix"])
    assert mdp.outcomes("né", "go") == OUTCOMES


def test_frames_and_parquet(tmp_path):
    frame = pl.read_csv(CLEAN.encode())
    frame.write_parquet(tmp_path / "model.parquet")
    coded = frame.with_columns(pl.col(pl.String).cast(pl.Categorical))
    in_pandas = pd.DataFrame(frame.to_dict(as_series=False))
    for table in (
        frame,
        coded,
        in_pandas,
        in_pandas.set_index("state"),
        tmp_path / "model.parquet",
    ):
        assert ql.from_table(table).outcomes("né", "go") == OUTCOMES


def test_a_frames_types_do_not_change_its_meaning():
    thirds = pl.Series([1 / 3] * 3 + [0.333] * 3, dtype=pl.Float32)
    frame = pl.DataFrame({"state": [1] * 3 + [2] * 3, "next_state": [1.0, 2.0, 2.5] * 2})
    mdp = ql.from_table(frame.with_columns(probability=thirds), terminal="2.5")
    assert mdp.states == ["1.0", "2.0", "2.5"]
    assert mdp.probability == pytest.approx([1 / 3] * 6, abs=1e-15)

    ids = pd.array([2**53, 2**53 + 1, None], dtype="Int64")
    frame = pd.DataFrame({"state": ids, "next_state": ids, "probability": [1, 1, None]})
    assert ql.from_table(frame.set_index("state", drop=False)).states == [2**53, 2**53 + 1]


def test_an_old_code_page_must_be_named(read):
    with pytest.raises(ql.Error, match="not UTF-8"):
        read(CLEAN, "gbk")
    assert read(CLEAN, "gbk", encoding="gbk").outcomes("né", "go") == OUTCOMES


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
def test_excels_unicode_text_reads(read, encoding):
    text = "\ufeff" + CLEAN.replace(",", "\t").replace("\n", "\r\n")
    assert read(text, encoding).outcomes("né", "go") == OUTCOMES


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2)])
def test_a_packed_file_reads(tmp_path, monkeypatch, suffix, module):
    path, packed = tmp_path / f"model.csv.{suffix}", module.compress(CLEAN.encode())
    path.write_bytes(packed)
    assert ql.from_table(path).outcomes("né", "go") == OUTCOMES
    with monkeypatch.context() as patch:
        patch.setattr("qladder.readers.tables.formats.delimited.MAX_UNPACKED_BYTES", 20)
        with pytest.raises(ql.Error, match="Unpack it first"):
            ql.from_table(path)
    for damaged in (packed[:-12], CLEAN.encode()):
        path.write_bytes(damaged)
        with pytest.raises(ql.Error, match="saved whole"):
            ql.from_table(path)


def test_ids_are_names_and_never_positions(read):
    text = "idstatefrom,idaction,idstateto,probability,reward\n"
    mdp = read(text + f"{10**12},7,-3,1,1\n5,2,{10**12},1,1\n")
    assert (mdp.states, mdp.actions) == ([-3, 5, 10**12], [2, 7])
    assert ql.solve(mdp, discount=1).values.tolist() == pytest.approx([0, 2, 1])
    assert "terminal: -3" in mdp.notes[0]


def test_names_stay_as_typed_and_apart(read):
    names = ["NA", "7", "007", "1.0", "1", "null"]
    assert read(HEADER + "".join(f"{n},a,{n},1,0\n" for n in names)).states == names


def test_names_that_look_alike_stay_apart_with_a_note(read):
    mdp = read(HEADER + "worn,run,Worn,1,0\nWorn,run,worn,1,0\n")
    assert mdp.states == ["worn", "Worn"]
    assert "These states look alike, and are kept apart: 'worn', 'Worn'." in mdp.notes[0]
    assert "alike" not in str(read(CLEAN))


@pytest.mark.parametrize("slip", ["brokn", "Broken", "borken", "broken.", "brocken"])
def test_a_slip_in_a_rows_own_state_is_refused(read, slip):
    text = HEADER + f"fine,run,broken,1,5\nbroken,fix,fine,1,-50\n{slip},swap,fine,1,-9\n"
    with pytest.raises(ql.Error, match=r"line 4 of .*Did you mean 'broken'"):
        read(text)
    assert read(text, exact_names=True).states == ["fine", "broken", slip]


@pytest.mark.parametrize(
    "names", [("day 1", "day 2"), ("stage A", "stage B"), ("unpaid", "paid"), ("II", "III")]
)
def test_a_first_state_may_be_named_much_like_another(read, names):
    text = HEADER + "{0},enter,{1},1,0\n{1},stay,{1},1,1\n".format(*names)
    assert read(text).states == list(names)


def test_repeated_rows_add_their_probabilities_and_keep_their_rewards(read):
    mdp = read(HEADER + "a,go,a,0.5,1\na,go,a,0.5,3\n")
    assert [outcome.reward for outcome in mdp.outcomes("a", "go")] == [1, 3]
    assert ql.solve(mdp, discount=0.5).start_value == pytest.approx(4)


@pytest.mark.parametrize("third", ["0.333", "0.33", "33.3%", "33 %", '"0,3333"', "3.33E-01"])
def test_rounded_thirds_are_rescaled_and_reported(read, third):
    mdp = read(HEADER + f"a,go,a,{third},3\n" * 3)
    assert ql.solve(mdp, discount=0.9).start_value == pytest.approx(30)
    assert "rescaled" in mdp.notes[0]
    assert "State 'a', action 'go'" in mdp.notes[0]


@pytest.mark.parametrize("odds", [["0.999"], ["0.5", "0.3"], ["0.3"] * 3, ["0.50", "0.49"]])
def test_a_gap_that_rounding_does_not_explain_is_refused(read, odds):
    with pytest.raises(ql.Error, match=r"State 'a', action 'go' \(line 2 of .*add up to"):
        read(HEADER + "".join(f"a,go,a,{p},0\n" for p in odds))


def test_a_slip_is_no_free_exit(read):
    text = HEADER.replace("reward", "cost") + "Fine,run,Brokn,1,5\nBroken,fix,Fine,1,50\n"
    with pytest.raises(ql.Error, match=r"line 2 of .*'Brokn' has no rows.*Did you mean 'Broken'"):
        read(text)
    assert ql.solve(read(text, terminal="Brokn"), discount=1).value("Broken") == pytest.approx(55)


def test_a_terminated_column_ends_episodes_outcome_by_outcome(read):
    mdp = read(HEADER.replace("\n", ",done\n") + "a,go,a,0.5,1,no\na,go,a,0.5,1,YES\n")
    assert ql.solve(mdp, discount=1).start_value == pytest.approx(2)


def test_a_table_with_no_action_is_a_chain(read):
    mdp = read("from,to,probability\nsun,sun,0.9\nsun,rain,0.1\nrain,sun,0.5\nrain,rain,0.5\n")
    assert ql.chain(mdp).stationary() == pytest.approx([5 / 6, 1 / 6])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows"),
        (HEADER + "a,go,a,1,0\n\nb,go,a,,0\n", "line 4 of .*'probability' is empty"),
        (HEADER + "a,,a,1,0\n", "line 2 of .*'action' is empty"),
        (HEADER + "a,go,a,1,lots\n", "line 2 of .*'reward' holds 'lots'"),
        (HEADER + "a,go,a,1,1 1/2\n", "line 2 of .*'reward' holds '1 1/2'"),
        (HEADER + "a,go,a,0.5,0\na,GO,a,0.5,0\n", "add up to 0.5.*look alike.*'go', 'GO'"),
        (HEADER + 'a,go,a,1,0\nb,"go,a,1,0\nc,go,a,1,0\n', "Line 3 of .*quote that does not close"),
        (HEADER + "a,go,a,1,nan\n", r"line 2 of .*reward is nan"),
        (HEADER + "a,go,a,1,2,5\n", "Line 2 of .*more cells"),
        (HEADER + "a,go,a,0.5,1.500 €\na,go,a,0.5,900 €\n", "line 2 .*for thousands"),
        (HEADER + "a,go,a,0.5,1.500\na,go,a,0.5,900\n", "line 2 .*for thousands"),
        (HEADER + "a,go,a,0.5,$5\na,go,a,0.5,€5\n", "line 3 .*another currency"),
        (NOTED + "a,go,a,0.5,1,150,\na,go,a,0.5,70,\n", "Line 2 .*more cells"),
        (NOTED + "a,go,a,0.5,70,\na,go,a,0.5,1,150,", "line 3 .*'150'.*last digits"),
        (NOTED + "a,go,a,0.5,1,150\na,go,a,0.2,7,old\na,go,a,0.3,7,ok\n", "line 2 .*last digits"),
        (HEADER + "a,go,a,1,0\na,stop,b,1,0\n,rest,a,1,0\n", "line 4 .*'state' is empty"),
        (HEADER + 'a,go,a,1,"1,250"\n', "decimal or for thousands"),
        (HEADER.replace(",", ";") + "a;go;a;1;1.250\n", "decimal or for thousands"),
        (HEADER.replace("\n", ",cost\n") + "a,go,a,1,0,0\n", "both a reward column and a cost"),
        (HEADER.replace("\n", ",Reward\n") + "a,go,a,1,0,0\n", "could each be 'reward'"),
        (HEADER.replace("probability", "probabilty") + "a,go,a,1,0\n", "Did you mean 'probabilty'"),
        ("state,next_state,probability,rewrd\na,a,1,5\n", "'rewrd' holds numbers.*columns="),
        (HEADER.replace("\n", ",idoutcome\n") + "a,go,a,1,0,0\na,go,a,1,0,1\n", "'idoutcome'"),
    ],
)
def test_what_is_unclear_is_refused_with_its_place(read, text, message):
    with pytest.raises(ql.Error, match=message):
        read(text)


MOVES = "state,action,next_state,probability\na,go,a,0.5\na,go,b,0.5\na,rest,a,1\nb,go,end,1\n"


@pytest.fixture
def read_two(read, tmp_path):
    def read_two(rewards, moves=MOVES):
        (tmp_path / "rewards.csv").write_text(rewards.replace(" ", "\n"), encoding="utf-8")
        return read(moves, rewards=tmp_path / "rewards.csv", terminal="end")

    return read_two


@pytest.mark.parametrize(
    ("rewards", "value"),
    [
        ("state,action,reward b,go,5 a,rest,-1 a,go,2", 2 * 2 + 5),
        ("Cost;Action;From 2,5;go;a 1;rest;a 5;go;b 0;go;end", 2 * 2.5 + 5),
        ("state,cost a,1 b,5", 2 * 1 + 5),
        ("state,action,to,cost a,go,a,1 a,go,b,3 a,rest,a,1 b,go,end,5", 1 + 3 + 5),
    ],
)
def test_rewards_may_have_a_table_of_their_own(read_two, rewards, value):
    mdp = read_two(rewards)
    assert mdp.minimize == ("cost" in rewards.lower())
    assert ql.solve(mdp, discount=1).value("a") == pytest.approx(value)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,go,2 b,go,5", r"no reward in .* for state 'a', action 'rest' \(line 4 of"),
        ("a,go,2 a,rest,0 b,go,5 a,go,2", "line 5 of .*state 'a', action 'go' is given again"),
        ("a,go,2 a,rest,0 b,go,5 b,rest,1", "line 5 of .*'rest' has a reward that is never paid"),
        ("a,go,2 a,rst,0 b,go,5", "line 3 of .*no such action. Did you mean 'rest'"),
        ("a,go,2 a,rest,inf b,go,5", "line 3 of .*rewards.csv.*finite"),
        ("a,go,2 a,rest, b,go,5", "line 3 of .*'reward' is empty"),
    ],
)
def test_two_tables_must_fit_each_other(read_two, rows, message):
    with pytest.raises(ql.Error, match=message):
        read_two("state,action,reward " + rows)


def test_rewards_come_from_exactly_one_place(read, read_two):
    with pytest.raises(ql.Error, match="and a table of rewards too"):
        read_two("state,reward a,1", HEADER + "a,go,end,1,0\n")
    with pytest.raises(ql.Error, match=r"no column 'reward' or 'cost'.*rewards="):
        read(MOVES, terminal="end")


@pytest.mark.parametrize(
    ("form", "sign"), [("{},-", 1), ("€ {},--", 1), ("({})", -1), ("({},-)", -1)]
)
def test_thousands_within_other_marks(form, sign, tmp_path):
    rows = "".join(f"a;x;a;0,5;{form.format(amount)}\n" for amount in ("900", "1.500"))
    (path := tmp_path / "m.csv").write_text(
        f"state;action;next_state;probability;reward\n{rows}(2 rows)\n"
    )
    assert [o.reward for o in ql.from_table(path).outcomes("a", "x")] == [900 * sign, 1500 * sign]


def test_a_state_with_more_typed_round_it():
    slip = pl.when(action="replace").then(pl.lit("broken (old)")).otherwise("state")
    with pytest.raises(ql.Error, match="Did you mean 'broken'"):
        ql.from_table(MACHINE.with_columns(state=slip))
