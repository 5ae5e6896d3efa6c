"""Drawing grid worlds and the snakes board."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, Patch, Rectangle

from qladder.core.arrays import Floats, Ints
from qladder.core.layouts import MOVES, Board, Grid
from qladder.core.model import MDP
from qladder.views.style import COLOURS, literal

# Beyond this many cells, lines and letters would only blur the picture.
DETAILED_CELLS = 2500
DARK = {"#": "0.25", "C": "0.6"}


def draw_grid(ax: Axes, mdp: MDP, grid: Grid, values: Floats | None) -> None:
    symbols = np.array([list(row) for row in grid.rows])
    height, width = symbols.shape
    if values is not None:
        shade = np.full(symbols.size, np.nan)
        shade[list(mdp.states)] = np.where(mdp.terminal, np.nan, values)
        shade[symbols.ravel() == "C"] = np.nan
        pale = ListedColormap(colormaps["YlGnBu_r"](np.linspace(0.4, 1, 128)))
        image = ax.imshow(shade.reshape(symbols.shape), cmap=pale)
        ax.figure.colorbar(image, cax=ax.inset_axes((1.02, 0, 0.03, 1)), label="value")
    blocks = np.zeros((height, width, 4))
    for symbol, colour in DARK.items():
        blocks[symbols == symbol] = to_rgba(colour)
    ax.imshow(blocks)
    ax.set(xticks=[], yticks=[])
    if symbols.size <= DETAILED_CELLS:
        ax.vlines(np.arange(width) - 0.5, -0.5, height - 0.5, color="0.8", lw=0.5)
        ax.hlines(np.arange(height) - 0.5, -0.5, width - 0.5, color="0.8", lw=0.5)
        for row, column in np.argwhere(~np.isin(symbols, [".", "#"])):
            mark = literal(symbols[row, column])
            ax.text(column - 0.42, row - 0.42, mark, va="top", size=8, weight="bold")


def draw_arrows(ax: Axes, mdp: MDP, grid: Grid, actions: Ints) -> None:
    cells = np.array(list(mdp.states))
    shown = ~mdp.terminal & (np.array(grid.rows).view("U1")[cells] != "C")
    row, column = np.divmod(cells[shown], grid.width)
    down, right = np.array(list(MOVES.values()))[actions[shown]].T
    ax.quiver(column, row, right, down, pivot="mid", angles="xy", units="xy", scale=2.2, width=0.05)


def draw_path(ax: Axes, grid: Grid, cells: Sequence[int], colour: str) -> None:
    row, column = np.divmod(np.array(cells), grid.width)
    ax.plot(column, row, color=colour, lw=2.5, marker="o", ms=4)
    repeat = cells.index(cells[-1])
    if repeat < len(cells) - 1:
        ring: dict[str, Any] = {"marker": r"$\circlearrowleft$", "ms": 18, "color": "black"}
        ax.plot(column[repeat:-1].mean(), row[repeat:-1].mean(), **ring, mew=0.3)


def draw_board(ax: Axes, mdp: MDP, board: Board, actions: Ints) -> None:
    labels = mdp.spaces.action_labels or ()
    tints = [to_rgba(COLOURS[(4 + i) % len(COLOURS)], 0.35) for i in range(len(labels))]
    # Nobody throws from the foot of a jump, unless the game starts there or another leads there.
    feet = {source for source, _ in board.jumps} - {target for _, target in board.jumps}
    for position, square in enumerate(mdp.states):
        if square == 0:
            continue
        x, y = _centre(square)
        rests = not mdp.terminal[position] and (square not in feet or mdp.start[position] > 0)
        tint = tints[actions[position]] if rests else "white"
        ax.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=tint, edgecolor="0.7"))
        ax.text(x - 0.44, y + 0.44, str(square), va="top", size=7, color="0.25", zorder=4)
        if rests:
            die = labels[actions[position]].replace("loaded ", "*")
            ax.text(x + 0.44, y - 0.44, die, ha="right", va="bottom", size=8, zorder=4)
    kinds: Any = {True: ("ladder", COLOURS[2], "-", 0.0), False: ("snake", COLOURS[1], "--", 0.2)}
    for source, target in board.jumps:
        _, colour, dash, bend = kinds[target > source]
        bend = bend or 0.12 * (_centre(source)[1] == _centre(target)[1])  # clear of its own row
        look: dict[str, Any] = {"color": colour, "linestyle": dash, "lw": 1.6, "mutation_scale": 12}
        ends = _centre(source), _centre(target)
        ax.add_patch(
            FancyArrowPatch(*ends, arrowstyle="-|>", connectionstyle=f"arc3,rad={bend}", **look)
        )
    key: list[Any] = [
        Patch(color=t, label=f"die {name}") for t, name in zip(tints, labels, strict=True)
    ]
    for up in sorted({target > source for source, target in board.jumps}, reverse=True):
        name, colour, dash, _ = kinds[up]
        key.append(Line2D([], [], color=colour, linestyle=dash, label=name))
    ax.legend(handles=key, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=4, frameon=False)
    ax.set(xlim=(-0.5, 9.5), ylim=(-0.5, 9.5), xticks=[], yticks=[], aspect="equal")


def _centre(square: int) -> tuple[int, int]:
    """The rows wind to and fro, from the bottom left."""
    row, along = divmod(square - 1, 10)
    return 9 - along if row % 2 else along, row
