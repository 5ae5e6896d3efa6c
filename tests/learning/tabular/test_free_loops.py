"""Learning at discount 1, where some steps pay nothing."""

import gymnasium as gym
import numpy as np
import pytest
from envs import dqn

import qladder as ql

LEARNERS = [
    ql.QLearning(),
    ql.DoubleQLearning(),
    ql.DynaQ(),
    ql.Sarsa(),
    ql.ExpectedSarsa(),
    ql.MonteCarlo(),
]
each_learner = pytest.mark.parametrize("learner", LEARNERS, ids=lambda learner: learner.title)


def corridor(near, far, **options):
    """Walking and waiting are free. The doors are 2 steps to the left and 5 to the right."""

    def outcomes(place, move):
        place += move
        return [(1, place, {0: near, 7: far}.get(place, 0), place in (0, 7))]

    return ql.from_function(outcomes, 2, [0, -1, 1], discount=1, **options)


@pytest.mark.parametrize("as_model", [True, False])
def test_q_learning_crosses_the_lake(as_model):
    lake = ql.from_gymnasium("FrozenLake-v1")
    problem, seeds = (lake, 10) if as_model else ("FrozenLake-v1", 2)
    given = {"steps": 100_000, "discount": 1}
    runs = [ql.train(problem, ql.QLearning(), **given, seed=seed) for seed in range(seeds)]
    in_time = np.array([ql.evaluate(lake, run).value_within_limit for run in runs])
    assert (in_time >= 0.7).mean() >= 0.9
    assert np.mean([run.value(0) for run in runs]) == pytest.approx(14 / 17, abs=0.06)


@each_learner
def test_every_learner_walks_straight_to_the_prize(learner):
    mdp = corridor(near=0, far=-3, minimize=True)
    run = ql.train(mdp, learner, steps=30_000, seed=0)
    played = ql.rollout(mdp, run, episodes=1)
    assert (played.mean, played.lengths[0]) == (-3, 5)
    assert run.value(2) == pytest.approx(-3, abs=0.01)


@each_learner
def test_every_learner_idles_where_that_is_best(learner):
    mdp = corridor(near=-1, far=-2)
    run = ql.train(mdp, learner, steps=30_000, seed=0, max_episode_steps=50)
    assert ql.evaluate(mdp, run).start_value == run.value(2) == 0


@pytest.mark.parametrize("initial", [0, 9])
@pytest.mark.parametrize(("far", "steps"), [(1, 2), (1.0001, 5)])
def test_a_tie_ends_soonest_and_the_least_gain_is_worth_the_walk(initial, far, steps):
    mdp = corridor(near=1, far=far)
    run = ql.train(mdp, ql.QLearning(initial=initial, epsilon=1), steps=50_000, seed=0)
    assert ql.rollout(mdp, run, episodes=1).lengths[0] == steps
    assert run.value(2) == pytest.approx(far)


def test_a_tie_with_no_loop_ends_soonest_too():
    mdp = ql.from_function(lambda s, a: [(1, s + a, s + a > 3, s + a > 3)], 0, [1, 2], discount=1)
    run = ql.train(mdp, ql.QLearning(), steps=20_000, seed=0)
    assert ql.rollout(mdp, run, episodes=1).lengths[0] == 2


def test_dqn_walks_straight_to_the_prize():
    mdp = corridor(near=0, far=-3, minimize=True)
    run = ql.train(mdp, dqn(epsilon=1.0), steps=6000, seed=0, max_episode_steps=50)
    played = ql.rollout(mdp, run, episodes=1)
    assert (played.mean, played.lengths[0]) == (-3, 5)


class Market(gym.Env):
    """Waiting is free and selling pays 1. Half the time there is an offer of 2."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {"action_mask": [1, 1, 0]}

    def step(self, action):
        return 0, action, action > 0, False, {"action_mask": [1, 1, self.np_random.integers(2)]}


def test_it_waits_only_until_the_mask_allows_the_best_way_out():
    run = ql.train(Market, ql.QLearning(), steps=5000, discount=1, seed=0)
    assert ql.rollout(Market, run, episodes=20, seed=0, max_episode_steps=99).mean == 2


def test_the_gambler_never_stakes_nothing():
    mdp = ql.problems.gambler(goal=8, zero_stake=True)
    run = ql.train(mdp, ql.QLearning(), steps=200_000, seed=0)
    assert 0 not in run.policy.to_dict().values()
    assert run.value(4) == pytest.approx(0.4, abs=0.05)


@pytest.mark.parametrize("learner", LEARNERS[:2], ids=lambda learner: learner.title)
def test_pausing_changes_nothing(learner, tmp_path):
    lake, given = ql.from_gymnasium("FrozenLake-v1"), {"steps": 20_000, "discount": 1, "seed": 0}
    whole = ql.train(lake, learner, **given)
    part = ql.train(
        lake, learner, **given, scores=7, callback=lambda at: at.steps > 9000, callback_every=777
    )
    ql.save(part, tmp_path / "part.qladder")
    rest = ql.resume(ql.load(tmp_path / "part.qladder"), lake)
    assert part.stopped
    np.testing.assert_array_equal(rest.q, whole.q)
    np.testing.assert_array_equal(rest.policy, whole.policy)


def test_a_run_saved_without_its_moves_resumes():
    mdp = corridor(near=0, far=1)
    run = ql.train(mdp, ql.QLearning(), steps=1000, seed=0)
    del run.state["learner"]["free_steps"]
    assert ql.rollout(mdp, ql.resume(run, mdp, steps=9000), episodes=1).lengths[0] == 5
