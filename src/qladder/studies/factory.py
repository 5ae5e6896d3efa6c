"""Giving each run an environment of its own, so that no seed can leave a trace on the next."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from qladder.environments.base import Environment
from qladder.model.mdp import MDP
from qladder.problems.resolve import Problem, resolve
from qladder.studies.pickling import copier

if TYPE_CHECKING:
    from gymnasium.envs.registration import EnvSpec

    from qladder.environments.spaces import Env


@dataclass(frozen=True)
class Factory:
    """Makes a fresh instance of a study's problem, in any process.

    Attributes:
        releases_gil: Whether it is a model or is written in JAX. Runs on those release the GIL.
        registration: The environment's entry in Gymnasium's registry, which a worker may lack.
    """

    problem: Problem
    max_episode_steps: int | None
    releases_gil: bool
    registration: EnvSpec | None = None

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_copy"}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        if self.registration is not None:
            import gymnasium as gym

            gym.registry[self.registration.id] = self.registration

    @contextmanager
    def open(self) -> Iterator[Environment]:
        """The problem, ready for one run. A copy is one environment, as its original is."""
        with (
            closing(self._copy()) if callable(self._copy) else nullcontext(self.problem) as problem,
            resolve(problem, self.max_episode_steps) as env,
        ):
            yield env

    @property
    def model(self) -> MDP | None:
        return self.problem if isinstance(self.problem, MDP) else None

    @property
    def uncopyable(self) -> str:
        """Why the runs must take turns on the user's one environment, or "" if they need not."""
        return self._copy if isinstance(self._copy, str) else ""

    @cached_property
    def _copy(self) -> Callable[[], Env] | str | None:
        """What copies the user's environment, or why nothing can. None if it needs no copy."""
        if self.releases_gil or isinstance(self.problem, str) or callable(self.problem):
            return None
        try:
            make = copier(self.problem)
            make().close()
        except Exception as error:
            return f"The environment cannot be copied: {error}."
        return make


def factory_of(problem: Problem, max_episode_steps: int | None) -> tuple[Factory, Environment]:
    """A problem's factory, and an instance to read its properties from, which has been closed."""
    with resolve(problem, max_episode_steps) as first:
        if first.env is None:
            return Factory(first.as_model(), max_episode_steps, releases_gil=True), first
    if callable(problem):
        with resolve(problem, max_episode_steps) as again:
            if again.env.unwrapped is first.env.unwrapped:  # such as `lambda: env`
                problem = first.env
    releases_gil = first.compiled and first.env is not problem
    return Factory(problem, max_episode_steps, releases_gil, _registration(first.env)), first


def _registration(env: Env) -> EnvSpec | None:
    from gymnasium.envs.registration import load_env_creator, registry

    spec = registry.get(getattr(env.unwrapped.spec, "id", ""))
    if spec is not None and isinstance(spec.entry_point, str):  # it may be "__main__:Maze"
        creator: Any = load_env_creator(spec.entry_point)
        return replace(spec, entry_point=creator)
    return spec
