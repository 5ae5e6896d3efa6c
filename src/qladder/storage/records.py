"""The kinds of record that a file may hold. A file names only these tags, and never a module.

A tag and its class's field names are part of the format: to change one, raise `archive.FORMAT`
and convert the old content as it is read.
"""

from __future__ import annotations

from typing import Any

from qladder.core.algorithms import ALGORITHMS, class_at

CLASSES = {
    "model": "core.model:MDP",
    "belief-model": "sources.beliefs:BeliefMDP",
    "spaces": "core.model:Spaces",
    "grid": "core.layouts:Grid",
    "board": "core.layouts:Board",
    "evidence": "core.evidence:Evidence",
    "source": "core.evidence:Source",
    "log": "core.log:Log",
    "solution": "core.solution:Solution",
    "evaluation": "core.solution:Evaluation",
    "criterion": "core.solution:Criterion",
    "history": "core.solution:History",
    "policy": "core.policy:Policy",
    "q-table": "core.policy:QTable",
    "run": "core.runs:Run",
    "rollout": "core.runs:Rollout",
    "scores": "core.runs:Scores",
    "evaluations": "core.runs:Evaluations",
    "budget": "core.budget:Budget",
    "study": "core.study:Study",
    "decay": "core.schedules:Decay",
    "visits": "core.schedules:Visits",
    **ALGORITHMS,
    "rule": "tabular.algorithms:Rule",
    "network-policy": "deep.policy:NetworkPolicy",
    "architecture": "deep.values:Architecture",
    "scaling": "deep.values:Scaling",
    "actor": "deep.agent:Actor",
    "encoding": "deep.encoding:Encoding",
    "part": "deep.encoding:Part",
}
# Those that are worth a file of their own.
KINDS = frozenset(
    {"model", "belief-model", "solution", "evaluation", "policy", "network-policy"}
    | {"run", "rollout", "study", "log"}
)

_TAGS = {f"qladder.{place}": tag for tag, place in CLASSES.items()}


def tag_of(thing: object) -> str | None:
    return _TAGS.get(f"{type(thing).__module__}:{type(thing).__name__}")


def class_of(tag: str) -> Any:
    return class_at(CLASSES[tag])
