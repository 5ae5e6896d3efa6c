"""Learning as a whole: where it converges, what it reports, and that it repeats."""

import gymnasium as gym
import numpy as np
import pytest

import qladder as ql

CONTROL = [
    ql.QLearning(),
    ql.QLearning(temperature=ql.Decay(5, 1)),
    ql.DoubleQLearning(),
    ql.DynaQ(planning_steps=3),
    ql.Sarsa(),
    ql.Sarsa(n_step=3),
    ql.Sarsa(lam=0.7),
    ql.ExpectedSarsa(),
    ql.MonteCarlo(),
]
PREDICTION = [ql.TDPrediction(), ql.TDPrediction(lam=0.7), ql.MonteCarloPrediction()]
SETTLING = ql.Visits(scale=5)


def random_mdp(seed, **options):
    """Five states and an end, with noisy rewards and some actions unavailable."""
    rng = np.random.default_rng(seed)
    moves = rng.dirichlet([1] * 6, (6, 3))
    rewards = rng.normal(size=(6, 3, 6))
    rewards[np.arange(3), rng.integers(3, size=3)] = -np.inf
    return ql.from_arrays(moves, rewards, terminal=5, discount=0.8, **options)


def soft(mdp, q, epsilon):
    available = ~np.isnan(q)
    odds = epsilon * available / np.maximum(1, available.sum(axis=1, keepdims=True))
    odds[np.arange(len(q)), np.nan_to_num(q, nan=-np.inf).argmax(axis=1)] += 1 - epsilon
    return odds


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", [ql.QLearning, ql.DoubleQLearning, ql.DynaQ])
def test_off_policy_control_converges_to_the_optimal_q(kind, seed):
    mdp = random_mdp(seed, minimize=seed == 2)
    run = ql.train(mdp, kind(step_size=SETTLING, epsilon=1), steps=600_000, seed=seed)
    np.testing.assert_allclose(run.q, ql.solve(mdp).q, atol=0.06)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (ql.Sarsa, {}),
        (ql.Sarsa, {"n_step": 3}),
        (ql.Sarsa, {"lam": 0.7}),
        (ql.Sarsa, {"lam": 0.7, "trace": "accumulating"}),
        (ql.ExpectedSarsa, {}),
        (ql.MonteCarlo, {}),
        (ql.MonteCarlo, {"first_visit": False}),
    ],
)
def test_on_policy_control_converges_to_the_best_exploring_policy(kind, settings, seed):
    mdp = random_mdp(seed)
    q = ql.solve(mdp).q
    for _ in range(10):
        q = ql.evaluate(mdp, soft(mdp, q, 0.5)).q
    run = ql.train(
        mdp, kind(step_size=SETTLING, epsilon=0.5, **settings), steps=1_500_000, seed=seed
    )
    np.testing.assert_allclose(run.q, q, atol=0.08)


@pytest.mark.parametrize("off_policy", [False, True])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (ql.TDPrediction, {"step_size": SETTLING}),
        (ql.TDPrediction, {"step_size": SETTLING, "n_step": 3}),
        (ql.TDPrediction, {"step_size": SETTLING, "lam": 0.7}),
        (ql.TDPrediction, {"step_size": SETTLING, "lam": 0.7, "trace": "accumulating"}),
        (ql.MonteCarloPrediction, {}),
        (ql.MonteCarloPrediction, {"first_visit": False}),
        (ql.MonteCarloPrediction, {"weighted": False}),
    ],
)
def test_prediction_converges_to_the_exact_values(kind, settings, off_policy):
    for seed in range(3):
        mdp = random_mdp(seed)
        q = ql.solve(mdp).q
        target, behaviour = soft(mdp, q, 0.5), soft(mdp, q, 0.8) if off_policy else None
        algorithm = kind(target, behaviour=behaviour, **settings)
        run = ql.train(mdp, algorithm, steps=1_000_000, seed=seed, scores=1)
        errors = run.values - ql.evaluate(mdp, target).values
        assert abs(errors).max() < 0.06
        assert run.scores.gap[0] == pytest.approx(np.sqrt(np.mean(errors[:5] ** 2)))


