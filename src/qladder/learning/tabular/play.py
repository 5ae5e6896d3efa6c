"""Playing a fixed policy, on a model or on an environment."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from qladder.learning.tabular.exploration import draw
from qladder.learning.tabular.loop import CLOCK
from qladder.learning.tabular.random import Stream, reset_seed, streams
from qladder.learning.tabular.simulator import Records, Simulator, draw_outcome, draw_start
from qladder.model.arrays import Floats, Ints
from qladder.model.mdp import Spaces
from qladder.results.run import PLAYED
from qladder.runtime.errors import Error
from qladder.runtime.jit import kernel, signed

if TYPE_CHECKING:
    from qladder.environments.gym.spaces import Env

PLAYING = 1
CHUNK_STEPS = 2**20
ROW = np.dtype(
    [("reward", "f8"), ("probability", "f8")]
    + [(name, "i4") for name in ("state", "action", "next_state")]
    + [("terminated", "?"), ("truncated", "?")],
    align=True,
)

# The episodes finished in a stretch of play, and its steps if they were asked for.
Chunk = tuple[Records, Records]


def play_model(
    world: Simulator,
    choices: Any,
    episodes: int,
    time_limit: int,
    discount: float,
    seed: int,
    record: bool,
) -> Iterator[Chunk]:
    """`choices` is as `as_choices` gives it, and has been checked against the model."""
    rng, world_rng = streams(seed, PLAYING, 2)
    stochastic = choices.dtype.kind == "f"
    odds = np.array(choices if stochastic else [[]], np.float64, order="C")
    table = np.array([[]] if stochastic else choices, np.int32, ndmin=2, order="C")
    clock = np.zeros(1, [*CLOCK.descr, ("discounted", "f8"), ("weight", "f8")])
    while left := episodes - int(clock["episodes"][0]):
        finished, rows = np.empty(min(left, 2**16), PLAYED), np.empty(CHUNK_STEPS * record, ROW)
        state = rng, world_rng, clock, finished, rows
        count, steps = _play(world, table, odds, *state, time_limit, float(discount))
        yield finished[:count], rows[:steps].copy()


@kernel
def _play(
    world: Simulator,
    table: Ints,
    odds: Floats,
    rng: Stream,
    world_rng: Stream,
    clocks: Records,
    finished: Records,
    rows: Records,
    time_limit: int,
    discount: float,
) -> tuple[int, int]:
    clock = clocks[0]
    length, state, total = clock["length"], clock["state"], clock["total"]
    discounted, weight = clock["discounted"], clock["weight"]
    count = steps = 0
    while steps < CHUNK_STEPS and count < len(finished):
        terminated = truncated = False
        if length == 0:
            start = draw_start(world, world_rng)
            state, terminated, total = signed(start["state"]), start["ends"], 0.0
            discounted, weight = 0.0, 1.0
        if not terminated:
            stage = min(length, len(table) - 1)
            action = draw(odds[state], rng) if odds.size else signed(table[stage, state])
            outcome = draw_outcome(world, state, action, world_rng)
            terminated, length, total = outcome["ends"], length + 1, total + outcome["reward"]
            discounted += weight * outcome["reward"]
            # A weight left to fade further would be subnormal, which is many times slower.
            weight = weight * discount if weight > 1e-200 else 0.0
            truncated = length >= time_limit and not terminated
            if len(rows):
                row = rows[steps]
                row["state"], row["action"], row["next_state"] = state, action, outcome["state"]
                row["reward"], row["terminated"] = outcome["reward"], terminated
                row["probability"] = odds[state, action] if odds.size else 1.0
                row["truncated"] = truncated
            state, steps = signed(outcome["state"]), steps + 1
        if terminated or truncated:
            episode = finished[count]
            episode["total"], episode["length"], episode["truncated"] = total, length, truncated
            episode["discounted"], count, length = discounted, count + 1, 0
    clock["length"], clock["state"], clock["total"] = length, state, total
    clock["discounted"], clock["weight"] = discounted, weight
    clock["episodes"] += count
    return count, steps


def play_env(
    env: Env,
    spaces: Spaces,
    choices: Any,
    fallback: Any,
    episodes: int,
    time_limit: int,
    discount: float,
    seed: int,
    record: bool,
) -> Iterator[Chunk]:
    """With no `choices`, it takes any action that the mask allows.

    Where the mask rules out a policy's action, `fallback(state, step, allowed)` picks another if
    there is one. Otherwise the policy is played as given.
    """
    from qladder.environments.gym.spaces import Translator

    words, (rng, world_rng) = Translator(spaces), streams(seed, PLAYING, 2)
    generator = np.random.default_rng(rng[0])
    table = None if choices is None or choices.dtype.kind == "f" else np.atleast_2d(choices)
    anything = np.ones(len(words.actions))
    for episode in range(episodes):
        first_seed = reset_seed(world_rng) if episode == 0 else None
        observation, info = env.reset(seed=first_seed)
        state, total, length, rows = words.position(observation), 0.0, 0, []
        terminated = truncated = False
        discounted = 0.0
        while not (terminated or truncated):
            mask, chance = info.get("action_mask"), 1.0
            if table is None:
                odds = anything if choices is None else choices[state]
                if choices is None and mask is not None:
                    odds = words.allowed(state, mask)
                sums = odds.cumsum()
                action = int(sums.searchsorted(generator.random() * sums[-1], "right"))
                action, chance = (action, odds[action] / sums[-1]) if sums[-1] else (-1, 0.0)
            else:
                action = table.item(min(length, len(table) - 1), state)
                if fallback and action >= 0 and mask is not None and not mask[action]:
                    action = fallback(state, length, words.allowed(state, mask))
            if action < 0:
                name = spaces.states[state]
                raise Error(f"The policy gives state {name!r} no action. Give it one.")
            observation, reward, terminated, truncated, info = env.step(words.actions[action])
            discounted += discount**length * float(reward)
            reached, total, length = words.position(observation), total + float(reward), length + 1
            truncated = not terminated and (truncated or length >= time_limit)
            if record:
                rows.append((reward, chance, state, action, reached, terminated, truncated))
            state = reached
        yield np.array([(total, length, truncated, discounted)], PLAYED), np.array(rows, ROW)
