"""A folder of finished runs."""

import json
import shutil
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from studies import Walk, assert_same, visitors

import qladder as ql
from qladder.experiments.studies import folders
from qladder.experiments.studies.fingerprints import Fingerprints

TWO = {"q": ql.QLearning(), "td": ql.TDPrediction()}
CALLS = []
SETTINGS = {"bonus": 0.0}


@pytest.fixture
def walks(tmp_path, monkeypatch):
    """Runs a study with a file for each run, and counts the runs that it did."""
    monkeypatch.setattr(folders, "UNSAVED_SECONDS", 0)

    def run(seeds=4, **options):
        (book := tmp_path / "book").mkdir()
        try:
            make = partial(Walk, book, **options)
            study = ql.compare(make, TWO, steps=40, seeds=seeds, folder=tmp_path / "a/b", workers=1)
            return study, len(visitors(book))
        finally:
            shutil.rmtree(book)

    return run


def test_a_rerun_does_only_what_is_missing_or_damaged(walks, tmp_path):
    first, count = walks()
    assert count == 8
    again, count = walks()
    assert count == 0
    assert_same(first, again)
    assert first.summary().equals(again.summary())
    gone, cut, flipped, *_ = (tmp_path / "a/b").glob("batch-*")
    gone.unlink()
    cut.write_bytes(cut.read_bytes()[:100])
    flipped.write_bytes(flipped.read_bytes().replace(b'"seconds": [0.', b'"seconds": [1.'))
    mended, count = walks()
    assert count == 3
    assert_same(first, mended)
    more, count = walks(seeds=[5, 3, 0])
    assert count == 2
    assert_same(more, ql.compare(Walk, TWO, steps=40, seeds=[5, 3, 0]))


@pytest.mark.parametrize("mishap", [KeyboardInterrupt, OSError])
def test_a_mishap_loses_only_the_run_that_it_hits(mishap, walks, monkeypatch):
    monkeypatch.setattr(folders, "UNSAVED_SECONDS", 1000)
    CALLS.clear()

    def begin(env):
        CALLS.append(1)
        if len(CALLS) == 6:
            raise mishap

    if mishap is OSError:
        assert walks(begin=begin)[0].to_frame()["failed"].sum() == 1
    else:
        with pytest.raises(mishap):
            walks(begin=begin)
    study, count = walks(begin=begin)
    assert count == (1 if mishap is OSError else 3)
    assert_same(study, ql.compare(Walk, TWO, steps=40, seeds=4))


def test_scores_and_policies_come_back_and_other_studies_batches_do_not(tmp_path):
    run = partial(ql.compare, "snakes", TWO, seeds=5, scores=3)
    first = run(steps=900, folder=tmp_path / "one")
    run(steps=300, folder=tmp_path / "other")
    for position, path in enumerate((tmp_path / "other").glob("batch-*")):
        path.rename(tmp_path / "one" / f"batch-!{position}.npz")
    again = run(steps=900, folder=tmp_path / "one")
    assert_same(first, again)
    np.testing.assert_equal(first.seconds, again.seconds)


def test_runs_from_other_versions_are_noted(tmp_path, monkeypatch):
    run = partial(ql.compare, "cliff", TWO, steps=9, seeds=2, folder=tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(ql, "__version__", "0.0.1")
        run()
    assert "qladder 0.0.1" in run().notes[-1]


def coin(chance=0.5, reward=1.0):
    return ql.from_function(lambda s, a: [(chance, 0, reward), (1 - chance, 0, 0, True)], 0, [1, 2])


def lake(**options):
    return gym.make("FrozenLake-v1", **options)


def with_bonus():
    return gym.wrappers.TransformReward(lake(), lambda reward: reward + SETTINGS["bonus"])


@pytest.mark.parametrize(
    ("problem", "change", "part"),
    [
        (coin, {"problem": coin(chance=0.5001)}, "the problem"),
        (coin, {"problem": coin(reward=2)}, "the problem"),
        (coin, {"problem": lake}, "the problem"),
        (coin, {"steps": 11}, "the budget"),
        (coin, {"steps": None, "episodes": 10}, "the budget"),
        (coin, {"discount": 0.5}, "the discount"),
        (coin, {"max_episode_steps": 3}, "the time limit"),
        (coin, {"scores": 1}, "the number of scores"),
        (coin, {"algorithms": {"q": ql.QLearning(epsilon=0.2)}}, "the algorithm 'q'"),
        (coin, {"algorithms": {"q": ql.DoubleQLearning()}}, "the algorithm 'q'"),
        (coin, {"algorithms": TWO}, "the list of algorithms"),
        (lake, {"problem": lambda: lake(is_slippery=False)}, "the environment's"),
        (lake, {"problem": with_bonus}, "the problem"),
    ],
)
def test_a_different_study_is_refused(problem, change, part, tmp_path):
    given = {"problem": problem, "algorithms": {"q": ql.QLearning()}, "steps": 10, "seeds": 1}
    ql.compare(**given, folder=tmp_path)
    held = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(ql.Error, match=f"a different study: it differs in .*{part}"):
        ql.compare(**given | change, folder=tmp_path)
    ql.compare(**given | {"problem": problem(), "discount": 0.99}, folder=tmp_path)
    assert held == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_a_variable_that_the_environment_reads_is_part_of_the_study(tmp_path, monkeypatch):
    ql.compare(with_bonus, TWO, steps=10, seeds=1, folder=tmp_path)
    monkeypatch.setitem(SETTINGS, "bonus", 1.0)
    with pytest.raises(ql.Error, match="the variable SETTINGS"):
        ql.compare(with_bonus, TWO, steps=10, seeds=1, folder=tmp_path)


RULE = """
import numba
RATE = 0.5
@numba.njit
def target(step):
    return step.reward + 1
def update(agent, step):
    agent.q[step.state, step.action] += RATE * target(step)
"""


def test_a_rule_is_known_by_what_it_does():
    def digests(source):
        exec(source, names := {"__name__": "__main__"})
        prints = Fingerprints()
        return prints.of(ql.Rule(names["update"])), prints.variables

    assert digests(RULE) == digests("\n# A comment moves it down.\nUNUSED = 1" + RULE)
    for old, new in [("+=", "-="), ("0.5", "0.6"), ("+ 1", "+ 2"), (".state", ".next_state")]:
        assert digests(RULE) != digests(RULE.replace(old, new))


def test_a_mistake_leaves_the_folder_free(tmp_path):
    run = partial(ql.compare, "cliff", steps=9, seeds=30, folder=tmp_path)
    with pytest.raises(ql.Error, match="initial must be"):
        run({"q": ql.QLearning(), "s": ql.Sarsa(initial=[1, 2, 3])})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("thesis.txt", "", "no study.json"),
        ("study.json", "{", "damaged"),
        ("study.json", "[]", "damaged"),
        ("study.json", json.dumps({"format": 99}), "format 99"),
    ],
)
def test_a_folder_that_is_not_ours_is_refused(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(ql.Error, match=message):
        ql.compare("cliff", TWO, steps=1, folder=tmp_path)
    with pytest.raises(ql.Error, match="Cannot use the folder"):
        ql.compare("cliff", TWO, steps=1, folder=tmp_path / name)