@pytest.mark.parametrize("algorithm", CONTROL + PREDICTION, ids=repr)
def test_a_time_limit_is_not_the_end(algorithm):
    mdp = ql.from_arrays([[1]], [1], discount=0.9)
    for problem, limit in [(mdp, 5), (ql.to_gymnasium(mdp, max_episode_steps=5), None)]:
        steady = type(algorithm)(**vars(algorithm) | {"step_size": 0.5})
        run = ql.train(problem, steady, episodes=400, max_episode_steps=limit, seed=0)
        assert run.q[0, 0] == pytest.approx(10)
        assert (run.steps, set(run.returns), run.truncated.all()) == (2000, {5}, True)


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ({"epsilon": 0}, [0.25, 0.25, 0.25, 0.25, 0]),
        ({"epsilon": 0.4, "initial": [[0, 1, 1, 0, 9], [0] * 5]}, [0.1, 0.4, 0.4, 0.1, 0]),
        (
            {"temperature": 2, "initial": 2 * np.log([[1, 2, 3, 4, 9], [1] * 5])},
            [0.1, 0.2, 0.3, 0.4, 0],
        ),
    ],
)
def test_exploration_splits_ties_and_skips_unavailable_actions(settings, shares):
    mdp = ql.from_arrays(np.tile([0, 1], (2, 5, 1)), [[0, 0, 0, 0, -np.inf]] * 2, terminal=1)
    for problem in (mdp, ql.to_gymnasium(mdp)):
        run = ql.train(problem, ql.QLearning(step_size=0, **settings), steps=20_000, seed=0)
        assert run.visits[0] / 20_000 == pytest.approx(shares, abs=0.015)
        assert run.visits[0, 4] == 0
        assert np.isnan(run.q[0, 4])


def test_the_simulator_draws_each_outcome_as_often_as_the_model_says():
    odds = np.random.default_rng(0).dirichlet([0.5] * 12)
    mdp = ql.from_function(lambda s, a: [(p, s, k, True) for k, p in enumerate(odds)], 0, ["go"])
    counts = np.bincount(ql.rollout(mdp, episodes=10**6, seed=0).returns.astype(int), minlength=12)
    assert (abs(counts - 1e6 * odds) <= 4.5 * np.sqrt(1e6 * odds) + 1).all()


def test_the_cliff_study():
    """The means are those of 4,000 seeds of an independent implementation, each within 0.11."""
    kinds = {"sarsa": ql.Sarsa, "q": ql.QLearning, "expected": ql.ExpectedSarsa}
    learners = {name: kind(step_size=0.5, epsilon=0.1) for name, kind in kinds.items()}
    study = ql.compare("cliff", learners, episodes=500, seeds=1000)
    summary = study.summary()
    assert summary["training_return"].to_list() == pytest.approx([-27.1, -50.1, -20.8], abs=0.8)
    assert summary["training_return"][0] == pytest.approx(study.returns["sarsa"][:, 400:].mean())
    assert study.returns["q"].min() < -1000
    assert summary["never_ends"].to_list() == pytest.approx([1 / 6, 0, 0], abs=0.04)
    assert -18 < summary["greedy_value"][0] < -16
    assert (summary["greedy_value"][1], study.optimum) == pytest.approx((-13, -13))
    stuck = int(np.argmax(study.never_ends["sarsa"]))
    assert ql.rollout("cliff", study.policy("sarsa", stuck), episodes=1).truncated.all()


@pytest.mark.parametrize(
    ("problem", "share"),
    [("cliff", 0.01), ("snakes", 0.01), ("Taxi-v4", 0.01), ("FrozenLake-v1", 0.05)],
)
def test_q_learnings_defaults_come_close_to_the_optimum(problem, share):
    mdp = ql.from_gymnasium(problem) if "-v" in problem else problem
    study = ql.compare(mdp, {"q": ql.QLearning()}, steps=2_000_000, seeds=range(100, 120))
    assert np.count_nonzero(study.optimum - study.greedy["q"] <= share * abs(study.optimum)) >= 19


@pytest.mark.parametrize("algorithm", CONTROL + PREDICTION, ids=repr)
@pytest.mark.parametrize("problem", ["snakes", "FrozenLake-v1"])
def test_neither_chunks_nor_scoring_change_a_run(algorithm, problem, monkeypatch):
    whole = ql.train(problem, algorithm, steps=3000, seed=5)
    monkeypatch.setattr("qladder.learning.tabular.learner.LARGEST_CHUNK", 7)
    pieces = ql.train(problem, algorithm, steps=3000, seed=5, scores=11)
    np.testing.assert_array_equal(whole.q, pieces.q)
    np.testing.assert_array_equal(whole.returns, pieces.returns)
    assert not np.array_equal(
        whole.lengths, ql.train(problem, algorithm, steps=3000, seed=6).lengths
    )


def test_a_run_with_no_seed_records_one_that_repeats_it():
    run = ql.train("snakes", ql.Sarsa(), episodes=20)
    assert (
        run.returns.tolist()
        == ql.train("snakes", ql.Sarsa(), episodes=20, seed=run.seed).returns.tolist()
    )


def test_scores_are_exact():
    run = ql.train("snakes", ql.QLearning(), episodes=300, seed=0, scores=3)
    value = ql.evaluate("snakes", run.policy).start_value
    assert run.scores.at.tolist() == [100, 200, 300]
    assert (run.scores.value[-1], run.scores.gap[-1]) == pytest.approx(
        (value, 70.523809524 - value)
    )


