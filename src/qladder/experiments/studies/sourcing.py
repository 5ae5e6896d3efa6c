"""Giving each run an environment of its own, so that no seed can leave a trace on the next."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from qladder.core.errors import Error
from qladder.experiments.stage import Stage, staged
from qladder.experiments.studies.packing import copier


@dataclass(frozen=True)
class Supply:
    """A problem in a form that any process can stage.

    Attributes:
        compiled: Whether it has no state, and runs on it release the GIL.
        spec: The environment's entry in Gymnasium's registry, which a worker may lack.
    """

    problem: Any
    compiled: bool
    spec: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, (self.problem, self.compiled, self.spec)

    def fresh(self) -> Any:
        """What to stage for one run."""
        return self.problem if self._copies is None or self.fixed else self._copies

    @property
    def fixed(self) -> str | None:
        """Why the runs must take turns on the user's one environment, if they must."""
        return self._copies if isinstance(self._copies, str) else None

    @cached_property
    def _copies(self) -> Any:
        if self.compiled or isinstance(self.problem, str) or callable(self.problem):
            return None
        try:
            make = copier(self.problem)
            make()
        except Exception as error:
            return f"The environment cannot be copied: {error}."
        return make

    def check_shareable(self) -> None:
        if self.fixed:
            raise Error(f"{self.fixed} For an executor, pass its id or a function that makes it.")


def supply(problem: Any, max_episode_steps: int | None) -> Supply:
    with staged(problem, max_episode_steps) as stage:
        if stage.mdp is not None:
            return Supply(stage.mdp, compiled=True)
        if not hasattr(stage.env, "unwrapped"):
            return Supply(problem, compiled=True)
        spec = _registered(stage)
    if isinstance(problem, str) and spec is not None:
        problem = spec.id
    elif callable(problem):
        with staged(problem, max_episode_steps) as again:
            if again.env.unwrapped is stage.env.unwrapped:  # such as `lambda: env`
                problem = again.env
    return Supply(problem, compiled=False, spec=spec)


def _registered(stage: Stage) -> Any:
    import gymnasium as gym
    from gymnasium.envs.registration import load_env_creator

    spec: Any = gym.registry.get(getattr(stage.env.unwrapped.spec, "id", ""))
    if spec is not None and isinstance(spec.entry_point, str):  # it may be "__main__:Maze"
        return replace(spec, entry_point=load_env_creator(spec.entry_point))
    return spec


def _arrived(problem: Any, compiled: bool, spec: Any) -> Supply:
    if spec is not None:
        import gymnasium as gym

        gym.registry[spec.id] = spec
    return Supply(problem, compiled, spec)
