"""Built-in problems. Each function but `cartpole` returns a model."""

from collections.abc import Callable
from typing import Any

from qladder.problems.board import snakes
from qladder.problems.grids import cliff, grid
from qladder.problems.textbook import car_rental, forest, gambler, random_walk, stock, tiger


def cartpole() -> Any:
    """Balance a pole on a cart: Gymnasium's CartPole-v1, written in JAX so that DQN compiles it."""
    from qladder.problems.cart_pole import CartPole

    return CartPole()


# The problems that a name alone can ask for.
BUILT_IN: dict[str, Callable[..., Any]] = {
    make.__name__: make
    for make in (cliff, snakes, gambler, car_rental, random_walk, forest, stock, tiger, cartpole)
}

__all__ = [
    "BUILT_IN",
    "car_rental",
    "cartpole",
    "cliff",
    "forest",
    "gambler",
    "grid",
    "random_walk",
    "snakes",
    "stock",
    "tiger",
]
