"""Learning on a Gymnasium environment: Python steps it, and the compiled rule does the rest."""

from __future__ import annotations

from typing import Any

import numpy as np

from qladder.environments.gym.spaces import Env, Translator
from qladder.learning.tabular.learner import TableLearner, Task
from qladder.learning.tabular.random import reset_seed
from qladder.learning.tabular.simulator import Records
from qladder.model.arrays import Bools, Floats, Ints
from qladder.model.policy import NO_ACTION, best_of
from qladder.results.budget import restored
from qladder.runtime.errors import Error
from qladder.runtime.jit import direct
from qladder.runtime.memory import check_size


class EnvLearner(TableLearner):
    """An action that `info["action_mask"]` rules out is NaN in the table.

    An observation that comes with another mask than before is really another state, and gets a
    further row. Its rows are averaged in the results.
    """

    first_chunk = 256

    def __init__(self, task: Task, seed: int, env: Env) -> None:
        super().__init__(task, seed)
        self._env, self._words = env, Translator(task.spaces)
        self._reset_seed: int | None = reset_seed(self.world_rng)
        self._rows: dict[tuple[int, bytes], int] = {}
        self._initial: dict[int, Floats] = {}
        self._owners: list[int] = []
        if task.policies is None:
            self.available = np.ones(self.agent.q.shape, bool)
        else:  # masks change the default policy
            self.agent = self.agent._replace(policies=task.policies.copy())

    @property
    def masked(self) -> bool:
        return bool(self._rows)

    def values(self, q: Floats) -> Floats:
        q = q[: len(self.task.spaces.states) + len(self._owners)]
        if not self._owners:
            return q.copy()
        weight = np.where(np.isnan(q), 0.0, self.agent.visits[: len(q)] + 1e-9)
        with np.errstate(invalid="ignore"):
            return self._merged(np.where(weight > 0, q, 0.0) * weight) / self._merged(weight)

    def _by_state(self, actions: Ints) -> Ints:
        """The best of the actions that a state's rows take, but for those that only wait there."""
        n, q = len(self.task.spaces.states), self.values(self.agent.q)
        owners = np.array([*range(n), *self._owners])
        moves, chosen = self._moves, np.zeros(self.agent.q.shape, bool)
        rows, reached = moves.pair // q.shape[1], moves.next_state
        leaves = np.append(owners, -1)[np.minimum(reached, len(owners))] != owners[rows]
        chosen.flat[moves.pair[leaves | moves.paid]] = True
        chosen &= actions[:, None] == np.arange(q.shape[1])
        best = best_of(np.where(self._merged(chosen * 1.0) > 0, q, np.nan))
        return np.where(best == NO_ACTION, actions[:n], best)

    def visits(self) -> Floats:
        return self._merged(self.agent.visits)

    def snapshot(self) -> dict[str, Any]:
        masks = [(state, flags, row) for (state, flags), row in self._rows.items()]
        return super().snapshot() | {
            "masks": [
                [s, list(flags[5:]), row] for s, flags, row in masks if flags[:5] == b"flags"
            ],
            "initial": [[state, row.tolist()] for state, row in self._initial.items()],
            "owners": list(self._owners),
            "available": self.available,
        }

    def restore(self, state: Any, finished: Any) -> None:
        """The episode that was under way is dropped, with what the rule remembers of it."""
        super().restore(state, finished)
        self._rows = {(s, b"flags" + bytes(flags)): row for s, flags, row in state["masks"]}
        self._initial = {s: np.array(row, float) for s, row in state["initial"]}
        self._owners = list(state["owners"])
        if not all(0 <= row < len(self.agent.q) for row in self._rows.values()):
            raise Error("The run's saved masks do not hold together. Use another copy of it.")
        if self.available is not None:
            self.available = restored("masks", state["available"], self.available).copy()
        self._reset_seed, self.clock["length"] = reset_seed(self.world_rng), 0
        if self.recipe.on_policy and self.recipe.trusted:
            self.agent.counters[:], self.agent.tables[1:] = 0, 0

    def _merged(self, table: Floats) -> Floats:
        n = len(self.task.spaces.states)
        sums = table[:n].copy()
        np.add.at(sums, self._owners, table[n : n + len(self._owners)])
        return sums

    def _play(self, finished: Records, last_step: int) -> None:
        plan, rows, time_limit = self.plan, self._rows, self.task.time_limit
        step, position, actions = self._env.step, self._words.position, self._words.actions
        steps, episodes, length, state, action, total = self.clock[0].tolist()
        observe = direct(self.loop.observe, self.agent, plan, 0, 0, 0, 0.0, 0, False, False)
        begin = direct(self.loop.begin, self.agent, plan, 0, 0)
        by_episodes, count, room = plan.by_episodes, 0, len(finished)
        try:
            while steps < last_step and count < room:
                time = episodes + count if by_episodes else steps
                if length == 0:
                    observation, info = self._env.reset(seed=self._reset_seed)
                    self._reset_seed, state, total = None, position(observation), 0.0
                    if "action_mask" in info:
                        state = self._row(state, info["action_mask"])
                    action = begin(self.agent, plan, time, state)
                if action < 0:
                    owners = [*range(len(self.task.spaces.states)), *self._owners]
                    name = self.task.spaces.states[owners[state]]
                    raise Error(f"The policy gives state {name!r} no action. Give it one.")
                observation, reward, terminated, truncated, info = step(actions[action])
                reached, reward = position(observation), float(reward)
                steps, length, total = steps + 1, length + 1, total + reward
                truncated = not terminated and (truncated or length >= time_limit)
                if "action_mask" in info and not terminated:
                    mask = info["action_mask"]
                    row = rows.get((reached, np.asarray(mask).tobytes()))
                    reached = self._row(reached, mask) if row is None else row
                if reward - reward:
                    raise Error(f"At step {steps:,} the environment paid {reward}. Keep it finite.")
                action = observe(
                    self.agent, plan, time, state, action, reward, reached, terminated, truncated
                )
                state = reached
                if terminated or truncated:
                    finished[count] = total, length, truncated
                    count, length = count + 1, 0
        finally:
            self.clock[0] = steps, episodes + count, length, state, action, total

    def _row(self, state: int, mask: Any) -> int:
        """The row for a state under a mask, set up if this is their first meeting."""
        key = state, np.asarray(mask).tobytes()
        if key not in self._rows:
            allowed = self._words.allowed(state, mask)
            flags = state, b"flags" + allowed.tobytes()  # the same mask may come in another type
            if flags not in self._rows:
                self._rows[flags] = self._new_row(state, allowed)
            self._rows[key] = self._rows[flags]
        return self._rows[key]

    def _new_row(self, state: int, allowed: Bools) -> int:
        first = state not in self._initial
        row = state if first else self._further_row(state)
        agent, initial = self.agent, self._initial.setdefault(state, self.agent.q[state].copy())
        if self.available is None:
            agent.q[row] = initial
            self._mask_policies(state, row, allowed)
        else:
            agent.q[row] = np.where(allowed, initial, np.nan)
            self.available[state] = allowed if first else self.available[state] | allowed
        if self.recipe.copies:
            agent.tables[:, row] = initial
        return row

    def _further_row(self, state: int) -> int:
        agent, row = self.agent, len(self.task.spaces.states) + len(self._owners)
        self._owners.append(state)
        if row == len(agent.q):
            more = 16 + row // 4
            size = (2 + len(agent.tables)) * agent.q[0].nbytes * (row + more)
            check_size("A row for each state and action mask", size, "Let the state fix the mask.")
            rows = (0, more), (0, 0)
            flat = {name: np.pad(getattr(agent, name), rows) for name in ("q", "visits", "idle")}
            deep = {
                name: np.pad(getattr(agent, name), ((0, 0), *rows))
                for name in ("tables", "policies")
            }
            grown: dict[str, Any] = flat | deep | {"favourite": np.pad(agent.favourite, rows[0])}
            self.agent = agent._replace(**grown)
        return row

    def _mask_policies(self, state: int, row: int, allowed: Bools) -> None:
        """The default policy keeps to the mask. One that was given is followed as it is."""
        algorithm: Any = self.task.algorithm
        acting = algorithm.policy if algorithm.behaviour is None else algorithm.behaviour
        assert self.task.policies is not None
        for side, given in enumerate((acting, algorithm.policy)):
            odds = allowed / allowed.sum() if given is None else self.task.policies[side, state]
            self.agent.policies[side, row] = odds
