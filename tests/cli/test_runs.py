"""The commands that save, resume and play, and problems from the user's own code."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image
from test_commands import cli  # noqa: F401

import qladder as ql

MINE = """
import gymnasium as gym
import qladder as ql

def lake(slippery=True, render_mode=None):
    return gym.make("FrozenLake-v1", is_slippery=slippery, render_mode=render_mode)

def board():
    return ql.problems.snakes()

def broken():
    return 1 / 0
"""


@pytest.fixture
def run(cli, monkeypatch):  # noqa: F811
    Path("mine.py").write_text(MINE)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("SDL_VIDEODRIVER", "offscreen")
    yield cli
    sys.modules.pop("mine", None)


def test_a_problem_from_a_function_is_solved_saved_reported_and_played(run):
    lake = "--set slippery=false"
    result = run(f"solve mine:lake {lake} --discount 0.9 --save s --report s.html --json")
    assert result["start_value"] == pytest.approx(0.9**5)
    assert "0.59049" in Path("s.html").read_text(encoding="utf-8")
    assert run("evaluate s s --discount 0.5 --json")["start_value"] == pytest.approx(0.5**5)
    assert run(f"play mine.py:lake s {lake} --episodes 2 --json")["returns"] == [1, 1]
    assert run("solve mine:board --json")["start_value"] == pytest.approx(70.5238, abs=1e-4)


def test_play_tells_each_step(run):
    lines = run("play cliff best --seed 0").splitlines()
    assert lines[:2] == ["episode 1: start, state 36", "step 1: action 0 (up), reward -1, state 24"]
    assert lines[-2].endswith("state 47, the end")
    assert lines[-1] == "Total return: -13 (seed 0)."
    assert "cut off" in run("play Pendulum-v1 --max-episode-steps 3")


@pytest.mark.parametrize(
    ("problem", "frames"),
    [("cliff best", 14), ("snakes", 4), ("forest", 4), ("CartPole-v1", 8)],
)
def test_a_gif_has_a_frame_for_each_moment(run, problem, frames):
    run(f"play {problem} --gif out.gif --seed 0 --max-episode-steps {frames - 1}")
    with Image.open("out.gif") as gif:
        first = np.array(gif.convert("RGB"))
        gif.seek(gif.n_frames - 1)
        assert (first != np.array(gif.convert("RGB"))).any()
        assert gif.n_frames == frames or "Pole" in problem  # equal frames are merged


def test_a_terminal_shows_the_map():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "qladder", "play", "cliff", "best", "--fps", "1000"]
    subprocess.run(command, stdout=theirs, check=True, env=os.environ | {"TERM": "xterm"})
    assert "@ C C C C C C C C C C G" in os.read(ours, 4000).decode()
    os.close(ours)
    os.close(theirs)


def test_dqn_takes_its_fields_as_flags_and_prints_its_score(run):
    flags = "--hidden 32 --buffer-size 4000 --updates-per-step 0.5 --dueling --no-double"
    flags += " --discretize 3 --steps 900"
    out = run(f"train Pendulum-v1 {flags} --save r --out e.csv --report r.html")
    assert "On 100 fresh episodes" in out
    assert "greedy policy" in Path("r.html").read_text(encoding="utf-8")
    saved = ql.load("r")
    assert (saved.algorithm.hidden, saved.algorithm.dueling, saved.algorithm.double) == (
        (32,),
        True,
        False,
    )
    assert pl.read_csv("e.csv")["return"].to_list() == saved.returns.tolist()
    assert run("train Pendulum-v1 --discretize 3 --resume r --steps 100 --json")["steps"] == 1000


def test_ctrl_c_saves_even_with_no_file_named_and_resume_finishes(run):
    command = "train snakes dyna-q --planning-steps 200 --steps 2000000 --seed 0 --json"
    stopping = "import os, signal, qladder.cli, qladder.runtime.progress as p; "
    stopping += (
        "p.Progress.update = lambda *_: os.kill(os.getpid(), signal.SIGINT); qladder.cli.main()"
    )
    done = subprocess.run([sys.executable, "-c", stopping, *command.split()], capture_output=True)
    assert (done.returncode, json.loads(done.stdout)["stopped"]) == (130, True)
    assert b"--resume stopped-1.qladder" in done.stderr
    steps = ql.load("stopped-1.qladder").steps
    assert run("train snakes --resume stopped-1.qladder --steps 50 --json")["steps"] == steps + 50


def test_two_tables_from_a_workbook_and_a_policy_back(run):
    moves = {"state": ["=1+1", "b"], "action": ["go", "go"], "to": ["b", "=1+1"], "prob": [1, 1]}
    pl.DataFrame(moves).write_csv("moves.csv")
    pl.DataFrame({"state": ["=1+1", "b"], "action": ["go"] * 2, "cost": [3, 0]}).write_parquet(
        "c.parquet"
    )
    run("solve moves.csv --rewards c.parquet --discount 0.5 --out p.xlsx")
    values = run("evaluate moves.csv p.xlsx --rewards c.parquet --discount 0.5 --json")["values"]
    assert values == pytest.approx({"=1+1": 4, "b": 2})


def test_list_as_json(run):
    listed = run("list --json")
    assert listed["algorithms"]["dqn"]["options"]["n-step"] == str(ql.DQN().n_step)
    assert set(listed["problems"]) == set(ql.problems.BUILT_IN)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("solve mine:bord", "Did you mean 'board'?"),
        ("solve mine:broken", "mine.py, line 12: division by zero"),
        ("solve nowhere:board", "Cannot import nowhere"),
        ("solve mine.py:board --save mine.py", "would overwrite the input"),
        ("train pit.csv --checkpoint pit.csv", "would overwrite the input"),
        ("train cliff td-prediction:policy=pit.csv --out pit.csv", "would overwrite the input"),
        ("solve mine:board --save mine.py", "would overwrite another file"),
        ("train cliff --checkpoint c.csv", "does not write a .csv"),
        ("train cliff --checkpoint c.csv --out c.csv", "a file of its own"),
        ("train cliff --stepz 5", "Did you mean '--steps'?"),
        ("solve cliff --save values.csv", "Use --out"),
        ("solve cliff --report page.txt", "ends in .html"),
        ("train Pendulum-v1 dqn", "--discretize 5"),
        ("train cliff sarsa --resume pit.csv", "not written by qladder"),
        ("play cliff --window", "no screen"),
        ("play CartPole-v1 --window", "no screen"),
        ("play cartpole --gif x.gif", "draws no pictures"),
        ("play cliff --gif pit.csv", "ends in .gif"),
    ],
)
def test_refusals(run, capsys, command, words):
    with pytest.raises(SystemExit) as stop:
        run(command)
    assert stop.value.code
    assert words in capsys.readouterr().err + str(stop.value.code)


def test_a_resumed_run_keeps_a_longer_time_limit(run):
    rainy = "train Taxi-v4 --set is_rainy=true --steps 500"
    run(f"{rainy} --max-episode-steps 300 --save r")
    run(f"{rainy} --resume r --save r")
    assert (ql.load("r").time_limit, ql.load("r").steps) == (300, 1000)


def test_a_run_is_delivered_even_if_its_closing_test_fails(run, monkeypatch):
    monkeypatch.setattr(ql, "rollout", lambda *_, **__: 1 / 0)
    with pytest.raises(SystemExit, match="1"):
        run("train Taxi-v4 --steps 100 --out p.csv")
    assert (ql.load("stopped-1.qladder").steps, len(pl.read_csv("p.csv"))) == (100, 500)


@pytest.mark.parametrize("source", ["log.csv", "log.qladder", "logs.py:logged"])
def test_a_log_is_treated_alike_wherever_it_comes_from(run, source):
    log = ql.rollout("random_walk", episodes=60, seed=0, log=True).log
    log.write("log.csv")
    ql.save(log, "log.qladder")
    Path("logs.py").write_text("import qladder\nlogged = lambda: qladder.load('log.qladder')")
    assert "estimated on half of the episodes" in run(f"train {source} --steps 999 --discount 0.9")
    assert "simulated from a log" in run(f"play {source}")
    assert "Start value" in run(f"solve {source} --discount 0.9")
    for command in (f"compare {source} q-learning", f"solve {source} --discount 0.9 --start 1"):
        with pytest.raises(SystemExit):
            run(command)
