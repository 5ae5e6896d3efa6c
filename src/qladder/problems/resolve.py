"""From whatever a user calls a problem, to a model or an environment."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from qladder.model.log import Log
from qladder.model.mdp import MDP
from qladder.problems import BUILT_IN
from qladder.runtime.errors import Error, suggest

if TYPE_CHECKING:
    import gymnasium as gym

Problem: TypeAlias = "MDP | Log | str | os.PathLike[str] | gym.Env[Any, Any] | Callable[[], Any]"


def built_in(name: str) -> Callable[..., Any] | None:
    return BUILT_IN.get(name.replace("-", "_"))


def is_file(problem: object) -> bool:
    """Whether a problem is a table's path. A built-in name wins over a file of that name."""
    if not isinstance(problem, str):
        return isinstance(problem, os.PathLike)
    has_suffix = Path(problem).suffix[1:].isalpha()
    return not built_in(problem) and (has_suffix or os.path.isfile(problem))  # noqa: PTH113


def title_of(name: str | os.PathLike[str]) -> str:
    """What a result calls a problem or a policy. A file's folders are nobody else's business."""
    is_path = is_file(name) or ".py:" in str(name)
    return Path(name).name if is_path else str(name)


def resolve(problem: Any, time_limit: int | None = None) -> Any:
    """A model, or else the real Gymnasium environment. `time_limit` replaces that of an id."""
    if isinstance(problem, Log):
        from qladder.readers.logs.estimation import from_log

        return from_log(problem)
    if is_file(problem):
        from qladder.readers.tables.models import from_table

        return from_table(problem)
    if isinstance(problem, str):
        problem = built_in(problem) or problem
    if callable(problem):
        problem = problem()
    if isinstance(problem, MDP):
        return problem
    if hasattr(problem, "shape"):
        maker = "from_table or read_log" if hasattr(problem, "columns") else "from_arrays"
        raise Error(f"A {type(problem).__name__} is not yet a problem. Make one with {maker}.")
    from qladder.environments.gym.spaces import make_env

    if isinstance(problem, str):
        check_registered(problem)
    return make_env(problem, time_limit)


def as_model(problem: Problem) -> MDP:
    """A model, from an environment's transition table if need be."""
    found = resolve(problem)
    if isinstance(found, MDP):
        return found
    from qladder.environments.gym.table import from_gymnasium

    return from_gymnasium(found)


def environment(name: str, render_mode: str | None = None, **options: Any) -> gym.Env[Any, Any]:
    """A built-in problem as an environment: the entry point of the registered ids."""
    from qladder.environments.gym.model_env import ModelEnv

    return ModelEnv(BUILT_IN[name](**options), render_mode)


def check_registered(name: str) -> None:
    import gymnasium as gym

    from qladder.environments.gym.wrappers import is_atari

    unversioned = {spec.id.rpartition("-v")[0] for spec in gym.registry.values()}
    if not (":" in name or is_atari(name) or name in gym.registry or name in unversioned):
        raise Error(
            f"{name!r} is not a file, a built-in problem or a Gymnasium id."
            + (suggest(name, [*BUILT_IN, *gym.registry]) or f" Built in: {', '.join(BUILT_IN)}.")
        )
