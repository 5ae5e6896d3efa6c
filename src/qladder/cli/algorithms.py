"""Algorithms from their names on the command line. Their flags are their dataclasses' fields."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from qladder.cli.options import assignments, literal
from qladder.core.errors import Error, suggest

if TYPE_CHECKING:
    from qladder.tabular.algorithms import Tabular


def algorithms(specs: list[str], flags: Mapping[str, str], problem: Any) -> list[Tabular]:
    """From texts such as "sarsa" or "sarsa:n-step=4,epsilon=0.2", and flags that they share."""
    kinds = [_kind(spec.partition(":")[0]) for spec in specs]
    flags = {key.replace("-", "_"): text for key, text in flags.items()}
    _check_known(flags, kinds)
    made = []
    for spec, kind in zip(specs, kinds, strict=True):
        own = assignments(re.findall(r"(?:\([^)]*\)|[^,])+", spec.partition(":")[2]))
        _check_known(own, [kind])
        given = {key: text for key, text in flags.items() if key in settings(kind)} | own
        made.append(kind(**{key: _value(key, text, problem) for key, text in given.items()}))
    return made


def settings(kind: type[Tabular]) -> dict[str, Any]:
    return {field.name: field.default for field in fields(kind)}


def spelt(value: Any) -> str:
    """A setting as it is typed."""
    from qladder.core.schedules import Decay, Visits

    if isinstance(value, Decay):
        return f"{value.start:g}:{value.end:g}" + (f":{value.over:g}" if value.over < 1 else "")
    return "1/n" if value == Visits() else str(value).lower()


def _kind(name: str) -> type[Tabular]:
    from qladder.tabular.algorithms import ALGORITHMS

    squeezed = {key.replace("-", ""): kind for key, kind in ALGORITHMS.items()}
    kind = squeezed.get(re.sub("[-_]", "", name).lower())
    if kind is None:
        hint = suggest(name, ALGORITHMS) or f" Choose from {', '.join(ALGORITHMS)}."
        raise Error(f"There is no algorithm {name!r}.{hint}")
    return kind


def _check_known(given: Mapping[str, str], kinds: list[type[Tabular]]) -> None:
    known = {f"--{key}".replace("_", "-"): None for kind in kinds for key in settings(kind)}
    for flag in (f"--{key}".replace("_", "-") for key in given):
        if flag not in known:
            hint = suggest(flag, known) or f" The settings are {', '.join(known)}."
            raise Error(f"{flag} is not a setting of {' or '.join(k.title for k in kinds)}.{hint}")


def _value(key: str, text: str, problem: Any) -> Any:
    from qladder.core.schedules import Decay, Visits

    if key in ("policy", "behaviour"):
        from qladder.experiments.stage import staged
        from qladder.sources.policies import read_policy

        with staged(problem, None) as stage:
            return read_policy(text, stage.finite)
    if text == "1/n":
        return Visits()
    if text.count(":") in (1, 2):
        return Decay(*map(literal, text.split(":")))
    return literal(text)
