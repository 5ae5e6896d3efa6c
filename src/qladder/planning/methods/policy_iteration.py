"""Policy iteration (Sutton and Barto, 2nd edition, section 4.3).

Evaluation:   solve V(s) = E[r + discount V(s')], with a = policy(s)
Improvement:  policy(s) ← argmax over a of E[r + discount V(s')]
"""

from dataclasses import dataclass

from qladder.model.arrays import Floats
from qladder.planning.bellman import Backup, Bellman
from qladder.planning.methods import Method, StoppingRule
from qladder.planning.methods.exact_evaluation import ExactEvaluation


@dataclass(frozen=True)
class PolicyIteration(Method):
    """Improve the policy, then evaluate it by solving its linear equations.

    At discount 1 it starts from a policy that reaches the end of the episode.
    """

    title = "policy iteration"
    exact = True

    def run(self, bellman: Bellman, stop: StoppingRule, start: Floats | None) -> Backup:
        values, policy = bellman.initial(start)
        bellman.reorder(values, policy)  # the linear solves are quicker for it
        must_end = start is None and bellman.discount == 1
        evaluation = ExactEvaluation(bellman, values, policy, guess=must_end)
        if must_end:
            evaluation.solve(values, policy)

        backup = bellman.backup(values, policy, stop.tie)
        while not stop.converged(backup):
            evaluation.solve(backup.values, policy)  # evaluation, in place
            backup = bellman.backup(backup.values, policy, stop.tie)  # improvement
        return backup
