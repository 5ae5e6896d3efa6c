"""Models from a Gymnasium environment's transition table."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from qladder.environments.gym.make import make_env, single
from qladder.environments.gym.model_env import ModelEnv
from qladder.environments.gym.probe import check_agreement, fixed_start
from qladder.environments.gym.reading import is_reshaped, spaces_of, time_limit, title
from qladder.environments.spaces import Env
from qladder.model.amend import amend
from qladder.model.build import Draft, build
from qladder.model.mdp import MDP, Spaces
from qladder.runtime.errors import Error


def from_gymnasium(
    env: Env | str | Callable[[], Env],
    *,
    start: object = None,
    terminal: object = None,
    discount: float | None = None,
    minimize: bool = False,
) -> MDP:
    """The model in an environment's table, `env.unwrapped.P`. Its names are the environment's.

    Wrappers and options can change `step` and not the table. So a copy of the environment is
    played against the table, and is refused if they disagree.

    Args:
        env: A Gymnasium environment, its id or a function that makes it.
        start: By default, the environment's own start distribution.

    The other arguments are those of `from_arrays`.
    """
    env = single(make_env(env))
    inner: Any = env.unwrapped
    if not isinstance(inner, ModelEnv) and not hasattr(inner, "P"):
        raise Error(
            f"{title(env)} has no transition table (env.unwrapped.P) to plan on. "
            "Learn it with train, or describe it with from_function."
        )
    if is_reshaped(env):
        raise Error(
            f"The table and the steps of {title(env)} disagree: a wrapper has changed its spaces. "
            "Plan on env.unwrapped, or learn the wrapped environment with train."
        )
    if isinstance(inner, ModelEnv):
        mdp: MDP = inner.mdp
    else:
        spaces = spaces_of(env)
        own_start = getattr(inner, "initial_state_distrib", None)
        mdp = build(
            _draft(env, spaces),
            spaces,
            start=fixed_start(env, spaces) if own_start is None else own_start,
        )
    check_agreement(env, mdp)
    mdp = replace(mdp, time_limit=time_limit(env))
    return amend(mdp, start=start, terminal=terminal, discount=discount, minimize=minimize)


def _draft(env: Env, spaces: Spaces) -> Draft:
    table: Any = env.unwrapped.P  # type: ignore[attr-defined]
    rows = []
    try:
        for position, state in enumerate(spaces.states):
            offers = table[state]
            for action in offers if isinstance(offers, Mapping) else range(len(offers)):
                pair = position, spaces.actions.index(action)
                for p, next_state, reward, terminated in offers[action] or [(0, state, 0, False)]:
                    target = spaces.position(next_state)
                    rows.append((*pair, target, float(p), float(reward), bool(terminated)))
    except (LookupError, TypeError, ValueError) as error:
        raise Error(
            f"In the table of {title(env)}, P[{state!r}] is not right ({error!r}). "
            "P[state][action] must list (probability, next_state, reward, terminated)."
        ) from None
    columns: Any = [np.array(column) for column in zip(*rows, strict=True)]
    if not columns:
        raise Error(f"The table of {title(env)} is empty. Fill in env.unwrapped.P.")
    return Draft.from_rows(*columns)
