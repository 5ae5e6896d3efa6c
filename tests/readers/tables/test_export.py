"""Tables that are written, and policies that are read."""

import csv
import re
import subprocess
import sys
from zipfile import ZipFile

import fastexcel
import numpy as np
import pandas as pd
import polars as pl
import pytest

import qladder as ql
from qladder.cli import main
from qladder.readers.tables.policies import read_policy
from qladder.runtime.export import WRITERS, write_table

TEXT = ["=1+1", "'=1+1", "-5", "@x", "{=A1}", "<script>", "<r>x</r>", "[bold]", "$x^$", "NA", "007"]
TEXT += ["1.0", "http://example.org", 'a,"b";\tc', "two\nlines", "_x000D_", "坏"]
NAMES = {
    "text": TEXT,
    "ids": [-3, 10**12, 10**17 + 1, 10**17 + 2],
    "huge": [1, 10**30],
    "floats": [1.0, 0.1 + 0.2, 1e-7, 1e22],
    "whole floats": [1.0, 2.0],
    "flags": [False, True],
    "dates": ["2024-03-01 00:00:00", "2024-03-01 12:00:00"],
    "tuples": [(0, "a"), (0, "b")],
    "mixed": [1, "1", 2.5],
}
every_format = pytest.mark.parametrize("suffix", WRITERS)


def matching(names):
    """In each state, the action of the same name is the best."""
    n = len(names)
    return ql.from_arrays(np.full((n, n, n), 1 / n), np.eye(n), 1, states=names, actions=names)


@every_format
@pytest.mark.parametrize("names", NAMES.values(), ids=NAMES)
def test_a_policy_reads_back(tmp_path, suffix, names):
    mdp, path = matching(names), tmp_path / f"policy{suffix}"
    write_table(ql.solve(mdp, discount=0.5).to_frame(), path, "policy")
    assert read_policy(path, mdp).to_dict() == {name: name for name in names}


@every_format
def test_a_logs_names_read_back(tmp_path, suffix):
    frame = pl.DataFrame({"state": TEXT, "action": TEXT, "reward": 1, "next_state": TEXT})
    ql.read_log(frame).write(tmp_path / f"log{suffix}")
    spaces = ql.read_log(tmp_path / f"log{suffix}").spaces
    assert spaces.states == spaces.actions == TEXT


@every_format
@pytest.mark.parametrize("criterion", [["--discount", "0.9"], ["--horizon", "3"]])
def test_what_solve_writes_evaluate_reads(tmp_path, capsys, suffix, criterion):
    policy, values = str(tmp_path / f"policy{suffix}"), str(tmp_path / "values.csv")
    main(["solve", "gambler", *criterion, "--out", policy])
    main(["evaluate", "gambler", policy, *criterion, "--out", values])
    best = ql.solve("gambler", **{criterion[0][2:]: float(criterion[1])})
    assert pl.read_csv(values)["value"].to_numpy() == pytest.approx(best.values, abs=1e-8)


def test_a_spreadsheet_runs_no_name(tmp_path):
    frame = pl.DataFrame({"state": TEXT, "value": -1.5})
    write_table(frame, tmp_path / "out.csv", "policy")
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file))[1:]
    assert all(name[0] not in "=+-@" and value == "-1.5" for name, value in rows)

    write_table(frame, tmp_path / "out.xlsx", "policy")
    with ZipFile(tmp_path / "out.xlsx") as archive:
        assert not re.search(rb"<f[ >]|<hyperlink", archive.read("xl/worksheets/sheet1.xml"))
    assert fastexcel.read_excel(tmp_path / "out.xlsx").load_sheet(0).to_polars().equals(frame)


def test_an_infinite_value_is_spelt_out_in_a_workbook(tmp_path):
    write_table(pl.DataFrame({"value": [-np.inf, 2.0]}), tmp_path / "out.xlsx", "policy")
    cells = fastexcel.read_excel(tmp_path / "out.xlsx").load_sheet(0).to_polars()
    assert cells["value"].to_list() == ["-inf", "2"]


@pytest.mark.parametrize("cells", [np.zeros(2**20), ["x" * 2**15]], ids=["rows", "characters"])
def test_what_excel_would_cut_off_is_refused(tmp_path, cells):
    with pytest.raises(ql.Error, match=r"Excel holds .*\.csv"):
        write_table(pl.DataFrame({"state": cells}), tmp_path / "out.xlsx", "policy")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_leaves_the_earlier_file_whole(tmp_path):
    paths = {tmp_path / f"out{suffix}" for suffix in WRITERS}
    for path in paths:
        path.write_text("earlier")
    script = """
import resource, sys, numpy as np, polars as pl, qladder as ql
from qladder.runtime.export import write_table
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
for path in sys.argv[1:]:
    try:
        write_table(pl.DataFrame({"value": np.sqrt(np.arange(5000))}), path, "policy", True)
    except ql.Error as error:
        print(error)
"""
    said = subprocess.check_output([sys.executable, "-Bc", script, *paths], text=True, timeout=60)
    assert said.count("Cannot write") == len(paths)
    assert {path: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(
        paths, "earlier"
    )


def test_a_policy_is_read_like_any_table(tmp_path):
    mdp = matching(["né", "007"])
    text = "\ufeffPlan\r\n\r\nNote;Best Action;STATE\r\nx;007;né\r\n;;\r\n;ne\u0301 ;007\r\n"
    (tmp_path / "plan.csv").write_bytes(text.encode())
    columns = {"state": ["né", "007"], "action": ["007", "né"]}
    for table in (tmp_path / "plan.csv", pl.DataFrame(columns), pd.DataFrame(columns)):
        assert read_policy(table, mdp).to_dict() == {"né": "007", "007": "né"}


def policy_of(text, **options):
    frame = pl.read_csv(text.replace(" ", "\n").encode(), infer_schema=False)
    return read_policy(frame, matching(["up", "down", "left"]), **options)


def test_a_policys_rounded_probabilities_are_rescaled_and_reported():
    notes = []
    text = "state,action,p left,up,25% up,up,0.333 up,down,0.333 left,left,3/4 up,left,0.333"
    odds = policy_of(text + " down,up,1", report=notes.append)
    np.testing.assert_allclose(odds, [[1 / 3] * 3, [1, 0, 0], [0.25, 0, 0.75]])
    assert "rescaled to add up to 1. State 'up' (row 1 " in notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state,action up,up dwn,up", "row 1 .*no such state. Did you mean 'down'"),
        ("state,action up,up up,down", "row 0 .*another action"),
        ("state,action,probability up,up,0.5 up,down,", "row 1 .*'probability' is empty"),
        ("state,action,probability up,up,1 down,up,0.999", r"'down' \(row 1 .*add up to 0.999"),
        ("state,action,probability,t up,up,1,0", "both a probability column and a t column"),
        ("state,action,t up,up,inf", "row 0 .*Give a step"),
        ("state,action,t up,up,1e12", "GiB.*column t"),
    ],
)
def test_a_bad_policy_is_refused_with_its_place(text, message):
    with pytest.raises(ql.Error, match=message):
        policy_of(text)
