"""Pickling a user's objects, for workers and for fresh copies. No pickle reaches the disk."""

from __future__ import annotations

import io
import pickle
import sys
import sysconfig
from collections.abc import Callable
from types import ModuleType
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from qladder.model.mdp import MDP


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A pickler that refuses Gymnasium's `EzPickle`, which keeps only a constructor's arguments."""

    def reducer_override(self, thing: object) -> object:
        # By name, so that pickling a model does not import Gymnasium.
        if any(base.__name__ == "EzPickle" for base in type(thing).__mro__):
            raise pickle.PicklingError(
                f"a {type(thing).__name__} is copied by building a new one, which would lose any "
                "change made to it"
            )
        return super().reducer_override(thing)


def dumps(thing: object) -> bytes:
    """Pickle for a worker. The user's single-file modules go by value, so that it needs no file."""
    already = cloudpickle.list_registry_pickle_by_value()
    modules = sys.modules.copy().items()
    lone = [module for name, module in modules if name not in already and _is_lone(name, module)]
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


def _is_lone(name: str, module: ModuleType) -> bool:
    """Whether a module is a single file of the user's, and not Python's or an installed one."""
    if getattr(module, "__name__", None) != name or getattr(module, "__package__", None) != "":
        return False
    path = getattr(module, "__file__", None) or ""
    installed = "site-packages" in path or "dist-packages" in path
    standard = name in sys.stdlib_module_names or path.startswith(sysconfig.get_path("stdlib"))
    return path.endswith(".py") and not installed and not standard


def _dumps(thing: object, pickler: type[_Pickler] = _Pickler) -> bytes:
    file = io.BytesIO()
    pickler(file).dump(thing)
    return file.getvalue()


def copier(thing: object) -> Callable[[], Any]:
    """A function that makes copies of a thing as it now is, in this process.

    `deepcopy` would leave a closure pointing at the original. Classes are shared, since loading
    one that was pickled whole rewrites the user's own.
    """
    shared: list[object] = []

    class Writer(_Pickler):
        def persistent_id(self, part: object) -> int | None:
            if not isinstance(part, type | MDP):
                return None
            shared.append(part)
            return len(shared) - 1

    class Reader(pickle.Unpickler):
        def persistent_load(self, position: int) -> object:
            return shared[position]

    pickled = _dumps(thing, Writer)
    return lambda: Reader(io.BytesIO(pickled)).load()
