"""Small models from the textbooks."""

from __future__ import annotations

import math
from string import ascii_uppercase
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from qladder.model.arrays import Floats, Ints
from qladder.model.build import Draft, build
from qladder.model.mdp import MDP, Spaces
from qladder.model.names import Names
from qladder.runtime.errors import check_count, check_number
from qladder.runtime.memory import check_size

if TYPE_CHECKING:
    from qladder.model.beliefs import BeliefMDP


def gambler(win_chance: float = 0.4, goal: int = 100, *, zero_stake: bool = False) -> MDP:
    """Stake on coin tosses until ruined or at the goal, which pays 1. States are the capital."""
    win_chance, goal = check_number("win_chance", win_chance, 0, 1), check_count("goal", goal, 2)
    _check_outcomes(goal * goal // 2)
    stakes = range(0 if zero_stake else 1, goal // 2 + 1)
    capital = np.arange(goal + 1)[:, None]
    capital, action = np.nonzero(np.array(stakes) <= np.minimum(capital, goal - capital))
    after = capital[:, None] + (action[:, None] + stakes[0]) * np.array([1, -1])
    draft = _draft(capital, action, after, np.array([win_chance, 1 - win_chance]), after == goal)
    spaces = Spaces(Names("state", range(goal + 1)), Names("action", stakes))
    return build(draft, spaces, terminal=[0, goal], discount=1.0)


def random_walk(size: int = 5, *, left_reward: float = 0.0) -> MDP:
    """A fair walk from the middle of `size` states, with one action. Leaving on the right pays 1.

    The states are "left", then A, B, ... (1, 2, ... if there are over 26), then "right".
    """
    size = check_count("size", size)
    _check_outcomes(2 * size)
    inner = ascii_uppercase[:size] if size <= 26 else range(1, size + 1)
    state = np.arange(1, size + 1)
    after = state[:, None] + np.array([-1, 1])
    reward = (after > size) + check_number("left_reward", left_reward) * (after == 0)
    draft = _draft(state, 0 * state, after, np.array([0.5, 0.5]), reward)
    spaces = Spaces(Names("state", ["left", *inner, "right"]), Names("action", range(1)))
    return build(draft, spaces, start=inner[size // 2], discount=1.0)


def forest(
    size: int = 3, *, fire: float = 0.1, wait_reward: float = 4.0, cut_reward: float = 2.0
) -> MDP:
    """Wait and risk a fire, or cut. States are ages from 0, and both a fire and a cut reset them.

    A cut pays 1, but 0 at age 0. At the oldest age, waiting and cutting pay the rewards given.
    """
    size, fire = check_count("size", size, 2), check_number("fire", fire, 0, 1)
    _check_outcomes(4 * size)
    age, cut = np.divmod(np.arange(2 * size), 2)
    after = np.stack([0 * age, np.minimum(age + 1, size - 1)], axis=1)
    chances = np.where(cut[:, None], [1.0, 0.0], [fire, 1 - fire])
    reward = np.where(age == size - 1, np.where(cut, cut_reward, wait_reward), cut * (age > 0))
    spaces = Spaces(Names("state", range(size)), Names("action", ["wait", "cut"]))
    return build(_draft(age, cut, after, chances, reward[:, None]), spaces, start=0)


def stock(
    capacity: int = 20,
    demand: float = 5.0,
    *,
    price: float = 4.0,
    unit_cost: float = 2.0,
    order_cost: float = 8.0,
    holding_cost: float = 0.25,
) -> MDP:
    """Order stock against Poisson demand. States are the stock, and actions the order's size.

    An order arrives at once and must fit. Demand that cannot be met is lost. Each order costs
    `order_cost` besides its units, and each unit left over costs `holding_cost`.
    """
    capacity, demand = check_count("capacity", capacity), check_number("demand", demand, 0)
    _check_outcomes(capacity**3 // 2)
    levels = np.arange(capacity + 1)
    left = _left_after_demand(capacity, demand)
    level, order = np.nonzero(levels[:, None] + levels <= capacity)
    sold = (level + order)[:, None] - levels
    ordering = unit_cost * order + order_cost * (order > 0)
    reward = price * sold - holding_cost * levels - ordering[:, None]
    spaces = Spaces(Names("state", range(capacity + 1)), Names("action", range(capacity + 1)))
    return build(_draft(level, order, levels, left[level + order], reward), spaces, start=0)


def car_rental(
    capacity: int = 20,
    max_move: int = 5,
    *,
    requests: tuple[float, float] = (3, 4),
    returns: tuple[float, float] = (3, 2),
    price: float = 10.0,
    move_cost: float = 2.0,
) -> MDP:
    """Jack's car rental, at discount 0.9. States are the cars at each of two sites.

    An action moves cars from the first site to the second overnight, or back if negative. Requests
    and then returns are Poisson, with no tail cut off. Cars past the capacity are lost.
    """
    n, most = check_count("capacity", capacity) + 1, check_count("max_move", max_move, 0)
    _check_outcomes(n**4 * (2 * most + 1))
    cars = np.arange(n)
    days, rentals = [], []
    for asked, returned in zip(requests, returns, strict=True):
        left = _left_after_demand(n - 1, check_number("requests", asked, 0))
        # Returns fill empty places just as requests take cars.
        days.append(
            left @ _left_after_demand(n - 1, check_number("returns", returned, 0))[::-1, ::-1]
        )
        rentals.append(cars - left @ cars)
    first, second = np.divmod(np.arange(n * n), n)
    moves = np.arange(-most, most + 1)
    state, action = np.nonzero((moves <= first[:, None]) & (-moves <= second[:, None]))
    one = np.minimum(first[state] - moves[action], n - 1)
    two = np.minimum(second[state] + moves[action], n - 1)
    chances = (days[0][one][:, :, None] * days[1][two][:, None, :]).reshape(len(state), -1)
    reward = price * (rentals[0][one] + rentals[1][two]) - move_cost * np.abs(moves[action])
    states = Names("state", zip(first.tolist(), second.tolist(), strict=True))
    draft = _draft(state, action, np.arange(n * n), chances, reward[:, None])
    return build(draft, Spaces(states, Names("action", moves)), discount=0.9)


def tiger(accuracy: float = 0.85) -> BeliefMDP:
    """A tiger is behind one of two doors, at discount 0.95. States are beliefs: (left, right).

    Listening costs 1 and is right with probability `accuracy`. Opening the tiger's door pays -100
    and the other 10, and then the tiger is placed afresh.
    """
    from qladder.readers.beliefs import from_pomdp

    right = check_number("accuracy", accuracy, 0, 1)
    coin = np.full((2, 2), 0.5)
    return from_pomdp(
        np.stack([np.eye(2), coin, coin], axis=1),
        np.stack([[[right, 1 - right], [1 - right, right]], coin, coin]),
        [[-1, -100, 10], [-1, 10, -100]],
        actions=["listen", "open left", "open right"],
        observation_names=["hear left", "hear right"],
        discount=0.95,
    )


def _check_outcomes(count: int) -> None:
    check_size(f"Building a model of {count:,} outcomes", 60 * count, "Make it smaller.")


def _draft(state: Ints, action: Ints, after: Ints, chances: Floats, reward: ArrayLike) -> Draft:
    """A model's draft, from three arrays that broadcast to (state, action) pairs by outcomes."""
    shape = len(state), after.shape[-1]
    to, p, r = (np.broadcast_to(part, shape).flatten() for part in (after, chances, reward))
    first = shape[1] * np.arange(shape[0] + 1)
    return Draft(state, action, first, to, p, r.astype(float), per_outcome=True)


def _left_after_demand(most: int, mean: float) -> Floats:
    """From each number of units, the chance of each number left after a Poisson demand."""
    units = np.arange(most + 1)
    poisson = np.array([_poisson(k, mean) for k in range(most + 1)])
    left: Floats = np.tril(poisson[np.abs(units[:, None] - units)])
    left[:, 0] = np.maximum(0.0, 1 - left[:, 1:].sum(axis=1))
    return left


def _poisson(k: int, mean: float) -> float:
    return math.exp(k * math.log(mean) - mean - math.lgamma(k + 1)) if mean else float(k == 0)
