"""The kinds of record that a file may hold. A file names only these tags, and never a module.

A tag and its class's field names are part of the format: to change one, raise `archive.FORMAT`
and convert the old content as it is read.
"""

from __future__ import annotations

from typing import Any

from qladder.learning.catalogue import ALGORITHMS, class_at

CLASSES = {
    "model": "model.mdp:MDP",
    "belief-model": "readers.beliefs:BeliefMDP",
    "spaces": "model.mdp:Spaces",
    "grid": "model.layouts:GridMap",
    "board": "model.layouts:Board",
    "evidence": "model.evidence:Evidence",
    "source": "model.evidence:Source",
    "log": "model.log:Log",
    "solution": "results.solution:Solution",
    "evaluation": "results.solution:Evaluation",
    "criterion": "results.solution:Criterion",
    "history": "results.solution:History",
    "policy": "model.policy:Policy",
    "q-table": "model.policy:QTable",
    "run": "results.run:Run",
    "rollout": "results.run:Rollout",
    "scores": "results.run:Scores",
    "evaluations": "results.run:Evaluations",
    "budget": "results.budget:Budget",
    "study": "results.study:Study",
    "decay": "learning.schedules:Decay",
    "visits": "learning.schedules:Visits",
    **ALGORITHMS,
    "rule": "learning.tabular.algorithms:Rule",
    "network-policy": "learning.deep.policy:NetworkPolicy",
    "architecture": "learning.deep.values:Architecture",
    "scaling": "learning.deep.values:Scaling",
    "actor": "learning.deep.agent:Actor",
    "encoding": "learning.deep.encoding:Encoding",
    "part": "learning.deep.encoding:Part",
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
