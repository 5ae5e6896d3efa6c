"""A folder that holds a study's finished runs, and a manifest that says whose they are."""

import json
from collections.abc import Iterable
from pathlib import Path

from qladder.runtime.errors import Error
from qladder.runtime.files import PathLike, atomic
from qladder.studies.batch_files import read_batches, write_batch
from qladder.studies.identity import attributes_digest, digest, identify
from qladder.studies.trials import Batch, StudySpec, Trial

# Format 1's manifest has other digests for the problem and the algorithms, which are ignored.
FORMAT, FORMATS = 2, (1, 2)
MANIFEST = "study.json"
# An algorithm's runs are written once they stand for this much work, and at the end.
UNSAVED_SECONDS = 1.0


class Folder:
    """A study's folder. The first batch to be written claims it, and none is ever removed.

    Attributes:
        setup: A digest of the study's identity and its environment's attributes.
        batches: The stored ones. A damaged one is passed over, and so done again.
    """

    def __init__(self, path: PathLike, spec: StudySpec) -> None:
        if not isinstance(path, str) and not hasattr(path, "__fspath__"):
            raise Error(f"folder is {path!r}. Give a path.")
        self.path = Path(path).expanduser()
        self._unsaved: dict[str, Batch] = {}
        # The manifest's key, which marks the study's batches, and its format. None until claimed.
        self._key: str | None = None
        self._format: int | None = None
        self._identity = identify(spec)
        self.setup = setup = digest([*self._identity.values(), attributes_digest(spec.factory)])
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            used = any(not entry.name.startswith(".") for entry in self.path.iterdir())
            self._read_manifest()
        except OSError as error:
            raise Error(
                f"Cannot use the folder {path}: {error.strerror or error}. Choose another."
            ) from None
        if used and self._key is None:
            raise Error(f"{self.path} holds files, but no {MANIFEST}. Choose another folder.")
        stored: Iterable[Batch] = () if self._key is None else read_batches(self.path, self._key)
        self.batches = [batch for batch in stored if batch.name in spec.algorithms]
        # Where a run is stored twice, the first copy counts.
        self.batches.sort(key=lambda b: (b.trials[0].setup != setup, b.name, b.trials[0].seed))

    def trials(self) -> dict[tuple[str, int], Trial]:
        """The stored runs, by algorithm and seed."""
        found = {(b.name, t.seed): t for b in reversed(self.batches) for t in b.trials}
        return dict(sorted(found.items()))

    def renew(self, repeated: Iterable[Batch]) -> None:
        """Store runs from another setup that a check has repeated, so that no later one does."""
        if self._key is not None and self.batches and self._format != FORMAT:
            self._write_manifest(self._key)
        for batch in repeated:
            self.add(batch._replace(seconds=0.0))
        self.batches[:0] = self._unsaved.values()
        self.flush()

    def add(self, batch: Batch) -> None:
        """Store a batch soon, but for runs that failed without diverging: the cause may pass."""
        batch = batch._replace(trials=[t for t in batch.trials if t.diverged or not t.failure])
        if not batch.trials:
            return
        held = self._unsaved.get(batch.name)
        if held is not None and held.versions == batch.versions:
            held.trials.extend(batch.trials)
            batch = held._replace(seconds=held.seconds + batch.seconds)
        elif held is not None:
            self._write(batch.name)
        self._unsaved[batch.name] = batch
        if batch.seconds >= UNSAVED_SECONDS:
            self._write(batch.name)

    def flush(self, found_mistake: bool = False) -> None:
        """Write what is unsaved. A study that stops at once on a mistake leaves the folder free."""
        if self._key is not None or not found_mistake:
            for name in list(self._unsaved):
                self._write(name)

    def _write(self, name: str) -> None:
        if self._key is None:  # Another process may have come first.
            self._read_manifest()
        key = self._key
        if key is None:
            self._write_manifest(key := digest(list(self._identity.values())))
        write_batch(self.path, key, self._unsaved[name])
        del self._unsaved[name]  # only once it is written, so that Ctrl-C cannot lose it

    def _read_manifest(self) -> None:
        """Read the manifest if there is one, and refuse another study's."""
        path, remedy = self.path / MANIFEST, "Choose another folder."
        if not path.exists() and not path.is_symlink():
            return
        try:
            stored = json.loads(path.read_bytes())
            version = stored["format"]
            if version in FORMATS:
                key, theirs, _ = stored["key"], stored["identity"], stored["identity"]["the budget"]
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
        self._key, self._format = key, version

    def _write_manifest(self, key: str) -> None:
        manifest = {"format": FORMAT, "key": key, "identity": self._identity}
        with atomic(self.path / MANIFEST) as file:
            file.write(json.dumps(manifest, indent=1).encode())
        self._key, self._format = key, FORMAT