def test_costs_keep_their_sign():
    mdp = ql.from_pairs([[0, 1], [0, 1]], [5, 2], [0, 0], ["dear", "cheap"], minimize=True)
    run = ql.train(mdp, ql.QLearning(), episodes=500, seed=0)
    assert (run.action(0), run.value(0), set(run.returns)) == ("cheap", pytest.approx(2), {2, 5})
    assert ql.rollout(mdp, run.policy).mean == 2


def test_blackjack():
    """Sutton and Barto's Example 5.4: a soft 13 against a 2, sticking on 20, is worth -0.2772."""

    class SoftThirteen(gym.Wrapper):
        def reset(self, **options):
            super().reset(**options)
            table = self.unwrapped
            table.player, table.dealer[0] = [1, 2], 2
            return (13, 2, 1), {}

    policy = {(s, d, ace): int(s < 20) for s in range(32) for d in range(11) for ace in (0, 1)}
    env = SoftThirteen(gym.make("Blackjack-v1"))
    run = ql.train(env, ql.MonteCarloPrediction(policy), episodes=15_000, discount=1, seed=0)
    assert run.value((13, 2, 1)) == pytest.approx(-0.277204, abs=0.03)


def test_multi_discrete_observations():
    space = gym.spaces.MultiDiscrete([4, 12], start=[1, -5])
    cliff = gym.make("CliffWalking-v1")
    env = gym.wrappers.TransformObservation(cliff, lambda s: np.divmod(s, 12) + space.start, space)
    run = ql.train(env, ql.QLearning(), steps=40_000, discount=1, seed=0)
    assert run.policy(np.array([4, -5])) == 0
    assert ql.rollout(env, run.policy, episodes=1).mean == -13


@pytest.mark.parametrize("algorithm", CONTROL, ids=repr)
def test_a_mask_that_changes_from_step_to_step_is_part_of_the_state(algorithm):
    """Action 1 pays 1 and is allowed half the time, so what follows any step is worth 1."""

    class Sometimes(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return 0, self.offer()

        def step(self, action):
            assert self.mask[action]
            return np.array(0), float(action), False, False, self.offer()

        def offer(self):
            self.mask = [1, int(self.np_random.random() < 0.5)]
            return {"action_mask": self.mask}

    run = ql.train(Sometimes, algorithm, steps=10_000, discount=0.5, max_episode_steps=9, seed=0)
    assert run.q[0] == pytest.approx([0.5, 1.5], abs=0.15)
    assert run.visits.sum() == 10_000


def test_a_mask_that_changes_is_always_obeyed():
    class Fickle(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(3)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.mask = self.np_random.permutation([1, 1, 0])
            return 0, {"action_mask": self.mask}

        def step(self, action):
            assert self.mask[action]
            return 0, float(action), True, False, {}

    run = ql.train(Fickle, ql.QLearning(), episodes=2000, seed=0)
    assert run.q[0] == pytest.approx([0, 1, 2])
    assert run.policy(0, action_mask=[1, 1, 0]) == 1
    assert set(ql.rollout(Fickle, run.policy, seed=0).returns) == {1, 2}


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: ql.train("cliff", ql.Sarsa()), "one budget"),
        (lambda: ql.train("cliff", ql.Sarsa, steps=1), r"such as QLearning\(\)"),
        (lambda: ql.train("CartPole-v1", ql.Sarsa(), steps=1), "DiscretizeObservation"),
        (lambda: ql.train("Pendulum-v1", ql.Sarsa(), steps=1), "Discretize"),
        (lambda: ql.train("cliff", ql.Sarsa(initial=[1, 2, 3]), steps=1), r"shape \(48, 4\)"),
        (lambda: ql.train("cliff", ql.TDPrediction(behaviour=[0] * 48), steps=1), "never takes"),
        (lambda: ql.train("Blackjack-v1", ql.Sarsa(), steps=1, scores=1), "no transition table"),
        (lambda: ql.rollout("gambler", [49] * 101), "state 1 the unavailable action 50"),
        (lambda: ql.compare("cliff", {"a": ql.Sarsa()}, steps=1, seeds=[1, 1]), "distinct"),
        (lambda: ql.Sarsa(epsilon=1.5), "epsilon must be"),
        (lambda: ql.Sarsa(step_size=ql.Decay(2, 0)), "step_size must be"),
        (lambda: ql.Sarsa(n_step=2, lam=0.5), "choose one"),
        (lambda: ql.QLearning(epsilon=0.1, temperature=1), "Choose one"),
    ],
)
def test_a_bad_request_is_refused(attempt, message):
    with pytest.raises(ql.Error, match=message):
        attempt()
