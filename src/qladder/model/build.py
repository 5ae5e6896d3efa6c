"""Validating a reader's raw arrays, and making a model of them. Every reader ends here."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qladder.model.arrays import (
    EPS,
    Bools,
    Floats,
    Ints,
    as_floats,
    as_numpy,
    by_label,
    expectation,
    offsets,
    reduce_rows,
    row_lengths,
    row_of,
    row_of_each,
    take_rows,
)
from qladder.model.leftovers import drop_leftovers
from qladder.model.mdp import MDP, Spaces
from qladder.model.names import Names
from qladder.runtime.display import counted
from qladder.runtime.errors import Error, check_number

SUM_TOLERANCE, SINGLE_SUM_TOLERANCE = 1e-8, 1e-5
MAX_OUTCOMES = 2**32 - 2
# Leaves room to add up rewards, and to square the sums, without overflow.
MAX_REWARD = 1e120
UNIFORM_START = "No start was given, so it is uniform over the states that are not terminal."


@dataclass(frozen=True)
class Draft:
    """A model's state-action pairs and their outcomes, unchecked and with the pairs in any order.

    The fields are as in `MDP`. `build` takes the arrays over, and may change them in place.

    Attributes:
        reward: One for each outcome if `per_outcome`, or else one for each pair.
        origin: For a model from a table, the row that each outcome came from.
        where: Describes such a row's place in its file, for a message.
    """

    pair_state: Ints
    pair_action: Ints
    first_outcome: Ints
    next_state: Ints
    probability: Floats
    reward: Floats
    per_outcome: bool
    terminated: Bools | None = None
    origin: Ints | None = None
    where: Callable[[int], str] | None = None

    @classmethod
    def from_rows(
        cls,
        state: Ints,
        action: Ints,
        next_state: Ints,
        probability: Floats,
        reward: Floats,
        terminated: Bools | None = None,
        where: Callable[[int], str] | None = None,
    ) -> Draft:
        """Group arrays that have an entry for each outcome, in any order, by state and action."""
        key = _pair_key(state, action)
        order = np.argsort(key, kind="stable")
        starts = np.flatnonzero(np.diff(key[order], prepend=-1))
        heads, first = order[starts], np.append(starts, len(key))
        rows = cls(state[heads], action[heads], first, next_state, probability, reward, True)
        rows = replace(rows, terminated=terminated, origin=np.arange(len(key)), where=where)
        return rows.with_outcomes(first, order)

    def with_outcomes(self, first: Ints, kept: Ints | Bools) -> Draft:
        """Keep some outcomes. `first` gives the pairs' offsets among those."""
        return replace(
            self,
            first_outcome=first,
            next_state=self.next_state[kept],
            probability=self.probability[kept],
            reward=self.reward[kept] if self.per_outcome else self.reward,
            terminated=None if self.terminated is None else self.terminated[kept],
            origin=None if self.origin is None else self.origin[kept],
        )

    def with_pairs(self, pairs: Ints) -> Draft:
        """Keep some pairs, in the order given, with their outcomes."""
        return replace(
            self,
            pair_state=self.pair_state[pairs],
            pair_action=self.pair_action[pairs],
            reward=self.reward if self.per_outcome else self.reward[pairs],
        ).with_outcomes(*take_rows(self.first_outcome, pairs))

    def place(self, spaces: Spaces, pair: int, outcome: int | None = None) -> str:
        """A pair's state, action and any place in a file, to open a message."""
        text = f"State {spaces.states[self.pair_state[pair]]!r}"
        if len(spaces.actions) > 1 or spaces.actions[0] != 0:
            text += f", action {spaces.actions[self.pair_action[pair]]!r}"
        if self.where is not None and self.origin is not None:
            row = self.origin[self.first_outcome[pair] if outcome is None else outcome]
            text += f" ({self.where(int(row))})"
        return text


def tolerance_for(single_precision: bool) -> float:
    """How far from 1 a pair's probabilities may add up."""
    return SINGLE_SUM_TOLERANCE if single_precision else SUM_TOLERANCE


