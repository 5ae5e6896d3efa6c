"""The names of a model's states or actions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from qladder.runtime.errors import Error, listing, suggest
from qladder.runtime.forks import check_usable

if TYPE_CHECKING:
    import polars as pl


class Names(Sequence[Any]):
    """An immutable sequence of distinct names, with a constant-time `index`."""

    def __init__(self, kind: str, names: Iterable[Hashable]) -> None:
        self.kind = kind
        if isinstance(names, Names):
            names = names._names
        elif isinstance(names, np.ndarray):
            names = names.tolist()
        self._names: range | tuple[Any, ...] = names if isinstance(names, range) else tuple(names)

    @classmethod
    def checked(cls, kind: str, names: Iterable[Hashable] | None, count: int) -> Names:
        """A user's `count` names, or 0, 1, ... if there are none."""
        if names is None:
            return cls(kind, range(count))
        given = cls(kind, names)
        if len(given) != count:
            raise Error(f"There are {count} {kind}s but {len(given)} names. Give one name each.")
        try:
            repeated = [name for name, times in Counter(given).items() if times > 1]
        except TypeError:
            raise Error(f"The {kind} names must be hashable: use tuples, not lists.") from None
        if repeated:
            raise Error(f"The {kind} name {repeated[0]!r} is given twice. Make the names distinct.")
        return given

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {name: position for position, name in enumerate(self._names)}

    def find(self, name: object) -> int | None:
        """The position of a name, or None."""
        names = self._names
        if isinstance(names, range):
            whole = isinstance(name, Real) and name % 1 == 0
            number = int(name) if whole else None  # type: ignore[call-overload]
            return names.index(number) if number is not None and number in names else None
        try:
            return self._positions.get(name)
        except TypeError:
            return None

    def index(self, value: object, start: int = 0, stop: int | None = None) -> int:
        """The position of a name. An unknown one is refused, and the nearest is suggested."""
        position = self.find(value)
        if position is None:
            hint = suggest(value, self) or f" The {self.kind}s are {listing(self)}."
            raise Error(f"There is no {self.kind} {value!r}.{hint}")
        return position

    def to_series(self, title: str) -> pl.Series:
        """The names as a column: integers, floats or strings if all are, else their text."""
        import polars as pl

        check_usable("polars")
        names = self._names
        if isinstance(names, range):
            return pl.int_range(names.start, names.stop, names.step, eager=True).alias(title)
        kinds = set(map(type, names)) - {type(None)}
        huge = kinds == {int} and max(abs(name or 0) for name in names) >= 2**63
        if kinds in ({int}, {float}, {str}, {bool}) and not huge:
            return pl.Series(title, names)
        texts = zip(names, self.to_text(), strict=True)
        return pl.Series(title, [None if name is None else text for name, text in texts], pl.String)

    def to_text(self) -> list[str]:
        """The names as distinct strings: 1 and "1" stay apart."""
        texts = [str(name) for name in self]
        return texts if len(set(texts)) == len(texts) else [repr(name) for name in self]

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, position: SupportsIndex | slice) -> Any:
        return self._names[position]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._names)

    def __contains__(self, name: object) -> bool:
        return self.find(name) is not None

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Names):
            other = other._names
        if not isinstance(other, list | tuple | range):
            return NotImplemented
        return other is self._names or self._names == other or tuple(self) == tuple(other)

    def __repr__(self) -> str:
        return f"[{listing(self, 20)}]"
