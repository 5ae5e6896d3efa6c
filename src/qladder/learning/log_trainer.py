"""Learning from a log, with no environment: the same loop, fed with the log's transitions."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from qladder.learning.free_loops import has_free_loop
from qladder.learning.stage import Stage
from qladder.learning.table_trainer import TableTrainer
from qladder.learning.tabular.algorithms import Control, OnPolicy
from qladder.learning.tabular.learner import ModelLearner, TableLearner
from qladder.learning.tabular.simulator import simulator
from qladder.model.amend import amend
from qladder.planning.solve import solve
from qladder.results.budget import UNLIMITED, Budget, Goal
from qladder.runtime.errors import Error, check_count

# The default budget: so many updates for each state and action, within these limits.
STEPS_PER_PAIR, FEWEST_STEPS, MOST_STEPS = 20_000, 10**6, 10**8


class LogTrainer(TableTrainer):
    """Each step draws a state, an action that the data vouch for, and one of its logged outcomes.

    So a rare state is learned as well as a common one.
    """

    def __init__(self, stage: Stage, algorithm: Any, steps: int | None, discount: float) -> None:
        on_policy = isinstance(algorithm, OnPolicy)
        if not isinstance(algorithm, Control) or on_policy or algorithm.recipe().on_policy:
            raise Error(
                f"{getattr(algorithm, 'title', repr(algorithm))} cannot learn from another's "
                "actions. Use QLearning(), or solve(from_log(log)); to value a policy, estimate."
            )
        mdp = stage.mdp
        assert mdp is not None
        assert mdp.evidence is not None
        self._rows = mdp.by_state_and_action(mdp.evidence.rows.astype(float), 0.0)
        acts = self._rows.any(axis=1)
        self._mdp, self._replayed = mdp, amend(mdp, start=acts / acts.sum())
        default = min(MOST_STEPS, max(FEWEST_STEPS, STEPS_PER_PAIR * len(mdp.pair_action)))
        super().__init__(
            stage,
            algorithm,
            Budget(default if steps is None else check_count("steps", steps), by_episodes=False),
            discount,
        )
        # Planning settles which actions are trusted, and the values of the stops, which only loop.
        plan = solve(mdp, discount=discount)
        vouched = np.ones(len(mdp.pair_action), bool) if plan.trusted is None else plan.trusted
        if discount == 1 and (np.isinf(plan.values).any() or has_free_loop(mdp, vouched)):
            raise Error(
                "This log has a loop that pays nothing or never ends, where at discount 1 "
                f"{algorithm.title} does not converge. Use a lower one, or solve(from_log(log))."
            )
        self._trusted = mdp.by_state_and_action(vouched.astype(np.float64), 0.0) > 0
        self._stops = ~acts & ~mdp.terminal
        self._stop_values = mdp.signed(plan.values[self._stops])
        at_random = replace(algorithm, epsilon=1.0, temperature=None)
        self.task = self.task._replace(algorithm=at_random, available=self._trusted, time_limit=1)

    def learner(self, seed: int) -> TableLearner:
        learner = _Replaying(self.task, seed, simulator(self._replayed))
        learner.agent.q[self._stops, -1] = self._stop_values
        learner.agent.tables[:, self._stops, -1] = self._stop_values
        return learner

    def learned(self, learner: TableLearner) -> dict[str, Any]:
        mdp, trusted, q = self._mdp, self._trusted, self.checked(learner)
        best = np.where(mdp.terminal, 0.0, np.where(trusted, q, -np.inf).max(axis=1))
        # The actions not trusted get their logged average, followed by the policy learned.
        others = mdp.by_state_and_action(mdp.pair_reward + self.discount * mdp.expected(best))
        return {
            "spaces": mdp.spaces,
            "q": mdp.signed(np.where(trusted, q, others)),
            "visits": self._rows.astype(np.int64),
            "model": mdp,
            "trusted": trusted,
        }


class _Replaying(ModelLearner):
    def advance(self, goal: Goal, end: Goal) -> None:
        if goal.episodes < UNLIMITED:
            raise Error("A log has no episodes to learn for. Give a number of steps.")
        super().advance(goal, end)
        self.finished.clear()  # they are single steps, not episodes
