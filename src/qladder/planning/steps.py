"""The two steps that every planning method is made of, for teaching and for new methods."""

from __future__ import annotations

from typing import Any

import numpy as np

from qladder.model.arrays import Floats
from qladder.model.choices import as_choices, pair_weights
from qladder.model.mdp import MDP
from qladder.model.policy import Policy
from qladder.planning.iterate import Iterate
from qladder.planning.monitor import Monitor
from qladder.planning.solve import action_positions, check_finite, state_values, stated_discount
from qladder.planning.system import NONE, from_model, mix, only_policy
from qladder.planning.ties import soonest_greedy
from qladder.planning.tolerance import Tolerance
from qladder.problems.resolve import Problem, as_model
from qladder.runtime.errors import Error
from qladder.runtime.progress import Progress


def backup(
    problem: Problem, values: Any, policy: Any = None, *, discount: float | None = None
) -> Floats:
    """One Bellman backup of `values`: over the best action, or over those of `policy`."""
    mdp = as_model(problem)
    return mdp.signed(_backed_up(mdp, values, policy, discount).values[:-1])


def greedy(problem: Problem, values: Any, *, discount: float | None = None) -> Policy:
    """The policy that looks one step ahead to `values`.

    At discount 1, ties go to the policy that ends soonest. Other ties go to the first action.
    """
    mdp = as_model(problem)
    iterate = _backed_up(mdp, values, None, discount)
    system, policy = iterate.system, iterate.policy
    if system.discount == 1:
        q = mdp.pair_reward + mdp.expected(iterate.previous[:-1])
        sooner = soonest_greedy(system, q, iterate.monitor)
        policy = np.where(sooner == NONE, policy, sooner)
    return Policy(mdp.spaces, action_positions(mdp.pair_action, policy), discount=system.discount)


def _backed_up(mdp: MDP, values: Any, policy: Any, discount: float | None) -> Iterate:
    discount = stated_discount(mdp, discount)
    if discount is None:
        raise Error("This model states no discount. Pass one, such as discount=0.95.")
    system = from_model(mdp, discount)
    if policy is not None:
        system = mix(system, pair_weights(mdp, as_choices(mdp.spaces, policy)))
    start = np.where(mdp.terminal, 0.0, state_values(mdp, "values", values))
    monitor = Monitor(1, Progress("", show=False))
    iterate = Iterate(system, Tolerance(None, system), monitor, check_finite(mdp, "values", start))
    iterate.policy = only_policy(system)
    iterate.improve(0.0)
    return iterate
