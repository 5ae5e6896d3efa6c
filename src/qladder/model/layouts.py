"""Where a built-in problem's states lie, so that it can be drawn."""

from dataclasses import dataclass

# The row and column steps of a grid's actions 0 to 3.
MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}


@dataclass(frozen=True)
class GridMap:
    """A grid world's map. The cell in row r and column c is state `r * width + c`."""

    rows: tuple[str, ...]

    @property
    def width(self) -> int:
        return len(self.rows[0])


@dataclass(frozen=True)
class Board:
    """A snakes and ladders board, as (from, to) squares."""

    jumps: tuple[tuple[int, int], ...]
