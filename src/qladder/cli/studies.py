"""The demo's studies. Each prints its tables, and returns its pictures by name."""

from __future__ import annotations

from collections import Counter
from time import perf_counter

import numpy as np
from matplotlib.figure import Figure

import qladder as ql
from qladder import plot
from qladder.views.figures import walk
from qladder.views.style import COLOURS
from qladder.views.terminal import say, show_study, show_table


def cliff_study() -> dict[str, Figure]:
    say("The cliff: SARSA against Q-learning", style="bold")
    say("Epsilon 0.1, step size 0.5, discount 1, 500 episodes, 1,000 seeds.\n")
    cliff = ql.problems.cliff()
    learners = {
        "SARSA": ql.Sarsa(step_size=0.5, epsilon=0.1),
        "Q-learning": ql.QLearning(step_size=0.5, epsilon=0.1),
    }
    study = ql.compare(cliff, learners, episodes=500, seeds=1000)
    show_study(study)
    say("Q-learning finds the shortest path, and falls as it explores. SARSA keeps clear.\n")
    return {"cliff-curves": _curves(study), "cliff-paths": _paths(cliff, study)}


def _curves(study: ql.Study) -> Figure:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    figure.suptitle("The cliff: mean of 1,000 seeds, with 95% intervals")
    whole, close = (plot.curves(study, ax=ax) for ax in figure.subplots(1, 2, width_ratios=(2, 3)))
    whole.set_title("Every episode", size=10)
    close.set_title("Close up, from episode 50", size=10)
    lowest = min(table[:, 40:50].mean() for table in study.returns.values())
    close.legend().remove()
    close.set(xlim=(50, 500), ylim=(1.1 * lowest, 0))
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


def snakes_study() -> dict[str, Figure]:
    say("Snakes and ladders: which die to throw", style="bold")
    say("Exact scores from square 1. A throw pays -1, and the winning throw 100.\n")
    boards = {"plain board": ql.problems.snakes(), "ten ladders": ql.problems.snakes(ladders=10)}
    squares = np.arange(1, 101)
    fixed = {
        "always the small die": np.zeros(100, int),
        "always the large die": np.ones(100, int),
        "the large, except on 97 to 99": np.where(squares >= 97, 0, 1),
    }
    show_table(
        ["policy", *boards],
        (
            [name, *(f"{ql.evaluate(board, policy).start_value:.4f}" for board in boards.values())]
            for name, policy in fixed.items()
        ),
    )
    say()
    rows = []
    figure = Figure(figsize=(11, 6.1), layout="constrained")
    figure.suptitle("The best die on each square")
    for ax, (name, board) in zip(figure.subplots(1, 2), boards.items(), strict=True):
        for method in (ql.PolicyIteration(), ql.ValueIteration(), ql.GeneralizedPolicyIteration(5)):
            ql.solve(board, method)  # so that the time leaves out loading
            began = perf_counter()
            best = ql.solve(board, method)
            took = f"{1000 * (perf_counter() - began):.2f} ms"
            rows.append(
                [name, best.method, f"{best.start_value:.4f}", best.iterations, best.sweeps, took]
            )
        plot.policy(board, best, ax=ax).set_title(f"{name}: {best.start_value:.4f}", size=10)
    show_table(["board", "solver", "score", "rounds", "sweeps", "time"], rows, left=2)
    say("A round improves the policy, and then evaluates it: by a linear solve in policy")
    say("iteration, which starts from a good guess, and by 5 sweeps in the generalized form.\n")
    return {"snakes-boards": figure}
