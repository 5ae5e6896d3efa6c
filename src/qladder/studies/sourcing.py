"""Giving each run an environment of its own, so that no seed can leave a trace on the next."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from qladder.learning.stage import Stage, staged
from qladder.model.mdp import MDP
from qladder.runtime.errors import Error
from qladder.studies.packing import copier


@dataclass(frozen=True)
class Supply:
    """A problem in a form that any process can stage.

    Attributes:
        releases_gil: Whether it is a model or is written in JAX. Runs on those release the GIL.
        spec: The environment's entry in Gymnasium's registry, which a worker may lack.
    """

    problem: Any
    releases_gil: bool
    spec: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, (self.problem, self.releases_gil, self.spec)

    @contextmanager
    def stage(self, max_episode_steps: int | None) -> Iterator[Stage]:
        """A copy is staged as the original would be: as one environment, not a way to make more."""
        with ExitStack() as stack:
            problem = self.problem
            if callable(self._copies):
                problem = stack.enter_context(closing(self._copies()))
            yield stack.enter_context(staged(problem, max_episode_steps))

    @property
    def is_model(self) -> bool:
        return isinstance(self.problem, MDP)

    @property
    def fixed(self) -> str | None:
        """Why the runs must take turns on the user's one environment, if they must."""
        return self._copies if isinstance(self._copies, str) else None

    @cached_property
    def _copies(self) -> Any:
        if self.releases_gil or isinstance(self.problem, str) or callable(self.problem):
            return None
        try:
            make = copier(self.problem)
            make().close()
        except Exception as error:
            return f"The environment cannot be copied: {error}."
        return make

    def check_shareable(self) -> None:
        if self.fixed:
            raise Error(f"{self.fixed} For an executor, pass its id or a function that makes it.")


def supply(problem: Any, max_episode_steps: int | None) -> tuple[Supply, Stage]:
    """With a stage that tells of the problem, but is closed."""
    with staged(problem, max_episode_steps) as stage:
        if stage.mdp is not None:
            return Supply(stage.mdp, releases_gil=True), stage
    if callable(problem):
        with staged(problem, max_episode_steps) as again:
            if again.env.unwrapped is stage.env.unwrapped:  # such as `lambda: env`
                problem = stage.env
    releases_gil = stage.compiled is not None and stage.env is not problem
    return Supply(problem, releases_gil, _registered(stage)), stage


def _registered(stage: Stage) -> Any:
    import gymnasium as gym
    from gymnasium.envs.registration import load_env_creator

    spec: Any = gym.registry.get(getattr(stage.env.unwrapped.spec, "id", ""))
    if spec is not None and isinstance(spec.entry_point, str):  # it may be "__main__:Maze"
        return replace(spec, entry_point=load_env_creator(spec.entry_point))
    return spec


def _arrived(problem: Any, releases_gil: bool, spec: Any) -> Supply:
    if spec is not None:
        import gymnasium as gym

        gym.registry[spec.id] = spec
    return Supply(problem, releases_gil, spec)
