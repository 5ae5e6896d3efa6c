"""Training a tabular algorithm."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from qladder.learning.stage import Stage
from qladder.learning.tabular.algorithms import (
    MonteCarlo,
    MonteCarloPrediction,
    Prediction,
    Tabular,
)
from qladder.learning.tabular.learner import ModelLearner, TableLearner, Task
from qladder.learning.tabular.simulator import simulator
from qladder.learning.trainer import Trainer
from qladder.model.arrays import Bools, Floats
from qladder.results.budget import Budget
from qladder.results.run import Run
from qladder.runtime.errors import DivergenceError, Error


class TableTrainer(Trainer):
    def __init__(self, stage: Stage, algorithm: Tabular, budget: Budget, discount: float) -> None:
        if not isinstance(algorithm, Tabular):
            raise Error(f"The algorithm is {algorithm!r}. Pass one such as QLearning() or DQN().")
        super().__init__(stage, algorithm, budget, discount)
        policies = _policies(stage, algorithm) if isinstance(algorithm, Prediction) else None
        given = algorithm, stage.finite, stage.available(), policies, stage.minimize, discount
        self.task = Task(*given, budget, stage.time_limit)
        if discount == 1 and policies is None and not stage.on_log:
            from qladder.learning.free_loops import has_free_loop, has_free_step, review

            if stage.mdp is None or has_free_step(stage.mdp):
                may_loop = stage.mdp is None or has_free_loop(stage.mdp)
                self.task = self.task._replace(review=review, may_loop=may_loop)

    def learner(self, seed: int) -> TableLearner:
        if self.stage.mdp is not None:
            return ModelLearner(self.task, seed, simulator(self.stage.mdp))
        from qladder.learning.tabular.env_learner import EnvLearner

        return EnvLearner(self.task, seed, self.stage.env)

    def learned(self, learner: TableLearner) -> dict[str, Any]:
        q, predicts = self.checked(learner), self.task.policies is not None
        choices = None
        if self.task.review is not None:
            from qladder.learning.free_loops import has_ties

            if self.task.may_loop or has_ties(q):
                q, choices = learner.reviewed()
        completes = isinstance(self.algorithm, MonteCarlo | MonteCarloPrediction)
        completed = completes and any(part["truncated"].any() for part in learner.finished)
        note = "Monte Carlo completed cut-off returns with its estimate for where they stopped."
        return {
            "spaces": self.task.spaces,
            "q": self.stage.signed(q),
            "choices": choices,
            "visits": learner.visits().astype(np.int64),
            "target": learner.agent.policies[1, : len(q)].copy() if predicts else None,
            "notes": (note,) * completed,
        }

    def checked(self, learner: TableLearner) -> Floats:
        q = learner.values(learner.agent.q)
        broken = np.isinf(q) | (np.isnan(q) == (learner.available is None or learner.available))
        if broken.any():
            state = self.task.spaces.states[int(np.argmax(broken.any(axis=1)))]
            raise DivergenceError(
                f"Learning diverged: a value of state {state!r} became {q[broken][0]}. Lower the "
                "step size. Your own rule must skip, and keep, the NaN of unavailable actions."
            )
        if self.task.policies is not None and self.stage.mdp is not None:
            q[self.stage.mdp.terminal] = 0.0
        return q

    @cached_property
    def _truth(self) -> tuple[Floats, Bools]:
        """The target's exact values, and the states in which the behaviour can come to act."""
        assert self.task.policies is not None
        acting, target = self.task.policies * self.scorer.mdp.offered()
        return self.scorer.truth(target), self.scorer.reachable(acting)

    def score(self, run: Run, learner: Any) -> tuple[float, float]:
        if self.task.policies is None:
            return super().score(run, learner)
        if self.stage.env is not None and learner.masked and self.algorithm.policy is None:
            raise Error(
                "The default policy follows the action masks, which the environment's table does "
                "not show, so it cannot be scored. Pass a policy, or train on from_gymnasium(env)."
            )
        mdp = self.scorer.mdp
        values = np.where(mdp.terminal, 0.0, mdp.signed(self.stage.signed(run.values)))
        truth, seen = self._truth
        errors = (values - truth)[seen]
        return float((mdp.start * values).sum()), float(np.sqrt(np.mean(errors**2)))


def _policies(stage: Stage, algorithm: Prediction) -> Floats:
    target = stage.probabilities(algorithm.policy)
    acting = target if algorithm.behaviour is None else stage.probabilities(algorithm.behaviour)
    unseen = (target > 0) & (acting == 0)
    if unseen.any():
        state, action = np.argwhere(unseen)[0]
        raise Error(
            f"In state {stage.finite.states[state]!r} the behaviour never takes action "
            f"{stage.finite.actions[action]!r}, which the policy does. Give it some probability."
        )
    return np.stack([acting, target])
