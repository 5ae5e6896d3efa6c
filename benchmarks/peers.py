"""Other planners, set up on a `families.Problem`. Each is imported only when it is used."""

from functools import partial

import numpy as np
from timing import timed

SWEEP_COUNTS = (50, 20, 5, 2, 10, 100, 400)
# Beyond this, the sparse LU of policy iteration can run for hours.
DIRECT_STATES = 5000


def best_quantecon(p, discount, tol, truth):
    """QuantEcon at whichever settings reach `tol` soonest, found in hindsight.

    Returns:
        A function that solves with them, and words for them.
    """
    from quantecon.markov import DiscreteDP

    layouts = {"": p.P}
    if p.P.nnz > 0.05 * p.n_pairs * p.n_states:
        layouts[", dense"] = p.P.toarray()
    candidates = {}
    for layout, P in layouts.items():
        model = DiscreteDP(p.r, P, discount, p.state, p.action)
        # Its values are documented to be within epsilon / 2.
        solve = partial(model.solve, epsilon=2 * tol)
        for k in SWEEP_COUNTS:
            candidates[f"k={k}{layout}"] = partial(solve, "mpi", k=k)
            zero = np.zeros(p.n_states)
            candidates[f"k={k}, from zero{layout}"] = partial(solve, "mpi", k=k, v_init=zero)
        if p.n_states <= DIRECT_STATES:
            candidates[f"policy iteration{layout}"] = partial(solve, "pi")

    fastest, winner = np.inf, None
    next(iter(candidates.values()))(max_iter=1)  # compiles
    for name, solve in candidates.items():
        most = 10**7
        if winner is not None:  # stop it once it has surely lost
            seconds, result = timed(partial(solve, max_iter=3))
            most = 3 + int(1.3 * fastest * result.num_iter / seconds)
        seconds, result = timed(partial(solve, max_iter=most))
        if seconds < fastest and result.num_iter < most and abs(result.v - truth).max() <= tol:
            fastest, winner = seconds, (partial(solve, max_iter=most), name)
    return winner


def storm_minimum_cost(p, tol):
    """A function that gives the least expected cost of reaching the last state, in sound mode."""
    import stormpy as sp

    builder = sp.datastructures.SparseMatrixBuilder[float](
        p.n_pairs, p.n_states, p.P.nnz, has_custom_row_grouping=True, row_groups=p.n_states
    )
    rows = np.repeat(np.arange(p.n_pairs), np.diff(p.P.indptr))
    builder.add_next_values(
        rows.tolist(), p.P.indices.tolist(), p.P.data.tolist(), p.offsets[:-1].tolist()
    )
    labels = sp.models.StateLabeling(p.n_states)
    for label, state in (("init", 0), ("last", p.n_states - 1)):
        labels.add_label(label)
        labels.add_label_to_state(label, state)
    costs = sp.models.SparseRewardModel[float](optional_state_action_reward_vector=(-p.r).tolist())
    parts = sp.models.SparseModelComponents[float](builder.build(), labels, {"r": costs})
    model, query = sp.models.SparseMdp[float](parts), sp.parse_property('Rmin=? [F "last"]')
    environment = sp.environments.sound()
    settings = environment.solver().min_max()
    settings.precision = sp.Rational(tol)
    settings.relative_termination_criterion = False
    return lambda: sp.model_checking(model, query, environment=environment).get_value_vector()
