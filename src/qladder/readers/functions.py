"""Models explored from a function that lists what can happen."""

from __future__ import annotations

import sys
from array import array
from collections.abc import Callable, Hashable, Iterable, Mapping, Set
from dataclasses import fields, is_dataclass
from itertools import islice
from typing import Any

import numpy as np

from qladder.model.arrays import row_of_each
from qladder.model.build import Draft, build
from qladder.model.mdp import MDP, Spaces
from qladder.model.names import Names
from qladder.runtime.errors import Error, check_count, suggest

Outcomes = Callable[[Any, Any], Iterable[tuple[Any, ...]]]

MAX_STATES = 2_000_000
# Outcomes allowed for each state allowed, so that wide steps reach a limit before memory does.
OUTCOMES_PER_STATE = 50
# And bytes, for states that keep growing, such as a history. One state may take a MiB.
BYTES_PER_STATE, LARGEST_STATE = 500, 2**20
# Only one state in so many is weighed, after the first few.
WEIGHED = 61


class _Numbering(dict[Any, int]):
    """Numbers each name as it is first looked up, which is one dictionary access if it is known."""

    def __init__(self, limit: int, kind: str = "states") -> None:
        self.names: list[Any] = []
        self.limit, self.kind = limit, kind
        # A low limit is there to count states. It should not refuse large or wide ones.
        self.room = max(limit, MAX_STATES)
        self._shared: dict[int, Any] = {}
        self._bytes = 0

    def __missing__(self, name: Any) -> int:
        self[name] = number = len(self.names)
        self.names.append(name)
        if number >= self.limit:
            raise _too_large(f"{self.limit:,} {self.kind}", name)
        if number < WEIGHED or not number % WEIGHED:
            self._weigh(name, 1 if number < WEIGHED else WEIGHED)
        return number

    def _weigh(self, name: Any, stands_for: int) -> None:
        parts = _parts(name, self._shared)
        if not self._shared:  # what later states have in common with the first costs nothing
            self._shared = parts
            return
        size = sum(map(sys.getsizeof, parts.values()))
        self._bytes += stands_for * size
        if (
            size > LARGEST_STATE * self.room / MAX_STATES
            or self._bytes > BYTES_PER_STATE * self.room
        ):
            raise Error(
                f"Exploring has found {len(self.names):,} {self.kind} that take about "
                f"{self._bytes / 1e6:,.0f} MB, and the last takes {size:,} bytes. If they keep "
                "growing, as a history does, cap what grows. If not, raise max_states."
            )


def _parts(state: Any, known: Mapping[int, Any]) -> dict[int, Any]:
    """The objects that make up a state, by identity, without those that are `known`."""
    found: dict[int, Any] = {}
    pending = [state]
    while pending:
        part = pending.pop()
        if id(part) not in found and id(part) not in known:
            found[id(part)] = part
            if isinstance(part, tuple | frozenset):
                pending.extend(part)
            elif is_dataclass(part):
                pending.extend(getattr(part, field.name, None) for field in fields(part))
    return found


def from_function(
    outcomes: Outcomes,
    start: object,
    actions: Iterable[Hashable] | Callable[[Any], Iterable[Hashable]],
    *,
    terminal: object = None,
    discount: float | None = None,
    minimize: bool = False,
    max_states: int = MAX_STATES,
) -> MDP:
    """A model of every state that can be reached from the start, in the order found.

    Args:
        outcomes: Given a state and an action, yields `(probability, next_state, reward)`, with
            `terminated` as an optional fourth item. States are any hashable values.
        start: A state, a set of states, or `{state: probability}`.
        actions: A list, or a function of the state. A state with no action is terminal.
        terminal: A state, a list or set of states, or a function that says if a state is one.
        max_states: Exploring stops with an error past this many states, or 50 times as many
            outcomes. Raising it also makes more room for large states.

    The other arguments are those of `from_arrays`.
    """
    limit = check_count("max_states", max_states)
    states = _Numbering(limit)
    action_names = _Numbering(states.room, "actions")
    several = isinstance(start, Mapping | Set) and not isinstance(start, frozenset)
    roots: Any = start if several else [start]
    try:
        for root in sorted(roots, key=repr) if isinstance(roots, Set) else roots:
            states[root]
    except TypeError:
        raise Error(
            f"start is {start!r}. Give a hashable state, such as a tuple; for several, a set."
        ) from None

    declared = _declared(terminal)
    is_terminal = terminal if callable(terminal) else set(declared).__contains__
    draft = _explore(outcomes, _offering(actions, states.room), is_terminal, states, action_names)
    spaces = Spaces(Names("state", states.names), Names("action", action_names.names))
    for name in declared:
        if name not in states:
            raise Error(
                f"The terminal state {name!r} is never reached.{suggest(name, states)} Give "
                "several in a list, or pass a function that says whether a state is terminal."
            )
    return build(draft, spaces, start=start, discount=discount, minimize=minimize)


def _declared(terminal: Any) -> list[Any]:
    if terminal is None or callable(terminal):
        return []
    is_one = isinstance(terminal, str | tuple | frozenset) or not isinstance(terminal, Iterable)
    return [terminal] if is_one else list(terminal)


