"""Models laid out as matrices."""

import pandas as pd
import polars as pl
import pytest
from fleet import outcomes
from xlsxwriter import Workbook

import qladder as ql
from qladder.cli import main

ROWS = """good,run,good,0.7,5 good,run,bad,0.3,5 bad,run,bad,1,40
good,fix,good,1,20 bad,fix,good,0.9,30 bad,fix,bad,0.1,30"""
LONG = pl.read_csv("\n".join(["state,action,next_state,probability,cost", *ROWS.split()]).encode())
CLEAN = outcomes(ql.from_table(LONG))
COSTS = "cost,run,fix good,5,20 bad,40,30"


def grid(text):
    return [line.replace("_", " ").split(",") for line in text.split(" ")]


@pytest.fixture
def read(tmp_path):
    def read(text=None, options=None, **sheets):
        if text is not None:
            (tmp_path / "m.csv").write_text("\n".join(map(",".join, grid(text))))
            return ql.from_table(tmp_path / "m.csv", **options or {})
        with Workbook(tmp_path / "m.xlsx", {"strings_to_numbers": True}) as book:
            for title, cells in sheets.items():
                sheet = book.add_worksheet(title)
                for i, row in enumerate(grid(cells), 1):
                    sheet.write_row(i, 1, row)
        return ql.from_table(tmp_path / "m.xlsx", **options or {})

    return read


@pytest.mark.parametrize(
    "text",
    [
        "run,good,bad,cost good,0.7,0.3,5 bad,0,1,40 , fix,good,bad,cost good,1,,20 bad,.9,.1,30",
        "run,good,bad,cost good,0.7,0.3,5 bad,-,1,40 fix,good,bad,cost good,1,-,20 bad,.9,.1,30",
        f"Action:_run ,good,bad good,70,30 bad,,100 , "
        f"Action:_fix ,good,bad good,100 bad,90,10 , {COSTS}",
        f"run from/to,good,bad,Total good,.7,.3,1 bad,0,1,1 "
        f"fix from/to,bad,good,Total bad,.1,.9,1 good,0,1,1 , {COSTS}",
        f"run,good,bad,,fix,good,bad good,.7,.3,,good,1,0 bad,0,1,,bad,.9,.1 , {COSTS}",
        f"run,,,fix ,good,bad,,good,bad good,.7,.3,good,1,0 bad,0,1,bad,.9,.1 , {COSTS}",
        "State,Action,Good,Bad,Cost good,run,.7,.3,5 ,fix,1,0,20 , bad,run,0,1,40 ,fix,.9,.1,30",
        "action,state,good,bad,cost,notes run,good,.7,.3,5,ok ,bad,0,1,40 "
        "fix,good,1,0,20 ,bad,.9,.1,30",
        "run,good,bad good,.7,.3 bad,0,1 , fix,good,bad good,1,0 bad,.9,.1 , "
        "cost_of_run,good,bad good,5,5 bad,40,40 , cost_of_fix,good,bad good,20,99 bad,30,30",
    ],
)
def test_a_block_for_each_action(read, text):
    mdp = read(text)
    assert (outcomes(mdp), mdp.minimize) == (CLEAN, True)


RUN, FIX = ",good,bad good,0.7,0.3 bad,0,1", "From_the_survey , ,good,bad good,1,0 bad,0.9,0.1"


@pytest.mark.parametrize(
    "costs",
    [
        COSTS.replace("cost,run,fix", ",Run,Fix"),
        ",state,action,cost 0,good,run,5 1,good,fix,20 2,bad,run,40 3,bad,fix,30",
        "state,action,cost good,run,5 good,fix,20 bad,run,40 bad,fix,30",
    ],
)
@pytest.mark.parametrize("options", [{}, {"rewards_sheet": "Costs"}])
def test_a_sheet_for_each_action(read, costs, options):
    mdp = read(options=options, About="Read_me", run=RUN, fix=FIX, Costs=costs)
    assert (outcomes(mdp), mdp.minimize) == (CLEAN, True)
    assert "each action: 'run', 'fix'" in mdp.notes[0]


