"""Writing a file so that a failure leaves any earlier one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from qladder.runtime.errors import Error

PathLike = str | os.PathLike[str]


def destination(path: PathLike) -> Path:
    """Where a file would be written, through any link. Call it to refuse a bad place early."""
    target = Path(path).expanduser()
    try:
        if not target.parent.is_dir():
            raise Error(
                f"Cannot write {target}: there is no folder {target.parent}. Make it first."
            )
        if target.exists() and not target.is_file():
            raise Error(f"Cannot write {target}: it is a folder or a device. Name a file.")
        if not os.access(target.resolve().parent, os.W_OK):
            raise PermissionError(0, "its folder is read-only")
    except OSError as error:
        raise _unwritable(path, error) from None
    return target.resolve()


def _unwritable(path: PathLike, error: OSError) -> Error:
    return Error(f"Cannot write {path}: {error.strerror or error}. Choose another place.")


def page_destination(path: PathLike) -> Path:
    """`destination` for an HTML page. The suffix keeps a slip from overwriting a model."""
    named = isinstance(path, str | os.PathLike) and Path(path).suffix.lower() in (".html", ".htm")
    if not named:
        raise Error(f"A report is an HTML page. Give a name that ends in .html, not {path!s:.80}.")
    return destination(path)


@contextmanager
def atomic(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once all of it is on the disk."""
    target = destination(path)
    draft = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with draft.open("xb") as file:
            if target.exists():  # a private file stays private
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise _unwritable(path, error) from None
    finally:
        if draft.exists():
            draft.unlink()
