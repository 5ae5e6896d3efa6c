"""What the printed tables of solutions and runs share. None reads every state."""

from typing import Any

from qladder.model.arrays import Ints
from qladder.model.log import support
from qladder.model.mdp import MDP, Spaces, action_name
from qladder.runtime.display import Table, more


def worth(minimize: bool) -> str:
    return "cost" if minimize else "value"


def state_table(spaces: Spaces, most: int, words: dict[str, Any], figures: dict[str, Any]) -> Table:
    columns = {"state": spaces.states[:most]} | words | figures
    rows = list(zip(*columns.values(), strict=True))
    return Table(
        list(columns), rows, 1 + len(words), footer=more(len(spaces.states) - most, "state")
    )


def action_names(spaces: Spaces, positions: Ints, most: int) -> list[Any]:
    return [None if a < 0 else action_name(spaces, spaces.actions[a]) for a in positions[:most]]


def support_columns(mdp: MDP, actions: Ints, most: int) -> dict[str, Any]:
    """For a model from a log, the data behind each action."""
    return {cells.name.replace("_", " "): cells[:most].to_list() for cells in support(mdp, actions)}
