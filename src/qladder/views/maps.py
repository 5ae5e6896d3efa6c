"""Drawing grid worlds: ours, and Gymnasium's FrozenLake and CliffWalking."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from numpy.typing import NDArray

from qladder.model.arrays import Bools, Ints, row_lengths, row_of_each
from qladder.model.layouts import MOVES, GridMap
from qladder.model.mdp import MDP
from qladder.views.style import SHADES, colour_bar, literal
from qladder.views.subject import DETAILED, Subject

DARK = {"#": "0.25", "C": "0.6", "H": "0.6"}
# Along the longer side of a large map, there is room for about this many arrows.
MOST_ARROWS = 24
# Up to this many cells along a side, each has room for a letter beside its arrows.
ROOMY = 20


class Map(NamedTuple):
    """A grid world's symbol for each cell, the cell of each state, and each action's move."""

    symbols: NDArray[np.str_]
    cells: Ints
    moves: Sequence[str]
    idle: str = "C"  # the symbols of cells where nobody ever stands to act

    def places(self, states: int | Sequence[int] | Ints | Bools) -> tuple[Ints, Ints]:
        """The rows and columns of the states at some positions."""
        return np.divmod(self.cells[states], self.symbols.shape[1])


def map_of(mdp: MDP | None) -> Map | None:
    """The model's map, if it is a grid world."""
    if mdp is None:
        return None
    if isinstance(mdp.layout, GridMap):
        symbols = np.array(mdp.layout.rows).view("U1").reshape(-1, mdp.layout.width)
        return Map(symbols, np.flatnonzero(symbols != "#"), list(MOVES))
    # Gymnasium's tables do not carry their maps, but their moves give them away.
    n, family = mdp.n_states, mdp.spaces.family
    if family not in ("FrozenLakeEnv", "CliffWalkingEnv") or mdp.n_actions != 4:
        return None
    symbols = np.where(mdp.start > 0, "S", ".")
    if family == "CliffWalkingEnv":
        if n != 48:
            return None
        symbols[37:47], symbols[47] = "C", "G"
        return Map(symbols.reshape(4, 12), np.arange(n), ["up", "right", "down", "left"], "CG")
    origin = np.repeat(row_of_each(mdp.first_pair), row_lengths(mdp.first_outcome))
    jumps = mdp.next_state.astype(int) - origin
    width = int(np.abs(jumps).max())
    if width < 2 or n % width:
        return None
    ending = (mdp.successor == n) & (jumps != 0)
    symbols[mdp.final_state] = "H"
    symbols[mdp.next_state[ending & (mdp.signed(mdp.outcome_rewards()) > 0)]] = "G"
    return Map(symbols.reshape(-1, width), np.arange(n), ["left", "down", "right", "up"], "HG")


def legible_map(mdp: MDP | None) -> Map | None:
    """The model's map, unless that is too long and thin for its cells to be seen."""
    world = map_of(mdp)
    return world if world and max(world.symbols.shape) <= 40 * min(world.symbols.shape) else None


def draw_map(ax: Axes, world: Map, subject: Subject) -> None:
    """Draw the values in colour, and an arrow for each action that is taken or ties."""
    symbols = world.symbols
    height, width = symbols.shape
    shown = subject.shown & ~np.isin(symbols.ravel()[world.cells], list(world.idle))
    if subject.values is not None:
        shade = np.full(symbols.shape, np.nan)
        shade[world.places(shown)] = subject.values[shown]
        low, high = subject.limits
        colour_bar(ax, ax.imshow(shade, SHADES, vmin=low, vmax=high), subject.label)
    blocks = np.zeros((height, width, 4), np.uint8)
    for symbol, colour in DARK.items():
        if symbol in "#" + world.idle:
            blocks[symbols == symbol] = 255 * np.array(to_rgba(colour))
    if blocks.any() or subject.values is None:
        ax.imshow(blocks)
    ax.set(xticks=[], yticks=[])
    if symbols.size <= DETAILED:
        ax.vlines(np.arange(width) - 0.5, -0.5, height - 0.5, color="0.8", lw=0.5)
        ax.hlines(np.arange(height) - 0.5, -0.5, width - 0.5, color="0.8", lw=0.5)
    _draw_symbols(ax, symbols)
    actions = subject.actions
    notes = [] if actions is None else _draw_arrows(ax, world, subject, actions, shown)
    if subject.values is not None and np.isinf(subject.values[shown]).any():
        notes.append(f"a white cell has no finite {subject.label}")
    ax.set_xlabel("\n".join(notes), size="small", color="0.3")


def _draw_symbols(ax: Axes, symbols: NDArray[np.str_]) -> None:
    roomy = max(symbols.shape) <= ROOMY
    marks = np.argwhere(~np.isin(symbols, [".", "#"] if roomy else [".", *DARK]))
    if roomy:
        write = partial(ax.text, va="top", size=7 if max(symbols.shape) > 8 else 9)
    else:
        circle = {"boxstyle": "circle,pad=0.15", "facecolor": "white", "lw": 0.5}
        write = partial(ax.text, va="center", ha="center", size=7, zorder=5, bbox=circle)
    for row, column in marks if roomy or len(marks) <= 50 else ():
        x, y = column - 0.44 * roomy, row - 0.44 * roomy
        write(x, y, literal(symbols[row, column]), weight="bold")


def _draw_arrows(ax: Axes, world: Map, subject: Subject, actions: Ints, shown: Bools) -> list[str]:
    """Draw an arrow for each action taken or tied. Return the notes that explain them."""
    states, side, notes = np.flatnonzero(shown), max(world.symbols.shape), []
    every = 1 if side**2 <= DETAILED else math.ceil(side / MOST_ARROWS)
    if every > 1:
        middle = np.minimum(every, world.symbols.shape) // 2
        row, column = world.places(states)
        states = states[(row % every == middle[0]) & (column % every == middle[1])]
        notes.append(f"arrows for one cell in each {every} by {every}")
    tied, others = subject.ties(states)
    small = side > ROOMY  # too small to be hollow
    if len(tied):
        notes.append("joined arrows tie" if small else "a white arrow is as good as the black one")
    steps = np.array([MOVES[move] for move in world.moves])
    arrows = partial(ax.quiver, angles="xy", units="xy", rasterized=len(states) > 900)
    arrows = partial(arrows, headwidth=3.6, headlength=3.4, headaxislength=3.1, width=0.06 * every)
    for at, action, hollow in ((tied, others, not small), (states, actions[states], False)):
        if len(at):
            (row, column), (down, right) = world.places(at), steps[action].T
            # A lone arrow lies across its cell's centre, and those that tie fan out from it.
            back = 0.23 * every * ~np.isin(at, tied)
            draw = partial(arrows, color="white", edgecolor="black", lw=0.4) if hollow else arrows
            draw(column - back * right, row - back * down, right, down, scale=1 / (0.46 * every))
    return notes


def draw_path(ax: Axes, world: Map, states: list[int], colour: str) -> None:
    """Draw a line through the states, and mark the loop if the last is a repeat."""
    row, column = world.places(states)
    ax.plot(column, row, color=colour, lw=2.5, marker="o" if len(states) < 100 else "", ms=4)
    repeat = states.index(states[-1])
    if repeat < len(states) - 1:
        x, y = column[repeat:-1].mean(), row[repeat:-1].mean()
        ax.plot(x, y, marker=r"$\circlearrowleft$", ms=18, color="black", mew=0.3)