def build(
    draft: Draft,
    spaces: Spaces,
    *,
    start: object = None,
    terminal: object = None,
    discount: float | None = None,
    minimize: bool = False,
    notes: Iterable[str] = (),
    sum_tolerance: float = SUM_TOLERANCE,
    **details: Any,
) -> MDP:
    """Validate a draft and make the model. `details` are further fields of `MDP`."""
    n_states = len(spaces.states)
    if len(draft.probability) > MAX_OUTCOMES:
        raise Error(f"A model holds at most {MAX_OUTCOMES:,} outcomes. Drop the unlikely ones.")
    if discount is not None:
        discount = check_number("discount", discount, 0, 1)

    draft = replace(draft, reward=draft.reward.astype(np.float64, copy=False))
    draft = _sorted_pairs(draft, spaces, state_mask(spaces.states, terminal))
    notes = (*_zero_leftovers(draft, sum_tolerance), *notes)
    draft = _checked_probabilities(draft, spaces, sum_tolerance)
    _check_rewards(draft, spaces, "cost" if minimize else "reward")
    pair_reward, outcome_reward = _split_rewards(draft, minimize)

    pair_counts = np.bincount(draft.pair_state, minlength=n_states)
    is_terminal = pair_counts == 0
    successor = draft.next_state.astype(np.uint32, copy=False)
    ends = is_terminal[successor] if is_terminal.any() else np.zeros(len(successor), bool)
    if draft.terminated is not None:
        ends |= draft.terminated
    final_state = successor[ends]
    successor[ends] = n_states

    return MDP(
        spaces=spaces,
        first_pair=offsets(pair_counts),
        pair_action=draft.pair_action.astype(np.uint32, copy=False),
        pair_reward=pair_reward,
        first_outcome=draft.first_outcome.astype(np.uint32, copy=False),
        probability=draft.probability,
        successor=successor,
        ascending=_ascending(successor, draft.first_outcome),
        final_state=final_state,
        outcome_reward=outcome_reward,
        start=distribution(spaces.states, start) if start is not None else _uniform(~is_terminal),
        discount=discount,
        minimize=bool(minimize),
        notes=(*notes, *([UNIFORM_START] if start is None else [])),
        **details,
    )


def state_mask(states: Names, chosen: object) -> Bools:
    """Which states are meant by None, a name, a collection of names or a Boolean mask."""
    mask = np.zeros(len(states), bool)
    if chosen is None:
        return mask
    chosen = as_numpy(chosen)
    if not isinstance(chosen, Iterable) or isinstance(chosen, str) or chosen in states:
        mask[states.index(chosen)] = True
        return mask
    names = chosen if isinstance(chosen, np.ndarray) else list(chosen)
    if len(names) and isinstance(names[0], bool | np.bool_) and not isinstance(states[0], bool):
        if isinstance(labelled := by_label(chosen), Mapping):
            names = [name for name, flag in labelled.items() if flag]
        elif len(names) == len(states):
            return np.array(names, bool)
        else:
            raise Error(f"There are {len(names)} flags for {len(states)} states. Give one each.")
    elif len(names) == len(states) > 2 and all(np.ndim(n) == 0 and n in (0, 1) for n in names):
        return np.array(names, bool)  # As names, they would repeat.
    mask[[states.index(name) for name in names]] = True
    return mask


def distribution(states: Names, start: object) -> Floats:
    """Start probabilities from a name, a set of names, `{name: probability}` or an array."""
    weights, start = np.zeros(len(states)), as_numpy(by_label(start))
    if isinstance(start, Mapping):
        weights[[states.index(name) for name in start]] = as_floats("start", list(start.values()))
    elif start in states or not isinstance(start, list | tuple | np.ndarray | Set):
        weights[states.index(start)] = 1.0
    elif isinstance(start, Set) and start:
        return _uniform(state_mask(states, start))
    elif as_floats("start", start).shape == weights.shape:
        weights += as_floats("start", start)
    else:
        raise Error(
            f"start is neither a state nor {len(states)} probabilities, one for each state. "
            "Give a state, a set of states, or a mapping from states to probabilities."
        )
    weights[(weights < 0) & (weights >= -EPS * (1 + len(weights)))] = 0.0  # one minus the rest
    if not weights.min() >= 0:
        bad = int(np.argmin(weights >= 0))
        raise Error(f"start gives state {states[bad]!r} probability {weights[bad]}. Use 0 to 1.")
    if not abs(weights.sum() - 1) <= 1e-6:
        raise Error(f"The start probabilities add up to {weights.sum():.10g}. Make that 1.")
    return weights / float(weights.sum())


def _uniform(chosen: Bools) -> Floats:
    return chosen / float(np.count_nonzero(chosen))


def _ascending(successor: Ints, first: Ints) -> bool:
    rising = successor[1:] > successor[:-1]
    rising[first[1:-1] - 1] = True
    return bool(rising.all())


def _pair_key(state: Ints, action: Ints) -> Ints:
    key = state.astype(np.int64)
    key *= int(action.max(initial=0)) + 1
    key += action
    return key


def _sorted_pairs(draft: Draft, spaces: Spaces, terminal: Bools) -> Draft:
    """The draft sorted by state and action, without the pairs of terminal states."""
    if terminal.any():
        draft = draft.with_pairs(np.flatnonzero(~terminal[draft.pair_state]))
    if not len(draft.pair_state):
        raise Error("No state has an action, so there is nothing to decide. Give one an action.")
    key = _pair_key(draft.pair_state, draft.pair_action)
    if (key[1:] > key[:-1]).all():
        return draft
    order = np.argsort(key, kind="stable")
    repeats = np.flatnonzero(np.diff(key[order]) == 0)
    if len(repeats):
        place = draft.place(spaces, order[repeats[0]])
        raise Error(f"{place} is given twice. Give each state-action pair once.")
    return draft.with_pairs(order)


