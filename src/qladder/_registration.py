"""Registers the built-in environments with Gymnasium, whichever of the two is imported first.

Importing Gymnasium here would double the start-up time of every job that does not use it.
"""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from typing import Any

ENVIRONMENTS = {"qladder/Cliff-v0": "cliff", "qladder/Snakes-v0": "snakes"}


def _register(gymnasium: Any) -> None:
    for env_id, name in ENVIRONMENTS.items():
        if env_id not in gymnasium.registry:
            gymnasium.register(
                env_id, "qladder.problems.resolve:environment", kwargs={"name": name}
            )


class _AfterGymnasium:
    """A finder that finds nothing itself, and only adds a step to Gymnasium's own loader."""

    def __init__(self) -> None:
        self._searching = False

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != "gymnasium" or self._searching:
            return None
        self._searching = True
        try:
            spec: Any = find_spec(name)
        finally:
            self._searching = False
        if spec is not None:
            load = spec.loader.exec_module

            def load_and_register(module: Any) -> None:
                load(module)
                if module.__name__ == name:
                    _register(module)

            spec.loader.exec_module = load_and_register
        return spec  # type: ignore[no-any-return]


def register_environments() -> None:
    if "gymnasium" in sys.modules:
        _register(sys.modules["gymnasium"])
    else:
        sys.meta_path.insert(0, _AfterGymnasium())
