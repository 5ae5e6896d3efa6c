"""The environments and wrappers that come with DQN."""

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from envs import dqn
from gymnasium import spaces

import qladder as ql


def test_cart_pole_is_gymnasiums_step_for_step():
    ours, theirs, rng = ql.problems.cartpole(), gym.make("CartPole-v1"), np.random.default_rng(0)
    assert ours.observation_space == theirs.observation_space
    assert ours.max_episode_steps == theirs.spec.max_episode_steps
    step, ends = jax.jit(ours.step), set()
    for episode in range(30):
        observation, ended = theirs.reset(seed=episode)[0], False
        for _ in range(500):
            # Every other episode balances with a lean, so that the cart runs off the track.
            leaning = int(observation[2] + 0.3 * observation[3] > 0.03)
            action = leaning if episode % 2 else int(rng.integers(2))
            _, seen, reward, terminated = step(None, observation, action)
            observation, paid, ended, _, _ = theirs.step(action)
            assert np.asarray(seen) == pytest.approx(observation, abs=1e-5)
            assert (reward, bool(terminated)) == (paid, ended)
            if ended:
                ends.add(abs(observation[0]) > 2.4)
                break
    assert ends == {True, False}
    starts = jax.vmap(ours.reset)(jax.random.split(jax.random.key(0), 2000))[1]
    assert (starts.min(), starts.max()) == pytest.approx((-0.05, 0.05), abs=1e-3)


class Ladder:
    """Action 4 climbs, and pays on the third rung. Action 3 quits for 0.1, but not from rung 1."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2, start=3)
    prize = 1.0

    def reset(self, key):
        return {"rung": jnp.int32(0)}, 0

    def step(self, key, state, action):
        rung = state["rung"] + (action == 4)
        reward = jnp.where(action == 3, 0.1, self.prize * (rung == 3))
        return {"rung": rung}, rung, reward, (action == 3) | (rung == 3)

    def action_mask(self, state):
        return jnp.array([state["rung"] != 1, True])


def test_a_plain_class_in_jax_serves_every_verb_and_may_be_changed():
    env = Ladder()
    for env.prize in (1.0, 2.0):
        truth = np.array([[0.1, 0.25 * env.prize], [np.nan, 0.5 * env.prize], [0.1, env.prize]])
        run = ql.train(env, dqn(), steps=5000, discount=0.5, seed=0)
        assert run.q[:3] == pytest.approx(truth, abs=0.03, nan_ok=True)
        assert ql.rollout(env, run.policy, episodes=3).mean == env.prize
    table = ql.train(env, ql.QLearning(), steps=2000, discount=0.5, seed=0)
    assert table.q[:3] == pytest.approx(truth, abs=0.01, nan_ok=True)


class Echo(gym.Env):
    observation_space = spaces.Discrete(1)

    def __init__(self, action_space):
        self.action_space = action_space


@pytest.mark.parametrize(
    ("space", "options", "actions"),
    [
        (spaces.Box(-2, 2, (1,)), {}, [[-2], [-1], [0], [1], [2]]),
        (spaces.Box(0, np.float32([1, 4])), {"bins": 2}, [[0, 0], [0, 4], [1, 0], [1, 4]]),
        (spaces.MultiBinary(2), {}, [[0, 0], [0, 1], [1, 0], [1, 1]]),
        (spaces.MultiBinary(20), {"choices": np.eye(20)[:2]}, np.eye(20)[:2].tolist()),
        (spaces.MultiDiscrete([2, 1], start=[-1, 5]), {}, [[-1, 5], [0, 5]]),
    ],
)
def test_discretize_lists_actions(space, options, actions):
    env = ql.Discretize(Echo(space), **options)
    listed = [env.action(number) for number in range(env.action_space.n)]
    assert [action.tolist() for action in listed] == actions
    assert all(action in space for action in listed)


@pytest.mark.parametrize(
    ("space", "options", "words"),
    [
        (spaces.Box(-1, 1, (17,)), {}, "fewer bins"),
        (spaces.Box(-np.inf, np.inf, (1,)), {}, "choices="),
        (spaces.Box(-1, 1, (1,)), {"choices": [[3]]}, r"\[3\] is not among"),
    ],
)
def test_discretize_refusals(space, options, words):
    with pytest.raises(ql.Error, match=words):
        ql.Discretize(Echo(space), **options)


def test_pong_trains_and_keeps_each_frame_once():
    pytest.importorskip("ale_py")
    agent = ql.DQN(buffer_size=1000, learning_starts=100, batch_size=8, n_envs=1)
    run = ql.train("ALE/Pong-v5", agent, steps=300, seed=0)
    assert (1, 257, 84, 84) in [column.shape for column in run.state["learner"]["rows"]]
    with ql.atari("ALE/Pong-v5") as env:
        assert run.policy(env.reset(seed=0)[0]) in env.action_space
    with pytest.raises(ql.Error, match="wrapped as it was"):
        run.policy(np.zeros((210, 160, 3), np.uint8))


def test_a_function_and_random_actions_play_on_any_spaces():
    def lean(observation):
        return int(observation[2] + 0.3 * observation[3] > 0)

    assert ql.rollout("CartPole-v1", lean, episodes=5, seed=0).mean > 150
    one, other = (ql.rollout("Pendulum-v1", episodes=2, seed=0).returns for _ in range(2))
    assert one.tolist() == other.tolist()
    assert one[0] != one[1]


class Creep(Ladder):
    action_mask = property()  # it has none

    def reset(self, key):
        return 0, 0

    def step(self, key, state, action):
        return state + 0.25, 0, 1.0, state + 0.25 >= 1


def test_a_state_may_start_as_an_integer_and_go_on_in_floats():
    assert set(ql.train(Creep(), dqn(), steps=200, seed=0).lengths) == {4}


@pytest.mark.parametrize(
    ("method", "words"),
    [
        ({"reset": lambda self, key: 0}, "reset must return"),
        ({"step": lambda self, key, state, action: (state, 0, 1, False, {})}, "step must return"),
        ({"step": lambda self, key, state, action: (state, 0, jnp.ones(1), False)}, "scalars"),
        ({"step": lambda self, key, state, action: (0, 0, 1, False)}, "different shapes"),
        ({"action_mask": lambda self, state: jnp.ones(1)}, "each of 2 actions"),
    ],
)
def test_a_mistake_in_a_jax_environment_is_named(method, words):
    with pytest.raises(ql.Error, match=words):
        ql.train(type("Mistaken", (Ladder,), method)(), dqn(), steps=200)
