"""Telling whether two runs were on the same problem."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def difference(then: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    """The first part in which two identities differ, in words. An unknown part never differs."""
    for part, old in then.items():
        new = now.get(part)
        if old is not None and new is not None and old != new:
            return part if part == "contents" else f"{part} ({old} then, and {new} now)"
    return None
