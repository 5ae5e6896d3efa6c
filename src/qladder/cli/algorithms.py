"""Algorithms from their names on the command line. Their flags are their dataclasses' fields."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, fields
from typing import TYPE_CHECKING, Any

from qladder.cli.options import assignments, listed, literal
from qladder.runtime.errors import Error, suggest

if TYPE_CHECKING:
    from qladder.learning.algorithm import Algorithm

# A slip in one of a command's own flags arrives here too.
COMMON_FLAGS = [
    "--steps",
    "--episodes",
    "--discount",
    "--max-episode-steps",
    "--seeds",
    "--seed",
    "--checkpoint",
    "--resume",
    "--grid",
    "--workers",
    "--folder",
    "--set",
    "--start",
    "--terminal",
    "--column",
    "--ignore",
    "--exact-names",
    "--discretize",
    "--overwrite",
    "--out",
    "--save",
    "--report",
    "--json",
]


def known() -> dict[str, type[Algorithm]]:
    """By name, the algorithms that can be made from flags alone."""
    from qladder.learning import catalogue

    every = {kind.name: kind for kind in catalogue.algorithms()}
    return {name: kind for name, kind in every.items() if not _needs_code(kind)}


def _needs_code(kind: type[Algorithm]) -> bool:
    return any(f.name == kind.code_field and f.default is MISSING for f in fields(kind))


def algorithms(
    specs: list[str], flags: Mapping[str, str], policy: Callable[[str], object]
) -> list[Algorithm]:
    """From texts such as "sarsa" or "sarsa:n-step=4,epsilon=0.2", and flags that they share.

    Args:
        policy: Reads the policy in a file that a setting names.
    """
    kinds = [_kind(spec.partition(":")[0]) for spec in specs]
    flags = {key.replace("-", "_"): text for key, text in flags.items()}
    _check_known(flags, kinds)
    made = []
    for spec, kind in zip(specs, kinds, strict=True):
        own = assignments(listed(spec.partition(":")[2]))
        _check_known(own, [kind])
        given = {key: text for key, text in flags.items() if key in settings(kind)} | own
        made.append(kind(**{key: _value(key, text, policy) for key, text in given.items()}))
    return made


def settings(kind: type[Algorithm]) -> dict[str, object]:
    return {field.name: field.default for field in fields(kind) if field.name != kind.code_field}


def spelt(value: object) -> str:
    """A setting as it is typed."""
    from qladder.learning.schedules import Decay, Visits

    if isinstance(value, Decay):
        return f"{value.start:g}:{value.end:g}" + (f":{value.over:g}" if value.over < 1 else "")
    return "1/n" if value == Visits() else str(value).lower()


def with_switches(arguments: Sequence[str]) -> list[str]:
    """Spells `--dueling` and `--no-double` out, since the parser wants a value for each setting."""
    learns = arguments and arguments[0] in ("train", "compare") and "--help" not in arguments
    if not learns or not any(word.startswith("--") for word in arguments):
        return list(arguments)
    every = (item for kind in known().values() for item in settings(kind).items())
    switches = {f"--{key}".replace("_", "-") for key, value in every if isinstance(value, bool)}
    words = []
    for word, following in zip(arguments, [*arguments[1:], ""], strict=True):
        if word in switches and literal(following) not in (True, False):
            word += "=true"
        elif word.replace("--no-", "--") in switches - {word}:
            word = word.replace("--no-", "--") + "=false"
        words.append(word)
    return words


def files_named(specs: list[str], flags: Mapping[str, str]) -> list[str]:
    """Every value given, since any may be a policy's file."""
    return [*flags.values(), *(text for spec in specs for text in re.findall("=([^,]*)", spec))]


def _kind(name: str) -> type[Algorithm]:
    from qladder.learning.deep.dqn import DQN

    squeezed = re.sub("[-_]", "", name).lower()
    kinds = {DQN.name: DQN} if squeezed == DQN.name else known()  # DQN need not wait for Numba.
    for key, kind in kinds.items():
        if key.replace("-", "") == squeezed:
            return kind
    hint = suggest(name, kinds) or f" Choose from {', '.join(kinds)}."
    raise Error(f"There is no algorithm {name!r}.{hint}")


def _check_known(given: Mapping[str, str], kinds: list[type[Algorithm]]) -> None:
    flags = {f"--{key}".replace("_", "-"): None for kind in kinds for key in settings(kind)}
    for flag in (f"--{key}".replace("_", "-") for key in given):
        if flag not in flags:
            hint = (
                suggest(flag, {*flags, *COMMON_FLAGS} - {flag})
                or f" The settings are {', '.join(flags)}."
            )
            raise Error(f"{flag} is not a setting of {' or '.join(k.title for k in kinds)}.{hint}")


def _value(key: str, text: str, policy: Callable[[str], object]) -> Any:
    from qladder.learning.schedules import Decay, Visits

    if key in ("policy", "behaviour"):
        return policy(text)
    if text == "1/n":
        return Visits()
    if text.count(":") in (1, 2):
        return Decay(*map(literal, text.split(":")))
    return literal(text)
