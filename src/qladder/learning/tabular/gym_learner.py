"""Learning on a Gymnasium environment: Python steps it, and the compiled rule does the rest."""

from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from qladder.environments.episodes import Records
from qladder.environments.gym.environment import GymEnvironment
from qladder.environments.gym.loop import GymAgent
from qladder.environments.gym.reading import Positions
from qladder.learning.tabular.learner import TableLearner, TableTask
from qladder.model.arrays import Bools, Floats, Ints
from qladder.model.policy import NO_ACTION, Info, best_of
from qladder.results.budget import Counts
from qladder.results.learned import Learned, StateValues
from qladder.runtime.errors import Error
from qladder.runtime.jit import direct
from qladder.runtime.memory import check_size
from qladder.runtime.random import reset_seed
from qladder.storage.arrays import restored


class GymLearner(TableLearner, GymAgent):
    """A table's learner that is also the agent of Gymnasium's episode loop.

    An action that `info["action_mask"]` rules out is NaN in the table. An observation that comes
    with another mask than before is really another state, and gets a further row. Its rows are
    averaged in the results.
    """

    first_chunk = 256
    # The clock's entries, which Python reads faster from here.
    _steps: int
    _episodes: int
    _state: int
    _action: int

    def __init__(self, task: TableTask, seed: int) -> None:
        assert isinstance(task.env, GymEnvironment)
        super().__init__(task, seed)
        self._loop, self._positions = task.env.loop(), Positions(task.spaces)
        self._by_episodes = task.budget.by_episodes
        self._restart()
        self._rows: dict[tuple[int, bytes], int] = {}
        self._initial: dict[int, Floats] = {}
        self._owners: list[int] = []
        if task.policies is None:
            self.available = np.ones(self.agent.q.shape, bool)
        else:  # masks change the default policy
            self.agent = self.agent._replace(policies=task.policies.copy())

    def learned(self) -> Learned:
        learned = super().learned()
        if isinstance(learned, StateValues) and self._rows and self.task.follow_masks[1]:
            return replace(learned, follows_masks=True)
        return learned

    def _values(self, q: Floats) -> Floats:
        q = q[: len(self.task.spaces.states) + len(self._owners)]
        if not self._owners:
            return q.copy()
        weight = np.where(np.isnan(q), 0.0, self.agent.visits[: len(q)] + 1e-9)
        with np.errstate(invalid="ignore"):
            return self._merged(np.where(weight > 0, q, 0.0) * weight) / self._merged(weight)

    def _actions(self, actions: Ints) -> Ints:
        """The best of the actions that a state's rows take, but for those that only wait there."""
        n, q = len(self.task.spaces.states), self._values(self.agent.q)
        owners = np.array([*range(n), *self._owners])
        moves, chosen = self._moves, np.zeros(self.agent.q.shape, bool)
        rows, reached = moves.pair // q.shape[1], moves.next_state
        leaves = np.append(owners, -1)[np.minimum(reached, len(owners))] != owners[rows]
        chosen.flat[moves.pair[leaves | moves.rewarded]] = True
        chosen &= actions[:, None] == np.arange(q.shape[1])
        best = best_of(np.where(self._merged(chosen * 1.0) > 0, q, np.nan))
        return np.where(best == NO_ACTION, actions[:n], best)

    def _visits(self) -> Floats:
        return self._merged(self.agent.visits)

    def snapshot(self) -> dict[str, Any]:
        rows = self._rows.items()
        return super().snapshot() | {
            "masks": [[s, list(key[5:]), row] for (s, key), row in rows if key[:5] == b"flags"],
            "initial": [[state, row.tolist()] for state, row in self._initial.items()],
            "owners": list(self._owners),
            "available": self.available,
        }

    def restore(self, state: dict[str, Any], finished: Records) -> None:
        """The episode that was under way is dropped, with what the rule remembers of it."""
        super().restore(state, finished)
        self._rows = {(s, b"flags" + bytes(flags)): row for s, flags, row in state["masks"]}
        self._initial = {s: np.array(row, float) for s, row in state["initial"]}
        self._owners = list(state["owners"])
        if not all(0 <= row < len(self.agent.q) for row in self._rows.values()):
            raise Error("The run's saved masks do not hold together. Use another copy of it.")
        if self.available is not None:
            self.available = restored("masks", state["available"], self.available).copy()
        self._restart()
        if self.task.spec.on_policy and self.task.spec.built_in:
            self.agent.counters[:], self.agent.tables[1:] = 0, 0

    def _merged(self, table: Floats) -> Floats:
        n = len(self.task.spaces.states)
        sums = table[:n].copy()
        np.add.at(sums, self._owners, table[n : n + len(self._owners)])
        return sums

    def _take_steps(self, finished: Records, last_step: int) -> None:
        example = self.agent, self.schedules, 0, 0
        self._begin = direct(self.kernels.begin, *example)
        self._observe = direct(self.kernels.observe, *example, 0, 0.0, 0, False, False)
        self._ended: list[tuple[float, int, bool]] = []
        try:
            self._loop.run(self, Counts(last_step - self._steps, len(finished)))
        finally:
            finished[: len(self._ended)] = self._ended
            now = self._loop.lengths[0], self._state, self._action, self._loop.totals[0]
            self.clock[0] = self._steps, self._episodes, *now

    def _restart(self) -> None:
        self._loop.restart([reset_seed(self.env_rng)])
        (self._steps, self._episodes), self._state, self._action = self.counts, 0, 0
        self.clock["length"] = 0

    def begin(self, env: int, observation: object, info: Info) -> int:
        state = self._positions.position(observation)
        self._state = self._row(state, info["action_mask"]) if "action_mask" in info else state
        time = self._episodes if self._by_episodes else self._steps
        self._action = self._begin(self.agent, self.schedules, time, self._state)
        return self._positions.actions[self._action] if self._action >= 0 else self._no_action()

    def observe(
        self, env: int, seen: object, reward: float, terminated: bool, truncated: bool, info: Info
    ) -> int | None:
        positions, steps = self._positions, self._steps
        reached = positions.known.get(seen) if type(seen) is int else None
        if reached is None:
            reached = positions.position(seen)
        if "action_mask" in info and not terminated:
            mask = info["action_mask"]
            row = self._rows.get((reached, np.asarray(mask).tobytes()))
            reached = self._row(reached, mask) if row is None else row
        if reward - reward:
            raise Error(f"At step {steps + 1:,} the environment paid {reward}. Keep it finite.")
        self._action = action = self._observe(
            self.agent, self.schedules, self._episodes if self._by_episodes else steps,
            self._state, self._action, reward, reached, terminated, truncated,
        )  # fmt: skip
        self._state, self._steps = reached, steps + 1
        if not (terminated or truncated):
            return positions.actions[action] if action >= 0 else self._no_action()
        self._ended.append((self._loop.totals[0], self._loop.lengths[0], truncated))
        self._episodes += 1
        return None

    def _no_action(self) -> NoReturn:
        states = self.task.spaces.states
        name = states[[*range(len(states)), *self._owners][self._state]]
        raise Error(f"The policy gives state {name!r} no action. Give it one.")

    def _row(self, state: int, mask: ArrayLike) -> int:
        """The row for a state under a mask, set up if this is their first meeting."""
        key = state, np.asarray(mask).tobytes()
        if key not in self._rows:
            allowed = self._positions.allowed(state, mask)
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
        if self.task.spec.copies:
            agent.tables[:, row] = initial
        return row

    def _further_row(self, state: int) -> int:
        agent, row = self.agent, len(self.task.spaces.states) + len(self._owners)
        self._owners.append(state)
        if row == len(agent.q):
            more = 16 + row // 4
            size = (2 + len(agent.tables)) * agent.q[0].nbytes * (row + more)
            check_size("A row for each state and action mask", size, "Let the state fix the mask.")
            rows, same = (0, more), (0, 0)
            self.agent = agent._replace(
                q=np.pad(agent.q, (rows, same)),
                visits=np.pad(agent.visits, (rows, same)),
                idle=np.pad(agent.idle, (rows, same)),
                tables=np.pad(agent.tables, (same, rows, same)),
                policies=np.pad(agent.policies, (same, rows, same)),
                last_greedy=np.pad(agent.last_greedy, rows),
            )
        return row

    def _mask_policies(self, state: int, row: int, allowed: Bools) -> None:
        """The default policy keeps to the mask. One that was given is followed as it is."""
        assert self.task.policies is not None
        for side, follows in enumerate(self.task.follow_masks):
            given = self.task.policies[side, state]
            self.agent.policies[side, row] = allowed / allowed.sum() if follows else given
