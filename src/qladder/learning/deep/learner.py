"""DQN as a `Learner`: stopping exactly at a goal, and giving its result."""

from bisect import bisect_right
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from gymnasium.wrappers import NormalizeObservation

from qladder.environments.episodes import Records
from qladder.environments.gym.reading import wrappers
from qladder.learning.algorithm import Learner, Task
from qladder.learning.deep.agent import DQNAgent
from qladder.learning.deep.loop import play_round
from qladder.learning.deep.policy import NetworkPolicy
from qladder.learning.deep.replay import Replay
from qladder.learning.deep.settings import DQNSettings
from qladder.learning.deep.sizing import config_for
from qladder.model.arrays import Floats, Ints
from qladder.results.budget import Counts
from qladder.results.learned import Network, NetworkTable
from qladder.runtime.errors import DivergenceError
from qladder.runtime.jax import prepare, to_numpy


def dqn_learners(dqn: DQNSettings, task: Task) -> Callable[[int], Learner]:
    prepare()
    config = config_for(dqn, task.env.encoding(), task.env.side_by_side(dqn.n_envs))
    return lambda seed: DQNLearner(DQNAgent(dqn, config, task, seed))


class DQNLearner(Learner):
    """A round may run past a pause. What lies past it is held back, and is not yet learned from."""

    def __init__(self, agent: DQNAgent) -> None:
        self.agent, self._counts = agent, Counts(0, 0)

    @property
    def counts(self) -> Counts:
        return self._counts

    def finished(self) -> list[Records]:
        return [self.agent.statistics.episodes[: self._counts.episodes]]

    def advance(self, goal: Counts, end: Counts) -> None:
        played = self.agent.statistics
        if not played.counts.reached(goal):
            left = Counts(end.steps - played.steps, end.episodes - len(played.ends))
            play_round(self.agent, left)
        enough = len(played.ends) >= goal.episodes
        steps = min(goal.steps, played.ends[goal.episodes - 1] if enough else played.steps)
        self._counts = Counts(steps, bisect_right(played.ends, steps))

    def metrics(self) -> dict[str, float]:
        return {"epsilon": self.agent.scheduled(self.agent.dqn.epsilon), "loss": self.agent.loss}

    def learned(self) -> Network:
        agent, (env, _, discount) = self.agent, self.agent.task
        actor, architecture = to_numpy(agent.actor), agent.config.architecture
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(actor)):
            raise DivergenceError(
                "Learning diverged: the network's weights are no longer finite. Lower "
                "learning_rate, or scale the rewards and observations down."
            )
        network = NetworkPolicy(architecture, actor, env.family, env.minimize, discount)
        seen, counts = agent.statistics.allowed, architecture.encoding.counts
        if (env.model is None and not len(seen)) or env.spaces is None:
            return Network(network=network)
        allowed = env.model.offered() if env.model else seen | ~seen.any(axis=1, keepdims=True)
        q = network.table(np.indices(counts).reshape(len(counts), -1).T)
        q, choices = np.where(allowed, q, np.nan), None
        if discount == 1:
            choices = _review(rewards := env.signed(q), to_numpy(agent.state.replay), counts)
            q = env.signed(rewards)
        return NetworkTable(network=network, spaces=env.spaces, q=q, choices=choices)

    def notes(self) -> tuple[str, ...]:
        agent, env, notes = self.agent, self.agent.task.env, []
        if not agent.updates:
            notes.append("The network was never updated. Train for longer than learning_starts.")
        if agent.dqn.n_envs not in (agent.config.n_envs, DQNSettings.n_envs):
            notes.append(
                f"n_envs is {agent.dqn.n_envs}, but the environment that was given plays "
                f"{agent.config.n_envs}. For more, give an id or a function that makes one."
            )
        layers = () if env.env is None else wrappers(env.env)
        if any(isinstance(layer, NormalizeObservation) for layer in layers):
            notes.append(
                "NormalizeObservation keeps other statistics in each environment, so the policy "
                "may do worse in a new one. Drop it: DQN standardises its inputs itself."
            )
        return tuple(notes)

    def snapshot(self) -> dict[str, Any]:
        return self.agent.snapshot() | {"counts": [self._counts.steps, self.agent.updates]}

    def restore(self, state: dict[str, Any], finished: Records) -> None:
        self.agent.restore(state)
        steps, self.agent.updates = state["counts"]
        self._counts = Counts(steps, len(finished))

    def close(self) -> None:
        self.agent.close()


def _review(q: Floats, replay: Replay, counts: tuple[int, ...]) -> Ints:
    """Correct `q` on the free loops that the replay buffer shows, and give the greedy actions.

    Each observation is categories, with `counts` values. Only this needs Numba and the planner.
    """
    from qladder.learning.tabular.free_loops import review
    from qladder.learning.tabular.moves import ENDED, Moves, code

    rows, capacity = replay.rows, replay.rows.first.shape[1]
    newer = (replay.head[:, None] - 1 - np.arange(capacity)) % capacity
    arrivals = (newer < replay.size[:, None] - 1) & ~rows.first
    categories = tuple(np.moveaxis(rows.observation.values.astype(int), -1, 0))
    state = np.ravel_multi_index(categories, counts)
    pair = np.roll(state, 1, axis=1) * rows.observation.mask.shape[-1] + rows.action
    codes = code(pair, np.where(rows.terminated, ENDED, state), rows.reward != 0)
    return review(q, Moves().plus(codes[arrivals]), True).apply(q)
