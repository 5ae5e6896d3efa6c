"""What a study reports: its tables, its grids and its failures."""

import json
import runpy
from dataclasses import replace
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import polars as pl
import pytest
from study_helpers import Walk, assert_same

import qladder as ql
from qladder.cli import main

TWO = {"q": ql.QLearning(), "sarsa": ql.Sarsa()}


def gamble(agent, step):
    """It diverges with the chance `params[0]`."""
    if agent.counters[1] == 0:
        agent.counters[1] = 1 + (uniform(agent.rng) < agent.params[0])
    agent.q[step.state, step.action] = np.inf if agent.counters[1] == 2 else step.reward


uniform = ql.rules.uniform


def break_sometimes(env):
    if env.np_random.random() < 0.4:
        raise RuntimeError("the cable came out")


def by_hand(minimize=False):
    """Four seeds of two algorithms. The last of "b" failed, and its third never ends."""
    study = ql.compare("cliff", {"a": ql.Sarsa(), "b": ql.Sarsa()}, episodes=2, seeds=4)
    nan = np.nan
    return replace(
        study,
        minimize=minimize,
        optimum=0.0 if minimize else 10.0,
        returns={
            "a": np.array([[9, 1], [9, 2], [9, 3], [10, nan]]),
            "b": np.array([[0, 2], [0, 5], [0, 5], [nan, nan]]),
        },
        greedy={"a": np.array([1.0, 2, 3, 4]), "b": np.array([3, 6, 9, nan])},
        never_ends={"a": np.zeros(4, bool), "b": np.array([False, False, True, False])},
        failures={"a": ("",) * 4, "b": ("", "", "", "It broke.")},
    )


def test_the_summary_keeps_failures_and_loops_out_of_the_means():
    a, b = by_hand().summary(last=1).to_dicts()
    assert (a["training_return"], a["training_iqm"], a["greedy_value"]) == (4, 2.5, 2.5)
    assert (b["training_return"], b["greedy_value"], b["gap"]) == (4, 4.5, 5.5)
    assert (b["failed"], b["never_ends"], b["greedy_high"]) == (0.25, 0.25, 10)
    assert (a["training_beats_best"], b["greedy_beats_best"]) == (8.5 / 16, 6.5 / 16)


@pytest.mark.parametrize(
    ("minimize", "training", "greedy"), [(False, 7.5, 6.5), (True, 4.5, 1.5)], ids=["pay", "cost"]
)
def test_a_failed_or_stuck_run_loses(minimize, training, greedy):
    wins = {row[:3]: row[3:] for row in by_hand(minimize).wins(last=1).rows()}
    for measure, count in (("training", training), ("greedy", greedy)):
        chance, low, high = wins["b", "a", measure]
        assert low < chance == count / 16 < high
        assert wins["a", "b", measure] == pytest.approx((1 - chance, 1 - high, 1 - low))


def test_frames_are_tidy():
    study = by_hand()
    runs = study.to_frame(last=1).filter(algorithm="b")
    assert runs["training_return"].to_list() == [2, 5, 5, None]
    assert runs["gap"].to_list() == [7, 4, 1, None]
    assert runs.filter("failed")["seed"].to_list() == [3]
    episodes = study.episodes_frame()
    assert len(episodes) == 13
    assert episodes.filter(algorithm="a", seed=2)["episode", "training_return"].rows() == [
        (0, 9),
        (1, 3),
    ]


