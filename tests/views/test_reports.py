import base64
import html
import json
import os
import re
import runpy
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import odd_names
import pytest

import qladder as ql
from qladder.results.learned import Network
from qladder.results.run import Evaluations
from qladder.views import findings

EXAMPLES = Path(__file__).parents[2] / "examples"
WIDTHS = 320, 1280
# Opens each page in a frame of each width, and writes down what it finds there.
PROBE = """<body>%s<script>
onload = () => document.body.textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page, width}) => ({
    overflow: page.documentElement.scrollWidth - width,
    pictures: [...page.images].map(image => image.naturalWidth > 0),
    active: page.querySelectorAll("script, [onerror], link, iframe, object").length,
    ran: "r" in window,
    text: page.body.innerText,
  })))
</script>"""


@pytest.fixture
def page(tmp_path):
    return lambda result, **given: ql.report(result, tmp_path / "r.html", **given).read_text(
        "utf-8"
    )


def finding(text):
    return html.unescape(re.search("<p class=finding>(.*?)</p>", text)[1])


def pictures(text):
    return [base64.b64decode(code).decode() for code in re.findall('xml;base64,(.*?)"', text)]


def study_of(a, b, **changes):
    """Two algorithms whose seeds ended at the given values, by both measures."""
    study = ql.compare("cliff", {"A": ql.Sarsa(), "B": ql.Sarsa()}, episodes=1, seeds=len(a))
    greedy = {"A": np.array(a, float), "B": np.array(b, float)}
    made = {
        "greedy": greedy,
        "returns": {name: values[:, None] for name, values in greedy.items()},
        "never_ends": {name: np.zeros(len(a), bool) for name in greedy},
        "optimum": None,
    }
    return replace(study, **made | changes)


SPREAD = np.linspace(-1, 1, 20)
MOSTLY_ENDLESS = {"A": np.arange(20) >= 10, "B": np.zeros(20, bool)}


@pytest.mark.parametrize(
    ("a", "b", "changes", "verdict"),
    [
        (SPREAD + 2, SPREAD, {}, "A had the best final policy, and A did best while training"),
        (SPREAD + 2, SPREAD, {"minimize": True}, "B had the best final policy"),
        (SPREAD + 0.3, SPREAD, {}, "no algorithm clearly had the best final policy or did"),
        ([5, 5, 5], [1, 1, 1], {}, "no algorithm clearly"),
        ([5], [1], {}, "no algorithm clearly"),
        ([1 + 1e-12] * 20, [1] * 20, {}, "no algorithm clearly"),
        (SPREAD + 9, SPREAD, {"never_ends": MOSTLY_ENDLESS}, "no algorithm clearly had the best"),
    ],
    ids=["apart", "costs", "overlap", "few seeds", "one seed", "rounding", "half never end"],
)
def test_a_finding_names_a_winner_only_if_the_intervals_do(a, b, changes, verdict):
    assert verdict in findings.of_study(study_of(a, b, **changes))[0]


def test_a_study_whose_seeds_all_failed_says_so(page):
    lost = [np.nan] * 2
    text = page(study_of(lost, lost, failures=dict.fromkeys("AB", ("it <diverged>",) * 2)))
    assert finding(text) == "Over 2 seeds, no run gave a result."
    assert "it &lt;diverged&gt;" in text


def test_a_study_has_what_repeats_it(page):
    algorithm = ql.TDPrediction(step_size=0.125)
    study = ql.compare("random_walk", {"td": algorithm}, episodes=7, seeds=[4, 9], scores=1)
    text = page(replace(study, versions={"numpy": "0.1"}))
    assert f"error of the values was {study.summary()['error'][0]:.4g}" in finding(text)
    settings = dict(re.findall("<dt>(.*?)</dt><dd>(.*?)</dd>", html.unescape(text)))
    expected = {"seeds": "4, 9", "budget": "7 episodes", "algorithm td": repr(algorithm)}
    assert (expected | {"versions": "numpy 0.1"}).items() <= settings.items()


def test_a_solution_leads_with_its_finding_and_repeats_to_the_byte(page):
    text = page(ql.solve("cliff"))
    assert finding(text) == "The best policy earns -13 (discount 1), from state 36."
    order = [text.index(part) for part in ("<p class=finding", "<table", "<img", "<dl")]
    assert order == sorted(order)
    assert page(ql.solve("cliff")) == text
    assert "not sure to avoid endless loss" in finding(page(ql.evaluate("cliff", [0] * 48)))


