"""Models large enough to take the fast paths, against linear programmes and closed forms."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import optimize, sparse

import qladder as ql


def banded(seed, n, actions, width, *, shuffled=False, ending=0.0):
    """Each action jumps a little way, to `width` neighbouring states. Wide rows mix fast."""
    rng = np.random.default_rng(seed)
    state, action = np.divmod(np.arange(n * actions), actions)
    lowest = np.clip(state + rng.integers(-width, 2, len(state)), 0, n - width)
    odds = rng.dirichlet(np.ones(width), len(state)) * (1 - ending)
    columns = lowest[:, None] + np.arange(width)
    label = rng.permutation(n) if shuffled else np.arange(n)
    cells = np.repeat(np.arange(len(state)), width), label[columns].ravel()
    moves = sparse.csr_array((odds.ravel(), cells), shape=(len(state), n))
    rewards = rng.normal(size=len(state)) + np.sin(state / 20)
    full = sparse.hstack([moves, np.full((len(state), 1), ending)]) if ending else moves
    leaving = sparse.csr_array((np.ones(len(state)), (np.arange(len(state)), label[state])))
    return ql.from_pairs(full, rewards, label[state], action), moves, rewards, leaving


SHAPES = [(300, 3, 3), (2100, 4, 3), (120, 16, 30), (600, 10, 10)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(("discount", "ending"), [(0.9, 0), (0.999, 0), (1, 0.01)])
def test_against_a_linear_programme(shape, shuffled, discount, ending):
    mdp, moves, rewards, leaving = banded(sum(shape), *shape, shuffled=shuffled, ending=ending)
    ones = np.ones(shape[0])
    truth = optimize.linprog(ones, discount * moves - leaving, -rewards, bounds=(None, None)).x
    scale = abs(truth).max()
    for method, tol in [
        (None, None),
        (None, scale / 20),
        (ql.Automatic(lean=True), scale / 1000),
        (ql.PolicyIteration(), None),
        (ql.GeneralizedPolicyIteration(), scale / 20),
    ]:
        best = ql.solve(mdp, method, discount=discount, tol=tol)
        assert best.error_bound <= (tol or 1.001e-6 * scale)
        earned = ql.evaluate(mdp, best.policy, discount=discount)
        for values in (truth, earned.values[: shape[0]]):
            slack = 1e-7 * scale + earned.error_bound
            assert abs(best.values[: shape[0]] - values).max() <= best.error_bound + slack


@pytest.mark.parametrize("shape", [(60, 4, 6), (120, 16, 30)], ids=str)
def test_the_average_against_a_linear_programme(shape):
    mdp, moves, rewards, leaving = banded(1, *shape, shuffled=True)
    # The least g such that g + h >= r + Ph for some h: the best gain from any state.
    bounds = sparse.hstack([moves - leaving, -np.ones((len(rewards), 1))])
    truth = optimize.linprog(np.eye(shape[0] + 1)[-1], bounds, -rewards, bounds=(None, None)).fun
    assert ql.solve(mdp, average=True).values.max() == pytest.approx(truth, abs=1e-7)


@pytest.mark.parametrize("penalty", [1e3, 1e10])
def test_scattered_penalties_do_not_lead_rough_solves_astray(penalty):
    """At discount 1 they can make a policy look good that all but never ends."""
    for seed in range(25):
        rng, state = np.random.default_rng(seed), np.repeat(np.arange(400), 4)
        to = np.clip(state[:, None] + rng.integers(-20, 22, (1600, 3)), 0, 399)
        cells = np.repeat(np.arange(1600), 3), to.ravel()
        moves = sparse.csr_array((rng.dirichlet([1] * 3, 1600).ravel(), cells), (1600, 400))
        rewards = np.where(rng.random(1600) < 0.1, -penalty, -rng.random(1600))
        mdp = ql.from_pairs(moves, rewards, state, np.tile(range(4), 400), terminal=[199, 399])
        best = ql.solve(mdp, discount=1, max_iterations=200)
        other = ql.solve(mdp, ql.PolicyIteration(), discount=1)
        assert abs(best.values - other.values).max() <= best.error_bound + other.error_bound


def test_a_long_fair_walk_at_discount_1():
    n = 200_000
    best = ql.solve(ql.problems.random_walk(n))
    assert abs(best.values[1:-1] - np.arange(1, n + 1) / (n + 1)).max() <= best.error_bound <= 1e-6


def test_threads_agree_exactly():
    mdp = banded(0, 20_000, 6, 6)[0]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: ql.solve(mdp, discount=0.9).values, range(4)))
    assert all(np.array_equal(values, results[0]) for values in results)


def _start_value(_=None):
    return ql.solve(banded(0, 20_000, 6, 6)[0], discount=0.9).start_value


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_worker_forked_after_a_parallel_solve_can_solve():
    expected = _start_value()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(_start_value).get(60) == expected


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize(
    "endless",
    [
        "ql.solve(ql.from_arrays(sparse.eye_array(10**6), range(10**6)), ql.ValueIteration(), "
        "discount=1 - 1e-9, progress=True)",
        "ql.train(ql.problems.forest(), ql.QLearning(), steps=10**14, progress=True)",
    ],
)
def test_long_work_shows_progress_and_stops_on_ctrl_c(endless):
    code = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"import qladder as ql; from scipy import sparse; {endless}"
    )
    terminal = {**os.environ, "TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1", "TERM": "xterm"}
    with subprocess.Popen(
        [sys.executable, "-c", code], stderr=subprocess.PIPE, env=terminal
    ) as job:
        try:
            shown = b""
            while b"sweep" not in shown and b"steps" not in shown:
                shown += job.stderr.read1()
                assert job.poll() is None
                time.sleep(0.01)
            job.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in job.communicate(timeout=30)[1]
        finally:
            job.kill()


def test_a_long_narrow_model_takes_no_more_passes_for_being_longer():
    """From the middle of n places, a fair walk leaves after n * n / 4 over its variance."""
    passes = []
    for n in (4000, 40_000):
        jumps = sparse.diags_array([0.1, 0.2, 0.4, 0.2, 0.1], offsets=range(-2, 3), shape=(n, n))
        moves = sparse.hstack([jumps, 1 - jumps.sum(axis=1).round(9)[:, None]])
        moves = sparse.vstack([moves, sparse.eye_array(1, n + 1, k=n)])
        mdp = ql.from_arrays(moves, np.ones(n + 1), terminal=n, minimize=True)
        best = ql.solve(mdp, discount=1)
        assert best.value(n // 2) == pytest.approx(n * n / 4 / 1.2, rel=2e-3)
        passes.append(best.sweeps)
    assert passes[1] < 2 * passes[0]
