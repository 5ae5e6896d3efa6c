"""Where names lie along an axis, and which variables a model's states are made of."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from qladder.model.arrays import Floats
from qladder.views.style import literal

MOST_TICKS = 16


class Scale(NamedTuple):
    """A number lies at itself. Other names lie at 0, 1, ..., and are kept as `labels`."""

    title: str
    at: Floats
    labels: Sequence[Any] | None = None

    def mark(self, axis: Any) -> None:
        axis.set_label_text(literal(self.title, 60))
        if self.labels is None:
            if (self.at % 1 == 0).all():
                axis.set_major_locator(
                    MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
                )
            return
        ticks = range(0, len(self.labels), 1 + (len(self.labels) - 1) // MOST_TICKS)
        texts = [literal(self.labels[i]) for i in ticks]
        crowded = axis.axis_name == "x" and len(texts) * max(map(len, texts)) > 40
        slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
        axis.set_ticks(ticks, texts, **slant)


def scale_of(title: str, names: Sequence[Any]) -> Scale:
    """Text such as "0.5" counts as a number, unless two names would then fall together."""
    with suppress(TypeError, ValueError, OverflowError):
        at = np.fromiter(names, float, len(names))
        is_number = not isinstance(names[0], str) or len(np.unique(at)) == len(set(names))
        if is_number and np.isfinite(at).all() and not isinstance(names[0], bool):
            return Scale(title, at)
    order = {name: position for position, name in enumerate(dict.fromkeys(names))}
    return Scale(title, np.fromiter(map(order.get, names), float, len(names)), list(order))


def variables(states: Sequence[Any]) -> list[Scale]:
    """A scale for each part of the states that varies, if one or two do. Else one for the whole."""
    first = states[0]
    if isinstance(first, tuple) and all(
        isinstance(state, tuple) and len(state) == len(first) for state in states
    ):
        titles = getattr(first, "_fields", [f"state[{i}]" for i in range(len(first))])
        parts = [scale_of(title, [state[i] for state in states]) for i, title in enumerate(titles)]
        parts = [part for part in parts if np.ptp(part.at)]
        # A belief's probabilities add up to 1, so the last says nothing new.
        numeric = len(parts) > 1 and not any(part.labels for part in parts)
        if numeric and np.allclose(sum(part.at for part in parts), 1):
            parts.pop()
        if len(parts) in (1, 2):
            return parts
    return [scale_of("state", states)]
