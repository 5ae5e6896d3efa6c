"""Recording a run's episodes on a Gymnasium environment, and playing them again with no learner.

A run keeps only those in which it met a transition for the first time, and its longest. So a change
to any transition that a run met shows in an episode, however late or rare that was.
"""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsFloat

import numpy as np
from numpy.typing import NDArray

from qladder.environments.base import Environment

if TYPE_CHECKING:
    from qladder.environments.spaces import Env

# Once a run has met this many transitions, it tells further ones apart by action and reward only.
MOST_TRANSITIONS = 50_000
# An array names a state if it has at most this many entries, and all are whole numbers.
LARGEST_STATE = 64

Info = Mapping[str, object]
# What a reset or a step gave: the observation, reward, terminated, truncated and action mask.
Row = tuple[Hashable, float, bool, bool, bytes | None]


class Episode(NamedTuple):
    """The start of an episode, up to its last new transition.

    Attributes:
        seed: The latest that the environment was reset with.
        generator: The state of its `np_random` before this reset, if this one had no seed.
        outcome: A digest of all that the environment gave back.
        transitions: A digest of each that the run first met here.
    """

    seed: int | None
    generator: Info | None
    actions: list[int]
    outcome: str
    transitions: list[str]


class Recording(NamedTuple):
    """A run's kept episodes, of which the last is the longest, and all the steps that it took."""

    episodes: list[Episode]
    steps: int

    def packed(self) -> NDArray[np.uint8]:
        return np.frombuffer(zlib.compress(json.dumps(self).encode(), 1), np.uint8)

    @classmethod
    def unpacked(cls, packed: NDArray[np.uint8]) -> Recording:
        episodes, steps = json.loads(zlib.decompress(packed.tobytes()))
        return cls([Episode(*episode) for episode in episodes], steps)


@dataclass(slots=True)
class _Trace:
    """An episode as it is played, whose last new transition so far came at step `last_new`."""

    seed: int | None = None
    generator: Info | None = None
    actions: list[int] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    new: list[Hashable] = field(default_factory=list)
    last_new: int = 0

    def episode(self, steps: int, transitions: list[str]) -> Episode:
        outcome = _digest(self.rows[: steps + 1])
        return Episode(self.seed, self.generator, self.actions[:steps], outcome, transitions)


class Recorder:
    """Makes the `Recording` of one run, on any number of environments."""

    def __init__(self) -> None:
        self.transitions: set[Hashable] = set()
        # Steps that were seen just as they are need no second look, which saves most of the time.
        self.steps_seen: set[Hashable] = set()
        self._episodes: list[Episode] = []
        self._longest, self._steps = _Trace(), 0
        self._envs: list[Env] = []

    @contextmanager
    def watching(self, problem: Environment) -> Iterator[Environment]:
        """Record a problem's environments. A vector one resets itself, so it is left out."""
        from qladder.environments.gym.environment import GymEnvironment
        from qladder.environments.gym.make import single

        with ExitStack() as stack:

            def watched(env: Env) -> Env:
                if not any(env is other for other in self._envs):
                    self._envs.append(env)
                    stack.callback(_EnvRecorder(env, self).close)
                return env

            if isinstance(problem, GymEnvironment) and not problem.vector:
                watched(single(problem.env))
                if make := problem.another:
                    problem = replace(problem, another=lambda: watched(single(make())))
            yield problem

    def add(self, trace: _Trace) -> None:
        """Take in an episode that has ended."""
        self._steps += len(trace.actions)
        if trace.new:
            self._episodes.append(trace.episode(trace.last_new, list(map(_digest, trace.new))))
        if len(trace.actions) > len(self._longest.actions):
            self._longest = trace

    def result(self) -> NDArray[np.uint8] | None:
        """The packed recording, or None if nothing was watched."""
        if not self._envs:
            return None
        self._envs.clear()
        longest = self._longest.episode(len(self._longest.actions), [])
        return Recording([*self._episodes, longest], self._steps).packed()


class _EnvRecorder:
    """Replaces one environment's `reset` and `step`. A wrapper would change how it is read."""

    def __init__(self, env: Env, recorder: Recorder) -> None:
        self._env, self._recorder, self._trace = env, recorder, _Trace()
        self._own = {name: own for name, own in vars(env).items() if name in ("reset", "step")}
        self._reset, self._step = env.reset, env.step
        self._state: Hashable = None
        vars(env).update(reset=self.reset, step=self.step)

    def reset(self, *, seed: int | None = None, **options: Any) -> object:
        self._recorder.add(last := self._trace)
        self._trace = (
            _Trace(last.seed, _generator(self._env)) if seed is None else _Trace(int(seed))
        )
        observation, info = result = self._reset(seed=seed, **options)
        self._trace.rows.append(row := _row(observation, 0.0, False, False, info))
        self._state = None
        self._note_transition(None, observation, row)
        return result

    def step(self, action: int) -> object:
        result = self._step(action)
        self._trace.actions.append(action := int(action))
        self._trace.rows.append(row := _row(*result))
        if (self._state, action, row) in self._recorder.steps_seen:
            self._state = row[0]
        else:
            self._note_transition(action, result[0], row)
        return result

    def close(self) -> None:
        self._recorder.add(self._trace)
        del vars(self._env)["reset"], vars(self._env)["step"]
        vars(self._env).update(self._own)

    def _note_transition(self, action: int | None, observation: object, row: Row) -> None:
        known, steps_seen = self._recorder.transitions, self._recorder.steps_seen
        seen, reward, terminated, truncated, _ = row
        named = len(known) < MOST_TRANSITIONS and _is_state(observation)
        before, self._state = self._state, seen if named else None
        if named and len(steps_seen) < MOST_TRANSITIONS:
            steps_seen.add((before, action, row))
        exact, size = _reward_class(reward)
        for transition in ((before, action, self._state, exact, terminated), (size, truncated)):
            if transition not in known:
                known.add(transition)
                self._trace.new.append(transition)
                self._trace.last_new = len(self._trace.actions)


def repeats(env: Env, episodes: Iterable[Episode]) -> bool:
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


def _digest(plain: object) -> str:
    return blake2b(repr(plain).encode(), digest_size=6).hexdigest()


def _generator(env: Env) -> Info | None:
    """The state of `np_random`. Other kinds than Gymnasium's are too large to keep each time."""
    generator = getattr(env.unwrapped.np_random, "bit_generator", None)
    return generator.state if isinstance(generator, np.random.PCG64) else None


def _row(observation: object, reward: SupportsFloat, ended: bool, cut: bool, info: Info) -> Row:
    mask = np.asarray(info["action_mask"], bool).tobytes() if "action_mask" in info else None
    return _plain(observation), float(reward), bool(ended), bool(cut), mask


def _plain(value: object) -> Hashable:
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


def _is_state(observation: object) -> bool:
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
