"""The built-in problems, against published figures and independently derived ones."""

import numpy as np
import pytest

import qladder as ql
from qladder import problems

SQUARES = np.arange(1, 101)


def uniform(mdp):
    return np.full((mdp.n_states, mdp.n_actions), 1 / mdp.n_actions)


def test_the_cliff():
    cliff = problems.cliff()
    assert (cliff.states, cliff.actions) == (range(48), range(4))
    assert [cliff.outcomes(36, action) for action in range(4)] == [
        [(1, 24, -1, False)],
        [(1, 36, -1, False)],
        [(1, 36, -1, False)],
        [(1, 36, -100, False)],
    ]
    assert cliff.outcomes(35, 1) == [(1, 47, -1, True)]
    assert ql.solve(cliff).start_value == pytest.approx(-13)


def test_exploring_on_the_cliffs_best_path():
    best = ql.solve("cliff")
    tied = best.q >= best.values[:, None] - 1e-9
    policy = 0.025 + 0.9 * tied / np.maximum(1, tied.sum(axis=1, keepdims=True))
    assert ql.evaluate("cliff", policy).start_value == pytest.approx(-50.800047667)


def test_sutton_and_bartos_figures_3_2_and_3_5():
    portals = {"A": ("a", 10), "B": ("b", 5)}
    text = ".A.B.\n.....\n...b.\n.....\n.a..."
    world = problems.grid(text, step_reward=0, bump_reward=-1, portals=portals, discount=0.9)
    random = ql.evaluate(world, uniform(world)).values
    assert random[[0, 1, 3, 24]] == pytest.approx(
        [3.308996336, 8.789291863, 5.322367593, -1.975179048]
    )
    assert ql.solve(world).values[[0, 1, 24]] == pytest.approx(
        [21.977485287, 24.419428097, 11.679736759]
    )


def test_sutton_and_bartos_figure_4_1():
    world = problems.grid("G...\n....\n....\n...G")
    values = ql.evaluate(world, uniform(world)).values
    assert values[:8] == pytest.approx([0, -14, -20, -22, -14, -18, -20, -20])


def test_sutton_and_bartos_windy_grid():
    rows = ["." * 10] * 3 + ["S......G.."] + ["." * 10] * 3
    world = problems.grid(rows, wind=(0, 0, 0, 1, 1, 1, 2, 2, 1, 0))
    assert ql.solve(world).start_value == pytest.approx(-15)


def test_russell_and_norvigs_four_by_three_world():
    options = {"step_reward": -0.04, "rewards": {"+": 1, "-": -1}, "exits": "+-", "slip": 0.2}
    best = ql.solve(problems.grid("...+\n.#.-\nS...", **options))
    assert 5 not in best.mdp.states
    values = [best.value(cell) for cell in (0, 6, 8, 11)]
    assert values == pytest.approx([0.811558219, 0.660273973, 0.705308219, 0.387924911])


@pytest.mark.parametrize(
    ("text", "message"),
    [("S.\n.", "Row 2"), ("S.X", "symbol 'X'"), ("", "empty"), (".CG", "Mark one")],
)
def test_a_bad_map_is_refused(text, message):
    with pytest.raises(ql.Error, match=message):
        problems.grid(text)


@pytest.mark.parametrize(
    ("discount", "scores"),
    [
        (1, [49.666666667, 67.952380952, 70.523809524]),
        (0.8, [-4.998116136, -4.853739669, -4.808826747]),
    ],
)
def test_the_plain_board(discount, scores):
    policies = [0 * SQUARES, 0 * SQUARES + 1, 1 * (SQUARES < 97)]
    values = [ql.evaluate("snakes", policy, discount=discount).start_value for policy in policies]
    assert values == pytest.approx(scores)
    for method in (ql.PolicyIteration(), ql.ValueIteration(), ql.GeneralizedPolicyIteration()):
        best = ql.solve("snakes", method, discount=discount)
        assert best.start_value == pytest.approx(scores[-1])
        assert [square for square in range(1, 100) if best.action(square) == 0] == [97, 98, 99]


