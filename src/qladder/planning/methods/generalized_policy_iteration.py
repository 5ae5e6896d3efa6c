"""Generalized policy iteration (Sutton and Barto, 2nd edition, section 4.6).

This form, with a fixed number of sweeps, is modified policy iteration (Puterman, section 6.5).
"""

from dataclasses import dataclass

from qladder.model.arrays import Floats
from qladder.planning.bellman import Backup, Bellman
from qladder.planning.methods import Method, StoppingRule
from qladder.planning.methods.policy_evaluation import evaluate_policy
from qladder.runtime.errors import check_count


@dataclass(frozen=True)
class GeneralizedPolicyIteration(Method):
    """Improve the policy, then evaluate it by a few sweeps.

    Args:
        sweeps: Evaluation sweeps to each improvement. The improving backup is the first of them,
            so 1 is value iteration.
    """

    sweeps: int = 20

    title = "generalized policy iteration"
    max_iterations = 200_000

    def __post_init__(self) -> None:
        object.__setattr__(self, "sweeps", check_count("sweeps", self.sweeps))

    def run(self, bellman: Bellman, stop: StoppingRule, start: Floats | None) -> Backup:
        values, policy = bellman.initial(start)
        backup = bellman.backup(values, policy, stop.tie)
        while not stop.converged(backup):
            values = evaluate_policy(bellman, backup.values, policy, self.sweeps - 1)
            backup = bellman.backup(values, policy, stop.tie)
        return backup
