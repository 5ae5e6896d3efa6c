"""The figure that leads a result is what its policy earns within the time limit."""

import json
from dataclasses import replace
from fractions import Fraction

import gymnasium as gym
import numpy as np
import oracles
import pytest

import qladder as ql
from qladder.cli import main


@pytest.mark.parametrize(
    "method", [None, ql.ValueIteration(), ql.PolicyIteration(), ql.GeneralizedPolicyIteration()]
)
def test_the_large_lake_is_won_in_time(method):
    best = ql.solve("FrozenLake8x8-v1", method, discount=1)
    table = gym.make("FrozenLake8x8-v1").unwrapped.P
    wins = np.zeros(64)
    for _ in range(200):
        rows = (table[state][best.policy(state)] for state in range(64))
        wins = [sum(p * (r + (not ends) * wins[to]) for p, to, r, ends in row) for row in rows]
    assert best.value_within_limit == pytest.approx(wins[0]) == pytest.approx(0.886, abs=5e-4)
    assert best.start_value == pytest.approx(1)
    assert "start value 0.88565" in repr(best)


def test_it_leads_in_the_terminal_the_json_and_the_report(tmp_path, capsys):
    command = ["solve", "FrozenLake8x8-v1", "--discount", "1"]
    main([*command, "--report", str(tmp_path / "lake.html")])
    assert "Start value 0.8856" in capsys.readouterr().out
    page = (tmp_path / "lake.html").read_text()
    assert page.index("earns 0.8856") < page.index("earns 1 ")
    main([*command, "--json"])
    record = json.loads(capsys.readouterr().out)
    assert record["value_within_limit"] == pytest.approx(0.886, abs=5e-4)
    assert (record["time_limit"], round(record["start_value"], 6)) == (200, 1)


@pytest.mark.parametrize("criterion", [{"discount": 0.5}, {"average": True}, {"horizon": 60}])
@pytest.mark.parametrize("limit", [3, 50])
def test_it_is_exact_under_every_criterion(criterion, limit):
    for seed in range(8):
        model = oracles.random_model(seed)
        mdp = replace(oracles.as_mdp(model, minimize=seed % 2 == 1), time_limit=limit)
        best, discount = ql.solve(mdp, **criterion), criterion.get("discount", 1)
        values = oracles.finite_horizon(model, limit, discount, [0] * len(model), best.action)
        truth = pytest.approx(float(Fraction(sum(values)) / len(model)), abs=1e-12)
        assert best.value_within_limit == ql.evaluate(mdp, best.policy).value_within_limit == truth


def test_a_random_policy_keeps_it_through_a_file(tmp_path):
    coin = ql.from_function(lambda s, a: [(1, 0, 1, a == "stop")], 0, ["go", "stop"])
    worth = ql.evaluate(replace(coin, time_limit=3), {0: {"go": 0.5, "stop": 0.5}}, discount=1)
    ql.save(worth, tmp_path / "worth.qladder")
    assert ql.load(tmp_path / "worth.qladder").value_within_limit == pytest.approx(1.75)
    assert ql.solve(coin, discount=0.5).value_within_limit is None


@pytest.mark.parametrize("size", [3, 1001])
def test_a_huge_limit_on_a_cycle(size):
    ring = ql.from_function(lambda s, a: [(1, (s + 1) % size, -(s == 0))], 0, [0])
    limit = 10**12 * size + 1
    worth = ql.solve(replace(ring, time_limit=limit), discount=1)
    assert (worth.start_value, worth.value_within_limit) == (-np.inf, -(10**12 + 1))


def test_a_huge_limit_on_a_slow_leak():
    leak = ql.from_function(lambda s, a: [(1 - 2**-30, 0, 1), (2**-30, 0, 1, True)], 0, [0])
    worth = ql.solve(replace(leak, time_limit=2**30), discount=1)
    assert worth.value_within_limit == pytest.approx(2**30 * (1 - 1 / np.e))


def test_scores_count_only_the_steps_within_the_limit():
    mdp = ql.from_function(lambda s, a: [(1, 0, a)], 0, [1, 2], discount=0.5)
    for limit, value in ((2, 3), (10**15, 4)):
        run = ql.train(mdp, ql.QLearning(), steps=500, seed=0, scores=1, max_episode_steps=limit)
        assert (run.scores.value[0], run.scores.gap[0]) == pytest.approx((value, 0))


def test_a_study_is_set_against_the_best_plan_for_the_limit():
    lake = ql.from_gymnasium("FrozenLake-v1")
    study = ql.compare(lake, {"q": ql.QLearning()}, steps=20_000, seeds=2, workers=1, discount=1)
    assert study.optimum == pytest.approx(0.744190288)
    own = ql.evaluate(lake, study.policy("q", 0), horizon=100).start_value
    assert study.greedy["q"][0] == pytest.approx(own)


def test_a_models_environment_keeps_its_time_limit():
    endless = replace(ql.from_function(lambda s, a: [(1, 0, 1)], 0, ["wait"]), time_limit=7)
    assert ql.rollout(ql.to_gymnasium(endless), episodes=1).mean == 7
    assert ql.rollout(ql.to_gymnasium(endless, max_episode_steps=9), episodes=1).mean == 9
