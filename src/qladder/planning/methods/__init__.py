"""The solvers, a file for each. A new one subclasses `Method`, and `cli/solve.py` lists it."""

from abc import ABC, abstractmethod
from typing import ClassVar, Protocol

from qladder.model.arrays import Floats
from qladder.planning.bellman import Backup, Bellman


class StoppingRule(Protocol):
    """A criterion's test of convergence. A method must show it every backup.

    Attributes:
        target: The residual to stop at.
        tie: The gain below which the next backup should keep a state's action.
    """

    target: float
    tie: float

    def converged(self, backup: Backup) -> bool: ...


class Method(ABC):
    """A solver of the Bellman optimality equation.

    Attributes:
        exact: Whether it evaluates a policy by solving its linear equations.
        max_iterations: The default cap on improvements.
    """

    title: ClassVar[str]
    exact: ClassVar[bool] = False
    max_iterations: ClassVar[int] = 10_000

    @abstractmethod
    def run(self, bellman: Bellman, stop: StoppingRule, start: Floats | None) -> Backup:
        """Iterate from the values `start`, if any, and return the backup that converged."""
