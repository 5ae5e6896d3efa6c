"""Learning from a log, with no environment: the same loop, fed with the log's transitions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from qladder.core.amend import amend
from qladder.core.errors import Error, check_count
from qladder.core.model import MDP
from qladder.core.runs import Run
from qladder.experiments.stage import Stage
from qladder.experiments.trainer import Trainer, advance, has_free_loop
from qladder.planning.solve import solve
from qladder.tabular.algorithms import Control, OnPolicy, Tabular
from qladder.tabular.learner import Budget, Learner

# The default budget: so many updates for each state and action, within these limits.
STEPS_PER_PAIR, FEWEST_STEPS, MOST_STEPS = 20_000, 10**6, 10**8


class Replayer(Trainer):
    """Each step draws a state, an action that the data vouch for, and one of its logged outcomes.

    So a rare state is learned as well as a common one.
    """

    def __init__(self, mdp: MDP, algorithm: Tabular, steps: int | None, discount: float) -> None:
        on_policy = isinstance(algorithm, OnPolicy)
        if not isinstance(algorithm, Control) or on_policy or algorithm.recipe().on_policy:
            raise Error(
                f"{getattr(algorithm, 'title', repr(algorithm))} cannot learn from another's "
                "actions. Use QLearning(), or solve(from_log(log)); to value a policy, estimate."
            )
        assert mdp.evidence is not None
        self._mdp, self._algorithm = mdp, algorithm
        self._rows = mdp.by_state_and_action(mdp.evidence.rows.astype(float), 0.0)
        acts = self._rows.any(axis=1)
        default = min(MOST_STEPS, max(FEWEST_STEPS, STEPS_PER_PAIR * len(mdp.pair_action)))
        super().__init__(
            Stage(amend(mdp, start=acts / acts.sum()), None, mdp.spaces, 1, True, None),
            replace(algorithm, epsilon=1.0, temperature=None),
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
        self.task = self.task._replace(available=self._trusted)

    def run(self, seed: int, report: Callable[[Learner], None]) -> Run:
        mdp, trusted, discount = self._mdp, self._trusted, self.task.discount
        learner = self.learner(seed)
        learner.agent.q[self._stops, -1] = self._stop_values
        learner.agent.tables[:, self._stops, -1] = self._stop_values

        def forget_and_report(learner: Learner) -> None:
            learner.finished.clear()  # they are single steps, not episodes
            report(learner)

        advance(learner, self.task.budget.amount, forget_and_report)
        q = self.checked(learner)
        best = np.where(mdp.terminal, 0.0, np.where(trusted, q, -np.inf).max(axis=1))
        # The actions not trusted get their logged average, followed by the policy learned.
        others = mdp.by_state_and_action(mdp.pair_reward + discount * mdp.expected(best))
        return Run(
            returns=np.zeros(0),
            lengths=np.zeros(0, np.int64),
            truncated=np.zeros(0, bool),
            seed=seed,
            notes=mdp.notes,
            algorithm=self._algorithm,
            spaces=mdp.spaces,
            discount=discount,
            minimize=mdp.minimize,
            steps=learner.steps,
            q=mdp.signed(np.where(trusted, q, others)),
            visits=self._rows.astype(np.int64),
            model=mdp,
            trusted=trusted,
        )
