"""Tiny environments whose Q-values are known."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import qladder as ql

# Small, so that the tests share their compiled code and run in a moment.
SMALL = {"hidden": (32,), "buffer_size": 4000, "learning_starts": 100, "updates_per_step": 0.5}


def dqn(**settings):
    return ql.DQN(**SMALL | {"learning_rate": ql.Decay(0.01, 1e-5), "target_every": 10} | settings)


class Corridor(gym.Env):
    """From place 0, each step goes on by one. Of two actions, the second pays 1 more.

    It terminates at `end`, or else goes round. `masked` rules the better action out in odd places.
    """

    observation_space = spaces.Box(0, 9, (1,))

    def __init__(self, end=3, ends=True, first=0, masked=False, pay=1.0):
        self.end, self.ends, self.first, self.masked, self.pay = end, ends, first, masked, pay
        self.action_space = spaces.Discrete(2, start=first)
        self.place, self.taken = 0, []

    def seen(self):
        info = {"action_mask": np.array([1, self.place % 2 == 0], np.int8)} if self.masked else {}
        return np.array([self.place], np.float32), info

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return self.seen()

    def step(self, action):
        assert action in self.action_space
        assert not (self.masked and self.place % 2 and action != self.first)
        self.taken.append(action)
        self.place = self.place + 1 if self.ends else (self.place + 1) % self.end
        observation, info = self.seen()
        return observation, self.pay * (action - self.first), self.place == self.end, False, info


class Catch(gym.Env):
    """A ball falls at a slant, and a paddle on the bottom row must meet it. The view is pixels.

    One frame does not show which way the ball is going.
    """

    SIDE = 10
    observation_space = spaces.Box(0, 255, (SIDE, SIDE), np.uint8)
    action_space = spaces.Discrete(3)

    def seen(self):
        frame = np.zeros((self.SIDE, self.SIDE), np.uint8)
        frame[-1, self.paddle], frame[self.row, self.column] = 128, 255
        return frame

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row, self.column = 0, int(self.np_random.integers(self.SIDE))
        self.slant, self.paddle = int(self.np_random.integers(-1, 2)), self.SIDE // 2
        return self.seen(), {}

    def step(self, action):
        if not 0 <= self.column + self.slant < self.SIDE:
            self.slant = -self.slant
        self.row, self.column = self.row + 1, self.column + self.slant
        self.paddle = min(max(self.paddle + action - 1, 0), self.SIDE - 1)
        landed = self.row == self.SIDE - 1
        return self.seen(), float(landed and self.paddle == self.column), landed, False, {}


def stacked_catch():
    return gym.wrappers.FrameStackObservation(Catch(), 2)


# One problem, to be written in every way. Each of three steps goes on by one place, and action 1
# pays 1. At discount 0.5, these are its optimal Q-values.
STEPS_Q = np.array([[0.75, 1.75], [0.5, 1.5], [0.0, 1.0]])


def steps_model():
    transitions = np.stack([np.eye(4, k=1)] * 2)
    transitions[:, 3, 3] = 1
    rewards = np.array([[0, 1.0]] * 3 + [[0, 0]])
    return ql.from_arrays(transitions, rewards, action_axis=0, start=0, terminal=3)


class Steps(gym.Env):
    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)
    closed = False

    def __init__(self):
        self.P = {
            s: {a: [(1.0, min(s + 1, 3), float(a * (s < 3)), s >= 2)] for a in (0, 1)}
            for s in range(4)
        }

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.s = 0
        return 0, {}

    def step(self, action):
        ((_, self.s, reward, ends),) = self.P[self.s][action]
        return self.s, reward, ends, False, {}

    def close(self):
        self.closed = True


class JaxSteps:
    observation_space, action_space = Steps.observation_space, Steps.action_space

    def reset(self, key):
        return 0, 0

    def step(self, key, state, action):
        return state + 1, state + 1, 1.0 * action, state == 2
