"""The exceptions, and the checks on settings that raise them."""

import math
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice
from numbers import Integral, Real


class Error(ValueError):
    """A refusal. The message says what is wrong, where, and what to do."""


class ConvergenceError(Error):
    """A solver could not prove the accuracy that was asked for."""


class DivergenceError(Error):
    """Learning made a value or a weight infinite, or NaN."""


def suggest(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the known name nearest to a mistyped one, or nothing."""
    # The cap keeps a refusal quick on a huge model.
    by_text = {str(item).casefold(): item for item in islice(known, 50_000)}
    close = get_close_matches(str(name).casefold(), by_text, n=1)
    return f" Did you mean {by_text[close[0]]!r}?" if close else ""


def listing(names: Iterable[object], most: int = 6) -> str:
    """The first few names, for a message."""
    shown = [repr(name) for name in islice(names, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def check_number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """The value as a finite float from `low` to `high`."""
    if isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high:
        return float(value)
    if math.isfinite(high):
        raise Error(f"{name} must be a number from {low:g} to {high:g}, not {value!r}.")
    least = f" of at least {low:g}" if math.isfinite(low) else ""
    raise Error(f"{name} must be a finite number{least}, not {value!r}.")


def check_flag(name: str, value: object) -> bool:
    if value not in (True, False):
        raise Error(f"{name} is {value!r}. Give true or false.")
    return bool(value)


def check_count(name: str, value: object, low: int = 1) -> int:
    """The value as a whole number of at least `low`. A float such as 1e6 counts."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if whole and isinstance(value, Real) and not isinstance(value, bool):
        count = int(math.floor(value))  # noqa: RUF046
        if low <= count < 2**63:
            return count
    raise Error(f"{name} must be a whole number from {low} to 2**63 - 1, not {value!r}.")
