"""The parts of a DQN run, and the thread that learns from one round while the next is played.

So the network that acts is always a round or two old, by the same amount whatever the timing.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from qladder.environments.encoding import Tensor
from qladder.environments.transitions import Transitions
from qladder.learning.algorithm import Task
from qladder.learning.deep.exploration import Explorer
from qladder.learning.deep.replay import refilled
from qladder.learning.deep.settings import DQNSettings
from qladder.learning.deep.state import Config, Hyperparameters, TrainState
from qladder.learning.deep.statistics import EpisodeStatistics
from qladder.learning.deep.values import Actor
from qladder.learning.schedules import Decay, as_decay
from qladder.runtime.errors import DivergenceError, Error
from qladder.runtime.jax import to_numpy
from qladder.storage.arrays import restored

# Under prioritised replay, the importance weights come to correct it fully by the end.
CORRECTION = Decay(0.4, 1.0)

Learn = Callable[..., tuple[Actor, TrainState, jax.Array]]


class DQNAgent:
    """A run's environments, exploration, networks and replay. `loop.play_round` drives it."""

    def __init__(self, dqn: DQNSettings, config: Config, task: Task, seed: int) -> None:
        encoding, n_envs = config.architecture.encoding, config.n_envs
        self.dqn, self.config, self.task = dqn, config, task
        self.rng = np.random.default_rng([seed, *b"DQN"])
        self.collector = task.env.collector(config.architecture, n_envs)
        self.explorer = Explorer(n_envs, dqn.persistence)
        self.statistics = EpisodeStatistics(encoding, n_envs)
        self.updates, self.loss = 0, math.nan
        key = self.rng.integers(2**32, size=2, dtype=np.uint32)
        actor, state = jax.block_until_ready(_compiled_initial(config)(key))
        self._state: TrainState = state
        self._learning = _done(actor)
        self._nothing = self._unlearned = Transitions.empty(encoding, config.length, n_envs)
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="qladder")

    @property
    def steps(self) -> int:
        return self.statistics.steps

    @property
    def actor(self) -> Actor:
        return self._learning.result()[0]

    @property
    def state(self) -> TrainState:
        self._learning.result()
        return self._state

    def scheduled(self, setting: float | Decay) -> float:
        """A setting's value at this point of the budget."""
        budget = self.task.budget
        return as_decay("", setting).at(budget.spent(self.statistics.counts) / budget.amount)

    def epsilon(self) -> float:
        return self.scheduled(self.dqn.epsilon) if self.steps >= self.dqn.learning_starts else 1.0

    def keep(self, transitions: Transitions) -> None:
        """Count a round's transitions, and hold them for the next round to learn from."""
        self.statistics.add(transitions)
        self._unlearned = transitions

    def start_learning(self, learn: Learn) -> Callable[[], Actor]:
        """Queue the updates that are due. The result waits for the network from before them.

        They are queued before the last round's are waited for, so that the thread never idles.
        """
        dqn, most, last = self.dqn, self.config.most_updates, self._learning
        due = math.floor(max(0, self.steps - dqn.learning_starts) * dqn.updates_per_step)
        count = min(most, due - self.updates)
        draws = self.rng.random((most, dqn.batch_size, 2), np.float32)
        rate, correction = self.scheduled(dqn.learning_rate), self.scheduled(CORRECTION)
        hyper = Hyperparameters(self.task.discount, rate, dqn.tau, dqn.target_every, correction)
        new, self._unlearned, self.updates = self._unlearned, self._nothing, self.updates + count

        def work() -> tuple[Actor, float]:
            actor, earlier_loss = last.result()
            single = new._replace(reward=new.reward.astype(np.float32))
            given = single, draws, np.int32(count), np.array(hyper, np.float32)
            actor, self._state, result = learn(actor, self._state, *given)
            if not math.isfinite(loss := float(result)):
                raise DivergenceError(
                    f"Learning diverged: the loss became {loss} by step {self.steps:,}. Lower "
                    "learning_rate, raise target_every, or scale the rewards and observations down."
                )
            return actor, loss if count else earlier_loss

        def actor() -> Actor:
            before, self.loss = last.result()
            return before

        self._learning = self._thread.submit(work)
        return actor

    def snapshot(self) -> dict[str, Any]:
        def leaves(tree: object) -> list[Tensor]:
            return list(to_numpy(jax.tree.leaves(tree)))

        state, new = self.state, self._unlearned
        used = int(np.max(np.asarray(state.replay.size)))
        return {
            "actor": leaves(self.actor),
            "memory": leaves(_with_rows(state, None)),
            "rows": [column[:, :used] for column in leaves(state.replay.rows)],
            "pending": leaves(new._replace(reward=new.reward.astype(float))),
            "world": leaves(self.collector.state),
            "spells": self.explorer.repeats.copy(),
            "tally": self.statistics.snapshot(),
            "rng": self.rng.bit_generator.state,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        def like(tree: object, key: str, grows: int | None = None) -> Any:
            fresh, structure = jax.tree.flatten(tree)
            given = saved[key] if len(saved[key]) == len(fresh) else [None] * len(fresh)
            pairs = zip(given, fresh, strict=True)
            return jax.tree.unflatten(structure, [restored(key, *pair, grows) for pair in pairs])

        if (before := np.shape(saved["spells"])[-1]) != self.config.n_envs:
            raise Error(
                f"This run played {before} environments at once, and this problem gives "
                f"{self.config.n_envs}. Pass it as in training: an id or a function makes several."
            )
        empty = self.state.replay.rows
        rows = jax.tree.map(refilled, empty, like(empty, "rows", grows=1))
        rest = jax.tree.map(jax.numpy.array, like(_with_rows(self.state, None), "memory"))
        self._state = _with_rows(rest, rows)
        self._learning = _done(jax.device_put(like(self.actor, "actor")))
        self._unlearned = like(self._nothing, "pending")
        self.collector.state = jax.device_put(like(self.collector.state, "world"))
        self.explorer.repeats = restored("exploration", saved["spells"], self.explorer.repeats) + 0
        self.statistics.restore(saved["tally"])
        self.rng.bit_generator.state = saved["rng"]

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)


@lru_cache(maxsize=32)
def _compiled_initial(config: Config) -> Callable[[Tensor], tuple[Actor, TrainState]]:
    return jax.jit(config.initial)


def _with_rows(state: TrainState, rows: Any) -> TrainState:
    return state._replace(replay=state.replay._replace(rows=rows))


def _done(actor: Actor) -> Future[tuple[Actor, float]]:
    """A round of learning that has given an actor, and no loss."""
    future: Future[tuple[Actor, float]] = Future()
    future.set_result((actor, math.nan))
    return future
