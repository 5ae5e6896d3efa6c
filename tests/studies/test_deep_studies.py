"""Studies that mix tables and networks."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from study_helpers import Walk, assert_same, until, visitors

import qladder as ql
from qladder.runtime.threads import cores
from qladder.studies import pools

DQN = ql.DQN(hidden=(16,), learning_starts=50)
MIXED = {"q": ql.QLearning(), "dqn": DQN}


def finished(row):
    return row[~np.isnan(row)].tolist()


def test_on_a_model_a_network_is_scored_exactly():
    study = ql.compare("snakes", MIXED, steps=300, seeds=3)
    run = ql.train("snakes", DQN, steps=300, seed=2)
    assert finished(study.returns["dqn"][2]) == run.returns.tolist()
    assert study.greedy["dqn"][2] == pytest.approx(ql.evaluate("snakes", run.policy).start_value)
    assert len(study.wins()) == 4


@pytest.mark.skipif(cores() < 2, reason="one core needs no worker")
def test_a_worker_process_gives_the_same_networks(tmp_path, monkeypatch):
    monkeypatch.setattr(pools, "DELAY_SECONDS", 0)
    monkeypatch.setattr(pools, "SECONDS_PER_PROCESS", 1e-12)
    parent = os.getpid()

    def begin(env):
        """This process waits in its second run until the worker has begun its fourth."""
        if os.getpid() == parent and len(visitors(env.book)) > 1:
            until(lambda: len([pid for pid in visitors(env.book) if pid != parent]) >= 4)

    run = partial(ql.compare, algorithms=MIXED, steps=300, seeds=4, max_episode_steps=20)
    study = run(Walk(tmp_path, begin), workers=2)
    alone = run(Walk(), workers=1)
    assert_same(study, alone)
    assert study.notes == alone.notes
    one = ql.train(Walk(), DQN, steps=300, seed=3, max_episode_steps=20)
    assert finished(study.returns["dqn"][3]) == one.returns.tolist()


@pytest.mark.parametrize(
    "make",
    [ql.problems.cartpole, lambda: gym.make_vec("CartPole-v1", 4, "sync")],
    ids=["jax", "vector"],
)
def test_observations_that_cannot_be_listed(make, tmp_path):
    # Before 1.4, Gymnasium's vectors cannot be copied, and an executor needs the function.
    problem = make() if gym.__version__ >= "1.4" else make
    run = partial(ql.compare, problem, {"dqn": DQN}, steps=300, seeds=2)
    with ThreadPoolExecutor(2) as pool:
        study = run(executor=pool, folder=tmp_path)
    assert study.summary().equals(run(folder=tmp_path).summary())
    alone = ql.train(make(), DQN, steps=300, seed=1)
    assert finished(study.returns["dqn"][1]) == alone.returns.tolist()
    assert (study.greedy["dqn"] >= 8).all()  # no pole falls sooner
    with pytest.raises(ql.Error, match="train with seed=1"):
        study.policy("dqn", 1)
    with pytest.raises(ql.Error, match=r"Discrete|single"):
        ql.compare(make(), MIXED, steps=300)


class Countdown(gym.Env):
    """Pays 1 for each of so many steps."""

    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self, length):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.left = self.length
        return 0, {}

    def step(self, action):
        self.left -= 1
        return 0, 1.0, self.left == 0, False, {}


@pytest.mark.parametrize("mode", gym.vector.AutoresetMode)
def test_short_episodes_of_a_vector_environment_do_not_crowd_out_long_ones(mode):
    env = gym.vector.SyncVectorEnv([partial(Countdown, n) for n in (1, 9)], autoreset_mode=mode)
    study = ql.compare(env, {"dqn": ql.DQN(hidden=(4,), buffer_size=100)}, steps=50, seeds=1)
    assert (study.greedy["dqn"].tolist(), study.never_ends["dqn"].tolist()) == ([5], [False])