def test_results_from_a_log_are_not_called_the_best(page):
    best = ql.solve("forest", discount=0.9)
    log = ql.rollout(best.mdp, best, episodes=5, max_episode_steps=20, seed=0, log=True).log
    stub = ql.rollout("cliff", ql.solve("cliff"), episodes=1, max_episode_steps=3, log=True).log
    assert pictures(page(ql.solve(stub, discount=0.9)))  # it never acts in its last state
    assert "estimated from the log" in finding(page(ql.solve(log, discount=0.9)))
    assert "rest on a log" in finding(page(ql.train(log, ql.QLearning(), steps=999, seed=0)))


def test_a_run_gives_its_exact_score_and_draws_its_map(page):
    run = ql.train("cliff", ql.QLearning(), steps=100_000, seed=3, scores=2)
    text = page(run, problem="cliff")
    assert finding(text).endswith("exact value is -13.00, which is the optimum.")
    assert "<dt>seed</dt><dd>3</dd>" in text
    assert ">G</text>" in pictures(text)[-1]


def test_a_run_with_no_table_shows_its_episodes_and_its_tests(page):
    run = ql.train("cliff", ql.QLearning(), episodes=10, seed=0)
    tests = Evaluations(np.array([5, 10]), np.array([[1.0, 3.0], [10.0, 30.0]]))
    deep = replace(run, learned=Network(network=None), evaluations=tests)
    text = page(deep)
    assert "returned 20 on average in 2 fresh episodes, which ranged from 10 to 30" in finding(text)
    assert list(ql.plot.curves(deep, measure="greedy").lines[0].get_ydata()) == [2, 20]
    assert f"{run.returns[8:].mean():.2f}" in str(deep).split("9 to 10")[1]


def test_a_large_model_gives_a_small_page(page):
    text = page(ql.solve(ql.problems.forest(200_000), discount=0.9))
    assert len(text) < 500_000
    assert "199,500 more states" in text


def test_refusals_leave_files_alone(tmp_path):
    kept, best = tmp_path / "kept.html", ql.solve("cliff")
    kept.write_text("earlier")
    for result, path, remedy in (
        (best.mdp, kept, "Pass what solve"),
        (best, tmp_path / "model.csv", r"ends in \.html"),
        (best, tmp_path / "missing" / "r.html", "no folder"),
    ):
        with pytest.raises(ql.Error, match=remedy):
            ql.report(result, path)
    assert (list(tmp_path.iterdir()), kept.read_text()) == ([kept], "earlier")


def test_in_a_browser_wide_and_narrow(tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("needs chromium on PATH")
    assert chromium, "CI must have chromium on PATH"
    model, frames = odd_names.model(), []
    results = ql.solve(model), ql.train(model, ql.Sarsa(), steps=500, seed=0), odd_names.study()
    for number, result in enumerate(results):
        path = ql.report(result, tmp_path / f"{number}.html", title=odd_names.SCRIPT + "x" * 200)
        text = path.read_text("utf-8")
        assert all(link.startswith("data:") for link in re.findall('(?:src|href)="(.*?)"', text))
        drawn = html.unescape("".join(pictures(text)))
        assert all(f">{name}<" in drawn for name in odd_names.SHOWN)
        # Without its second line of defence, so that the escaping alone is on trial.
        path.write_text(re.sub("<meta http-equiv.*?>", "", text), "utf-8")
        frames += [f'<iframe src="{path.name}" width="{width}"></iframe>' for width in WIDTHS]
    (tmp_path / "probe.html").write_text(PROBE % "".join(frames))
    flags = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom
        --disable-background-networking --disable-component-update --allow-file-access-from-files"""
    root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    places = [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "probe.html").as_uri()]
    done = subprocess.run(
        [chromium, *flags.split(), *root, *places], capture_output=True, check=True, timeout=120
    )
    views = json.loads(html.unescape(re.search("<body>(.*)</body>", done.stdout.decode())[1]))
    assert len(views) == len(frames)
    for view in views:
        assert (view["overflow"] <= 0, view["active"], view["ran"]) == (True, 0, False)
        assert set(view["pictures"]) == {True}
        assert all(name in view["text"] for name in odd_names.SHOWN)


def test_the_cliff_example_has_the_textbooks_finding(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(EXAMPLES / "cliff.py")
    assert finding(Path("cliff.html").read_text("utf-8")) == (
        "Over 200 seeds, Q-learning had the best final policy, and SARSA did best while training."
    )


def test_the_snakes_example_gains_by_choosing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(EXAMPLES / "snakes.py")
    assert names["best"].start_value > names["large_die"].start_value + 5
    assert {path.name for path in tmp_path.iterdir()} == {"snakes.png", "snakes.html"}
