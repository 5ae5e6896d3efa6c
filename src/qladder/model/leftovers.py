"""Probabilities that are only what rounding left of one minus the rest, as in 1 - 0.9 - 0.1."""

import numpy as np

from qladder.model.arrays import Floats, Ints, reduce_rows, row_lengths


def drop_leftovers(probability: Floats, first: Ints, eps: float) -> int:
    """Set such probabilities to 0, in place, and return how many of them were positive.

    A leftover is within the rounding error of its row's sum. A positive one is kept as a true rare
    event if its row has others nearly as small, as the tail of a distribution does; or if no
    subtraction would leave it: a power of ten, or a far smaller number with many digits.

    Args:
        first: Where each row starts.
        eps: The machine epsilon of the type in which the user worked.
    """
    small = np.abs(probability) < np.sqrt(eps)
    entries = np.flatnonzero(small & (probability != 0))
    row = np.searchsorted(first, entries, "right") - 1
    value = probability[entries]
    tiny = np.abs(value) <= eps * (1 + row_lengths(first)[row])
    probability[entries[tiny & (value < 0)]] = 0.0
    alone = ~np.isin(row, row[~tiny]) & tiny & (value > 0)
    if not alone.any():
        return 0
    entries, row, value = entries[alone], row[alone], value[alone]
    # The difference of two nearly equal numbers keeps few of their bits.
    short = np.frexp(value)[0] * 2.0 ** (-np.log2(eps) // 2) % 1 == 0
    in_range = value > eps / 64
    certain = reduce_rows(np.maximum, probability, first)[row] == 1
    decimal = np.abs(np.log10(value) - np.round(np.log10(value))) < 1e-6
    printed = in_range & (value < 1e-15) & ~decimal & ~certain
    dropped = printed | (short & (in_range | (~certain & (value > eps**1.5))))
    probability[entries[dropped]] = 0.0
    return int(np.count_nonzero(dropped))
