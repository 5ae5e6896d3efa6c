"""Playing a fixed policy on Gymnasium."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from qladder.environments.episodes import LOG_ROW, PLAYED, Chunk
from qladder.environments.gym.loop import EpisodeLoop
from qladder.environments.gym.reading import Positions
from qladder.environments.spaces import Space, action_mask
from qladder.model.mdp import Spaces
from qladder.model.policy import Choices, Info, Policy, best_allowed
from qladder.results.budget import Counts
from qladder.runtime.errors import Error

# Progress is reported after at most this many turns of the loop.
CHUNK_TURNS = 256

# From observations and their infos to actions.
Choose = Callable[[Sequence[Any], Sequence[Info]], Sequence[object]]


class Player:
    """The loop's agent for a fixed policy. It scores each environment's first episode.

    Later ones do not count, since taking the first episodes to end would favour the short.
    """

    def __init__(self, choose: Choose, discount: float, time_limit: int) -> None:
        self._choose, self._discount, self._time_limit = choose, discount, time_limit
        self._rows: list[tuple[object, ...]] = []

    def play(self, loop: EpisodeLoop, batches: Iterable[Sequence[int | None]]) -> Iterator[Chunk]:
        """An episode for each seed. Those of a batch are played side by side."""
        for seeds in batches:
            n = len(seeds)
            loop.restart(seeds, once=True)
            self._seen: list[object] = [None] * n
            self._infos: list[Info] = [{}] * n
            # For each episode under way: its return, its length and its discounted return.
            self._live = dict.fromkeys(range(n), (0.0, 0, 0.0))
            self._finished = np.empty(n, PLAYED)
            while loop.run(self, Counts(episodes=len(self._live)), CHUNK_TURNS) and self._live:
                yield Chunk()
            yield Chunk(self._finished, np.array(self._rows, LOG_ROW))
            self._rows.clear()

    def begin(self, env: int, observation: object, info: Info) -> None:
        self._seen[env], self._infos[env] = observation, info

    def act(self) -> Sequence[object]:
        return self._choose(self._seen, self._infos)

    def observe(
        self, env: int, seen: object, reward: float, terminated: bool, truncated: bool, info: Info
    ) -> None:
        if not (terminated or truncated):  # The last mask of an episode may allow no action.
            self._seen[env], self._infos[env] = seen, info
        if env in self._live:
            total, length, discounted = self._live[env]
            total, discounted = total + reward, discounted + self._discount**length * reward
            self._live[env] = total, length + 1, discounted
            if terminated or truncated or length + 1 >= self._time_limit:
                self._finished[env] = total, length + 1, not terminated, discounted
                del self._live[env]


class TablePlayer(Player):
    """A policy that is a table, on one environment. With no `choices`, any action that is allowed.

    Where a mask rules out its action, it takes the best other by the Q-values of `valued`, if that
    is given. Otherwise the policy is played as it is.
    """

    def __init__(
        self,
        spaces: Spaces,
        choices: Choices | None,
        valued: Policy | None,
        rng: np.random.Generator,
        discount: float,
        time_limit: int,
        record: bool,
    ) -> None:
        super().__init__(self._chosen, discount, time_limit)
        self._spaces, self._positions, self._choices = spaces, Positions(spaces), choices
        self._valued, self._rng, self._record = valued, rng, record
        random = choices is None or choices.dtype.kind == "f"
        self._actions = None if choices is None or random else np.atleast_2d(choices)
        self._anything = np.ones(len(spaces.actions))

    def _chosen(self, seen: Sequence[object], infos: Sequence[Info]) -> Sequence[object]:
        positions, mask, chance = self._positions, infos[0].get("action_mask"), 1.0
        state, t = positions.position(seen[0]), self._live[0][1]
        if self._actions is None:
            weights = self._anything if self._choices is None else self._choices[state]
            if self._choices is None and mask is not None:
                weights = positions.allowed(state, mask)
            sums = weights.cumsum()
            action = int(sums.searchsorted(self._rng.random() * sums[-1], "right"))
            action, chance = (action, weights[action] / sums[-1]) if sums[-1] else (-1, 0.0)
        else:
            action = self._actions.item(min(t, len(self._actions) - 1), state)
            valued = self._valued
            if valued and valued.q and action >= 0 and mask is not None and not mask[action]:
                q = valued.q(state, t) * (-1 if valued.minimize else 1)
                action = best_allowed(q, positions.allowed(state, mask))
        if action < 0:
            name = self._spaces.states[state]
            raise Error(f"The policy gives state {name!r} no action. Give it one.")
        self._taken = chance, state, action
        return (positions.actions[action],)

    def observe(
        self, env: int, seen: object, reward: float, terminated: bool, truncated: bool, info: Info
    ) -> None:
        Player.observe(self, env, seen, reward, terminated, truncated, info)
        if self._record or terminated or truncated:  # Finding a position also checks it.
            row = reward, *self._taken, self._positions.position(seen), terminated, truncated
            self._rows += [row] * self._record


def at_random(space: Space, rng: np.random.Generator) -> Choose:
    """Any action of a space, among those that a mask allows."""
    space = copy.deepcopy(space)
    space.seed(int(rng.integers(2**31)))
    count = getattr(space, "n", None) if space.shape == () else None

    def sample(observation: object, info: Info) -> object:
        mask = action_mask(observation, info, count) if count else None
        return space.sample() if mask is None else space.sample(mask.astype(np.int8))

    return lambda observations, infos: list(map(sample, observations, infos))
