"""Small inputs that solvers are known to get wrong, and what a solution offers."""

import numpy as np
import pandas as pd
import pytest

import qladder as ql

METHODS = [None, ql.ValueIteration(), ql.PolicyIteration(), ql.GeneralizedPolicyIteration()]
each_method = pytest.mark.parametrize("method", METHODS, ids=repr)


def model(rows, **options):
    """From `{state: {action: [(probability, next state, reward), ...]}}`."""
    start = dict.fromkeys(rows, 1 / len(rows))
    return ql.from_function(lambda s, a: rows[s][a], start, lambda s: rows.get(s, ()), **options)


BATTERY = {
    "high": {"search": [(0.8, "high", 5), (0.2, "low", 5)], "wait": [(1, "high", 2)]},
    "low": {
        "search": [(0.4, "low", 5), (0.6, "high", -3)],
        "wait": [(1, "low", 2)],
        "recharge": [(1, "high", 0)],
    },
}


@each_method
def test_values_are_not_off_by_a_constant(method):
    moves = [[[0.5, 0.5], [0.8, 0.2]], [[0, 1], [0.1, 0.9]]]
    best = ql.solve(ql.from_arrays(moves, [[5, 10], [-1, 2]], 0), method, discount=0.99)
    assert best.values == pytest.approx([392.299107, 386.160714], abs=1e-6)


@each_method
@pytest.mark.parametrize(
    ("reward", "discount", "value"), [(1, 0.999, 1000), (0, 0.9, 0), (1, 0.9, 10)]
)
def test_flat_rewards(method, reward, discount, value):
    best = ql.solve(ql.from_arrays([[1]], [reward]), method, discount=discount)
    assert abs(best.start_value - value) <= best.error_bound <= 1e-7


def test_a_cap_that_is_reached_raises():
    with pytest.raises(ql.ConvergenceError, match="max_iterations=50"):
        ql.solve(
            ql.from_arrays(np.eye(2), [0, 1]),
            ql.ValueIteration(),
            discount=0.999,
            max_iterations=50,
        )


def test_a_tolerance_beyond_rounding_raises_and_offers_one_that_works():
    with pytest.raises(ql.ConvergenceError, match="Pass tol=") as refusal:
        ql.solve(model(BATTERY), discount=0.9, tol=1e-18)
    offered = float(str(refusal.value).split("tol=")[1].split()[0])
    assert ql.solve(model(BATTERY), discount=0.9, tol=offered).error_bound <= offered < 1e-11


@each_method
def test_unavailable_actions(method):
    best = ql.solve(model(BATTERY), method, discount=0.9)
    assert best.values == pytest.approx([42.372881, 38.135593], abs=1e-6)
    assert best.policy.to_dict() == {"high": "search", "low": "recharge"}
    assert np.isnan(best.q[0, 2])
    assert best.q_values("low")["wait"] == pytest.approx(2 + 0.9 * 38.135593)
    assert best.to_frame().row(1) == ("low", "recharge", pytest.approx(38.135593))
    assert best.q_frame().row(1) == ("high", "wait", pytest.approx(2 + 0.9 * 42.372881))


@each_method
@pytest.mark.parametrize(
    ("rows", "values"),
    [
        ({"A": {"go": [(1, "B", -1)]}, "B": {"loop": [(1, "B", 0)]}}, [-1, 0]),
        ({"A": {"stay": [(1, "A", -1)], "leave": [(1, "end", -5)]}}, [-5, 0]),
        ({"A": {"stay": [(1, "A", 0)], "leave": [(1, "end", -5)]}}, [0, 0]),
        (
            {
                "A": {"risk": [(0.9, "end", 9), (0.1, "pit", 9)], "safe": [(1, "end", 1)]},
                "pit": {"loop": [(1, "pit", -1)]},
            },
            [1, -np.inf, 0],
        ),
        # A fair bet, whose expected reward rounds to 6e-17.
        ({"A": {"bet": [(0.1, "A", 3), (0.9, "A", -1 / 3)], "leave": [(1, "end", 2)]}}, [2, 0]),
    ],
)
def test_totals(method, rows, values):
    assert ql.solve(model(rows), method, discount=1).values.tolist() == pytest.approx(values)


def test_a_small_residual_is_not_taken_for_a_bound():
    """From zero, the first backup moves the values by just 1e-9, and they are out by 1."""
    mdp = model({"A": {"stay": [(1, "A", -1e-9)], "leave": [(1, "end", -1)]}})
    assert ql.solve(mdp, discount=1, tol=1e-3).value("A") == pytest.approx(-1)
    with pytest.raises(ql.ConvergenceError):
        ql.solve(mdp, ql.ValueIteration(), discount=1, tol=1e-3, max_iterations=1000)


