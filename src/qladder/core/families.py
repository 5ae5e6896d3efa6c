"""Which problems give their observations and actions the same meaning."""

from __future__ import annotations

# Where one kind of environment serves several tasks, a family's name is "kind: task".
TASK_MARK = ": "


def kind_of(family: str | None) -> str | None:
    return family and family.partition(TASK_MARK)[0]


def clash(one: str | None, other: str | None) -> bool:
    """Whether two families are known to differ. A task that is not named may be any."""
    if not one or not other:
        return False
    parts = zip(one.split(TASK_MARK, 1), other.split(TASK_MARK, 1), strict=False)
    return any(ours != theirs for ours, theirs in parts)
