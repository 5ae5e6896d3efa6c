import numpy as np
import pytest

import qladder as ql


@pytest.mark.parametrize(("discount", "value"), [(0.95, 19.371368375), (0.75, 1.933438986)])
def test_tiger(discount, value):
    best = ql.solve("tiger", discount=discount)
    assert best.start_value == pytest.approx(value, abs=1e-5)
    assert "1/10,000" in best.notes[0]


def test_tigers_policy_earns_its_value_when_played_on_the_hidden_state():
    tiger, rng = ql.problems.tiger(), np.random.default_rng(0)
    best, returns, actions = ql.solve(tiger, discount=0.75), [], {}
    for _ in range(600):
        belief, side, total = tiger.start_belief, rng.integers(2), 0.0
        for step in range(30):
            if belief not in actions:
                actions[belief] = best.action(tiger.nearest(belief))
            action = actions[belief]
            if action == "listen":
                reward, heard = -1, side if rng.random() < 0.85 else 1 - side
            else:
                reward = -100 if action == ["open left", "open right"][side] else 10
                side, heard = rng.integers(2, size=2)
            belief = tiger.update(belief, action, tiger.observations[heard])
            total += 0.75**step * reward
        returns.append(total)
    assert abs(np.mean(returns) - best.start_value) < 3.5 * np.std(returns) / np.sqrt(600)


def lookahead(moves, sights, rewards, belief, steps):
    """The exact value, over the whole tree of actions and observations."""
    if steps == 0:
        return 0.0
    return max(
        belief @ rewards[:, a]
        + sum(
            lookahead(moves, sights, rewards, belief @ moves[:, a] * seen, steps - 1)
            for seen in sights[a].T
        )
        for a in range(moves.shape[1])
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_grid_errs_upward_and_less_as_it_gets_finer(seed):
    rng = np.random.default_rng(seed)
    moves, sights = rng.dirichlet([0.5] * 3, (3, 2)), rng.dirichlet([0.5] * 2, (2, 3))
    rewards, start = rng.normal(size=(3, 2)), rng.dirichlet([1] * 3)
    truth, errors = lookahead(moves, sights, rewards, start, 5), []
    for resolution in (1, 4, 100):
        mdp = ql.from_pomdp(moves, sights, rewards, start=start, resolution=resolution)
        assert mdp.coarseness <= 1 / resolution + 1e-12
        errors.append(ql.solve(mdp, horizon=5).start_value - truth)
    assert errors[0] + 1e-9 >= errors[1] >= errors[2] - 1e-9 >= -2e-9
    assert errors[2] < 0.01


def test_seeing_everything_is_the_plain_model_with_its_endings():
    rng = np.random.default_rng(0)
    moves, rewards = rng.dirichlet([1] * 4, (4, 2)), rng.normal(size=(4, 2))
    options = {"start": 0, "terminal": 3, "discount": 1, "minimize": True}
    seen = ql.from_pomdp(moves, [np.eye(4)] * 2, rewards, **options)
    plain = ql.from_arrays(moves, rewards, **options)
    assert seen.coarseness == 0
    assert ql.solve(seen).start_value == pytest.approx(ql.solve(plain).start_value)


def test_bad_observations_are_refused():
    with pytest.raises(ql.Error, match="State 1, action 0: the observations"):
        ql.from_pomdp(np.eye(2)[:, None], [[[1, 0], [0.5, 0.4]]], [[0], [1]])
    with pytest.raises(ql.Error, match="cannot follow"):
        ql.problems.tiger(accuracy=1).update((1, 0), "listen", "hear right")
