"""`rollout`: a policy's returns on fresh episodes."""

import secrets
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from qladder.environments.base import Environment
from qladder.environments.episodes import LOG_ROW, Playing, Records
from qladder.model.arrays import Ints
from qladder.model.log import Log
from qladder.model.policy import Policy, own_discount, policy_of
from qladder.problems.resolve import Problem, resolve
from qladder.results.run import Rollout
from qladder.runtime.errors import check_count, check_number
from qladder.runtime.progress import Progress

SIMULATED = "These episodes are simulated from a log's averages. To test a policy, estimate."


def rollout(
    problem: Problem,
    policy: object = None,
    *,
    episodes: int = 100,
    discount: float | None = None,
    seed: int | None = None,
    max_episode_steps: int | None = None,
    log: bool = False,
    progress: bool | None = None,
) -> Rollout:
    """Play a policy, without learning or exploring.

    Args:
        policy: In any form that `evaluate` takes. By default, any available action at random.
            On an environment it may also be a network, or a function of the observation.
            One that depends on time is played up to its horizon.
        discount: For `discounted_returns`. By default the one that the policy was made for, or
            else the problem's own, or else 1.
        log: Whether to keep every step, as the result's `log`.

    The other arguments are those of `train`.
    """
    with resolve(problem, max_episode_steps) as env, Progress("Playing", progress) as bar:
        count = check_count("episodes", episodes)

        def report(done: int) -> None:
            bar.update(done / count, lambda: f"{done:,} episodes")

        discount = None if discount is None else check_number("discount", discount, 0, 1)
        return play(env, policy, count, as_seed(seed), report, log, discount)


def play(
    env: Environment,
    policy: object,
    episodes: int,
    seed: int,
    report: Callable[[int], object] = lambda _: None,
    record: bool = False,
    discount: float | None = None,
) -> Rollout:
    """`report` is called often, with the number of episodes done."""
    policy, stated = policy_of(policy), env.stated_discount if discount is None else discount
    discount = next(d for d in (discount, own_discount(policy), stated, 1.0) if d is not None)
    if isinstance(policy, Policy) and policy.horizon:
        env = replace(env, stated_limit=min(policy.horizon, env.stated_limit or policy.horizon))
    chunks, done = [], 0
    for chunk in env.play(policy, Playing(episodes, discount, seed, record)):
        chunks.append(chunk)
        report(done := done + len(chunk.episodes))
    finished, steps = (np.concatenate(parts) for parts in zip(*chunks, strict=True))
    finished = finished[:episodes]  # A vector environment plays a whole number of rounds.
    lengths, truncated = finished["length"].copy(), finished["truncated"] > 0
    notes = (SIMULATED,) if env.offline else env.notes
    return Rollout(
        returns=env.signed(finished["total"]),
        lengths=lengths,
        truncated=truncated,
        seed=seed,
        discount=discount,
        discounted_returns=env.signed(finished["discounted"]),
        log=_as_log(env, steps, lengths, stated, notes) if record else None,
        notes=env.endings(lengths, truncated) + notes,
    )


def _as_log(
    env: Environment, steps: Records, lengths: Ints, discount: float | None, notes: tuple[str, ...]
) -> Log:
    episode = np.repeat(np.arange(len(lengths)), lengths)
    columns: dict[str, Any] = {name: steps[name].copy() for name in LOG_ROW.names or ()}
    columns["reward"] = env.signed(steps["reward"])
    return Log(
        spaces=replace(env.finite, partial=True),
        **columns,
        episode=episode,
        first=np.diff(episode, prepend=-1) > 0,
        minimize=env.minimize,
        discount=discount,
        notes=notes,
    )


def as_seed(seed: int | None) -> int:
    """The seed given, or a fresh one, which results record so that they can be repeated."""
    return secrets.randbits(32) if seed is None else check_count("seed", seed, 0)
