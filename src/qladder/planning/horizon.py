"""A finite horizon, by backward induction."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from qladder.model.arrays import EPS, Floats, Indices
from qladder.planning.iterate import Iterate
from qladder.planning.monitor import Monitor
from qladder.planning.proof import Answer, unprovable
from qladder.planning.system import System, only_policy
from qladder.planning.ties import dawdlers, hasten_step
from qladder.planning.tolerance import Tolerance
from qladder.runtime.errors import Error


def solve_horizon(
    system: System,
    horizon: int,
    final: Floats,
    tol: float | None,
    monitor: Monitor,
    given: Callable[[int], Indices] | None = None,
    keep: Callable[[int, Indices], None] | None = None,
) -> Answer:
    """The values at each step, of the best policy or else of the policy `given(step)`.

    `keep` is handed each step and its policy.
    """
    try:
        values = np.empty((horizon + 1, system.n))
    except MemoryError:
        raise Error(
            f"The values of {system.n:,} states at {horizon:,} steps do not fit in this process's "
            "memory. Shorten the horizon, or plan with a discount or for the long-run average."
        ) from None
    values[horizon] = final
    iterate = Iterate(system, Tolerance(tol, system), monitor, final)
    first_pairs = only_policy(system)
    bound = 0.0
    goes_on, steps_left = dawdlers(system), np.zeros((2, system.n + 1))
    for step in reversed(range(horizon)):
        if given is None:
            if iterate.screen is None:  # ties go to the first action, unless another ends sooner
                iterate.policy[:] = first_pairs
            iterate.improve(0.0)
            monitor.swept(iterate.snapshot)
            error = iterate.noise + iterate.slack
            if goes_on is not None:
                later, now = steps_left[step % 2], steps_left[1 - step % 2]
                ahead = iterate.previous, later
                hasten_step(system, goes_on, system.rounding, *ahead, iterate.policy, now)
                error += iterate.noise
        else:
            iterate.policy = given(step)
            iterate.sweep()
            reach = np.abs(iterate.values).max() + np.abs(iterate.previous).max()
            error = 3 * system.rounding * float(reach)
        bound = system.discount * bound + error
        values[step] = iterate.values[:-1]
        if keep is not None:
            keep(step, iterate.policy)
        monitor.iterations += 1
        monitor.progress.update(1 - step / horizon, lambda: f"step {monitor.iterations:,}")
    if tol is not None and bound > tol:
        raise unprovable(bound, tol)
    return Answer(values, iterate.policy, bound, 0.0)


def best_within(system: System, limit: int, monitor: Monitor) -> Floats:
    """The best values with `limit` steps to go, without the plan. It stops once they settle."""
    iterate = Iterate(system, Tolerance(None, system), monitor, np.zeros(system.n))
    for _ in range(limit):
        iterate.improve(0.0)
        change = max(iterate.high, -iterate.low)
        if change <= 4 * EPS * max(iterate.most, -iterate.least):
            break
        monitor.iterated(change, 0.0)
    return iterate.values[:-1]
