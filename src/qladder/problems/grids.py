"""Grid worlds from a text map, and the cliff."""

from collections.abc import Mapping, Sequence

import numpy as np

from qladder.model.build import Draft, build
from qladder.model.layouts import MOVES, GridMap
from qladder.model.mdp import MDP, Spaces
from qladder.model.names import Names
from qladder.runtime.errors import Error, check_number, listing

CLIFF = """
    ............
    ............
    ............
    SCCCCCCCCCCG
"""
# Each of up, down, left and right, and then the two moves at right angles to it.
SIDEWAYS = np.array([[0, 2, 3], [1, 2, 3], [2, 0, 1], [3, 0, 1]])


def cliff() -> MDP:
    """The cliff: 4 by 12 cells, from 36 to 47, at -1 a step. A fall pays -100 and returns to 36."""
    return grid(CLIFF)


def grid(
    text: str | Sequence[str],
    *,
    step_reward: float = -1.0,
    rewards: Mapping[str, float] | None = None,
    exits: str = "G",
    slip: float = 0.0,
    wind: Sequence[int] | None = None,
    fall_reward: float = -100.0,
    bump_reward: float | None = None,
    portals: Mapping[str, tuple[str, float]] | None = None,
    discount: float | None = 1.0,
) -> MDP:
    """A grid world. Actions 0 to 3 are up, down, left and right.

    The cell in row r and column c is state `r * width + c`. Walls are not states.

    Args:
        text: A line for each row: `.` is floor, `#` a wall, `S` a start, `C` a cliff, `G` a goal.
            Other symbols take their meaning from `rewards`, `exits` and `portals`.
        step_reward: What a move pays.
        rewards: What a move into a cell of each symbol pays besides.
        exits: The symbols of the cells that end the episode.
        slip: The chance of moving at right angles to the way chosen, half of it to each side.
        wind: For each column, how many cells a move from it is then blown up, or down if negative.
        fall_reward: What a move onto a cliff pays instead. It leads back to the start.
        bump_reward: What a move into a wall or the edge pays instead. It stays put.
        portals: `{symbol: (symbol, reward)}`. Any action in the first leads to the second.
    """
    rewards, portals = rewards or {}, portals or {}
    rows = _rows(text, {*".#SCG", *exits, *rewards, *portals, *(to for to, _ in portals.values())})
    symbol = np.array(rows).view("U1")
    height, width = len(rows), len(rows[0])
    if wind is not None and (len(wind) != width or any(gust % 1 for gust in wind)):
        raise Error(f"wind is {wind!r}. Give a whole number for each of the {width} columns.")
    starts = np.flatnonzero(symbol == "S")
    if "C" in symbol and len(starts) != 1:
        raise Error(f"A fall returns to the start, but the map has {len(starts)}. Mark one with S.")

    cell = np.arange(len(symbol))
    row, column = np.divmod(cell, width)
    moved = []  # for each action, the cell that it leads to from each
    for down, right in MOVES.values():
        to = (row + down).clip(0, height - 1) * width + (column + right).clip(0, width - 1)
        moved.append(np.where(symbol[to] == "#", cell, to))
    target = np.stack(moved, axis=1)
    reward = np.full(target.shape, check_number("step_reward", step_reward))
    if bump_reward is not None:
        reward[target == cell[:, None]] = bump_reward
    gust = np.zeros((len(cell), 1), int) if wind is None else np.array(wind, int)[column, None]
    for push in range(min(height, int(np.abs(gust).max()))):
        blown = np.where(gust > 0, moved[0][target], moved[1][target])
        target = np.where(np.abs(gust) > push, blown, target)
    for mark, bonus in rewards.items():
        reward[(symbol[target] == mark) & (target != cell[:, None])] += bonus
    falls = symbol[target] == "C"
    if falls.any():
        target[falls], reward[falls] = starts[0], fall_reward
    for mark, (other, payment) in portals.items():
        if np.count_nonzero(symbol == other) != 1:
            raise Error(
                f"The portal {mark!r} leads to {other!r}. Put that on the map exactly once."
            )
        target[symbol == mark], reward[symbol == mark] = np.argmax(symbol == other), payment

    free = symbol != "#"
    position, n = np.cumsum(free) - 1, np.count_nonzero(free)
    slip = check_number("slip", slip, 0, 1)
    draft = Draft(
        *np.divmod(np.arange(4 * n), 4),
        first_outcome=3 * np.arange(4 * n + 1),
        next_state=position[target[free]][:, SIDEWAYS].ravel(),
        probability=np.tile([1 - slip, slip / 2, slip / 2], 4 * n),
        reward=reward[free][:, SIDEWAYS].ravel(),
        per_outcome=True,
    )
    states = Names("state", range(n) if free.all() else cell[free])
    return build(
        draft,
        Spaces(states, Names("action", range(4)), "a qladder grid", tuple(MOVES)),
        start=set(starts.tolist()) or None,
        terminal=np.isin(symbol[free], list(exits)),
        discount=discount,
        layout=GridMap(rows),
    )


def _rows(text: str | Sequence[str], known: set[str]) -> tuple[str, ...]:
    """The map's rows, without spaces. They must be of one length, and of `known` symbols."""
    lines = text.splitlines() if isinstance(text, str) else text
    rows = tuple(row for line in lines if (row := "".join(line.split())))
    if not rows:
        raise Error("The map is empty. Give a line of symbols for each row, such as 'S..G'.")
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            raise Error(
                f"Row {number} of the map has {len(row)} cells, and the first has {len(rows[0])}. "
                "Make them equal, with # for walls."
            )
        if unknown := set(row) - known:
            raise Error(
                f"Row {number} of the map has the symbol {listing(sorted(unknown))}. Use . # S C "
                "or G, or give it a meaning in rewards, exits or portals."
            )
    return rows
