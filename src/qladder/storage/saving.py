"""`save` and `load`."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from qladder.core.errors import Error
from qladder.core.files import PathLike, destination
from qladder.core.runs import Run
from qladder.storage import archive
from qladder.storage.codec import decode, encode
from qladder.storage.own_code import missing_code, with_code
from qladder.storage.records import KINDS, tag_of


def save(thing: Any, path: PathLike) -> None:
    """Write a model, solution, evaluation, policy, run, rollout, study or log to one file.

    A failure leaves any earlier file whole. By convention the name ends in `.qladder`.
    """
    kind = tag_of(thing)
    if kind not in KINDS or not isinstance(path, str | os.PathLike):
        raise Error(
            f"Cannot save a {type(thing).__name__} to {path!r:.80}. Give a model, solution, "
            "policy, run or study, and then a path."
        )
    archive.write(path, kind, *encode(thing))


def load(path: PathLike, *, algorithm: Any = None) -> Any:
    """Read what `save` wrote. It runs no code that the file holds or names.

    Args:
        algorithm: The one that was trained with, if it has a network or a rule of your own.
    """
    with archive.opened(path) as file:
        thing = decode(file.content, file.array)
        if tag_of(thing) != file.kind or file.kind not in KINDS:
            raise ValueError(f"it should hold a {file.kind}")
    if file.kind == "network-policy":
        return _with_network(thing, algorithm)
    if file.kind == "run" and algorithm is not None:
        thing = replace(thing, algorithm=with_code(thing.algorithm, algorithm))
    if file.kind == "run" and thing.network is not None:
        thing = replace(thing, network=_with_network(thing.network, algorithm))
    return thing


def is_saved(path: object) -> bool:
    """Whether a path is of a file that `save` wrote."""
    source = Path(path).expanduser() if isinstance(path, str | os.PathLike) else None
    return source is not None and os.path.isfile(source) and archive.is_archive(source)  # noqa: PTH113


def check_replaceable(path: PathLike, resumed: Run | None = None, only_run: bool = False) -> None:
    """Refuse to write over a file that is not ours, or an unfinished run but for `resumed`."""
    if not destination(path).exists() or not destination(path).stat().st_size:
        return
    if not is_saved(path):
        raise Error(f"Saving to {path} would overwrite another file. Choose another name.")
    with archive.opened(path) as file:
        kind, there = file.kind, file.content.get("run")
        ours = there and resumed and _lineage(there) == _lineage(encode(resumed)[0]["run"])
        lost = (
            there
            and there["stopped"]
            and not (ours and resumed and there["steps"] <= resumed.steps)
        )
    if lost:
        raise Error(
            f"{path} holds an unfinished run. Resume it, delete it, or choose another name."
        )
    if only_run and not there:
        raise Error(f"The checkpoint {path} holds a {kind}. Choose another name.")


def _lineage(run: Any) -> list[Any]:
    return [run[field] for field in ("seed", "problem", "algorithm", "budget", "discount")]


def _with_network(policy: Any, algorithm: Any) -> Any:
    if policy.architecture.network is not missing_code:
        return policy
    if getattr(algorithm, "network", None) is None:
        missing_code(None, None)
    policy = replace(policy, architecture=replace(policy.architecture, network=algorithm.network))
    if not policy.fits:
        raise Error("That network has other weights than those saved. Pass the one that trained.")
    return policy
