"""What to optimise. Each criterion solves for its own values, and proves its own error bound."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from qladder.model.arrays import Floats, Indices, Ints
from qladder.planning.bellman import Bellman
from qladder.planning.methods import Method
from qladder.planning.methods.automatic import Automatic
from qladder.results.solution import Criterion


class Options(NamedTuple):
    """How to solve. With `pair_action`, a policy that depends on time is kept, as actions."""

    method: Method = Automatic()
    tol: float | None = None
    start: Floats | None = None
    pair_action: Indices | None = None


class Answer(NamedTuple):
    """What a solve found.

    Attributes:
        accuracy: The error in values of ordinary size. It is below `bound` where the rounding of
            some huge value sets that.
        plan: Under a horizon, the actions at each step. `values` then has a row for each too.
    """

    values: Floats
    policy: Indices
    bound: float
    accuracy: float
    bias: Floats | None = None
    plan: Ints | None = None


class OptimalityCriterion(ABC):
    """A way to add up rewards.

    Attributes:
        record: What a result keeps of it.
        own_method: The title of the method that it uses whichever is asked for, if any.
    """

    record: Criterion
    own_method: str | None = None

    @abstractmethod
    def solve(self, bellman: Bellman, options: Options) -> Answer:
        """The optimal values, and a policy that earns them, both within the bound."""