@pytest.mark.parametrize(("back", "fault"), [(0, "gains without end"), (-1, "not defined")])
def test_a_loop_with_no_finite_total_is_refused_and_named(back, fault):
    rows = {
        "door": {"in": [(1, "up", 5)]},
        "up": {"on": [(1, "down", 1)], "out": [(1, "end", 0)]},
        "down": {"on": [(1, "up", back)]},
    }
    with pytest.raises(ql.Error, match=f"State 'up' lies on a loop.*{fault}"):
        ql.solve(model(rows), discount=1)


@each_method
@pytest.mark.parametrize(
    "make", [lambda: ql.problems.gambler(zero_stake=True), lambda: "FrozenLake8x8-v1"]
)
def test_the_policy_does_not_idle_on_a_tie(method, make):
    best = ql.solve(make(), method, discount=1)
    earned = ql.evaluate(best.mdp, best.policy, discount=1)
    assert abs(earned.values - best.values).max() <= best.error_bound + earned.error_bound < 1e-8


@each_method
def test_all_tied_actions_are_found(method):
    assert ql.solve(ql.problems.gambler(zero_stake=True), method).best_actions(51) == [0, 1, 49]


@pytest.mark.parametrize("discount", [0.95, 1])
def test_policy_iteration_stops_among_many_equal_paths(discount):
    field = ql.problems.grid(["." * 30] * 29 + ["." * 29 + "G"], discount=discount)
    best = ql.solve(field, ql.PolicyIteration(), max_iterations=100)
    assert best.value(0) == pytest.approx(-sum(discount**step for step in range(58)))
    assert best.best_actions(0) == [1, 3]


@each_method
def test_a_periodic_chain_has_an_average(method):
    best = ql.solve(ql.from_arrays([[0, 1], [1, 0]], [1, 0]), method, average=True)
    assert best.values == pytest.approx([0.5, 0.5])
    assert best.bias == pytest.approx([0.25, -0.25])


@each_method
def test_the_average_also_chooses_well_in_states_that_it_leaves(method):
    rows = {
        "door": {
            "dear": [(1, "rich", -9)],
            "cheap": [(1, "rich", -1)],
            "bribed": [(1, "poor", 99)],
        },
        "rich": {"stay": [(1, "rich", 2)]},
        "poor": {"stay": [(1, "poor", 1)]},
    }
    best = ql.solve(model(rows), method, average=True)
    assert best.values == pytest.approx([2, 2, 1])
    assert best.best_actions("door") == ["cheap"]
    assert best.q_values("door") == pytest.approx({"dear": -11, "cheap": -3, "bribed": -np.inf})


@each_method
@pytest.mark.parametrize("penalty", [1e9, 1e15, 1e40])
@pytest.mark.parametrize("criterion", [{"discount": 0.9}, {"discount": 1}, {"horizon": 50}])
def test_one_huge_penalty_does_not_blur_the_other_choices(method, penalty, criterion):
    rows = {
        "A": {
            "slow": [(0.5, "A", -1), (0.5, "end", -1)],
            "fast": [(0.49, "A", -1), (0.51, "end", -1)],
        },
        "B": {"trap": [(1, "C", 0)], "dear": [(1, "A", -1.001)], "cheap": [(1, "A", -1)]},
        "C": {"pay": [(1, "end", -penalty)]},
    }
    best = ql.solve(model(rows), method, **criterion)
    assert [best.best_actions(state) for state in "AB"] == [["fast"], ["cheap"]]
    assert best.value("A") == pytest.approx(
        -1 / (1 - 0.49 * criterion.get("discount", 1)), abs=1e-4
    )
    assert abs(best.value("C") + penalty) <= best.error_bound


def test_a_horizon_gives_a_policy_that_depends_on_time():
    rows = {
        "seed": {"eat": [(1, "seed", 1)], "sow": [(1, "crop", 0)]},
        "crop": {"eat": [(1, "crop", 3)]},
    }
    best = ql.solve(model(rows), horizon=3)
    assert [best.action("seed", t) for t in range(3)] == ["sow", "sow", "eat"]
    assert [best.value("seed", t) for t in range(4)] == [6, 3, 1, 0]
    assert ql.solve(model(rows), horizon=1, terminal_values={"crop": 5}).action("seed") == "sow"
    assert ql.rollout(best.mdp, best.policy, episodes=50, seed=0).returns.min() == 6
    with pytest.raises(ql.Error, match="depends on time"):
        ql.evaluate(best.mdp, best.policy, discount=0.9)
    with pytest.raises(ql.Error, match="from 0 to 2"):
        best.action("seed", t=3)


