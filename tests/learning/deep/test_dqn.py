"""DQN on tiny problems whose Q-values are known."""

from functools import partial

import equinox as eqx
import gymnasium as gym
import jax
import numpy as np
import pytest
from envs import Corridor, dqn, stacked_catch
from gymnasium import spaces

import qladder as ql


def q_of(run, places):
    return np.array([run.policy.q_values([place]) for place in places])


@pytest.mark.parametrize(
    "switches",
    [
        {},
        {"n_step": 1, "double": False, "layer_norm": False, "normalize": False, "persistence": 1},
        {"dueling": True, "prioritized": True, "tau": 0.1, "target_every": 1},
    ],
    ids=["default", "plain", "the others"],
)
def test_values_are_discounted_and_stop_at_termination(switches):
    """Half the steps are random to the last, and the values are still the greedy policy's."""
    run = ql.train(Corridor, dqn(epsilon=0.5, **switches), steps=6000, discount=0.5, seed=0)
    assert q_of(run, range(3)) == pytest.approx(
        np.array([[0.75, 1.75], [0.5, 1.5], [0, 1]]), abs=0.06
    )
    assert (run.steps, set(run.lengths), run.truncated.any()) == (6000, {3}, False)


@pytest.mark.parametrize("way", ["model", "environment", "wrapper"])
def test_a_time_limit_is_not_the_end(way):
    mdp = ql.from_arrays([[[1.0]]], [[1.0]], action_axis=1)
    problem = (
        mdp
        if way == "model"
        else ql.to_gymnasium(mdp, max_episode_steps=5 if way == "wrapper" else None)
    )
    limit = None if way == "wrapper" else 5
    run = ql.train(problem, dqn(), steps=4000, discount=0.9, seed=0, max_episode_steps=limit)
    assert run.policy.q_values(0) == pytest.approx([10], abs=0.05)
    assert run.truncated.all()
    assert set(run.returns) == {5}


def test_masks_bind_exploration_targets_and_the_policy():
    env = partial(Corridor, masked=True, first=-1)
    run = ql.train(env, dqn(), steps=6000, discount=0.5, seed=0)
    assert q_of(run, [0, 2]) == pytest.approx(np.array([[0.25, 1.25], [0, 1]]), abs=0.05)
    assert run.policy([0]) == 0
    assert run.policy([0], action_mask=[1, 0]) == -1
    assert set(ql.rollout(env, run.policy, episodes=20).returns) == {2}


def test_a_model_is_learned_to_its_optimum_in_the_users_sign_and_names():
    mdp = ql.from_table("examples/machine.csv")
    best = ql.solve(mdp, discount=0.8)
    run = ql.train(
        mdp,
        dqn(n_step=1, epsilon=0.5, buffer_size=40_000),
        steps=40_000,
        discount=0.8,
        seed=0,
        scores=2,
    )
    assert run.policy.to_dict() == best.policy.to_dict()
    assert run.q == pytest.approx(best.q, rel=0.1, nan_ok=True)
    assert run.scores.gap[-1] == pytest.approx(0, abs=1e-6)
    assert run.returns.min() > 0


@pytest.mark.parametrize("pay", [1e-6, 1e6])
def test_the_scale_of_rewards_does_not_matter(pay):
    run = ql.train(partial(Corridor, pay=pay), dqn(), steps=6000, discount=0.5, seed=0)
    assert q_of(run, range(3)).max(axis=1) / pay == pytest.approx([1.75, 1.5, 1], abs=0.05)


def test_clipping_changes_the_values_and_not_the_returns():
    run = ql.train(
        partial(Corridor, pay=7), dqn(clip_rewards=True), steps=6000, discount=0.5, seed=0
    )
    assert run.policy.q_values([0]).max() == pytest.approx(1.75, abs=0.05)
    assert run.returns.max() == 21


