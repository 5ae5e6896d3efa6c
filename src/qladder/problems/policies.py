"""`as_policy`: a policy object from any form that the verbs take."""

from __future__ import annotations

from qladder.model.policy import Choices, Policy, RandomizedPolicy, policy_of
from qladder.problems.resolve import Problem, resolve


def as_policy(problem: Problem, policy: object = None) -> Policy | RandomizedPolicy:
    """A policy that can be called on the problem's observations, and saved.

    Args:
        policy: In any form that `evaluate` takes. Probabilities give a `RandomizedPolicy`. By
            default, any available action at random.
    """
    with resolve(problem) as env:
        spaces = env.finite
        choices: Choices = env.probabilities(None) if policy is None else env.choices(policy)
    kind, given = RandomizedPolicy if choices.dtype.kind == "f" else Policy, policy_of(policy)
    if not isinstance(given, Policy | RandomizedPolicy):
        return kind(spaces, choices)
    if given.spaces is spaces:
        return given
    return kind(
        spaces, choices, source=given.source, discount=given.discount, average=given.average
    )
