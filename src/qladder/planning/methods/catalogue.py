"""Every solver, by its name on the command line."""

from collections.abc import Callable

from qladder.planning.methods import Method
from qladder.planning.methods.automatic import Automatic
from qladder.planning.methods.generalized_policy_iteration import GeneralizedPolicyIteration
from qladder.planning.methods.policy_iteration import PolicyIteration
from qladder.planning.methods.value_iteration import ValueIteration

METHODS: dict[str, Callable[..., Method]] = {
    "auto": Automatic,
    "value-iteration": ValueIteration,
    "policy-iteration": PolicyIteration,
    "generalized-policy-iteration": GeneralizedPolicyIteration,
}
