"""Running a method until its error is proven small, by iterative refinement where that is needed.

A criterion's own bound reads the last backup alone. Where it does not apply, or rounding spoils it,
the values so far become a base. The equations for the correction to it have the advantages Q - V as
rewards, so they round far less. Solving them with every rounding error counted against us gives a
vector d such that V + d is no less than its own backup, and V - d no more: the truth lies between.
"""

import math
from collections.abc import Callable

import numpy as np

from qladder.model.arrays import EPS, Floats, Indices, reduce_rows
from qladder.planning.bellman import Backup, Bellman
from qladder.planning.criteria import Answer, Options
from qladder.planning.criteria.tolerance import Tolerance, iterate
from qladder.planning.methods.automatic import Automatic
from qladder.planning.system import NONE, pairs_of
from qladder.runtime.errors import ConvergenceError

# Each correction gains ten digits or so, and rewards span at most 120 orders of magnitude.
MAX_CORRECTIONS = 16


def converge(
    bellman: Bellman, options: Options, error_bound: Callable[[Bellman, Backup, float], float]
) -> Answer:
    """Solve to the tolerance. `error_bound` takes the last backup and the largest value."""
    tolerance, start = Tolerance(options.tol, bellman), options.start
    if start is not None and not reduce_rows(np.maximum, bellman.reward, bellman.first_pair).any():
        start = None  # the answer is zero, which no other start reaches to a relative accuracy
    base, reward_error, lost, best, attempts = None, np.zeros(1), 0.0, math.inf, 0
    for _ in range(MAX_CORRECTIONS):
        working = bellman.copy(bellman.monitor, base)
        backup = iterate(working, options.method, tolerance, start)
        step, policy = working.restored(backup.values, backup.policy)
        np.add(step, backup.shift, out=step, where=policy != NONE)
        values = step if base is None else base + step
        size = max(float(values.max()), -float(values.min()))
        allowed, lost = tolerance.allowed(size), lost + EPS * size
        resolved = max(backup.residual, backup.rounding_error) <= tolerance.resolution
        bound = error_bound(bellman, backup, size) + lost if base is None else math.inf
        del working, backup  # the proof needs their memory
        if not (resolved and bound <= allowed):
            reward, more = bellman.advantages(step)
            bellman, reward_error = bellman.with_reward(reward), reward_error + more
            base, start = values, np.broadcast_to(0.0, len(values))
            if not resolved:
                continue
            attempts += 1
            bound = min(bound, _radius(bellman, reward_error, policy, allowed) + lost)
        if bound <= allowed:
            accuracy = min(bound, tolerance.resolution * tolerance.horizon)
            return Answer(values, policy, bound, accuracy)
        residual = max(reward.max(), -reward[pairs_of(policy)].min())
        hopeless = bound == math.inf and options.method.exact and attempts > 1
        if hopeless or bound > best / 2 or residual <= 0:
            break
        best, excess = bound, bound / allowed if bound < math.inf else 1e4
        tolerance.horizon = max(4 * tolerance.horizon, 2 * excess * allowed / residual)
    raise unprovable(min(bound, best), allowed)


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


def _radius(correction: Bellman, reward_error: Floats, policy: Indices, allowed: float) -> float:
    """How far from zero the solution of the correction's equations can be, or infinity."""
    taken = pairs_of(policy)
    reward = correction.reward + reward_error
    reward[taken] = np.abs(correction.reward[taken]) + reward_error[taken]
    top = float(reward.max())
    if top <= 0:
        return 0.0
    # A margin lets a rough solve do. A wide one is quick, but it is paid at every step, and may
    # turn a losing loop into a gain.
    radius = math.inf
    for margin in (top, top * 1e-4, top * 1e-8):
        before = radius
        radius = min(radius, _upper_bound(correction.with_reward(reward + margin), margin))
        if radius <= allowed or before / 4 < radius:
            break
    return radius


def _upper_bound(bellman: Bellman, margin: float) -> float:
    """The largest entry of a vector that no backup raises by more than `margin`, or infinity."""
    bellman, tolerance = bellman.copy(bellman.monitor.aside(60)), Tolerance(margin / 4, bellman)
    tolerance.horizon = 1.0
    try:
        backup = iterate(bellman, Automatic(), tolerance, np.zeros(bellman.n_states))
    except ConvergenceError:
        return math.inf
    excess = max(0.0, backup.high + backup.rounding_error - margin)
    if excess and bellman.discount == 1:
        return math.inf
    # With a discount, adding a constant takes up the excess.
    return float(backup.previous.max()) + (excess and excess / (1 - bellman.discount))
