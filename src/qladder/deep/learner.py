"""A run in rounds. While the environments play one round, a second thread learns from the last.

So the network that acts is always a round or two old, by the same amount whatever the timing.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import jax
import numpy as np

from qladder.core.budget import Budget, Goal, restored
from qladder.core.errors import Error
from qladder.core.schedules import Decay, as_decay
from qladder.deep.agent import Actor, Design, compiled
from qladder.deep.dqn import DQN
from qladder.deep.exploration import Explorer
from qladder.deep.ledger import Ledger
from qladder.deep.replay import Ticks, no_ticks
from qladder.deep.update import Rates

# Under prioritised replay, the importance weights come to correct it fully by the end.
CORRECTION = Decay(0.4, 1.0)


class World(Protocol):
    """The environments. `state` holds the arrays that going on exactly needs, if that can be."""

    state: list[Any]

    def play(self, actor: Actor, whims: Any, rng: np.random.Generator, most: Goal) -> Ticks: ...


class DeepLearner:
    """A round may run past a pause. What lies past it is held back, and is not yet learned from."""

    def __init__(
        self, dqn: DQN, design: Design, world: World, budget: Budget, discount: float, seed: int
    ) -> None:
        self._dqn, self._design, self._world = dqn, design, world
        self._budget, self._discount = budget, discount
        self._schedules = as_decay("", dqn.epsilon), as_decay("", dqn.learning_rate), CORRECTION
        self._rng = np.random.default_rng([seed, *b"DQN"])
        self._program = compiled(design)
        self.actor, self.memory = self._program.initial(
            self._rng.integers(2**32, size=2, dtype="u4")
        )
        self._explorer = Explorer(design.n_envs, dqn.persistence)
        self._idle = self._pending = no_ticks(
            design.architecture.encoding, design.ticks, design.n_envs
        )
        self._room = math.ceil(design.ticks * design.n_envs * dqn.updates_per_step)
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="qladder")
        self.ledger = Ledger(design.architecture.encoding, design.n_envs)
        self.steps = self.episodes = self.updates = 0
        self._loss = math.nan

    @property
    def finished(self) -> list[Any]:
        return [self.ledger.episodes[: self.episodes]]

    def advance(self, goal: Goal, end: Goal) -> None:
        ledger = self.ledger
        if ledger.steps < goal.steps and len(ledger.ends) < goal.episodes:
            self._round(Goal(end.steps - ledger.steps, end.episodes - len(ledger.ends)))
        enough = len(ledger.ends) >= goal.episodes
        self.steps = min(goal.steps, ledger.ends[goal.episodes - 1] if enough else ledger.steps)
        self.episodes = bisect_right(ledger.ends, self.steps)

    def gauges(self) -> dict[str, float]:
        return {"epsilon": self._scheduled()[0], "loss": self._loss}

    def _scheduled(self) -> list[float]:
        time = len(self.ledger.ends) if self._budget.by_episodes else self.ledger.steps
        return [schedule.at(time / self._budget.amount) for schedule in self._schedules]

    def _round(self, most: Goal) -> None:
        dqn, rng, actor = self._dqn, self._rng, self.actor
        epsilon, learning_rate, correction = self._scheduled()
        since = self.ledger.steps - dqn.learning_starts
        count = min(self._room, math.floor(max(0, since) * dqn.updates_per_step) - self.updates)
        draws = rng.random((self._room, dqn.batch_size, 2), np.float32)
        rates = Rates(self._discount, learning_rate, dqn.tau, dqn.target_every, correction)
        whims = self._explorer.whims(self._design.ticks, epsilon if since >= 0 else 1.0, rng)
        learning = self._thread.submit(self._learn, self._pending, draws, count, rates)
        self._pending = self._idle
        try:
            ticks = self._world.play(actor, whims, rng, most)
        finally:
            learning.result()
        self.ledger.add(ticks)
        self._pending = ticks

    def _learn(self, ticks: Ticks, draws: Any, count: int, rates: Rates) -> None:
        ticks = ticks._replace(reward=ticks.reward.astype(np.float32))
        given = ticks, draws, np.int32(count), np.array(rates, np.float32)
        self.actor, self.memory, loss = self._program.learn(self.actor, self.memory, *given)
        loss, self.updates = float(loss), self.updates + count
        self._loss = loss if count else self._loss
        if not math.isfinite(loss):
            raise Error(
                f"Learning diverged: the loss became {loss} by step {self.ledger.steps:,}. Lower "
                "learning_rate, raise target_every, or scale the rewards and observations down."
            )

    def snapshot(self) -> dict[str, Any]:
        def leaves(tree: Any) -> list[Any]:
            return [np.asarray(leaf) for leaf in jax.tree.leaves(tree)]

        memory = self.memory
        used = int(np.max(np.asarray(memory.replay.size)))
        return {
            "actor": leaves(self.actor),
            "memory": leaves(memory._replace(replay=memory.replay._replace(rows=None))),
            "rows": [column[:, :used] for column in leaves(memory.replay.rows)],
            "pending": leaves(self._pending._replace(reward=self._pending.reward.astype(float))),
            "world": leaves(self._world.state),
            "spells": self._explorer.spells.copy(),
            "ledger": self.ledger.snapshot(),
            "rng": self._rng.bit_generator.state,
            "counts": [self.steps, self.updates],
        }

    def restore(self, state: Any, finished: Any) -> None:
        def like(tree: Any, name: str, grows: int | None = None) -> Any:
            fresh, structure = jax.tree.flatten(tree)
            saved = state[name] if len(state[name]) == len(fresh) else [None] * len(fresh)
            pairs = zip(saved, fresh, strict=True)
            return jax.tree.unflatten(structure, [restored(name, *pair, grows) for pair in pairs])

        def filled(column: Any) -> Any:
            room = [(0, 0)] * column.ndim
            room[1] = 0, self._design.capacity - column.shape[1]
            return jax.numpy.pad(column, room)

        replay = self.memory.replay
        rows = like(replay.rows, "rows", grows=1)
        self.memory = self.memory._replace(replay=replay._replace(rows=None))
        del replay  # so that two of them are never held
        memory = jax.tree.map(jax.numpy.array, like(self.memory, "memory"))
        self.memory = memory._replace(
            replay=memory.replay._replace(rows=jax.tree.map(filled, rows))
        )
        self.actor = jax.device_put(like(self.actor, "actor"))
        self._pending = like(self._idle, "pending")
        self._world.state = jax.device_put(like(self._world.state, "world"))
        self._explorer.spells = restored("exploration", state["spells"], self._explorer.spells) + 0
        self.ledger.restore(state["ledger"])
        self._rng.bit_generator.state = state["rng"]
        (self.steps, self.updates), self.episodes = state["counts"], len(finished)

    def close(self) -> None:
        self._thread.shutdown()
