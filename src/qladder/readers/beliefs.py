"""A partially observed problem as a model over beliefs.

Beliefs are continuous, so they are kept to a grid: probabilities in steps of 1 / resolution. A
belief that falls between grid points is split among the corners of its cell, in the shares that
keep its mean (Lovejoy's interpolation). Values are convex in the belief, so this errs upward.
"""

from collections.abc import Hashable, Iterable
from dataclasses import fields
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qladder.model.arrays import Floats, Ints, as_floats, row_lengths, row_of_each
from qladder.model.beliefs import BeliefMDP
from qladder.model.build import Draft, build
from qladder.model.mdp import MDP, Spaces
from qladder.model.names import Names
from qladder.readers.arrays import Arrays, from_arrays
from qladder.runtime.errors import Error, check_count

RESOLUTIONS = (1, 2, 3, 4, 6, 10, 20, 40, 100, 200, 400, 1000, 2000, 10_000)
OUTCOMES_PER_BELIEF = 200


class _Pomdp(NamedTuple):
    """Dense arrays, shaped (A, S, S), (A, S, O), (S, A) and (S,)."""

    transitions: Floats
    observations: Floats
    rewards: Floats
    start: Floats


class _BeliefGrid(NamedTuple):
    resolution: int
    coarseness: float
    beliefs: Floats
    draft: Draft


def from_pomdp(
    transitions: Arrays,
    observations: ArrayLike,
    rewards: Arrays,
    *,
    states: Iterable[Hashable] | None = None,
    actions: Iterable[Hashable] | None = None,
    observation_names: Iterable[Hashable] | None = None,
    start: object = None,
    terminal: object = None,
    discount: float | None = None,
    minimize: bool = False,
    resolution: int | None = None,
    max_beliefs: int = 20_000,
) -> BeliefMDP:
    """The model over the beliefs that can follow from the first, on a grid.

    Args:
        transitions: Shaped (S, A, S).
        observations: Shaped (A, S, O): their probabilities, given the action and the state reached.
        rewards: Shaped (S, A).
        start: The first belief, over the hidden states; uniform by default.
        terminal: Hidden states in which the episode is seen to end.
        resolution: The grid's steps from 0 to 1. By default the finest, up to 10,000, that fits.
        max_beliefs: The most states that the model may have.

    The other arguments are those of `from_arrays`.
    """
    known = from_arrays(
        transitions, rewards, 1, states=states, actions=actions, start=start, terminal=terminal
    )
    pomdp = _as_pomdp(known, observations)
    limit = check_count("max_beliefs", max_beliefs)
    grid = None
    for steps in RESOLUTIONS if resolution is None else [check_count("resolution", resolution)]:
        finer = _explore(pomdp, steps, limit)
        grid = finer or grid
        if finer is None or finer.coarseness == 0:
            break
    if grid is None:
        raise Error(f"There are over {limit:,} beliefs. Lower resolution, or raise max_beliefs.")
    note = (
        f"Beliefs are kept to steps of 1/{grid.resolution:,}, which moved a probability by up to "
        f"{grid.coarseness:.2g} and makes the values optimistic. The error bound is for this grid "
        "alone: compare resolutions to see what the grid costs."
    )
    spaces = Spaces(Names("state", map(tuple, grid.beliefs.tolist())), known.actions)
    notes, first = [note] if grid.coarseness else [], {spaces.states[0]: 1.0}
    mdp = build(grid.draft, spaces, start=first, discount=discount, minimize=minimize, notes=notes)
    return BeliefMDP(
        **{field.name: getattr(mdp, field.name) for field in fields(mdp)},
        resolution=grid.resolution,
        coarseness=grid.coarseness,
        beliefs=grid.beliefs,
        hidden_transitions=pomdp.transitions,
        observation_odds=pomdp.observations,
        observations=Names.checked("observation", observation_names, pomdp.observations.shape[2]),
    )


