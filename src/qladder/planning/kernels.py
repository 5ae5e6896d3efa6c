"""The compiled loops behind the Bellman operator."""

from typing import NamedTuple

import numpy as np

from qladder.model.arrays import EPS, Bools, Floats, Indices
from qladder.planning.system import NONE, System
from qladder.runtime.jit import inline, kernel, prefetch, signed, unsigned, vectorised

# SIMD pays for its set-up only on rows at least this long.
LONG_ROW = 24
# How many states early to ask for a row.
LOOK_AHEAD = 12


class UpperBounds(NamedTuple):
    """Two upper bounds on each pair's Q-value: `last + drift`, and its reward plus `top`.

    A backup skips the pairs that cannot win, and renews `last` for the rest. If `last` is empty,
    it skips none.
    """

    last: Floats
    drift: float
    top: float


NO_BOUNDS = UpperBounds(np.empty(0), 0.0, 0.0)


class ActionElimination:
    """Keeps `UpperBounds`: no Q-value rises more than the discounted largest rise of a value."""

    def __init__(self, system: System) -> None:
        self._system, self._last, self._drift = system, system.reward.copy(), 0.0
        self._seen = np.zeros(system.n + system.can_end)

    @staticmethod
    def pays_off(system: System) -> bool:
        """With short rows or few actions, the test costs as much as it saves."""
        n_pairs = len(system.reward)
        return len(system.successor) >= max(50_000, 5 * n_pairs) and n_pairs >= 3 * system.n

    def bounds(self, values: Floats) -> UpperBounds:
        """The bounds for a backup of `values`."""
        values, discount = values[: len(self._seen)], self._system.discount
        np.subtract(values, self._seen, out=self._seen)
        rise, top = discount * float(self._seen.max()), float(values.max())
        size = abs(self._drift) + abs(rise) + max(top, -float(values.min()))
        rounding = 4 * self._system.rounding * size
        self._drift += rise + rounding
        self._seen[:] = values
        return UpperBounds(self._last, self._drift, discount * top + rounding)


@vectorised
def _long_mean(system: System, values: Floats, first: int, last: int) -> float:
    total = 0.0
    lowest, highest = unsigned(system.successor[first]), system.successor[last - unsigned(1)]
    if system.ascending and highest - lowest == last - first - unsigned(1):
        # A band of neighbouring states, whose indices need not be read.
        for step in range(last - first):
            total += system.probability[first + step] * values[lowest + step]
    else:
        for outcome in range(first, last):
            total += system.probability[outcome] * values[system.successor[outcome]]
    return total


@inline
def q_value(system: System, values: Floats, pair: int) -> float:
    first = unsigned(system.first_outcome[unsigned(pair)])
    last = unsigned(system.first_outcome[unsigned(pair + 1)])
    total = 0.0
    if last - first >= LONG_ROW:
        total = _long_mean(system, values, first, last)
    else:
        for outcome in range(first, last):
            total += system.probability[outcome] * values[system.successor[outcome]]
    return float(system.reward[unsigned(pair)] + system.discount * total)


