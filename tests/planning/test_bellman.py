"""The Bellman operator against dense matrices, and a method that is written over it alone."""

import numpy as np
import oracles
import pytest

import qladder as ql
from qladder.planning.bellman import Bellman
from qladder.planning.methods import Method
from qladder.planning.methods.policy_evaluation import evaluate_policy
from qladder.planning.monitor import Monitor
from qladder.planning.system import from_model

DISCOUNT = 0.9


def dense(n, actions):
    """An operator, with the probabilities and the reward of each state and action."""
    rng = np.random.default_rng(n)
    moves, rewards = rng.dirichlet(np.ones(n), (n, actions)), rng.normal(size=(n, actions))
    state, action = np.divmod(np.arange(n * actions), actions)
    mdp = ql.from_pairs(moves.reshape(-1, n), rewards.ravel(), state, action)
    return Bellman(from_model(mdp, DISCOUNT), Monitor()), moves, rewards


@pytest.mark.parametrize("reordered", [False, True])
@pytest.mark.parametrize(("n", "actions", "eliminates"), [(6, 3, False), (100, 8, True)])
def test_a_backup_is_the_optimality_equation(n, actions, eliminates, reordered):
    bellman, moves, rewards = dense(n, actions)
    expected = np.cos(np.arange(n))
    values, policy = bellman.initial(expected)
    assert bool(bellman.elimination) == eliminates
    if reordered:
        bellman.reorder(values, policy)
    for _ in range(5):
        q = rewards + DISCOUNT * moves @ expected
        values, expected = bellman.backup(values, policy, 0.0).values, q.max(axis=1)
        found, pairs = bellman.restored(values, policy)
        assert found == pytest.approx(expected)
        np.testing.assert_array_equal(pairs % actions, q.argmax(axis=1))
    assert bellman.monitor.sweeps == 5


def test_iterative_policy_evaluation_reaches_the_linear_solution():
    bellman, moves, rewards = dense(6, 3)
    values, policy = bellman.initial()
    taken = np.arange(6), policy % 3
    truth = np.linalg.solve(np.eye(6) - DISCOUNT * moves[taken], rewards[taken])
    assert evaluate_policy(bellman, values, policy, 300)[:-1] == pytest.approx(truth)
    evaluate_policy(bellman, values, policy, 300, lambda sweeps, change: sweeps == 2)
    assert bellman.monitor.sweeps == 302


class DampedIteration(Method):
    title = "damped iteration"

    def run(self, bellman, stop, start):
        values, policy = bellman.initial(start)
        backup = bellman.backup(values, policy, stop.tie)
        while not stop.converged(backup):
            values = 0.8 * backup.values + 0.2 * backup.previous
            backup = bellman.backup(values, policy, stop.tie)
        return backup


@pytest.mark.parametrize(
    ("criterion", "worth"),
    [
        ({"discount": 0.5}, lambda model, policy: oracles.discounted(model, policy, 0.5)),
        ({"discount": 1}, oracles.total),
        ({"average": True}, oracles.gain),
    ],
)
def test_a_new_method_gets_each_criterions_bound(criterion, worth):
    for seed in range(10):
        model = oracles.random_model(seed, rewards=(-2, -1, 0))
        best = ql.solve(oracles.as_mdp(model), DampedIteration(), **criterion)
        assert best.method == "damped iteration"
        assert oracles.error(best.values, oracles.best(model, worth)) <= best.error_bound + 1e-15
