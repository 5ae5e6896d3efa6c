"""The values and policy that a solver works on, and the steps that it can take."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import ClassVar, Protocol, runtime_checkable

import numpy as np

from qladder.model.arrays import Floats, Indices
from qladder.planning import bellman
from qladder.planning.graph import Graph
from qladder.planning.monitor import Monitor, Snapshot
from qladder.planning.renumbering import carry, renumber
from qladder.planning.screen import NO_CEILINGS, Screen
from qladder.planning.system import NONE, System, only_policy
from qladder.planning.tolerance import Tolerance
from qladder.runtime.errors import ConvergenceError
from qladder.runtime.threads import spread


@runtime_checkable
class Method(Protocol):
    """A solver. All improve the policy by a backup; they differ in how they then evaluate it.

    Attributes:
        exact: Whether it evaluates by solving the policy's equations.
        max_iterations: The default cap on improvements.
    """

    title: ClassVar[str]
    exact: ClassVar[bool]
    max_iterations: ClassVar[int]

    def evaluator(self, iterate: Iterate) -> Callable[[], None]:
        """The step to take after each backup."""
        ...


class Iterate:
    """A solve in progress.

    Attributes:
        values: One for each state, then a zero for the end.
        previous: The values that the last backup or sweep started from.
        cold: Whether the values started as a mere default.
        base: What the values are a correction to, if anything.
        low, high: The range of the changes in the last backup.
        least, most: The range of the values after it.
        slack: The most that it gave up on a tie.
        noise: A bound on its rounding error.
        target: The residual to stop at.
    """

    def __init__(
        self,
        system: System,
        goal: Tolerance,
        monitor: Monitor,
        start: Floats | None = None,
        base: Floats | None = None,
    ) -> None:
        self.system, self.goal, self.monitor, self.base = system, goal, monitor, base
        self.cold = start is None and base is None
        self.values, self.previous = np.zeros(system.n + 1), np.zeros(system.n + 1)
        if start is not None:
            self.values[:-1] = start
        self.policy = np.empty(system.n, np.uint32)
        bellman.greediest(system, self.policy)
        self.low, self.high = -math.inf, math.inf
        self.least = self.most = self.slack = self.noise = self.target = 0.0
        self.screen = Screen(system) if Screen.suits(system) else None
        self._base_size = 0.0 if base is None else float(np.abs(base).max())
        self._original = system
        self._order: Indices | None = None
        self._blocks, self._runs = system.blocks(), system.blocks(system.n / len(system.reward))

    @property
    def residual(self) -> float:
        """What the error bound is in proportion to: with a discount, half the span of changes."""
        if self.system.discount < 1:
            return self.system.discount * (self.high - self.low) / 2
        return max(self.high, -self.low)

    @property
    def shift(self) -> float:
        """What to add to the values to centre them between MacQueen's bounds."""
        discount = self.system.discount
        return discount / (1 - discount) * (self.low + self.high) / 2 if discount < 1 else 0.0

    @property
    def size(self) -> float:
        """About the largest of the values sought."""
        shift = self.shift
        return self._base_size or max(-(self.least + shift), self.most + shift)

    def run(self, method: Method) -> None:
        """Improve and evaluate in turn, until the residual meets the goal or is mere rounding."""
        evaluate = method.evaluator(self)
        while not self.backup():
            evaluate()
        if self.goal.polish:
            # Ties are now plain to see, so settle them the same way whatever the method.
            self.policy = only_policy(self.system)
            self.improve(4 * self.target)

    def backup(self) -> bool:
        """Improve the policy, count that as an iteration, and say whether the goal is met."""
        self.improve(self.target / 2)
        self.monitor.swept(self.snapshot)
        if self._aim() and self.base is None and self.goal.tol is None:
            self.goal.observe(self.system.reward[self.policy[self.policy != NONE]])
            self._aim()
        residual = self.residual
        self.monitor.iterated(residual, self.target)
        return residual <= self.target

    def improve(self, tie: float) -> None:
        """One Bellman backup. A state changes its action only for a gain above `tie`."""
        system, policy, old, new = self.system, self.policy, self.values, self.previous
        ceilings = self.screen.ceilings(old) if self.screen else NO_CEILINGS
        results = spread(
            lambda run: bellman.backup(system, policy, old, new, tie, ceilings, *run), self._blocks
        )
        lows, highs, slacks, leasts, mosts = zip(*results, strict=True)
        self.values, self.previous = new, old
        self.low, self.high = self._with_end(min(lows), max(highs))
        self.slack, self.least, self.most = max(slacks), min(leasts), max(mosts)
        reach = max(-self.least, self.most) + max(-self.low, self.high)
        if not math.isfinite(reach):
            raise ConvergenceError("The values overflowed. Scale the rewards down.")
        # A chosen pair's reward and its successors' values are together at most three times that.
        self.noise = 3 * system.rounding * reach

    def sweep(self) -> float:
        """Evaluate the policy by one sweep, and return half the span of the changes."""
        system, policy, old, new = self.system, self.policy, self.values, self.previous
        ranges = spread(lambda run: bellman.sweep(system, policy, old, new, *run), self._runs)
        lows, highs = zip(*ranges, strict=True)
        self.values, self.previous = new, old
        self.monitor.swept(self.snapshot)
        low, high = self._with_end(min(lows), max(highs))
        return (high - low) / 2

    def reorder(self) -> None:
        """Renumber the states so that most transitions lead to earlier ones. Call it only once."""
        old = self.system
        self._order = order = Graph(old).order(self.values)
        self.system = renumber(old, order)
        self.values[:-1] = self.values[order]
        self.previous[:-1] = 0.0
        self.policy = carry(self.policy, old, self.system, order, back=False)
        self.screen = self.screen and Screen(self.system)

    def snapshot(self) -> Snapshot:
        """The values, with their base, and the policy."""
        values, policy = self.result()
        return values if self.base is None else values + self.base, policy

    def result(self) -> Snapshot:
        """Copies of the values and the policy, in the first numbering."""
        if self._order is None:
            return self.values[:-1].copy(), self.policy.copy()
        values = np.empty(self.system.n)
        values[self._order] = self.values[:-1]
        return values, carry(self.policy, self.system, self._original, self._order, back=True)

    def _aim(self) -> bool:
        self.target = max(self.goal.aim(self.size), self.noise)
        return self.residual <= self.target

    def _with_end(self, low: float, high: float) -> tuple[float, float]:
        """The end's value never changes, and that zero belongs in the range."""
        return (min(low, 0.0), max(high, 0.0)) if self.system.can_end else (low, high)
