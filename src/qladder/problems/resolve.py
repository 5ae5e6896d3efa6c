"""`resolve`: from whatever a user calls a problem, to an `Environment`. Every verb calls it."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from qladder.environments.base import Environment
from qladder.environments.model import LogEnvironment, ModelEnvironment
from qladder.model.choices import as_choices
from qladder.model.log import Log
from qladder.model.mdp import MDP, model_behind
from qladder.model.policy import Policy, RandomizedPolicy, policy_of
from qladder.problems import BUILT_IN
from qladder.runtime.errors import Error, check_count, suggest
from qladder.runtime.files import PathLike

if TYPE_CHECKING:
    from qladder.environments.gym.jax_adapter import JaxEnv
    from qladder.environments.spaces import Env, Vector

Problem: TypeAlias = "MDP | Log | PathLike | Env | Vector | JaxEnv | Callable[[], object]"


def resolve(
    problem: Problem, max_episode_steps: int | None = None, *, exact: bool = False
) -> Environment:
    """Use the result in a `with`, which closes any Gymnasium environment that was made here.

    Args:
        problem: A model or a log; the path of a table or a saved file; a built-in problem's name;
            a Gymnasium environment or its id; one written in JAX; or a function that makes any.
        exact: As for `read_problem`.
    """
    limit = max_episode_steps
    limit = None if limit is None else check_count("max_episode_steps", limit)
    found = _made(problem, limit, exact)
    if not isinstance(found, MDP):
        return _from_gymnasium(found, problem, limit)
    title = title_of(problem) if isinstance(problem, str | os.PathLike) else found.spaces.family
    return (ModelEnvironment if found.evidence is None else LogEnvironment)(
        mdp=found,
        title=title or f"a model of {found.n_states:,} states",
        asked_limit=limit,
        stated_limit=limit or found.time_limit,
        stated_discount=found.discount,
    )


def as_model(problem: Problem) -> MDP:
    """The model of a problem, from an environment's transition table if need be."""
    with resolve(problem, exact=True) as environment:
        return environment.as_model()


def as_policy(problem: Problem, policy: object) -> Policy | RandomizedPolicy:
    """A policy that can be called on the problem's observations, and saved.

    Args:
        policy: In any form that `evaluate` takes. Probabilities give a `RandomizedPolicy`.
    """
    given = policy_of(policy)
    with resolve(problem) as env:
        spaces, choices = env.finite, as_choices(env.finite, given)
        if not env.offline:  # A log does not show every action that a state offers.
            env.choices(given)
    kind = RandomizedPolicy if choices.dtype.kind == "f" else Policy
    if not isinstance(given, Policy | RandomizedPolicy):
        return kind(spaces, choices)
    if choices is given.table:  # Its Q-values still fit, and it needs them under a mask.
        return replace(given, spaces=spaces)
    return kind(
        spaces, choices, source=given.source, discount=given.discount, average=given.average
    )


def _made(problem: object, time_limit: int | None, exact: bool) -> MDP | Env | Vector:
    """A model, or else the real Gymnasium environment. `time_limit` replaces that of an id."""
    if isinstance(problem, str | os.PathLike) and is_file(problem):
        from qladder.problems.files import read_problem

        problem = read_problem(problem, exact)
    if isinstance(problem, str):
        problem = built_in(problem) or problem
    if callable(problem):
        problem = problem()
    if isinstance(problem, Log):
        from qladder.readers.logs.estimation import from_log

        return from_log(problem)
    if isinstance(problem, MDP):
        return problem
    if hasattr(problem, "shape"):
        maker = "from_table or read_log" if hasattr(problem, "columns") else "from_arrays"
        raise Error(f"A {type(problem).__name__} is not yet a problem. Make one with {maker}.")
    from qladder.environments.gym.make import make_env

    if isinstance(problem, str):
        check_registered(problem)
    return make_env(problem, time_limit)


def _from_gymnasium(env: Env | Vector, problem: Problem, limit: int | None) -> Environment:
    from gymnasium.vector import VectorEnv
    from gymnasium.wrappers import TimeLimit

    from qladder.environments.gym import reading, tasks
    from qladder.environments.gym.environment import GymEnvironment, VectorEnvironment
    from qladder.environments.gym.jax_adapter import JaxAdapter
    from qladder.environments.gym.make import make_env

    kind: type[GymEnvironment] = VectorEnvironment if isinstance(env, VectorEnv) else GymEnvironment
    if isinstance(env.env if type(env) is TimeLimit else env, JaxAdapter):
        from qladder.environments.jax.environment import JaxEnvironment

        kind = JaxEnvironment
    with ExitStack() as made:
        if env is not problem:
            made.callback(env.close)
        if kind.vector and limit:
            raise Error("A vector environment keeps its own time limit. Set it in make_vec.")
        return kind(
            env=env,
            title=reading.title(env),
            asked_limit=limit,
            stated_limit=min(filter(None, (limit, reading.time_limit(env))), default=None),
            stated_discount=getattr(model_behind(env), "discount", None),
            another=None if env is problem else lambda: make_env(_made(problem, limit, False)),
            settings=tasks.settings_of(env) if tasks.is_unplayed(env) else {},
            made=made.pop_all(),
        )


def built_in(name: str) -> Callable[..., Any] | None:
    return BUILT_IN.get(name.replace("-", "_"))


def is_file(problem: object) -> bool:
    """Whether a problem is a path. A built-in name wins over a file of that name."""
    if not isinstance(problem, str):
        return isinstance(problem, os.PathLike)
    has_suffix = Path(problem).suffix[1:].isalpha()
    return not built_in(problem) and (has_suffix or os.path.isfile(problem))  # noqa: PTH113


def title_of(name: PathLike) -> str:
    """What a result calls a problem or a policy. It leaves out a file's folders."""
    is_path = is_file(name) or ".py:" in str(name)
    return Path(name).name if is_path else str(name)


def environment(name: str, render_mode: str | None = None, **options: Any) -> Env:
    """A built-in problem as an environment: the entry point of the registered ids."""
    from qladder.environments.gym.model_env import ModelEnv

    return ModelEnv(BUILT_IN[name](**options), render_mode)


def check_registered(name: str) -> None:
    import gymnasium as gym

    from qladder.environments.gym.make import is_atari

    unversioned = {spec.id.rpartition("-v")[0] for spec in gym.registry.values()}
    if not (":" in name or is_atari(name) or name in gym.registry or name in unversioned):
        raise Error(
            f"{name!r} is not a file, a built-in problem or a Gymnasium id."
            + (suggest(name, [*BUILT_IN, *gym.registry]) or f" Built in: {', '.join(BUILT_IN)}.")
        )
