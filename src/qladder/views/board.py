"""Drawing the snakes and ladders board."""

from functools import partial
from typing import TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, Patch

from qladder.model.arrays import Ints
from qladder.model.layouts import Board
from qladder.model.mdp import MDP
from qladder.views.style import COLOURS, SHADES, Entry, Look, colour_bar, legend
from qladder.views.subject import Subject

Squares = TypeVar("Squares", int, Ints)
LADDER, SNAKE = Look(color=COLOURS[2], linestyle="-"), Look(color=COLOURS[1], linestyle="--")


def draw_board(ax: Axes, mdp: MDP, board: Board, subject: Subject) -> None:
    """Draw each square's die, with any that tie; or, if there is no policy, its value."""
    actions, squares = subject.actions, np.array(list(mdp.states))
    # Nobody throws from the foot of a jump, unless the game starts there or another leads there.
    feet = {source for source, _ in board.jumps} - {target for _, target in board.jumps}
    rests = subject.shown & (squares > 0) & (~np.isin(squares, list(feet)) | (mdp.start > 0))
    x, y = centre(squares)
    key: list[Entry] = []
    dice = {}
    if actions is not None:
        names = subject.action_names()
        tints = to_rgba_array([COLOURS[(4 + i) % len(COLOURS)] for i in range(len(names))], 0.35)
        paint = np.zeros((10, 10, 4))
        paint[y[rests], x[rests]] = tints[actions[rests]]
        ax.imshow(paint, origin="lower")
        key += [(Patch(color=tint), f"die {name}") for tint, name in zip(tints, names, strict=True)]
        dice = {state: names[actions[state]] for state in np.flatnonzero(rests)}
        if tied := set(subject.ties(np.flatnonzero(rests))[0]):
            dice |= {state: f"={dice[state]}" for state in tied}
            key.append((Line2D([], [], ls="", marker="$=$", color="black"), "another ties"))
    elif subject.values is not None:
        shade = np.full((10, 10), np.nan)
        shade[y[rests], x[rests]] = subject.values[rests]
        low, high = subject.limits
        colour_bar(ax, ax.imshow(shade, SHADES, vmin=low, vmax=high, origin="lower"), subject.label)
    ax.vlines(np.arange(1, 10) - 0.5, -0.5, 9.5, color="0.7", lw=0.7)
    ax.hlines(np.arange(1, 10) - 0.5, -0.5, 9.5, color="0.7", lw=0.7)
    write = partial(ax.text, zorder=4, in_layout=False)
    for state in np.flatnonzero(squares):
        write(x[state] - 0.44, y[state] + 0.44, str(squares[state]), va="top", size=7, color="0.25")
        if state in dice:
            die = dice[state].replace("loaded ", "*")
            write(x[state] + 0.44, y[state] - 0.44, die, ha="right", va="bottom", size=8)
    key += _draw_jumps(ax, board)
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": 4, "frameon": False}
    legend(ax, key, columnspacing=1, **place)
    ax.set(xlim=(-0.5, 9.5), ylim=(-0.5, 9.5), xticks=[], yticks=[])


def _draw_jumps(ax: Axes, board: Board) -> list[Entry]:
    """Draw the snakes and ladders. Return their entries for the legend."""
    key = {}
    for source, target in board.jumps:
        name, look = ("ladder", LADDER) if target > source else ("snake", SNAKE)
        start, end = centre(source), centre(target)
        bend = 0.2 if name == "snake" else 0.12 * (start[1] == end[1])  # clear of its own row
        arrow = partial(FancyArrowPatch, arrowstyle="-|>", mutation_scale=12, lw=1.6)
        ax.add_artist(arrow(start, end, connectionstyle=f"arc3,rad={bend}", **look))
        key[name] = Line2D([], [], lw=1.6, **look)
    return [(key[name], name) for name in sorted(key)]


def centre(square: Squares) -> tuple[Squares, Squares]:
    """A square's column and row. The rows wind to and fro, from the bottom left."""
    row, along = divmod(square - 1, 10)
    return along + row % 2 * (9 - 2 * along), row
