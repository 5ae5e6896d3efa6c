import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import qladder as ql


class Corridor(gym.Env):
    """Places and moves are both -1, 0 and 1. Reaching 1 ends it, and each step costs 1."""

    observation_space = action_space = gym.spaces.Discrete(3, start=-1)

    def __init__(self):
        clipped = {(s, a): max(-1, min(1, s + a)) for s in (-1, 0, 1) for a in (-1, 0, 1)}
        self.P = {s: {} for s in (-1, 0, 1)}
        for (s, a), to in clipped.items():
            self.P[s][a] = [(1.0, to, -1.0, to == 1)]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = -1
        return self.place, {}

    def step(self, action):
        _, self.place, reward, terminated = self.P[self.place][action][0]
        return self.place, reward, terminated, False, {}


@pytest.mark.parametrize(
    ("env", "criterion", "value"),
    [
        ("Taxi-v4", {"discount": 0.99}, 6.327464),
        ("Taxi-v4", {"discount": 1}, 7.93),
        ("FrozenLake-v1", {"discount": 1}, 14 / 17),
        ("FrozenLake-v1", {"discount": 0.99}, 0.542025932),
        ("FrozenLake-v1", {"horizon": 100}, 0.744190288),
        ("FrozenLake-v1", {"horizon": 200}, 0.816733505),
        ("CliffWalkingSlippery-v1", {"discount": 1}, -64.70917591),
    ],
)
def test_planning_on_a_table(env, criterion, value):
    best = ql.solve(ql.from_gymnasium(gym.make(env)), **criterion)
    assert best.start_value == pytest.approx(value, abs=1e-6)
    left_out = "Cliff" not in env and criterion != {"horizon": 100}
    assert ("time limit" in repr(best)) == left_out


def sticky(env):
    rng = np.random.default_rng(0)
    return gym.wrappers.TransformAction(env, lambda a: 0 if rng.random() < 0.2 else a, None)


@pytest.mark.parametrize(
    "make",
    [
        lambda: gym.make("Taxi-v4", fickle_passenger=True),
        lambda: gym.wrappers.TransformReward(gym.make("Taxi-v4"), lambda r: r / 10),
        # Random play almost never reaches this goal.
        lambda: gym.wrappers.TransformReward(gym.make("CliffWalking-v1"), lambda r: max(r, -99)),
        lambda: gym.wrappers.TransformReward(gym.make("FrozenLake8x8-v1"), lambda r: 10 * r),
        lambda: gym.wrappers.TransformReward(gym.make("qladder/Snakes-v0"), abs),
        lambda: sticky(gym.make("FrozenLake-v1")),
        lambda: gym.wrappers.FlattenObservation(gym.make("FrozenLake-v1")),
    ],
)
def test_a_table_that_is_not_the_environment_is_refused(make):
    with pytest.raises(ql.Error, match=r"table and the steps of .* disagree"):
        ql.from_gymnasium(make())


def test_a_harmless_wrapper_is_accepted_and_left_as_it_was():
    env = gym.wrappers.TransformReward(gym.make("FrozenLake-v1", is_slippery=False), float)
    env.reset(seed=0)
    env.step(2)
    assert ql.solve(env, discount=0.5).start_value == pytest.approx(0.5**5)
    assert env.step(2)[0] == 2


def test_spaces_that_do_not_start_at_zero():
    best = ql.solve(Corridor(), discount=1)
    run = ql.train(Corridor, ql.QLearning(), steps=3000, discount=1, seed=0)
    for policy in (best.policy, run.policy):
        assert [policy(-1), policy(0)] == [1, 1]
        assert ql.rollout(Corridor(), policy, episodes=2).returns.tolist() == [-2, -2]
    assert (best.start_value, run.value(-1)) == pytest.approx((-2, -2))


def test_a_policy_that_never_ends_is_cut_off_and_that_is_said():
    played = ql.rollout("CliffWalking-v1", np.full(48, 3), episodes=1)
    assert (played.lengths[0], played.truncated[0]) == (10_000, True)
    assert "cut off, by the default max_episode_steps of 10,000" in played.notes[0]


def test_an_ids_time_limit_can_be_replaced():
    south = np.zeros(500, int)
    for limit, length in [(None, 200), (300, 300), (7, 7)]:
        assert (
            ql.rollout("Taxi-v4", south, episodes=1, max_episode_steps=limit).lengths[0] == length
        )


def test_our_cliffs_policy_is_refused_by_gymnasiums():
    ours = ql.solve("cliff").policy
    with pytest.raises(ql.Error, match="actions may mean something else"):
        ql.rollout("CliffWalking-v1", ours)
    with pytest.raises(ql.Error, match="actions may mean something else"):
        ql.evaluate("cliff", ql.solve("CliffWalking-v1", discount=1).policy)
    assert ql.rollout("qladder/Cliff-v0", ours, episodes=1).mean == -13


@pytest.mark.parametrize("name", ["cliff", "snakes", "gambler", "stock", "random_walk"])
def test_a_model_as_an_environment(name):
    mdp = ql.problems.BUILT_IN[name]()
    check_env(ql.to_gymnasium(mdp))
    best = ql.solve(mdp, horizon=40)
    for problem in (ql.to_gymnasium(mdp), mdp):
        played = ql.rollout(problem, best.policy, episodes=400, seed=0)
        assert abs(played.mean - best.start_value) <= 4 * played.standard_error + 1e-9


def test_an_unavailable_action_gains_nothing():
    mdp = ql.from_pairs([[1, 0], [0, 1]], [-3, 5], [0, 1], ["wait", "win"], start=0, minimize=True)
    env = ql.to_gymnasium(mdp)
    assert env.reset()[1]["action_mask"].tolist() == [1, 0]
    assert env.step(1)[:3] == (0, 3, False)


@pytest.mark.parametrize("imports", ["qladder, gymnasium", "gymnasium, qladder"])
def test_the_environments_are_registered_in_either_order(imports):
    code = f"import {imports}; print(gymnasium.make('qladder/Cliff-v0').reset()[0])"
    assert subprocess.check_output([sys.executable, "-W", "error", "-c", code]).strip() == b"36"


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        ("Blackjack-v1", "no transition table"),
        ("Taxi-v3", "Taxi-v4"),
        ("clif", "mean 'cliff'"),
        (3, "not a problem"),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_what_cannot_be_planned_on_is_refused(problem, message):
    with pytest.raises(ql.Error, match=message):
        ql.solve(problem, discount=0.9)
