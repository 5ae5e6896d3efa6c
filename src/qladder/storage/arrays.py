"""Arrays of a saved run, on their way back into a learner."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from qladder.runtime.errors import Error


@dataclass(frozen=True, eq=False)
class OnDisk:
    """A large array of a loaded run, which stays in its file until it is needed.

    The file stays open meanwhile, so the array outlasts its being replaced or deleted.
    """

    members: zipfile.ZipFile
    path: Path
    name: str
    start: int
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def pieces(self, length: int) -> Iterator[NDArray[np.generic]]:
        """Each `array[i, j : j + length]`, in order."""
        rings, rows, *cell = self.shape
        with self._member() as member:
            member.read(self.start)
            for _, first in product(range(rings), range(0, rows, length)):
                shape = min(length, rows - first), *cell
                data = member.read(math.prod(shape) * self.dtype.itemsize)
                yield np.frombuffer(data, self.dtype).reshape(shape)

    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NDArray[np.generic]:
        with self._member() as member:
            return np.asarray(np.lib.format.read_array(member, allow_pickle=False), dtype)

    def __reduce__(self) -> tuple[object, ...]:
        return np.asarray, (np.asarray(self),)

    @contextmanager
    def _member(self) -> Iterator[IO[bytes]]:
        try:
            with self.members.open(self.name) as member:
                yield member
        except (zipfile.BadZipFile, EOFError, OSError, ValueError):
            raise Error(
                f"{self.path} was overwritten after it was loaded, and held the run's replay "
                "buffer. Load it again, or another copy of it."
            ) from None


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
