"""Iterative policy evaluation (Sutton and Barto, 2nd edition, section 4.1).

V(s) ← E[r + discount V(s')], with a = policy(s)

Generalized policy iteration runs this, and so do `solve` and `evaluate` on larger models. On small
ones they solve the same equation directly, in `exact_evaluation.py`.
"""

from collections.abc import Callable

from qladder.model.arrays import Floats, Indices
from qladder.planning.bellman import Bellman


def evaluate_policy(
    bellman: Bellman,
    values: Floats,
    policy: Indices,
    max_sweeps: int,
    converged: Callable[[int, float], bool] = lambda sweeps, change: False,
) -> Floats:
    """Sweep `values` towards the policy's own, `max_sweeps` times or until `converged`."""
    for sweeps in range(1, max_sweeps + 1):
        values, change = bellman.sweep(values, policy)
        if converged(sweeps, change):
            break
    return values
