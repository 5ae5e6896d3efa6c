"""How long to learn, and the counts that a learner keeps of it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from qladder.runtime.errors import Error, check_count

UNLIMITED = 2**62
# Without padding, which NumPy would copy field by field.
EPISODE = np.dtype([("total", "f8"), ("length", "i8"), ("truncated", "i8")])


class Goal(NamedTuple):
    """A learner stops when it reaches either count."""

    steps: int = UNLIMITED
    episodes: int = UNLIMITED

    def reached(self, learner: Learner) -> bool:
        return learner.steps >= self.steps or learner.episodes >= self.episodes


class Budget(NamedTuple):
    """What a run was first given. Its schedules span this."""

    amount: int
    by_episodes: bool

    @classmethod
    def of(cls, steps: int | None, episodes: int | None) -> Budget:
        if (steps is None) == (episodes is None):
            raise Error("Give one budget: steps=100_000, say, or episodes=500.")
        amount = check_count("episodes", episodes) if steps is None else check_count("steps", steps)
        return cls(min(amount, UNLIMITED), by_episodes=steps is None)

    def goal(self, time: int) -> Goal:
        return Goal(episodes=time) if self.by_episodes else Goal(steps=time)

    def spent(self, learner: Learner) -> int:
        return learner.episodes if self.by_episodes else learner.steps

    def marks(self, count: int) -> list[int]:
        """Evenly spaced times, the last at the end."""
        count = min(count, self.amount)
        return [self.amount * (i + 1) // count for i in range(count)]

    def __str__(self) -> str:
        return f"{self.amount:,} {'episodes' if self.by_episodes else 'steps'}"


class Learner(Protocol):
    """One run in progress, of either family. Where it is paused does not change what it learns."""

    @property
    def finished(self) -> list[Any]:
        """Arrays of `EPISODE`, in order."""

    @property
    def steps(self) -> int: ...

    @property
    def episodes(self) -> int: ...

    def advance(self, goal: Goal, end: Goal) -> None:
        """Learn up to `goal`, or for some part of the way. `end` is where the run will stop."""

    def gauges(self) -> dict[str, float]:
        """The present epsilon or temperature, and the loss, where there are such things."""

    def snapshot(self) -> dict[str, Any]:
        """All else that going on needs, as arrays and plain values. It may share their memory."""

    def restore(self, state: Any, finished: Any) -> None:
        """Take up a copy of a snapshot."""

    def close(self) -> None: ...


@runtime_checkable
class OnDisk(Protocol):
    """A large array of a loaded run, which stays in its file until it is needed."""

    def pieces(self, length: int) -> Iterator[Any]:
        """Each `array[i, j : j + length]`, in order."""


def restored(name: str, saved: Any, fresh: Any, grows: int | None = None) -> Any:
    """A saved array, if it can stand in for a fresh one. Its axis `grows` may be of any length."""
    shapes = [[n for i, n in enumerate(np.shape(x)) if i != grows] for x in (saved, fresh)]
    array: Any = saved if isinstance(saved, np.ndarray | OnDisk) else None
    fits = array is not None and (array.dtype, array.ndim) == (fresh.dtype, fresh.ndim)
    if not fits or shapes[0] != shapes[1]:
        raise Error(
            f"The run's {name} does not fit this problem and algorithm. Resume it with those that "
            "it was trained with."
        )
    return saved
