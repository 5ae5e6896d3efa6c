"""Checkpoints and resuming hold no second replay buffer, even with the garbage collector off."""

import gc
import os
import pickle
import sys
import tracemalloc
import weakref

import gymnasium as gym
import jax
import numpy as np
import pytest

import qladder as ql
from qladder.learning.deep import replay
from qladder.storage import archive
from qladder.storage.codec import decode, encode

ROWS, WIDTH = 4000, 1000
BUFFER = ROWS * WIDTH * 4
DQN = ql.DQN(hidden=(), buffer_size=ROWS, batch_size=2, updates_per_step=0.01, n_envs=2)
on_disk = pytest.mark.skipif(sys.platform == "win32", reason="there the buffer is read at once")


class Wide(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (WIDTH,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        seen = self.np_random.random(WIDTH, np.float32)
        return seen, float(action), seen[0] < 0.1, False, {}


@pytest.fixture(autouse=True)
def _no_collector(monkeypatch):
    monkeypatch.setattr(archive, "LEAST_ON_DISK", 0)
    monkeypatch.setattr(replay, "PIECE_BYTES", 300 * WIDTH * 4)
    gc.disable()
    yield
    gc.enable()


@pytest.fixture(scope="module")
def full():
    return ql.train(Wide, DQN, steps=ROWS, seed=0)


@pytest.fixture
def path(full, tmp_path):
    ql.save(full, tmp_path / "run")
    return tmp_path / "run"


def rows(run):
    return [np.array(column) for column in run.state["learner"]["rows"]]


def buffers():
    return [array for array in jax.live_arrays() if array.nbytes == BUFFER]


def test_the_codec_lets_go_of_its_arrays():
    tree, arrays = encode([np.zeros(3)])
    written = weakref.ref(arrays.pop())
    read = weakref.ref(decode(tree, lambda *_: np.zeros(3))[0])
    assert (written(), read()) == (None, None)


def test_checkpoints_leave_the_buffer_where_it_is(full, tmp_path):
    """While anything else holds the buffer, JAX must copy it to learn."""
    before = {array.unsafe_buffer_pointer() for array in buffers()}
    places = set()

    def look(status):
        status.run()  # This waits for the round under way.
        places.update(array.unsafe_buffer_pointer() for array in buffers())

    watch = {"checkpoint": tmp_path / "run", "checkpoint_every": 0, "callback": look}
    ql.resume(full, Wide, steps=1000, callback_every=128, **watch)
    assert len(places - before) == 1
    assert len(buffers()) == len(before)


@on_disk
def test_a_loaded_run_resumes_with_no_copy_of_its_buffer(full, path):
    kept, expected = rows(full), ql.resume(full, Wide, steps=200)
    tracemalloc.start()
    loaded = ql.load(path)
    resumed = ql.resume(loaded, Wide, steps=200)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < BUFFER / 2
    np.testing.assert_equal(rows(resumed), rows(expected))
    np.testing.assert_equal(rows(resumed)[0][:, 500:], kept[0][:, 500:])
    np.testing.assert_equal([rows(full), rows(loaded)], [kept, kept])


@on_disk
def test_a_loaded_run_outlasts_its_file(full, path):
    loaded = ql.load(path)
    first = ql.resume(loaded, Wide, steps=200, checkpoint=path)
    path.unlink()
    np.testing.assert_equal(rows(ql.resume(loaded, Wide, steps=200)), rows(first))
    ql.save(loaded, path)
    for copy in (ql.load(path), pickle.loads(pickle.dumps(loaded))):
        np.testing.assert_equal(rows(copy), rows(full))


@on_disk
def test_damage_to_the_buffer_is_refused_before_loading_or_after(path):
    loaded = ql.load(path)
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(b"damage")
    with pytest.raises(ql.Error, match="is damaged"):
        ql.load(path)
    for _ in range(2):
        with pytest.raises(ql.Error, match="overwritten after it was loaded"):
            ql.resume(loaded, Wide, steps=1)
        os.truncate(path, 0)
