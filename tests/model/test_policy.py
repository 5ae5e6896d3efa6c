"""Policies of every kind, behind one interface."""

import numpy as np
import polars as pl
import pytest
from envs import Steps, dqn
from saved import assert_same, battery

import qladder as ql

MIXED = {"high": {"search": 0.25, "wait": 0.75}, "low": "recharge"}


def test_a_randomized_policy_is_worth_what_its_equations_say(tmp_path):
    mdp = battery()
    policy = ql.as_policy(mdp, MIXED)
    high = (0.25 * 5 + 0.75 * 2) / (1 - 0.9 * 0.95 - 0.9 * 0.05 * 0.9)
    assert ql.evaluate(mdp, policy).values == pytest.approx([high, 0.9 * high])
    assert policy.to_dict() == MIXED | {"low": {"recharge": 1.0}}
    ql.save(policy, tmp_path / "policy.qladder")
    assert_same(policy, ql.load(tmp_path / "policy.qladder"))


def test_a_randomized_policy_is_matched_to_a_problem_by_name():
    mdp = battery()
    reordered = ql.from_function(
        lambda *pair: [each[:3] for each in mdp.outcomes(*pair)],
        start="low",
        actions=lambda state: mdp.available(state)[::-1],
        discount=0.9,
    )
    policy = ql.as_policy(mdp, MIXED)
    assert ql.evaluate(reordered, policy).value("low") == pytest.approx(
        ql.evaluate(mdp, MIXED).value("low")
    )


def test_its_draws_follow_its_probabilities_and_keep_to_a_mask():
    policy, rng = ql.as_policy(battery(), MIXED), np.random.default_rng(0)
    assert np.mean([policy(0, rng=rng) for _ in range(2000)]) == pytest.approx(0.75, abs=0.04)
    assert policy.probabilities(0, action_mask=[1, 0, 1]).tolist() == [1, 0, 0]
    with pytest.raises(ql.Error, match="state 'low' no action that is allowed"):
        policy(1, action_mask=[1, 1, 0])


@pytest.mark.parametrize(
    "table", [[[0.5, 0.4, 0], [0, 0, 1]], [[1.0, 0, 0]], [[2, -1, 0], [0, 0, 1]]]
)
def test_a_table_that_is_no_policy_is_refused(table):
    with pytest.raises(ql.Error, match="probabilit"):
        ql.RandomizedPolicy(battery().spaces, table)


def test_every_kind_gives_an_action_and_probabilities():
    run = ql.train(Steps, dqn(), steps=1500, discount=0.5, seed=0)
    for policy in (run.policy, run.network, ql.as_policy(Steps, np.tile([1e-9, 1 - 1e-9], (4, 1)))):
        assert (policy(0), policy(0, action_mask=[1, 0])) == (1, 0)
        assert policy.probabilities(0) == pytest.approx([0, 1], abs=1e-8)
        assert policy.probabilities(0, action_mask=[1, 0]).tolist() == [1, 0]


def test_as_policy_keeps_actions_as_actions_and_what_a_policy_was_made_for():
    best = ql.solve(battery())
    assert ql.as_policy(battery(), best.policy.to_dict()).to_dict() == best.policy.to_dict()
    assert ql.as_policy(battery(), best).discount == 0.9


def test_as_policy_keeps_the_values_that_choose_under_a_mask():
    best = ql.solve(battery())
    again = ql.as_policy(battery(), best)
    assert again(1, action_mask=[1, 1, 0]) == int(np.argmax(best.q[1, :2]))
    assert again.q_values(1).tolist() == best.q[1].tolist()


def test_on_a_log_a_policy_need_not_act_where_the_log_stops():
    rows = {"state": ["a", "a"], "action": ["x", "y"], "next_state": ["z", "z"], "reward": [1, 2]}
    log = ql.read_log(pl.DataFrame(rows))
    policy = ql.as_policy(log, {"a": {"x": 0.5, "y": 0.5}})
    assert (policy("a", action_mask=[0, 1]), policy.action("z")) == ("y", None)
    assert {policy.action("a", np.random.default_rng(seed)) for seed in range(20)} == {"x", "y"}
    assert ql.as_policy(log, {"a": "x"})("a") == "x"
    with pytest.raises(ql.Error, match="state 'z' no action"):
        policy("z")
