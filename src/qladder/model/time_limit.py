"""What a policy earns from the start before a time limit cuts its episode off."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from qladder.model.arrays import Floats, row_of_each
from qladder.model.choices import pair_weights
from qladder.model.mdp import MDP
from qladder.model.policy import Choices

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# A discounted chance below this can change no digit of the result.
NEGLIGIBLE = 1e-40
# After so many steps, a chain of few states that has not settled goes on by squaring its matrix.
PATIENCE, FEW_STATES = 4096, 1000


def earned_within(mdp: MDP, choices: Choices, discount: float, limit: int) -> float:
    """The expected sum of the first `limit` steps' rewards, in the user's sign.

    If the policy depends on time, it must cover the limit.
    """
    if choices.dtype.kind == "f" or choices.ndim == 1:
        total = _summed(*_chain(mdp, choices, discount), mdp.start, limit)
    else:
        values = np.zeros(mdp.n_states)
        for actions in choices[:limit][::-1]:
            taken = pair_weights(mdp, actions) > 0
            values[~mdp.terminal] = (mdp.pair_reward + discount * mdp.expected(values))[taken]
        total = float((mdp.start * values).sum())
    return 0.0 - total if mdp.minimize else total


def _chain(mdp: MDP, choices: Choices, discount: float) -> tuple[csr_array, Floats]:
    """The matrix that moves the states' discounted chances one step on, and each one's reward."""
    from scipy import sparse

    n, weight = mdp.n_states, pair_weights(mdp, choices)
    owner, pair = row_of_each(mdp.first_pair), row_of_each(mdp.first_outcome)
    chance = discount * weight[pair] * mdp.probability
    kept = (chance > 0) & (mdp.successor < n)
    moves = sparse.csr_array((chance[kept], (mdp.successor[kept], owner[pair[kept]])), (n, n))
    return moves, np.bincount(owner, weight * mdp.pair_reward, n).astype(float)


def _summed(moves: csr_array, reward: Floats, chances: Floats, limit: int) -> float:
    """Once the chances repeat, as they do when all have faded, whole periods are skipped."""
    total, step = 0.0, 0
    # Comparing with the chances at the last power of two finds any period, as in Brent's method.
    marked, marked_step, since = chances, 0, 0.0
    while step < limit:
        since += float((chances * reward).sum())
        chances, step = moves @ chances, step + 1
        if step % 16:
            continue
        chances[chances < NEGLIGIBLE] = 0.0
        if (np.abs(chances - marked) <= 1e-15 * marked).all():
            periods = (limit - step) // (step - marked_step)
            total += periods * since
            limit -= periods * (step - marked_step)
        elif step >= PATIENCE and len(reward) <= FEW_STATES:
            return total + since + _by_squaring(moves.toarray(), reward, chances, limit - step)
        elif step >= 2 * marked_step:
            total, marked, marked_step, since = total + since, chances, step, 0.0
    return total + since


def _by_squaring(moves: Floats, reward: Floats, chances: Floats, steps: int) -> float:
    """Each round doubles the steps that `moves` and `reward` stand for."""
    total = 0.0
    while steps and chances.any():
        if steps % 2:
            total, chances = total + float(reward @ chances), moves @ chances
        reward, moves, steps = reward + reward @ moves, moves @ moves, steps // 2
        moves[moves < NEGLIGIBLE] = 0.0
    return total
