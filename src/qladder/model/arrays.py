"""Array types, and small operations on ragged arrays.

A ragged array is stored as in a CSR matrix: one flat array of entries, and the offsets `first`, so
that row i is `entries[first[i] : first[i + 1]]`.
"""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from qladder.runtime.errors import Error

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Ints = NDArray[np.integer[Any]]
# Unsigned, which spares Numba its check for negative indices.
Indices = NDArray[np.uint32]
AnyArray = TypeVar("AnyArray", bound=NDArray[Any])

EPS = float(np.finfo(np.float64).eps)


def frozen(array: AnyArray) -> AnyArray:
    """Make an array read-only, in place, and return it."""
    array.setflags(write=False)
    return array


def freeze_fields(record: object) -> None:
    """Make each array among an object's attributes read-only."""
    for value in vars(record).values():
        if isinstance(value, np.ndarray):
            frozen(value)


def as_floats(name: str, values: object) -> Floats:
    """A user's numbers as an array. It may share their memory, so never write to it."""
    check_unmasked(name, values)
    try:
        if np.iscomplexobj(values):  # type: ignore[arg-type]
            raise TypeError("complex numbers")
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise Error(f"{name} must be a rectangular array of real numbers ({error}).") from None


def check_unmasked(name: str, values: object) -> None:
    """Refuse a masked array, since converting it would bring back the numbers that it hides."""
    parts = values[:100] if isinstance(values, list | tuple) else [values]
    if any(isinstance(part, np.ndarray) and np.any(getattr(part, "mask", 0)) for part in parts):
        raise Error(f"{name} has masked entries. Say what they stand for, with its filled().")


def as_numpy(given: object) -> object:
    """Another library's array as NumPy's, or a number if it has no axes. Anything else as is."""
    if not hasattr(given, "__array__") or hasattr(given, "iloc") or isinstance(given, np.generic):
        return given
    array = np.asarray(given)
    return array if array.ndim else array.item()


def by_label(given: Any) -> Any:
    """A pandas series as a mapping, since its index holds names. Anything else as it is."""
    return given.to_dict() if hasattr(given, "iloc") and given.ndim == 1 else given


def offsets(lengths: Ints | Bools) -> Indices:
    """The offsets of rows with these lengths: where each starts, and where the last ends."""
    first = np.zeros(len(lengths) + 1, np.uint32)
    np.cumsum(lengths, out=first[1:], dtype=np.uint32)
    return first


def row_lengths(first: Ints) -> Ints:
    return first[1:] - first[:-1]


def row_of_each(first: Ints) -> Indices:
    """The row that each entry lies in."""
    return np.repeat(np.arange(len(first) - 1, dtype=np.uint32), row_lengths(first))


def row_of(first: Ints, entry: int | np.integer[Any]) -> int:
    return int(np.searchsorted(first, entry, side="right")) - 1


def reduce_rows(ufunc: np.ufunc, values: AnyArray, first: Ints, empty: float = 0) -> AnyArray:
    """Reduce each row, with `empty` for a row that has no entries."""
    filled = first[1:] > first[:-1]
    result: Any = np.full(len(filled), empty, values.dtype)
    if len(values):
        result[filled] = ufunc.reduceat(values, first[:-1][filled])
    return result  # type: ignore[no-any-return]


def take_rows(first: Ints, rows: Ints) -> tuple[Indices, Ints]:
    """The offsets of the chosen rows once packed together, and the positions of their entries."""
    lengths = first[1:][rows] - first[rows]
    packed = offsets(lengths)
    entries = np.repeat(first[rows].astype(np.int64) - packed[:-1], lengths)
    entries += np.arange(len(entries))
    return packed, entries


def expectation(weights: Floats, values: Floats, first: Ints) -> Floats:
    """Each row's weighted sum, exactly zero where its terms cancel up to rounding.

    At discount 1, a fair bet that rounds to 1e-17 would otherwise count as endless gain.
    """
    terms = weights * values
    total = reduce_rows(np.add, terms, first)
    size = reduce_rows(np.add, np.abs(terms, out=terms), first)
    total[np.abs(total) <= 2 * EPS * size] = 0.0
    return total
