"""Learning on a Gymnasium environment: Python steps it, and the compiled rule does the rest."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from qladder.core.arrays import Floats
from qladder.core.errors import Error
from qladder.core.jit import direct
from qladder.sources.gym_spaces import Env, Translator
from qladder.tabular.learner import Learner, Task
from qladder.tabular.simulator import Records


class EnvLearner(Learner):
    """An action that `info["action_mask"]` rules out is NaN in the table until it is allowed."""

    def __init__(self, task: Task, seed: int, env: Env) -> None:
        super().__init__(task, seed)
        self._env, self._words = env, Translator(env, task.spaces)
        self._reset_seed: int | None = int(self.world_rng[0] >> np.uint64(33))
        self._masks: dict[int, bytes] = {}
        self._hidden: dict[int, Floats] = {}
        self._ever = np.ones(self.agent.q.shape, bool)
        self.available = self._ever if task.policies is None else None
        if task.policies is not None:  # masks change the default policy
            self.agent = self.agent._replace(policies=task.policies.copy())

    def values(self) -> Floats:
        q = self.agent.q.copy()
        for state, hidden in self._hidden.items():
            q[state] = np.where(np.isnan(q[state]), hidden, q[state])
        return np.where(self._ever, q, np.nan)

    def _play(self, finished: Records, last_step: int) -> int:
        agent, plan, masks = self.agent, self.plan, self._masks
        step, position, actions = self._env.step, self._words.position, self._words.actions
        steps, episodes, length, state, action, total = self.clock[0].tolist()
        observe = direct(self.loop.observe, agent, plan, 0, 0, 0, 0.0, 0, False, False)
        begin = direct(self.loop.begin, agent, plan, 0, 0)
        by_episodes, time_limit, count, room = (
            plan.by_episodes,
            self.task.time_limit,
            0,
            len(finished),
        )
        while steps < last_step and count < room:
            time = episodes + count if by_episodes else steps
            if length == 0:
                observation, info = self._env.reset(seed=self._reset_seed)
                self._reset_seed, state, total = None, position(observation), 0.0
                if "action_mask" in info:
                    self._mask(state, info["action_mask"])
                action = begin(agent, plan, time, state)
            if action < 0:
                name = self.task.spaces.states[state]
                raise Error(f"The policy gives state {name!r} no action. Give it one.")
            observation, reward, terminated, truncated, info = step(actions[action])
            reached, reward = position(observation), float(reward)
            steps, length, total = steps + 1, length + 1, total + reward
            truncated = not terminated and (truncated or length >= time_limit)
            if "action_mask" in info and not terminated:
                mask = info["action_mask"]
                if type(mask) is not np.ndarray or masks.get(reached) != mask.tobytes():
                    self._mask(reached, mask)
            if reward - reward:
                raise Error(
                    f"At step {steps:,} the environment paid {reward}. Make rewards finite."
                )
            action = observe(
                agent, plan, time, state, action, reward, reached, terminated, truncated
            )
            state = reached
            if terminated or truncated:
                finished[count] = total, length, truncated
                count, length = count + 1, 0
        self.clock[0] = steps, episodes + count, length, state, action, total
        return count

    def _mask(self, state: int, mask: Any) -> None:
        mask = np.asarray(mask)
        first = state not in self._masks
        if not first and self._masks[state] == mask.tobytes():
            return
        self._masks[state], allowed = mask.tobytes(), self._words.allowed(state, mask)
        if self.task.policies is not None:
            self._mask_policies(state, allowed)
            return
        q = self.agent.q[state]
        known = q.copy() if first else np.where(np.isnan(q), self._hidden[state], q)
        self._hidden[state], q[:] = known, np.where(allowed, known, math.nan)
        self._ever[state] = allowed if first else self._ever[state] | allowed

    def _mask_policies(self, state: int, allowed: Any) -> None:
        algorithm: Any = self.task.algorithm
        acting = algorithm.policy if algorithm.behaviour is None else algorithm.behaviour
        for given, odds in zip(
            (acting, algorithm.policy), self.agent.policies[:, state], strict=True
        ):
            if given is None:
                odds[:] = allowed / allowed.sum()
            elif odds[~allowed].any():
                raise Error(
                    f"In state {self.task.spaces.states[state]!r} the policy takes an action that "
                    "the environment's action_mask rules out. Keep to the mask, or drop it."
                )
