"""The default solver: generalized policy iteration that suits its evaluation to the model."""

import math
from dataclasses import dataclass

from qladder.model.arrays import Floats, Indices
from qladder.planning.bellman import Backup, Bellman
from qladder.planning.linalg.equations import Equations
from qladder.planning.methods import Method, StoppingRule
from qladder.planning.methods.exact_evaluation import EXACT, ExactEvaluation
from qladder.planning.methods.policy_evaluation import evaluate_policy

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
# Past this many, values are crossing the model a state at a time, and only ordered backups help.
REORDER_ROUNDS = 60


@dataclass(frozen=True)
class Automatic(Method):
    """Sweeps while those converge fast, then Gauss-Seidel backups and Krylov solves.

    Args:
        lean: Whether to work within half the model's own memory, which is slower on a model that
            mixes slowly. By default, only for a model over 1 GiB. Ignored at discount 1.
    """

    lean: bool | None = None

    title = "automatic"
    exact = True

    def run(self, bellman: Bellman, stop: StoppingRule, start: Floats | None) -> Backup:
        values, policy = bellman.initial(start)
        lean = bellman.system.nbytes > 2**30 if self.lean is None else self.lean
        evaluation = _Evaluation(bellman, stop, lean and bellman.discount < 1, start is None)
        backup = bellman.backup(values, policy, stop.tie)
        while not stop.converged(backup):
            backup = bellman.backup(evaluation.after(backup), policy, stop.tie)
        return backup


class _Evaluation:
    """Policy evaluation by sweeps, then by rough linear solves, and lastly by exact ones."""

    def __init__(self, bellman: Bellman, stop: StoppingRule, lean: bool, cold: bool) -> None:
        self._bellman, self._stop, self._lean, self._cold = bellman, stop, lean, cold
        self._actions = len(bellman.reward) / bellman.n_states
        self._sweeping = lean or (bellman.discount < 1 and bellman.n_outcomes > TINY)
        self._backup_cost = min(self._actions, 1 + bellman.n_outcomes / (2 * TINY))  # in sweeps
        self._linear: ExactEvaluation | None = None
        self._ordered = self._exactly = False
        self._rounds = self._setbacks = 0
        self._lowest = math.inf

    def after(self, backup: Backup) -> Floats:
        """The values for the next backup."""
        values, policy = backup.values, backup.policy
        self._rounds += 1
        if self._sweeping:
            values = self._sweep(values, policy, backup.residual)
            self._sweeping &= self._rounds < MANY_ROUNDS
            if self._sweeping:
                return values
        if self._ordered or self._lean:
            if not self._ordered or self._rounds > 12:
                self._bellman.gauss_seidel(values, policy, backward=True)
            self._bellman.gauss_seidel(values, policy)
        self._prepare(values, policy)
        if self._linear is None:
            for _ in range(1 + self._rounds // MANY_ROUNDS):
                values = self._sweep(values, policy, backup.residual)
        elif self._exactly:
            self._linear.solve(values, policy)
        elif not self._solve_roughly(self._linear, values, policy, backup.residual):
            self._exactly = True
            values[:], policy[:] = self._restart
            self._linear = ExactEvaluation(self._bellman, values, policy, guess=False)
            self._linear.solve(values, policy)
        return values

    def _sweep(self, values: Floats, policy: Indices, first: float) -> Floats:
        """Shrink the residual tenfold from `first`. Give sweeps up if they will take too long."""
        target, cost = self._stop.target, self._backup_cost
        switch_cost = LEAN_SWITCH_COST if self._lean else SWITCH_COST

        def done(sweeps: int, residual: float) -> bool:
            if residual <= max(first / 10, target / 2):
                return True
            spent = cost <= FEW_ACTIONS or self._bellman.monitor.sweeps >= 3 * cost
            if not (self._sweeping and sweeps >= 3 and spent):
                return False
            affordable = math.log(first / residual) / sweeps * switch_cost * cost
            self._sweeping = affordable >= math.log(residual / target)
            return not self._sweeping

        return evaluate_policy(self._bellman, values, policy, int(max(8, cost)), done)

    def _solve_roughly(
        self, linear: ExactEvaluation, values: Floats, policy: Indices, residual: float
    ) -> bool:
        """A rough solve can undo an improvement. Return False if it takes exact ones to go on."""
        self._setbacks += residual >= self._lowest
        enough = 0.15 * 0.5 ** min(30, max(0, self._setbacks - 2))
        if self._lowest < math.inf:  # the faster the residual falls, the more a closer solve pays
            enough = min(enough, (residual / self._lowest) ** 1.5)
        # Without a discount, rough values can make a policy look good that all but never ends.
        misled = self._setbacks > 4 or residual > 10 * self._lowest
        self._lowest = min(self._lowest, residual)
        reduction = max(EXACT, min(0.1, 0.2 * self._stop.target / residual))
        if misled and self._bellman.discount == 1:
            return False
        return linear.solve(values, policy, reduction, enough)

    def _prepare(self, values: Floats, policy: Indices) -> None:
        """Set up reordering and linear solves, once each has become worth its cost."""
        bellman = self._bellman
        if self._lean:
            # The solve's own vectors, and the copies of them that are returned, come first.
            own = 48 * bellman.n_states + 8 * len(bellman.reward) * bool(bellman.elimination)
            spare = bellman.system.nbytes / 2 - own
            if self._linear is None and Equations.nbytes(bellman.system) <= spare:
                self._linear = ExactEvaluation(bellman, values, policy, guess=False)
        elif not self._ordered:
            cheap = self._actions <= FEW_ACTIONS or bellman.n_outcomes <= TINY
            early = cheap or bellman.discount == 1
            self._ordered = early or self._rounds >= REORDER_ROUNDS
            if self._ordered:
                bellman.reorder(values, policy)
            if self._ordered or self._linear is None:
                guess, persist = early and self._cold, bellman.discount < 1
                self._linear = ExactEvaluation(bellman, values, policy, guess, persist)
            if bellman.discount == 1:  # where exact solves begin again, should rough ones mislead
                self._restart = values.copy(), policy.copy()
