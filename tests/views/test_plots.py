import io
from collections import namedtuple
from dataclasses import replace
from xml.etree import ElementTree

import gymnasium as gym
import matplotlib
import numpy as np
import odd_names
import pytest
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver
from PIL import Image
from scipy import stats

import qladder as ql

NAN = np.nan


@pytest.fixture(scope="module")
def study():
    return ql.compare("cliff", {"a": ql.Sarsa(epsilon=0.1)}, episodes=60, seeds=3)


def key(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def arrows(ax):
    """{(row, column): {(down, right), ...}}"""
    found = {}
    for quiver in (drawn for drawn in ax.collections if isinstance(drawn, Quiver)):
        for x, y, right, down in zip(quiver.X, quiver.Y, quiver.U, quiver.V, strict=True):
            found.setdefault((round(y), round(x)), set()).add((down, right))
    return found


def written(ax):
    """The texts as they are drawn. A warning, such as one of a missing letter, fails the test."""
    ax.figure.savefig(io.BytesIO(), format="png", dpi=20)
    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    return {node.text for node in ElementTree.fromstring(svg.getvalue()).findall(".//{*}text")}


def test_curves_are_moving_averages_with_bands_and_are_not_clipped(study):
    ax, returns = ql.plot.curves(study, smooth=10), study.returns["a"]
    mean, (curve, optimum) = returns.mean(axis=0), ax.lines
    assert curve.get_ydata()[[0, 3, 59]] == pytest.approx(
        [mean[0], mean[:4].mean(), mean[50:].mean()]
    )
    band = ax.collections[0].get_paths()[0].vertices
    expected = stats.ttest_1samp(returns[:, 50:].mean(axis=1), 0).confidence_interval()
    assert np.unique(band[band[:, 0] == 60, 1]) == pytest.approx(list(expected))
    assert ax.get_ylim()[0] < mean[0]
    assert optimum.get_ydata()[0] == pytest.approx(-13)
    assert ql.plot.curves(study, skip=0.5).lines[0].get_xdata()[0] == 30
    assert key(ql.plot.curves(replace(study, discount=0.9))) == ["a"]


def test_a_seed_that_stops_early_holds_its_level_and_one_that_fails_is_left_out(study):
    returns = np.array([[1, 3, NAN, NAN], [5, 5, 7, 9], [NAN] * 4])
    uneven = replace(study, returns={"a": returns}, failures={"a": ("", "", "it diverged")})
    ax = ql.plot.curves(uneven, smooth=1)
    np.testing.assert_equal(ax.lines[0].get_ydata(), [3, 4, NAN, NAN])
    np.testing.assert_equal(ax.lines[1].get_ydata(), [3, 4, 5, 6])
    assert key(ax)[:2] == ["a (1 of 3 failed)", "faint: some seeds had stopped"]
    lost = replace(study, returns={"a": NAN * returns}, failures={"a": ("it diverged",) * 3})
    with pytest.raises(ql.Error, match="Every run failed"):
        ql.plot.curves(lost)


def test_the_greedy_curve_follows_the_checkpoints():
    run = ql.train("snakes", ql.QLearning(), steps=20_000, seed=0, scores=4)
    ax = ql.plot.curves(run, measure="greedy")
    curve, optimum = ax.lines
    np.testing.assert_equal(curve.get_xydata().T, [run.scores.at, run.scores.value])
    assert optimum.get_ydata()[0] == pytest.approx(ql.solve("snakes").start_value)
    assert ax.get_xlabel() == "steps"
    assert ql.plot.curves(run).lines[0].get_xdata()[-1] == run.lengths.sum()


def test_seeds_shows_those_whose_policy_ends(study):
    greedy, endless = np.array([-15, -np.inf, -17]), np.array([False, True, False])
    ax = ql.plot.seeds(replace(study, greedy={"a": greedy}, never_ends={"a": endless}))
    dots, _, mean, _ = ax.lines
    assert (list(dots.get_xdata()), list(mean.get_xdata())) == ([-17, -15], [-16])
    assert ax.get_yticklabels()[0].get_text() == "a\n2 of 3 seeds"


def test_sensitivity_has_a_line_for_each_choice_of_the_other_settings():
    grid = ql.Grid(ql.Sarsa(), step_size=[1, 0.01, 0.1], epsilon=[0.1, 0.2])
    swept = ql.compare("cliff", {"s": grid}, episodes=20, seeds=3)
    ax = ql.plot.sensitivity(swept, "step_size", measure="training")
    runs = swept.to_frame().filter(epsilon=0.2)["step_size", "training_return"]
    means = runs.group_by("step_size").mean().sort("step_size")
    assert ax.lines[1].get_xydata() == pytest.approx(means.to_numpy())
    assert (key(ax)[:2], ax.get_xscale()) == (["s, epsilon=0.1", "s, epsilon=0.2"], "log")
    with pytest.raises(ql.Error, match="Choose from 'step_size', 'epsilon'"):
        ql.plot.sensitivity(swept, measure="training")


def test_sensitivity_of_solutions():
    solutions = {g: ql.solve("forest", discount=g) for g in (0.9, 0.5)}
    (line,) = ql.plot.sensitivity(solutions, "discount").lines
    assert line.get_xydata().tolist() == [[g, solutions[g].start_value] for g in (0.5, 0.9)]


@pytest.mark.parametrize("problem", ["cliff", "CliffWalking-v1"])
def test_a_path_follows_the_policy_and_marks_a_loop(problem):
    (line,) = ql.plot.path(ql.solve(problem, discount=1)).lines
    assert line.get_xydata().tolist() == [[0, 3], *([x, 2] for x in range(12)), [11, 3]]
    line, loop = ql.plot.path(problem, np.zeros(48, int)).lines
    assert loop.get_xydata().tolist() == [[0, 0]]


def test_a_map_shows_values_arrows_and_ties():
    world = ql.problems.grid("S.#\n..G")
    ax = ql.plot.policy(world, ql.solve(world))
    down, right = (1, 0), (0, 1)
    assert arrows(ax) == {(0, 0): {down, right}, (0, 1): {down}, (1, 0): {right}, (1, 1): {right}}
    shade = ax.images[0].get_array().filled(NAN)
    np.testing.assert_allclose(shade, [[-3, -2, NAN], [-2, -1, NAN]])


def test_a_frozen_lake_is_drawn_as_its_map():
    lake = gym.make("FrozenLake-v1", desc=["SFH", "HFG"], is_slippery=False)
    ax = ql.plot.policy(ql.solve(lake, discount=0.9))
    assert arrows(ax) == {(0, 0): {(0, 1)}, (0, 1): {(1, 0)}, (1, 1): {(0, 1)}}
    assert [text.get_text() for text in ax.texts] == ["S", "H", "H", "G"]


def test_the_board_shows_the_best_die_and_ties():
    texts = [text.get_text() for text in ql.plot.policy(ql.solve("snakes")).texts]
    assert [texts[i - 1] for i, text in enumerate(texts) if text == "1-3"] == ["97", "98", "99"]
    twins = ql.plot.policy(ql.solve(ql.problems.snakes(dice=(6, 6))))
    assert [text.get_text() for text in twins.texts].count("=1-6") == 99


def test_one_variable_is_drawn_against_the_actions_with_their_ties():
    best = ql.solve("gambler")
    taken, tied = (line.get_xydata().tolist() for line in ql.plot.policy(best).lines)
    assert taken == [[capital, best.action(capital)] for capital in range(1, 100)]
    assert sorted(stake for capital, stake in taken + tied if capital == 51) == [1, 49]
    (line,) = ql.plot.values(best).lines
    assert line.get_xydata()[49] == pytest.approx([50, 0.4])


def test_two_variables_make_a_map_and_where_cuts_a_slice():
    State = namedtuple("State", "stock price season")

    def outcomes(state, action):
        for after in np.ndindex(3, 4, 2):
            yield 1 / 24, State(*after), -abs(action - state.stock * state.price - state.season)

    best = ql.solve(ql.from_function(outcomes, start=State(0, 0, 0), actions=range(8)), horizon=1)
    ax = ql.plot.policy(best, where=lambda state: state.season == 1)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("stock", "price")
    np.testing.assert_equal(ax.collections[0].get_array().data, np.outer(range(4), range(3)) + 1)


def test_a_plan_is_drawn_at_any_step():
    plan = ql.solve("stock", horizon=12)
    table = np.array([[plan.action(level, t) for t in range(12)] for level in range(21)])
    np.testing.assert_equal(ql.plot.timetable(plan).collections[0].get_array().data, table)
    np.testing.assert_equal(ql.plot.policy(plan, t=10).lines[0].get_ydata(), table[:, 10])


def test_a_run_leaves_out_the_states_it_never_saw():
    run = ql.train("cliff", ql.QLearning(), steps=30, seed=0)
    seen = {divmod(state, 12) for state in np.flatnonzero(run.visits.sum(axis=1))}
    assert set(arrows(ql.plot.policy("cliff", run))) == seen


def test_large_models_are_thinned_but_keep_their_rare_actions():
    best = ql.solve(ql.problems.forest(200_000), discount=0.9)
    dots = ql.plot.policy(best).lines[0].get_xydata()
    waits = dots[dots[:, 1] == 0, 0]
    assert len(dots) < 1000
    assert (waits.min(), waits.max()) == (0, 199_999)
    world = ql.problems.grid(["." * 200] * 199 + ["." * 199 + "G"])
    assert 400 < len(arrows(ql.plot.policy(ql.solve(world)))) < 700


def test_value_iteration_converges_at_the_rate_of_the_discount():
    loop = ql.from_arrays([[[1.0]]], [1.0], action_axis=1)
    ax = ql.plot.convergence(loop, discount=0.5)
    assert ax.lines[0].get_ydata()[:4] == pytest.approx([1, 0.5, 0.25, 0.125])
    assert key(ax)[:3] == ["value iteration", "generalized policy iteration", "policy iteration"]


def test_the_animation_has_a_frame_for_each_sweep(tmp_path):
    ax = ql.plot.animation(ql.problems.grid("S..G"), tmp_path / "sweeps.gif")
    with Image.open(tmp_path / "sweeps.gif") as gif:
        assert gif.n_frames == 4
    assert ax.images[0].get_array().compressed().tolist() == [-3, -2, -1]


@pytest.mark.parametrize("draw", [ql.plot.policy, ql.plot.values, ql.plot.timetable])
def test_states_are_drawn_as_they_were_typed(draw):
    ax = Figure().add_subplot()
    assert draw(ql.solve(odd_names.model(), horizon=2), ax=ax) is ax
    assert set(odd_names.SHOWN) <= written(ax)


@pytest.mark.parametrize("draw", [ql.plot.curves, ql.plot.seeds])
def test_algorithms_are_drawn_as_they_were_typed(draw):
    ax = Figure().add_subplot()
    assert draw(odd_names.study(), measure="training", ax=ax) is ax
    assert set(odd_names.SHOWN) <= written(ax)


def test_solvers_and_settings_are_drawn_as_they_were_typed():
    best = ql.solve("cliff", ql.ValueIteration(), history=True)
    named = dict.fromkeys(odd_names.ODD, best)
    assert set(odd_names.SHOWN) <= written(ql.plot.convergence(named))
    assert {*odd_names.SHOWN, "$y$"} <= written(ql.plot.sensitivity(named, "$y$"))


def test_a_letter_comes_from_another_font_that_has_it():
    ax = ql.plot.sensitivity({1: ql.solve("cliff")}, "\N{SCRIPT SMALL G}")
    default, fallback = ax.xaxis.label.get_fontfamily()
    assert (default, "Last Resort" in fallback) == ("sans-serif", False)


@pytest.mark.parametrize(
    ("draw", "remedy"),
    [
        (lambda _: ql.plot.policy("cliff"), "Pass a solution"),
        (lambda _: ql.plot.policy("cliff", np.full((48, 4), 0.25)), "deterministic"),
        (lambda _: ql.plot.policy(ql.solve("cliff"), where=lambda _: False), "no state"),
        (lambda _: ql.plot.policy(ql.solve("cliff"), ax=Figure()), "one Matplotlib axes"),
        (lambda _: ql.plot.policy("CliffWalking-v1", ql.solve("cliff")), "mean something else"),
        (lambda _: ql.plot.values("snakes", ql.solve("cliff")), "other states"),
        (lambda _: ql.plot.path(ql.solve("snakes")), "plot.policy"),
        (lambda _: ql.plot.timetable(ql.solve("cliff")), "horizon"),
        (lambda _: ql.plot.convergence(ql.solve("cliff")), "history=True"),
        (lambda _: ql.plot.animation("cliff", "cliff.mp4"), ".gif"),
        (lambda study: ql.plot.curves(study, measure="gready"), "mean 'greedy'"),
        (lambda study: ql.plot.curves(study, measure="greedy"), "scores="),
        (lambda study: ql.plot.curves(study, only=["b"]), "Choose from 'a'"),
        (lambda study: ql.plot.sensitivity(study, measure="training"), "Grid"),
    ],
)
def test_refusals(draw, remedy, study):
    with pytest.raises(ql.Error, match=remedy):
        draw(study)


def test_two_actions_over_two_variables_get_two_colours():
    mdp = ql.from_function(
        lambda s, a: [(1, ((s[0] + 1) % 2, (s[1] + 1) % 3), a == s[0])], (0, 0), [0, 1]
    )
    ax = ql.plot.policy(ql.solve(mdp, discount=0.5))
    assert len({patch.get_facecolor() for patch in ax.get_legend().get_patches()}) == 2
