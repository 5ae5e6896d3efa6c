"""Rebuilding a model with another start, more terminal states, a discount, or as costs."""

from dataclasses import replace

import numpy as np

from qladder.model.arrays import row_of_each
from qladder.model.build import UNIFORM_START, Draft, build
from qladder.model.mdp import MDP


def amend(
    mdp: MDP,
    *,
    start: object = None,
    terminal: object = None,
    discount: float | None = None,
    minimize: bool = False,
) -> MDP:
    """A model with the given settings changed. With `minimize`, its rewards are read as costs."""
    if start is None and terminal is None and discount is None and not minimize:
        return mdp
    reward = mdp.pair_reward if mdp.outcome_reward is None else mdp.outcome_reward
    draft = Draft(
        row_of_each(mdp.first_pair),
        mdp.pair_action,
        mdp.first_outcome,
        mdp.next_state.copy(),
        mdp.probability.copy(),
        mdp.signed(reward),
        per_outcome=mdp.outcome_reward is not None,
        terminated=np.equal(mdp.successor, mdp.n_states),
    )
    amended = build(
        draft,
        mdp.spaces,
        start=mdp.start if start is None and UNIFORM_START not in mdp.notes else start,
        terminal=terminal,
        discount=mdp.discount if discount is None else discount,
        minimize=minimize or mdp.minimize,
        notes=[note for note in mdp.notes if note != UNIFORM_START],
    )
    # Replacing fields of `mdp` keeps its class, and any further fields that this has.
    return replace(mdp, **vars(replace(amended, time_limit=mdp.time_limit, layout=mdp.layout)))
