"""What a model that was estimated from a log remembers of its data."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from qladder.model.arrays import Floats, Ints


class Source(NamedTuple):
    """Some of the episodes of the log with a given `identity`."""

    identity: str
    episodes: Ints


@dataclass(frozen=True, eq=False)
class Evidence:
    """The arrays have an entry for each of the model's pairs.

    Attributes:
        rows: How many rows of the log took the pair.
        samples: How many of those show what followed.
        scatter: The sum of the squared gaps between their rewards and their outcomes' means.
        stops: The states where the log merely stops, which were given a pessimistic value.
        confidence: How sure `solve` must be of a gain to leave the usual action, or None.
    """

    rows: Ints
    samples: Ints
    scatter: Floats
    stops: tuple[Any, ...]
    confidence: float | None
    source: Source
