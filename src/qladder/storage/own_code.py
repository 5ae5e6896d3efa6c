"""A user's rule or network is left out of a file, and handed back as `algorithm=`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from qladder.runtime.errors import Error
from qladder.storage.records import tag_of

CODE_FIELDS = {"rule": "update", "dqn": "network", "architecture": "network"}


def missing_code(_: object, __: object, *___: object) -> NoReturn:
    raise Error(
        "This was trained with a rule or network of your own, and a file holds no code. Pass the "
        "same algorithm to load or resume, as algorithm=."
    )


def with_code(saved: Any, given: Any) -> Any:
    """The algorithm to go on with: the one given, if its settings are those saved."""
    code = CODE_FIELDS.get(tag_of(saved) or "", "")
    if given is None:
        return missing_code(None, None) if getattr(saved, code, None) is missing_code else saved
    if type(given) is not type(saved):
        raise Error(f"This was trained with {saved.title}, not {given!r}. Pass the same algorithm.")
    for name, value in vars(saved).items():
        other = getattr(given, name)
        if name == code:
            value, other = value is not None, other is not None
        if name not in ("policy", "behaviour") and not _same(value, other):
            raise Error(
                f"algorithm= has {name}={other!r}, and training had {value!r}. Pass the same "
                "settings: it only brings back your code."
            )
    return replace(saved, **{code: getattr(given, code)}) if code else saved


def _same(one: Any, other: Any) -> bool:
    return bool(np.array_equal(one, other, equal_nan=isinstance(one, np.ndarray)))
