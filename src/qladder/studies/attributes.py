"""The numbers that an environment starts with.

A probability that is changed a little can spoil a few runs and leave all the rest as they were, so
no sample of runs would show it. A difference here is no refusal: it has every run checked.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from numbers import Real
from typing import Any

import numpy as np

from qladder.learning.stage import Stage
from qladder.studies.identity import digest
from qladder.studies.trials import Brief

# Containers nested deeper than this are not looked into.
DEEPEST = 20


def attributes_digest(brief: Brief) -> str:
    """Names and order do not count. Nor does what differs between two new environments, such as a
    clock, or a container that they share, such as a log of their steps.
    """
    with brief.supply.stage(brief.max_episode_steps) as stage:
        if stage.mdp is not None:
            return ""
        if stage.compiled is not None:
            return digest(_program(stage.compiled))
        first = _attributes(stage)
    with brief.supply.stage(brief.max_episode_steps) as stage:
        second = _attributes(stage)
    kept = []
    for key, value in first.items():
        other = second.get(key)
        shared = value is other and isinstance(value, list | dict | np.ndarray)
        numbers = [] if shared else list(_numbers(value, set()))
        if numbers and (found := digest(numbers)) == digest(list(_numbers(other, set()))):
            kept.append(found)
    return digest(sorted(kept))


def _attributes(stage: Stage) -> dict[tuple[int, str], Any]:
    layers = [stage.env]
    while layers[-1] is not stage.env.unwrapped:
        layers.append(layers[-1].env)
    return {
        (depth, name): value
        for depth, layer in enumerate(layers)
        for name, value in vars(layer).items()
    }


def _numbers(value: Any, seen: set[int], depth: int = 0) -> Iterator[Any]:
    if isinstance(value, Real | np.ndarray):
        yield value
    elif isinstance(value, list | tuple | Mapping) or is_dataclass(value):
        if id(value) in seen or depth > DEEPEST:
            return
        if not isinstance(value, tuple):  # Equal tuples are one object in some processes only.
            seen.add(id(value))
        parts = getattr(value, "__dict__", {}) if is_dataclass(value) else value
        for part in parts.values() if isinstance(parts, Mapping) else parts:
            yield from _numbers(part, seen, depth + 1)


def _program(env: Any) -> str:
    """What an environment written in JAX computes, with all the constants that it reads."""
    import jax

    def play(key: Any, action: Any) -> Any:
        started = env.reset(key)
        stepped = env.step(key, started[0], action)
        masked = hasattr(env, "action_mask")
        return jax.tree.leaves([started, stepped, masked and env.action_mask(stepped[0])])

    return str(jax.jit(play).lower(jax.random.key(0), np.int32(0)).as_text())
