"""The files that a folder keeps its runs in, one for each batch."""

import json
import secrets
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qladder.learning.scoring import Scorer
from qladder.storage import archive
from qladder.storage.codec import decode, encode
from qladder.studies.trials import Batch, Trial

KIND = "study-batch"
# Each column's key in a file, which must never change, and the field of `Trial` that it holds.
COLUMNS = {
    "seed": "seed",
    "seconds": "seconds",
    "returns": "returns",
    "cut_off": "cut_off",
    "greedy": "greedy",
    "never_ends": "never_ends",
    "policy": "policy",
    "scores": "scores",
    "notes": "notes",
    "failure": "failure",
    "diverged": "diverged",
    "setup": "setup",
    "learned": "learned",
    "recording": "recording",
}
# These columns hold arrays, which are stored end to end, with their lengths in the JSON.
RAGGED = "returns", "policy", "scores", "recording"


def write_batch(folder: Path, study_key: str, batch: Batch) -> None:
    runs = {key: [getattr(t, field) for t in batch.trials] for key, field in COLUMNS.items()}
    arrays = {"greedy": np.array(runs.pop("greedy"))}  # JSON has no NaN
    for key in RAGGED:
        if parts := [part for part in runs[key] if part is not None]:
            arrays[key] = np.concatenate(parts)
        runs[key] = [None if part is None else len(part) for part in runs[key]]
    tree, members = encode(arrays)
    about = {"key": study_key, "algorithm": batch.name, "versions": batch.versions}
    path = folder / f"batch-{secrets.token_hex(8)}.zip"
    archive.write(path, KIND, about | {"runs": runs, "arrays": tree}, members)


def read_batches(folder: Path, study_key: str) -> Iterator[Batch]:
    """The batches of one study. Any file that is damaged, by its zip's checksums, is left out."""
    for pattern, read in (("batch-*.zip", _read), ("batch-*.npz", _read_format_1)):
        for path in folder.glob(pattern):
            with suppress(Exception):
                content, arrays = read(path)
                if content["key"] == study_key:
                    trials = _trials(content["runs"], arrays)
                    yield Batch(content["algorithm"], trials, 0.0, content["versions"])


def _read(path: Path) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    with archive.opened(path) as file:
        return file.content, decode(file.content["arrays"], file.array)


def _trials(runs: Mapping[str, list[Any]], arrays: Mapping[str, NDArray[Any]]) -> list[Trial]:
    """A column that a file lacks takes the field's default."""
    columns = {**runs, "greedy": arrays["greedy"].tolist()}
    for key in arrays.keys() & RAGGED:
        parts = np.split(arrays[key], np.cumsum([length or 0 for length in runs[key]])[:-1])
        columns[key] = [None if n is None else p for n, p in zip(runs[key], parts, strict=True)]
    fields, rows = [COLUMNS[key] for key in columns], zip(*columns.values(), strict=True)
    return [Trial(**dict(zip(fields, row, strict=True))) for row in rows]


def _read_format_1(path: Path) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """An npz file, with the JSON as one of its arrays. Only a failure's text tells divergence."""
    with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
        arrays = dict(stored)
    content = json.loads(arrays["about"].tobytes())
    if content["format"] != 1:
        raise ValueError(path)
    runs = content["runs"]
    runs["diverged"] = [failure.startswith("Learning diverged") for failure in runs["failure"]]
    return content, arrays


def rescored(batch: Batch, scorer: Scorer | None) -> Batch:
    """A batch whose runs from format 1, which have no setup, are scored within the time limit.

    A final policy can be scored again. Earlier scores cannot, so such runs are left out.
    """
    if scorer is None or scorer.time_limit is None:
        return batch
    trials = []
    for trial in batch.trials:
        if trial.setup or trial.policy is None:
            trials.append(trial)
        elif trial.scores is None:
            trials.append(trial._replace(greedy=scorer.greedy(trial.policy)[0]))
    return batch._replace(trials=trials)
