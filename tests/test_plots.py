import numpy as np
import pytest

import qladder as ql


def test_curves_are_moving_averages_and_are_not_clipped():
    study = ql.compare("cliff", {"_$x^$": ql.Sarsa(epsilon=0.1)}, episodes=60, seeds=5)
    ax, mean = ql.plot.curves(study, smooth=10), study.returns["_$x^$"].mean(axis=0)
    drawn = ax.lines[0].get_ydata()
    assert drawn[[0, 3, 59]] == pytest.approx([mean[0], mean[:4].mean(), mean[50:].mean()])
    assert ax.get_ylim()[0] < mean[0]
    assert ax.get_legend().get_texts()[0].get_text() == r"_\$x^\$"
    ax.figure.canvas.draw()


def test_a_path_follows_the_policy_and_marks_a_loop():
    cliff = ql.problems.cliff()
    (line,) = ql.plot.path(cliff, ql.solve(cliff)).lines
    assert line.get_xydata().tolist() == [[0, 3], *([x, 2] for x in range(12)), [11, 3]]
    line, loop = ql.plot.path(cliff, np.zeros(48, int)).lines
    assert loop.get_xydata().tolist() == [[0, 0]]


def test_arrows_point_the_way():
    world = ql.problems.grid("S#\n.G")
    arrows = ql.plot.policy(world, ql.solve(world)).collections[-1]
    assert (arrows.U.tolist(), arrows.V.tolist()) == ([0, 1], [1, 0])


def test_the_board_shows_the_best_die():
    board = ql.problems.snakes()
    texts = [text.get_text() for text in ql.plot.policy(board, ql.solve(board)).texts]
    assert [texts[i - 1] for i, text in enumerate(texts) if text == "1-3"] == ["97", "98", "99"]


def test_any_other_policy_is_drawn_against_its_states():
    best = ql.solve("stock", discount=0.9)
    (dots,) = ql.plot.policy(best.mdp, best).lines
    assert dots.get_xydata().tolist() == [[level, best.action(level)] for level in range(21)]
