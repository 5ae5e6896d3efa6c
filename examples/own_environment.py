"""DQN on a Gymnasium environment of your own: keep a room at 20 degrees, for little fuel."""

import gymnasium as gym
import numpy as np

import qladder as ql


class Room(gym.Env):
    observation_space = gym.spaces.Box(-20, 60, (2,))  # the temperatures inside and outside
    action_space = gym.spaces.Discrete(3)  # the heater is off, low or high

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.inside, self.outside = self.np_random.uniform([10, 0], [25, 15])
        return np.float32([self.inside, self.outside]), {}

    def step(self, action):
        self.inside += 0.1 * (self.outside - self.inside) + 1.2 * action
        reward = -abs(self.inside - 20) - 0.2 * action
        return np.float32([self.inside, self.outside]), reward, False, False, {}


run = ql.train(Room, ql.DQN(), steps=30_000, discount=0.9, max_episode_steps=48, seed=0)
learned = ql.rollout(Room, run.policy, max_episode_steps=48, seed=1)
thermostat = ql.rollout(Room, lambda seen: 2 * int(seen[0] < 20), max_episode_steps=48, seed=1)
print(f"A day's return: {learned.mean:.1f} learned, and {thermostat.mean:.1f} with a thermostat.")
