"""The two steps that every planning method is made of, with the user's names and signs."""

import numpy as np

from qladder.model.arrays import Floats
from qladder.model.choices import as_choices, pair_weights
from qladder.model.mdp import MDP
from qladder.model.policy import Policy
from qladder.planning.bellman import Backup, Bellman
from qladder.planning.criteria.ties import soonest_greedy
from qladder.planning.monitor import Monitor
from qladder.planning.solve import check_finite, state_values, stated_discount
from qladder.planning.system import NONE, action_positions, first_pairs, from_model
from qladder.problems.resolve import Problem, as_model
from qladder.runtime.errors import Error


def backup(
    problem: Problem, values: object, policy: object = None, *, discount: float | None = None
) -> Floats:
    """One Bellman backup of `values`: over the best action, or over those of `policy`."""
    mdp = as_model(problem)
    return mdp.signed(_backed_up(mdp, values, policy, discount)[1].values[:-1])


def greedy(problem: Problem, values: object, *, discount: float | None = None) -> Policy:
    """The policy that looks one step ahead to `values`.

    At discount 1, ties go to the policy that ends soonest. Other ties go to the first action.
    """
    mdp = as_model(problem)
    bellman, backed_up = _backed_up(mdp, values, None, discount)
    policy = backed_up.policy
    if bellman.discount == 1:
        sooner = soonest_greedy(bellman, mdp.pair_reward + mdp.expected(backed_up.previous[:-1]))
        policy = np.where(sooner == NONE, policy, sooner)
    return Policy(mdp.spaces, action_positions(mdp.pair_action, policy), discount=bellman.discount)


def _backed_up(
    mdp: MDP, values: object, policy: object, discount: float | None
) -> tuple[Bellman, Backup]:
    discount = stated_discount(mdp, discount)
    if discount is None:
        raise Error("This model states no discount. Pass one, such as discount=0.95.")
    system = from_model(mdp, discount)
    if policy is not None:
        system = system.mix(pair_weights(mdp, as_choices(mdp.spaces, policy)))
    start = np.where(mdp.terminal, 0.0, state_values(mdp, "values", values))
    bellman = Bellman(system, Monitor())
    start, _ = bellman.initial(check_finite(mdp, "values", start))
    return bellman, bellman.backup(start, first_pairs(system.first_pair), 0.0)
