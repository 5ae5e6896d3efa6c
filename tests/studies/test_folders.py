"""A folder of finished runs."""

import json
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from study_helpers import Walk, assert_same, visitors

import qladder as ql
from qladder.runtime.errors import DivergenceError
from qladder.studies import batch_files, folders, pools, scheduler, staleness, trials

TWO = {"q": ql.QLearning(), "td": ql.TDPrediction()}
CALLS = []
OLD = Path(__file__).parents[1] / "folders-format-1"


@pytest.fixture
def walks(tmp_path, monkeypatch):
    """Runs a study with a file for each run, and counts the runs that it did."""
    monkeypatch.setattr(folders, "UNSAVED_SECONDS", 0)

    def run(seeds=4, **options):
        (book := tmp_path / "book").mkdir()
        try:
            make = partial(Walk, book, **options)
            where = {"folder": tmp_path / "a/b", "workers": 1, "unchanged": True}
            study = ql.compare(make, TWO, steps=40, seeds=seeds, **where)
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
    flipped.write_bytes(flipped.read_bytes().replace(b'"cut_off":[0', b'"cut_off":[1'))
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
        path.rename(tmp_path / "one" / f"batch-!{position}.zip")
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


@pytest.mark.parametrize(
    ("problem", "change", "part"),
    [
        (coin, {"problem": coin(chance=0.5001)}, "the model"),
        (coin, {"problem": coin(reward=2)}, "the model"),
        (coin, {"problem": lake}, "the model"),
        (coin, {"steps": 11}, "the budget"),
        (coin, {"steps": None, "episodes": 10}, "the budget"),
        (coin, {"discount": 0.5}, "the discount"),
        (coin, {"max_episode_steps": 3}, "the time limit"),
        (coin, {"scores": 1}, "the number of scores"),
        (coin, {"algorithms": {"q": ql.QLearning(epsilon=0.2)}}, "the settings of 'q'"),
        (coin, {"algorithms": {"q": ql.QLearning(initial=[[0, 1]])}}, "the settings of 'q'"),
        (coin, {"algorithms": {"q": ql.QLearning(step_size=ql.Decay(0.5, 0))}}, "the settings"),
        (coin, {"algorithms": {"q": ql.DoubleQLearning()}}, "the settings of 'q'"),
        (coin, {"algorithms": TWO}, "the list of algorithms"),
        (lake, {"problem": lambda: lake(max_episode_steps=99)}, "the time limit"),
    ],
)
def test_a_different_study_is_refused_whatever_the_user_says(problem, change, part, tmp_path):
    given = {"problem": problem, "algorithms": {"q": ql.QLearning()}, "steps": 10, "seeds": 1}
    ql.compare(**given, folder=tmp_path)
    held = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(ql.Error, match=f"a different study: it differs in .*{part}"):
        ql.compare(**given | change, folder=tmp_path, unchanged=True)
    ql.compare(**given | {"problem": problem(), "discount": 0.99}, folder=tmp_path)
    assert held == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_a_model_needs_no_run_again_unless_the_policy_predicted_differs(tmp_path, monkeypatch):
    def run(policy):
        return ql.compare(coin(), {"td": ql.TDPrediction(policy)}, steps=9, folder=tmp_path)

    first = run({0: 2})
    monkeypatch.setattr(trials.Runner, "run", pytest.fail)
    assert_same(run([[0, 1]]), first)
    with pytest.raises(ql.Error, match="the settings of 'td'"):
        run({0: 1})


@pytest.mark.parametrize(("name", "problem"), [("model", "snakes"), ("environment", lake)])
def test_a_folder_in_format_1_goes_on(name, problem, tmp_path, monkeypatch):
    folder = shutil.copytree(OLD / name, tmp_path / name)
    old = {path: path.read_bytes() for path in folder.glob("batch-*")}
    given = {"problem": problem, "algorithms": TWO, "steps": 200, "seeds": 8, "discount": 0.9}

    def run(**change):
        return ql.compare(**given | change, folder=folder)

    with pytest.raises(ql.Error, match="differs in the budget"):
        run(steps=201, unchanged=True)
    with pytest.raises(ql.Error, match="no longer gives"):
        run(algorithms=TWO | {"q": ql.QLearning(epsilon=0.5, initial=3.0)})
    with monkeypatch.context() as patch:
        patch.setattr(staleness, "ALLOWED_SECONDS", 0)
        with pytest.raises(ql.Error, match=r"earlier qladder.*unchanged=True"):
            run()
    stored = run(seeds=6, unchanged=True)
    more = run()
    assert_same(more, ql.compare(**given))
    np.testing.assert_equal(more.seconds["q"][:6], stored.seconds["q"])
    assert old == {path: path.read_bytes() for path in old}
    with pytest.raises(ql.Error, match="the settings of 'q'"):
        run(algorithms=TWO | {"q": ql.Sarsa()}, unchanged=True)


def test_a_folder_in_format_2_goes_on(tmp_path, monkeypatch):
    folder = shutil.copytree(OLD.with_name("folders-format-2") / "model", tmp_path / "model")
    run = partial(ql.compare, "snakes", TWO, steps=200, seeds=3, discount=0.9, scores=2)
    fresh = run()
    with monkeypatch.context() as patch:
        patch.setattr(trials.Runner, "run", pytest.fail)
        assert_same(run(folder=folder, unchanged=True), fresh)
    assert_same(run(folder=folder, seeds=5), run(seeds=5))
    with pytest.raises(ql.Error, match="the settings of 'q'"):
        ql.compare("snakes", TWO | {"q": ql.Sarsa()}, **run.keywords, folder=folder)


