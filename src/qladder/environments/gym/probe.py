"""Playing a copy of an environment, to see that its steps are what its table says."""

from __future__ import annotations

import copy
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from qladder.environments.gym.model_env import ModelEnv
from qladder.environments.gym.reading import spaces_of, title, wrappers
from qladder.environments.spaces import Env
from qladder.model.arrays import row_of
from qladder.model.mdp import MDP, Spaces
from qladder.model.names import Names
from qladder.runtime.errors import Error

PROBE_STEPS = 10_000
# A count is disbelieved if its chance, by Chernoff's bound, is under exp(-SURPRISE).
SURPRISE = 30
PASSIVE = (
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
    gym.wrappers.RecordEpisodeStatistics,
    gym.wrappers.TimeLimit,
)

Outcome = tuple[int, float, bool]


def fixed_start(env: Env, spaces: Spaces) -> Hashable:
    """The state that every reset gives, or None if they vary."""
    env = _copy(env)
    seen = {spaces.position(env.reset(seed=seed)[0]) for seed in range(200)}
    return spaces.states[seen.pop()] if len(seen) == 1 else None


def check_agreement(env: Env, mdp: MDP) -> None:
    """Refuse an environment whose sampled steps the model cannot explain."""
    inner = env.unwrapped
    if getattr(inner, "fickle_passenger", False):
        raise _disagreement(env, "fickle_passenger=True changes the steps but not the table")
    known = type(inner) is ModelEnv or type(inner).__module__.startswith("gymnasium.envs.toy_text")
    if known and all(type(wrapper) in PASSIVE for wrapper in wrappers(env)):
        return
    seen: defaultdict[int, Counter[Outcome]] = defaultdict(Counter)
    for pair, step in _play(_copy(env), mdp):
        seen[pair][step] += 1
    for pair, counts in seen.items():
        expected = _expected(mdp, pair)
        observed: Counter[Outcome] = Counter()
        state, action = mdp.states[row_of(mdp.first_pair, pair)], mdp.actions[mdp.pair_action[pair]]
        for step, count in counts.items():
            observed[next((known for known in expected if _same(known, step)), step)] += count
        total = counts.total()
        for step in [*observed, *expected]:
            if total * _divergence(observed[step] / total, expected.get(step, 0.0)) > SURPRISE:
                raise _disagreement(
                    env,
                    f"in state {state!r}, action {action!r} gave next state {mdp.states[step[0]]!r}"
                    f", reward {step[1]:g} and terminated={step[2]} in {observed[step]} of {total} "
                    f"tries, but the table gives that probability {expected.get(step, 0):.3g}",
                )


def _play(env: Env, mdp: MDP) -> Iterator[tuple[int, Outcome]]:
    """Random episodes, then every pair in turn if the environment's state can be set."""
    rng, spaces = np.random.default_rng(0), spaces_of(env)
    inner: Any = env.unwrapped

    def reset(seed: int | None = None) -> int:
        state = spaces.position(env.reset(seed=seed)[0])
        if mdp.start[state] == 0:
            raise _disagreement(
                env, f"it started in state {mdp.states[state]!r}, which it should not"
            )
        return state

    def own(names: Names, position: int) -> Hashable:
        return names[position] if spaces.by_name else position

    state, settable = reset(seed=0), True
    tour = rng.permutation(len(mdp.pair_action))
    for count in range(2 * PROBE_STEPS):
        settable = settable and getattr(inner, "s", None) == own(mdp.states, state)
        pairs = mdp.pairs(state)
        if count >= PROBE_STEPS and settable:
            pair = int(tour[count % len(tour)])
            inner.s = own(mdp.states, row_of(mdp.first_pair, pair))
        elif pairs.start < pairs.stop:
            pair = int(rng.integers(pairs.start, pairs.stop))
        else:
            state = reset()
            continue
        action = own(mdp.actions, int(mdp.pair_action[pair]))
        observation, reward, terminated, truncated, _ = env.step(action)
        state = spaces.position(observation)
        yield pair, (state, float(reward), bool(terminated))
        if terminated or truncated:
            state = reset()


def _expected(mdp: MDP, pair: int) -> dict[Outcome, float]:
    chances: defaultdict[Outcome, float] = defaultdict(float)
    for outcome in range(mdp.first_outcome[pair], mdp.first_outcome[pair + 1]):
        reward = mdp.reward_of(pair, outcome)
        ends = bool(mdp.successor[outcome] == mdp.n_states)
        chances[int(mdp.next_state[outcome]), reward, ends] += mdp.probability[outcome]
    return dict(chances)


def _same(one: Outcome, other: Outcome) -> bool:
    return one[::2] == other[::2] and math.isclose(one[1], other[1], rel_tol=1e-6)


def _divergence(seen: float, stated: float) -> float:
    """Kullback-Leibler, between two coins."""
    sides = (seen, stated), (1 - seen, 1 - stated)
    return sum(p * math.log(p / q) if q > 0 else math.inf for p, q in sides if p > 0)


def _copy(env: Env) -> Env:
    try:
        env = copy.deepcopy(env)
    except (TypeError, copy.Error) as error:
        raise Error(
            f"{title(env)} cannot be copied ({error}), so its table cannot be checked against its "
            "steps. Pass one that is not rendering or recording."
        ) from None
    env.unwrapped.render_mode = None
    return env


def _disagreement(env: Env, how: str) -> Error:
    return Error(
        f"The table and the steps of {title(env)} disagree: {how}. Plan on the environment "
        "without that wrapper or option, or learn it as it is with train."
    )
