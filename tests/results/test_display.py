import html
import subprocess
import sys

import odd_names
import pytest
from rich.cells import cell_len

import qladder as ql
from qladder.views.terminal import show_study

RESULTS = {
    "model": odd_names.model,
    "solution": lambda: ql.solve(odd_names.model()),
    "evaluation": lambda: ql.evaluate(odd_names.model(), [0] * len(odd_names.ODD)),
    "run": lambda: ql.train(odd_names.model(), ql.QLearning(), steps=100, seed=0),
    "study": odd_names.study,
}


@pytest.mark.parametrize("kind", RESULTS)
def test_names_stay_text_in_a_terminal_and_a_notebook(kind):
    result = RESULTS[kind]()
    text, page = str(result), result._repr_html_()
    for name in odd_names.SHOWN:
        assert name in text
        assert f">{html.escape(name)}</td>" in page
    assert not any(raw in page for raw in ("<script", "<img", "\x1b"))
    assert "\x1b" not in text


def test_a_solution_shows_its_first_states_and_their_ties():
    lines = str(ql.solve("cliff")).splitlines()
    assert lines[2].split() == ["0", "1", "(down)", "3", "(right)", "-14.000000"]
    assert (len(lines), lines[-1]) == (13, "... and 38 more states")


def test_columns_line_up_with_wide_letters():
    _, *table = str(ql.solve(odd_names.model())).splitlines()
    assert len({cell_len(line) for line in table}) == 1


def test_a_model_of_costs_keeps_the_users_sign():
    mdp = ql.from_arrays([[[1.0]]], [3.0], action_axis=1, minimize=True, start=0)
    _, titles, row = str(mdp).splitlines()
    assert ("cost" in titles, row.split()[-1]) == (True, "3")
    assert "start cost 6," in repr(ql.solve(mdp, discount=0.5))


def test_a_study_fits_a_terminal_and_keeps_training_and_greedy_apart(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "dumb")  # 80 columns, and no styles
    learners = {"[bold]": ql.QLearning(epsilon=0.1), "long " * 20: ql.Sarsa(epsilon=0.1)}
    study = ql.compare("cliff", learners, episodes=400, seeds=5)
    show_study(study)
    shown, row = capsys.readouterr().out, study.summary().row(0, named=True)
    training, greedy, *_ = shown.split("\n\n")
    assert max(map(cell_len, shown.splitlines())) <= 80
    assert (training.split(":")[0], greedy.split(":")[0]) == ("Training", "Greedy")
    assert f"{row['low']:.2f} to {row['high']:.2f}" in training
    assert ("[bold]" in training, "-13.00" in training, "-13.00" in greedy) == (True, False, True)


def test_the_terminal_needs_no_matplotlib():
    code = "import sys, qladder.views.terminal; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
