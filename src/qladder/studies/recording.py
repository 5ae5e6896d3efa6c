"""Recording a run's episodes on a Gymnasium environment, and playing them again with no learner.

A run keeps only those in which it met a transition for the first time, and its longest. So a change
to any transition that a run met shows in an episode, however late or rare that was.
"""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from qladder.learning.stage import Stage

# Once a run has met this many transitions, it tells further ones apart by action and reward only.
MOST_TRANSITIONS = 50_000
# An array names a state if it has at most this many entries, and all are whole numbers.
LARGEST_STATE = 64


class Episode(NamedTuple):
    """The start of an episode, up to its last new transition.

    Attributes:
        seed: The latest that the environment was reset with.
        generator: The state of its `np_random` before this reset, if this one had no seed.
        outcome: A digest of all that the environment gave back.
        transitions: A digest of each that the run first met here.
    """

    seed: int | None
    generator: dict[str, Any] | None
    actions: list[int]
    outcome: str
    transitions: list[str]


class Recording(NamedTuple):
    """A run's kept episodes, of which the last is the longest, and all the steps that it took."""

    episodes: list[Episode]
    steps: int

    def packed(self) -> Any:
        return np.frombuffer(zlib.compress(json.dumps(self).encode(), 1), np.uint8)

    @classmethod
    def unpacked(cls, packed: Any) -> Recording:
        episodes, steps = json.loads(zlib.decompress(packed))
        return cls([Episode(*episode) for episode in episodes], steps)


class Recorder:
    """It watches one run, on any number of environments."""

    def __init__(self) -> None:
        self.met: set[Any] = set()
        # Steps that were seen just as they are need no second look, which saves most of the time.
        self.familiar: set[Any] = set()
        self._episodes: list[Episode] = []
        self._longest: tuple[Any, list[int], list[Any]] = (None, None), [], []
        self._steps = 0
        self._lanes: list[_Lane] = []

    @contextmanager
    def watching(self, stage: Stage) -> Iterator[Stage]:
        """A vector environment resets its lanes itself, so it cannot be recorded."""
        with ExitStack() as stack:

            def watched(env: Any) -> Any:
                if not any(env is lane.env for lane in self._lanes):
                    self._lanes.append(lane := _Lane(env, self))
                    stack.callback(lane.close)
                return env

            if not stage.vector:
                watched(stage.env)
                if make := stage.another:
                    stage = replace(stage, another=lambda: watched(make()))
            yield stage

    def add(self, start: Any, actions: list[int], rows: list[Any], new: list[Any], at: int) -> None:
        """An episode has ended. It met the last of its `new` transitions by step `at`."""
        self._steps += len(actions)
        if new:
            self._episodes.append(_episode(start, actions[:at], rows[: at + 1], new))
        if len(actions) > len(self._longest[1]):
            self._longest = start, actions, rows

    def result(self) -> Any:
        """The packed recording, or None if nothing was watched."""
        if not self._lanes:
            return None
        self._lanes.clear()
        longest = _episode(*self._longest, [])
        return Recording([*self._episodes, longest], self._steps).packed()


