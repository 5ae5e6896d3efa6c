"""`load`. A file holds no code, so a user's rule or network comes back as `algorithm=`."""

from dataclasses import replace
from typing import Any

import numpy as np

from qladder.learning.algorithm import Algorithm
from qladder.learning.catalogue import algorithm_named
from qladder.model.policy import BasePolicy
from qladder.results.learned import Network
from qladder.results.run import Run
from qladder.runtime.errors import Error
from qladder.runtime.files import PathLike
from qladder.storage.saving import read
from qladder.storage.schema import BY_TAG, KEYS, MISSING_CODE, missing_code


def load(path: PathLike, *, algorithm: Algorithm | None = None) -> Any:
    """Read what `save` wrote. It runs no code that the file holds or names.

    Args:
        algorithm: The one that was trained with, if it has a network or a rule of your own.
    """
    thing = read(path, _register)
    code = algorithm.code if isinstance(algorithm, Algorithm) else None
    if isinstance(thing, BasePolicy):
        return thing.with_code(code)
    if isinstance(thing, Run) and algorithm is not None:
        thing = replace(thing, algorithm=with_code(thing.algorithm, algorithm))
    if isinstance(thing, Run) and isinstance(thing.learned, Network):
        network = thing.learned.network.with_code(code)
        thing = replace(thing, learned=replace(thing.learned, network=network))
    return thing


def _register(tag: str) -> None:
    """Import the class of a tag. Only a file that needs Numba or JAX waits for it."""
    if tag in KEYS:
        import qladder.learning.deep.policy  # noqa: F401
    elif not algorithm_named(tag) and tag not in BY_TAG:
        raise ValueError(f"it holds an unknown record, {tag!r}")


def with_code(saved: Algorithm, given: Algorithm | None) -> Algorithm:
    """The algorithm to go on with: the one given, if its settings are those saved."""
    if given is None and saved.code is missing_code:
        raise Error(MISSING_CODE)
    if given is None:
        return saved
    if type(given) is not type(saved):
        raise Error(f"This was trained with {saved.title}, not {given!r}. Pass the same algorithm.")
    for name, value in vars(saved).items():
        other = getattr(given, name)
        if name == saved.code_field:
            value, other = value is not None, other is not None
        if name in ("policy", "behaviour"):
            continue
        if not np.array_equal(value, other, equal_nan=isinstance(value, np.ndarray)):
            raise Error(
                f"algorithm= has {name}={other!r}, and training had {value!r}. Pass the same "
                "settings: it only brings back your code."
            )
    return saved.with_code(given.code)
