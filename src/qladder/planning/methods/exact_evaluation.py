"""Policy evaluation by solving the policy's linear equations."""

import numpy as np

from qladder.model.arrays import Floats, Indices
from qladder.planning.bellman import Bellman
from qladder.planning.graph import Graph
from qladder.planning.system import pairs_of

# The reduction of the residual that counts as an exact solve.
EXACT = 1e-13


class ExactEvaluation:
    """Solves for the values of one policy after another. At discount 1, reorder the states first.

    There, a policy that may never end has singular equations. So its endless states keep the
    actions of the last policy that did end.

    Args:
        guess: Whether to overwrite `values` and `policy` with a first guess, which is sure to end.
    """

    def __init__(
        self, bellman: Bellman, values: Floats, policy: Indices, guess: bool, persist: bool = True
    ) -> None:
        self._bellman, self._equations = bellman, bellman.equations(persist)
        self._graph = Graph(bellman.system) if bellman.discount == 1 else None
        if guess:
            bellman.gauss_seidel(values, policy, guess=True)
        if self._graph:
            self._ending = policy.copy()
            if not guess:
                bellman.gauss_seidel(np.zeros(len(values)), self._ending, guess=True)

    def solve(
        self, values: Floats, policy: Indices, reduction: float = EXACT, enough: float = 0
    ) -> bool:
        """Move `values` to the policy's by `Equations.improve`, and say if that succeeded."""
        if self._graph and not np.array_equal(policy, self._ending):
            taken = np.zeros(len(self._bellman.reward), bool)
            taken[pairs_of(policy)] = True
            np.copyto(self._ending, policy, where=self._graph.reaching_end(taken))
            policy[:] = self._ending
        passes = self._equations.improve(policy, values, reduction, enough)
        if passes:
            self._bellman.record(values, policy, passes)
        return passes > 0