class _Lane:
    """It stands in for an environment's methods, since a wrapper would change how it is read."""

    def __init__(self, env: Any, recorder: Recorder) -> None:
        self.env, self._recorder = env, recorder
        self._own = {name: vars(env)[name] for name in ("reset", "step") if name in vars(env)}
        self._reset, self._step = env.reset, env.step
        self._start: tuple[int | None, Any] = None, None
        self._begin()
        vars(env).update(reset=self.reset, step=self.step)

    def reset(self, *, seed: int | None = None, **options: Any) -> Any:
        self._end()
        self._start = (self._start[0], _generator(self.env)) if seed is None else (int(seed), None)
        observation, info = result = self._reset(seed=seed, **options)
        self._rows.append(_row(observation, 0.0, False, False, info))
        self._state = None
        self._meet(None, observation, self._rows[-1])
        return result

    def step(self, action: Any) -> Any:
        result = self._step(action)
        self._actions.append(action := int(action))
        self._rows.append(row := _row(*result))
        if (self._state, action, row) in self._recorder.familiar:
            self._state = row[0]
        else:
            self._meet(action, result[0], row)
        return result

    def close(self) -> None:
        self._end()
        del vars(self.env)["reset"], vars(self.env)["step"]
        vars(self.env).update(self._own)

    def _meet(self, action: int | None, observation: Any, row: tuple[Any, ...]) -> None:
        met, familiar = self._recorder.met, self._recorder.familiar
        seen, reward, terminated, truncated, _ = row
        named = len(met) < MOST_TRANSITIONS and _is_state(observation)
        before, self._state = self._state, seen if named else None
        if named and len(familiar) < MOST_TRANSITIONS:
            familiar.add((before, action, row))
        exact, size = _reward_class(reward)
        for transition in ((before, action, self._state, exact, terminated), (size, truncated)):
            if transition not in met:
                met.add(transition)
                self._new.append(transition)
                self._last_new = len(self._actions)

    def _begin(self) -> None:
        self._actions: list[int] = []
        self._rows: list[Any] = []
        self._new: list[Any] = []
        self._last_new, self._state = 0, None

    def _end(self) -> None:
        self._recorder.add(self._start, self._actions, self._rows, self._new, self._last_new)
        self._begin()


def repeats(env: Any, episodes: Iterable[Episode]) -> bool:
    """Whether a new environment plays some episodes of one run as they were recorded.

    An unchanged one can fail too, if it has a generator of its own or remembers earlier episodes.
    """
    seeded = None
    try:
        for seed, generator, actions, outcome, _ in episodes:
            if generator is not None:
                if seed != seeded:
                    env.reset(seed=seed)
                env.unwrapped.np_random.bit_generator.state = generator
            observation, info = env.reset(seed=seed if generator is None else None)
            rows, seeded = [_row(observation, 0.0, False, False, info)], seed
            for action in actions:
                rows.append(_row(*env.step(action)))
                if rows[-1][2] or rows[-1][3]:
                    break
            if _digest(rows) != outcome:
                return False
    except Exception:
        return False
    return True


def _episode(start: Any, actions: list[int], rows: list[Any], new: list[Any]) -> Episode:
    return Episode(start[0], start[1], actions, _digest(rows), list(map(_digest, new)))


def _digest(plain: object) -> str:
    return blake2b(repr(plain).encode(), digest_size=6).hexdigest()


def _generator(env: Any) -> Any:
    """Other generators than Gymnasium's have states too large to keep for each episode."""
    generator = getattr(env.unwrapped.np_random, "bit_generator", None)
    return generator.state if isinstance(generator, np.random.PCG64) else None


def _row(observation: Any, reward: Any, ended: Any, cut: Any, info: Any) -> tuple[Any, ...]:
    mask = np.asarray(info["action_mask"], bool).tobytes() if "action_mask" in info else None
    return _plain(observation), float(reward), bool(ended), bool(cut), mask


def _plain(value: Any) -> Any:
    """A small value that tells observations apart, and is the same in every process."""
    if type(value) is int:
        return value
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if isinstance(value, dict):
        return tuple(_plain(value[key]) for key in sorted(value))
    array = np.asarray(value)
    if array.dtype.hasobject:
        return None
    return zlib.crc32(array.tobytes()) if array.ndim else array.item()


def _is_state(observation: Any) -> bool:
    if isinstance(observation, tuple | dict):
        parts = observation.values() if isinstance(observation, dict) else observation
        return all(map(_is_state, parts))
    if type(observation) is int:
        return True
    array = np.asarray(observation)
    if array.size > LARGEST_STATE:
        return False
    return array.dtype.kind != "f" or all(map(float.is_integer, array.ravel().tolist()))


@lru_cache(maxsize=1024)
def _reward_class(reward: float) -> tuple[float | None, float]:
    """The reward if it is a round number, and its power of ten. A noisy one is new each time."""
    ordinary = reward and math.isfinite(reward)
    size = math.copysign(10.0 ** math.floor(math.log10(abs(reward))), reward) if ordinary else 0.0
    return reward if float(f"{reward:.3g}") == reward else None, size
