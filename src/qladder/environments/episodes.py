"""The records that the episode loops fill in."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Records = NDArray[np.void]

# A finished episode. It has no padding, which NumPy would copy field by field.
EPISODE = np.dtype([("total", "f8"), ("length", "i8"), ("truncated", "i8")])
# An episode that was only played has a discounted sum too.
PLAYED = np.dtype([*EPISODE.descr, ("discounted", "f8")])
# A step for a log, with the probability that its action had.
LOG_ROW = np.dtype(
    [("reward", "f8"), ("probability", "f8")]
    + [(name, "i4") for name in ("state", "action", "next_state")]
    + [("terminated", "?"), ("truncated", "?")],
    align=True,
)
# Random streams for different purposes are independent, though they come from one seed.
TRAINING, PLAYING = 0, 1


class Playing(NamedTuple):
    """How to play a policy. With `record`, every step is kept."""

    episodes: int
    discount: float
    seed: int
    record: bool = False


class Chunk(NamedTuple):
    """The episodes that finished in a stretch of play, and its steps if they were asked for."""

    episodes: Records = np.zeros(0, PLAYED)
    steps: Records = np.zeros(0, LOG_ROW)