def _offering(actions: Any, most: int) -> Callable[[Any], Iterable[Any]]:
    if not callable(actions):
        fixed = list(islice(_listed(actions, "actions"), most + 1))
        if len(fixed) > most:
            raise _too_large(f"{most:,} actions", fixed[-1])
        return lambda _: fixed

    def offered(state: Any) -> Iterable[Any]:
        found = actions(state)
        return (
            found if type(found) in (list, tuple, range) else _listed(found, f"actions({state!r})")
        )

    return offered


def _listed(actions: Any, name: str) -> Iterable[Any]:
    if isinstance(actions, str) or not isinstance(actions, Iterable):
        raise Error(f"{name} is {actions!r}. Give a list of actions, which is empty at an end.")
    return actions


def _explore(
    outcomes: Outcomes,
    offered: Callable[[Any], Iterable[Any]],
    is_terminal: Callable[[Any], bool],
    states: _Numbering,
    action_names: _Numbering,
) -> Draft:
    """The hot loop. It works on lists, the quickest to grow, and packs them as it goes."""
    next_state, probability, reward = array("I"), array("d"), array("d")
    pair_action, first_outcome, ended = array("I"), array("q", [0]), array("q")
    first_pair = [0]
    targets: list[int] = []
    odds: list[float] = []
    paid: list[float] = []
    packed = skipped = 0
    widest = states.room
    # States that only an ending outcome has led to. They are not explored unless another does.
    final = _Numbering(states.limit)
    finals = array("I")

    def pack() -> int:
        try:
            probability.fromlist(odds)
            reward.fromlist(paid)
        except (TypeError, OverflowError):
            bad = next(i for i, pair in enumerate(zip(odds, paid, strict=True)) if _unreal(pair))
            pair = int(np.searchsorted(first_outcome, packed + bad, side="right")) - 1
            state = states.names[int(np.searchsorted(first_pair, pair, side="right")) - 1]
            found = odds[bad], ..., paid[bad]
            raise _malformed(state, action_names.names[pair_action[pair]], found) from None
        next_state.fromlist(targets)
        del targets[:], odds[:], paid[:]
        if len(reward) > OUTCOMES_PER_STATE * states.limit:
            raise _too_large(f"{OUTCOMES_PER_STATE * states.limit:,} outcomes", states.names[-1])
        return len(reward)

    for state in states.names:
        for action in () if is_terminal(state) else offered(state):
            found = outcomes(state, action)
            try:
                found = islice(found, widest)
            except TypeError:
                raise _malformed(state, action, found) from None
            for outcome in found:
                try:
                    if len(outcome) == 3:
                        p, target, r = outcome
                    else:
                        p, target, r, terminated = outcome
                        if terminated and p:
                            ended.append(packed + len(odds))
                            finals.append(final[target])
                            target = states.names[0]
                    if not p:
                        skipped += 1
                        continue
                    targets.append(states[target])
                except (TypeError, ValueError) as error:
                    if isinstance(error, Error):
                        raise
                    raise _malformed(state, action, outcome) from None
                odds.append(p)
                paid.append(r)
            try:
                pair_action.append(action_names[action])
            except TypeError:
                raise Error(f"The action {action!r} must be hashable. Use a tuple.") from None
            first_outcome.append(packed + len(odds))
            if len(odds) + skipped > 4096:
                if len(odds) + skipped >= widest:
                    raise Error(
                        f"State {_brief(state)}, action {action!r}: outcomes gave about {widest:,} "
                        "or more. If they never end, cut off the tail. If not, raise max_states."
                    )
                packed, skipped = pack(), 0
        first_pair.append(len(pair_action))
    pack()

    successors, terminated = np.asarray(next_state), np.zeros(len(next_state), bool)
    terminated[np.asarray(ended)] = True
    reached = np.array([states[name] for name in final.names], np.uint32)
    successors[terminated] = reached[np.asarray(finals)]
    return Draft(
        row_of_each(np.array(first_pair)),
        np.asarray(pair_action),
        np.asarray(first_outcome),
        successors,
        np.asarray(probability),
        np.asarray(reward),
        per_outcome=True,
        terminated=terminated,
    )


def _unreal(numbers: Iterable[Any]) -> bool:
    try:
        array("d", numbers)
    except (TypeError, OverflowError):
        return True
    return False


def _malformed(state: object, action: object, outcome: object) -> Error:
    return Error(
        f"State {state!r}, action {action!r}: outcomes gave {outcome!r}. Yield tuples of "
        "(probability, next_state, reward) or (probability, next_state, reward, terminated), "
        "with a hashable next state."
    )


def _too_large(limit: str, last: object) -> Error:
    return Error(
        f"Exploring has passed {limit}, and has got as far as {_brief(last)}. If they go on for "
        "ever, cap what grows. If not, raise max_states."
    )


def _brief(name: object) -> str:
    try:
        return repr(name)[:200]
    except (ValueError, RecursionError):  # too many digits, or nested too deep
        return f"a huge {type(name).__name__}"
