"""What `train`, `resume` and `compare` ask of an algorithm."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from qladder.environments.base import Environment
from qladder.environments.episodes import Records
from qladder.results.budget import Budget, Counts
from qladder.results.learned import Learned
from qladder.results.run import Run
from qladder.runtime.errors import Error, check_number
from qladder.storage.schema import Record, register

if TYPE_CHECKING:
    from qladder.learning.scoring import Scorer

DEFAULT_DISCOUNT = 0.99

# From a run to the `value` and `gap` of its `Scores`.
Score = Callable[[Run], tuple[float, float]]


class Task(NamedTuple):
    """What an algorithm is asked to learn, and for how long."""

    env: Environment
    budget: Budget
    discount: float


class Learner(ABC):
    """One run in progress. Where it is paused must not change what it learns."""

    @property
    @abstractmethod
    def counts(self) -> Counts:
        """The steps taken and the episodes finished."""

    @abstractmethod
    def finished(self) -> list[Records]:
        """Those episodes, in order, as arrays of `EPISODE`."""

    @abstractmethod
    def advance(self, goal: Counts, end: Counts) -> None:
        """Learn for a moment. `counts` must not pass `goal`, and `end` is where the run will stop.

        Work that runs past the goal is held back, and counted by a later call.
        """

    @abstractmethod
    def learned(self) -> Learned:
        """A copy of what it has learned. It raises `DivergenceError` if that is not finite."""

    @abstractmethod
    def snapshot(self) -> dict[str, Any]:
        """All else that resuming needs, as arrays and plain values. It may share their memory.

        Saved runs hold it, so its keys and their order are part of the file format.
        """

    @abstractmethod
    def restore(self, state: dict[str, Any], finished: Records) -> None:
        """Take up a copy of a snapshot."""

    def metrics(self) -> dict[str, float]:
        """The present epsilon or temperature, and the loss, where there are such things."""
        return {}

    def notes(self) -> tuple[str, ...]:
        """What a reader should know about this run."""
        return ()

    def close(self) -> None:  # noqa: B027
        pass


@dataclass(frozen=True)
class Algorithm(ABC):
    """A method's settings, as a frozen dataclass. Its fields are its flags and its keys in a file.

    Attributes:
        name: What the command line and saved files call it.
        title: What sentences call it.
        code_field: The setting that may hold a user's function.
        learns_policy: False for one that only predicts values.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    code_field: ClassVar[str | None] = None
    learns_policy: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            register(Record(cls.name, cls, code=cls.code_field))

    @abstractmethod
    def learners(self, task: Task) -> Callable[[int], Learner]:
        """Refuse a task that does not suit it, or else give the function from a seed to a learner.

        Work that all seeds share belongs here.
        """

    def learns_offline(self) -> bool:
        """Whether it can learn from the actions of another policy."""
        return False

    def own_discount(self) -> float | None:
        """The discount that its settings imply."""
        return None

    def scoring(self, task: Task, scorer: Scorer) -> Score:
        """By default, the greedy policy's start value and its distance from the optimum."""

        def score(run: Run) -> tuple[float, float]:
            value = scorer.greedy(np.asarray(run.policy))[0]
            return value, abs(scorer.optimum - value)

        return score

    @property
    def code(self) -> Callable[..., object] | None:
        """The user's function, if it holds one."""
        return getattr(self, self.code_field) if self.code_field else None

    def with_code(self, code: Callable[..., object] | None) -> Self:
        return replace(self, **{self.code_field: code}) if self.code_field else self


def discount_for(env: Environment, given: float | None, algorithms: Iterable[object] = ()) -> float:
    """By default the problem's own, which that of any policy to be predicted must match."""
    if given is not None:
        return check_number("discount", given, 0, 1)
    own = (each.own_discount() for each in algorithms if isinstance(each, Algorithm))
    stated = sorted({each for each in (env.stated_discount, *own) if each is not None})
    if len(stated) > 1:
        choices = " or ".join(f"discount={each:.15g}" for each in stated)
        raise Error(
            "The problem and the policies to predict do not state one discount. "
            f"Pass {choices} to say which."
        )
    return stated[0] if stated else DEFAULT_DISCOUNT
