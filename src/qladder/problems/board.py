"""Snakes and ladders, with a choice of dice."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Literal

import numpy as np

from qladder.model.arrays import as_floats
from qladder.model.build import Draft, build
from qladder.model.layouts import Board
from qladder.model.mdp import MDP, Spaces
from qladder.model.names import Names
from qladder.runtime.errors import Error, check_count

GOAL = 100
# Milton Bradley's Chutes and Ladders, in the edition whose chute runs from 47 to 26.
CLASSIC = {1: 38, 4: 14, 9: 31, 21: 42, 28: 84, 36: 44, 51: 67, 71: 91, 80: 100}
CLASSIC |= {16: 6, 47: 26, 49: 11, 56: 53, 62: 19, 64: 60, 87: 24, 93: 73, 95: 75, 98: 78}

Die = int | Sequence[float] | Mapping[int, float]
Overshoot = Literal["bounce", "stay", "win"]


def snakes(
    jumps: Mapping[int, int] | Literal["classic"] | None = None,
    dice: Sequence[Die] = (3, 6),
    *,
    ladders: int = 0,
    snakes: int = 0,
    seed: int = 0,
    overshoot: Overshoot = "bounce",
    start: int = 1,
) -> MDP:
    """Snakes and ladders on squares 1 to 100. A throw pays -1, and the winning throw 100 instead.

    Each turn the player picks a die: actions are 0, 1, ... in the order of `dice`. After the move,
    at most one jump applies.

    Args:
        jumps: One-way jumps as `{from: to}`, or "classic". The default is a plain board.
        dice: For each die its number of sides, the probabilities of 1, 2, ..., or a mapping from
            its faces to their probabilities.
        ladders: How many ladders to draw at random, in place of `jumps`. No two jumps share an end.
        snakes: How many snakes to draw.
        seed: The seed of that draw.
        overshoot: Whether a throw past 100 bounces back, stays put or wins.
        start: The first square, whose own jump is not taken; or 0, off the board.
    """
    if isinstance(dice, Integral | str) or not len(dice):
        raise Error(f"dice is {dice!r}. Give one or more dice, such as (6,) or (3, 6).")
    if overshoot not in ("bounce", "stay", "win"):
        raise Error(f"overshoot is {overshoot!r}. Choose 'bounce', 'stay' or 'win'.")
    if check_count("start", start, 0) >= GOAL:
        raise Error(f"start is {start}. Choose a square from 0 to {GOAL - 1}.")
    faces = [_faces(die) for die in dice]
    squares = range(min(start, 1), GOAL + 1)
    if ladders or snakes:
        if jumps is not None:
            raise Error("Both jumps and a number of ladders or snakes were given. Give one.")
        counts = check_count("ladders", ladders, 0), check_count("snakes", snakes, 0)
        boards = _random_boards(*counts, seed)
    else:
        boards = iter([_checked_jumps(jumps)])
    for board in boards:
        throws = [
            (square, action, _landing(square, face, board, overshoot), chance)
            for square in squares[:-1]
            for action, die in enumerate(faces)
            for face, chance in die.items()
        ]
        if _can_win(throws, start):
            break
    else:
        raise Error(f"No throws lead from square {start} to {GOAL}. Change the jumps or the dice.")
    square, action, landing, chance = (np.array(column) for column in zip(*throws, strict=True))
    reward = np.where(landing == GOAL, 100.0, -1.0)
    draft = Draft.from_rows(square - squares[0], action, landing - squares[0], chance, reward)
    labels = tuple(
        f"1-{max(die)}" if die == _faces(max(die)) else f"loaded {min(die)}-{max(die)}"
        for die in faces
    )
    spaces = Spaces(Names("state", squares), Names("action", range(len(faces))), "snakes", labels)
    return build(
        draft, spaces, start=start, discount=1.0, layout=Board(tuple(sorted(board.items())))
    )


def _landing(square: int, face: int, jumps: Mapping[int, int], overshoot: Overshoot) -> int:
    """The square where a throw ends, after any jump."""
    reached = square + face
    if reached > GOAL:
        if overshoot == "stay":
            return square
        reached = GOAL if overshoot == "win" else 2 * GOAL - reached
    return jumps.get(reached, reached)


def _can_win(throws: list[tuple[int, int, int, float]], start: int) -> bool:
    reached = {start}
    while more := {to for square, _, to, _ in throws if square in reached} - reached:
        reached |= more
    return GOAL in reached


def _faces(die: Die) -> dict[int, float]:
    """A die's faces, with their probabilities."""
    if isinstance(die, Integral) and 1 <= int(die) < GOAL:
        return dict.fromkeys(range(1, int(die) + 1), 1 / int(die))
    if isinstance(die, Mapping | Sequence | np.ndarray):
        faces = dict(die if isinstance(die, Mapping) else enumerate(die, 1))
        chances = as_floats("A die's probabilities", list(faces.values()))
        valid = chances.ndim == 1 and (chances >= 0).all() and abs(chances.sum() - 1) <= 1e-8
        if valid and all(face in range(1, GOAL) for face in faces):
            return {int(face): float(p) for face, p in zip(faces, chances, strict=True) if p > 0}
    raise Error(
        f"The die {die!r} cannot be thrown. Give a number of sides from 1 to {GOAL - 1}, or "
        "probabilities that add up to 1, for faces in that range."
    )


def _checked_jumps(jumps: object) -> dict[int, int]:
    if jumps is None or (isinstance(jumps, str) and jumps == "classic"):
        return {} if jumps is None else CLASSIC
    if not isinstance(jumps, Mapping):
        raise Error(f"jumps is {jumps!r}. Give a mapping such as {{4: 14}}, or 'classic'.")
    for source, target in jumps.items():
        if source not in range(1, GOAL) or target not in range(1, GOAL + 1) or source == target:
            raise Error(
                f"The jump from {source!r} to {target!r} is not on the board. Go from a square in "
                f"1 to {GOAL - 1}, to another in 1 to {GOAL}."
            )
    return {int(source): int(target) for source, target in jumps.items()}


def _random_boards(ladders: int, snakes: int, seed: int) -> Iterator[dict[int, int]]:
    """Random boards, to try until one can be won. No jump touches the first square or the last."""
    inner = np.arange(2, GOAL)
    if 2 * (ladders + snakes) > len(inner):
        raise Error(f"{ladders + snakes} jumps cannot have ends of their own. Draw 49 at most.")
    rng = np.random.default_rng(check_count("seed", seed, 0))
    for _ in range(100):
        ends = np.sort(rng.choice(inner, (ladders + snakes, 2), replace=False)).tolist()
        yield dict(ends[:ladders]) | {high: low for low, high in ends[ladders:]}
