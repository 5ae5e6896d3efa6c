"""Value iteration (Sutton and Barto, 2nd edition, section 4.4).

V(s) ← max over a of E[r + discount V(s')]
"""

from dataclasses import dataclass

from qladder.model.arrays import Floats
from qladder.planning.bellman import Backup, Bellman
from qladder.planning.methods import Method, StoppingRule


@dataclass(frozen=True)
class ValueIteration(Method):
    """Back up every state's value, again and again."""

    title = "value iteration"
    max_iterations = 1_000_000

    def run(self, bellman: Bellman, stop: StoppingRule, start: Floats | None) -> Backup:
        values, policy = bellman.initial(start)
        backup = bellman.backup(values, policy, stop.tie)
        while not stop.converged(backup):
            backup = bellman.backup(backup.values, policy, stop.tie)
        return backup
