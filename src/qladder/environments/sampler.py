"""Drawing a model's outcomes in constant time, by Walker's alias method.

A distribution over n outcomes becomes n equally likely slots, each shared by at most two outcomes.
Numba, JAX and plain Python all draw from these slots.
"""

import sys
from collections.abc import Callable
from functools import cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from qladder.environments.episodes import Records
from qladder.model.arrays import Floats, Ints, row_lengths
from qladder.model.mdp import MDP

# All that one step reads lies together. A slot gives its own outcome with probability `keep`, and
# otherwise the one that is `alias` places on.
OUTCOME = np.dtype(
    [("reward", "f8"), ("keep", "f8"), ("alias", "i4"), ("state", "u4"), ("ends", "?")], align=True
)
# Python fills this many slots in the time that Numba takes to load.
FEW_OUTCOMES = 100_000


class Sampler(NamedTuple):
    """The model's outcomes in its own order, and from `first_start` on, its start states."""

    outcomes: Records
    first_start: int


_samplers: WeakKeyDictionary[MDP, Sampler] = WeakKeyDictionary()


def sampler(mdp: MDP) -> Sampler:
    return _samplers.get(mdp) or _samplers.setdefault(mdp, _lay_out(mdp))


def _lay_out(mdp: MDP) -> Sampler:
    starts, n = np.flatnonzero(mdp.start), len(mdp.successor)
    outcomes = np.zeros(n + len(starts), OUTCOME)
    outcomes["reward"][:n] = mdp.outcome_rewards()
    outcomes["state"][:n], outcomes["state"][n:] = mdp.next_state, starts
    outcomes["ends"][:n], outcomes["ends"][n:] = mdp.successor == mdp.n_states, mdp.terminal[starts]
    outcomes["keep"][:n], outcomes["keep"][n:] = mdp.probability, mdp.start[starts]
    first = np.append(mdp.first_outcome.astype(np.int64), len(outcomes))
    fill = _compiled_fill() if "numba" in sys.modules or n > FEW_OUTCOMES else _fill
    fill(outcomes["keep"], outcomes["alias"], first, np.empty(row_lengths(first).max(), np.int64))
    return Sampler(outcomes, n)


def _fill(keep: Floats, alias: Ints, first: Ints, waiting: Ints) -> None:
    """Turn each distribution's probabilities, in `keep`, into its slots."""
    for row in range(len(first) - 1):
        count = first[row + 1] - first[row]
        # The underfull slots wait at the front, and the others at the back.
        n_under, first_over = 0, count
        for slot in range(first[row], first[row + 1]):
            keep[slot] *= count
            if keep[slot] < 1.0:
                waiting[n_under] = slot
                n_under += 1
            else:
                first_over -= 1
                waiting[first_over] = slot
        while n_under > 0 and first_over < count:
            n_under -= 1
            under, over = waiting[n_under], waiting[first_over]
            alias[under] = over - under
            keep[over] -= 1.0 - keep[under]
            if keep[over] < 1.0:
                waiting[n_under] = over
                n_under, first_over = n_under + 1, first_over + 1


@cache
def _compiled_fill() -> Callable[..., None]:
    from qladder.runtime.jit import kernel, rebind

    return kernel(rebind(_fill))
