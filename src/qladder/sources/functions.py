"""Models explored from a function that lists what can happen."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Hashable, Iterable, Mapping, Set
from typing import Any

import numpy as np

from qladder.core.arrays import row_of_each
from qladder.core.build import Draft, build
from qladder.core.errors import Error, check_count, suggest
from qladder.core.model import MDP, Spaces
from qladder.core.names import Names

Outcomes = Callable[[Any, Any], Iterable[tuple[Any, ...]]]

MAX_STATES = 2_000_000
# Outcomes allowed for each state allowed, so that wide steps reach a limit before memory does.
OUTCOMES_PER_STATE = 50


class _Numbering(dict[Any, int]):
    """Numbers each name as it is first looked up, which is one dictionary access if it is known."""

    def __init__(self, limit: float = np.inf) -> None:
        self.names: list[Any] = []
        self.limit = limit

    def __missing__(self, name: Any) -> int:
        self[name] = number = len(self.names)
        self.names.append(name)
        if number >= self.limit:
            raise _too_large(f"{self.limit:,} states", name)
        return number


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
            outcomes.

    The other arguments are those of `from_arrays`.
    """
    limit = check_count("max_states", max_states)
    states, action_names = _Numbering(limit), _Numbering()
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
    draft = _explore(outcomes, _offering(actions), is_terminal, states, action_names)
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


def _offering(actions: Any) -> Callable[[Any], Iterable[Any]]:
    if not callable(actions):
        fixed = list(_listed(actions, "actions"))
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
    pair_action: list[int] = []
    first_pair, first_outcome = [0], [0]
    ended: list[int] = []
    targets: list[int] = []
    odds: list[float] = []
    paid: list[float] = []
    packed = 0
    # States that only an ending outcome has led to. They are not explored unless another does.
    final = _Numbering()
    finals: list[int] = []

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
            if found is None:
                raise _malformed(state, action, None)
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
        first_pair.append(len(pair_action))
        if len(odds) > 4096:
            packed = pack()
    pack()

    successors, terminated = np.array(next_state, np.uint32), np.zeros(len(next_state), bool)
    terminated[ended] = True
    successors[ended] = np.array([states[name] for name in final.names], np.uint32)[finals]
    return Draft(
        row_of_each(np.array(first_pair)),
        np.array(pair_action, np.uint32),
        np.array(first_outcome),
        successors,
        np.array(probability),
        np.array(reward),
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
        f"Exploring has passed {limit}, and the last state found is {repr(last)[:200]}. If the "
        "states go on for ever, cap what grows. If not, raise max_states."
    )
