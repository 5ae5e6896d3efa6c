"""At discount 1, ties go to the policy that ends soonest."""

import os
from math import inf

import gymnasium as gym
import numpy as np
import oracles
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

import qladder as ql

SEEDS = int(os.environ.get("QLADDER_SEEDS", 100))
METHODS = [None, ql.ValueIteration(), ql.PolicyIteration(), ql.GeneralizedPolicyIteration()]


def steps_to_end(model, policy):
    timed = {
        state: {a: [(p, to, -1, ends) for p, to, _, ends in rows] for a, rows in offers.items()}
        for state, offers in model.items()
    }
    return [-value for value in oracles.total(timed, policy)]


def test_no_optimal_policy_ends_sooner():
    mattered = 0
    for seed in range(SEEDS):
        model = oracles.random_model(seed, rewards=(-1, 0, 0, 0, 0), size=4)
        for offers in model.values():  # one prize for every ending makes ties common
            for action, rows in offers.items():
                offers[action] = [(p, to, 1 if ends else r, ends) for p, to, r, ends in rows]
        truth = oracles.best(model, oracles.total)
        if truth is None or -inf in truth:
            continue
        optimal = [p for p in oracles.policies(model) if oracles.total(model, p) == truth]
        times = np.array([steps_to_end(model, policy) for policy in optimal], float)
        mattered += (times.min(axis=0) < times.max(axis=0)).any()
        mdp = oracles.as_mdp(model)
        best = ql.solve(mdp, METHODS[seed % 4], discount=1)
        for policy in (best.policy, ql.greedy(mdp, best.values, discount=1)):
            chosen = {state: policy.action(state) for state in model}
            own = oracles.total(model, chosen)
            assert own == truth, seed
            assert oracles.error([best.value(state) for state in model], own) <= best.error_bound
            assert np.array(steps_to_end(model, chosen), float) == pytest.approx(times.min(axis=0))
    assert mattered > SEEDS / 10


def routes(short_prize, end):
    rows = {
        "start": {"long": [(1, "a", 0)], "short": [(1, "c", 0)]},
        "a": {"on": [(1, "b", 0)]},
        "b": {"on": [(1, "end", 1, end)]},
        "c": {"on": [(1, "end", short_prize, end)]},
        "end": {"on": [(1, "end", 0)]},
    }
    return ql.from_function(lambda s, a: rows[s][a], "start", lambda s: list(rows[s]), discount=1)


@pytest.mark.parametrize("end", [True, False], ids=["ends", "stays for ever"])
@pytest.mark.parametrize("options", [{}, {"horizon": 9}])
def test_only_a_true_tie_goes_to_the_shorter_route(end, options):
    assert ql.solve(routes(1, end), **options).action("start") == "short"
    assert ql.solve(routes(0.999, end), **options).action("start") == "long"


def test_ties_between_costs_go_to_fewer_steps():
    rows = {0: {"walk": [(1, 1, 1)], "ride": [(1, 0, 2, True)]}, 1: {"walk": [(1, 0, 1, True)]}}
    mdp = ql.from_function(lambda s, a: rows[s][a], 0, lambda s: list(rows[s]), minimize=True)
    assert ql.solve(mdp, discount=1).action(0) == "ride"


def test_a_plan_does_not_wait_for_its_deadline():
    env = gym.make("FrozenLake-v1", is_slippery=False)
    assert ql.rollout(env, ql.solve(env, horizon=100), episodes=1).lengths[0] == 6


@pytest.mark.parametrize("seed", range(4))
def test_the_bound_holds_for_the_policy_where_ties_are_only_near(seed):
    mdp = ql.from_gymnasium(gym.make("FrozenLake-v1", desc=generate_random_map(20, 0.9, seed)))
    best = ql.solve(mdp, discount=1)
    own = ql.evaluate(mdp, best)
    assert np.abs(own.values - best.values).max() <= best.error_bound + own.error_bound
    assert best.error_bound <= 1e-6
