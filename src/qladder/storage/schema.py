"""The file format's schema: the records that a file may hold, and the keys of each.

A file names only these tags and keys, so classes, fields and modules can be renamed freely. Write
`key=attribute` where the two differ. To change a tag or a key, raise `archive.FORMAT`, and convert
the old content in the function that makes the record. A key that an older format lacks takes its
field's default.

An algorithm is stored under its `name`, with its settings as keys. Those are public already.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, NamedTuple, NoReturn, TypeVar

from qladder.model.beliefs import BeliefMDP
from qladder.model.evidence import Evidence, Source
from qladder.model.layouts import Board, GridMap
from qladder.model.log import Log
from qladder.model.mdp import MDP, Spaces
from qladder.model.policy import Policy, QTable, RandomizedPolicy
from qladder.results import learned
from qladder.results.budget import Budget
from qladder.results.run import Evaluations, Rollout, Run, Scores
from qladder.results.solution import Criterion, Evaluation, History, Solution
from qladder.results.study import Study
from qladder.runtime.errors import Error
from qladder.storage import checks

T = TypeVar("T")

_MODEL = """spaces first_pair pair_action pair_reward first_outcome probability successor ascending
    final_state outcome_reward start discount minimize time_limit layout evidence notes"""
_EVALUATION = "mdp criterion values error_bound bias values_by_step choices notes"
_EPISODES = "returns lengths truncated seed notes"
KEYS = {
    "model": _MODEL,
    "belief-model": f"""{_MODEL} resolution coarseness beliefs hidden_transitions observation_odds
        observations""",
    "spaces": "states actions family action_labels by_name partial",
    "grid": "rows",
    "board": "jumps",
    "evidence": "rows samples scatter stops confidence source",
    "source": "identity episodes",
    "log": """spaces state action reward next_state terminated truncated episode first probability
        minimize discount identity notes""",
    "solution": f"{_EVALUATION} tie method iterations sweeps history trusted",
    "evaluation": _EVALUATION,
    "criterion": "discount horizon average",
    "history": "values policies",
    "policy": "spaces table q minimize source discount average",
    "randomized-policy": "spaces table source discount average",
    "q-table": "values",
    "run": f"""{_EPISODES} algorithm problem budget time_limit discount minimize steps stopped
        learned scores evaluations state""",
    "policy-only": "found",
    "network": "network",
    "state-values": "spaces q visits target follows_masks",
    "action-values": "spaces q visits choices",
    "network-table": "spaces q visits choices network",
    "logged-values": "spaces q visits choices model trusted",
    "rollout": f"{_EPISODES} log discount discounted_returns",
    "scores": "at value gap",
    "evaluations": "at returns",
    "budget": "amount by_episodes",
    "study": """problem algorithms grids seeds steps episodes max_episode_steps spaces discount
        minimize returns greedy never_ends failures seconds policies scores optimum versions
        notes""",
    "decay": "start end over",
    "visits": "scale power",
    "network-policy": "architecture actor family minimize discount",
    "architecture": "encoding hidden dueling layer_norm normalize network",
    "scaling": "mean variance unit",
    "actor": "weights scaling",
    "encoding": "parts n_actions first_action padding",
    "part": "path shape starts counts image top",
}
# The records that are worth a file of their own.
PROBLEMS = frozenset({"model", "belief-model", "log", "solution", "evaluation"})
KINDS = PROBLEMS | {"policy", "randomized-policy", "network-policy", "run", "rollout", "study"}
MISSING_CODE = (
    "This was trained with a rule or network of your own, and a file holds no code. Pass the "
    "same algorithm to load or resume, as algorithm=."
)


class Record(NamedTuple):
    """A tag, and the class that it stands for.

    Attributes:
        check: Raises `ValueError` if one that was read does not hold together.
        make: Makes one from its attributes, if the class's own constructor does not.
        code: The attribute that may hold a user's function, which no file keeps.
    """

    tag: str
    cls: type
    check: Callable[[Any], None] | None = None
    make: Callable[..., object] | None = None
    code: str | None = None

    def attributes(self) -> dict[str, str]:
        """`{key: attribute}`."""
        keys = KEYS[self.tag].split() if self.tag in KEYS else [f.name for f in fields(self.cls)]
        return {key.partition("=")[0]: key.rpartition("=")[2] for key in keys}


BY_TAG: dict[str, Record] = {}
BY_CLASS: dict[type, Record] = {}


def register(*records: Record) -> None:
    for record in records:
        BY_TAG[record.tag] = BY_CLASS[record.cls] = record


def stored_as(
    tag: str, check: Callable[[Any], None] | None = None, code: str | None = None
) -> Callable[[type[T]], type[T]]:
    """Register a class of a higher layer, which this file cannot import."""

    def decorate(cls: type[T]) -> type[T]:
        register(Record(tag, cls, check, code=code))
        return cls

    return decorate


def tag_of(thing: object) -> str | None:
    record = BY_CLASS.get(type(thing))
    return None if record is None else record.tag


def missing_code(_: object, __: object, *___: object) -> NoReturn:
    """What a loaded record has in place of a user's function."""
    raise Error(MISSING_CODE)


def _rollout(**given: Any) -> Rollout:
    """Format 1 has no discounted returns."""
    return Rollout(**{"discount": 1.0, "discounted_returns": given["returns"], **given})


def _run(**given: Any) -> Run:
    """Format 1 has no `learned`, but keys for every kind of it, of which most are null."""
    if "learned" in given:
        return Run(**given)
    names = "spaces", "q", "choices", "visits", "network", "target", "model", "trusted"
    held = {name: value for name in names if (value := given.pop(name, None)) is not None}
    kind: type[learned.Learned] = learned.ActionValues
    if "network" in held:  # It also leaves the discount out of a network.
        held["network"] = replace(held["network"], discount=given["discount"])
        kind = learned.NetworkTable if "q" in held else learned.Network
    elif "target" in held:
        kind = learned.StateValues
    elif "model" in held:
        kind = learned.LoggedValues
    return Run(learned=kind(**held), **given)


register(
    Record("model", MDP, checks.model),
    Record("belief-model", BeliefMDP, checks.model),
    Record("spaces", Spaces, checks.spaces),
    Record("grid", GridMap),
    Record("board", Board),
    Record("evidence", Evidence),
    Record("source", Source),
    Record("log", Log, checks.log),
    Record("solution", Solution, checks.solution),
    Record("evaluation", Evaluation, checks.evaluation),
    Record("criterion", Criterion),
    Record("history", History),
    Record("policy", Policy, checks.policy),
    Record("randomized-policy", RandomizedPolicy, checks.discount),
    Record("q-table", QTable),
    Record("run", Run, checks.run, _run),
    Record("policy-only", learned.PolicyOnly),
    Record("network", learned.Network),
    Record("state-values", learned.StateValues),
    Record("action-values", learned.ActionValues),
    Record("network-table", learned.NetworkTable),
    Record("logged-values", learned.LoggedValues),
    Record("rollout", Rollout, checks.rollout, _rollout),
    Record("scores", Scores),
    Record("evaluations", Evaluations),
    Record("budget", Budget),
    Record("study", Study, checks.study),
)
