"""What a run learned: a class for each kind of thing. Values are in the user's sign."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from qladder.model.arrays import Bools, Floats, Ints, freeze_fields
from qladder.model.mdp import MDP, Spaces
from qladder.model.policy import BasePolicy, Policy, QTable, best_of
from qladder.runtime.errors import Error


@dataclass(frozen=True, eq=False, kw_only=True)
class Learned(ABC):
    """An algorithm's own part of a `Run`. A new kind is saved once it has `@stored_as(tag)`."""

    def __post_init__(self) -> None:
        freeze_fields(self)

    @abstractmethod
    def policy(self, minimize: bool, discount: float) -> BasePolicy:
        """The greedy policy."""


@dataclass(frozen=True, eq=False, kw_only=True)
class PolicyOnly(Learned):
    """A policy, from an algorithm that estimates no values."""

    found: BasePolicy

    def policy(self, minimize: bool, discount: float) -> BasePolicy:
        return self.found


@dataclass(frozen=True, eq=False, kw_only=True)
class Network(Learned):
    """A network, over observations that cannot be listed."""

    network: BasePolicy

    def policy(self, minimize: bool, discount: float) -> BasePolicy:
        return self.network


@dataclass(frozen=True, eq=False, kw_only=True)
class ValueTable(Learned):
    """A row of values for each state, and how often each was visited if that was counted."""

    spaces: Spaces
    q: Floats
    visits: Ints | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class StateValues(ValueTable):
    """The values of the policy `target`, as one column.

    Attributes:
        follows_masks: Whether an environment's action masks shaped that policy.
    """

    target: Floats
    follows_masks: bool = False

    def policy(self, minimize: bool, discount: float) -> Policy:
        raise Error("Prediction learns the values of your policy, not a policy. Read .values.")


@dataclass(frozen=True, eq=False, kw_only=True)
class ActionValues(ValueTable):
    """Q-values, with the greedy actions as `choices` if the values alone do not settle them."""

    choices: Ints | None = None

    def policy(self, minimize: bool, discount: float) -> Policy:
        actions = best_of(-self.q if minimize else self.q) if self.choices is None else self.choices
        return Policy(self.spaces, actions, QTable(self.q), minimize, discount=discount)


@dataclass(frozen=True, eq=False, kw_only=True)
class NetworkTable(ActionValues, Network):
    """A network, and its Q-values in every state."""


@dataclass(frozen=True, eq=False, kw_only=True)
class LoggedValues(ActionValues):
    """Q-values from a log, whose policy keeps to the `trusted` actions."""

    model: MDP
    trusted: Bools

    def policy(self, minimize: bool, discount: float) -> Policy:
        actions = best_of(np.where(self.trusted, -self.q if minimize else self.q, np.nan))
        return replace(super().policy(minimize, discount), table=actions, source=self.model.source)