@pytest.mark.parametrize(
    ("options", "turns"),
    [
        ({"dice": [6], "overshoot": "stay", "start": 0}, 39.225122308),  # Althoen and others, 1993
        ({"dice": [6], "overshoot": "win", "start": 0}, 35.834938414),
        ({"dice": [6], "start": 0}, 43.324597442),
        ({"start": 0}, 27.822585651),
        ({}, 28.4055511),
    ],
)
def test_the_classic_board(options, turns):
    assert 101 - ql.solve(problems.snakes("classic", **options)).start_value == pytest.approx(turns)


def test_a_throw_bounces_and_then_takes_one_jump():
    board = problems.snakes({98: 50, 50: 3}, dice=[{1: 0.25, 3: 0.75}])
    assert board.outcomes(99, 0) == [(0.25, 100, 100, True), (0.75, 50, -1, False)]


def test_drawn_boards_repeat_and_share_no_ends():
    for seed in range(20):
        jumps = problems.snakes(ladders=12, snakes=8, seed=seed).layout.jumps
        assert jumps == problems.snakes(ladders=12, snakes=8, seed=seed).layout.jumps
        assert sum(to > source for source, to in jumps) == 12
        assert len(set(np.ravel(jumps)) - {1, 100}) == 40


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"jumps": {100: 1}}, "not on the board"),
        ({"jumps": {5: 101}}, "not on the board"),
        ({"jumps": dict.fromkeys(range(90, 96), 2)}, "No throws lead"),
        ({"dice": [0]}, "cannot be thrown"),
        ({"dice": [{0: 0.5, 1: 0.5}]}, "cannot be thrown"),
        ({"dice": [[0.5, 0.4]]}, "cannot be thrown"),
        ({"ladders": 50}, "49 at most"),
    ],
)
def test_a_bad_board_is_refused(options, message):
    with pytest.raises(ql.Error, match=message):
        problems.snakes(**options)


def test_the_gambler():
    assert ql.solve("gambler").values[[25, 50, 75]] == pytest.approx([0.16, 0.4, 0.64])


def test_the_random_walk():
    best = ql.solve("random_walk")
    assert [best.value(state) for state in "ABCDE"] == pytest.approx(np.arange(1, 6) / 6)


def test_the_forest():
    """The figures at 0.9 are those in pymdptoolbox's documentation."""
    assert ql.solve("forest", discount=0.9).values == pytest.approx([26.244, 29.484, 33.484])
    assert ql.solve("forest", discount=0.96).values == pytest.approx([74.6496, 78.1056, 82.1056])


def test_jacks_car_rental():
    best, states = ql.solve("car_rental"), [(0, 0), (20, 20), (20, 0), (0, 20), (15, 5)]
    values = [421.414063396, 636.989606804, 554.947706036, 567.768508796, 565.774885238]
    assert [best.value(state) for state in states] == pytest.approx(values, abs=1e-6)
    assert [best.action(state) for state in states] == [0, 0, 5, -4, 2]


def test_stock_for_one_period_is_the_newsvendor():
    from scipy.stats import poisson

    best = ql.solve(
        problems.stock(30, 8, price=5, unit_cost=1, order_cost=0, holding_cost=1), horizon=1
    )
    assert best.action(0) == poisson.ppf((5 - 1) / (5 + 1), 8)


def test_stock_orders_up_to_a_level_when_below_another():
    """Scarf's (s, S) form, which a fixed cost of ordering gives."""
    orders = np.asarray(ql.solve("stock", discount=0.95).policy)
    reorder = np.count_nonzero(orders)
    assert 0 < reorder < orders[0]
    assert orders.tolist() == [orders[0] - level if level < reorder else 0 for level in range(21)]
