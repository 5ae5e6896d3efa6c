"""The docs' examples run, and print what their comments say."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import qladder
from qladder.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, capsys):
    text, names = page.read_text(encoding="utf-8"), {}
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, names)
            printed = capsys.readouterr().out.splitlines()
            for promised in re.findall(r"^print\(.*\)  # (.*)$", code, re.MULTILINE):
                assert promised in printed
        else:
            for command in re.findall(r"^qladder (.*)$", code, re.MULTILINE):
                main(shlex.split(command, comments=True))
                assert capsys.readouterr().out
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists()


def test_random_walk_example_shows_td_ahead_of_monte_carlo():
    """The finding of Sutton and Barto's Example 6.2."""
    scores = runpy.run_path("examples/random_walk.py")["study"].scores
    errors = {name: score.gap.mean(axis=0) for name, score in scores.items()}
    td = [error for name, error in errors.items() if name.startswith("TD")]
    monte_carlo = [error for name, error in errors.items() if not name.startswith("TD")]
    assert max(error[24] for error in td) < min(error[24] for error in monte_carlo)
    assert min(error[-1] for error in td) < 0.6 * min(error[-1] for error in monte_carlo)
    assert Path("random-walk.png").exists()


def test_own_environment_example_beats_a_thermostat():
    names = runpy.run_path("examples/own_environment.py")
    assert names["learned"].mean > names["thermostat"].mean


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"::: qladder\.(\w+)", (ROOT / "docs/reference.md").read_text())
    assert sorted(listed) == sorted(qladder.__all__)
