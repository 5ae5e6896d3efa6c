"""A hint to the processor, for kernels that jump about in arrays larger than its cache."""

from __future__ import annotations

from qladder.runtime.jit import inline
from qladder.runtime.numba_internals import prefetch_instruction


@inline
def prefetch(array: object, index: int) -> None:
    """Start loading `array[index]`. An index out of bounds does no harm."""
    prefetch_instruction(array, index)
