"""The parts of a study that can be compared for certain, with no run."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from qladder.learning.stage import Stage
from qladder.model.arrays import as_floats
from qladder.model.identity import digest as model_digest
from qladder.model.mdp import MDP
from qladder.storage.schema import tag_of
from qladder.studies.trials import Brief

# A digest for each named part.
Identity = Mapping[str, str]


def identify(brief: Brief, stage: Stage) -> Identity:
    """The seeds are not part of it, so a study can be given more."""
    parts = {
        "the list of algorithms": sorted(brief.algorithms),
        "the budget": [brief.steps, brief.episodes],
        "the discount": brief.discount,
        "the time limit": stage.time_limit,
        "the number of scores": brief.scores,
        "the model": stage.mdp and _contents(stage.mdp),
    }
    for name in sorted(brief.algorithms):
        parts[f"the settings of {name!r}"] = _settings(brief.algorithms[name], stage)
    return {part: digest(value) for part, value in parts.items()}


def digest(data: Any) -> str:
    """It is the same in every process. Folders hold it, so its form must never change."""
    return hashlib.sha256(_text(data).encode(errors="replace")).hexdigest()[:32]


def _text(data: Any) -> str:
    if isinstance(data, np.generic):
        data = data.item()
    if isinstance(data, float) and data.is_integer():
        data = int(data)
    if data is None or isinstance(data, int | float | str):
        return repr(data)
    if isinstance(data, list | tuple):
        return digest(f"({','.join(map(_text, data))})")
    if isinstance(data, np.ndarray) and not data.dtype.hasobject:
        return f"{data.dtype}{data.shape}{hashlib.sha256(data.tobytes()).hexdigest()}"
    if is_dataclass(data):
        return _text([tag_of(data), *(getattr(data, field.name) for field in fields(data))])
    return "?"  # Code, and any other object of the user's, is judged by its runs.


def _contents(mdp: MDP) -> list[Any]:
    """Runs know states and actions by position, so their names do not count."""
    log = mdp.evidence
    evidence = log and [log.rows, log.samples, log.scatter, log.confidence]
    return [model_digest(mdp), mdp.n_states, mdp.n_actions, evidence]


def _settings(algorithm: Any, stage: Stage) -> list[Any]:
    """A setting that has many forms counts by the numbers that it comes to."""
    settings = {field.name: getattr(algorithm, field.name) for field in fields(algorithm)}
    for name, value in settings.items():
        if name in ("policy", "behaviour") and value is not None:
            settings[name] = stage.probabilities(value)
        elif name in ("initial", "params") and tag_of(algorithm):
            is_range = name == "initial" and isinstance(value, tuple)
            settings[name] = is_range, as_floats(name, value)
    return [tag_of(algorithm), sorted(settings.items())]
