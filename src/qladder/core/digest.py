"""Telling one model from another by its contents."""

from __future__ import annotations

import hashlib
from weakref import WeakKeyDictionary

import numpy as np

from qladder.core.model import MDP

_known: WeakKeyDictionary[MDP, str] = WeakKeyDictionary()


def digest(mdp: MDP) -> str:
    """Saved runs hold this, so what goes into it must never change."""
    if mdp not in _known:
        state = hashlib.sha256(bytes([mdp.minimize]))
        for array in (
            *(mdp.first_pair, mdp.pair_action, mdp.first_outcome, mdp.successor, mdp.final_state),
            *(mdp.probability, mdp.pair_reward, mdp.outcome_reward, mdp.start),
        ):
            state.update(b"" if array is None else np.ascontiguousarray(array).data)
        _known[mdp] = state.hexdigest()
    return _known[mdp]
