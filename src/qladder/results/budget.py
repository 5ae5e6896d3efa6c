"""How long to learn."""

from __future__ import annotations

from typing import NamedTuple

from qladder.runtime.errors import Error, check_count

UNLIMITED = 2**62


class Counts(NamedTuple):
    """So many steps and so many episodes. As a goal, reaching either is enough."""

    steps: int = UNLIMITED
    episodes: int = UNLIMITED

    def reached(self, goal: Counts) -> bool:
        return self.steps >= goal.steps or self.episodes >= goal.episodes

    def sooner(self, other: Counts) -> Counts:
        return Counts(*map(min, self, other))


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

    def goal(self, time: int) -> Counts:
        return Counts(episodes=time) if self.by_episodes else Counts(steps=time)

    @property
    def end(self) -> Counts:
        return self.goal(self.amount)

    def spent(self, counts: Counts) -> int:
        return counts.episodes if self.by_episodes else counts.steps

    def marks(self, count: int) -> list[int]:
        """Evenly spaced times, the last at the end."""
        count = min(count, self.amount)
        return [self.amount * (i + 1) // count for i in range(count)]

    def __str__(self) -> str:
        return f"{self.amount:,} {'episodes' if self.by_episodes else 'steps'}"
