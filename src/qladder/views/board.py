"""Drawing the snakes and ladders board."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, Patch

from qladder.model.layouts import Board
from qladder.model.mdp import MDP
from qladder.views.style import COLOURS, SHADES, colour_bar, legend
from qladder.views.subject import Subject

# By whether a jump goes up: its name, colour, dashes and bend.
JUMPS: Any = {True: ("ladder", COLOURS[2], "-", 0.0), False: ("snake", COLOURS[1], "--", 0.2)}


def draw_board(ax: Axes, mdp: MDP, board: Board, subject: Subject) -> None:
    """Each square's die, with any that tie; or, if there is no policy, its value."""
    actions, squares = subject.actions, np.array(list(mdp.states))
    # Nobody throws from the foot of a jump, unless the game starts there or another leads there.
    feet = {source for source, _ in board.jumps} - {target for _, target in board.jumps}
    rests = subject.shown & (squares > 0) & (~np.isin(squares, list(feet)) | (mdp.start > 0))
    x, y = centre(squares)
    key: list[tuple[Any, object]] = []
    dice = {}
    if actions is not None:
        names = subject.action_names()
        tints = np.array(
            [to_rgba(COLOURS[(4 + i) % len(COLOURS)], 0.35) for i in range(len(names))]
        )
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
    words: dict[str, Any] = {"zorder": 4, "in_layout": False}
    for state in np.flatnonzero(squares):
        number = str(squares[state])
        ax.text(x[state] - 0.44, y[state] + 0.44, number, va="top", size=7, color="0.25", **words)
        if state in dice:
            die = dice[state].replace("loaded ", "*")
            ax.text(x[state] + 0.44, y[state] - 0.44, die, ha="right", va="bottom", size=8, **words)
    key += _jumps(ax, board)
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": 4, "frameon": False}
    legend(ax, key, columnspacing=1, **place)
    ax.set(xlim=(-0.5, 9.5), ylim=(-0.5, 9.5), xticks=[], yticks=[])


def _jumps(ax: Axes, board: Board) -> list[tuple[Any, object]]:
    """Draws them, and returns their entries for the legend."""
    key = {}
    for source, target in board.jumps:
        name, colour, dash, bend = JUMPS[target > source]
        ends = centre(source), centre(target)
        bend = bend or 0.12 * (ends[0][1] == ends[1][1])  # clear of its own row
        look: dict[str, Any] = {"color": colour, "linestyle": dash, "lw": 1.6}
        curve = f"arc3,rad={bend}"
        ax.add_artist(
            FancyArrowPatch(
                *ends, arrowstyle="-|>", connectionstyle=curve, mutation_scale=12, **look
            )
        )
        key[name] = Line2D([], [], **look)
    return [(key[name], name) for name in sorted(key)]


def centre(square: Any) -> tuple[Any, Any]:
    """The rows wind to and fro, from the bottom left."""
    row, along = divmod(square - 1, 10)
    return along + row % 2 * (9 - 2 * along), row
