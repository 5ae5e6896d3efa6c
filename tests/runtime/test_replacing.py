"""Nothing is replaced but qladder's own earlier output of the same kind, unless the user asks."""

import shutil
from pathlib import Path

import pytest
from fleet import MACHINE, history
from xlsxwriter import Workbook

import qladder as ql
from qladder.cli import main

SOLVE = ["solve", "cliff"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refused(capsys, *command):
    """The message of a command that fails, and leaves every file as it was."""
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    with pytest.raises(SystemExit):
        main([*map(str, command)])
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before
    return " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ([*SOLVE, "--out"], "theirs.csv"),
        ([*SOLVE, "--out"], "theirs.parquet"),
        ([*SOLVE, "--report"], "index.html"),
        ([*SOLVE, "--save"], "theirs.dat"),
        (["train", "cliff", "--steps", "99", "--checkpoint"], "theirs.dat"),
        (["play", "cliff", "--max-episode-steps", "1", "--gif"], "theirs.gif"),
    ],
)
def test_anothers_file_stays_and_our_own_may_go(capsys, command, name):
    Path(name).write_text("state,action,value\nnew,run,1.5\n")
    assert "--overwrite" in refused(capsys, *command, name)
    main([*command, name, "--overwrite"])
    main([*command, name])
    assert not Path(name).read_bytes().startswith(b"state,action,value\nnew")


def test_a_workbook_of_several_sheets_stays(capsys):
    with Workbook("client.xlsx") as book:
        for title in ("Inputs", "Results", "Notes"):
            book.add_worksheet(title).write_row(0, 0, ["state", "action", "value"])
    assert "not known to be" in refused(capsys, *SOLVE, "--out", "client.xlsx")


def test_a_file_that_a_models_function_reads_stays(capsys):
    MACHINE.write_csv("data.csv")
    Path("shop.py").write_text("import qladder as ql\nmodel = lambda: ql.from_table('data.csv')")
    refused(capsys, "solve", "shop.py:model", "--average", "--out", "data.csv")


def test_our_output_stays_once_it_is_edited_copied_or_of_another_kind(capsys):
    main([*SOLVE, "--out", "policy.csv"])
    main(["train", "snakes", "--steps", "99", "--out", "policy.csv"])
    shutil.copy("policy.csv", "kept.csv")
    assert "not known" in refused(capsys, *SOLVE, "--out", "kept.csv")
    study = "compare", "cliff", "sarsa", "--steps", 9
    assert "an earlier policy" in refused(capsys, *study, "--out", "policy.csv")
    with Path("policy.csv").open("a") as file:
        file.write("my own,rule,0\n")
    assert "has been changed" in refused(capsys, *SOLVE, "--out", "policy.csv")


def test_an_input_stays_even_if_asked(capsys):
    MACHINE.write_csv("m.csv")
    command = "solve", "m.csv", "--average", "--out", "m.csv", "--overwrite"
    assert "overwrite the input" in refused(capsys, *command)


def test_the_library_is_as_careful():
    best, log = ql.solve("cliff"), ql.read_log(history())
    for name, write in {
        "a.csv": log.write,
        "b.csv": lambda path, **options: ql.save(best, path, **options),
        "c.html": lambda path, **options: ql.report(best, path, **options),
        "d.gif": lambda path, **options: ql.plot.animation("cliff", path, sweeps=1, **options),
    }.items():
        log.to_frame().head().write_csv(name)
        with pytest.raises(ql.Error, match="overwrite=True"):
            write(name)
        write(name, overwrite=True)
        write(name)
    with pytest.raises(ql.Error, match="holds a saved solution, and this is a log"):
        ql.save(log, "b.csv")


def test_a_checkpoint_replaces_only_a_finished_run_on_the_same_problem():
    def train(problem, **options):
        return ql.train(problem, ql.Sarsa(), steps=99, checkpoint="run.qladder", **options)

    train("snakes")
    train("snakes")
    for other in ("cliff", ql.problems.snakes(ladders=3), "FrozenLake-v1"):
        with pytest.raises(ql.Error, match="a run on another problem, snakes"):
            train(other)
    train("FrozenLake-v1", overwrite=True)
    assert train("FrozenLake-v1").seed == ql.load("run.qladder").seed


def test_no_folder_is_named_in_what_is_handed_on(tmp_path, capsys):
    (client := tmp_path / "secret-client").mkdir()
    rounded = "state,next_state,probability,cost\n" + "a,a,0.333,1\n" * 3
    (client / "m.csv").write_text(rounded)
    (client / "p.csv").write_text("state,action\na,0\n")
    (client / "shop.py").write_text("import qladder as ql\nmodel = ql.problems.forest")
    model, outputs = str(client / "m.csv"), ["--discount", "0.9", "--overwrite"]
    outputs += ["--report", "r.html", "--save", "r.qladder"]
    for command in (
        ["solve", model],
        ["solve", f"{client}/shop.py:model"],
        ["evaluate", model, str(client / "p.csv")],
        ["train", model, "--steps", "99"],
    ):
        main([*command, *outputs])
        assert "secret" not in Path("r.html").read_text()
        assert b"secret" not in Path("r.qladder").read_bytes()
    assert ql.train(client / "m.csv", ql.Sarsa(), steps=9).problem == "m.csv"
