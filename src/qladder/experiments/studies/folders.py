"""A folder that holds a study's finished runs, as arrays and JSON."""

from __future__ import annotations

import json
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from qladder.core.errors import Error
from qladder.core.files import PathLike, atomic
from qladder.experiments.studies.fingerprints import Fingerprints
from qladder.experiments.studies.identity import Identity, differences, identify, settled
from qladder.experiments.studies.trials import Batch, Brief, Trial

FORMAT = 1
MANIFEST = "study.json"
# An algorithm's runs are written once they stand for this much work, and at the end.
UNSAVED_SECONDS = 1.0
_ARRAYS = "returns", "policy", "scores"


class Folder:
    """The first batch to be written claims the folder for its study."""

    def __init__(self, path: PathLike, brief: Brief) -> None:
        if not isinstance(path, str) and not hasattr(path, "__fspath__"):
            raise Error(f"folder is {path!r}. Give a path.")
        self._path, self._brief = Path(path).expanduser(), brief
        self._unsaved: dict[str, Batch] = {}
        self._identity = identify(brief)
        if not brief.supply.releases_gil:
            self._identity = settled(self._identity, identify(brief))
        try:
            self._path.mkdir(parents=True, exist_ok=True)
            self._stored = self._manifest()
        except OSError as error:
            raise Error(
                f"Cannot use the folder {path}: {error.strerror or error}. Choose another."
            ) from None

    def batches(self) -> Iterator[Batch]:
        """Those that are whole. A damaged one is passed over, and so done again."""
        for path in sorted(self._path.glob("batch-*.npz")) if self._stored else ():
            try:
                yield self._read(path)
            except Exception:
                continue

    def add(self, batch: Batch) -> None:
        """A run that failed but did not diverge is left out: the cause may pass."""
        batch = batch._replace(trials=[t for t in batch.trials if t.diverged or not t.failure])
        if not batch.trials:
            return
        held = self._unsaved.get(batch.name)
        if held is not None and held.versions == batch.versions:
            held.trials.extend(batch.trials)
            batch = held._replace(seconds=held.seconds + batch.seconds)
        elif held is not None:
            self._write(held)
        self._unsaved[batch.name] = batch
        if batch.seconds >= UNSAVED_SECONDS:
            self._write(self._unsaved.pop(batch.name))

    def close(self, mistaken: bool) -> None:
        """A study that stopped at once on a mistake leaves the folder free for the mended one."""
        while self._unsaved and (self._stored or not mistaken):
            self._write(self._unsaved.popitem()[1])
        if self._stored and not self._brief.supply.releases_gil:
            after = settled(self._identity, identify(self._brief))
            moved = {part: None for part, digest in after.items() if digest is None}
            if (identity := self._stored["identity"] | moved) != self._stored["identity"]:
                self._claim(identity, self._stored["key"])

    def _manifest(self) -> dict[str, Any] | None:
        """The record of whose folder this is, if it is anyone's. Another study's is refused."""
        path, remedy = self._path / MANIFEST, "Choose another folder, or empty this one."
        if not path.exists():
            if any(not entry.name.startswith(".") for entry in self._path.iterdir()):
                raise Error(f"{self._path} holds files, but no {MANIFEST}. {remedy}")
            return None
        try:
            stored: dict[str, Any] = json.loads(path.read_bytes())
            version = stored["format"]
            if version == FORMAT:
                changed, _ = differences(self._identity, stored["identity"]), stored["key"]
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Error(f"{path} is damaged, or is not a study's. {remedy}") from None
        if version != FORMAT:
            raise Error(f"{path} is in format {version}, and this qladder reads {FORMAT}. {remedy}")
        if changed:
            raise Error(
                f"{self._path} holds a different study: it differs in {', '.join(changed[:3])}. "
                f"{remedy}"
            )
        return stored

    def _claim(self, identity: Identity, key: str) -> None:
        stored = {"format": FORMAT, "key": key, "identity": identity}
        with atomic(self._path / MANIFEST) as file:
            file.write(json.dumps(stored, indent=1).encode())
        self._stored = stored

    def _write(self, batch: Batch) -> None:
        if self._stored is None:  # another process may have come first
            self._stored = self._manifest()
        if self._stored is None:
            self._claim(self._identity, Fingerprints().of(self._identity))
        assert self._stored is not None
        arrays: dict[str, Any] = {}
        columns: dict[str, Any] = dict(
            zip(Trial._fields, zip(*batch.trials, strict=True), strict=True)
        )
        for field in _ARRAYS:  # end to end, with their lengths in the JSON
            parts = [part for part in columns[field] if part is not None]
            arrays[field] = np.concatenate(parts) if parts else np.zeros(0)
            columns[field] = [None if part is None else len(part) for part in columns[field]]
        arrays["greedy"] = np.array(columns.pop("greedy"))  # JSON has no NaN
        about = {"format": FORMAT, "key": self._stored["key"], "algorithm": batch.name}
        text = json.dumps(about | {"versions": batch.versions, "runs": columns})
        with atomic(self._path / f"batch-{secrets.token_hex(8)}.npz") as file:
            np.savez(file, about=np.frombuffer(text.encode(), np.uint8), **arrays)

    def _read(self, path: Path) -> Batch:
        """The zip's checksums catch damage, and the key a batch from another study."""
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            arrays = dict(stored)
        about = json.loads(arrays["about"].tobytes())
        if self._stored is None or (about["format"], about["key"]) != (FORMAT, self._stored["key"]):
            raise ValueError(path)
        columns = about["runs"] | {"greedy": arrays["greedy"].tolist()}
        for field in _ARRAYS:
            lengths = columns[field]
            parts = np.split(arrays[field], np.cumsum([length or 0 for length in lengths])[:-1])
            columns[field] = [None if n is None else p for n, p in zip(lengths, parts, strict=True)]
        rows = zip(*(columns[field] for field in Trial._fields), strict=True)
        return Batch(about["algorithm"], [Trial(*row) for row in rows], 0.0, about["versions"])
