"""Playing a fixed policy on a model's tables."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qladder.environments.episodes import LOG_ROW, PLAYED, PLAYING, Chunk, Playing, Records
from qladder.environments.tables.loop import CLOCK, episode_loop, tables_of
from qladder.model.arrays import Floats, Ints
from qladder.model.mdp import MDP
from qladder.model.policy import Choices
from qladder.runtime.jit import inline, kernel, signed, unsigned
from qladder.runtime.random import Stream, categorical, streams

CHUNK_STEPS = 2**20
# The episode's steps so far, the discount on its next reward, and the rows of the log in use.
PROGRESS = np.dtype([("t", "i8"), ("weight", "f8"), ("rows", "i8")])


class PlayerState(NamedTuple):
    """A policy as `actions` by step and state, or else as `probabilities`, and what it keeps.

    Attributes:
        discounted: Each episode's discounted return.
        rows: Room for a chunk's steps, or none.
    """

    actions: Ints
    probabilities: Floats
    rng: Stream
    progress: Records
    discounted: Floats
    rows: Records


class Settings(NamedTuple):
    discount: float
    by_episodes: bool = True


@inline
def _act(player: PlayerState, t: int, state: int) -> int:
    if player.probabilities.size:
        return categorical(player.probabilities[unsigned(state)], player.rng)
    return signed(player.actions[unsigned(min(t, len(player.actions) - 1)), unsigned(state)])


@inline
def _begin(player: PlayerState, settings: Settings, episode: int, state: int) -> int:
    player.progress[0]["t"], player.progress[0]["weight"] = 0, 1.0
    return _act(player, 0, state)


@inline
def _observe(
    player: PlayerState,
    settings: Settings,
    episode: int,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
) -> int:
    progress = player.progress[0]
    t, weight = progress["t"] + 1, progress["weight"]
    player.discounted[unsigned(episode)] += weight * reward
    # A weight left to fade further would be subnormal, which is many times slower.
    progress["t"], progress["weight"] = t, weight * settings.discount if weight > 1e-200 else 0.0
    if len(player.rows):
        row, random = player.rows[progress["rows"]], player.probabilities.size
        row["state"], row["action"], row["next_state"] = state, action, next_state
        row["reward"], row["terminated"], row["truncated"] = reward, terminated, truncated
        row["probability"] = player.probabilities[state, action] if random else 1.0
        progress["rows"] += 1
    return 0 if terminated or truncated else _act(player, t, next_state)


_run = kernel(episode_loop(_begin, _observe))


def play(mdp: MDP, choices: Choices, time_limit: int, playing: Playing) -> Iterator[Chunk]:
    """The `choices` must have been checked against the model, since kernels check no bounds."""
    rng, model_rng = streams(playing.seed, PLAYING, 2)
    random, clock, done = choices.dtype.kind == "f", np.zeros(1, CLOCK), 0
    player = PlayerState(
        np.array([[]] if random else choices, np.int32, ndmin=2, order="C"),
        np.array(choices if random else [[]], np.float64, order="C"),
        rng,
        np.zeros(1, PROGRESS),
        np.zeros(playing.episodes),
        np.empty(CHUNK_STEPS * playing.record, LOG_ROW),
    )
    given = player, Settings(float(playing.discount)), tables_of(mdp), model_rng, clock
    while done < playing.episodes:
        finished = np.empty(min(playing.episodes - done, 2**16), PLAYED)
        _run(*given, finished, int(clock["steps"][0]) + CHUNK_STEPS, time_limit)
        finished = finished[: clock["episodes"][0] - done]
        finished["discounted"] = player.discounted[done : done + len(finished)]
        yield Chunk(finished, player.rows[: player.progress["rows"][0]].copy())
        done, player.progress["rows"] = done + len(finished), 0
