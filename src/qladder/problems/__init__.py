"""Built-in problems. Each function returns a model."""

from collections.abc import Callable

from qladder.core.model import MDP
from qladder.problems.board import snakes
from qladder.problems.grids import cliff, grid
from qladder.problems.textbook import car_rental, forest, gambler, random_walk, stock, tiger

# The problems that a name alone can ask for.
BUILT_IN: dict[str, Callable[..., MDP]] = {
    make.__name__: make
    for make in (cliff, snakes, gambler, car_rental, random_walk, forest, stock, tiger)
}

__all__ = [
    "BUILT_IN",
    "car_rental",
    "cliff",
    "forest",
    "gambler",
    "grid",
    "random_walk",
    "snakes",
    "stock",
    "tiger",
]
