"""What makes a study the study that it is."""

from __future__ import annotations

from typing import Any

from qladder.experiments.stage import Stage
from qladder.experiments.studies.fingerprints import INCIDENTAL, Fingerprints
from qladder.experiments.studies.trials import Brief

# A digest for each named part, or None for a part that is free to change.
Identity = dict[str, str | None]


def identify(brief: Brief) -> Identity:
    """The seeds are not part of it, so a study can be given more."""
    prints = Fingerprints()
    with brief.supply.stage(brief.max_episode_steps) as stage:
        given = {
            "the list of algorithms": sorted(brief.algorithms),
            "the budget": [brief.steps, brief.episodes],
            "the discount": brief.discount,
            "the time limit": stage.time_limit,
            "the number of scores": brief.scores,
            **_parts(stage),
            **{f"the algorithm {n!r}": brief.algorithms[n] for n in sorted(brief.algorithms)},
        }
        identity: Identity = {part: prints.of(value) for part, value in given.items()}
    return identity | {f"the variable {name}": digest for name, digest in prints.variables.items()}


def settled(earlier: Identity, later: Identity) -> Identity:
    """A part that changes by itself, such as a counter or a clock, says nothing of the study."""
    return {part: digest if later.get(part) == digest else None for part, digest in earlier.items()}


def differences(ours: Identity, theirs: Identity) -> list[str]:
    return [
        part
        for part, digest in ours.items()
        if digest is not None and theirs.get(part) not in (None, digest)
    ]


def _parts(stage: Stage) -> dict[str, Any]:
    """The problem as it is made, however it was asked for."""
    if stage.mdp is not None or stage.compiled is not None:
        return {"the problem": stage.mdp or stage.compiled}
    layers = [stage.env]
    while layers[-1] is not stage.env.unwrapped:
        layers.append(layers[-1].env)
    parts: dict[str, Any] = {"the problem": list(map(type, layers))}
    for depth, layer in enumerate(layers):
        for name, value in vars(layer).items():
            if name != "env" and name not in INCIDENTAL:
                label = f"the environment's {type(layer).__name__}.{name}"
                parts[f"{label} at depth {depth}" if label in parts else label] = value
    return parts
