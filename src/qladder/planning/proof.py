"""Running a method until its error is proven small: with a discount, or where every loop loses.

The cheap proofs read the last backup alone. Where they do not apply, or rounding spoils them, the
values so far become a base. The equations for the correction to it have the advantages Q - V as
rewards, so they round far less. Solving them with every doubt counted against us gives a vector d
such that V + d is no less than its own backup, and V - d no more: the truth lies between.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from qladder.model.arrays import EPS, Floats, Indices, reduce_rows
from qladder.planning.automatic import Automatic
from qladder.planning.bellman import advantages
from qladder.planning.iterate import Iterate, Method
from qladder.planning.monitor import Monitor
from qladder.planning.system import NONE, System
from qladder.planning.tolerance import Tolerance
from qladder.runtime.errors import ConvergenceError
from qladder.runtime.jit import kernel

# Each correction gains ten digits or so, and rewards span at most 120 orders of magnitude.
MAX_CORRECTIONS = 16


class Answer(NamedTuple):
    """What a solve found. Under a horizon, `values` has a row for each step.

    Attributes:
        accuracy: The error in values of ordinary size. It is below `bound` where the rounding of
            some huge value sets that.
    """

    values: Floats
    policy: Indices
    bound: float
    accuracy: float
    bias: Floats | None = None


def converge(
    system: System, method: Method, tol: float | None, monitor: Monitor, start: Floats | None = None
) -> Answer:
    """The optimal values, and a policy that earns them, both within the bound."""
    goal = Tolerance(tol, system)
    if start is not None and not reduce_rows(np.maximum, system.reward, system.first_pair).any():
        start = None  # the answer is zero, which no other start reaches to a relative accuracy
    equations, base, doubt = system, None, np.zeros(1)
    lost, best, attempts = 0.0, math.inf, 0
    for _ in range(MAX_CORRECTIONS):
        iterate = Iterate(equations, goal, monitor, start, base)
        iterate.run(method)
        step, policy = iterate.result()
        np.add(step, iterate.shift, out=step, where=policy != NONE)
        values = step if base is None else base + step
        size = max(float(values.max()), -float(values.min()))
        lost += EPS * size
        residual = max(iterate.residual, iterate.noise)
        bound = _cheap_bound(iterate, size) + lost if base is None else math.inf
        del iterate
        resolved = residual <= goal.resolution
        if not (resolved and bound <= goal.allowed(size)):
            reward, more = advantages(equations, step)
            equations, base, doubt, start = equations.paying(reward), values, doubt + more, None
            if not resolved:
                continue
            attempts += 1
            bound = min(
                bound, _radius(equations, doubt, policy, goal.allowed(size), monitor) + lost
            )
        if bound <= goal.allowed(size):
            return Answer(values, policy, bound, min(bound, goal.resolution * goal.horizon))
        residual = max(reward.max(), -reward[policy[policy != NONE]].min())
        hopeless = bound == math.inf and method.exact and attempts > 1
        if hopeless or bound > best / 2 or residual <= 0:
            break
        best = bound
        excess = bound / goal.allowed(size) if bound < math.inf else 1e4
        goal.horizon = max(4 * goal.horizon, 2 * excess * goal.allowed(size) / residual)
    raise unprovable(min(bound, best), goal.allowed(size))


def unprovable(bound: float, allowed: float) -> ConvergenceError:
    if math.isinf(bound):
        return ConvergenceError(
            "No error bound was found: a policy that ties with the best takes so long to end that "
            "rounding hides what it loses. Use a lower discount, or a horizon."
        )
    return ConvergenceError(
        f"Rounding lets the error be proven only within {bound:.2g}, not {allowed:.2g}. "
        f"Pass tol={4 * bound:.0e} to accept that."
    )


def every_step_costs(system: System) -> bool:
    """Whether each pair that cannot end the episode has a negative reward."""
    return _step_cost(system)[0] > 0


def _cheap_bound(iterate: Iterate, size: float) -> float:
    system = iterate.system
    if system.discount < 1:
        noise = iterate.noise + system.rounding * size
        return (iterate.residual + noise) / (1 - system.discount) + iterate.slack
    # Less `prize` on ending, each step costs at least `cost`: the values bound the steps left.
    cost, prize = _step_cost(system)
    residual = iterate.residual + iterate.noise
    if cost <= residual:
        return math.inf
    return (prize - min(iterate.least, 0.0) + residual) * residual / (cost - residual) + residual


@kernel
def _step_cost(system: System) -> tuple[float, float]:
    """A cost and a prize, such that each reward is at most prize * P(ending) - cost."""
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


def _radius(
    equations: System, doubt: Floats, policy: Indices, allowed: float, monitor: Monitor
) -> float:
    """How far from zero the solution of the correction's equations can be, or infinity."""
    taken = policy[policy != NONE]
    reward = equations.reward + doubt
    reward[taken] = np.abs(equations.reward[taken]) + doubt[taken]
    top = float(reward.max())
    if top <= 0:
        return 0.0
    # A margin lets a rough solve do. A wide one is quick, but it is paid at every step, and may
    # turn a losing loop into a gain.
    radius = math.inf
    for margin in (top, top * 1e-4, top * 1e-8):
        before, radius = (
            radius,
            min(radius, _ceiling(equations.paying(reward + margin), margin, monitor)),
        )
        if radius <= allowed or before / 4 < radius:
            break
    return radius


def _ceiling(inflated: System, margin: float, monitor: Monitor) -> float:
    """The largest entry of a vector that no backup raises by more than `margin`, or infinity."""
    goal = Tolerance(margin / 4, inflated)
    goal.horizon = 1.0
    iterate = Iterate(inflated, goal, monitor.aside(60), np.zeros(inflated.n))
    try:
        iterate.run(Automatic())
    except ConvergenceError:
        return math.inf
    excess = max(0.0, iterate.high + iterate.noise - margin)
    if excess and inflated.discount == 1:
        return math.inf
    # With a discount, adding a constant takes up the excess.
    return float(iterate.previous.max()) + (excess and excess / (1 - inflated.discount))
