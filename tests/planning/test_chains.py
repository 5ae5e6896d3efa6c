import numpy as np
import oracles
import pytest
from scipy import sparse

import qladder as ql


def birth_death(n, up):
    return sparse.diags_array(
        [np.full(n - 1, 1 - up), np.r_[1 - up, np.zeros(n - 2), up], np.full(n - 1, up)],
        offsets=[-1, 0, 1],
    )


@pytest.mark.parametrize("seed", range(40))
def test_random_reducible_chains_against_exact_fractions(seed):
    model = oracles.random_model(seed, ending=0, size=9)
    model = {state: offers or {0: [(1.0, state, 0, False)]} for state, offers in model.items()}
    moves = [row[:-1] for row in oracles.induced(model, next(oracles.policies(model)))[0][:-1]]
    matrix, n = np.array(moves, float), len(moves)
    chain = ql.chain(matrix)
    closed = sorted(map(sorted, oracles.closed_classes(moves)))
    assert chain.classes(closed=True) == closed
    reach = oracles.reachable(moves)
    classes = {tuple(j for j in sorted(reach[i]) if i in reach[j]) for i in range(n)}
    assert chain.classes() == sorted(map(list, classes))

    limit = np.array(
        [oracles.long_run_mean(moves, row) for row in np.eye(n, dtype=int).tolist()], float
    ).T
    absorbed = np.array([limit[:, members].sum(axis=1) for members in closed]).T
    firsts = [members[0] for members in closed]
    np.testing.assert_allclose(chain.stationary_distributions().toarray(), limit[firsts], atol=1e-9)
    np.testing.assert_allclose(chain.absorption().toarray(), absorbed, atol=1e-9)
    np.testing.assert_allclose(chain.hitting_probability(closed[0]), absorbed[:, 0], atol=1e-9)
    np.testing.assert_allclose(chain.long_run(start=n - 1), limit[-1], atol=1e-9)
    stopped = {state: 0 for members in closed for state in members}
    times = np.array(oracles.sums(moves, [1] * n, fixed=stopped), float)
    np.testing.assert_allclose(chain.hitting_time(), times, atol=1e-8)
    assert (np.isinf(chain.hitting_time(closed[0])) == (absorbed[:, 0] < 1 - 1e-12)).all()
    for steps in (0, 7, 5001):
        expected = np.linalg.matrix_power(matrix, steps)[0]
        np.testing.assert_allclose(chain.distribution(steps, start=0), expected, atol=1e-9)


@pytest.mark.parametrize("up", [0.3, 0.7])
def test_a_long_queue_is_geometric_from_its_busy_end(up):
    shares = ql.chain(birth_death(200_000, up)).stationary()[:: 1 if up < 0.5 else -1]
    assert shares[:50] == pytest.approx(4 / 7 * (3 / 7) ** np.arange(50), abs=1e-12)


def test_ruin_in_a_long_fair_game():
    n = 100_000
    chain, k = ql.chain(ql.problems.random_walk(n - 1)), np.arange(n + 1)
    np.testing.assert_allclose(chain.hitting_time(), k * (n - k), rtol=0, atol=1e-6 * n * n / 4)
    np.testing.assert_allclose(chain.absorption().toarray()[:, 1], k / n, atol=1e-6)


def test_very_many_classes_stay_sparse():
    n = 100_000
    targets = np.arange(2 * n) // 2 * 2
    chain = ql.chain(
        sparse.csr_array((np.ones(2 * n), (np.arange(2 * n), targets)), (2 * n, 2 * n))
    )
    assert chain.stationary_distributions().nnz == n
    assert chain.absorption().indices.tolist() == (targets // 2).tolist()
    with pytest.raises(ql.Error, match="100,000 closed classes"):
        chain.stationary()


def test_shares_that_rounding_would_hide_are_refused():
    """Two wells, with a barrier that is crossed about once in 1e38 steps."""
    up = np.r_[np.full(40, 0.1), np.full(41, 0.9)]
    matrix = np.diag(up[:-1], 1) + np.diag(1 - up[1:], -1)
    with pytest.raises(ql.ConvergenceError):
        ql.chain(matrix + np.diag(1 - matrix.sum(axis=1))).stationary()


def test_a_policys_chain_ends_where_its_episodes_do():
    best = ql.solve("Taxi-v4", discount=1)
    chain = ql.chain(best.mdp, best.policy)
    assert chain.start @ chain.hitting_time() == pytest.approx(21 - 7.93)
    with pytest.raises(ql.Error, match="Pass a policy"):
        ql.chain(best.mdp)
    lake = ql.solve("FrozenLake-v1", discount=1)
    assert ql.chain(lake.mdp, lake.policy).hitting_probability(15)[0] == pytest.approx(14 / 17)


def test_an_ending_in_a_state_that_also_goes_on_gets_a_state_of_its_own():
    chain = ql.chain(ql.from_function(lambda s, a: [(0.75, s, 0), (0.25, s, 0, True)], "on", [0]))
    assert chain.states == ["on", "<end>"]
    assert chain.hitting_time("<end>") == pytest.approx([4, 0])
    with pytest.raises(ql.Error, match="Some episodes end on reaching 'on'"):
        chain.hitting_time("on")


@pytest.mark.parametrize("n", [30, 90, 300])
def test_what_the_graph_settles_needs_no_arithmetic(n):
    """A queue that ends on overflow, which at 300 places takes 1e53 steps."""
    matrix = birth_death(n, 0.4).toarray()
    matrix[-1] = last = np.eye(n)[-1]
    chain = ql.chain(matrix)
    assert chain.long_run(0).tolist() == chain.stationary().tolist() == last.tolist()
    assert chain.hitting_probability(n - 1).min() == chain.absorption().toarray().min() == 1


def test_absorption_that_rounding_would_hide_is_refused():
    up = np.r_[0, np.full(49, 0.7), np.full(50, 0.3), 0]
    matrix = np.diag(up[:-1], 1) + np.diag(np.r_[1 - up[1:-1], 0], -1)
    chain = ql.chain(matrix + np.diag(1 - matrix.sum(axis=1)).round(9))
    for question in (lambda: chain.long_run(50), chain.absorption):
        with pytest.raises(ql.ConvergenceError, match="The chain takes so long"):
            question()
