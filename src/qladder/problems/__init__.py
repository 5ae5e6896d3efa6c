"""Built-in problems. Each function but `cartpole` returns a model."""

from collections.abc import Callable
from typing import Any

from qladder.problems.board import snakes as snakes
from qladder.problems.grids import cliff as cliff
from qladder.problems.grids import grid as grid
from qladder.problems.textbook import car_rental as car_rental
from qladder.problems.textbook import forest as forest
from qladder.problems.textbook import gambler as gambler
from qladder.problems.textbook import random_walk as random_walk
from qladder.problems.textbook import stock as stock
from qladder.problems.textbook import tiger as tiger


def cartpole() -> Any:
    """Balance a pole on a cart: Gymnasium's CartPole-v1, written in JAX so that DQN compiles it."""
    from qladder.problems.cart_pole import CartPole

    return CartPole()


# The problems that a name alone can ask for.
BUILT_IN: dict[str, Callable[..., Any]] = {
    make.__name__: make
    for make in (cliff, snakes, gambler, car_rental, random_walk, forest, stock, tiger, cartpole)
}
