"""The settings that tabular algorithms share. Each method's own file adds its update rule."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from qladder.environments.base import Environment
from qladder.learning.algorithm import Algorithm, Learner, Score, Task
from qladder.learning.schedules import Decay, Visits, as_decay
from qladder.learning.tabular.agent import RuleSpec
from qladder.learning.tabular.exploration import Exploration, behaviour, epsilon_greedy, softmax
from qladder.learning.tabular.learner import ModelLearner, TableTask
from qladder.model.arrays import Bools, Floats
from qladder.model.policy import own_discount
from qladder.results.learned import StateValues
from qladder.results.run import Run
from qladder.runtime.errors import Error

if TYPE_CHECKING:
    from qladder.learning.scoring import Scorer


@dataclass(frozen=True, kw_only=True)
class Tabular(Algorithm):
    """An algorithm that keeps a table of values.

    Args:
        step_size: A constant, `Decay(start, end)` or `Visits()`.
        initial: The starting values: a number (a high one is optimistic), `(low, high)` to draw
            them at random, or an array.
    """

    step_size: float | Decay | Visits = Decay(0.5, 0.001)
    initial: Any = 0.0

    def __post_init__(self) -> None:
        self.exploration()
        if not isinstance(self.step_size, Visits):
            as_decay("step_size", self.step_size, 1)
        self.rule_spec()

    @abstractmethod
    def rule_spec(self) -> RuleSpec:
        """Its update rule. It also refuses bad settings."""

    @abstractmethod
    def exploration(self) -> Exploration: ...

    def table_task(self, task: Task) -> TableTask:
        settings = self.title, self.rule_spec(), self.exploration(), self.step_size, self.initial
        env, budget, discount = task
        return TableTask(env, budget, discount, env.finite, env.available(), *settings)

    def learners(self, task: Task) -> Callable[[int], Learner]:
        table_task = self.table_task(task)
        # The planner and Gymnasium load only where they are needed.
        if task.env.offline:
            from qladder.learning.tabular.log_learner import log_learners

            return log_learners(table_task)
        if task.env.env is None:
            return partial(ModelLearner, table_task)
        from qladder.learning.tabular.gym_learner import GymLearner

        return partial(GymLearner, table_task)


@dataclass(frozen=True, kw_only=True)
class Control(Tabular):
    """An algorithm that learns a policy.

    Args:
        epsilon: The chance of a random action: a constant or a `Decay`.
        temperature: If given, actions are drawn by softmax at this temperature instead.
    """

    epsilon: float | Decay = Decay(1.0, 0.1, over=0.5)
    temperature: float | Decay | None = None

    def exploration(self) -> Exploration:
        if self.temperature is None:
            return Exploration(epsilon_greedy, "epsilon", as_decay("epsilon", self.epsilon, 1))
        if self.epsilon != type(self).epsilon:
            raise Error("Both epsilon and temperature were given. Choose one way to explore.")
        return Exploration(softmax, "temperature", as_decay("temperature", self.temperature))

    def learns_offline(self) -> bool:
        return not self.rule_spec().on_policy

    def table_task(self, task: Task) -> TableTask:
        plain, env = super().table_task(task), task.env
        if task.discount < 1 or env.offline:
            return plain
        from qladder.learning.tabular.free_loops import has_free_loop, has_free_step, review

        if env.env is not None:
            return plain._replace(review=review, may_loop=True)
        if not has_free_step(mdp := env.as_model()):
            return plain
        return plain._replace(review=review, may_loop=has_free_loop(mdp))


@dataclass(frozen=True, kw_only=True)
class OnPolicy(Control):
    """Learns the value of exploring as it does, so by default it ends up exploring little."""

    epsilon: float | Decay = Decay(0.5, 0.01, over=0.8)

    def learns_offline(self) -> bool:
        return False


@dataclass(frozen=True)
class Prediction(Tabular):
    """An algorithm that learns the state values of a given policy.

    Args:
        policy: In any form that `evaluate` takes. By default, any available action at random.
        behaviour: Another policy to act by, corrected for by importance sampling.
    """

    policy: object = None
    behaviour: object = field(default=None, kw_only=True)

    learns_policy = False

    def exploration(self) -> Exploration:
        return Exploration(behaviour)

    def own_discount(self) -> float | None:
        return own_discount(self.policy)

    def table_task(self, task: Task) -> TableTask:
        defaults = self.policy is None and self.behaviour is None, self.policy is None
        policies = self._policies(task.env)
        return super().table_task(task)._replace(policies=policies, follow_masks=defaults)

    def _policies(self, env: Environment) -> Floats:
        target = env.probabilities(self.policy)
        acting = target if self.behaviour is None else env.probabilities(self.behaviour)
        unseen = (target > 0) & (acting == 0)
        if unseen.any():
            state, action = np.argwhere(unseen)[0]
            raise Error(
                f"In state {env.finite.states[state]!r} the behaviour never takes action "
                f"{env.finite.actions[action]!r}, which the policy does. Give it some probability."
            )
        return np.stack([acting, target])

    def scoring(self, task: Task, scorer: Scorer) -> Score:
        """The estimated start value, and the error over the states that the behaviour reaches."""
        mdp = scorer.mdp

        @cache
        def exact() -> tuple[Floats, Bools]:
            acting, target = self._policies(task.env) * mdp.offered()
            return scorer.truth(target), scorer.reachable(acting)

        def score(run: Run) -> tuple[float, float]:
            if isinstance(run.learned, StateValues) and run.learned.follows_masks:
                raise Error(
                    "The default policy follows the action masks, which the environment's table "
                    "does not show, so it cannot be scored. Pass a policy, or train on "
                    "from_gymnasium(env)."
                )
            values = np.where(mdp.terminal, 0.0, mdp.signed(task.env.signed(run.values)))
            truth, reached = exact()
            errors = (values - truth)[reached]
            return float((mdp.start * values).sum()), float(np.sqrt(np.mean(errors**2)))

        return score
