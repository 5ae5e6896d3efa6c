"""The default solver, which watches how a model behaves and picks its steps to suit."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from qladder.planning.bellman import gauss_seidel
from qladder.planning.exact import EXACT, ExactEvaluator
from qladder.planning.iterate import Iterate
from qladder.planning.linear import Equations

# Under this many outcomes, a pass costs about what the call does, so the fewest steps win.
TINY = 20_000
# Reordering a model, and solving its equations, costs about as much as this many backups.
SWITCH_COST = 25
# Without the reordered copy, what follows the switch is so much weaker that it seldom pays.
LEAN_SWITCH_COST = 200
# With more actions a state than this, a copy of them all is dear beside the policy's own rows.
FEW_ACTIONS = 12
# Past this many improvements, sweeps are too weak an evaluation.
MANY_ROUNDS = 25
# Past this many, news is crossing the model a state at a time, and only ordered backups help.
CRAWLING_ROUNDS = 60


@dataclass(frozen=True)
class Automatic:
    """Sweeps while those converge fast, then Gauss-Seidel backups and Krylov solves.

    Args:
        lean: Whether to work within half the model's own memory, which is slower on a model that
            mixes slowly. By default, only for a model over 1 GiB. Ignored at discount 1.
    """

    lean: bool | None = None

    title: ClassVar[str] = "automatic"
    exact: ClassVar[bool] = True
    max_iterations: ClassVar[int] = 10_000

    def evaluator(self, iterate: Iterate) -> Callable[[], None]:
        system = iterate.system
        lean = system.nbytes > 2**30 if self.lean is None else self.lean
        return _Steps(iterate, lean and system.discount < 1)


class _Steps:
    def __init__(self, iterate: Iterate, lean: bool) -> None:
        system = iterate.system
        self._iterate, self._lean = iterate, lean
        self._actions = len(system.reward) / system.n
        self._sweeping = lean or (system.discount < 1 and len(system.successor) > TINY)
        # What a backup costs, in sweeps.
        self._backup = min(self._actions, 1 + len(system.successor) / (2 * TINY))
        self._solve: ExactEvaluator | None = None
        self._ordered = self._careful = False
        self._rounds = self._setbacks = 0
        self._lowest = math.inf

    def __call__(self) -> None:
        self._rounds += 1
        if self._sweeping:
            self._sweeping = self._sweep() and self._rounds < MANY_ROUNDS
            if self._sweeping:
                return
        if self._ordered or self._lean:
            self._improve_in_place()
        self._prepare()
        if self._solve is None:
            for _ in range(1 + self._rounds // MANY_ROUNDS):
                self._sweep()
        elif self._careful:
            self._solve(EXACT)
        else:
            self._solve_roughly(self._solve)

    def _solve_roughly(self, solve: ExactEvaluator) -> None:
        """A rough solve can undo an improvement. Exact ones cannot, so setbacks call for care."""
        iterate = self._iterate
        residual = iterate.residual
        self._setbacks += residual >= self._lowest
        enough = 0.15 * 0.5 ** min(30, max(0, self._setbacks - 2))
        if self._lowest < math.inf:  # the faster the residual falls, the more a closer solve pays
            enough = min(enough, (residual / self._lowest) ** 1.5)
        # Without a discount, rough values can make a policy look good that all but never ends.
        astray = self._setbacks > 4 or residual > 10 * self._lowest
        self._lowest = min(self._lowest, residual)
        reduction = max(EXACT, min(0.1, 0.2 * iterate.target / residual))
        if iterate.system.discount < 1:
            solve(reduction, enough)
        elif astray or not solve.attempt(reduction, enough):
            self._careful = True
            self._solve = solve.restarted()
            self._solve(EXACT)

    def _sweep(self) -> bool:
        """Shrink the residual tenfold by sweeps. Say whether sweeps will reach the goal in time."""
        iterate = self._iterate
        first, cost = iterate.residual, LEAN_SWITCH_COST if self._lean else SWITCH_COST
        for count in range(1, int(max(8, self._backup)) + 1):
            residual = iterate.sweep()
            if residual <= max(first / 10, iterate.target / 2):
                break
            spent = self._backup <= FEW_ACTIONS or iterate.monitor.sweeps >= 3 * self._backup
            if self._sweeping and count >= 3 and spent:
                affordable = math.log(first / residual) / count * cost * self._backup
                if affordable < math.log(residual / iterate.target):
                    return False
        return True

    def _improve_in_place(self) -> None:
        iterate = self._iterate
        both_ways = not self._ordered or self._rounds > 12
        for backward in (True, False) if both_ways else (False,):
            gauss_seidel(iterate.system, iterate.values, iterate.policy, backward, False)

    def _prepare(self) -> None:
        """Set up the dearer steps, once each has become worth its cost."""
        iterate, system = self._iterate, self._iterate.system
        if self._lean:
            # The iterate's own vectors, and the copies of them that are returned, come first.
            spare = (
                system.nbytes / 2 - 48 * system.n - 8 * len(system.reward) * bool(iterate.screen)
            )
            if self._solve is None and Equations.nbytes(system) <= spare:
                self._solve = ExactEvaluator(iterate, guess=False)
        elif not self._ordered:
            cheap = self._actions <= FEW_ACTIONS or len(system.successor) <= TINY
            early = cheap or system.discount == 1
            self._ordered = early or self._rounds >= CRAWLING_ROUNDS
            if self._ordered:
                iterate.reorder()
            if self._ordered or self._solve is None:
                self._solve = ExactEvaluator(iterate, guess=early and iterate.cold)