def _zero_leftovers(draft: Draft, tolerance: float) -> list[str]:
    eps = float(np.finfo(np.float32).eps) if tolerance == SINGLE_SUM_TOLERANCE else EPS
    if draft.probability.min(initial=1) > np.sqrt(eps):
        return []
    count = drop_leftovers(draft.probability, draft.first_outcome, eps)
    note = f"What rounding left of one minus the rest was taken as 0, in {counted(count, 'place')}."
    return [note] if count else []


def check_terminal_rewards(draft: Draft, spaces: Spaces, terminal: Bools, by_state: bool) -> None:
    """Refuse a reward for being in a terminal state, since no episode would ever receive it.

    Args:
        by_state: Whether the rewards were given by state alone. If not, a terminal state that has
            transitions to others is an ordinary one, at which the user cuts episodes short.
    """
    if not terminal.any():
        return
    pair = row_of_each(draft.first_outcome)
    reward = draft.reward if draft.per_outcome else draft.reward[pair]
    own = draft.reward
    if draft.per_outcome:
        own = reduce_rows(np.add, np.where(draft.probability != 0, reward, 0), draft.first_outcome)
    leaves = (draft.next_state != draft.pair_state[pair]) & (draft.probability != 0)
    moves = np.bincount(draft.pair_state[pair[leaves]], minlength=len(terminal)) > 0
    suspects = terminal[draft.pair_state] & (by_state | ~moves[draft.pair_state])
    suspects &= (own != 0) & np.isfinite(own)
    # Where arriving pays the same, that is a reward for each step or each arrival, written for all.
    arrives = leaves & ~terminal[draft.pair_state[pair]] & terminal[draft.next_state]
    arrivals = set(zip(draft.next_state[arrives].tolist(), reward[arrives].tolist(), strict=True))
    reached = {state for state, _ in arrivals}
    for suspect in np.flatnonzero(suspects).tolist():
        state = int(draft.pair_state[suspect])
        if state in reached and (state, float(own[suspect])) not in arrivals:
            raise Error(
                f"{draft.place(spaces, suspect)} is terminal, so its own reward or cost of "
                f"{own[suspect]:g} would never be paid. Put that on the outcomes that lead to it, "
                "and 0 here."
            )


def _checked_probabilities(draft: Draft, spaces: Spaces, tolerance: float) -> Draft:
    """Refuse bad probabilities, drop those that are 0, and rescale each pair's to sum to 1."""
    probability, first = draft.probability, draft.first_outcome
    least = probability.min(initial=1)
    if not least >= 0:
        outcome = int(np.argmin(probability >= 0))
        raise Error(
            f"{draft.place(spaces, row_of(first, outcome), outcome)}: the probability of next "
            f"state {spaces.states[draft.next_state[outcome]]!r} is {probability[outcome]}. "
            "Use a number from 0 to 1."
        )
    sums = reduce_rows(np.add, probability, first)
    gap = np.abs(sums - 1)
    if gap.max() > tolerance:
        pair = int(np.argmax(gap > tolerance))
        remedy = (
            "Give it outcomes, leave the action out (in arrays, with a reward of -inf), or "
            "declare the state terminal."
            if sums[pair] == 0
            else "Look for a missing, repeated or mistyped outcome."
        )
        raise Error(
            f"{draft.place(spaces, pair)}: the probabilities add up to {sums[pair]:.10g}, "
            f"not 1. {remedy}"
        )
    lengths = row_lengths(first)
    if (gap > EPS / 2 * lengths).any():
        probability /= np.repeat(sums, lengths)
    if least > 0:
        return draft
    possible = probability > 0
    return draft.with_outcomes(offsets(possible)[first], possible)


def _check_rewards(draft: Draft, spaces: Spaces, word: str) -> None:
    reward = draft.reward
    if reward.min() >= -MAX_REWARD and reward.max() <= MAX_REWARD:
        return
    bad = int(np.argmin(np.abs(reward) <= MAX_REWARD))
    at = (row_of(draft.first_outcome, bad), bad) if draft.per_outcome else (bad,)
    raise Error(
        f"{draft.place(spaces, *at)}: the {word} is {reward[bad]}. Use a finite number of size "
        f"up to {MAX_REWARD:g}, or leave the action out if it is not allowed."
    )


def _split_rewards(draft: Draft, minimize: bool) -> tuple[Floats, Floats | None]:
    """The reward of each pair, and of each outcome where those differ within a pair."""
    reward = 0.0 - draft.reward if minimize else draft.reward
    if not draft.per_outcome:
        return reward, None
    first = draft.first_outcome
    highest = reduce_rows(np.maximum, reward, first)
    varies = highest != reduce_rows(np.minimum, reward, first)
    if not varies.any():
        return highest, None
    return np.where(varies, expectation(draft.probability, reward, first), highest), reward
