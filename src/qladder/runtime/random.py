"""Random numbers for kernels. Passing NumPy's generator into one costs more than a whole step."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qladder.runtime.jit import inline, signed, unsigned

# The generator's whole state: one word, in an array so that kernels can advance it.
Stream = NDArray[np.uint64]

_STRIDE = np.uint64(0x9E3779B97F4A7C15)
_MIX_1, _MIX_2 = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


def streams(seed: int, purpose: int, count: int) -> list[Stream]:
    """Independent streams. Another `purpose` gives others from the same seed."""
    words = np.random.SeedSequence([seed, purpose]).generate_state(count, np.uint64)
    # A cache line each, or runs on two threads could slow each other down.
    return [np.full(8, word) for word in words]


def reset_seed(stream: Stream) -> int:
    """A seed for a Gymnasium environment. Each call gives another."""
    seed = int(stream[0] >> np.uint64(33))
    stream += _STRIDE
    return seed


@inline
def uniform(stream: Stream) -> float:
    """From 0 up to 1, by Steele, Lea and Flood's SplitMix64."""
    stream[0] += _STRIDE
    word: Any = stream[0]
    word = (word ^ (word >> unsigned(30))) * _MIX_1
    word = (word ^ (word >> unsigned(27))) * _MIX_2
    return signed((word ^ (word >> unsigned(31))) >> unsigned(11)) * 2.0**-53


@inline
def below(stream: Stream, count: int) -> int:
    """A whole number from 0 up to `count`."""
    return signed(uniform(stream) * count)


@inline
def categorical(probabilities: NDArray[np.float64], rng: Stream) -> int:
    """A position, with the probabilities given; or -1 if they are all 0."""
    left, chosen = uniform(rng), -1
    for position in range(len(probabilities)):
        chosen = position if (left >= 0.0) & (probabilities[position] > 0.0) else chosen
        left -= probabilities[position]
    return signed(chosen)
