"""The container: a zip of one JSON document and NumPy's .npy arrays, each with a checksum."""

import json
import math
import os
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from qladder import __version__
from qladder.runtime.errors import Error
from qladder.runtime.files import PathLike, atomic
from qladder.storage.arrays import OnDisk

# Format 2 added fields to format 1. Each has a default, which stands in where a file lacks it.
FORMAT = 2
DOCUMENT = "qladder.json"
# We never compress, but a file that was zipped again may unpack to this much.
MOST_UNPACKED = 2**26
# A smaller array is read at once, so that a small run does not keep its file open.
LEAST_ON_DISK = 2**24


def write(path: PathLike, kind: str, content: Any, arrays: Sequence[Any]) -> None:
    head = {"format": FORMAT, "written_by": __version__, "kind": kind}
    document = json.dumps(head | {"content": content}, allow_nan=False, separators=(",", ":"))
    with atomic(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(DOCUMENT), document)
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


class Archive:
    def __init__(self, members: zipfile.ZipFile, path: Path) -> None:
        self._members, self._path = members, path
        self.in_use = False
        claimed = sum(member.file_size for member in members.infolist())
        if claimed > max(MOST_UNPACKED, path.stat().st_size):
            raise ValueError(f"it claims {claimed:,} bytes, more than it holds")
        document = json.loads(members.read(DOCUMENT))
        version = document["format"]
        if type(version) is not int or version < 1:
            raise ValueError(f"its format is {version!r}")
        if version > FORMAT:
            raise _Newer(
                f"{path} is in format {version}, from a newer qladder. This one reads up to "
                f"format {FORMAT}. Upgrade it."
            )
        self.kind, self.content = document["kind"], document["content"]

    def array(self, number: int, on_disk: bool = False) -> Any:
        """With `on_disk`, a large one is checked but left in the file."""
        name = f"{number:d}.npy"
        with self._members.open(name) as member:
            if np.lib.format.read_magic(member) != (1, 0):
                raise ValueError(f"{name} is of an unknown version")
            shape, transposed, dtype = np.lib.format.read_array_header_1_0(member)
            held = self._members.getinfo(name).file_size - member.tell()
            if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize != held:
                raise ValueError(f"{name} claims {shape} of {dtype}, and holds {held:,} bytes")
            plain = len(shape) > 1 and dtype.isnative and not transposed
            # Windows cannot replace an open file, as the next checkpoint would.
            if on_disk and plain and held >= LEAST_ON_DISK and os.name != "nt":
                start = member.tell()
                while member.read(2**20):  # The checksum is tested at the end.
                    pass
                self.in_use = True
                return OnDisk(self._members, self._path, name, start, shape, dtype)
            member.seek(0)
            array = np.lib.format.read_array(member, allow_pickle=False)
        return np.asarray(array, dtype.newbyteorder("="), order="C")


class _Newer(Error):
    pass


@contextmanager
def opened(path: PathLike) -> Iterator[Archive]:
    """Whatever goes wrong inside is put down to the file."""
    source = Path(path).expanduser()
    if not source.is_file():
        raise Error(f"There is no file {source}. Check the path.")
    if not is_archive(source):
        raise Error(
            f"{source} was not written by qladder's save, or its start is damaged. To read a "
            "table, use from_table or read_log."
        )
    try:
        with ExitStack() as stack:
            archive = Archive(stack.enter_context(zipfile.ZipFile(source)), source)
            yield archive
            if archive.in_use:  # The zip closes itself once its last array is dropped.
                stack.pop_all()
    except _Newer as error:
        raise Error(str(error)) from None
    except MemoryError:
        raise Error(f"{source} does not fit in memory. Load it on a larger machine.") from None
    except Exception as error:
        reason = f"{type(error).__name__}: {error}"[:300]
        raise Error(f"{source} is damaged ({reason}). Use another copy of it.") from None


def is_archive(path: Path) -> bool:
    """By its first bytes, so that one cut short is still known for ours."""
    try:
        with path.open("rb") as file:
            start = file.read(2**10)
        if not start.startswith(b"PK") or DOCUMENT.encode() in start:
            return start.startswith(b"PK")
        with zipfile.ZipFile(path) as members:
            return DOCUMENT in members.namelist()
    except OSError as error:
        raise Error(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return False


def is_saved(path: object) -> bool:
    """Whether a path is of a file that `save` wrote."""
    source = Path(path).expanduser() if isinstance(path, str | os.PathLike) else None
    return source is not None and os.path.isfile(source) and is_archive(source)  # noqa: PTH113
