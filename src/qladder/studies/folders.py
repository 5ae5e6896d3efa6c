"""A folder that holds a study's finished runs, as arrays and JSON."""

from __future__ import annotations

import json
import secrets
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from qladder.runtime.errors import Error
from qladder.runtime.files import PathLike, atomic
from qladder.studies.attributes import attributes_digest
from qladder.studies.identity import digest, identify
from qladder.studies.own_code import uncompiled
from qladder.studies.trials import Batch, Brief, Trial

# Format 1 knew a problem and an algorithm by digests that are no longer made.
FORMAT, FORMATS = 2, (1, 2)
MANIFEST = "study.json"
# An algorithm's runs are written once they stand for this much work, and at the end.
UNSAVED_SECONDS = 1.0
_ARRAYS = "returns", "policy", "scores", "recording"


class Folder:
    """The first batch to be written claims the folder for its study. No batch is ever removed.

    Attributes:
        brief: The one to run, so that the runs keep what a later check needs.
        batches: Those that are whole. A damaged one is passed over, and so done again.
    """

    def __init__(self, path: PathLike, brief: Brief) -> None:
        if not isinstance(path, str) and not hasattr(path, "__fspath__"):
            raise Error(f"folder is {path!r}. Give a path.")
        self.path = Path(path).expanduser()
        self._unsaved: dict[str, Batch] = {}
        with brief.supply.stage(brief.max_episode_steps) as stage:
            self._identity = identify(brief, stage)
        setup = digest([*self._identity.values(), attributes_digest(brief)])
        self.brief = replace(brief, algorithms=uncompiled(brief.algorithms), setup=setup)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            used = any(not entry.name.startswith(".") for entry in self.path.iterdir())
            self._stored = self._manifest()
        except OSError as error:
            raise Error(
                f"Cannot use the folder {path}: {error.strerror or error}. Choose another."
            ) from None
        if used and not self._stored:
            raise Error(f"{self.path} holds files, but no {MANIFEST}. Choose another folder.")
        self.batches: list[Batch] = []
        for file in self.path.glob("batch-*.npz"):
            with suppress(Exception):
                self.batches.append(self._read(file))
        # Where a run is stored twice, the first copy counts.
        self.batches.sort(key=lambda b: (b.trials[0].setup != setup, b.name, b.trials[0].seed))

    def trials(self) -> dict[tuple[str, int], Trial]:
        """The stored runs, by algorithm and seed."""
        found = {(b.name, t.seed): t for b in reversed(self.batches) for t in b.trials}
        return dict(sorted(found.items()))

    def renew(self, repeated: Iterable[Batch]) -> None:
        """Every run from another setup has been repeated, and need not be again."""
        if self._stored and self.batches and self._stored["format"] != FORMAT:
            self._claim(self._stored["key"])
        for batch in repeated:
            self.add(batch._replace(seconds=0.0))
        self.batches[:0] = self._unsaved.values()
        self.close(mistaken=False)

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
            self._flush(batch.name)
        self._unsaved[batch.name] = batch
        if batch.seconds >= UNSAVED_SECONDS:
            self._flush(batch.name)

    def close(self, mistaken: bool) -> None:
        """A study that stopped at once on a mistake leaves the folder free for the mended one."""
        if self._stored or not mistaken:
            for name in list(self._unsaved):
                self._flush(name)

    def _flush(self, name: str) -> None:
        """The batch is let go only once it is written, so that Ctrl-C cannot lose it."""
        self._write(self._unsaved[name])
        del self._unsaved[name]

    def _manifest(self) -> dict[str, Any] | None:
        """The record of whose folder this is, if it is anyone's. Another study's is refused."""
        path, remedy = self.path / MANIFEST, "Choose another folder."
        if not path.exists() and not path.is_symlink():
            return None
        try:
            stored: dict[str, Any] = json.loads(path.read_bytes())
            version = stored["format"]
            if version in FORMATS:
                theirs, _ = stored["identity"], (stored["key"], stored["identity"]["the budget"])
                ours = self._identity.items()
                changed = [part for part, value in ours if theirs.get(part, value) != value]
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Error(f"{path} is damaged, or is not a study's. {remedy}") from None
        if version not in FORMATS:
            raise Error(f"{path} is in format {version}, and this qladder reads {FORMAT}. {remedy}")
        if changed:
            raise Error(
                f"{self.path} holds a different study: it differs in {', '.join(changed[:3])}. "
                f"{remedy}"
            )
        return stored

    def _claim(self, key: str) -> None:
        stored = {"format": FORMAT, "key": key, "identity": self._identity}
        with atomic(self.path / MANIFEST) as file:
            file.write(json.dumps(stored, indent=1).encode())
        self._stored = stored

    def _write(self, batch: Batch) -> None:
        if self._stored is None:  # another process may have come first
            self._stored = self._manifest()
        if self._stored is None:
            self._claim(digest(list(self._identity.values())))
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
        with atomic(self.path / f"batch-{secrets.token_hex(8)}.npz") as file:
            np.savez(file, about=np.frombuffer(text.encode(), np.uint8), **arrays)

    def _read(self, path: Path) -> Batch:
        """The zip's checksums catch damage, and the key a batch from another study."""
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            arrays = dict(stored)
        about = json.loads(arrays["about"].tobytes())
        known = about["format"] in FORMATS and about["algorithm"] in self.brief.algorithms
        if not known or self._stored is None or about["key"] != self._stored["key"]:
            raise ValueError(path)
        columns = about["runs"] | {"greedy": arrays["greedy"].tolist()}
        for field in columns.keys() & _ARRAYS:
            lengths = columns[field]
            parts = np.split(arrays[field], np.cumsum([length or 0 for length in lengths])[:-1])
            columns[field] = [None if n is None else p for n, p in zip(lengths, parts, strict=True)]
        rows = zip(*columns.values(), strict=True)
        trials = [Trial(**dict(zip(columns, row, strict=True))) for row in rows]
        return Batch(about["algorithm"], trials, 0.0, about["versions"])
