"""Results say what really happened in an environment, and refuse another task's policy."""

from dataclasses import replace
from functools import partial

import ale_py
import gymnasium as gym
import pytest
from envs import dqn

import qladder as ql
from qladder.cli import main
from qladder.environments.gym.reading import family_of
from qladder.problems.resolve import resolve

gym.register_envs(ale_py)


class Room(gym.Env):
    """Every step pays 5, and it cuts its own episodes off."""

    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, steps=6, layout=""):
        self.steps, self.left = steps, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.steps
        return 0, {}

    def step(self, action):
        self.left -= 1
        return 0, 5.0, False, self.left == 0, {}


@pytest.mark.parametrize("limit", [None, 50])
def test_an_environment_that_cuts_its_own_episodes_off_is_named(limit):
    given = {"episodes": 3, "max_episode_steps": limit}
    for result in (ql.rollout(Room, **given), ql.train(Room, ql.QLearning(), **given)):
        assert result.notes == (
            "3 of 3 episodes were cut off by the environment itself, after 6 steps.",
        )
    assert "time limit of 4 steps" in ql.rollout(Room, max_episode_steps=4).notes[0]


def test_play_says_what_ended_the_episode(capsys):
    main(["play", f"{__name__}:Room"])
    assert "by the environment itself, after 6 steps" in capsys.readouterr().out
    main(["play", f"{__name__}:Room", "--set", "steps=256"])
    assert "by the default max_episode_steps of 200" in capsys.readouterr().out


class Doubled(gym.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


@pytest.mark.parametrize(
    "wrap", [Doubled, gym.wrappers.NormalizeReward, partial(gym.wrappers.ClipReward, max_reward=1)]
)
def test_changed_rewards_are_marked_where_the_figure_leads(wrap):
    def make():
        return gym.wrappers.TimeLimit(wrap(Room()), 99)

    for result in (
        ql.rollout(make, episodes=2),
        ql.train(make, ql.QLearning(), episodes=2),
        ql.compare(make, {"q": ql.QLearning()}, episodes=2, seeds=1, workers=1),
    ):
        assert "(changed rewards)" in repr(result).splitlines()[0]
        assert type(wrap(Room())).__name__ in repr(result)
    assert "changed" not in repr(ql.rollout(Room))


@pytest.mark.parametrize(
    ("make", "changer"),
    [
        (lambda: gym.vector.SyncVectorEnv([lambda: Doubled(Room())]), "Doubled"),
        (lambda: gym.wrappers.vector.NormalizeReward(gym.make_vec("CartPole-v1")), "Normalize"),
        (lambda: gym.wrappers.vector.ClipReward(gym.make_vec("CartPole-v1"), 0, 1), "ClipReward"),
        (lambda: gym.make_vec("ALE/Pong-v5"), "reward_clipping"),
        (lambda: gym.make_vec("ALE/Pong-v5", reward_clipping=False), None),
        (lambda: gym.make_vec("CartPole-v1"), None),
    ],
)
def test_changed_rewards_are_found_in_vectors(make, changer):
    with resolve(make) as env:
        assert changer in env.notes[0] if changer else not env.notes


def test_info_says_which_action_was_played():
    mdp = ql.from_function(lambda s, a: [(1, 1, a)], 0, lambda s: [[10, 20, 30], [20, 30]][s])
    env = ql.to_gymnasium(mdp)
    env.reset(seed=0)
    for asked, played in ((0, 0), (0, 1), (2, 2)):
        _, reward, _, _, info = env.step(asked)
        assert (info["played_action"], reward) == (played, mdp.actions[played])


def test_a_policy_for_one_game_is_refused_on_another():
    pong = family_of(gym.make("ALE/Pong-v5"))
    assert (
        pong == family_of(gym.make("PongNoFrameskip-v4")) == family_of(gym.make_vec("ALE/Pong-v5"))
    )
    game = partial(gym.make, obs_type="ram", max_episode_steps=3)
    policy = ql.train(game("ALE/Pong-v5"), dqn(), steps=3).policy
    ql.rollout(game("Pong-v4"), policy, episodes=1)
    with pytest.raises(ql.Error, match=r"pong, not .*space_invaders"):
        ql.rollout(game("ALE/SpaceInvaders-v5"), policy, episodes=1)
    # A policy saved before tasks were told apart names only the class.
    ql.rollout(game("ALE/Pong-v5"), replace(policy, family="AtariEnv"), episodes=1)


class Maze(Room):
    pass


class Vault(Room):
    pass


@pytest.mark.parametrize(
    "tasks",
    [
        [(Maze, {}), (Maze, {"steps": 3}), (Vault, {})],
        [(Room, {"layout": "a"}), (Room, {"layout": "a", "steps": 3}), (Room, {"layout": "b"})],
    ],
)
def test_tasks_are_told_apart_by_their_class_or_their_id(tasks, monkeypatch):
    names = "First-v0", "FirstSmall-v0", "Second-v0"
    for name, (kind, options) in zip(names, tasks, strict=True):
        spec = gym.envs.registration.EnvSpec(name, kind, kwargs=options)
        monkeypatch.setitem(gym.registry, name, spec)
    run = ql.train("First-v0", ql.QLearning(), steps=9)
    assert ql.rollout("FirstSmall-v0", run).mean == 15
    with pytest.raises(ql.Error, match="was made for Room: "):
        ql.rollout("Second-v0", run)
    with pytest.raises(ql.Error, match="not the same problem"):
        ql.resume(run, "Second-v0", steps=9)


class Shop(gym.Env):
    """`stock` is both a parameter and the state."""

    observation_space, action_space = gym.spaces.Discrete(9), gym.spaces.Discrete(2)

    def __init__(self, price=1, stock=8):
        self.price, self.stock = price, stock

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock = 8
        return self.stock, {}

    def step(self, action):
        self.stock -= 1
        return self.stock, float(self.price * action), self.stock == 0, False, {}


@pytest.mark.parametrize(
    ("make", "part"),
    [
        (lambda: Shop(price=500), "setting price"),
        (lambda: gym.wrappers.TransformReward(Shop(), lambda r: 500 * r), "reward wrappers"),
    ],
)
def test_a_run_is_neither_resumed_nor_replaced_under_other_rewards(make, part, tmp_path):
    given = {"steps": 11, "checkpoint": tmp_path / "run"}
    run = ql.train(Shop(), ql.QLearning(), **given)
    with pytest.raises(ql.Error, match=f"differs in its {part}"):
        ql.resume(run, make(), steps=5)
    with pytest.raises(ql.Error, match="holds a run on another problem"):
        ql.train(make(), ql.QLearning(), **given)
    assert ql.train(Shop, ql.QLearning(), **given).steps == 11


@pytest.mark.parametrize("steps", [8, 9, 11])
def test_an_environments_state_is_not_taken_for_a_setting(steps):
    shop = Shop()
    run = ql.train(shop, ql.QLearning(), steps=steps)
    ql.rollout(shop, run, episodes=1)
    for problem in (shop, Shop(price=1.0), Shop):
        assert ql.resume(run, problem, steps=5).steps == steps + 5


def test_changed_rewards_stay_marked_through_a_log():
    env = gym.wrappers.TransformReward(Shop(), lambda r: 500 * r)
    log = ql.rollout(env, episodes=20, seed=0, log=True).log
    assert "TransformReward" in repr(ql.train(log, ql.QLearning(), discount=0.9))
