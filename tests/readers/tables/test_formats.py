"""A file format takes one reader and one entry in `FORMATS`, and then works everywhere."""

import json
import subprocess
import sys

import polars as pl
import pytest
from fleet import MACHINE, history, outcomes, transitions

import qladder as ql
from qladder.cli import main
from qladder.readers.tables.formats import FORMATS
from qladder.readers.tables.formats.base import Cells, Format

POLICY = {"new": "run", "worn": "service", "broken": "replace"}


def read_jsonl(path, request):
    frame = pl.read_ndjson(path, n_rows=request.max_rows)
    return [Cells(frame, frame.columns, path.name, first_line=1)]


def read_json_sheets(path, request):
    """A JSON object with a list of rows for each sheet."""
    rows = json.loads(path.read_text())[request.sheet or "first"]
    return [Cells(pl.DataFrame(rows), list(rows[0]), path.name)]


@pytest.fixture(autouse=True)
def _toy_formats():
    # .ods is refused by its suffix until a format claims it.
    toys = [Format([".jsonl"], read_jsonl), Format([".ods"], read_json_sheets, has_sheets=True)]
    FORMATS.extend(toys)
    yield
    del FORMATS[-len(toys) :]


@pytest.fixture
def saved(tmp_path):
    def saved(frame, name="table.jsonl"):
        frame.write_ndjson(tmp_path / name)
        return str(tmp_path / name)

    return saved


def policy_frame():
    return pl.DataFrame({"state": list(POLICY), "action": list(POLICY.values())})


def test_a_model_a_log_and_a_policy(saved):
    mdp = ql.from_table(saved(MACHINE, "machine.JSONL"))
    assert outcomes(mdp) == outcomes(ql.from_table(MACHINE))
    assert transitions(ql.read_log(saved(history()))) == transitions(history())
    assert ql.read_policy(saved(policy_frame()), mdp).to_dict() == POLICY


def test_a_matrix(saved):
    chain = pl.DataFrame({"from": ["dry", "wet"], "dry": [0.9, 0.5], "wet": [0.1, 0.5]})
    assert [o.probability for o in ql.from_table(saved(chain)).outcomes("dry", 0)] == [0.9, 0.1]


def test_the_command_line(saved, capsys):
    def run(*arguments):
        main([*arguments, "--discount", "0.9"])
        return capsys.readouterr().out

    model, policy = saved(MACHINE, "machine.jsonl"), saved(policy_frame(), "policy.jsonl")
    value = ql.evaluate(ql.from_table(MACHINE), POLICY, discount=0.9).start_value
    assert json.loads(run("evaluate", model, policy, "--json"))["start_value"] == pytest.approx(
        value
    )
    assert "Columns used from machine.jsonl" in run("solve", model)
    assert "from the optimum" in run("train", model, "--steps", "1000")
    assert "The values are estimates" in run("train", saved(history()), "--steps", "1000")


def test_refusals_name_the_file_and_the_row(saved, tmp_path):
    with pytest.raises(ql.Error, match=r"At row 1 of table\.jsonl, column 'cost' holds 'x'"):
        ql.from_table(saved(MACHINE.with_columns(cost=pl.lit("x"))))
    with pytest.raises(ql.Error, match="No such file"):
        ql.from_table(tmp_path / "absent.jsonl")
    (tmp_path / "cut.jsonl").write_text('{"state": ')
    with pytest.raises(ql.Error, match=r"(?s)Cannot read .*cut\.jsonl.*saved whole"):
        ql.from_table(tmp_path / "cut.jsonl")
    with pytest.raises(ql.Error, match="only an xlsx or ods file has sheets"):
        ql.from_table(saved(MACHINE), sheet="first")


def test_a_format_with_sheets(tmp_path):
    dearer = MACHINE.with_columns(pl.col("cost") * 2)
    path = tmp_path / "book.ods"
    path.write_text(json.dumps({"first": MACHINE.to_dicts(), "second": dearer.to_dicts()}))
    assert outcomes(ql.from_table(path, sheet="second")) == outcomes(ql.from_table(dearer))


def test_reading_text_loads_no_library_for_workbooks(tmp_path):
    MACHINE.write_csv(tmp_path / "machine.csv")
    code = "import sys, qladder; qladder.from_table('machine.csv'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert {"fastexcel", "xlsxwriter", "pandas"}.isdisjoint(loaded)
