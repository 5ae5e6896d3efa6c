"""A run in rounds. While the environments play one round, a second thread learns from the last.

So the network that acts is always a round or two old, by the same amount whatever the timing.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol

import jax
import numpy as np

from qladder.learning.deep.agent import Actor, Design, compiled
from qladder.learning.deep.dqn import DQN
from qladder.learning.deep.exploration import Explorer
from qladder.learning.deep.replay import Ticks, no_ticks, refilled
from qladder.learning.deep.runtime import to_numpy
from qladder.learning.deep.tally import Tally
from qladder.learning.deep.update import Rates
from qladder.learning.schedules import Decay, as_decay
from qladder.results.budget import Budget, Goal, restored
from qladder.runtime.errors import DivergenceError, Error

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
        key = self._rng.integers(2**32, size=2, dtype=np.uint32)
        actor, self._memory = jax.block_until_ready(self._program.initial(key))
        self._learning = _done(actor)
        self._explorer = Explorer(design.n_envs, dqn.persistence)
        self._idle = self._pending = no_ticks(
            design.architecture.encoding, design.ticks, design.n_envs
        )
        self._room = math.ceil(design.ticks * design.n_envs * dqn.updates_per_step)
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="qladder")
        self.tally = Tally(design.architecture.encoding, design.n_envs)
        self.steps = self.episodes = self.updates = 0
        self._loss = math.nan

    @property
    def finished(self) -> list[Any]:
        return [self.tally.episodes[: self.episodes]]

    @property
    def actor(self) -> Actor:
        return self._learning.result()[0]

    @property
    def memory(self) -> Any:
        self._learning.result()
        return self._memory

    def advance(self, goal: Goal, end: Goal) -> None:
        tally = self.tally
        if tally.steps < goal.steps and len(tally.ends) < goal.episodes:
            self._round(Goal(end.steps - tally.steps, end.episodes - len(tally.ends)))
        enough = len(tally.ends) >= goal.episodes
        self.steps = min(goal.steps, tally.ends[goal.episodes - 1] if enough else tally.steps)
        self.episodes = bisect_right(tally.ends, self.steps)

    def gauges(self) -> dict[str, float]:
        return {"epsilon": self._scheduled()[0], "loss": self._loss}

    def _scheduled(self) -> list[float]:
        time = len(self.tally.ends) if self._budget.by_episodes else self.tally.steps
        return [schedule.at(time / self._budget.amount) for schedule in self._schedules]

    def _round(self, most: Goal) -> None:
        dqn, rng = self._dqn, self._rng
        epsilon, learning_rate, correction = self._scheduled()
        since = self.tally.steps - dqn.learning_starts
        count = min(self._room, math.floor(max(0, since) * dqn.updates_per_step) - self.updates)
        draws = rng.random((self._room, dqn.batch_size, 2), np.float32)
        rates = Rates(self._discount, learning_rate, dqn.tau, dqn.target_every, correction)
        # The next work is queued before the last is waited for, so that the thread never idles.
        last, given = self._learning, (self._pending, draws, count, rates)
        self._learning = self._thread.submit(self._learn, last, *given)
        self._pending, self.updates = self._idle, self.updates + count
        epsilon = epsilon if since >= 0 else 1.0
        whims = self._explorer.whims(self._design.ticks, epsilon, self.tally.steps, rng)
        actor, self._loss = last.result()
        ticks = self._world.play(actor, whims, rng, most)
        self.tally.add(ticks)
        self._pending = ticks

    def _learn(self, last: Any, ticks: Ticks, draws: Any, count: int, rates: Rates) -> Any:
        actor, earlier = last.result()
        ticks = ticks._replace(reward=ticks.reward.astype(np.float32))
        given = ticks, draws, np.int32(count), np.array(rates, np.float32)
        actor, self._memory, loss = self._program.learn(actor, self._memory, *given)
        if not math.isfinite(loss := float(loss)):
            raise DivergenceError(
                f"Learning diverged: the loss became {loss} by step {self.tally.steps:,}. Lower "
                "learning_rate, raise target_every, or scale the rewards and observations down."
            )
        return actor, loss if count else earlier

    def snapshot(self) -> dict[str, Any]:
        def leaves(tree: Any) -> list[Any]:
            return list(to_numpy(jax.tree.leaves(tree)))

        memory = self.memory
        used = int(np.max(np.asarray(memory.replay.size)))
        return {
            "actor": leaves(self.actor),
            "memory": leaves(memory._replace(replay=memory.replay._replace(rows=None))),
            "rows": [column[:, :used] for column in leaves(memory.replay.rows)],
            "pending": leaves(self._pending._replace(reward=self._pending.reward.astype(float))),
            "world": leaves(self._world.state),
            "spells": self._explorer.spells.copy(),
            "tally": self.tally.snapshot(),
            "rng": self._rng.bit_generator.state,
            "counts": [self.steps, self.updates],
        }

    def restore(self, state: Any, finished: Any) -> None:
        def like(tree: Any, name: str, grows: int | None = None) -> Any:
            fresh, structure = jax.tree.flatten(tree)
            saved = state[name] if len(state[name]) == len(fresh) else [None] * len(fresh)
            pairs = zip(saved, fresh, strict=True)
            return jax.tree.unflatten(structure, [restored(name, *pair, grows) for pair in pairs])

        if (before := np.shape(state["spells"])[-1]) != self._design.n_envs:
            raise Error(
                f"This run played {before} environments at once, and this problem gives "
                f"{self._design.n_envs}. Pass it as in training: an id or a function makes several."
            )
        replay = self.memory.replay
        rows = jax.tree.map(refilled, replay.rows, like(replay.rows, "rows", grows=1))
        rest = like(self.memory._replace(replay=replay._replace(rows=None)), "memory")
        memory = jax.tree.map(jax.numpy.array, rest)
        self._memory = memory._replace(replay=memory.replay._replace(rows=rows))
        self._learning = _done(jax.device_put(like(self.actor, "actor")))
        self._pending = like(self._idle, "pending")
        self._world.state = jax.device_put(like(self._world.state, "world"))
        self._explorer.spells = restored("exploration", state["spells"], self._explorer.spells) + 0
        self.tally.restore(state["tally"])
        self._rng.bit_generator.state = state["rng"]
        (self.steps, self.updates), self.episodes = state["counts"], len(finished)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)


def _done(actor: Actor) -> Future[tuple[Actor, float]]:
    """A round of learning that has given an actor, and no loss."""
    future: Future[tuple[Actor, float]] = Future()
    future.set_result((actor, math.nan))
    return future