def _as_pomdp(known: MDP, observations: ArrayLike) -> _Pomdp:
    n, n_actions = known.n_states, known.n_actions
    short = ~known.terminal & (row_lengths(known.first_pair) < n_actions)
    if short.any():
        raise Error(
            f"State {known.states[int(np.argmax(short))]!r} lacks an action, but an agent that "
            "cannot see its state may try any. Give that action a finite penalty."
        )
    table = as_floats("observations", observations)
    if table.ndim != 3 or table.shape[:2] != (n_actions, n) or not table.size:
        raise Error(f"observations has shape {table.shape}. Give (A, S, O): ({n_actions}, {n}, O).")
    sums = table.sum(axis=2, keepdims=True)
    wrong = ~((np.abs(sums[..., 0] - 1) <= 1e-6) & (table.min(axis=2) >= 0))
    if wrong.any():
        action, state = np.argwhere(wrong)[0]
        raise Error(
            f"State {known.states[state]!r}, action {known.actions[action]!r}: the observations' "
            f"probabilities are {table[action, state]}. Make them at least 0, and add up to 1."
        )
    pair = row_of_each(known.first_outcome)
    transitions = np.zeros((n_actions, n, n + 1))
    cells = known.pair_action[pair], row_of_each(known.first_pair)[pair], known.successor
    np.add.at(transitions, cells, known.probability)
    rewards = known.by_state_and_action(known.pair_reward, fill=0.0)
    return _Pomdp(transitions[..., :n].copy(), table / sums, rewards, known.start)


def _explore(pomdp: _Pomdp, resolution: int, limit: int) -> _BeliefGrid | None:
    """The grid's beliefs that can be reached, a batch at a time. None if there are too many."""
    n_actions, n, n_observations = pomdp.observations.shape
    beliefs = [pomdp.start]
    numbers = {pomdp.start.tobytes(): 0}
    rows: list[tuple[ArrayLike, ...]] = []
    done, n_outcomes, coarseness = 0, 0, 0.0
    batch_size = 1 + 2_000_000 // (n_actions * n_observations * n * n)
    while done < len(beliefs):
        batch = np.array(beliefs[done : done + batch_size])
        reached = np.einsum("bs,ast->bat", batch, pomdp.transitions)
        joint = np.einsum("bat,ato->baot", reached, pomdp.observations)
        likelihood = joint.sum(axis=3)
        belief, action, _ = possible = np.nonzero(likelihood)
        exact = joint[possible] / likelihood[possible][:, None]
        source, corners, share = _corners(exact, resolution)
        coarseness = max(coarseness, float(np.abs(corners - exact[source]).max(initial=0)))
        targets = []
        for corner in corners:
            targets.append(numbers.setdefault(corner.tobytes(), len(beliefs)))
            if len(numbers) > len(beliefs):
                beliefs.append(corner.copy())
        probability, ends = likelihood[possible][source] * share, np.zeros(len(source), bool)
        rows.append((done + belief[source], action[source], targets, probability, ends))
        ending = 1 - reached.sum(axis=2)
        belief, action = np.nonzero(ending > 1e-12)
        rows.append((done + belief, action, done + belief, ending[belief, action], belief >= 0))
        done, n_outcomes = done + len(batch), n_outcomes + len(probability)
        if len(beliefs) > limit or n_outcomes > OUTCOMES_PER_BELIEF * limit:
            return None
    state, action, target, probability, ends = map(np.concatenate, zip(*rows, strict=True))
    table = np.array(beliefs)
    reward = table @ pomdp.rewards
    reward[np.abs(reward) <= 1e-15 * (table @ np.abs(pomdp.rewards))] = 0.0
    draft = Draft.from_rows(
        state, action, target.astype(int), probability, reward[state, action], ends
    )
    return _BeliefGrid(resolution, 0.0 if coarseness < 1e-12 else coarseness, table, draft)


def _corners(beliefs: Floats, resolution: int) -> tuple[Ints, Floats, Floats]:
    """The corners of each belief's Freudenthal simplex: the belief's row, corner and weight."""
    tails = resolution * np.cumsum(beliefs[:, ::-1], axis=1)[:, ::-1]
    tails = np.where(np.abs(tails - tails.round()) < 1e-10, tails.round(), tails)
    floor = np.floor(tails)
    fraction = tails - floor
    # Each corner rounds up the fractions from some threshold on. The first rounds up none.
    thresholds = np.pad(-np.sort(-fraction, axis=1), ((0, 0), (1, 0)), constant_values=1.0)
    shares = -np.diff(thresholds, axis=1)
    source, corner = np.nonzero(shares > 1e-13)
    rounded = floor[source] + (fraction[source] >= thresholds[source, corner][:, None])
    return source, (0.0 - np.diff(rounded, axis=1, append=0.0)) / resolution, shares[source, corner]
