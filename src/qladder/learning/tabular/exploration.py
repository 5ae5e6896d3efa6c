"""How a learner picks its actions, and the mean value of a state when it picks them so."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qladder.learning.schedules import Decay
from qladder.learning.tabular.agent import Agent, best_value
from qladder.model.arrays import Floats
from qladder.runtime.jit import inline, signed
from qladder.runtime.random import Stream, below, categorical, uniform


class Exploration(NamedTuple):
    """A way to pick actions, and the name and schedule of its one setting."""

    choose: Callable[[Agent, int, float], int]
    setting: str = ""
    schedule: Decay = Decay(0, 0)


@inline
def _count_at_least(q: Floats, state: int, bar: float) -> int:
    """How many actions are worth at least `bar`. NaN never is."""
    count = 0
    for action in range(q.shape[1]):
        count += q[state, action] >= bar
    return count


@inline
def _any_at_least(q: Floats, state: int, bar: float, rng: Stream) -> int:
    """One of the actions worth at least `bar`, each as likely."""
    skip, chosen = below(rng, _count_at_least(q, state, bar)), 0
    for action in range(q.shape[1] - 1):
        skip -= q[state, action] >= bar
        chosen += skip >= 0
    return chosen


@inline
def epsilon_greedy(agent: Agent, state: int, epsilon: float) -> int:
    """Any available action with probability `epsilon`, and otherwise any of the best."""
    q = agent.q
    if uniform(agent.rng) < epsilon:
        return _any_at_least(q, state, -np.inf, agent.rng)
    # The best is mostly the same as last time, and the processor runs on while it checks that.
    if _count_at_least(q, state, q[state, agent.last_greedy[state]]) != 1:
        agent.last_greedy[state] = _any_at_least(q, state, best_value(q, state), agent.rng)
    return signed(agent.last_greedy[state])


@inline
def epsilon_greedy_value(q: Floats, state: int, epsilon: float) -> float:
    total, count = 0.0, 0
    for action in range(q.shape[1]):
        available = not math.isnan(q[state, action])
        total, count = total + (q[state, action] if available else 0.0), count + available
    return (1.0 - epsilon) * best_value(q, state) + epsilon * total / count


@inline
def _weight(value: float, best: float, temperature: float) -> float:
    """Softmax's weight, which cannot overflow, and at a temperature of 0 is greedy."""
    if value < best:
        return math.exp((value - best) / temperature)
    return 1.0 if value == best else 0.0


@inline
def softmax(agent: Agent, state: int, temperature: float) -> int:
    """Each available action in proportion to exp(Q / temperature)."""
    best, total, chosen = best_value(agent.q, state), 0.0, 0
    for action in range(agent.q.shape[1]):
        weight = _weight(agent.q[state, action], best, temperature)
        total += weight
        # Replacing the choice so far with this chance needs no second round of exponentials.
        chosen = action if uniform(agent.rng) * total < weight else chosen
    return chosen


@inline
def softmax_value(q: Floats, state: int, temperature: float) -> float:
    values = q[state]
    best, total, weighted = best_value(q, state), 0.0, 0.0
    for value in values:
        weight = _weight(value, best, temperature)
        total, weighted = total + weight, weighted + (weight * value if weight else 0.0)
    return weighted / total


@inline
def behaviour(agent: Agent, state: int, _: float) -> int:
    """The action of the policy that prediction follows."""
    return categorical(agent.policies[0, state], agent.rng)
