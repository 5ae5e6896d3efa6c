"""Pictures of policies and values."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes

from qladder.model.arrays import Ints
from qladder.model.choices import chosen_pairs
from qladder.model.layouts import Board
from qladder.model.mdp import MDP
from qladder.model.policy import Policy
from qladder.problems.resolve import Problem
from qladder.results.run import Run
from qladder.results.solution import Evaluation, Solution
from qladder.runtime.errors import Error
from qladder.views.board import draw_board
from qladder.views.charts import PIXELS, draw_actions, draw_chart
from qladder.views.maps import draw_map, draw_path, legible_map, map_of
from qladder.views.scales import Scale, scale_of
from qladder.views.style import COLOURS, axes, lettered
from qladder.views.subject import Subject, acts, of_policy, of_values

# A problem, or a result that knows its own.
Drawable: TypeAlias = "Problem | Evaluation | Run | Policy"
Where = Callable[[Any], object] | None


def policy(
    problem: Drawable,
    policy: object = None,
    *,
    t: int = 0,
    where: Where = None,
    ax: Axes | None = None,
) -> Axes:
    """Each state's action: arrows on a grid, dice on a board, or else against the state's parts.

    Args:
        problem: It may be left out before a solution, a run or a `Policy`.
        policy: Any deterministic policy. A solution shows its ties too, and on a grid its values.
        t: Under a horizon, the steps already taken.
        where: A test of which states to draw, such as `lambda state: state[2] == 0`.
    """
    return draw(of_policy(problem, policy, t).only(where), ax)


def values(
    problem: Drawable,
    values: object = None,
    *,
    t: int = 0,
    where: Where = None,
    ax: Axes | None = None,
) -> Axes:
    """Each state's value: in colour on a grid, a board or two variables, or else as a height.

    Args:
        values: A solution, an evaluation, a tabular run, an array or a mapping.

    The other arguments are those of `policy`.
    """
    return draw(of_values(problem, values, t).only(where), ax)


def draw(subject: Subject, ax: Axes | None) -> Axes:
    """Draw a subject on its map or its board, or else as a chart."""
    if not subject.shown.any():
        raise Error("No state has an action, so there is nothing to draw. Check the policy.")
    ax, mdp = axes(ax, aspect_of(subject.mdp)), subject.mdp
    if world := legible_map(mdp):
        draw_map(ax, world, subject)
    elif mdp is not None and isinstance(mdp.layout, Board):
        draw_board(ax, mdp, mdp.layout, subject)
    else:
        draw_chart(ax, subject)
    return lettered(ax)


def aspect_of(mdp: MDP | None) -> float | None:
    """The height over the width of a figure that the model's map or board would fill."""
    if world := legible_map(mdp):
        height, width = world.symbols.shape
        return float(np.clip(0.12 + 0.8 * height / width, 0.3, 1.1))
    return 0.96 if mdp is not None and isinstance(mdp.layout, Board) else None


def timetable(plan: Solution | Policy, *, ax: Axes | None = None) -> Axes:
    """A plan for a horizon: the action in each state, at each step."""
    plan = plan.policy if isinstance(plan, Solution) else plan
    if not isinstance(plan, Policy) or plan.horizon is None:
        raise Error("A timetable needs a plan that depends on time. Pass solve(mdp, horizon=N).")
    spaces, acting = plan.spaces, np.flatnonzero(acts(plan.spaces, plan.table[0]))
    states = acting[:: 1 + len(acting) // PIXELS]
    # Counted back from the last step, near which a plan changes most.
    steps = np.arange(plan.horizon)[:: -(1 + plan.horizon // PIXELS)]
    y = scale_of("state", [spaces.states[s] for s in states.tolist()])
    x = Scale("steps taken", np.repeat(steps, len(states)).astype(float))
    actions, ax = plan.table[np.ix_(steps, states)].ravel(), axes(ax)
    draw_actions(ax, x, y._replace(at=np.tile(y.at, len(steps))), spaces.action_words, actions)
    return lettered(ax)


def path(
    problem: Drawable, policy: object = None, *, ax: Axes | None = None, colour: str = COLOURS[0]
) -> Axes:
    """The likeliest way that a policy takes across a grid. If it never ends, its loop is marked."""
    subject = of_policy(problem, policy)
    world = map_of(subject.mdp)
    if world is None or subject.mdp is None or subject.actions is None:
        raise Error("A path needs a grid world, given first. For other models, use plot.policy.")
    ax = axes(ax, aspect_of(subject.mdp))
    draw_map(ax, world, Subject(subject.spaces, subject.mdp, subject.shown))
    draw_path(ax, world, walk(subject.mdp, subject.actions), colour)
    return lettered(ax)


def walk(mdp: MDP, actions: Ints) -> list[int]:
    """The positions that the likeliest outcomes lead through, up to the end or the first repeat."""
    pairs, terminal = np.zeros(mdp.n_states, int), mdp.terminal
    pairs[~terminal] = chosen_pairs(mdp, actions)
    states, seen, ended = [int(np.argmax(mdp.start))], set(), False
    while not (ended or states[-1] in seen or terminal[states[-1]]):
        seen.add(states[-1])
        first, last = mdp.first_outcome[pairs[states[-1]] :][:2]
        outcome = first + np.argmax(mdp.probability[first:last])
        states.append(int(mdp.next_state[outcome]))
        ended = mdp.successor[outcome] == mdp.n_states
    return states
