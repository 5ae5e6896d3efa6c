"""Driving a learner through its budget, and making its results into a run."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from time import monotonic
from typing import TYPE_CHECKING, Any

import numpy as np

from qladder.core.arrays import Bools, Floats
from qladder.core.errors import Error, check_count
from qladder.core.model import MDP
from qladder.core.policy import best_of
from qladder.core.runs import Run, Scores
from qladder.experiments.stage import Stage
from qladder.tabular.algorithms import MonteCarlo, MonteCarloPrediction, Prediction, Tabular
from qladder.tabular.learner import Budget, Learner, ModelLearner, Task
from qladder.tabular.simulator import simulator

if TYPE_CHECKING:
    from qladder.experiments.scoring import Scorer

# Python sees Ctrl-C only between chunks, which grow until one takes this long.
CHUNK_SECONDS = 0.05
FIRST_CHUNK, LARGEST_CHUNK = 2**14, 2**20


class Trainer:
    """What is worked out once for all the seeds of an algorithm."""

    def __init__(
        self, stage: Stage, algorithm: Tabular, budget: Budget, discount: float, scores: int = 0
    ) -> None:
        if not isinstance(algorithm, Tabular):
            raise Error(f"The algorithm is {algorithm!r}. Pass one such as QLearning() or Sarsa().")
        self._stage = stage
        policies = _policies(stage, algorithm) if isinstance(algorithm, Prediction) else None
        given = algorithm, stage.spaces, stage.available(), policies, stage.minimize, discount
        self.task = Task(*given, budget, stage.time_limit)
        count = min(check_count("scores", scores, 0), budget.amount)
        self._checkpoints = [budget.amount * (i + 1) // count for i in range(count)]
        if count:
            self.scorer  # noqa: B018  (a problem with no model is refused before it is trained on)

    @cached_property
    def scorer(self) -> Scorer:
        from qladder.experiments.scoring import Scorer
        from qladder.problems.lookup import as_model

        return Scorer(self._stage.mdp or as_model(self._stage.env), self.task.discount)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """Those that do not depend on the seed."""
        mdp = self._stage.mdp
        if mdp is None:
            return ()
        warning = (
            "This model has a loop that pays nothing. At discount 1 a value that is too high never "
            "fades there, and the greedy policy may stay in it. Use a discount below 1, or solve."
        )
        risky = self.task.discount == 1 and self.task.policies is None and has_free_loop(mdp)
        return (*mdp.notes, warning) if risky else mdp.notes

    def run(self, seed: int, report: Callable[[Learner], None]) -> Run:
        stage, task = self._stage, self.task
        learner = self.learner(seed)
        scored = []
        for until in self._checkpoints or [task.budget.amount]:
            advance(learner, until, report)
            if self._checkpoints:
                scored.append(self._score(learner))
        q, finished = self.checked(learner), np.concatenate(learner.finished)
        notes = stage.cut_off(int(finished["truncated"].sum()), len(finished))
        if notes and isinstance(task.algorithm, MonteCarlo | MonteCarloPrediction):
            notes += (
                "Monte Carlo completed their returns with its estimate for where they stopped.",
            )
        return Run(
            returns=stage.signed(finished["total"]),
            lengths=finished["length"].copy(),
            truncated=finished["truncated"] > 0,
            seed=seed,
            notes=notes + self.notes,
            algorithm=task.algorithm,
            spaces=task.spaces,
            discount=task.discount,
            minimize=task.minimize,
            steps=learner.steps,
            q=stage.signed(q),
            visits=learner.visits().astype(np.int64),
            target=None if task.policies is None else learner.agent.policies[1, : len(q)].copy(),
            scores=Scores(np.array(self._checkpoints), *np.array(scored).T) if scored else None,
        )

    def learner(self, seed: int) -> Learner:
        if self._stage.mdp is not None:
            return ModelLearner(self.task, seed, simulator(self._stage.mdp))
        from qladder.tabular.env_learner import EnvLearner

        return EnvLearner(self.task, seed, self._stage.env)

    def checked(self, learner: Learner) -> Floats:
        q = learner.values()
        broken = np.isinf(q) | (np.isnan(q) == (learner.available is None or learner.available))
        if broken.any():
            state = self.task.spaces.states[int(np.argmax(broken.any(axis=1)))]
            raise Error(
                f"Learning diverged: a value of state {state!r} became {q[broken][0]}. Lower the "
                "step size. Your own rule must skip, and keep, the NaN of unavailable actions."
            )
        if self.task.policies is not None and self._stage.mdp is not None:
            q[self._stage.mdp.terminal] = 0.0
        return q

    @cached_property
    def _truth(self) -> tuple[Floats, Bools]:
        """The target's exact values, and the states in which the behaviour can come to act."""
        assert self.task.policies is not None
        acting, target = self.task.policies * (self.scorer.mdp.by_state_and_action(1.0, 0.0) > 0)
        return self.scorer.truth(target), self.scorer.reachable(acting)

    def _score(self, learner: Learner) -> tuple[float, float]:
        scorer, q = self.scorer, self.checked(learner)
        if self.task.policies is None:
            value = scorer.greedy(best_of(q))[0]
            return value, abs(scorer.optimum - value)
        algorithm: Any = self.task.algorithm
        if learner.masked and algorithm.policy is None:
            raise Error(
                "The default policy follows the action masks, which the environment's table does "
                "not show, so it cannot be scored. Pass a policy, or train on from_gymnasium(env)."
            )
        mdp = scorer.mdp
        values = np.where(mdp.terminal, 0.0, mdp.signed(q[:, 0]))
        truth, seen = self._truth
        errors = (values - truth)[seen]
        return float(mdp.start @ values), float(np.sqrt(np.mean(errors**2)))


def has_free_loop(mdp: MDP, usable: Bools | bool = True) -> bool:
    free = (mdp.pair_reward == 0) & usable
    if not free.any():
        return False
    from qladder.planning.graph import Graph
    from qladder.planning.system import from_model

    return bool(Graph(from_model(mdp, 1.0)).end_components(free)[1].any())


def advance(learner: Learner, until: int, report: Callable[[Learner], None]) -> None:
    """Learn until the time is `until`, in chunks. Their size does not change the result."""
    chunk = FIRST_CHUNK if isinstance(learner, ModelLearner) else 256
    while learner.time < until:
        began = monotonic()
        learner.advance(until, chunk)
        took = monotonic() - began
        chunk = min(LARGEST_CHUNK, 4 * chunk, 1 + int(chunk * CHUNK_SECONDS / max(took, 1e-9)))
        report(learner)


def _policies(stage: Stage, algorithm: Prediction) -> Floats:
    target = stage.probabilities(algorithm.policy)
    acting = target if algorithm.behaviour is None else stage.probabilities(algorithm.behaviour)
    unseen = (target > 0) & (acting == 0)
    if unseen.any():
        state, action = np.argwhere(unseen)[0]
        raise Error(
            f"In state {stage.spaces.states[state]!r} the behaviour never takes action "
            f"{stage.spaces.actions[action]!r}, which the policy does. Give it some probability."
        )
    return np.stack([acting, target])
