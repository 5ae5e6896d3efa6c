"""What replay stores and gives back, against plain lists of what the environments did."""

from itertools import pairwise

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from envs import Catch, Corridor, dqn
from gymnasium.vector import AutoresetMode

import qladder as ql
from qladder.environments.encoding import Encoding, Observation
from qladder.learning.algorithm import Task
from qladder.learning.deep import replay as memory
from qladder.learning.deep.exploration import Explorer
from qladder.learning.deep.loop import update
from qladder.learning.deep.sizing import replay_bytes
from qladder.learning.deep.state import ADAM, Hyperparameters, Networks
from qladder.problems.resolve import resolve
from qladder.results.budget import Budget, Counts


def drawn(problem, agent, steps, discount=0.5):
    """Many samples after some steps, as arrays: before, action, reward, after and discount."""
    with resolve(problem) as env:
        learner = agent.learners(Task(env, Budget.of(steps, None), discount))(0)
        while learner.counts.steps < steps:
            learner.advance(Counts(steps), Counts(steps))
        replay = learner.agent.state.replay
        learner.close()

    @jax.jit
    def draw(replay, draws):
        encoding = learner.agent.statistics.encoding
        batch = memory.sample(replay, draws, agent.n_step, encoding.frames, discount, 1.0)
        seen = [
            (
                *memory.images(replay, encoding, batch.ring, at),
                memory.without_images(replay, batch.ring, at).values,
            )[0]
            for at in (batch.place, batch.later)
        ]
        return batch.weight, seen[0], batch.action, batch.reward, seen[1], batch.discount

    draws = np.random.default_rng(0).random((3000, 2), np.float32)
    weight, *columns = map(np.asarray, draw(replay, draws))
    return [column[weight > 0] for column in columns]


class Counter(Corridor):
    """0, 1, 2, ... with one action, which pays the number reached."""

    def __init__(self):
        super().__init__(end=9)
        self.action_space = gym.spaces.Discrete(1)

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float(self.place), *rest


def counter(limit=2):
    return gym.wrappers.TimeLimit(Counter(), limit)


@pytest.mark.parametrize("n_step", [1, 3])
@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_no_transition_crosses_a_reset(mode, n_step):
    problem = (
        counter if mode is None else gym.vector.SyncVectorEnv([counter] * 4, autoreset_mode=mode)
    )
    before, _, reward, after, discount = drawn(problem, dqn(n_step=n_step, buffer_size=900), 1024)
    found = set(zip(before[:, 0], reward, after[:, 0], discount, strict=True))
    whole = {(0, 1, 1, 0.5), (1, 2, 2, 0.5)} if n_step == 1 else {(0, 2, 2, 0.25), (1, 2, 2, 0.5)}
    # The newest row of a ring may be half way through its episode.
    assert whole <= found <= whole | {(0, 1, 1, 0.5)}


@pytest.mark.parametrize("mode", AutoresetMode)
def test_environments_that_end_at_different_times_keep_their_own_counts(mode):
    env = gym.vector.SyncVectorEnv([counter, lambda: counter(3), Counter], autoreset_mode=mode)
    run = ql.train(env, dqn(), steps=600, seed=0)
    ends = set(zip(run.returns, run.lengths, run.truncated, strict=True))
    assert ends == {(3, 2, True), (6, 3, True), (45, 9, False)}
    assert 600 - 14 < run.lengths.sum() <= run.steps == 600


def test_n_step_returns_add_up_and_stop_at_termination():
    before, _, reward, after, discount = drawn(Counter, dqn(n_step=3, buffer_size=900), 1024)
    for start, paid, end, weight in zip(before[:, 0], reward, after[:, 0], discount, strict=True):
        places = np.arange(start + 1, end + 1)
        assert paid == places @ 0.5 ** np.arange(len(places))
        assert weight == (0 if end == 9 else 0.5 ** len(places))
    assert np.mean(after == np.minimum(9, before + 3)) > 0.95


@pytest.mark.parametrize("padding", ["reset", "zero"])
def test_stacks_are_rebuilt_from_single_frames_also_once_the_ring_is_full(padding):
    happened = set()

    class Noted(gym.Wrapper):
        def reset(self, **given):
            self.last, info = super().reset(**given)
            return self.last, info

        def step(self, action):
            result = super().step(action)
            happened.add((self.last.tobytes(), action, result[0].tobytes()))
            self.last = result[0]
            return result

    def stacked():
        return gym.wrappers.FrameStackObservation(Catch(), 4, padding_type=padding)

    agent = dqn(n_step=1, buffer_size=400, learning_starts=10**6)
    whole = drawn(lambda: Noted(stacked()), agent, 1000)
    before, action, _, after, _ = drawn(stacked, agent, 1000)
    pairs = zip(before, action, after, strict=True)
    assert {(x.tobytes(), a, y.tobytes()) for x, a, y in pairs} <= happened
    assert 0.95 * len(whole[0]) < len(before) < len(whole[0])


