"""The linear equations of a fixed policy: (I - discount * P) x = b.

They are solved by BiCGSTAB, preconditioned by an incomplete LU factorisation that changes only the
diagonal. What it leaves out is mostly lumped onto the pivots, so smooth errors, which plain sweeps
are slowest to remove, go first. Should that stall, it goes without lumping, and then by sparse LU.
A long, narrow model, such as one stock or queue, goes to LU at the first sign of slowness.
"""

import math
from typing import Any

import numpy as np

from qladder.model.arrays import Floats, Indices
from qladder.planning.linalg.krylov import N_VECTORS, Split, Triangle, bicgstab
from qladder.planning.system import NONE, System
from qladder.runtime.errors import ConvergenceError
from qladder.runtime.jit import inline, kernel, signed, unsigned

# The shares of the dropped entries to lump, in the order tried. All can leave pivots near zero.
LUMPED = (0.9, 0.0)
MAX_PASSES = 2000
# With at least so many states, and steps no longer than this, LU costs about so many passes.
LONG, NARROW, LU_PASSES = 2000, 32, 100
# The two triangles, where each row of the upper one starts, the diagonal, and BiCGSTAB's vectors.
Workspace = tuple[Triangle, Triangle, Indices, Floats, Floats]


class Equations:
    """A solver of the equations of any of a system's policies, which reuses its memory.

    It is quickest when most transitions lead to earlier states. At discount 1 the policy must end.
    Unless it is to `persist`, `improve` gives up when its first way of solving stalls.
    """

    def __init__(self, system: System, persist: bool = True) -> None:
        room = min(len(system.successor), system.n * system.width) + 1
        self.system, self._persist = system, persist
        lower, upper = (
            Triangle(np.empty(room, np.uint32), np.empty(room, np.uint32), np.empty(room))
            for _ in range(2)
        )
        first_upper, self._work = np.zeros(system.n + 1, np.uint32), np.empty((N_VECTORS, system.n))
        self._space = lower, upper, first_upper, np.empty(system.n), self._work
        self._lumped = list(LUMPED)
        self._narrow = LONG <= system.n < 2**22 and _is_narrow(system)
        self._factored: tuple[Indices, Any] | None = None

    @staticmethod
    def nbytes(system: System) -> float:
        """About how much memory is touched."""
        outcomes = len(system.successor) * system.n / max(system.n, len(system.reward))
        return 16 * outcomes + 8 * (N_VECTORS + 2) * system.n

    def improve(self, policy: Indices, values: Floats, reduction: float, enough: float = 0) -> int:
        """Move `values` towards the policy's, until their residual has shrunk by `reduction`.

        Where that is slow, it settles for `enough`. Returns the passes made, or 0 if it gave up.
        """
        step, residual, scale = self._work[:3]
        passes = 1
        while self._lumped:
            taken, converged = self._iterate(self._factor(policy, values), reduction, enough)
            passes += taken
            if converged:
                break
            if not self._persist:
                return 0
        else:
            self._factor(policy, values)
            step = self._lu(policy).solve(residual / scale)
        values[:-1] += step
        return passes

    def visits(self, policy: Indices, source: Floats, reduction: float) -> Floats:
        """The discounted number of visits to each state from `source`: the transposed equations."""
        step, residual, scale = self._work[:3]
        while self._lumped:
            split = self._factor(policy, np.zeros(len(source) + 1)).transposed()
            over_pivot = scale.copy()
            residual[:] = source
            if self._iterate(split, reduction)[1]:
                return np.asarray(step * over_pivot)
        return np.asarray(self._lu(policy).solve(source, "T"))

    def _factor(self, policy: Indices, values: Floats) -> Split:
        """The scaled matrix. The scaled residual goes to `work[1]`, and the scale to `work[2]`."""
        lower, upper, _, diagonal, _ = self._space
        lumped = self._lumped[0] if self._lumped else 0.0
        n_lower, n_upper = _factor(self.system, policy, values, lumped, self._space)
        return Split(lower.head(n_lower), upper.head(n_upper), diagonal)

    def _iterate(self, split: Split, reduction: float, enough: float = 0.0) -> tuple[int, bool]:
        n = self.system.n
        most = LU_PASSES if self._narrow else min(MAX_PASSES, 30 + 10 * math.isqrt(n))
        passes, converged = bicgstab(split, self._work, reduction, max(reduction, enough), most)
        if not converged:
            del self._lumped[: None if self._narrow else 1]
        return passes, converged

    def _lu(self, policy: Indices) -> Any:
        """The last policy's factors are kept, since a chain asks for many sums."""
        from scipy import sparse
        from scipy.sparse.linalg import splu

        if self._factored is None or not np.array_equal(self._factored[0], policy):
            self._factored = None
            moves = self.system.follow(policy).transition_matrix()[:-1, :-1]
            matrix = sparse.eye_array(self.system.n) - self.system.discount * moves
            try:
                self._factored = policy.copy(), splu(matrix.tocsc())
            except RuntimeError:
                raise ConvergenceError(
                    "A policy takes so long to end that rounding swamps its equations. "
                    "Use a lower discount, or a horizon."
                ) from None
        return self._factored[1]


