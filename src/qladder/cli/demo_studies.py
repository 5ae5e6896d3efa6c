"""The demo's studies. Each prints its tables, and returns its chapter and its pictures by name."""

from __future__ import annotations

import textwrap
from collections import Counter
from functools import partial
from time import perf_counter

import numpy as np
from matplotlib.figure import Figure

import qladder as ql
from qladder import plot
from qladder.runtime.display import Table, say
from qladder.views.findings import tested
from qladder.views.page import Chapter, Picture, picture
from qladder.views.policies import aspect_of, walk
from qladder.views.reporting import installed, run_chapter, study_chapter
from qladder.views.solvers import TEXTBOOK
from qladder.views.style import COLOURS
from qladder.views.terminal import show, show_study

Demo = tuple[Chapter, dict[str, Picture]]


def cliff_study() -> Demo:
    title = "The cliff: SARSA against Q-learning"
    say(title, style="bold")
    say("Epsilon 0.1, step size 0.5, discount 1, 500 episodes, 1,000 seeds.\n")
    cliff = ql.problems.cliff()
    learners = {
        "SARSA": ql.Sarsa(step_size=0.5, epsilon=0.1),
        "Q-learning": ql.QLearning(step_size=0.5, epsilon=0.1),
    }
    study = ql.compare("cliff", learners, episodes=500, seeds=1000)
    show_study(study)
    lesson = "Q-learning finds the shortest path, and falls as it explores. SARSA keeps clear."
    say(f"\n{lesson}\n")
    best = partial(plot.policy, ql.solve(cliff))
    return study_chapter(study)._replace(title=title), {
        "cliff-curves": Picture(_curves(study), lesson),
        "cliff-paths": Picture(_paths(cliff, study), "Where the greedy policies go."),
        "cliff-values": picture("The exact answer, by planning.", best, aspect_of(cliff)),
    }


def _curves(study: ql.Study) -> Figure:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    figure.suptitle("The cliff: mean of 1,000 seeds, with 95% intervals")
    whole, close = figure.subplots(1, 2, width_ratios=(2, 3))
    plot.curves(study, ax=whole).set_title("Every episode", size=10)
    plot.curves(study, skip=0.1, ax=close).set_title("Close up, from episode 50", size=10)
    close.legend().remove()
    return figure


def _paths(cliff: ql.MDP, study: ql.Study) -> Figure:
    """Each learner's commonest greedy path, and its commonest loop if it has any."""
    panels = []
    for name, colour in zip(study.policies, COLOURS, strict=False):
        for loops in (False, True):
            policies = study.policies[name][study.never_ends[name] == loops]
            walks = [tuple(walk(cliff, policy)) for policy in policies]
            if walks:
                commonest, count = Counter(walks).most_common(1)[0]
                title = f"{name}: its commonest path, {len(commonest) - 1} steps ({count:,} seeds)"
                if loops:
                    title = f"{name}: {len(walks):,} seeds' greedy policies loop, like this one"
                panels.append((title, policies[walks.index(commonest)], colour))
    figure = Figure(figsize=(6, 2.3 * len(panels)), layout="constrained")
    for ax, (title, policy, colour) in zip(figure.subplots(len(panels)), panels, strict=True):
        plot.path(cliff, policy, ax=ax, colour=colour).set_title(title, size=10)
    return figure


def snakes_study() -> Demo:
    title = "Snakes and ladders: which die to throw"
    rules = "Exact scores from square 1. A throw pays -1, and the winning throw 100."
    say(title, style="bold")
    say(f"{rules}\n")
    boards = {"plain board": ql.problems.snakes(), "ten ladders": ql.problems.snakes(ladders=10)}
    fixed = {
        "always the small die": np.zeros(100, int),
        "always the large die": np.ones(100, int),
        "the large, except on 97 to 99": np.where(np.arange(1, 101) >= 97, 0, 1),
    }
    scores = {
        name: [ql.evaluate(board, policy).start_value for board in boards.values()]
        for name, policy in fixed.items()
    }
    rows = [[name, *(f"{score:.4f}" for score in row)] for name, row in scores.items()]
    tables = [Table(["policy", *boards], rows, 1, "Fixed policies"), _solvers(boards)]
    for table in tables:
        show(table)
    figure = Figure(figsize=(11, 6.1), layout="constrained")
    figure.suptitle("The best die on each square")
    plain, laddered = map(ql.solve, boards.values())
    for ax, name, best in zip(figure.subplots(1, 2), boards, (plain, laddered), strict=True):
        plot.policy(best, ax=ax).set_title(f"{name}: {best.start_value:.4f}", size=10)
    small, large, _ = (row[0] for row in scores.values())
    finding = (
        f"On the plain board, choosing the die scores {plain.start_value:.2f}, against {large:.2f} "
        f"for always throwing the large one and {small:.2f} for the small one."
    )
    settings = {
        "plain board": "ql.problems.snakes()",
        "ten ladders": "ql.problems.snakes(ladders=10, seed=0)",
        "solvers": ", ".join(map(repr, TEXTBOOK)),
        "versions": installed(),
    }
    errors = partial(plot.convergence, laddered.mdp)
    return Chapter(title, [finding, rules], tables, [], settings), {
        "snakes-boards": Picture(
            figure, "Nobody throws from a white square: the goal, or a ladder's foot."
        ),
        "snakes-solvers": picture("The three solvers, on the board with ladders.", errors),
    }


def _solvers(boards: dict[str, ql.MDP]) -> Table:
    rows = []
    for name, board in boards.items():
        for method in TEXTBOOK:
            ql.solve(board, method)  # so that the time leaves out loading
            began = perf_counter()
            best = ql.solve(board, method)
            took = f"{1000 * (perf_counter() - began):.1f}"
            rows.append(
                [name, best.method, f"{best.start_value:.4f}", best.iterations, best.sweeps, took]
            )
    footer = (
        "A round improves the policy, and then evaluates it: by a linear solve in policy "
        "iteration, which starts from a good guess, and by 5 sweeps in the generalized form."
    )
    return Table(["board", "solver", "score", "rounds", "sweeps", "ms"], rows, 2, "Solvers", footer)


def cartpole_study() -> Demo:
    title = "Cart-pole: learning to balance with DQN"
    say(title, style="bold")
    say("Trained on our compiled cart-pole, and judged on Gymnasium's own.\n")
    run = ql.train(ql.problems.cartpole(), ql.DQN(), steps=100_000, seed=0, evaluations=10)
    returns = ql.rollout("CartPole-v1", run.policy, episodes=20, seed=1).returns
    finding = (
        f"After {run.steps:,} steps of DQN, the greedy policy scored {tested(returns)}. "
        "That is on Gymnasium's CartPole-v1, where 500 is the most."
    )
    chapter = run_chapter(run)
    for table in chapter.tables:
        show(table)
    say(f"{textwrap.fill(finding, 80)}\n")
    settings = {**chapter.settings, "test": "CartPole-v1, 20 episodes, seed 1"}
    chapter = chapter._replace(
        title=title, finding=[finding, *chapter.finding[1:]], settings=settings
    )
    greedy = partial(plot.curves, run, measure="greedy")
    return chapter, {
        "cartpole-greedy": picture("How long the greedy policy keeps the pole up.", greedy),
        "cartpole-training": picture(
            "While training, it explores and falls.", partial(plot.curves, run)
        ),
    }


STUDIES = cliff_study, snakes_study, cartpole_study
