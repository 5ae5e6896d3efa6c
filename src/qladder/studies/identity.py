"""Digests of a study's settings and its problem, which compare two studies with no run."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from numbers import Real
from typing import Any

import numpy as np

from qladder.environments.base import Environment
from qladder.learning.algorithm import Algorithm
from qladder.model.arrays import as_floats
from qladder.model.identity import digest as model_digest
from qladder.model.mdp import MDP
from qladder.storage.schema import tag_of
from qladder.studies.factory import Factory
from qladder.studies.trials import StudySpec

# Containers nested deeper than this are not looked into.
DEEPEST = 20


def identify(spec: StudySpec) -> dict[str, str]:
    """A digest for each part of a study but its seeds. The parts' names are keys in a file."""
    with spec.factory.open() as problem:
        parts = {
            "the list of algorithms": sorted(spec.algorithms),
            "the budget": [spec.steps, spec.episodes],
            "the discount": spec.discount,
            "the time limit": problem.time_limit,
            "the number of scores": spec.scores,
            "the model": spec.factory.model and _contents(spec.factory.model),
        }
        for name in sorted(spec.algorithms):
            parts[f"the settings of {name!r}"] = _settings(spec.algorithms[name], problem)
    return {part: digest(value) for part, value in parts.items()}


def digest(data: object) -> str:
    """A hash that is the same in every process. Folders hold it, so it must never change."""
    return hashlib.sha256(_text(data).encode(errors="replace")).hexdigest()[:32]


def _text(data: object) -> str:
    if isinstance(data, np.generic):
        data = data.item()
    if isinstance(data, float) and data.is_integer():
        data = int(data)
    if data is None or isinstance(data, int | float | str):
        return repr(data)
    if isinstance(data, list | tuple):
        return digest(f"({','.join(map(_text, data))})")
    if isinstance(data, np.ndarray) and not data.dtype.hasobject:
        return f"{data.dtype}{data.shape}{hashlib.sha256(data.tobytes()).hexdigest()}"
    if is_dataclass(data):
        return _text([tag_of(data), *(getattr(data, field.name) for field in fields(data))])
    return "?"  # Code, and any other object of the user's, is judged by its runs.


def _contents(mdp: MDP) -> list[object]:
    """What runs depend on in a model. They know states and actions by position, not by name."""
    log = mdp.evidence
    evidence = log and [log.rows, log.samples, log.scatter, log.confidence]
    return [model_digest(mdp), mdp.n_states, mdp.n_actions, evidence]


def _settings(algorithm: Algorithm, problem: Environment) -> list[object]:
    """An algorithm's settings. One that has many forms counts by the numbers that it comes to."""
    settings = {field.name: getattr(algorithm, field.name) for field in fields(algorithm)}
    for name, value in settings.items():
        if name in ("policy", "behaviour") and value is not None:
            settings[name] = problem.probabilities(value)
        elif name in ("initial", "params") and tag_of(algorithm):
            is_range = name == "initial" and isinstance(value, tuple)
            settings[name] = is_range, as_floats(name, value)
    return [tag_of(algorithm), sorted(settings.items())]


def attributes_digest(factory: Factory) -> str:
    """A digest of the numbers that an environment starts with, whatever their names and order.

    A probability that is changed a little can spoil a few runs and leave the rest as they were, so
    no sample of runs would show it. A difference here has every run checked.

    It leaves out what differs between two new environments, such as a clock, and any container
    that they share, such as a log of their steps.
    """
    with factory.open() as problem:
        if problem.env is None:
            return ""
        if problem.compiled:
            return digest(_program(problem.env.unwrapped.compiled))
        first = _attributes(problem)
    with factory.open() as problem:
        second = _attributes(problem)
    kept = []
    for key, value in first.items():
        other = second.get(key)
        shared = value is other and isinstance(value, list | dict | np.ndarray)
        numbers = [] if shared else list(_numbers(value, set()))
        if numbers and (found := digest(numbers)) == digest(list(_numbers(other, set()))):
            kept.append(found)
    return digest(sorted(kept))


def _attributes(problem: Environment) -> dict[tuple[int, str], object]:
    layers = [problem.env]
    while layers[-1] is not problem.env.unwrapped:
        layers.append(layers[-1].env)
    return {
        (depth, name): value
        for depth, layer in enumerate(layers)
        for name, value in vars(layer).items()
    }


def _numbers(value: object, seen: set[int], depth: int = 0) -> Iterator[object]:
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

    def play(key: jax.Array, action: jax.Array) -> object:
        started = env.reset(key)
        stepped = env.step(key, started[0], action)
        masked = hasattr(env, "action_mask")
        return jax.tree.leaves([started, stepped, masked and env.action_mask(stepped[0])])

    return str(jax.jit(play).lower(jax.random.key(0), np.int32(0)).as_text())
