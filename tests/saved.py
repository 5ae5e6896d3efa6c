"""One small thing of each kind that can be saved, and a deep comparison of two."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache

import numpy as np

import qladder as ql
from qladder.model.names import Names

# The battery of Sutton and Barto's Example 3.3, whose values at discount 0.9 are known.
BATTERY = {
    ("high", "search"): [(0.8, "high", 5), (0.2, "low", 5)],
    ("high", "wait"): [(1, "high", 2)],
    ("low", "search"): [(0.4, "low", 5), (0.6, "high", -3)],
    ("low", "wait"): [(1, "low", 2)],
    ("low", "recharge"): [(1, "high", 0)],
}
VALUES, ACTIONS = [42.372881, 38.135593], {"high": "search", "low": "recharge"}
TINY_DQN = {"hidden": (8,), "buffer_size": 400, "batch_size": 16, "n_envs": 2, "n_step": 1}


def battery():
    def offered(state):
        return [action for at, action in BATTERY if at == state]

    return ql.from_function(
        lambda *pair: BATTERY[pair], start="high", actions=offered, discount=0.9
    )


@cache
def things():
    mdp, half = battery(), {"seed": 0, "max_episode_steps": 50}
    best = ql.solve(mdp, ql.PolicyIteration())
    log = ql.rollout(mdp, episodes=20, log=True, **half).log
    half["callback"] = lambda status: status.steps >= 1000
    deep = ql.train(mdp, ql.DQN(**TINY_DQN, learning_rate=0.02), steps=20_000, **half)
    learners = {"q": ql.QLearning(), "sarsa": ql.Grid(ql.Sarsa(), lam=[0, 0.5])}
    return {
        "model": mdp,
        "solution": best,
        "evaluation": ql.evaluate(mdp, best, average=True),
        "policy": best.policy,
        "timed-policy": ql.solve(mdp, horizon=3).policy,
        "run": ql.train(mdp, ql.QLearning(), steps=100_000, scores=200, evaluations=100, **half),
        "deep-run": deep,
        "network-policy": deep.network,
        "study": ql.compare(mdp, learners, steps=2000, seeds=3, max_episode_steps=50, scores=2),
        "log": log,
        "logged-solution": ql.solve(ql.from_log(log), discount=0.9),
        "grid": ql.problems.cliff(),
        "board": ql.problems.snakes(jumps={4: 14}),
    }


def assert_same(one, other, place="it"):
    if callable(one) and hasattr(one, "__self__"):  # a solution's policy's Q-values
        one = type(other)(one.__self__.q_by_step())
    if isinstance(one, np.generic):
        one = one.item()
    assert type(one) is type(other), place
    if is_dataclass(one):
        one, other = ({f.name: getattr(x, f.name) for f in fields(x)} for x in (one, other))
    if isinstance(one, Mapping):
        assert list(one) == list(other), place
        for key in one:
            assert_same(one[key], other[key], f"{place}.{key}")
    elif isinstance(one, list | tuple | Names):
        for i, pair in enumerate(zip(one, other, strict=True)):
            assert_same(*pair, f"{place}[{i}]")
    elif isinstance(one, np.ndarray):
        np.testing.assert_array_equal(one, other, err_msg=place, strict=True)
    else:
        assert repr(one) == repr(other), place
