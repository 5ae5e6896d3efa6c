"""Estimates across seeds, with 95% bootstrap intervals. The draws are seeded, so they repeat."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qladder.model.arrays import Floats

RESAMPLES = 2000
TAIL = 0.025
# Results this close, for their size, are a tie. Equal policies' values differ by rounding.
ROUNDING = 1e-9


class Interval(NamedTuple):
    """An estimate and the ends of its 95% interval, which are NaN if it has none."""

    value: float
    low: float = np.nan
    high: float = np.nan


def mean_and_iqm(sample: Floats) -> tuple[Interval, Interval]:
    """The mean and the interquartile mean. One number, or an infinite one, gives no interval.

    Plain percentile intervals are too narrow on few seeds, so these are stretched by as much as
    Student's interval exceeds the normal one.
    """
    return _mean_and_iqm(np.sort(np.asarray(sample, np.float64)).tobytes())


@lru_cache(maxsize=256)  # a report asks for the same ones many times
def _mean_and_iqm(key: bytes) -> tuple[Interval, Interval]:
    from scipy.special import ndtri, stdtrit

    ordered = np.frombuffer(key)
    n = len(ordered)
    if n == 0:
        return Interval(np.nan), Interval(np.nan)
    middle = slice(n // 4, n - n // 4)

    def both(rows: Floats) -> Floats:
        return np.stack([rows.mean(axis=-1), rows[..., middle].mean(axis=-1)], axis=-1)

    with np.errstate(invalid="ignore"):
        values = both(ordered)
    if n == 1 or not np.isfinite(ordered).all():
        return Interval(float(values[0])), Interval(float(values[1]))
    rng = np.random.default_rng(0)
    picks = (np.sort(rng.integers(n, size=shape, dtype=np.int32)) for shape in _blocks(n))
    draws = np.concatenate([both(ordered.take(rows)) for rows in picks])
    stretch = np.sqrt(n / (n - 1)) * stdtrit(n - 1, TAIL) / ndtri(TAIL)
    low, high = values + stretch * (np.quantile(draws, [TAIL, 1 - TAIL], axis=0) - values)
    mean, iqm = (Interval(*row) for row in np.stack([values, low, high], axis=1).tolist())
    return mean, iqm


def win_probability(ours: Floats, theirs: Floats) -> float:
    """The chance that a draw from `ours` is above one from `theirs`. A tie counts half."""
    return float(_beaten(ours, theirs).mean())


def win_intervals(pairs: list[tuple[Floats, Floats]]) -> list[Interval]:
    """`win_probability` with an interval, for pairs of samples over the same seeds.

    It is a Bayesian bootstrap of each seed's influence. A seed keeps one weight on both sides,
    since runs that share it may be correlated. Each bound allows for one more seed that goes the
    other way, as Clopper and Pearson's does: three wins out of three prove little.
    """
    if not pairs:
        return []
    won = np.stack([_beaten(ours, theirs) for ours, theirs in pairs], axis=1)
    lost = np.stack([_beaten(theirs, ours) for ours, theirs in pairs], axis=1)
    n, values = len(won), won.mean(axis=0)
    influence = won + (1 - lost) - values
    rng = np.random.default_rng(0)
    weights = (rng.standard_exponential(shape) for shape in _blocks(n))
    draws = np.concatenate([w @ influence / w.sum(axis=1, keepdims=True) for w in weights])
    # Evenly spaced quantiles of the share that the further seed leaves to the others.
    kept = ((np.arange(RESAMPLES)[:, None] + 0.5) / RESAMPLES) ** (1 / n)
    low = np.quantile(kept * draws, TAIL, axis=0)
    high = np.quantile(kept * draws + 1 - kept, 1 - TAIL, axis=0)
    return [Interval(*row) for row in np.stack([values, low, high], axis=1).clip(0, 1).tolist()]


def _beaten(ours: Floats, theirs: Floats) -> Floats:
    """For each of ours, the share of theirs that it beats."""
    ordered, both = np.sort(theirs), np.concatenate([ours, theirs])
    sizes = abs(both[np.isfinite(both)])
    margin = ROUNDING * np.median(sizes) if len(sizes) else 0.0
    below = ordered.searchsorted(ours - margin, "left")
    below_or_tied = ordered.searchsorted(ours + margin, "right")
    return np.asarray((below + below_or_tied) / (2 * len(theirs)))


def _blocks(n: int) -> Iterator[tuple[int, int]]:
    """The shapes of blocks of resamples, each small enough for the processor's cache."""
    rows = max(1, 2**17 // n)
    return ((min(rows, RESAMPLES - done), n) for done in range(0, RESAMPLES, rows))


def mean_and_margin(samples: Floats) -> tuple[Floats | float, Floats | float]:
    """The mean along the first axis, and half the width of Student's 95% interval for it."""
    from scipy.special import stdtrit

    count = len(samples)
    if count == 0:
        return np.nan, np.nan
    mean = samples.mean(axis=0)
    if count == 1 or not np.isfinite(samples).all():
        return mean, np.nan * mean
    return mean, stdtrit(count - 1, 1 - TAIL) * samples.std(axis=0, ddof=1) / np.sqrt(count)
