"""BiCGSTAB with a triangular preconditioner, compiled as one loop.

SciPy's cannot share the preconditioner's passes with the product's, and spends longer in Python
than a small model takes in all.
"""

from typing import NamedTuple

import numpy as np

from qladder.model.arrays import Floats, Indices
from qladder.runtime.jit import inline, kernel, unsigned, vectorised

N_VECTORS = 7
# About the cost of setting a solve up, in passes: stopping any sooner saves little.
FEW_PASSES = 8


class Triangle(NamedTuple):
    """Entries sorted by row. One flat loop over them has no branch to mispredict."""

    row: Indices
    column: Indices
    weight: Floats

    def head(self, count: int) -> "Triangle":
        return Triangle(self.row[:count], self.column[:count], self.weight[:count])


class Split(NamedTuple):
    """The matrix diagonal - lower - upper, preconditioned by (I - lower)(I - upper)."""

    lower: Triangle
    upper: Triangle
    diagonal: Floats

    def transposed(self) -> "Split":
        # Sorted by column now, an order in which the substitutions are just as valid.
        lower, upper = (Triangle(t.column, t.row, t.weight) for t in (self.upper, self.lower))
        return Split(lower, upper, self.diagonal)


@inline
def _solve_lower(lower: Triangle, x: Floats) -> None:
    for entry in range(len(lower.row)):
        x[lower.row[entry]] += lower.weight[entry] * x[lower.column[entry]]


@inline
def _solve_upper(upper: Triangle, x: Floats) -> None:
    for step in range(len(upper.row)):
        entry = unsigned(len(upper.row) - 1 - step)
        x[upper.row[entry]] += upper.weight[entry] * x[upper.column[entry]]


@inline
def _apply(split: Split, x: Floats, out: Floats, back: Floats) -> None:
    """The preconditioned product, in one pass over the matrix by Eisenstat's trick."""
    for i in range(len(x)):
        back[i] = x[i]
    _solve_upper(split.upper, back)
    for i in range(len(x)):
        out[i] = x[i] + (split.diagonal[i] - 2.0) * back[i]
    _solve_lower(split.lower, out)
    for i in range(len(x)):
        out[i] += back[i]


@vectorised
def _dot(x: Floats, y: Floats) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@inline
def _advance(x: Floats, r: Floats, size: float, along: Floats, image: Floats, goal: float) -> bool:
    """Take a step, and say whether every residual is now within `goal`."""
    within = 0
    for i in range(len(x)):
        x[i] += size * along[i]
    for i in range(len(x)):
        r[i] -= size * image[i]
        within += abs(r[i]) <= goal
    return within == len(x)


@kernel
def bicgstab(
    split: Split, work: Floats, reduction: float, enough: float, most: int
) -> tuple[int, bool]:
    """Solve for the right side `work[1]` into `work[0]`.

    It stops when the largest residual has shrunk by `reduction`, or after a few passes by `enough`.

    Returns:
        The number of passes, at most `most`, and whether it converged.
    """
    x, r, shadow, p, v, t, back = work[0], work[1], work[2], work[3], work[4], work[5], work[6]
    _solve_lower(split.lower, r)
    largest = 0.0
    for i in range(len(x)):
        largest = max(largest, abs(r[i]))
    for i in range(len(x)):
        # The usual choice, the residual alone, breaks down when that is sparse.
        x[i], p[i], shadow[i] = 0.0, r[i], r[i] + largest * (i * 40503 % 65536) / 65536e3
    rho, goal = _dot(shadow, r), largest * reduction
    passes, done = 0, largest == 0.0
    while not done and passes < most and np.isfinite(rho):
        goal = largest * (reduction if passes < FEW_PASSES else enough)
        _apply(split, p, v, back)
        passes += 1
        alpha = rho / _dot(shadow, v)
        done = _advance(x, r, alpha, p, v, goal)
        if done:
            break
        _apply(split, r, t, back)
        passes += 1
        along, length = _dot(t, r), _dot(t, t)
        # Sleijpen and van der Vorst's floor on omega, without which a strong drift stalls it.
        omega = np.copysign(max(abs(along) / length, 0.7 * np.sqrt(_dot(r, r) / length)), along)
        done = _advance(x, r, omega, r, t, goal)
        before, rho = rho, _dot(shadow, r)
        beta = rho / before * alpha / omega
        for i in range(len(x)):
            p[i] = r[i] + beta * (p[i] - omega * v[i])
    _solve_upper(split.upper, x)
    return passes, done
