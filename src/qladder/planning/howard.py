"""Howard's policy iteration for the long-run average, where the gain may differ between states."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from qladder.model.arrays import EPS, Bools, Floats, Indices, row_of_each
from qladder.planning.automatic import Automatic
from qladder.planning.bellman import advantages, greediest
from qladder.planning.iterate import Iterate
from qladder.planning.monitor import Monitor
from qladder.planning.recurrence import Recurrence
from qladder.planning.system import NONE, System, follow, only_policy
from qladder.planning.tolerance import Tolerance


class LongRun(NamedTuple):
    """A policy, with its reward per step, its bias, and the states that it keeps coming back to."""

    policy: Indices
    gain: Floats
    bias: Floats
    recurrent: Bools


def long_run(system: System, policy: Indices) -> LongRun:
    recurrence = Recurrence(follow(system, policy))
    reward = np.append(system.reward, 0.0)[np.minimum(policy, len(system.reward))]
    gain = recurrence.mean(reward)
    return LongRun(policy, gain, recurrence.deviation(reward - gain), recurrence.recurrent)


def howard(system: System, monitor: Monitor, policy: Indices | None = None) -> LongRun:
    """The best policy, from `policy` or else from the best for a discount just under 1."""
    if policy is None:
        policy = _far_sighted(system, monitor)
    tried = set()
    # Rounding could send it round a cycle of tied policies, so it stops at any that it has seen.
    while (key := hash(policy.tobytes())) not in tried:
        tried.add(key)
        run = long_run(system, policy)
        monitor.swept(lambda: (run.bias, run.policy))  # noqa: B023
        policy, residual = _improved(system, run)
        monitor.iterated(residual, 0.0)
    return run


def _far_sighted(system: System, monitor: Monitor) -> Indices:
    if np.diff(system.first_pair).max() == 1:
        return only_policy(system)
    discounted = system._replace(discount=1 - 1e-5)
    iterate = Iterate(discounted, Tolerance(None, discounted), monitor.aside())
    iterate.run(Automatic())
    return iterate.result()[1]


def _improved(system: System, run: LongRun) -> tuple[Indices, float]:
    """Make for a higher gain where that is possible, and otherwise for a higher bias."""
    owner = row_of_each(system.first_pair)
    held = run.policy[owner]
    keeps_gain = np.ones(len(owner), bool)
    if system.can_end or np.ptp(run.gain) > 0:
        rise, _ = advantages(system.paying(np.zeros(len(owner))), run.gain)
        tie = 1e-12 * np.abs(run.gain).max() + 4 * np.abs(rise[held])
        if (rise > tie).any():
            return _switched(system, run.policy, rise - tie), float(rise.max())
        keeps_gain = rise >= -tie
    advantage, doubt = advantages(system, run.bias)
    error = np.abs(advantage[held] - run.gain[owner])
    tie = 4 * (doubt + doubt[held] + error + 4 * EPS * np.abs(run.bias[owner]))
    excess = np.where(keeps_gain, advantage - advantage[held] - tie, -1.0)
    return _switched(system, run.policy, excess), max(0.0, float(excess.max()))


def _switched(system: System, policy: Indices, excess: Floats) -> Indices:
    """The policy, changed to the pair with the most `excess` wherever that is positive."""
    best = np.empty_like(policy)
    greediest(system.paying(excess), best)
    acts = policy != NONE
    acts[acts] = excess[best[acts]] > 0
    return np.where(acts, best, policy)