def test_a_grid_is_its_algorithms_spelt_out():
    decay = ql.Decay(0.5, 0.1)
    grid = ql.Grid(ql.Sarsa(lam=0.5), step_size=np.array([0.1, 0.5]), epsilon=(0.2, decay))
    study = ql.compare("snakes", {"s": grid, "q": ql.QLearning()}, episodes=10, seeds=[4, 2])
    assert len(study.algorithms) == 5
    name = "s (step_size=0.5, epsilon=Decay(0.5, 0.1, 1))"
    assert study.grids[name] == ("s", {"step_size": 0.5, "epsilon": decay})
    run = ql.train("snakes", ql.Sarsa(lam=0.5, step_size=0.5, epsilon=decay), episodes=10, seed=2)
    assert study.returns[name][1].tolist() == run.returns.tolist()
    frame = study.to_frame().filter(seed=4)
    assert frame["family"].to_list() == ["s"] * 4 + ["q"]
    assert frame["step_size"].to_list() == [0.1, 0.1, 0.5, 0.5, None]
    assert frame["epsilon"].dtype == pl.String


def test_values_that_look_alike_get_distinct_names():
    grid = ql.Grid(ql.Sarsa(), epsilon=[0.100001, 0.100002], initial=[np.zeros((48, 4))] * 2)
    study = ql.compare("cliff", {"s": grid}, steps=1, seeds=1)
    assert list(study.algorithms)[-1] == "s (epsilon=0.100002, initial=#1)"


def test_grids_on_the_command_line(capsys):
    command = "compare snakes sarsa q-learning:epsilon=0.3 --episodes 9 --seeds 2 --json"
    main(f"{command} --grid epsilon=0.1,0.5:0.1 --grid n-step=1,2".split())
    rows = json.loads(capsys.readouterr().out)["summary"]
    learners = {
        "sarsa": ql.Grid(ql.Sarsa(), epsilon=[0.1, ql.Decay(0.5, 0.1)], n_step=[1, 2]),
        "q-learning:epsilon=0.3": ql.QLearning(epsilon=0.3),
    }
    expected = ql.compare("snakes", learners, episodes=9, seeds=2).summary()
    assert [(row["algorithm"], row["low"]) for row in rows] == expected["algorithm", "low"].rows()


def test_seeds_whose_environment_raises_are_counted():
    make = partial(Walk, begin=break_sometimes)
    study = ql.compare(make, {"q": ql.QLearning()}, episodes=5, seeds=30)
    assert 0 < study.summary()["failed"][0] < 1
    assert "RuntimeError: the cable came out" in study.notes[0]
    for seed, failed in enumerate(study.failed["q"]):
        if failed:
            with pytest.raises(RuntimeError):
                ql.train(make, ql.QLearning(), episodes=5, seed=seed)
            with pytest.raises(ql.Error, match="cable"):
                study.policy("q", seed)
            assert np.isnan(study.returns["q"][seed]).all()
        else:
            run = ql.train(make, ql.QLearning(), episodes=5, seed=seed)
            assert study.returns["q"][seed].tolist() == run.returns.tolist()


def test_divergence_is_a_finding_unless_nothing_else_is_found():
    grid = ql.Grid(ql.Rule(gamble, params=[0]), params=[[0], [0.5], [1]])
    study = ql.compare("snakes", {"gamble": grid}, steps=50, seeds=400, scores=2)
    summary = study.summary()
    assert summary["failed"].to_list() == [0, pytest.approx(0.5, abs=0.1), 1]
    assert summary["greedy_value"][2] is None
    assert all(scores.at.tolist() == [25, 50] for scores in study.scores.values())
    with pytest.raises(ql.Error, match=r"(?s)first 20 runs of 'all' failed.*diverged"):
        ql.compare("snakes", {"all": ql.Rule(gamble, params=[1])}, steps=50, seeds=400)


def test_a_mistake_in_the_last_algorithm_is_raised_before_the_others_run(tmp_path):
    learners = TWO | {"odd": ql.Sarsa(initial=[1, 2, 3])}
    with pytest.raises(ql.Error, match=r"(?s)'odd' failed.*initial must be"):
        ql.compare(partial(Walk, tmp_path), learners, episodes=5, seeds=1000, workers=1)
    assert len(list(tmp_path.iterdir())) <= 2


