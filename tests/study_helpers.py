"""What the tests of studies share."""

import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np


def assert_same(one, other):
    """Bit for bit, in all but the time taken."""
    for field in ("returns", "greedy", "never_ends", "failures", "policies", "scores"):
        np.testing.assert_equal(getattr(one, field), getattr(other, field), err_msg=field)
    assert one.summary().drop("seconds").equals(other.summary().drop("seconds"))


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def visitors(folder):
    """The process that began each run of a `Walk`."""
    return [int(path.name.split("-")[0]) for path in Path(folder).glob("*-*")]


class Walk(gym.Env):
    """Four squares with noisy pay. Each run signs the `book`, a folder, and then calls `begin`."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

    def __init__(self, book=None, begin=None, pay=1.0):
        self.book, self.begin, self.pay, self.resets = book, begin, pay, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.resets += 1
        if self.resets == 1 and self.book:
            Path(self.book, f"{os.getpid()}-{time.time_ns()}").touch()
        if self.resets == 1 and self.begin:
            self.begin(self)
        self.square = 0
        return 0, {}

    def step(self, action):
        self.square = max(0, self.square + 2 * action - 1)
        # What is left over from earlier episodes counts, so a run on a used one would differ.
        reward = self.pay * self.np_random.normal() - 1 / self.resets
        return self.square, reward, self.square == 3, False, {}