def test_numbered_states_and_actions(read):
    mdp = read(
        "Action,0 ,0,1 0,0,1 1,0,1 , Action,1 ,0,1 0,1,0 1,0.5,0.5 , Action,2 ,0,1 1,1,0 , "
        "reward,0,1,2 0,4,5, 1,6,7,8"
    )
    assert mdp.outcomes(0, 0) == [(1, 1, 4, False)]
    assert (mdp.available(0), mdp.outcomes(1, 2)) == ([0, 1], [(1, 0, 8, False)])


def test_one_matrix_is_a_chain(read):
    odds = [[0.9, 0.1], [0.5, 0.5]]
    frame = pd.DataFrame(odds, ["sun", "rain"], ["sun", "rain"])
    texts = (f"{corner}sun,rain sun,0.9,0.1 rain,0.5,0.5" for corner in (",", ""))
    for mdp in (*map(read, texts), ql.from_table(frame)):
        assert ql.chain(mdp).stationary() == pytest.approx([5 / 6, 1 / 6])


def test_a_state_may_lack_a_row_or_a_column(read):
    mdp = read(",ill,done,cost well,1,0,0 ill,0.75,0.25,8", {"terminal": "done"})
    assert ql.solve(mdp, discount=1).value("well") == pytest.approx(32)


def test_a_long_table_may_have_a_matrix_of_rewards(tmp_path):
    (tmp_path / "costs.csv").write_text(COSTS.replace(" ", "\n"))
    assert outcomes(ql.from_table(LONG.drop("cost"), tmp_path / "costs.csv")) == CLEAN


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"run": ",good,bad good,0.7,0 bad,0.3,1"}, "for each next state instead"),
        ({"run": ",good,bad good,0.7,0.2 bad,0,1"}, r"row 3 of sheet 'run'.*add up to 0.9"),
        ({"run": ",good,bda good,0.7,0.3 bad,0,1"}, "'bda' has no rows.*Did you mean 'bad'"),
        ({"run": RUN, "fix": FIX}, "no column 'reward' or 'cost'"),
        ({"run": RUN, "fix": FIX, "Costs": COSTS, "Revenue": ",run good,9 bad,1"}, "'Revenue'"),
        ({"run": ",good,bad,cost,hours good,0.7,0.3,5,8 bad,0,1,40,9"}, "'hours' .*second amount"),
        ({"run": f"{RUN} , some_words , bad,0.5,0.5"}, "row 8 .*in no matrix"),
        ({"run": ",good,bad,,cost good,0.7,0.3,,5 bad,0,1,,40"}, "in no matrix"),
        ({"run": f"{RUN} , reward,50,10"}, "in no matrix"),
        (
            {"run": RUN, "fix": FIX, "Costs": COSTS, "Fees": "action,cost fix,9"},
            "'Fees'.*no matrix",
        ),
        ({"run": ",good,bad good,70,30 bad,20,60"}, "State 'bad'.*add up to 0.8"),
        ({"both": f"{RUN} , {RUN}"}, "need the names of their actions"),
    ],
)
def test_what_is_unclear_is_refused(read, sheets, message):
    with pytest.raises(ql.Error, match=message):
        read(**sheets)


def test_a_sheet_can_be_set_aside_or_named_as_the_costs(read):
    sheets = {"run": RUN, "fix": FIX, "Kosten": COSTS[4:], "Revenue": ",run good,9 bad,1"}
    mdp = read(options={"columns": {"cost": "Kosten"}, "ignore": "Revenue"}, **sheets)
    assert outcomes(mdp) == CLEAN


def test_train_takes_a_matrix_for_a_model(read, tmp_path, capsys):
    read(run=RUN, fix=FIX, Costs=COSTS)
    main(["train", str(tmp_path / "m.xlsx"), "--discount", "0.9", "--steps", "1000"])
    assert "from the optimum" in capsys.readouterr().out


def test_a_matrix_with_names_of_its_own_is_refused(tmp_path):
    blocks = (
        "run,good,bad,cost\ngood,0.7,0.3,5\nbad,0,1,40\n\nfix,G,B,cost\nG,1,0,9\nB,0.9,0.1,30\n"
    )
    (tmp_path / "m.csv").write_text(blocks)
    with pytest.raises(ql.Error, match="no state in common"):
        ql.from_table(tmp_path / "m.csv")
