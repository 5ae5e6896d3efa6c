"""An agent's arrays in a saved run."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from qladder.environments.episodes import Records
from qladder.learning.tabular.agent import Agent, RuleSpec
from qladder.model.mdp import Spaces
from qladder.storage.arrays import restored

# Each key of the file format, with its field of `Agent` and the axis along which states lie.
KEYS = {
    "q": ("q", 0),
    "visits": ("visits", 0),
    "tables": ("tables", 1),
    "memory": ("memory", None),
    "counters": ("counters", None),
    "policies": ("policies", 1),
    "rng": ("rng", None),
    "favourite": ("last_greedy", 0),
}


def of_agent(agent: Agent, spec: RuleSpec) -> dict[str, Any]:
    """A file holds the rows of memory as plain floats."""
    memory = spec.in_use(agent)
    if memory.dtype.names:
        memory = np.column_stack([memory[name] for name in memory.dtype.names]).astype(float)
    return {key: getattr(agent, field) for key, (field, _) in KEYS.items()} | {"memory": memory}


def restored_agent(fresh: Agent, spec: RuleSpec, state: Mapping[str, Any]) -> Agent:
    """A state that met several action masks has a row for each, so there may be more rows."""
    like, more_rows, arrays = of_agent(fresh, spec), len(state.get("owners", ())), {}
    for key, (field, axis) in KEYS.items():
        grows = 0 if key == "memory" else axis if more_rows else None
        arrays[field] = restored(key, state[key], like[key], grows).copy()
    if fresh.memory.dtype.names:
        with np.errstate(invalid="ignore"):  # `in_bounds` refuses a position that is no number.
            rows = np.rec.fromarrays(arrays["memory"].T, fresh.memory.dtype)
        arrays["memory"] = rows.view(fresh.memory.dtype, np.ndarray)
    return fresh._replace(**arrays, idle=np.zeros(arrays["q"].shape, bool))


def in_bounds(agent: Agent, spec: RuleSpec, clock: Records, spaces: Spaces) -> bool:
    """Whether kernels, which check no bounds, can go on from a restored agent."""
    rows, actions, now = len(agent.q), len(spaces.actions), clock[0]
    lengths = {len(agent.visits), len(agent.last_greedy), agent.tables.shape[1], rows}
    lengths.add(agent.policies.shape[1] if len(agent.policies) else rows)
    return bool(
        len(lengths) == 1
        and rows >= len(spaces.states)
        and agent.last_greedy.max() < actions
        and (not now["length"] or (0 <= now["state"] < rows and 0 <= now["action"] < actions))
        and (not spec.built_in or agent.counters.min() >= 0)
        and spec.in_bounds(agent)
    )