class Match(gym.Env):
    """Each part of the observation holds one bit, and the action must be the number they spell."""

    observation_space = spaces.Dict(
        category=spaces.Discrete(2, start=5),
        nested=spaces.Tuple([spaces.Box(-1, 1e4, (2,)), spaces.MultiDiscrete([3, 3])]),
        picture=spaces.Box(0, 255, (6, 6, 3), np.uint8),
    )
    action_space = spaces.Discrete(8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.number = int(self.np_random.integers(8))
        nested = np.array([9000 + self.number // 2 % 2, 0], np.float32), np.array([1, 2])
        picture = np.full((6, 6, 3), 200 * (self.number // 4), np.uint8)
        self.shown = {"category": 5 + self.number % 2, "nested": nested, "picture": picture}
        return self.shown, {}

    def step(self, action):
        return self.shown, float(action == self.number), True, False, {}


def test_every_part_of_a_dict_reaches_the_network():
    run = ql.train(Match, dqn(persistence=1), steps=3000, seed=0)
    assert ql.rollout(Match, run.policy, episodes=100, seed=1).mean == 1


def test_a_pixel_task_is_learned_from_stacked_frames():
    agent = ql.DQN(hidden=(64,), persistence=1, batch_size=32)
    run = ql.train(stacked_catch, agent, steps=20_000, seed=0)
    assert ql.rollout(stacked_catch, run.policy, episodes=200, seed=1).mean > 0.7
    assert ql.rollout(stacked_catch, episodes=200, seed=1).mean < 0.2


def test_cart_pole_is_solved_with_no_settings():
    run = ql.train(ql.problems.cartpole(), ql.DQN(), steps=100_000, seed=0)
    assert ql.rollout("CartPole-v1", run.policy, episodes=20, seed=1).mean >= 475
    compiled = ql.rollout("cartpole", run.policy, episodes=20, seed=1)
    assert compiled.mean >= 475
    assert (compiled.lengths == compiled.returns).all()
    with pytest.raises(ql.Error, match="made for CartPoleEnv"):
        ql.rollout("MountainCar-v0", run.policy)


def own_network(example, n_actions, key):
    return eqx.nn.MLP(example.size, n_actions, 32, 1, jax.nn.tanh, key=key)


def test_a_network_of_ones_own_learns_and_is_handed_back_on_loading(tmp_path):
    agent = dqn(hidden=None, network=own_network)
    run = ql.train(Corridor, agent, steps=6000, discount=0.5, seed=0)
    assert q_of(run, range(3)).max(axis=1) == pytest.approx([1.75, 1.5, 1], abs=0.05)
    for thing in (run, run.policy):
        ql.save(thing, tmp_path / "own", overwrite=True)
        with pytest.raises(ql.Error, match="algorithm="):
            ql.load(tmp_path / "own")
        back = ql.load(tmp_path / "own", algorithm=agent)
        assert (getattr(back, "policy", back).q_values([1]) == run.policy.q_values([1])).all()


def test_a_seed_repeats_whatever_watches_the_run():
    plain = ql.train(Corridor, dqn(), steps=1001, seed=3)
    told = []
    watched = ql.train(Corridor, dqn(), steps=1001, seed=3, evaluations=3, callback=told.append)
    other = ql.train(Corridor, dqn(), steps=1001, seed=4)
    assert (q_of(plain, [0]) == q_of(watched, [0])).all()
    assert (q_of(plain, [0]) != q_of(other, [0])).all()
    assert plain.returns.tolist() == watched.returns.tolist()
    assert watched.evaluations.returns.shape == (3, 10)
    assert [status.steps for status in told] == [*range(10, 1001, 10), 1001]
    assert set(told[-1].metrics) == {"return", "evaluation", "epsilon", "loss"}


@pytest.mark.parametrize("budget", [{"steps": 301}, {"episodes": 100}])
def test_an_environment_is_stepped_just_as_often_as_the_budget_says(budget):
    env = Corridor()
    run = ql.train(env, dqn(), seed=0, **budget)
    assert len(env.taken) == run.steps == budget.get("steps", 300)
    assert run.returns.tolist() == np.reshape(env.taken[:300], (-1, 3)).sum(axis=1).tolist()


@pytest.mark.parametrize("problem", [Corridor, "cartpole"])
def test_a_new_seed_or_rate_compiles_nothing(problem):
    events = []

    def listen(event, *_, **__):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    ql.train(problem, dqn(batch_size=7), steps=300, seed=0)
    assert any("backend_compile" in event for event in events)
    events.clear()
    other = dqn(batch_size=7, learning_rate=0.1, epsilon=0.3, target_every=3, tau=0.5)
    ql.train(problem, other, steps=400, seed=1, discount=0.3)
    jax.monitoring.unregister_event_duration_listener(listen)
    assert not any("backend_compile" in event for event in events)


@pytest.mark.parametrize(
    ("problem", "settings", "words"),
    [
        (Corridor, {"learning_rate": 1e30}, "diverged.*learning_rate"),
        (partial(Corridor, pay=np.nan), {}, "paid nan"),
        (
            lambda: gym.wrappers.TransformObservation(Corridor(), lambda x: x + np.inf, None),
            {},
            "observation is not finite",
        ),
        ("Pendulum-v1", {}, r"ql\.Discretize"),
        (stacked_catch, {"buffer_size": 10**9}, "Set buffer_size to"),
        (Corridor, {"buffer_size": 4}, "at least 12"),
        (Corridor, {"hidden": (10**6, 10**6)}, "narrower"),
        (
            Corridor,
            {"hidden": None, "network": lambda x, n, key: eqx.nn.Linear(1, 5, key=key)},
            "each of 2 actions",
        ),
    ],
)
def test_refusals(problem, settings, words):
    with pytest.raises(ql.Error, match=words):
        ql.train(problem, dqn(**settings), steps=1000, seed=0)


@pytest.mark.parametrize(
    "settings", [{"hidden": (0,)}, {"n_step": 0}, {"epsilon": 2}, {"tau": 0}, {"double": "no"}]
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ql.Error, match=next(iter(settings))):
        ql.DQN(**settings)


class Lock(gym.Env):
    """Only the right action in each place goes on, and any other goes back to the start."""

    observation_space, action_space = spaces.Discrete(6), spaces.Discrete(3)

    def __init__(self, toll=0.0, prize=1.0):
        self.toll, self.prize = toll, prize

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return 0, {}

    def step(self, action):
        if self.place == 5:
            return 5, self.prize * (1 + action / 4), True, False, {}
        self.place = self.place + 1 if action == self.place % 3 else 0
        return self.place, -self.toll, False, False, {}


@pytest.mark.parametrize(("toll", "prize"), [(1e-5, 1), (0, 1e4), (0, 1e-9)])
def test_a_prize_behind_varied_actions_is_found_and_valued_whatever_its_size(toll, prize):
    agent = dqn(epsilon=ql.Decay(1, 0.3), learning_starts=0)
    run = ql.train(partial(Lock, toll, prize), agent, steps=12_000, discount=0.9, seed=0)
    assert run.q[5] / prize == pytest.approx([1, 1.25, 1.5], abs=0.05)
    assert run.policy.table.tolist() == [0, 1, 2, 0, 1, 2]


@pytest.mark.parametrize("mode", gym.vector.AutoresetMode)
def test_masks_hold_in_a_vector_whose_infos_are_a_list(mode):
    vector = gym.vector.SyncVectorEnv([partial(Corridor, masked=True)] * 4, autoreset_mode=mode)
    run = ql.train(gym.wrappers.vector.DictInfoToList(vector), dqn(), steps=400, seed=0)
    assert run.returns.max() == 2


def test_an_endless_vector_is_refused_under_a_budget_of_episodes(monkeypatch):
    monkeypatch.setattr("qladder.environments.gym.collector.ENDLESS", 100)
    with pytest.raises(ql.Error, match="time limit"):
        ql.train(gym.vector.SyncVectorEnv([partial(Corridor, ends=False)] * 4), dqn(), episodes=1)
