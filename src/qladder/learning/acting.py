"""Playing a policy that is no table: a network, a function, or random actions on any spaces."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from qladder.environments.gym import spaces as gym_spaces
from qladder.learning.stage import Stage
from qladder.results.run import PLAYED
from qladder.runtime.errors import Error

# A network answers for this many environments in about the time that it takes for one.
MOST_LANES = 16

# From observations and their infos to actions.
Act = Callable[[list[Any], list[Any]], list[Any]]


def episodes_of(
    stage: Stage, policy: Any, episodes: int, discount: float, seed: int
) -> Iterator[Any]:
    """Arrays of `PLAYED`, in order."""
    env, rng = gym_spaces.single(stage.env), np.random.default_rng([seed, *b"play"])
    terms = episodes, stage.time_limit, discount, rng
    if policy is None:
        return _played([env], _at_random(env, rng), *terms)
    if not hasattr(policy, "architecture"):
        if not callable(policy):
            raise Error(
                f"The observations of {stage.title} cannot be listed, so a table is no policy for "
                "it. Give a DQN's policy, or a function of the observation."
            )
        return _played([env], lambda seen, _: [policy(seen[0])], *terms)
    policy.check(env.observation_space, env.action_space, gym_spaces.family_of(env))
    if stage.compiled is not None:
        from qladder.learning.deep.compiled_world import first_episodes

        return first_episodes(stage.compiled, policy, *terms)
    envs = stage.lanes(min(MOST_LANES, episodes // 4))
    return _played(envs, policy.actions, *terms)


def _at_random(env: Any, rng: np.random.Generator) -> Act:
    space = copy.deepcopy(env.action_space)
    space.seed(int(rng.integers(2**31)))

    def act(observations: list[Any], infos: list[Any]) -> list[Any]:
        count = getattr(space, "n", None) if space.shape == () else None
        mask = gym_spaces.action_mask(observations[0], infos[0], count) if count else None
        return [space.sample() if mask is None else space.sample(mask.astype(np.int8))]

    return act


def _played(
    envs: list[Any],
    act: Act,
    episodes: int,
    time_limit: int,
    discount: float,
    rng: np.random.Generator,
) -> Iterator[Any]:
    """Each episode has a seed of its own, so that how many play at once makes no difference."""
    for done in range(0, episodes, len(envs)):
        seeds = rng.integers(2**31, size=min(len(envs), episodes - done)).tolist()
        starts = [env.reset(seed=seed) for env, seed in zip(envs, seeds, strict=False)]
        seen, infos = map(list, zip(*starts, strict=True))
        finished, totals = np.zeros(len(seeds), PLAYED), [0.0] * len(seeds)
        discounted = totals.copy()
        live, length = list(range(len(seeds))), 0
        while live:
            actions, weight, length = act(seen, infos), discount**length, length + 1
            for lane in tuple(live):
                observation, reward, terminated, truncated, info = envs[lane].step(actions[lane])
                totals[lane] += float(reward)
                discounted[lane] += weight * float(reward)
                if terminated or truncated or length >= time_limit:
                    finished[lane] = totals[lane], length, not terminated, discounted[lane]
                    live.remove(lane)
                else:
                    seen[lane], infos[lane] = observation, info
        yield finished
