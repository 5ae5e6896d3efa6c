"""Learning from a log: the same loop, fed with the log's transitions.

Each step draws a state, an action that the data support, and one of its logged outcomes. So a
rare state is learned as well as a common one.
"""

from collections.abc import Callable

import numpy as np

from qladder.environments.model import ModelEnvironment
from qladder.learning.algorithm import Learner
from qladder.learning.schedules import Decay
from qladder.learning.tabular.exploration import Exploration, epsilon_greedy
from qladder.learning.tabular.free_loops import has_free_loop
from qladder.learning.tabular.learner import ModelLearner, TableTask
from qladder.model.amend import amend
from qladder.model.arrays import Floats
from qladder.model.mdp import MDP
from qladder.planning.solve import solve
from qladder.results.budget import UNLIMITED, Counts
from qladder.results.learned import LoggedValues
from qladder.runtime.errors import Error


def log_learners(task: TableTask) -> Callable[[int], Learner]:
    mdp = task.env.as_model()
    assert mdp.evidence is not None
    rows = mdp.by_state_and_action(mdp.evidence.rows.astype(float), 0.0)
    # Planning settles which actions are trusted, and the values of the states where the log stops.
    plan = solve(mdp, discount=task.discount)
    trusted = np.ones(len(mdp.pair_action), bool) if plan.trusted is None else plan.trusted
    if task.discount == 1 and (np.isinf(plan.values).any() or has_free_loop(mdp, trusted)):
        raise Error(
            "This log has a loop that pays nothing or never ends, where at discount 1 "
            f"{task.title} does not converge. Use a lower one, or solve(from_log(log))."
        )
    acts = rows.any(axis=1)
    anywhere = amend(mdp, start=acts / acts.sum())
    replay = task._replace(
        env=ModelEnvironment(title=task.env.title, mdp=anywhere, stated_limit=1),
        available=mdp.by_state_and_action(trusted.astype(float), 0.0) > 0,
        exploration=Exploration(epsilon_greedy, "epsilon", Decay(1.0, 1.0)),
    )
    return lambda seed: LogLearner(replay, seed, mdp, rows, mdp.signed(plan.values))


class LogLearner(ModelLearner):
    """Its episodes are single steps, from any state in which the log acts."""

    def __init__(self, task: TableTask, seed: int, mdp: MDP, rows: Floats, planned: Floats) -> None:
        super().__init__(task, seed)
        self._logged, self._rows = mdp, rows
        stops = ~rows.any(axis=1) & ~mdp.terminal
        self.agent.q[stops, -1] = self.agent.tables[:, stops, -1] = planned[stops]

    def advance(self, goal: Counts, end: Counts) -> None:
        if goal.episodes < UNLIMITED:
            raise Error("A log has no episodes to learn for. Give a number of steps.")
        super().advance(goal, end)
        self._finished.clear()

    def learned(self) -> LoggedValues:
        mdp, trusted, q = self._logged, self.available, self.finite_values()
        assert trusted is not None
        best = np.where(mdp.terminal, 0.0, np.where(trusted, q, -np.inf).max(axis=1))
        # The actions not trusted get their logged average, followed by the policy learned.
        others = mdp.by_state_and_action(mdp.pair_reward + self.task.discount * mdp.expected(best))
        q, visits = mdp.signed(np.where(trusted, q, others)), self._rows.astype(np.int64)
        return LoggedValues(spaces=mdp.spaces, q=q, visits=visits, model=mdp, trusted=trusted)
