"""Training DQN."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np
from gymnasium.wrappers import NormalizeObservation

from qladder.environments.gym import spaces as gym_spaces
from qladder.learning.deep.compiled_world import CompiledWorld
from qladder.learning.deep.dqn import DQN
from qladder.learning.deep.encoding import Encoding
from qladder.learning.deep.gym_worlds import SingleWorld, VectorWorld
from qladder.learning.deep.learner import DeepLearner, World
from qladder.learning.deep.model_env import CompiledModel
from qladder.learning.deep.policy import NetworkPolicy
from qladder.learning.deep.runtime import prepare, to_numpy
from qladder.learning.deep.sizing import design_for
from qladder.learning.stage import Stage
from qladder.learning.trainer import Trainer
from qladder.model.arrays import Floats, Ints
from qladder.results.budget import Budget
from qladder.runtime.errors import DivergenceError


class DeepTrainer(Trainer):
    def __init__(self, stage: Stage, dqn: DQN, budget: Budget, discount: float) -> None:
        super().__init__(stage, dqn, budget, discount)
        prepare()
        self._compiled = stage.compiled if stage.mdp is None else CompiledModel(stage.mdp)
        if self._compiled is not None:
            spaces = self._compiled.observation_space, self._compiled.action_space
            encoding, n_envs = Encoding.of(*spaces), dqn.n_envs
        else:
            spaces = gym_spaces.single_spaces(stage.env)
            encoding = Encoding.of(*spaces, gym_spaces.stack_padding(stage.env))
            n_envs = stage.env.num_envs if stage.vector else len(stage.lanes(dqn.n_envs))
        self._design = design_for(dqn, encoding, n_envs)

    def learner(self, seed: int) -> DeepLearner:
        stage, design = self.stage, self._design
        world: World
        if self._compiled is not None:
            env = self._compiled
            world = CompiledWorld(env, design.architecture, design.n_envs, stage.time_limit)
        elif stage.vector:
            world = VectorWorld(stage.env, design.architecture)
        else:
            world = SingleWorld(stage.lanes(design.n_envs), design.architecture, stage.time_limit)
        return DeepLearner(self.algorithm, design, world, self.budget, self.discount, seed)

    def learned(self, learner: DeepLearner) -> dict[str, Any]:
        stage, actor = self.stage, to_numpy(learner.actor)
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(actor)):
            raise DivergenceError(
                "Learning diverged: the network's weights are no longer finite. Lower "
                "learning_rate, or scale the rewards and observations down."
            )
        family = stage.mdp.spaces.family if stage.mdp else gym_spaces.family_of(stage.env)
        network = NetworkPolicy(
            self._design.architecture, actor, family, stage.minimize, self.discount
        )
        fields: dict[str, Any] = {"network": network, "notes": self._notes(learner)}
        seen = learner.tally.allowed
        if stage.model is not None or (len(seen) and stage.spaces is not None):
            if stage.model is None:
                allowed = seen | ~seen.any(axis=1, keepdims=True)
            else:
                allowed = stage.model.offered()
            counts = network.architecture.encoding.counts
            q = network.table(np.indices(counts).reshape(len(counts), -1).T)
            q = np.where(allowed, q, np.nan)
            if self.discount == 1:
                gains = stage.signed(q)
                fields["choices"] = _review(gains, learner, counts)
                q = stage.signed(gains)
            fields |= {"spaces": stage.spaces, "q": q}
        return fields

    def _notes(self, learner: DeepLearner) -> tuple[str, ...]:
        notes, asked, n_envs = [], self.algorithm.n_envs, self._design.n_envs
        if not learner.updates:
            notes.append("The network was never updated. Train for longer than learning_starts.")
        if asked not in (n_envs, DQN.n_envs):
            notes.append(
                f"n_envs is {asked}, but the environment that was given plays {n_envs}. For more, "
                "give an id or a function that makes one."
            )
        if any(isinstance(w, NormalizeObservation) for w in gym_spaces.wrappers(self.stage.env)):
            notes.append(
                "NormalizeObservation keeps other statistics in each environment, so the policy "
                "may do worse in a new one. Drop it: DQN standardises its inputs itself."
            )
        return tuple(notes)


def _review(q: Floats, learner: DeepLearner, counts: tuple[int, ...]) -> Ints:
    """Set right the free loops in `q` that the replay buffer shows, and give the greedy actions.

    Each observation is categories, with `counts` values.
    """
    from qladder.learning.free_loops import review
    from qladder.learning.tabular.moves import ENDED, Moves, code

    replay = to_numpy(learner.memory.replay)
    rows, capacity = replay.rows, replay.rows.first.shape[1]
    newer = (replay.head[:, None] - 1 - np.arange(capacity)) % capacity
    arrivals = (newer < replay.size[:, None] - 1) & ~rows.first
    state = np.ravel_multi_index(
        tuple(np.moveaxis(rows.observation.values.astype(int), -1, 0)), counts
    )
    pair = np.roll(state, 1, axis=1) * rows.observation.mask.shape[-1] + rows.action
    moves = Moves().plus(
        code(pair, np.where(rows.terminated, ENDED, state), rows.reward != 0)[arrivals]
    )
    return review(q, moves, True).apply(q)
