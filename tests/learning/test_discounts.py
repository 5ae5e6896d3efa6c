"""A policy keeps the discount that it was made for."""

import json
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from envs import Corridor, dqn

import qladder as ql
from qladder.cli import main

# The better action pays 2 at every step.
STEADY = ql.from_function(lambda s, a: [(1, 0, a)], 0, [1, 2])
LOG = ql.rollout(STEADY, episodes=20, max_episode_steps=20, seed=0, log=True).log
BUDGET = {"steps": 1000, "discount": 0.75}


@pytest.mark.parametrize(
    "make",
    [
        lambda: ql.solve(STEADY, discount=0.75).policy,
        lambda: ql.greedy(STEADY, [0], discount=0.75),
        lambda: ql.train(STEADY, ql.QLearning(), **BUDGET, seed=0).policy,
        lambda: ql.compare(STEADY, {"q": ql.QLearning()}, **BUDGET, seeds=1).policy("q", 0),
    ],
)
def test_a_saved_policy_is_judged_at_its_own_discount(make, tmp_path):
    ql.save(make(), tmp_path / "policy.qladder")
    policy = ql.load(tmp_path / "policy.qladder")
    assert ql.evaluate(STEADY, policy).start_value == pytest.approx(8)
    assert ql.estimate(LOG, policy).value == pytest.approx(8)
    assert ql.estimate(LOG, policy, discount=0.5).value == pytest.approx(4)
    played = ql.rollout(STEADY, policy, episodes=2, max_episode_steps=200)
    assert (played.mean, played.discounted_mean) == pytest.approx((400, 8))
    assert "at discount 0.75, 8," in repr(played)


def test_evaluate_takes_a_horizon_or_the_average_from_the_policy():
    plan = ql.solve(STEADY, horizon=2, discount=0.5).policy
    assert ql.evaluate(STEADY, plan).start_value == 3
    assert ql.evaluate(STEADY, ql.solve(STEADY, average=True).policy).gain == pytest.approx([2])


def test_a_discount_that_is_unknown_or_conflicts_is_refused():
    best = ql.solve(STEADY, discount=0.75)
    old = ql.load(Path(__file__).parents[1] / "format-1" / "policy.qladder")
    for policy in (best.policy.to_dict(), replace(best.policy, discount=old.discount), None):
        with pytest.raises(ql.Error, match="Neither the policy nor the log"):
            ql.estimate(LOG, policy)
    with pytest.raises(ql.Error, match="long-run average"):
        ql.estimate(LOG, ql.solve(STEADY, average=True))
    other = replace(STEADY, discount=0.5)
    with pytest.raises(ql.Error, match=r"discount=0\.75 or discount=0\.5"):
        ql.evaluate(other, best.policy)
    assert ql.evaluate(other, best.policy, discount=0.5).start_value == pytest.approx(4)


@pytest.mark.parametrize(
    ("problem", "policy", "each"),
    [
        (ql.from_function(lambda s, a: [(1, 0, 3)], 0, [0], minimize=True), None, 3),
        (ql.to_gymnasium(STEADY), {0: 2}, 2),
        (Corridor(ends=False), lambda _: 1, 1),
    ],
)
def test_discounted_returns_are_geometric_sums(problem, policy, each):
    played = ql.rollout(problem, policy, episodes=3, discount=0.5, max_episode_steps=4)
    assert played.discounted_returns.tolist() == [1.875 * each] * 3
    assert played.returns.tolist() == [4 * each] * 3


class Clock:
    """In JAX. Every step pays 1, for longer than one compiled call plays."""

    observation_space, action_space = gym.spaces.Box(0, 9, (1,)), gym.spaces.Discrete(2)

    def reset(self, key):
        return 0, np.zeros(1, np.float32)

    def step(self, key, state, action):
        return state + 1, np.zeros(1, np.float32), 1.0, state == 99


def test_a_network_is_played_at_its_own_discount(tmp_path):
    ql.save(ql.train(Clock(), dqn(), steps=20, discount=0.98).policy, tmp_path / "net.qladder")
    policy = ql.load(tmp_path / "net.qladder")
    paying = gym.wrappers.TransformReward(Corridor(end=100), lambda _: 1)
    for problem in (Clock(), paying):
        played = ql.rollout(problem, policy, episodes=2)
        assert played.discounted_returns == pytest.approx([(1 - 0.98**100) / 0.02] * 2)


@pytest.mark.parametrize("kind", [ql.TDPrediction, ql.MonteCarloPrediction])
def test_a_policy_is_predicted_at_its_own_discount(kind):
    best, given = ql.solve(STEADY, discount=0.75), {"steps": 20_000, "max_episode_steps": 200}
    for policy in (best, best.policy):
        assert ql.train(STEADY, kind(policy), **given).value(0) == pytest.approx(8, rel=0.02)
    assert ql.compare(STEADY, {"own": kind(best)}, **given, seeds=1).discount == 0.75
    with pytest.raises(ql.Error, match=r"discount=0\.5 or discount=0\.75"):
        ql.train(replace(STEADY, discount=0.5), kind(best), **given)
    both = {"own": kind(best), "other": kind(ql.solve(STEADY, discount=0.5))}
    with pytest.raises(ql.Error, match=r"discount=0\.5 or discount=0\.75"):
        ql.compare(STEADY, both, **given)


def test_the_command_leads_with_the_discount_that_was_asked_for(capsys):
    command = ["train", "CliffWalking-v1", "--steps", "30000", "--seed", "0"]
    main([*command, "--discount", "0.9"])
    words = " ".join(capsys.readouterr().out.split())
    assert f"mean return at discount 0.9 is {-(1 - 0.9**13) / 0.1:.5g} " in words
    main([*command, "--json"])
    record = json.loads(capsys.readouterr().out)
    assert record["test_return"] == -13
    assert record["test_discounted_return"] == pytest.approx(-(1 - 0.99**13) / 0.01)
