"""Safe policy improvement on a model from a log: which actions the data can vouch for.

It starts from each state's usual action. Another is admitted once its estimated gain over the
best admitted so far is larger than chance would explain, and then the values are solved again.
"""

import numpy as np

from qladder.model.arrays import Bools, Floats, Ints, reduce_rows, row_lengths, row_of_each
from qladder.model.mdp import MDP
from qladder.planning.bellman import Bellman
from qladder.planning.criteria import Options
from qladder.planning.criteria.discounted import Discounted
from qladder.planning.linalg.recurrence import AbsorbingChain
from qladder.planning.monitor import Monitor
from qladder.planning.system import NONE, System, from_model
from qladder.results.solution import Criterion

# The weight, in rows, of a state's noisiest action as a prior on the variance of each.
PRIOR_ROWS = 2
# How many random draws measure the error that a pair inherits from the states after it.
DRAWS = 16


def trusted_pairs(mdp: MDP, criterion: Criterion, monitor: Monitor) -> Bools:
    """The pairs that a solve may choose from."""
    from scipy.special import stdtrit

    evidence = mdp.evidence
    assert evidence is not None
    assert evidence.confidence is not None
    owner, rows = row_of_each(mdp.first_pair), evidence.rows
    most = reduce_rows(np.maximum, rows, mdp.first_pair)[owner]
    about_as_often = (2 * rows > most) & ((most - rows) ** 2 <= 4 * (most + rows))
    trusted: Bools = (rows == most) | about_as_often
    rivals = np.maximum(1, np.bincount(owner, ~trusted))[owner]
    bar = stdtrit(evidence.samples + 3, 1 - (1 - evidence.confidence) / rivals)

    # A discount keeps every value finite, so that a way out of an endless loop shows as a gain.
    nearly_1 = 1 - 1 / (criterion.horizon or 1000)
    discount = criterion.discount if criterion.discount < 1 else nearly_1
    bellman, values = Bellman(from_model(mdp, discount), monitor), None
    while not trusted.all():
        kept = np.flatnonzero(trusted)
        allowed = Bellman(bellman.system.regroup(kept, owner[kept]), monitor.aside())
        values, policy, bound, *_ = Discounted(discount).solve(allowed, Options(start=values))
        held = kept[policy[owner]]
        gain = bellman.advantages(values)[0] - 2 * bound
        own = sampling_variance(mdp, discount, values)
        variance = own + own[held]
        shown = ~trusted & (evidence.samples > 1) & (gain > bar * np.sqrt(variance))
        if shown.any() and own.any():
            errors = np.where(policy == NONE, 0.0, np.sqrt(own[kept].take(policy, mode="clip")))
            variance += _inherited(bellman, allowed.chain(policy), errors, held)
            shown &= gain > bar * np.sqrt(variance)
        if not shown.any():
            break
        trusted |= shown
    return trusted


def sampling_variance(mdp: MDP, discount: float, values: Floats) -> Floats:
    """The variance of each pair's estimated Q-value, if the `values` after it were exact."""
    assert mdp.evidence is not None
    first, samples = mdp.first_outcome, mdp.evidence.samples
    target = discount * np.append(values, 0.0)[mdp.successor]
    if mdp.outcome_reward is not None:
        target += mdp.outcome_reward
    target -= np.repeat(reduce_rows(np.add, mdp.probability * target, first), row_lengths(first))
    spread = reduce_rows(np.add, mdp.probability * target**2, first)
    squares = mdp.evidence.scatter + samples * spread
    repeated = samples > 1
    variance = squares / np.maximum(1, samples - 1)
    # A few rows can agree by luck, so they borrow from their neighbours.
    prior = reduce_rows(np.maximum, variance, mdp.first_pair)[row_of_each(mdp.first_pair)]
    prior = np.maximum(prior, np.median(variance[repeated]) if repeated.any() else 0.0)
    pooled = (squares + PRIOR_ROWS * prior) / (samples - 1 + PRIOR_ROWS)
    return np.where(samples > 0, pooled / np.maximum(1, samples), 0.0)


def _inherited(bellman: Bellman, chain: System, errors: Floats, held: Ints) -> Floats:
    """The variance that errors in later states' values add to each pair's gain over `held`."""
    absorbing, rng = AbsorbingChain(chain), np.random.default_rng(0)
    rewardless = bellman.with_reward(np.zeros(len(held)))
    total = np.zeros(len(held))
    for _ in range(DRAWS):
        drift = absorbing.total(errors * rng.choice([-1.0, 1.0], len(errors)), rough=True)
        moved = rewardless.advantages(drift)[0]
        total += (moved - moved[held]) ** 2
    return total / DRAWS
