"""A model whose states are beliefs about hidden states."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from qladder.model.arrays import Floats, as_floats
from qladder.model.mdp import MDP
from qladder.model.names import Names
from qladder.runtime.errors import Error


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BeliefMDP(MDP):
    """A model whose states are beliefs: tuples of a probability for each hidden state.

    Attributes:
        resolution: The beliefs' probabilities are multiples of one over this.
        coarseness: The most that any probability was moved to put a belief on that grid.
        beliefs: The states, as rows of an array.
        hidden_transitions: The probabilities of the hidden moves that do not end, as (A, S, S).
        observation_odds: The probability of each observation, by action and hidden state reached.
    """

    resolution: int
    coarseness: float
    beliefs: Floats
    hidden_transitions: Floats
    observation_odds: Floats
    observations: Names

    @property
    def start_belief(self) -> tuple[float, ...]:
        return tuple(self.states[0])

    def update(
        self, belief: ArrayLike, action: Hashable, observation: Hashable
    ) -> tuple[float, ...]:
        """The exact belief after an action and an observation, by Bayes' rule."""
        a, o = self.actions.index(action), self.observations.index(observation)
        joint = self._checked(belief) @ self.hidden_transitions[a] * self.observation_odds[a, :, o]
        if not joint.sum() > 0:
            raise Error(
                f"Observation {observation!r} cannot follow action {action!r} from this belief. "
                "Check the belief, and the order of the observations."
            )
        return tuple((joint / joint.sum()).tolist())

    def nearest(self, belief: ArrayLike) -> tuple[float, ...]:
        """The state closest to a belief, so that a policy can be asked for its action."""
        distance = np.abs(self.beliefs - self._checked(belief)).sum(axis=1)
        return tuple(self.states[int(np.argmin(distance))])

    def _checked(self, belief: ArrayLike) -> Floats:
        array, n = as_floats("belief", belief), self.beliefs.shape[1]
        if array.shape != (n,) or not (array.min() >= 0 and abs(array.sum() - 1) <= 1e-6):
            raise Error(f"The belief is {belief!r}. Give {n} probabilities that add up to 1.")
        return array