def test_a_batch_file_holds_every_field_of_a_run(tmp_path):
    arrays = np.ones(3), 1, -2.5, True, np.int8([1, -1]), np.ones((3, 2))
    full = trials.Trial(2**62, 0.5, *arrays, ["note"], "why", True, "a", "b", np.uint8([7]))
    batch = trials.Batch("q", [trials.Trial(0, 1.0, notes=[]), full], 0.0, {"numpy": "2"})
    batch_files.write_batch(tmp_path, "key", batch)
    np.testing.assert_equal(list(batch_files.read_batches(tmp_path, "key")), [batch])
    assert sorted(batch_files.COLUMNS.values()) == sorted(trials.Trial._fields)


@pytest.mark.parametrize(
    ("error", "kept"),
    [(DivergenceError("It blew up."), True), (ql.Error("Learning diverged"), False)],
)
def test_divergence_is_known_by_its_class_and_is_not_run_again(error, kept, walks):
    def begin(env):
        if len(visitors(env.book)) == 1:
            raise error

    first = walks(begin=begin)[0]
    assert first.failures["q"][0] == str(error)
    again, count = walks()
    assert (count, again.failures["q"][0]) == ((0, str(error)) if kept else (1, ""))


def test_format_1_tells_divergence_by_its_message(tmp_path):
    with np.load(OLD / "environment" / "batch-ad3e6a32c020ea2a.npz") as file:
        arrays = dict(file)
    about = json.loads(arrays["about"].tobytes())
    about["runs"]["failure"][0] = "Learning diverged: a value of state 0 became inf."
    np.savez(tmp_path / "batch-0.npz", **arrays | {"about": np.bytes_(json.dumps(about))})
    (batch,) = batch_files.read_batches(tmp_path, about["key"])
    assert [trial.diverged for trial in batch.trials[:2]] == [True, False]


def test_files_of_others_are_left_alone(tmp_path):
    names = "batch-1.npz", "batch-1.zip", ".a.partial", "notes"
    theirs = {tmp_path / name: name.encode() for name in names}

    def begin(_):
        for path, content in theirs.items():
            if not path.exists():
                path.write_bytes(content)

    for seeds in (1, 3):
        ql.compare(
            Walk(begin=begin), TWO, steps=9, seeds=seeds, max_episode_steps=9, folder=tmp_path
        )
    assert theirs == {path: path.read_bytes() for path in theirs}


def test_ctrl_c_hands_over_the_finished_seeds_with_no_folder():
    def begin(_):
        CALLS.append(1)
        if len(CALLS) == last:
            raise KeyboardInterrupt

    studies = []
    for last in (2, 6):  # noqa: B007
        CALLS.clear()
        with pytest.raises(KeyboardInterrupt) as raised:
            ql.compare(lambda: Walk(begin=begin), TWO, steps=40, seeds=9, workers=1)
        studies.append(raised.value.study)
    assert studies[0] is None
    assert_same(studies[1], ql.compare(Walk, TWO, steps=40, seeds=2))
    assert "after 2 of 9 seeds" in studies[1].notes[-1]


@pytest.mark.parametrize("where", ["threads", "processes", "executor"])
def test_ctrl_c_interrupts_and_keeps_the_finished_runs(where, tmp_path, monkeypatch):
    recorded, record = set(), scheduler.Scheduler._record

    def interrupting(self, batch, pool):
        record(self, batch, pool)
        if len(recorded) < 12:
            recorded.update((batch.name, trial.seed) for trial in batch.trials)
            if len(recorded) >= 12:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    problem = "cliff" if where == "threads" else "FrozenLake-v1"
    run = partial(ql.compare, problem, TWO, steps=300, folder=tmp_path)
    monkeypatch.setattr(folders, "UNSAVED_SECONDS", 1000)
    monkeypatch.setattr(scheduler.Scheduler, "_record", interrupting)
    monkeypatch.setattr(pools, "DELAY_SECONDS", 0)
    with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt) as raised:
        run(seeds=50_000, executor=pool if where == "executor" else None)
    monkeypatch.setattr(trials.Runner, "run", pytest.fail)
    partial_study = raised.value.study
    assert {s for _, s in recorded if {("q", s), ("td", s)} <= recorded} <= {*partial_study.seeds}
    assert_same(run(seeds=partial_study.seeds, unchanged=True), partial_study)


def test_ctrl_c_never_leaves_a_lock_held():
    lock = threading.Lock()

    def begin(_):
        lock.acquire()
        signal.raise_signal(signal.SIGINT)
        lock.release()

    with pytest.raises(KeyboardInterrupt):
        ql.compare(partial(Walk, begin=begin), TWO, steps=9, workers=1)
    assert not lock.locked()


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
        ("study.json", json.dumps({"format": 1, "key": "a", "identity": {}}), "not a study's"),
        ("study.json", json.dumps({"format": 99}), "format 99"),
    ],
)
def test_a_folder_that_is_not_ours_is_refused(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(ql.Error, match=message):
        ql.compare("cliff", TWO, steps=1, folder=tmp_path)
    with pytest.raises(ql.Error, match="Cannot use the folder"):
        ql.compare("cliff", TWO, steps=1, folder=tmp_path / name)


@pytest.mark.parametrize("scores", [0, 2])
def test_runs_in_format_1_are_scored_within_the_time_limit(scores, tmp_path):
    folder = shutil.copytree(OLD / f"limited-{scores}", tmp_path / "old")
    given = {"steps": 2000, "seeds": 3, "discount": 0.9, "max_episode_steps": 5, "scores": scores}
    stored = ql.compare("snakes", TWO, **given, folder=folder, unchanged=True)
    assert_same(stored, ql.compare("snakes", TWO, **given))
