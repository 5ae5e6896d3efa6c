"""Writing a table, a page or a picture, which may replace only qladder's own earlier one.

A CSV file has no room for a mark, and a marked file may have been edited since. So a checksum of
each output is kept in the user's state folder, under a hash of its path.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from qladder.runtime.errors import Error
from qladder.runtime.files import PathLike, atomic, destination

OR_OVERWRITE = "Choose another name, or to replace it pass overwrite=True (--overwrite)."


def check_output(path: PathLike, kind: str, overwrite: bool = False) -> None:
    """Refuse a place that holds anything but an unchanged `kind` of output of ours."""
    target = destination(path)
    if overwrite or not target.exists() or not target.stat().st_size:
        return
    with suppress(OSError):
        was, _, checksum = _record(target).read_text().rpartition(" ")
        if was != kind:
            raise Error(f"{path} holds an earlier {was}, and this is a {kind}. {OR_OVERWRITE}")
        with target.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == checksum:
                return
        raise Error(f"{path} has been changed since qladder wrote it. {OR_OVERWRITE}")
    raise Error(f"{path} exists, and is not known to be qladder's own output. {OR_OVERWRITE}")


def write_output(
    path: PathLike, kind: str, data: bytes | memoryview, overwrite: bool = False
) -> None:
    """Write a file that passes `check_output`. A failure leaves any earlier file whole."""
    target = destination(path)
    same = target.exists() and target.stat().st_size == len(data) and target.read_bytes() == data
    check_output(path, kind, overwrite or same)
    with atomic(path) as file:
        file.write(data)
    with suppress(OSError):  # with nowhere to keep the record, the file is merely safer
        record = _record(target)
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(f"{kind} {hashlib.sha256(data).hexdigest()}")


def _record(target: Path) -> Path:
    """The file that holds an output's kind and checksum."""
    from platformdirs import user_state_path

    return user_state_path("qladder") / "outputs" / hashlib.sha256(os.fsencode(target)).hexdigest()