@inline
def _fetch(system: System, pair: int) -> None:
    """Start loading a row that will be wanted soon, and that the processor cannot foresee."""
    first = unsigned(system.first_outcome[unsigned(pair)])
    last = unsigned(system.first_outcome[unsigned(pair + 1)]) - unsigned(1)
    prefetch(system.successor, first)
    prefetch(system.successor, last)
    prefetch(system.probability, first)
    prefetch(system.probability, (first + last) // unsigned(2))
    prefetch(system.probability, last)


@inline
def _sweep(
    system: System, policy: Indices, values: Floats, out: Floats, first: int, last: int
) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    scattered = len(system.successor) >= 20 * len(policy)
    for state in range(unsigned(first), unsigned(last)):
        later = state + unsigned(LOOK_AHEAD)
        if scattered and later < last and policy[later] != NONE:
            _fetch(system, policy[later])
        if policy[state] != NONE:
            out[state] = q = q_value(system, values, signed(policy[state]))
            low, high = min(low, q - values[state]), max(high, q - values[state])
    return low, high


@kernel
def sweep(
    system: System, policy: Indices, values: Floats, out: Floats, first: int, last: int
) -> tuple[float, float]:
    """One step of evaluating a policy on a run of states. Returns the range of the changes."""
    return _sweep(system, policy, values, out, first, last)


@inline
def _pairs(system: System, state: int) -> range:
    first = system.first_pair
    return range(unsigned(first[unsigned(state)]), unsigned(first[unsigned(state) + unsigned(1)]))


@inline
def _may_reach(system: System, bounds: UpperBounds, pair: int, q: float) -> bool:
    return bool(min(bounds.last[pair] + bounds.drift, system.reward[pair] + bounds.top) >= q)


@kernel
def backup(
    system: System,
    policy: Indices,
    values: Floats,
    out: Floats,
    tie: float,
    bounds: UpperBounds,
    first: int,
    last: int,
) -> tuple[float, float, float, float, float]:
    """Improve the policy on a run of states, and write its Q-values to `out`.

    A state keeps its pair unless another is better by more than `tie` and rounding.

    Returns:
        The least gain of a chosen pair over its state's value, the greatest gain of any pair,
        the most that was given up on a tie, and the least and greatest new value.
    """
    low, high, tie_loss, least, most = np.inf, -np.inf, 0.0, np.inf, -np.inf
    eliminating = len(bounds.last) > 0
    if eliminating:
        _sweep(system, policy, values, out, first, last)
    for state in range(unsigned(first), unsigned(last)):
        later = state + unsigned(LOOK_AHEAD)
        if eliminating and later < last:
            for pair in _pairs(system, later):
                if _may_reach(system, bounds, pair, out[later]) & (pair != policy[later]):
                    _fetch(system, pair)
        chosen = held = unsigned(policy[state])
        if held == NONE:
            continue
        best = kept = out[state] if eliminating else q_value(system, values, signed(held))
        if eliminating:
            bounds.last[held] = kept - bounds.drift
        for pair in _pairs(system, state):
            if pair == held or (eliminating and not _may_reach(system, bounds, pair, best)):
                continue
            q = q_value(system, values, signed(pair))
            if eliminating:
                bounds.last[pair] = q - bounds.drift
            best = max(best, q)
            if q > kept + tie + 8 * EPS * abs(kept):
                chosen, kept = pair, q
        policy[state], out[state] = chosen, kept
        low, high = min(low, kept - values[state]), max(high, best - values[state])
        tie_loss, least, most = max(tie_loss, best - kept), min(least, kept), max(most, kept)
    return low, high, tie_loss, least, most


@kernel
def argmax(first_pair: Indices, score: Floats, policy: Indices) -> None:
    for state in range(len(policy)):
        best, chosen = -np.inf, unsigned(NONE)
        for pair in range(unsigned(first_pair[state]), unsigned(first_pair[state + 1])):
            if score[pair] > best:
                best, chosen = score[pair], pair
        policy[state] = chosen


@inline
def _solved_q(system: System, values: Floats, state: int, pair: int, alike: int) -> float:
    """The q that is a pair's Q-value if its state, and the next `alike` - 1, are worth q too."""
    total = moving = 0.0
    last = unsigned(system.first_outcome[pair + unsigned(1)])
    for outcome in range(unsigned(system.first_outcome[pair]), last):
        successor = system.successor[outcome]
        if unsigned(successor) - state >= alike:
            total += system.probability[outcome] * values[successor]
            moving += system.probability[outcome]
    leaving = 1.0 - system.discount + system.discount * moving
    q = (system.reward[pair] + system.discount * total) * (1.0 / leaving)
    return q if leaving > 0.0 else -np.inf


@kernel
def gauss_seidel(
    system: System, values: Floats, policy: Indices, backward: bool, guess: bool
) -> None:
    """Back up each state in place, with its self-loops solved out.

    With `guess`, the states not yet visited are taken to be worth the same as the present one. One
    sweep outward from the end then gives fair values from nothing, and a policy sure to end.
    """
    n = len(policy)
    for step in range(n):
        state = unsigned(n - 1 - step if backward else step)
        alike, held = unsigned(n - step if guess else 1), unsigned(policy[state])
        if held == NONE:
            continue
        values[state] = best = _solved_q(system, values, state, held, alike)
        for pair in _pairs(system, state):
            if pair != held:
                q = _solved_q(system, values, state, pair, alike)
                if q > best:
                    values[state], policy[state], best = q, pair, q


@kernel
def advantages(system: System, values: Floats, out: Floats, error: Floats) -> None:
    """The sums run over differences of values, so the error follows those and not their size."""
    for state in range(len(values) - 1):
        own = values[state]
        decay = (1.0 - system.discount) * own
        for pair in _pairs(system, state):
            total, size = 0.0, abs(system.reward[pair]) + abs(decay)
            first, last = system.first_outcome[pair], system.first_outcome[pair + unsigned(1)]
            for outcome in range(unsigned(first), unsigned(last)):
                term = system.probability[outcome] * (values[system.successor[outcome]] - own)
                total += term
                size += abs(term)
            out[pair] = system.reward[pair] - decay + system.discount * total
            error[pair] = (last - first + 4.0) * EPS * size


@kernel
def step_cost(system: System) -> tuple[float, float]:
    """A step cost and a final prize, such that no reward exceeds prize * P(ending) - cost."""
    cost, prize = np.inf, 0.0
    for pricing in (False, True):
        for pair in range(len(system.reward)):
            ending = 0.0
            for outcome in range(system.first_outcome[pair], system.first_outcome[pair + 1]):
                ended = system.successor[outcome] == len(system.first_pair) - 1
                ending += system.probability[outcome] * ended
            if pricing and ending > 0.0:
                prize = max(prize, (system.reward[pair] + cost) / ending)
            elif ending == 0.0:
                cost = min(cost, -system.reward[pair])
        if cost == np.inf:  # every pair can end, so any cost will do
            cost = 1e-300
            for reward in system.reward:
                cost = max(cost, abs(reward))
    return cost, prize * (1 + 1e-9)


@kernel
def prefer_sooner(
    system: System,
    playing: Bools,
    rounding: float,
    values: Floats,
    policy: Indices,
    steps: Floats,
    out: Floats,
) -> None:
    """Under a horizon, move each state to the pair that ties with its own and ends soonest.

    `values` and the expected `steps` are those after this step. Those before it go to `out`.
    """
    for state in range(len(policy)):
        if not playing[state]:
            continue
        held = signed(policy[state])
        bar, least = q_value(system, values, held), np.inf
        bar -= rounding * abs(bar)
        for pair in range(signed(system.first_pair[state]), signed(system.first_pair[state + 1])):
            if pair == held or q_value(system, values, pair) >= bar:
                left = 1.0
                for outcome in range(system.first_outcome[pair], system.first_outcome[pair + 1]):
                    left += system.probability[outcome] * steps[system.successor[outcome]]
                if left < least * (1 - rounding):
                    policy[state], least = pair, left
        out[state] = least
