"""The intervals cover the truth as often as they claim."""

import numpy as np
import pytest
from scipy import stats

from qladder.results.statistics import mean_and_iqm, win_intervals, win_probability

TRIES = 400
# Three standard errors of a 95% share.
SLACK = 3 * np.sqrt(0.95 * 0.05 / TRIES)


def covered(intervals, truth):
    return np.mean([low <= truth <= high for _, low, high in intervals])


@pytest.mark.parametrize("n", [2, 3, 5, 30])
def test_intervals_cover_the_mean_and_iqm_of_normal_samples(n):
    samples = np.random.default_rng(n).normal(7, 2, (TRIES, n))
    for intervals in zip(*map(mean_and_iqm, samples), strict=True):
        assert 0.94 - SLACK < covered(intervals, 7) < 0.995


def test_intervals_cover_skewed_samples():
    samples = np.random.default_rng(0).exponential(size=(TRIES, 60))
    means, iqms = zip(*map(mean_and_iqm, samples), strict=True)
    middle = stats.expon.expect(lb=np.log(4 / 3), ub=np.log(4), conditional=True)
    assert covered(means, 1) == pytest.approx(0.95, abs=SLACK)
    assert covered(iqms, middle) == pytest.approx(0.95, abs=SLACK)


def test_on_many_seeds_it_is_the_normal_interval():
    sample = np.random.default_rng(0).gamma(4, size=4001)
    mean, iqm = mean_and_iqm(sample)
    assert mean.value == pytest.approx(sample.mean())
    assert iqm.value == pytest.approx(stats.trim_mean(sample, 0.25))
    assert mean.high - mean.low == pytest.approx(2 * 1.96 * stats.sem(sample), rel=0.08)


@pytest.mark.parametrize("sample", [[], [3.0], [1.0, 2.0, -np.inf]])
def test_no_interval_is_made_up(sample):
    assert np.isnan([interval[1:] for interval in mean_and_iqm(np.array(sample))]).all()


def test_the_probability_is_mann_and_whitneys():
    ours, theirs = np.random.default_rng(0).integers(5, size=(2, 50)).astype(float)
    expected = stats.mannwhitneyu(ours, theirs).statistic / 50**2
    assert win_probability(ours, theirs) == pytest.approx(expected)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_rounding_wins_nothing(unit):
    exact = unit * np.array([0.3, 0.3, -np.inf])
    assert win_probability(unit * np.array([0.1 + 0.2, 0.3 + 1e-13, -np.inf]), exact) == 0.5
    assert win_probability(1.000001 * exact, exact) == pytest.approx(6.5 / 9)


@pytest.mark.parametrize("n", [1, 3, 10, 300])
@pytest.mark.parametrize(("lead", "shared"), [(0, 0), (1, 0), (3, 0), (0.5, 0.8)])
def test_intervals_cover_the_probability_of_a_win(n, lead, shared):
    """`shared` is the correlation of the two runs that have one seed."""
    rng = np.random.default_rng(n)
    draws = rng.multivariate_normal([lead, 0], [[1, shared], [shared, 1]], (TRIES, n))
    intervals = win_intervals([tuple(draw.T) for draw in draws])
    assert covered(intervals, stats.norm.cdf(lead / np.sqrt(2))) > 0.95 - SLACK
    if n == 300 and not lead:
        width = 2 * 1.96 * np.sqrt(1 / (6 * n))
        assert np.mean([high - low for _, low, high in intervals]) == pytest.approx(width, rel=0.1)


@pytest.mark.parametrize("n", [3, 20])
def test_a_clean_sweep_gets_the_exact_binomial_bound(n):
    (interval,) = win_intervals([(np.ones(n), np.zeros(n))])
    assert interval == pytest.approx((1, stats.binomtest(n, n).proportion_ci().low, 1), abs=0.002)