def test_an_environment_that_is_given_is_copied_with_its_closures():
    def make():
        walk = Walk()
        return gym.wrappers.TransformReward(walk, lambda reward: reward + walk.square)

    given = make()
    expected = ql.compare(make, TWO, episodes=5, seeds=3)
    assert_same(ql.compare(given, TWO, episodes=5, seeds=3), expected)
    assert_same(ql.compare(lambda: given, TWO, episodes=5, seeds=3), expected)
    assert given.unwrapped.resets == 0


@pytest.mark.parametrize("real", [False, True], ids=["model", "environment"])
def test_going_on_for_ever_is_no_fault_where_it_pays(real):
    def outcomes(state, action):
        yield 1.0, state, 1.0 if action == "stay" else 0.0, action == "quit"

    mdp = ql.from_function(outcomes, 0, ["quit", "stay"])
    problem = ql.to_gymnasium(mdp) if real else mdp
    study = ql.compare(problem, TWO, steps=500, seeds=2, discount=0.9, max_episode_steps=20)
    assert study.summary()["greedy_value"].to_list() == pytest.approx(
        [20 if real else 10 * (1 - 0.9**20)] * 2
    )


def test_a_policy_that_is_stuck_on_an_environment_is_reported():
    idle = {"idle": ql.QLearning(step_size=0, epsilon=1)}  # its greedy action is always "left"
    study = ql.compare(partial(Walk, pay=0), idle, episodes=50, seeds=2, max_episode_steps=300)
    assert study.never_ends["idle"].all()


def compare(algorithms=TWO, **options):
    return ql.compare("cliff", algorithms, steps=1, **options)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: ql.Grid(ql.Sarsa, epsilon=[0.1]), r"such as Sarsa\(\)"),
        (lambda: ql.Grid(ql.Sarsa()), "a setting to vary"),
        (lambda: ql.Grid(ql.Sarsa(), epsilom=[0.1]), "Did you mean 'epsilon'"),
        (lambda: ql.Grid(ql.Sarsa(), epsilon=0.1), "Give a list"),
        (lambda: ql.Grid(ql.Sarsa(), trace="replacing"), "Give a list"),
        (lambda: ql.Grid(ql.Sarsa(), epsilon=[]), "no value"),
        (lambda: ql.Grid(ql.Sarsa(), epsilon=[0.1, 0.1]), "repeats"),
        (lambda: ql.Grid(ql.Sarsa(), n_step=[1, 2], lam=[0, 0.5]), "At n_step=2, lam=0.5"),
        (lambda: compare({"s": ql.Grid(TWO["q"], epsilon=[1]), "s (epsilon=1)": TWO["q"]}), "Two"),
        (lambda: compare({1: ql.Sarsa()}), "by name"),
        (lambda: compare(executor="threads"), "concurrent.futures.Executor"),
        (lambda: compare(folder=3), "Give a path"),
    ],
)
def test_a_bad_request_is_refused(attempt, message):
    with pytest.raises(ql.Error, match=message):
        attempt()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sarsa", "named twice"),
        ("--grid epsilom=0.1,0.2", "--epsilon"),
        ("--grid epsilon=0.1,0.2 --epsilon 0.3", "given twice"),
        ("--grid epsilon=", "epsilon must be"),
    ],
)
def test_a_bad_command_is_refused(words, message, capsys):
    with pytest.raises(SystemExit):
        main(f"compare cliff sarsa {words} --steps 1".split())
    assert message in capsys.readouterr().err


def test_the_own_rule_example(tmp_path, monkeypatch):
    example = Path(__file__).parents[2] / "examples" / "own_rule.py"
    monkeypatch.chdir(tmp_path)
    study = runpy.run_path(str(example))["study"]
    # With no fear, the rule is Q-learning.
    np.testing.assert_array_equal(study.returns["wary (params=0)"], study.returns["Q-learning"])
    wins = study.wins().filter(algorithm="wary (params=0.03)", other="Q-learning")
    training, greedy = wins.to_dicts()
    assert training["low"] > 0.5 > greedy["high"]
    assert Path("own-rule.png").exists()
