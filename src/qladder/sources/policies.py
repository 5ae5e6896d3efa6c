"""Reading a policy from a table."""

from __future__ import annotations

from typing import Any

import numpy as np

from qladder.core.arrays import Ints
from qladder.core.errors import check_size, suggest
from qladder.core.model import Spaces
from qladder.core.names import Names
from qladder.core.policy import NO_ACTION, Policy
from qladder.sources import cells, reader
from qladder.sources.reader import Column, Table, read_table

COLUMNS = {
    "state": reader.STATE,
    "action": reader.ACTION._replace(required=True),
    "probability": reader.PROBABILITY,
    "t": Column(["t"]),
}


def read_policy(table: Any, spaces: Spaces, encoding: str | None = None) -> Any:
    """From the columns `state, action`, with `probability` if it is stochastic or `t` for time."""
    rows = read_table(table, COLUMNS, encoding)
    state = _positions(rows, "state", spaces.states, gaps=False)
    action = _positions(rows, "action", spaces.actions, gaps=True)
    if "probability" in rows:
        odds = spaces.table(0.0)
        acts = action != NO_ACTION
        chance = cells.numbers(rows, "probability", gaps=True)
        np.add.at(odds, (state[acts], action[acts]), chance[acts])
        return odds
    step = cells.numbers(rows, "t") if "t" in rows else np.zeros(len(state))
    if (wrong := ~((step >= 0) & (step % 1 == 0))).any():
        raise rows.refuse(int(np.argmax(wrong)), "t", "Give a step: 0, 1, 2 and so on.")
    check_size("The policy", 8 * (step.max() + 1) * len(spaces.states), "Check its column t.")
    cell = step.astype(np.int64), state
    choices = np.full((int(step.max()) + 1, len(spaces.states)), NO_ACTION)
    choices[cell] = action
    if (clash := choices[cell] != action).any():
        remedy = "Another row gives it another action. Keep one, or add a probability column."
        raise rows.refuse(int(np.argmax(clash)), "state", remedy)
    return Policy(spaces, choices if "t" in rows else choices[0])


def _positions(rows: Table, role: str, known: Names, *, gaps: bool) -> Ints:
    """Matched as text, so that a name such as (0, 1) reads back."""
    typed, (codes,) = cells.names(rows, role, role, gaps=gaps)
    by_text = {text.strip(): position for position, text in enumerate(known.to_text())}
    for code, name in enumerate(map(str, typed)):
        if name not in by_text:
            remedy = f"The model has no such {role}.{suggest(name, by_text)}"
            raise rows.refuse(int(np.argmax(codes == code)), role, remedy)
    return np.array([*(by_text[str(name)] for name in typed), NO_ACTION])[codes]
