"""Learning from a log, with no environment: the same loop, fed with the log's transitions."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from qladder.core.amend import amend
from qladder.core.errors import Error, check_count
from qladder.core.log import Log
from qladder.core.model import MDP
from qladder.core.progress import Progress
from qladder.core.runs import Run
from qladder.core.solution import Criterion
from qladder.experiments.stage import Stage
from qladder.experiments.training import Trainer, advance
from qladder.planning.caution import trusted_pairs
from qladder.planning.monitor import Monitor
from qladder.sources.estimation import from_log
from qladder.tabular.algorithms import Control, OnPolicy, Tabular
from qladder.tabular.learner import Budget, Learner

# The default budget: so many updates for each state and action, within these limits.
STEPS_PER_PAIR, FEWEST_STEPS, MOST_STEPS = 20_000, 10**6, 10**8


def replay(
    log: Log,
    algorithm: Tabular,
    steps: int | None,
    discount: float | None,
    seed: int,
    progress: bool | None,
) -> Run:
    """Each step draws a state, an action that the data vouch for, and one of its logged outcomes.

    So a rare state is learned as well as a common one.
    """
    off_policy = isinstance(algorithm, Control) and not isinstance(algorithm, OnPolicy)
    if not isinstance(algorithm, Control) or not off_policy or algorithm.recipe().on_policy:
        raise Error(
            f"{getattr(algorithm, 'title', repr(algorithm))} cannot learn from another's actions. "
            "Use QLearning(), or solve(from_log(log)); to value a given policy, use estimate."
        )
    mdp = from_log(log)
    assert mdp.evidence is not None
    rows = mdp.by_state_and_action(mdp.evidence.rows.astype(float), 0.0)
    acts = rows.any(axis=1)
    stage = Stage(amend(mdp, start=acts / acts.sum()), None, mdp.spaces, 1, True, mdp.discount)
    discount = stage.discount(discount)
    default = min(MOST_STEPS, max(FEWEST_STEPS, STEPS_PER_PAIR * len(mdp.pair_action)))
    budget = Budget(default if steps is None else check_count("steps", steps), by_episodes=False)

    with Progress("Learning", progress) as bar:
        vouched = trusted_pairs(mdp, Criterion(discount), Monitor(10_000, bar))
        trusted = mdp.by_state_and_action(vouched.astype(np.float64), 0.0) > 0
        trainer = Trainer(
            stage, replace(algorithm, epsilon=1.0, temperature=None), budget, discount
        )
        trainer.task = trainer.task._replace(available=trusted)
        learner = trainer.learner(seed)
        stops = ~acts & ~mdp.terminal
        if stops.any():
            value = _stop_value(mdp, int(np.argmax(stops)), discount)
            learner.agent.q[stops, -1] = learner.agent.tables[:, stops, -1] = value

        def report(learner: Learner) -> None:
            learner.finished.clear()  # they are single steps, not episodes
            bar.update(learner.steps / budget.amount, lambda: f"{learner.steps:,} steps")

        advance(learner, budget.amount, report)

    q = trainer.checked(learner)
    best = np.where(mdp.terminal, 0.0, np.where(trusted, q, -np.inf).max(axis=1))
    # The actions not trusted get their logged average, followed by the policy learned.
    others = mdp.by_state_and_action(mdp.pair_reward + discount * mdp.expected(best))
    return Run(
        returns=np.zeros(0),
        lengths=np.zeros(0, np.int64),
        truncated=np.zeros(0, bool),
        seed=seed,
        notes=mdp.notes,
        algorithm=algorithm,
        spaces=mdp.spaces,
        discount=discount,
        minimize=mdp.minimize,
        steps=learner.steps,
        q=mdp.signed(np.where(trusted, q, others)),
        visits=rows.astype(np.int64),
        model=mdp,
        trusted=trusted,
    )


def _stop_value(mdp: MDP, stop: int, discount: float) -> float:
    """A stop only loops on itself, so its value is known and need not be learned."""
    pair = mdp.pairs(stop)
    stays = discount * mdp.expected(np.ones(mdp.n_states), pair)[0]
    if stays == 1:
        raise Error("No episode in this log ends, so it has no total. Use a discount below 1.")
    return float(mdp.pair_reward[pair][0] / (1 - stays))
