"""Telling one problem from another: by its family, its contents or its parts."""

import hashlib
from collections.abc import Mapping
from weakref import WeakKeyDictionary

import numpy as np

from qladder.model.arrays import Floats, Ints
from qladder.model.mdp import MDP

# Problems of one family give their observations and actions the same meaning. Where one kind of
# environment serves several tasks, a family's name is "kind: task".
TASK_MARK = ": "

_known: WeakKeyDictionary[MDP, str] = WeakKeyDictionary()


def kind_of(family: str | None) -> str | None:
    return family and family.partition(TASK_MARK)[0]


def clash(one: str | None, other: str | None) -> bool:
    """Whether two families are known to differ. A task that is not named may be any."""
    if not one or not other:
        return False
    parts = zip(one.split(TASK_MARK, 1), other.split(TASK_MARK, 1), strict=False)
    return any(ours != theirs for ours, theirs in parts)


def digest(mdp: MDP) -> str:
    """Saved runs hold this, so what goes into it must never change."""
    if mdp not in _known:
        state = hashlib.sha256(bytes([mdp.minimize]))
        for array in _contents(mdp):
            state.update(b"" if array is None else np.ascontiguousarray(array).data)
        _known[mdp] = state.hexdigest()
    return _known[mdp]


def equal_but_for_rounding(one: MDP, other: MDP) -> bool:
    """Two models of one large log can differ so, since its rows are added up in no fixed order."""

    def close(a: Floats | Ints | None, b: Floats | Ints | None) -> bool:
        if a is None or b is None or a.shape != b.shape or a.dtype.kind != "f":
            return np.array_equal(np.asarray(a), np.asarray(b))
        return np.allclose(a, b, rtol=1e-12, atol=1e-12 * np.abs(b).max())

    return one.minimize == other.minimize and all(map(close, _contents(one), _contents(other)))


def _contents(mdp: MDP) -> tuple[Floats | Ints | None, ...]:
    structure = mdp.first_pair, mdp.pair_action, mdp.first_outcome, mdp.successor, mdp.final_state
    return *structure, mdp.probability, mdp.pair_reward, mdp.outcome_reward, mdp.start


def difference(then: Mapping[str, object], now: Mapping[str, object]) -> str | None:
    """The first part in which two identities differ, in words. An unknown part never differs."""
    for part, old in then.items():
        new = now.get(part)
        if old is not None and new is not None and old != new:
            return part if part == "contents" else f"{part} ({old} then, and {new} now)"
    return None
