"""Playing a fixed policy on Gymnasium."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from qladder.environments.episodes import LOG_ROW, PLAYED, Chunk
from qladder.environments.gym.loop import EpisodeLoop, GymAgent
from qladder.environments.gym.reading import Positions
from qladder.environments.spaces import Space, action_mask
from qladder.environments.transitions import BatchPolicy
from qladder.model.mdp import Spaces
from qladder.model.policy import Choices, Info, Policy, best_allowed
from qladder.results.budget import Counts
from qladder.runtime.errors import Error

# Progress is reported after at most this many steps.
CHUNK_STEPS = 1024

# From an environment's number, its observation and its info to an action.
Choose = Callable[[int, object, Info], object]


class Player(GymAgent):
    """A fixed policy as the loop's agent. It scores each environment's first episode.

    Later ones do not count, since taking the first episodes to end would favour the short.
    """

    def __init__(self, choose: Choose) -> None:
        self._choose = choose
        self._rows: list[tuple[object, ...]] = []

    def play(
        self,
        loop: EpisodeLoop,
        batches: Iterable[Sequence[int | None]],
        discount: float,
        limit: int,
    ) -> Iterator[Chunk]:
        """An episode for each seed. Those of a batch are played side by side."""
        self._loop, self._discount, self._limit = loop, discount, limit
        for seeds in batches:
            loop.restart(seeds, once=True)
            # The discounted return so far of each episode that is under way.
            self._live = dict.fromkeys(range(len(seeds)), 0.0)
            self._finished = np.empty(len(seeds), PLAYED)
            while True:
                loop.run(self, Counts(CHUNK_STEPS, len(self._live)))
                if not self._live:
                    break
                yield Chunk()
            yield Chunk(self._finished, np.array(self._rows, LOG_ROW))
            self._rows.clear()

    def begin(self, env: int, observation: object, info: Info) -> object:
        return self._choose(env, observation, info)

    def observe(
        self, env: int, seen: object, reward: float, terminated: bool, truncated: bool, info: Info
    ) -> object:
        live, length = self._live, self._loop.lengths[env]
        if env in live:
            if reward:
                live[env] += self._discount ** (length - 1) * reward
            if terminated or truncated or length >= self._limit:
                self._finished[env] = self._loop.totals[env], length, not terminated, live.pop(env)
        return None if terminated or truncated else self._choose(env, seen, info)


class BatchPlayer(Player):
    """A policy that answers for all the environments in one call."""

    batched = True

    def __init__(self, policy: BatchPolicy) -> None:
        super().__init__(self._note)
        self._policy = policy
        self._latest: dict[int, tuple[object, Info]] = {}

    def _note(self, env: int, observation: object, info: Info) -> None:
        self._latest[env] = observation, info

    def act(self) -> list[int]:
        return self._policy.actions(*zip(*self._latest.values(), strict=True))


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
    ) -> None:
        super().__init__(self._chosen)
        self._spaces, self._positions, self._choices = spaces, Positions(spaces), choices
        self._valued, self._rng, self._anything = valued, rng, np.ones(len(spaces.actions))
        random = choices is None or choices.dtype.kind == "f"
        self._actions = None if choices is None or random else np.atleast_2d(choices)

    def _chosen(self, env: int, observation: object, info: Info) -> int:
        positions, mask, chance = self._positions, info.get("action_mask"), 1.0
        state = positions.position(observation)
        if (actions := self._actions) is None:
            weights = self._anything if self._choices is None else self._choices[state]
            if self._choices is None and mask is not None:
                weights = positions.allowed(state, mask)
            sums = weights.cumsum()
            action = int(sums.searchsorted(self._rng.random() * sums[-1], "right"))
            action, chance = (action, weights[action] / sums[-1]) if sums[-1] else (-1, 0.0)
        else:
            t, valued = self._loop.lengths[0] if len(actions) > 1 else 0, self._valued
            action = actions.item(t, state)
            if mask is not None and valued and valued.q and action >= 0 and not mask[action]:
                q = valued.q(state, t) * (-1 if valued.minimize else 1)
                action = best_allowed(q, positions.allowed(state, mask))
        if action < 0:
            name = self._spaces.states[state]
            raise Error(f"The policy gives state {name!r} no action. Give it one.")
        self._taken = chance, state, action
        return positions.actions[action]


class LoggingPlayer(TablePlayer):
    """A `TablePlayer` that keeps every step, for a log."""

    def observe(
        self, env: int, seen: object, reward: float, terminated: bool, truncated: bool, info: Info
    ) -> object:
        reached = self._positions.position(seen)
        self._rows.append((reward, *self._taken, reached, terminated, truncated))
        return super().observe(env, seen, reward, terminated, truncated, info)


def at_random(space: Space, rng: np.random.Generator) -> Choose:
    """Any action of a space, among those that a mask allows."""
    space = copy.deepcopy(space)
    space.seed(int(rng.integers(2**31)))
    count = getattr(space, "n", None) if space.shape == () else None

    def sample(_: int, observation: object, info: Info) -> object:
        mask = action_mask(observation, info, count) if count else None
        return space.sample() if mask is None else space.sample(mask.astype(np.int8))

    return sample
