"""Evaluation of an iterate's policy by solving its equations."""

from __future__ import annotations

import numpy as np

from qladder.planning.bellman import gauss_seidel
from qladder.planning.graph import Graph
from qladder.planning.iterate import Iterate
from qladder.planning.linear import Equations
from qladder.planning.system import NONE

# The reduction of the residual that counts as an exact solve.
EXACT = 1e-13


class ExactEvaluator:
    """Solves for the values of an iterate's policies, which at discount 1 it must have reordered.

    There, a policy that may never end has singular equations. So its endless states keep the
    actions of the last policy that did end.

    Args:
        guess: Whether to replace the iterate's values and policy by a first guess.
    """

    def __init__(self, iterate: Iterate, *, guess: bool) -> None:
        system = iterate.system
        self._iterate = iterate
        self._equations = Equations(system)
        self._graph = Graph(system) if system.discount == 1 else None
        if guess:
            gauss_seidel(system, iterate.values, iterate.policy, False, True)
        if self._graph:
            self._ending = iterate.policy.copy()
            if not guess:
                gauss_seidel(system, np.zeros(system.n + 1), self._ending, False, True)
            self._start = iterate.values.copy(), iterate.policy.copy()

    def __call__(self, reduction: float, enough: float = 0.0) -> None:
        self._evaluate(reduction, enough, persist=True)

    def attempt(self, reduction: float, enough: float) -> bool:
        """Solve if that goes smoothly, and say whether it did."""
        return self._evaluate(reduction, enough, persist=False)

    def restarted(self) -> ExactEvaluator:
        """A fresh evaluator, with the iterate put back as this one found it. For discount 1."""
        self._iterate.values[:], self._iterate.policy[:] = self._start
        return ExactEvaluator(self._iterate, guess=False)

    def _evaluate(self, reduction: float, enough: float, *, persist: bool) -> bool:
        iterate, policy = self._iterate, self._iterate.policy
        if self._graph and not np.array_equal(policy, self._ending):
            taken = np.zeros(len(iterate.system.reward), bool)
            taken[policy[policy != NONE]] = True
            ends = self._graph.reaching(np.array([iterate.system.n]), taken)[:-1]
            np.copyto(self._ending, policy, where=ends)
            policy[:] = self._ending
        passes = self._equations.improve(policy, iterate.values, reduction, enough, persist=persist)
        if passes:
            iterate.monitor.swept(iterate.snapshot, passes)
        return passes > 0
