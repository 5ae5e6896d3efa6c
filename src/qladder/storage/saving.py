"""Saving a file, reading one, and refusing to replace the wrong one."""

import os
from typing import Any

from qladder.model.identity import difference
from qladder.results.run import Run
from qladder.runtime.errors import Error
from qladder.runtime.files import PathLike, destination
from qladder.runtime.outputs import OR_OVERWRITE
from qladder.storage import archive
from qladder.storage.codec import Register, decode, encode
from qladder.storage.schema import KINDS, PROBLEMS, tag_of


def save(thing: object, path: PathLike, *, overwrite: bool = False) -> None:
    """Write a model, solution, evaluation, policy, run, rollout, study or log to one file.

    A failure leaves any earlier file whole. By convention the name ends in `.qladder`.

    Args:
        overwrite: Replace any file. By default, only a saved one of the same kind is replaced.
    """
    kind = tag_of(thing)
    if kind is None or kind not in KINDS or not isinstance(path, str | os.PathLike):
        raise Error(
            f"Cannot save a {type(thing).__name__} to {path!r:.80}. Give a model, solution, "
            "policy, run or study, and then a path."
        )
    if not overwrite:
        _saved_there(path, kind)
    archive.write(path, kind, *encode(thing))


def read(path: PathLike, register: Register | None = None) -> object:
    """What a file holds. Without `register`, it must be a problem."""
    with archive.opened(path) as file:
        if register is not None or file.kind not in KINDS - PROBLEMS:
            thing = decode(file.content, file.array, register)
            if tag_of(thing) != file.kind or file.kind not in KINDS:
                raise ValueError(f"it should hold a {file.kind}")
            return thing
    raise Error(f"{path} holds a saved {file.kind}. Give a model or a log as the problem.")


def check_replaceable(
    path: PathLike, kind: str, resumed: Run | None = None, problem: dict[str, Any] | None = None
) -> None:
    """Refuse what `save` would, and also an unfinished run, unless `resumed` carries it on.

    Args:
        problem: For a checkpoint, the identity of its problem. Another's run is then refused.
    """
    there = _saved_there(path, kind)
    if there is None or kind != "run":
        return
    ours = resumed and _lineage(there) == _lineage(encode(resumed)[0]["run"])
    if there["stopped"] and not (ours and resumed and there["steps"] <= resumed.steps):
        raise Error(f"{path} holds an unfinished run. Resume it. {OR_OVERWRITE}")
    if problem is not None and not ours:
        state = dict((there["state"] or {"mapping": []})["mapping"])
        then, now = state.get("identity"), encode(problem)[0]
        if then is None or difference(dict(then["mapping"]), dict(now["mapping"])):
            raise Error(
                f"{path} holds a run on another problem, {there['problem']}. {OR_OVERWRITE}"
            )


def _saved_there(path: PathLike, kind: str) -> Any:
    """The fields of the saved thing that a `kind` would replace, if any. All else is refused."""
    if not destination(path).exists() or not destination(path).stat().st_size:
        return None
    if not archive.is_saved(path):
        raise Error(f"Saving to {path} would overwrite another file. {OR_OVERWRITE}")
    try:
        with archive.opened(path) as file:
            held, fields = file.kind, file.content[file.kind]
    except Error as error:
        raise Error(f"{str(error).rpartition('. ')[0]}. {OR_OVERWRITE}") from None
    # A network's policy is a policy, and a model of beliefs is a model.
    if held.split("-")[-1] != kind.split("-")[-1]:
        raise Error(f"{path} holds a saved {held}, and this is a {kind}. {OR_OVERWRITE}")
    return fields


def _lineage(run: Any) -> list[Any]:
    return [run[field] for field in ("seed", "problem", "algorithm", "budget", "discount")]
