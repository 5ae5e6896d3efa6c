"""Exact scores for what has been learned. Scoring draws no random numbers."""

from functools import cached_property, lru_cache

import numpy as np

from qladder.model.arrays import Bools, Floats, Ints
from qladder.model.choices import chosen_pairs, pair_weights
from qladder.model.mdp import MDP
from qladder.model.time_limit import earned_within
from qladder.planning.bellman import Bellman
from qladder.planning.criteria.horizon import best_within
from qladder.planning.graph import Graph, reachable
from qladder.planning.monitor import Monitor
from qladder.planning.solve import evaluate, solve
from qladder.planning.system import from_model
from qladder.results.solution import Solution
from qladder.runtime.errors import Error

# Under a longer time limit than this, values that do not settle leave the optimum unknown.
MOST_BACKUPS = 100_000


class Scorer:
    """Scores on a model, in the user's sign. A total that does not exist is NaN.

    Args:
        time_limit: By default the model's own, if any. Policies are scored on the steps within it.
    """

    def __init__(self, mdp: MDP, discount: float, time_limit: int | None = None) -> None:
        self.mdp, self._discount, self.time_limit = mdp, discount, time_limit or mdp.time_limit
        # Many seeds and checkpoints arrive at the same policy.
        self._greedy = lru_cache(maxsize=1 + 10**7 // mdp.n_states)(self._score)

    @cached_property
    def optimum(self) -> float:
        """The best start value. Under a time limit, the policy may go by the time left."""
        if self.time_limit is None:
            return np.nan if self._best is None else self._best.start_value
        bellman = Bellman(from_model(self.mdp, self._discount), Monitor(MOST_BACKUPS))
        try:
            values = best_within(bellman, self.time_limit)
        except Error:
            return np.nan
        return float((self.mdp.start * self.mdp.signed(values)).sum())

    @property
    def best_ends(self) -> bool:
        """Whether the optimal policy is sure to end, if any policy is."""
        return self._best is None or not self._may_not_end(self._best.policy.table)

    @cached_property
    def _best(self) -> Solution | None:
        try:
            return solve(self.mdp, discount=self._discount, progress=False)
        except Error:
            return None

    def greedy(self, actions: Ints) -> tuple[float, bool]:
        """A policy's start value, and whether it may never end where another policy would."""
        return self._greedy(actions.astype(np.int32).tobytes())

    def truth(self, policy: Floats) -> Floats:
        """The exact values of a policy given as probabilities."""
        return evaluate(self.mdp, policy, discount=self._discount, progress=False).values

    def reachable(self, policy: Floats) -> Bools:
        """The states in which a policy may come to act."""
        chain = from_model(self.mdp, 1.0).mix(pair_weights(self.mdp, policy))
        return reachable(chain, np.flatnonzero(self.mdp.start)) & ~self.mdp.terminal

    @cached_property
    def _graph(self) -> Graph | None:
        graph = Graph(from_model(self.mdp, 1.0))
        return graph if graph.sure_to_end()[0][self.mdp.start > 0].all() else None

    def _score(self, key: bytes) -> tuple[float, bool]:
        mdp, actions = self.mdp, np.frombuffer(key, np.int32)
        if self.time_limit is not None:
            value = earned_within(mdp, actions, self._discount, self.time_limit)
            return value, self._may_not_end(actions)
        try:
            value = evaluate(mdp, actions, discount=self._discount, progress=False).start_value
        except Error:
            value = np.nan
        return value, self._may_not_end(actions)

    def _may_not_end(self, actions: Ints) -> bool:
        mdp, graph = self.mdp, self._graph
        if graph is None:
            return False
        taken = np.zeros(len(mdp.pair_action), bool)
        taken[chosen_pairs(mdp, actions)] = True
        ends = graph.reaching(np.append(np.flatnonzero(mdp.terminal), mdp.n_states), taken)
        trapped = graph.reaching(np.flatnonzero(~ends), taken)[:-1]
        return bool(trapped[mdp.start > 0].any())
