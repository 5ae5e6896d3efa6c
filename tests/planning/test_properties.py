"""Every method and criterion against exact enumeration, on random models with ties and traps."""

import os
from functools import cache, partial

import numpy as np
import oracles
import pytest
from oracles import as_mdp, error, random_model

import qladder as ql

METHODS = [
    ql.Automatic(),
    ql.Automatic(lean=True),
    ql.ValueIteration(),
    ql.PolicyIteration(),
    ql.GeneralizedPolicyIteration(sweeps=4),
]
# Set QLADDER_SEEDS for a longer search.
SEEDS = range(int(os.environ.get("QLADDER_SEEDS", "120")))
each_method = pytest.mark.parametrize("method", METHODS, ids=repr)


def tolerance(seed):
    """Loose ones matter most: that is where a false bound shows."""
    return [None, 0.5, 1e-3, 1e-10][seed % 4]


def check(solution, truth, earned, tol):
    assert error(solution.values, truth) <= solution.error_bound
    assert error(solution.values, earned) <= solution.error_bound
    assert solution.error_bound <= (tol or 1e-5 * max(1, np.nan_to_num(abs(solution.values)).max()))


def chosen(solution):
    return {state: solution.action(state) for state in solution.mdp.states}


@cache
def discounted_case(seed):
    model, discount = random_model(seed), [0.0, 0.5, 0.9, 0.99, 0.95][seed % 5]
    worth = partial(oracles.discounted, discount=discount)
    return model, discount, worth, oracles.best(model, worth)


@cache
def total_case(seed):
    rewards = [(-2, -1, 0, 0), (-3, -3, -2, -1, 0, 0, 1), (-1, -2)][seed % 3]
    model = random_model(seed, rewards=rewards, ending=[0.1, 0.3][seed % 2])
    return model, oracles.best(model, oracles.total)


@cache
def average_case(seed):
    model = random_model(seed, rewards=range(-2, 4), ending=[0.0, 0.0, 0.1][seed % 3])
    return model, oracles.best(model, oracles.gain)


@each_method
def test_discounted(method):
    for seed in SEEDS:
        model, discount, worth, truth = discounted_case(seed)
        solution = ql.solve(as_mdp(model), method, discount=discount, tol=tolerance(seed))
        check(solution, truth, worth(model, chosen(solution)), tolerance(seed))


@each_method
def test_total(method):
    kinds = set()
    for seed in SEEDS:
        model, truth = total_case(seed)
        kinds.add("refused" if truth is None else "lost" if -np.inf in truth else "finite")
        if truth is None:
            with pytest.raises(ql.Error, match=r"State \d lies on a loop"):
                ql.solve(as_mdp(model), method, discount=1)
            continue
        solution = ql.solve(as_mdp(model), method, discount=1, tol=tolerance(seed))
        check(solution, truth, oracles.total(model, chosen(solution)), tolerance(seed))
    assert kinds == {"refused", "lost", "finite"}


@each_method
def test_average(method):
    uneven = 0
    for seed in SEEDS:
        model, truth = average_case(seed)
        uneven += len(set(truth)) > 1
        solution = ql.solve(as_mdp(model), method, average=True, tol=tolerance(seed))
        check(solution, truth, oracles.gain(model, chosen(solution)), tolerance(seed))
        assert error(solution.bias, oracles.bias(model, chosen(solution))) < 1e-9
    assert uneven > 5


def test_horizon():
    for seed in SEEDS:
        model, horizon, discount = random_model(seed), 1 + seed % 7, [1, 0.9][seed % 2]
        final = [state - 2 if offers else 0 for state, offers in model.items()]
        criterion = {"horizon": horizon, "discount": discount, "terminal_values": final}
        solution = ql.solve(as_mdp(model), METHODS[seed % len(METHODS)], **criterion)
        truth = oracles.finite_horizon(model, horizon, discount, final)
        earned = oracles.finite_horizon(model, horizon, discount, final, solution.action)
        check(solution, truth, earned, 1e-11)
        evaluation = ql.evaluate(solution.mdp, solution.policy, **criterion)
        check(evaluation, earned, earned, 1e-11)


@pytest.mark.parametrize(
    ("criterion", "worth"),
    [
        ({"discount": 0.9}, partial(oracles.discounted, discount=0.9)),
        ({"discount": 1}, oracles.total),
        ({"average": True}, oracles.gain),
    ],
)
def test_evaluating_stochastic_policies(criterion, worth):
    for seed in SEEDS:
        model, rng = random_model(seed), np.random.default_rng(seed)
        policy = {
            state: dict(
                zip(offers, rng.multinomial(4, [1 / len(offers)] * len(offers)) / 4, strict=True)
            )
            for state, offers in model.items()
            if offers
        }
        truth = worth(model, policy)
        if truth is None:
            with pytest.raises(ql.Error, match="lies on a loop"):
                ql.evaluate(as_mdp(model), policy, **criterion)
        else:
            check(ql.evaluate(as_mdp(model), policy, **criterion), truth, truth, None)


@pytest.mark.parametrize("criterion", [{"discount": 0.95}, {"discount": 1}, {"average": True}])
def test_units_and_sign_do_not_change_the_policy(criterion):
    for seed in SEEDS:
        model = random_model(seed, rewards=(-2, -1, 0))
        plain = ql.solve(as_mdp(model), **criterion)
        for scale in (1e-9, 1e9, -1.0):
            scaled = ql.solve(as_mdp(model, scale, minimize=scale < 0), **criterion)
            np.testing.assert_allclose(scaled.values / scale, plain.values, atol=1e-7)
            assert chosen(scaled) == chosen(plain)


def test_any_warm_start_gives_the_same_answer():
    for seed in SEEDS:
        method, rng = METHODS[seed % len(METHODS)], np.random.default_rng(seed)
        model, discount, _, truth = discounted_case(seed)
        cases = [(model, truth, {"discount": discount})]
        cases += [(*total_case(seed), {"discount": 1}), (*average_case(seed), {"average": True})]
        for model, truth, criterion in cases:
            if truth is not None:
                start = rng.normal(0, 30, len(model))
                solution = ql.solve(as_mdp(model), method, warm_start=start, **criterion)
                check(solution, truth, truth, None)
