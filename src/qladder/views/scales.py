"""Where names lie along an axis, and which variables a model's states are made of."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import MaxNLocator

from qladder.model.arrays import Floats
from qladder.views.style import literal

MOST_TICKS = 16


class Scale(NamedTuple):
    """Places on an axis. A number lies at itself, and other names, the `labels`, at 0, 1, ..."""

    title: str
    at: Floats
    labels: Sequence[object] | None = None

    def mark(self, axis: Axis) -> None:
        """Give an axis this title and its ticks."""
        axis.set_label_text(literal(self.title, 60))
        if self.labels is None:
            if (self.at % 1 == 0).all():
                axis.set_major_locator(
                    MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
                )
            return
        ticks = range(0, len(self.labels), 1 + (len(self.labels) - 1) // MOST_TICKS)
        texts = [literal(self.labels[i]) for i in ticks]
        if isinstance(axis, XAxis) and len(texts) * max(map(len, texts)) > 40:
            axis.set_ticks(ticks, texts, rotation=35, ha="right", rotation_mode="anchor")
        else:
            axis.set_ticks(ticks, texts)


def scale_of(title: str, names: Sequence[object]) -> Scale:
    """The names' places. Text such as "0.5" is a number, unless two names would then coincide."""
    with suppress(TypeError, ValueError, OverflowError):
        at = np.fromiter(names, float, len(names))
        is_number = not isinstance(names[0], str) or len(np.unique(at)) == len(set(names))
        if is_number and np.isfinite(at).all() and not isinstance(names[0], bool):
            return Scale(title, at)
    order = {name: position for position, name in enumerate(dict.fromkeys(names))}
    return Scale(title, np.fromiter(map(order.get, names), float, len(names)), list(order))


def variables(states: Sequence[object]) -> list[Scale]:
    """A scale for each part of the states that varies, if one or two do. Else one for the whole."""
    tuples = [s for s in states if isinstance(s, tuple)] if isinstance(states[0], tuple) else []
    if len(tuples) == len(states) and len(set(map(len, tuples))) == 1:
        titles = getattr(tuples[0], "_fields", [f"state[{i}]" for i in range(len(tuples[0]))])
        parts = [scale_of(title, [state[i] for state in tuples]) for i, title in enumerate(titles)]
        parts = [part for part in parts if np.ptp(part.at)]
        # A belief's probabilities add up to 1, so the last says nothing new.
        numeric = len(parts) > 1 and not any(part.labels for part in parts)
        if numeric and np.allclose(sum(part.at for part in parts), 1):
            parts.pop()
        if len(parts) in (1, 2):
            return parts
    return [scale_of("state", states)]
