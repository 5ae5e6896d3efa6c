"""What a run's greedy policy earns on an environment, where no model can say."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from qladder.learning.rollout import play
from qladder.learning.stage import Stage
from qladder.learning.trainer import TEST_EPISODES
from qladder.model.arrays import Bools, Floats
from qladder.results.run import Run


def greedy_return(stage: Stage, run: Run, pulse: Callable[[], None]) -> tuple[float, bool]:
    """The mean return of fresh episodes, and whether the policy is stuck.

    Lasting until the time limit is the aim on a cart-pole. It counts as stuck only where it pays no
    more than the recent training episodes that ended.
    """
    if stage.vector:
        returns, cut_off = map(np.concatenate, zip(*_rounds(stage, run, pulse), strict=True))
    else:
        test = play(stage, run.policy, TEST_EPISODES, run.seed, lambda _: pulse())
        returns, cut_off = test.returns, test.truncated
    mean, ended = float(returns.mean()), run.returns[~run.truncated][-100:]
    return mean, bool(cut_off.all() and len(ended) and mean <= ended.mean())


def _rounds(stage: Stage, run: Run, pulse: Callable[[], None]) -> Iterator[tuple[Floats, Bools]]:
    """Only each lane's first episode counts: taking the first to end would favour short ones."""
    from gymnasium.vector import AutoresetMode

    from qladder.environments.gym.vectors import lanes_of, reset_mode

    env, rng = stage.env, np.random.default_rng([run.seed, *b"play"])
    for _ in range(0, TEST_EPISODES, env.num_envs):
        lanes = lanes_of(env, *env.reset(seed=int(rng.integers(2**31))))
        totals, live = np.zeros(env.num_envs), np.ones(env.num_envs, bool)
        cut_off = live.copy()
        for _ in range(stage.time_limit):
            pulse()
            # A lane that has just ended may allow no action, and its next is ignored.
            masks: list[Any] = [
                info if np.any(info.get("action_mask")) else {} for _, info in lanes
            ]
            actions = run.network.actions([seen for seen, _ in lanes], masks)
            seen, rewards, terminated, truncated, infos = env.step(np.array(actions))
            lanes = lanes_of(env, seen, infos)
            totals += np.where(live, rewards, 0.0)
            cut_off &= ~(live & terminated)
            over = terminated | truncated
            live &= ~over
            if not live.any():
                break
            if over.any() and reset_mode(env) is AutoresetMode.DISABLED:
                fresh = lanes_of(env, *env.reset(options={"reset_mask": over}))
                lanes = [
                    new if end else old for old, new, end in zip(lanes, fresh, over, strict=True)
                ]
        yield totals, cut_off
