"""Models explored from a function that lists what can happen."""

from __future__ import annotations

import sys
from array import array
from collections.abc import Callable, Hashable, Iterable, Mapping, Set
from dataclasses import fields, is_dataclass
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from qladder.model.arrays import row_of, row_of_each
from qladder.model.build import Draft, build
from qladder.model.mdp import MDP, Spaces
from qladder.model.names import Names
from qladder.runtime.errors import Error, check_count, suggest

State = TypeVar("State", bound=Hashable)
Action = TypeVar("Action", bound=Hashable)
Name = TypeVar("Name", bound=Hashable)
# Probability, next state and reward; and perhaps whether the episode ends.
Outcome = tuple[float, State, float] | tuple[float, State, float, bool]
Outcomes = Callable[[State, Action], Iterable[Outcome[State]]]

MAX_STATES = 2_000_000
# Outcomes allowed for each state allowed, so that wide steps reach a limit before memory does.
OUTCOMES_PER_STATE = 50
# And bytes, for states that keep growing, such as a history. One state may take a MiB.
BYTES_PER_STATE, LARGEST_STATE = 500, 2**20
# Only one state in so many has its size measured, after the first few.
MEASURE_EVERY = 61


class _Numbering(dict[Name, int]):
    """Numbers each name as it is first looked up, which is one dictionary access if it is known."""

    def __init__(self, limit: int, kind: str = "states") -> None:
        self.names: list[Name] = []
        self.limit, self.kind = limit, kind
        # A low limit is there to count states. It should not refuse large or wide ones.
        self.room = max(limit, MAX_STATES)
        self._shared: dict[int, object] = {}
        self._bytes = 0

    def __missing__(self, name: Name) -> int:
        self[name] = number = len(self.names)
        self.names.append(name)
        if number >= self.limit:
            raise _too_large(f"{self.limit:,} {self.kind}", name)
        if number < MEASURE_EVERY or not number % MEASURE_EVERY:
            self._check_memory(name, 1 if number < MEASURE_EVERY else MEASURE_EVERY)
        return number

    def _check_memory(self, name: Name, stands_for: int) -> None:
        parts = _parts(name, self._shared)
        if not self._shared:  # what later states have in common with the first costs nothing
            self._shared = parts
            return
        size = sum(map(sys.getsizeof, parts.values()))
        self._bytes += stands_for * size
        too_large = size > LARGEST_STATE * self.room / MAX_STATES
        if too_large or self._bytes > BYTES_PER_STATE * self.room:
            raise Error(
                f"Exploring has found {len(self.names):,} {self.kind} that take about "
                f"{self._bytes / 1e6:,.0f} MB, and the last takes {size:,} bytes. If they keep "
                "growing, as a history does, cap what grows. If not, raise max_states."
            )


def _parts(state: object, known: Mapping[int, object]) -> dict[int, object]:
    """The objects that make up a state, by identity, without those that are `known`."""
    found: dict[int, object] = {}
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
    outcomes: Outcomes[State, Action],
    start: object,
    actions: Iterable[Action] | Callable[[State], Iterable[Action]],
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
    states: _Numbering[State] = _Numbering(limit)
    action_names: _Numbering[Action] = _Numbering(states.room, "actions")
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
    offered = _actions_function(actions, states.room)
    draft = _explore(outcomes, offered, is_terminal, states, action_names)
    spaces = Spaces(Names("state", states.names), Names("action", action_names.names))
    for name in declared:
        if name not in states:
            raise Error(
                f"The terminal state {name!r} is never reached.{suggest(name, states)} Give "
                "several in a list, or pass a function that says whether a state is terminal."
            )
    return build(draft, spaces, start=start, discount=discount, minimize=minimize)


def _declared(terminal: object) -> list[object]:
    if terminal is None or callable(terminal):
        return []
    is_one = isinstance(terminal, str | tuple | frozenset)
    return list(terminal) if isinstance(terminal, Iterable) and not is_one else [terminal]


def _actions_function(
    actions: Iterable[Action] | Callable[[State], Iterable[Action]], most: int
) -> Callable[[State], Iterable[Action]]:
    if not callable(actions):
        fixed = list(islice(_checked(actions, "actions"), most + 1))
        if len(fixed) > most:
            raise _too_large(f"{most:,} actions", fixed[-1])
        return lambda _: fixed

    def offered(state: State) -> Iterable[Action]:
        found = actions(state)
        plain = type(found) in (list, tuple, range)
        return found if plain else _checked(found, f"actions({state!r})")

    return offered


def _checked(actions: Iterable[Action], name: str) -> Iterable[Action]:
    if isinstance(actions, str) or not isinstance(actions, Iterable):
        raise Error(f"{name} is {actions!r}. Give a list of actions, which is empty at an end.")
    return actions


def _explore(
    outcomes: Outcomes[State, Action],
    offered: Callable[[State], Iterable[Action]],
    is_terminal: Callable[[State], bool],
    states: _Numbering[State],
    action_names: _Numbering[Action],
) -> Draft:
    """A breadth-first search. It appends to lists, which is quickest, and packs them often."""
    next_state, probability, reward = array("I"), array("d"), array("d")
    pair_action, first_outcome, ended = array("I"), array("q", [0]), array("q")
    first_pair = [0]
    targets: list[int] = []
    probabilities: list[float] = []
    rewards: list[float] = []
    packed = skipped = 0
    widest = states.room
    # States that only an ending outcome has led to. They are not explored unless another does.
    final: _Numbering[State] = _Numbering(states.limit)
    finals = array("I")

    def pack() -> int:
        try:
            probability.fromlist(probabilities)
            reward.fromlist(rewards)
        except (TypeError, OverflowError):
            bad = list(map(_are_real, probabilities, rewards)).index(False)
            pair = row_of(np.array(first_outcome), packed + bad)
            state = states.names[row_of(np.array(first_pair), pair)]
            found = probabilities[bad], ..., rewards[bad]
            raise _malformed(state, action_names.names[pair_action[pair]], found) from None
        next_state.fromlist(targets)
        del targets[:], probabilities[:], rewards[:]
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
                        p, target, r, ends = outcome
                        if ends and p:
                            ended.append(packed + len(probabilities))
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
                probabilities.append(p)
                rewards.append(r)
            try:
                pair_action.append(action_names[action])
            except TypeError:
                raise Error(f"The action {action!r} must be hashable. Use a tuple.") from None
            first_outcome.append(packed + len(probabilities))
            if len(probabilities) + skipped > 4096:
                if len(probabilities) + skipped >= widest:
                    raise Error(
                        f"State {_clipped(state)}, action {action!r}: outcomes gave about "
                        f"{widest:,} or more. If they never end, cut off the tail. If not, raise "
                        "max_states."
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


def _are_real(*numbers: float) -> bool:
    try:
        array("d", numbers)
    except (TypeError, OverflowError):
        return False
    return True


def _malformed(state: object, action: object, outcome: object) -> Error:
    return Error(
        f"State {state!r}, action {action!r}: outcomes gave {outcome!r}. Yield tuples of "
        "(probability, next_state, reward) or (probability, next_state, reward, terminated), "
        "with a hashable next state."
    )


def _too_large(limit: str, last: object) -> Error:
    return Error(
        f"Exploring has passed {limit}, and has got as far as {_clipped(last)}. If they go on for "
        "ever, cap what grows. If not, raise max_states."
    )


def _clipped(name: object) -> str:
    try:
        return repr(name)[:200]
    except (ValueError, RecursionError):  # too many digits, or nested too deep
        return f"a huge {type(name).__name__}"
