"""The pictures that `qladder.plot` offers."""

from __future__ import annotations

from itertools import cycle
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from qladder.core.arrays import Floats, Ints
from qladder.core.errors import Error, check_count
from qladder.core.layouts import Board, Grid
from qladder.core.model import MDP
from qladder.core.policy import as_choices, chosen_pairs
from qladder.core.runs import Run
from qladder.core.study import Study, mean_and_margin
from qladder.problems.lookup import Problem, as_model
from qladder.views import maps
from qladder.views.style import COLOURS, literal


def curves(study: Study | Run, *, smooth: int | None = None, ax: Axes | None = None) -> Axes:
    """Training returns, with 95% intervals across seeds. Nothing is clipped.

    Args:
        smooth: The width of the moving average, in episodes. By default a fiftieth of the run.
    """
    if not isinstance(study, Study | Run):
        raise Error(f"curves takes a study or a run, not a {type(study).__name__}.")
    ax = _axes(ax)
    tables = (
        study.returns if isinstance(study, Study) else {study.algorithm.title: study.returns[None]}
    )
    # Under a budget of steps, only the episodes that every seed finished can be averaged fairly.
    tables = {name: table[:, ~np.isnan(table).any(axis=0)] for name, table in tables.items()}
    longest = max(table.shape[1] for table in tables.values())
    if longest == 0:
        raise Error("No episode finished, so there is no curve. Train for longer.")
    width = max(1, longest // 50) if smooth is None else check_count("smooth", smooth)
    handles, dashes = [], cycle(["-", "--", "-.", (0, (1, 1))])
    for (name, table), colour, dash in zip(tables.items(), cycle(COLOURS), dashes):
        shown = np.arange(0, table.shape[1], 1 + table.shape[1] // 2000)
        mean, margin = mean_and_margin(_moving_average(table, width, shown))
        handles += ax.plot(shown + 1, mean, color=colour, linestyle=dash, label=literal(name))
        ax.fill_between(shown + 1, mean - margin, mean + margin, color=colour, alpha=0.25, lw=0)
    if isinstance(study, Study) and study.optimum is not None and study.discount == 1:
        label = f"optimum, {study.optimum:.5g}"
        handles.append(ax.axhline(study.optimum, color="0.3", lw=0.8, label=label))
    ax.set_xlabel("episode" + (f" (moving average of {width:,})" if width > 1 else ""))
    ax.set_ylabel(f"{'cost' if study.minimize else 'return'} while training")
    ax.grid(color="0.92")
    ax.legend(handles, [str(handle.get_label()) for handle in handles])
    return ax


def policy(problem: Problem, policy: Any, *, ax: Axes | None = None) -> Axes:
    """Each state's action: as arrows on a grid, as dice on a board, or else against the state.

    Args:
        policy: A solution or a run, whose values are shown too; or any deterministic policy.
    """
    mdp = as_model(problem)
    actions, ax = _actions(mdp, policy), _axes(ax)
    if isinstance(mdp.layout, Grid):
        own = hasattr(policy, "policy") and policy.policy.spaces.states == mdp.states
        maps.draw_grid(ax, mdp, mdp.layout, policy.values if own else None)
        maps.draw_arrows(ax, mdp, mdp.layout, actions)
    elif isinstance(mdp.layout, Board):
        maps.draw_board(ax, mdp, mdp.layout, actions)
    else:
        acting = np.flatnonzero(~mdp.terminal)
        x = _scale(ax.xaxis, mdp.states)[acting]
        ax.plot(x, _scale(ax.yaxis, mdp.actions)[actions[acting]], "o", color=COLOURS[0], ms=4)
        ax.set(xlabel="state", ylabel="action")
        ax.grid(color="0.92")
    return ax


def path(
    problem: Problem, policy: Any, *, ax: Axes | None = None, colour: str = COLOURS[0]
) -> Axes:
    """The likeliest way that a policy takes across a grid. If it never ends, its loop is marked."""
    mdp = as_model(problem)
    if not isinstance(mdp.layout, Grid):
        raise Error("A path needs a grid world. For other models, use plot.policy.")
    ax = _axes(ax)
    maps.draw_grid(ax, mdp, mdp.layout, None)
    maps.draw_path(ax, mdp.layout, [mdp.states[s] for s in walk(mdp, policy)], colour)
    return ax


def walk(mdp: MDP, policy: Any) -> list[int]:
    """The positions that the likeliest outcomes lead through, up to the end or the first repeat."""
    pairs = np.zeros(mdp.n_states, int)
    pairs[~mdp.terminal] = chosen_pairs(mdp, _actions(mdp, policy))
    states, seen = [int(np.argmax(mdp.start))], set()
    while states[-1] not in seen and not mdp.terminal[states[-1]]:
        seen.add(states[-1])
        first, last = mdp.first_outcome[pairs[states[-1]] :][:2]
        states.append(int(mdp.next_state[first + np.argmax(mdp.probability[first:last])]))
    return states


def _actions(mdp: MDP, policy: Any) -> Ints:
    choices = as_choices(mdp.spaces, policy)
    if choices.dtype.kind == "f":
        raise Error("A picture shows one action for each state. Give a deterministic policy.")
    actions: Ints = np.atleast_2d(choices)[0]
    chosen_pairs(mdp, actions)
    return actions


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained").add_subplot()


def _scale(axis: Any, names: Any) -> Floats:
    """Where each name lies on an axis: a number at itself, and anything else in turn."""
    if all(isinstance(name, Real) for name in names):
        axis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        return np.array(list(names), float)
    ticks = range(0, len(names), 1 + len(names) // 13)
    slant = {"rotation": 30, "ha": "right"} if axis.axis_name == "x" else {}
    axis.set_ticks(ticks, [literal(names[i]) for i in ticks], **slant)
    return np.arange(len(names), dtype=float)


def _moving_average(table: Floats, width: int, at: Ints) -> Floats:
    """Over the episodes up to each of `at`, which at first are fewer than `width`."""
    sums = np.pad(np.cumsum(table, axis=1), ((0, 0), (1, 0)))
    since = np.maximum(0, at + 1 - width)
    return np.asarray((sums[:, at + 1] - sums[:, since]) / (at + 1 - since))