@kernel
def _is_narrow(system: System) -> bool:
    n = len(system.first_pair) - 1
    for state in range(n):
        first, last = system.first_pair[state], system.first_pair[state + 1]
        for outcome in range(system.first_outcome[first], system.first_outcome[last]):
            column = signed(system.successor[outcome])
            if column < n and abs(column - state) > NARROW:
                return False
    return True


@inline
def _put(triangle: Triangle, entry: int, row: int, column: int, weight: float) -> None:
    at = unsigned(entry)
    triangle.row[at], triangle.column[at], triangle.weight[at] = row, column, weight


@kernel
def _factor(
    system: System, policy: Indices, values: Floats, lumped: float, space: Workspace
) -> tuple[int, int]:
    lower, upper, first_upper, diagonal, work = space
    upper_sum, residual, scale = work[0], work[1], work[2]
    n, n_lower, n_upper = len(policy), 0, 0
    for state in range(n):
        pair, first_lower = policy[state], n_lower
        own, gap, row_upper = 1.0, 0.0, 0.0
        if pair != NONE:
            own = 1.0 - system.discount
            gap = system.reward[pair] - own * values[state]
            last = unsigned(system.first_outcome[pair + 1])
            for outcome in range(unsigned(system.first_outcome[pair]), last):
                column = signed(system.successor[outcome])
                weight = system.discount * system.probability[outcome]
                later = (state < column) & (column < n)
                # Written to both sides and kept on one, since a branch here is unpredictable.
                _put(lower, n_lower, state, column, weight)
                _put(upper, n_upper, state, column, weight)
                n_lower, n_upper = n_lower + (column < state), n_upper + later
                own, row_upper = own + weight * (column != state), row_upper + weight * later
                gap += weight * (values[unsigned(column)] - values[state])
        pivot = own
        shared = signed(upper.column[n_upper - 1]) if n_upper > first_upper[state] else n
        for entry in range(unsigned(first_lower), unsigned(n_lower)):
            # Of what an earlier state passes on, the part that comes straight back is not dropped.
            # Nor is a part lumped that goes where this state goes too, such as a common reset.
            column = lower.column[entry]
            first, last = unsigned(first_upper[column]), unsigned(first_upper[column + 1])
            back = alike = 0.0
            for other in range(first, min(last, first + unsigned(4))):
                back += upper.weight[other] * (upper.column[other] == state)
                alike += upper.weight[other] * (upper.column[other] == shared)
            fill = back + lumped * (upper_sum[column] - back - alike)
            pivot -= lower.weight[entry] * fill * scale[column]
        over = 1.0 / pivot
        first_upper[state + 1], upper_sum[state] = n_upper, row_upper
        diagonal[state], residual[state], scale[state] = own * over, gap * over, over
    for entry in range(n_lower):
        lower.weight[entry] *= scale[lower.row[entry]]
    for entry in range(n_upper):
        upper.weight[entry] *= scale[upper.row[entry]]
    return n_lower, n_upper
