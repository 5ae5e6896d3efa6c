"""The forms in which a user may give a policy, and checking one against a model."""

from collections.abc import Mapping

import numpy as np

from qladder.model.arrays import Floats, Indices, Ints, as_floats, by_label, row_of_each
from qladder.model.mdp import MDP, Spaces
from qladder.model.policy import (
    NO_ACTION,
    BasePolicy,
    Choices,
    check_probabilities,
    from_mapping,
    policy_of,
    without_leftovers,
)
from qladder.runtime.errors import Error, listing


def as_choices(spaces: Spaces, policy: object) -> Choices:
    """Any form of policy as an array, not yet checked against what each state offers."""
    if hasattr(policy, "columns"):
        raise Error("A policy cannot be a frame. Pass ql.read_policy(frame, mdp).")
    policy = policy_of(by_label(policy))
    if isinstance(policy, BasePolicy):
        return policy.choices(spaces)
    if isinstance(policy, Mapping):
        return from_mapping(spaces, policy)
    if callable(policy):
        raise Error("A policy cannot be a function. Pass {s: function(s) for s in mdp.states}.")
    array = as_floats("A policy that is not a mapping", policy)
    n_states, n_actions = len(spaces.states), len(spaces.actions)
    if array.shape == (n_states, n_actions):
        return without_leftovers(array)
    if array.shape != (n_states,):
        raise Error(
            f"The policy has shape {array.shape}. Give {(n_states,)} positions of actions, "
            f"{(n_states, n_actions)} probabilities, or a mapping from states to actions."
        )
    valid = (array == np.floor(array)) & (array >= NO_ACTION) & (array < n_actions)
    if not valid.all():
        state = int(np.argmin(valid))
        raise Error(
            f"The policy gives state {spaces.states[state]!r} the action {array[state]:g}. An "
            f"array holds positions, 0 to {n_actions - 1}; to use names, give a mapping."
        )
    return array.astype(np.int64)


def chosen_pairs(mdp: MDP, actions: Ints) -> Indices:
    """The pair that each state takes, in order and without the terminal states."""
    owner = row_of_each(mdp.first_pair)
    pairs = np.flatnonzero(mdp.pair_action == actions[owner])
    lacking = ~mdp.terminal
    lacking[owner[pairs]] = False
    if lacking.any():
        state = int(np.argmax(lacking))
        raise _unavailable(mdp, state, int(actions[state]))
    return pairs.astype(np.uint32)


def stationary(actions: Ints) -> Ints:
    """The actions of a policy that must not depend on time."""
    if actions.ndim == 2:
        raise Error(
            f"This policy depends on time. Use it under horizon={len(actions)}, or take one step's "
            "actions with policy.at(t)."
        )
    return actions


def pair_weights(mdp: MDP, choices: Choices) -> Floats:
    """The probability with which a policy that does not depend on time takes each pair."""
    if choices.dtype.kind != "f":
        weights = np.zeros(len(mdp.pair_action))
        weights[chosen_pairs(mdp, stationary(choices))] = 1.0
        return weights
    owner = row_of_each(mdp.first_pair)
    stray = (choices != 0) & ~mdp.terminal[:, None]
    stray[owner, mdp.pair_action] = False
    if stray.any():
        raise _unavailable(mdp, *np.argwhere(stray)[0])
    sums = check_probabilities(mdp.spaces, choices, ~mdp.terminal)
    return np.asarray(choices[owner, mdp.pair_action] / sums[owner])


def _unavailable(mdp: MDP, position: int, action: int) -> Error:
    state = mdp.states[position]
    taken = (
        "no action" if action == NO_ACTION else f"the unavailable action {mdp.actions[action]!r}"
    )
    return Error(
        f"The policy gives state {state!r} {taken}. Choose from {listing(mdp.available(state))}."
    )
