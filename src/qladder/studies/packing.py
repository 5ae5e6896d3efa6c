"""Pickling a user's objects, for workers and for fresh copies. No pickle reaches the disk."""

from __future__ import annotations

import io
import pickle
import sys
import sysconfig
from collections.abc import Callable
from functools import cache
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from qladder.model.mdp import MDP


@cache
def is_users(module: str | None) -> bool:
    """Whether a module is the user's own, and not Python's or an installed library's."""
    if module in (None, "__main__") or module not in sys.modules:
        return True
    top = module.partition(".")[0]
    if top == "qladder" or top in sys.stdlib_module_names:
        return False
    path = getattr(sys.modules[module], "__file__", None) or ""
    installed = "site-packages" in path or "dist-packages" in path
    return path.endswith(".py") and not installed and not path.startswith(_STANDARD)


_STANDARD = sysconfig.get_path("stdlib")


class _Faithful(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, thing: Any) -> Any:
        if not isinstance(thing, type) and "_ezpickle_args" in getattr(thing, "__dict__", ()):
            raise pickle.PicklingError(
                f"a {type(thing).__name__} is copied by building a new one, which would lose any "
                "change made to it"
            )
        return super().reducer_override(thing)


def pack(thing: object) -> bytes:
    """The user's scripts and lone modules go whole, as they now are, so a worker needs no file."""
    already = cloudpickle.list_registry_pickle_by_value()
    lone = [
        module
        for name, module in sys.modules.copy().items()
        if name not in already
        and getattr(module, "__name__", None) == name
        and getattr(module, "__package__", None) == ""
        and is_users(name)
    ]
    for module in lone:
        cloudpickle.register_pickle_by_value(module)
    try:
        return _dumps(thing)
    except Exception:  # one holds a lock, say: workers can still import it for themselves
        pass
    finally:
        for module in lone:
            cloudpickle.unregister_pickle_by_value(module)
    return _dumps(thing)


def _dumps(thing: object) -> bytes:
    file = io.BytesIO()
    _Faithful(file).dump(thing)
    return file.getvalue()


def copier(thing: object) -> Callable[[], Any]:
    """A function that makes copies of a thing as it now is, in this process.

    `deepcopy` would leave a closure pointing at the original. Classes are shared, since loading
    one that was pickled whole rewrites the user's own.
    """
    shared: list[object] = []

    class Writer(_Faithful):
        def persistent_id(self, part: object) -> int | None:
            if not isinstance(part, type | MDP):
                return None
            shared.append(part)
            return len(shared) - 1

    class Reader(pickle.Unpickler):
        def persistent_load(self, position: int) -> object:
            return shared[position]

    file = io.BytesIO()
    Writer(file).dump(thing)
    packed = file.getvalue()
    return lambda: Reader(io.BytesIO(packed)).load()
