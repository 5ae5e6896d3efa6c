import json
import os
import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import ANY

import polars as pl
import pytest

import qladder as ql
from qladder.cli import main

HEADER = "state,action,next_state,probability,reward\n"


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pit.csv").write_text(HEADER + "a,leave,end,1,2\na,fall,pit,1,9\npit,sit,pit,1,-1\n")

    def run(command):
        main(command.split())
        out = capsys.readouterr().out
        return json.loads(out, parse_constant=pytest.fail) if "--json" in command else out

    return run


def test_json_is_strict_and_keyed_by_name(cli):
    result = cli("solve pit.csv --discount 1 --terminal end --start a --json")
    assert result["values"] == {"a": pytest.approx(2), "pit": "-inf", "end": 0}
    assert result["policy"] == {"a": "leave", "pit": "sit", "end": None}
    assert 0 <= result["error_bound"] < 1e-9
    costs = cli("solve pit.csv --horizon 20 --terminal end --minimize --json")
    assert (costs["values"]["a"], costs["policy"]["a"]) == (9 - 19, "fall")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("solve Taxi-v4 --discount 1", "Start value 7.930000"),
        ("solve Taxi-v4 --discount 1", "475 more states"),
        ("solve cliff --method vi --start 35", "Start value -1.000000"),
        ("solve cliff", "0 (up)"),
        (
            "solve snakes --set jumps=classic --set dice=[6] --method gpi --sweeps 3",
            "error at most",
        ),
        ("solve FrozenLake-v1 --set is_slippery=false --discount 0.5", "Start value 0.031250"),
        ("solve forest --average", "Start value 3.240000"),
        ("train cliff --steps 200000 --seed 0", "exact start value is -13, 0 from"),
        ("train Blackjack-v1 monte-carlo --episodes 200 --step-size 1/n", "100 fresh episodes"),
        ("train random-walk td-prediction --lam 0.5 --episodes 100", "Root mean square error"),
        ("list", "--planning-steps 10"),
    ],
)
def test_what_a_command_says(cli, command, expected):
    assert expected in cli(command)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet"])
@pytest.mark.parametrize("problem", ["car_rental --set capacity=5", "snakes --horizon 40"])
def test_a_written_policy_reads_back(cli, problem, suffix):
    name, options = problem.split(" ", 1)
    best = cli(f"solve {problem} --out policy.{suffix} --json")
    worth = cli(f"evaluate {name} policy.{suffix} {options} --json")
    assert worth["values"] == pytest.approx(best["values"])


def test_a_stochastic_policy_file(cli):
    Path("policy.csv").write_text("state,action,probability\na,leave,3/4\na,fall,1/4\npit,sit,1\n")
    result = cli("evaluate pit.csv policy.csv --terminal end --discount 0.5 --json")
    assert result["values"]["a"] == pytest.approx(0.75 * 2 + 0.25 * (9 - 1))


def test_names_stay_text(cli):
    names = ["[bold]x", "=1+1", "@cmd", "\x1b[31mred", "NA"]
    Path("odd.csv").write_text(HEADER + "".join(f"{n},{n},{n},1,1\n" for n in names))
    shown = cli("solve odd.csv --discount 0.5 --out policy.csv")
    assert "[bold]x" in shown
    assert "\x1b" not in shown
    assert "'=1+1,'=1+1," in Path("policy.csv").read_text()
    assert list(cli("evaluate odd.csv policy.csv --discount 0.5 --json")["values"]) == names


def test_flags_are_the_algorithms_fields(cli):
    command = (
        "compare snakes sarsa:n-step=3 q-learning --epsilon 0.3:0.1:0.5 --episodes 50 --seeds 4"
    )
    epsilon = ql.Decay(0.3, 0.1, 0.5)
    learners = {
        "sarsa:n-step=3": ql.Sarsa(n_step=3, epsilon=epsilon),
        "q-learning": ql.QLearning(epsilon=epsilon),
    }
    expected = ql.compare("snakes", learners, episodes=50, seeds=4).summary().to_dicts()
    assert cli(command + " --json")["summary"] == [row | {"seconds": ANY} for row in expected]


def test_training_on_a_log(cli):
    mdp, options = ql.problems.stock(4, 2, order_cost=1), " --set capacity=4 --set demand=2"
    options += " --set order_cost=1"
    ql.rollout(mdp, episodes=300, max_episode_steps=30, seed=0, log=True).log.write("history.csv")
    result = cli("train history.csv --discount 0.9 --seed 0 --out policy.csv --json")
    assert result["held_out_value"]["low"] > result["logged_value"]["high"]
    learned = cli("evaluate stock policy.csv --discount 0.9 --json" + options)["start_value"]
    assert learned == pytest.approx(ql.solve(mdp, discount=0.9).start_value, rel=0.03)
    assert pl.read_csv("policy.csv")["state_rows"].sum() == 9000


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("solve forest", "--discount 0.95"),
        ("solve pit.csv --discount 1", "--terminal"),
        ("solve lost.csv --discount 1", "Cannot read lost.csv"),
        ("solve snaks", "Did you mean 'snakes'"),
        ("solve snakes --set ladder=3", "Did you mean 'ladders'"),
        ("solve cliff --discount 1.2", "from 0 to 1"),
        ("solve pit.csv --discount 1 --out ./pit.csv", "overwrite the input"),
        ("solve cliff --out nowhere/policy.csv", "no folder"),
        ("evaluate cliff pit.csv", "no such state"),
        ("train cliff sarza", "Did you mean 'sarsa'"),
        ("train cliff sarsa --epsilom 0.1", "Did you mean '--epsilon'"),
        ("train cliff sarsa --epsilon lots", "epsilon must be"),
        ("compare cliff", "Name the algorithms"),
    ],
)
def test_an_error_is_one_message_and_a_failure(cli, capsys, command, message):
    with pytest.raises(SystemExit) as stop:
        cli(command)
    out, err = capsys.readouterr()
    assert (stop.value.code, out) == (1, "")
    assert message in err


def test_the_demo(cli):
    shown = cli("demo --out pictures")
    assert all(score in shown for score in ("49.6667", "67.9524", "optimum is -13"))
    assert shown.count("70.5238") == 4
    assert len(list(Path("pictures").glob("*.png"))) == 7
    assert float(re.search(r"policy scored (\S+)", shown)[1]) >= 475
    assert Path("pictures/report.html").read_text("utf-8").count("<img") == 7


def test_a_terminal_that_lacks_a_names_letters(tmp_path):
    (tmp_path / "model.csv").write_text(HEADER + "坏,fix,坏,1,1\n", encoding="utf-8")
    command = [sys.executable, "-m", "qladder", "solve", tmp_path / "model.csv", "--horizon", "2"]
    shown = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert rb"\u574f" in shown


def test_help_loads_nothing_heavy():
    code = (
        "import sys; from qladder.cli import main; main(['solve', '--help'])\n"
        "assert not {'numpy', 'numba', 'polars', 'gymnasium'} & set(sys.modules)"
    )
    assert b"--discount" in subprocess.check_output([sys.executable, "-c", code])