@pytest.mark.parametrize("sweeps", [1, 3])
def test_the_history_is_the_textbook_recurrence(sweeps):
    mdp = ql.problems.stock(6, 2.0)
    best = ql.solve(mdp, ql.GeneralizedPolicyIteration(sweeps), discount=0.8, history=True)
    values = np.zeros(7)
    for sweep in range(9):
        if sweep % sweeps == 0:
            policy = ql.greedy(mdp, values, discount=0.8)
        by_hand = [
            sum(p * (r + 0.8 * values[to]) for p, to, r, _ in mdp.outcomes(s, policy.action(s)))
            for s in mdp.states
        ]
        values = ql.backup(mdp, values, policy, discount=0.8)
        assert values == pytest.approx(by_hand)
        assert best.history.values[sweep] == pytest.approx(by_hand)
        np.testing.assert_array_equal(best.history.policies[sweep], policy)
    assert len(best.history.values) == best.sweeps


@each_method
def test_the_history_ends_at_the_answer(method):
    best = ql.solve("forest", method, discount=0.99, history=True)
    assert best.history.values[-1] == pytest.approx(best.values)


def test_a_huge_penalty_under_the_average():
    def outcomes(queue, fast):
        cost, served = queue + 3 * fast + 1e10 * (queue == 100), 0.3 + 0.3 * fast
        return [
            (0.4, min(queue + 1, 100), cost),
            (served, max(queue - 1, 0), cost),
            (0.6 - served, queue, cost),
        ]

    best = ql.solve(ql.from_function(outcomes, 0, [0, 1], minimize=True), average=True)
    # Serving fast whenever there is work: a mean queue of 2, and busy two thirds of the time.
    assert abs(best.start_value - (2 + 3 * 2 / 3)) <= best.error_bound + 1e-7 < 1e-2


def test_a_series_is_read_by_its_index():
    policy = pd.Series({"low": "recharge", "high": "search"})
    assert ql.evaluate(model(BATTERY), policy, discount=0.9).value("high") == pytest.approx(
        42.372881
    )


def test_a_warm_start_saves_work():
    cold = ql.solve("forest", ql.ValueIteration(), discount=0.9)
    board = ql.solve("snakes", ql.ValueIteration())
    assert ql.solve("snakes", ql.ValueIteration(), warm_start=board).sweeps < board.sweeps / 5
    assert ql.solve("forest", warm_start=cold, discount=0.9).iterations == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "discount=0.95.*horizon=100.*average=True"),
        ({"discount": 1.2}, "from 0 to 1"),
        ({"discount": float("nan")}, "from 0 to 1"),
        ({"average": True, "discount": 0.9}, "one criterion"),
        ({"horizon": 0}, "whole number"),
        ({"horizon": 10**12}, "GiB"),
        ({"discount": 0.9, "tol": 0}, "above 0"),
        ({"discount": 0.9, "terminal_values": [0, 0]}, "Pass a horizon"),
        ({"discount": 0.9, "warm_start": [0, np.nan]}, "state 'low'"),
        ({"method": 0.9}, "by keyword"),
    ],
)
def test_a_bad_request_is_refused(options, message):
    with pytest.raises(ql.Error, match=message):
        ql.solve(model(BATTERY), **options)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"high": "wait"}, "state 'low' no action"),
        ({"high": "recharge", "low": "wait"}, "'high' the unavailable action 'recharge'"),
        ({"high": "wiat", "low": "wait"}, "Did you mean 'wait'"),
        ([0, 3], "state 'low' the action 3"),
        ([0, 0, 0], r"shape \(3,\)"),
        ([[0.5, 0.4, 0], [1, 0, 0]], "In state 'high'"),
        ([[0.5, 0, 0.5], [1, 0, 0]], "unavailable action 'recharge'"),
    ],
)
def test_a_bad_policy_is_refused(policy, message):
    with pytest.raises(ql.Error, match=message):
        ql.evaluate(model(BATTERY), policy, discount=0.9)


def test_a_policy_carries_over_by_name_not_by_position():
    policy = ql.solve(model(BATTERY), discount=0.9).policy
    reordered = model({state: dict(reversed(BATTERY[state].items())) for state in ("low", "high")})
    assert ql.evaluate(reordered, policy, discount=0.9).value("high") == pytest.approx(42.372881)
    with pytest.raises(ql.Error, match="other states"):
        ql.evaluate("forest", policy, discount=0.9)
