"""Arrays of a saved run, on their way back into a learner."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from qladder.runtime.errors import Error


@runtime_checkable
class OnDisk(Protocol):
    """A large array of a loaded run, which stays in its file until it is needed."""

    def pieces(self, length: int) -> Iterator[NDArray[Any]]:
        """Each `array[i, j : j + length]`, in order."""


def restored(name: str, saved: Any, fresh: NDArray[Any], grows: int | None = None) -> Any:
    """A saved array, if it can stand in for a fresh one. Its axis `grows` may be of any length."""
    shapes = [[n for i, n in enumerate(np.shape(x)) if i != grows] for x in (saved, fresh)]
    is_array = isinstance(saved, np.ndarray | OnDisk)
    if not is_array or (saved.dtype, saved.ndim, shapes[0]) != (fresh.dtype, fresh.ndim, shapes[1]):
        raise Error(
            f"The run's {name} does not fit this problem and algorithm. Resume it with those that "
            "it was trained with."
        )
    return saved
