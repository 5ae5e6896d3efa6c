"""The three textbook methods. Each follows a Bellman backup with its own policy evaluation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from qladder.planning.exact import EXACT, ExactEvaluator
from qladder.planning.iterate import Iterate
from qladder.runtime.errors import check_count


@dataclass(frozen=True)
class ValueIteration:
    """Back up every state's value, again and again."""

    title: ClassVar[str] = "value iteration"
    exact: ClassVar[bool] = False
    max_iterations: ClassVar[int] = 1_000_000

    def evaluator(self, iterate: Iterate) -> Callable[[], None]:
        return lambda: None


@dataclass(frozen=True)
class GeneralizedPolicyIteration:
    """Improve the policy, then evaluate it by a few sweeps.

    Args:
        sweeps: Evaluation sweeps to each improvement. The improving backup is the first of them,
            so 1 is value iteration.
    """

    sweeps: int = 20

    title: ClassVar[str] = "generalized policy iteration"
    exact: ClassVar[bool] = False
    max_iterations: ClassVar[int] = 200_000

    def __post_init__(self) -> None:
        object.__setattr__(self, "sweeps", check_count("sweeps", self.sweeps))

    def evaluator(self, iterate: Iterate) -> Callable[[], None]:
        def evaluate() -> None:
            for _ in range(self.sweeps - 1):
                iterate.sweep()

        return evaluate


@dataclass(frozen=True)
class PolicyIteration:
    """Improve the policy, then solve its equations. At discount 1 it starts from one that ends."""

    title: ClassVar[str] = "policy iteration"
    exact: ClassVar[bool] = True
    max_iterations: ClassVar[int] = 10_000

    def evaluator(self, iterate: Iterate) -> Callable[[], None]:
        iterate.reorder()
        undiscounted = iterate.cold and iterate.system.discount == 1
        solve = ExactEvaluator(iterate, guess=undiscounted)
        if undiscounted:
            solve(EXACT)
        return lambda: solve(EXACT)