def test_a_million_atari_steps_fit_in_8_gb():
    frames = gym.spaces.Box(0, 255, (4, 84, 84), np.uint8)
    encoding = Encoding.of(frames, gym.spaces.Discrete(18), "reset")
    shapes = jax.eval_shape(lambda: memory.empty(encoding, 4, 250_000, prioritized=True))
    held = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))
    assert held == pytest.approx(
        replay_bytes(ql.DQN(buffer_size=10**6, prioritized=True), encoding)
    )
    assert held < 8e9


def test_priorities_set_the_chances_and_the_weights_undo_them():
    encoding = Encoding.of(gym.spaces.Discrete(2), gym.spaces.Discrete(2))
    priority = np.random.default_rng(0).choice([0.0, 1, 5], (3, 100)).astype(np.float32)
    priority[:, 0] = 0
    replay = memory.empty(encoding, 3, 100, prioritized=True)
    replay = replay._replace(priority=jnp.array(priority), size=replay.size + 100)
    draws = np.random.default_rng(1).random((200_000, 2), np.float32)
    batch = jax.jit(memory.sample, static_argnums=(2, 3))(replay, draws, 1, 1, 0.5, 1.0)
    counts, weights = np.zeros((2, 3, 100))
    np.add.at(counts, (batch.ring, batch.place + 1), 1)
    np.add.at(weights, (batch.ring, batch.place + 1), batch.weight)
    expected = len(draws) * priority / priority.sum()
    assert (abs(counts - expected) <= 5 * np.sqrt(expected)).all()
    assert weights[priority == 5].mean() == pytest.approx(weights[priority == 1].mean(), rel=0.03)


@pytest.mark.parametrize(("epsilon", "persistence"), [(0.1, 1), (0.1, 32), (0.7, 32)])
def test_epsilon_is_the_share_of_random_steps(epsilon, persistence):
    explorer, rng = Explorer(8, persistence), np.random.default_rng(0)
    draws = np.concatenate([explorer.draws(16, epsilon, 128 * i, rng) for i in range(2000)])
    assert np.mean(draws >= 0) == pytest.approx(epsilon, rel=0.06)
    repeats = np.mean((draws[1:] == draws[:-1])[draws[1:] >= 0])
    mean_length = persistence / sum(1 / n for n in range(1, persistence + 1))
    assert repeats == pytest.approx((1 - 1 / mean_length) / 2, abs=0.03)


def table_update(networks, double=False, mask=(True, True), tau=1.0):
    """One update of a network that is a table, from state 0 and action 0 to state 1."""
    now, later = (Observation(jnp.array([s]), (), jnp.array([mask])) for s in (0, 1))
    batch = memory.Minibatch(None, None, None, *map(jnp.array, ([0], [1.0], [0.5], [1.0])))
    rates = Hyperparameters(0.5, 0.1, tau, 3, 1.0)
    return update(networks, lambda w, seen: w[0][seen.values], now, batch, later, rates, double)


def tables():
    online, target = (jnp.array([[0.0, 0], [9, 1]]),), (jnp.array([[0.0, 0], [2, 4]]),)
    return Networks(online, target, ADAM.init(online), jnp.int32(0))


@pytest.mark.parametrize(
    ("double", "mask", "goal"),
    [
        (False, (True, True), 3),
        (True, (True, True), 2),
        (False, (True, False), 2),
        (True, (False, True), 3),
    ],
)
def test_the_target_by_hand(double, mask, goal):
    networks, errors = table_update(tables(), double, mask)
    assert errors.tolist() == [-goal]
    assert networks.online[0] == pytest.approx(np.array([[0.1, 0], [9, 1]]), abs=1e-5)


@pytest.mark.parametrize("tau", [1.0, 0.25])
def test_the_target_network_moves_on_every_third_update(tau):
    history = [tables()]
    for _ in range(7):
        history.append(table_update(history[-1], tau=tau)[0])
    for count, (old, new) in enumerate(pairwise(history), 1):
        share = tau * (count % 3 == 0)
        assert new.target[0] == pytest.approx((1 - share) * old.target[0] + share * new.online[0])


@pytest.mark.parametrize("rate", [0.1, 0.5, 3])
def test_updates_per_step_counts_steps_of_any_environment(rate):
    run = ql.train("cartpole", dqn(updates_per_step=rate), steps=1000, seed=0)
    # The last round, of at most 128 steps, is yet to be learned from.
    assert (900 - 128) * rate - 1 <= run.state["learner"]["counts"][1] <= 900 * rate
