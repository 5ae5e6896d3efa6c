"""Howard's policy iteration for the long-run average, where the gain may differ between states."""

from typing import NamedTuple

import numpy as np

from qladder.model.arrays import EPS, Bools, Floats, Indices, row_of_each
from qladder.planning.bellman import Bellman
from qladder.planning.criteria.tolerance import Tolerance, iterate
from qladder.planning.linalg.recurrence import Recurrence
from qladder.planning.methods.automatic import Automatic
from qladder.planning.system import NONE, first_pairs


class LongRun(NamedTuple):
    """A policy, with its reward per step, its bias, and the states that it keeps coming back to."""

    policy: Indices
    gain: Floats
    bias: Floats
    recurrent: Bools


def long_run(bellman: Bellman, policy: Indices) -> LongRun:
    recurrence = Recurrence(bellman.chain(policy))
    reward = np.append(bellman.reward, 0.0)[np.minimum(policy, len(bellman.reward))]
    gain = recurrence.mean(reward)
    return LongRun(policy, gain, recurrence.deviation(reward - gain), recurrence.recurrent)


def howard(bellman: Bellman, policy: Indices | None = None) -> LongRun:
    """The best policy, from `policy` or else from the best for a discount just under 1."""
    policy = _best_discounted(bellman) if policy is None else policy
    tried = set()
    # Rounding could send it round a cycle of tied policies, so it stops at any that it has seen.
    while (key := hash(policy.tobytes())) not in tried:
        tried.add(key)
        run = long_run(bellman, policy)
        bellman.record(run.bias, run.policy)
        policy, residual = _improved(bellman, run)
        bellman.monitor.iterated(residual, 0.0)
    return run


def _best_discounted(bellman: Bellman) -> Indices:
    if np.diff(bellman.first_pair).max() == 1:
        return first_pairs(bellman.first_pair)
    bellman = bellman.with_discount(1 - 1e-5).copy(bellman.monitor.aside())
    backup = iterate(bellman, Automatic(), Tolerance(None, bellman), None)
    return bellman.restored(backup.values, backup.policy)[1]


def _improved(bellman: Bellman, run: LongRun) -> tuple[Indices, float]:
    """Improve the gain where that is possible, and otherwise the bias."""
    owner = row_of_each(bellman.first_pair)
    held = run.policy[owner]
    keeps_gain = np.ones(len(owner), bool)
    if bellman.can_end or np.ptp(run.gain) > 0:
        rise, _ = bellman.with_reward(np.zeros(len(owner))).advantages(run.gain)
        tie = 1e-12 * np.abs(run.gain).max() + 4 * np.abs(rise[held])
        if (rise > tie).any():
            return _switched(bellman, run.policy, rise - tie), float(rise.max())
        keeps_gain = rise >= -tie
    advantage, error = bellman.advantages(run.bias)
    residual = np.abs(advantage[held] - run.gain[owner])
    tie = 4 * (error + error[held] + residual + 4 * EPS * np.abs(run.bias[owner]))
    excess = np.where(keeps_gain, advantage - advantage[held] - tie, -1.0)
    return _switched(bellman, run.policy, excess), max(0.0, float(excess.max()))


def _switched(bellman: Bellman, policy: Indices, excess: Floats) -> Indices:
    """The policy, changed to the pair with the most `excess` wherever that is positive."""
    best, acts = bellman.argmax(excess), policy != NONE
    acts[acts] = excess[best[acts]] > 0
    return np.where(acts, best, policy)
