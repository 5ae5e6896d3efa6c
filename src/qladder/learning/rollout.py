"""`rollout`: a policy's returns on fresh episodes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from qladder.learning.stage import Stage, as_seed, staged
from qladder.learning.tabular.play import ROW, Chunk, play_env, play_model
from qladder.learning.tabular.simulator import Records, simulator
from qladder.model.arrays import Bools, Ints
from qladder.model.log import Log
from qladder.model.policy import Policy, as_choices, best_allowed, chosen_pairs, own_discount
from qladder.results.run import Rollout
from qladder.runtime.errors import Error, check_count
from qladder.runtime.progress import Progress


def rollout(
    problem: Any,
    policy: Any = None,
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
    with staged(problem, max_episode_steps) as stage, Progress("Playing", progress) as bar:
        count = check_count("episodes", episodes)

        def report(done: int) -> None:
            bar.update(done / count, lambda: f"{done:,} episodes")

        given = count, as_seed(seed), report, log
        return play(stage, policy, *given, None if discount is None else stage.discount(discount))


def play(
    stage: Stage,
    policy: Any,
    episodes: int,
    seed: int,
    report: Callable[[int], object] = lambda _: None,
    record: bool = False,
    discount: float | None = None,
) -> Rollout:
    """`report` is called often, with the number of episodes done."""
    policy = getattr(policy, "policy", policy)
    known = discount, own_discount(policy), stage.stated_discount, 1.0
    if record and discount is not None:
        stage = replace(stage, stated_discount=discount)
    discount = next(each for each in known if each is not None)
    acts = callable(policy) and not isinstance(policy, Policy)
    if stage.mdp is None and (acts or stage.spaces is None):
        from qladder.learning.acting import episodes_of

        if record:
            raise Error("A log needs states that can be listed, and a policy that is a table.")
        parts = episodes_of(stage, policy, episodes, discount, seed)
        source = ((part, np.zeros(0, ROW)) for part in parts)
        return _gathered(stage, source, discount, seed, report, record)
    choices = None if policy is None else as_choices(stage.finite, policy)
    if choices is None:
        choices = stage.probabilities(None) if stage.mdp else None
    elif choices.dtype.kind == "f":
        choices = stage.probabilities(choices)
    else:
        if stage.model is not None:
            for actions in np.atleast_2d(choices):
                chosen_pairs(stage.model, actions)
        if choices.ndim == 2 and (len(choices) < stage.time_limit or not stage.own_limit):
            stage = replace(stage, time_limit=len(choices), own_limit=True)
    chunks = _chunks(stage, policy, choices, episodes, discount, seed, record)
    return _gathered(stage, chunks, discount, seed, report, record)


def _gathered(
    stage: Stage,
    source: Iterator[Chunk],
    discount: float,
    seed: int,
    report: Callable[[int], object],
    record: bool,
) -> Rollout:
    chunks, done = [], 0
    for chunk in source:
        chunks.append(chunk)
        done += len(chunk[0])
        report(done)
    finished, rows = (np.concatenate(parts) for parts in zip(*chunks, strict=True))
    return Rollout(
        returns=stage.signed(finished["total"]),
        lengths=finished["length"].copy(),
        truncated=finished["truncated"] > 0,
        seed=seed,
        discount=discount,
        discounted_returns=stage.signed(finished["discounted"]),
        log=_as_log(stage, rows, finished["length"]) if record else None,
        notes=stage.endings(finished["length"], finished["truncated"] > 0) + _caveats(stage),
    )


def _caveats(stage: Stage) -> tuple[str, ...]:
    simulated = "These episodes are simulated from a log's averages. To test a policy, estimate."
    return (simulated,) if stage.on_log else stage.notes


def _as_log(stage: Stage, rows: Records, lengths: Ints) -> Log:
    episode = np.repeat(np.arange(len(lengths)), lengths)
    steps: dict[str, Any] = {
        name: rows[name].copy() for name in ROW.names or () if name != "reward"
    }
    return Log(
        spaces=replace(stage.finite, partial=True),
        **steps,
        reward=stage.signed(rows["reward"]),
        episode=episode,
        first=np.diff(episode, prepend=-1) > 0,
        minimize=stage.minimize,
        discount=stage.stated_discount,
        notes=_caveats(stage),
    )


def _chunks(
    stage: Stage, policy: Any, choices: Any, episodes: int, discount: float, seed: int, record: bool
) -> Iterator[Chunk]:
    budget = episodes, stage.time_limit, discount, seed, record
    if stage.mdp is not None:
        return play_model(simulator(stage.mdp), choices, *budget)

    def next_best(state: int, step: int, allowed: Bools) -> int:
        return best_allowed(policy.q(state, step) * (-1 if policy.minimize else 1), allowed)

    has_values = isinstance(policy, Policy) and policy.q is not None and policy.table is choices
    return play_env(stage.env, stage.finite, choices, next_best if has_values else None, *budget)
