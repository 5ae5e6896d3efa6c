"""Whether a record that was read holds together. Kernels check no bounds, so this must."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from qladder.model.arrays import reduce_rows, row_lengths
from qladder.model.mdp import MDP, Spaces
from qladder.model.names import Names
from qladder.storage.own_code import missing_code

MOST_PIXELS = 2**26


def check(tag: str, record: Any) -> None:
    if tag in _CHECKS:
        _CHECKS[tag](record)


def _need(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"its {what} cannot be right")


def _arrays(record: Any, kind: Any, shape: tuple[int, ...], names: str) -> None:
    """A name that ends in a question mark may be None."""
    for name in names.split():
        array = getattr(record, name.rstrip("?"))
        if array is not None or not name.endswith("?"):
            _need(np.issubdtype(array.dtype, kind) and array.shape == shape, name.rstrip("?"))


def _within(array: Any, low: float, high: float, what: str) -> None:
    _need(not array.size or low <= array.min() <= array.max() <= high, what)


def _rising(entries: Any, first: Any) -> bool:
    """Within each row."""
    falls = np.flatnonzero(entries[1:] <= entries[:-1]) + 1
    return bool(np.isin(falls, first, kind="table").all())


def _sizes(spaces: Spaces) -> tuple[int, int]:
    return len(spaces.states), len(spaces.actions)


def _discount(record: Any) -> None:
    _need(record.discount is None or 0 <= record.discount <= 1, "discount")


def _spaces(spaces: Spaces) -> None:
    for names in (spaces.states, spaces.actions):
        _need(isinstance(names, Names) and 0 < len(names) < 2**32, "names")
        _need(isinstance(names[:], range) or len(set(names)) == len(names), "names")


def _model(mdp: MDP) -> None:
    (states, actions), pairs, outcomes = (
        _sizes(mdp.spaces),
        mdp.pair_action.size,
        mdp.successor.size,
    )
    _arrays(mdp, np.uint32, (states + 1,), "first_pair")
    _arrays(mdp, np.uint32, (pairs,), "pair_action")
    _arrays(mdp, np.uint32, (pairs + 1,), "first_outcome")
    _arrays(mdp, np.uint32, (outcomes,), "successor")
    _arrays(mdp, np.uint32, (int(np.count_nonzero(mdp.successor == states)),), "final_state")
    _arrays(mdp, np.float64, (states,), "start")
    _arrays(mdp, np.float64, (pairs,), "pair_reward")
    _arrays(mdp, np.float64, (outcomes,), "probability outcome_reward?")
    for first, count in ((mdp.first_pair, pairs), (mdp.first_outcome, outcomes)):
        _need(first[0] == 0 and first[-1] == count and (first[1:] >= first[:-1]).all(), "offsets")
    _need(row_lengths(mdp.first_outcome).all(), "offsets")
    _within(mdp.pair_action, 0, actions - 1, "actions")
    _need(_rising(mdp.pair_action, mdp.first_pair), "actions")
    _within(mdp.successor, 0, states, "next states")
    _within(mdp.final_state, 0, states - 1, "next states")
    _need(not np.append(mdp.terminal, False)[mdp.successor].any(), "next states")
    _need(not mdp.ascending or _rising(mdp.successor, mdp.first_outcome), "next states")
    sums = np.append(reduce_rows(np.add, mdp.probability, mdp.first_outcome), mdp.start.sum())
    _within(sums, 1 - 1e-6, 1 + 1e-6, "probabilities")
    _within(np.append(mdp.probability.min(initial=1), mdp.start), 0, 1 + 1e-6, "probabilities")
    _need(np.isfinite(mdp.pair_reward).all(), "rewards")
    _need(mdp.outcome_reward is None or np.isfinite(mdp.outcome_reward).all(), "rewards")
    _discount(mdp)
    if mdp.evidence is not None:
        _arrays(mdp.evidence, np.number, (pairs,), "rows samples scatter")


def _actions(table: Any, spaces: Spaces) -> None:
    states, actions = _sizes(spaces)
    _need(table.dtype.kind in "iu" and table.ndim <= 2 and table.shape[-1] == states, "actions")
    _within(table, -1, actions - 1, "actions")


def _policy(policy: Any) -> None:
    _actions(policy.table, policy.spaces)
    _discount(policy)
    if policy.q is not None:
        _arrays(policy.q, np.float64, (*policy.table.shape, len(policy.spaces.actions)), "values")


def _evaluation(result: Any) -> None:
    states, steps = result.mdp.n_states, result.criterion.horizon or 0
    _arrays(result, np.float64, (states,), "values bias?")
    _arrays(result, np.float64, (steps + 1, states), "values_by_step" + "?" * (not steps))
    if result.choices is not None and result.choices.dtype.kind == "f":
        _arrays(result, np.float64, _sizes(result.mdp.spaces), "choices")
    elif result.choices is not None:
        _actions(result.choices, result.mdp.spaces)


def _solution(solution: Any) -> None:
    _evaluation(solution)
    _actions(solution.choices, solution.mdp.spaces)


def _episodes(result: Any) -> None:
    _arrays(result, np.generic, (len(result.returns),), "returns lengths truncated")


def _rollout(played: Any) -> None:
    _episodes(played)
    _discount(played)
    _arrays(played, np.float64, played.returns.shape, "discounted_returns")


def _run(run: Any) -> None:
    _episodes(run)
    if run.spaces is None:
        _need(run.network.architecture, "network")
    else:
        states, actions = _sizes(run.spaces)
        _arrays(run, np.generic, (states, actions if run.target is None else 1), "q visits?")
        if run.choices is not None:
            _actions(run.choices, run.spaces)


def _study(study: Any) -> None:
    for name in study.algorithms:
        columns = study.returns, study.greedy, study.never_ends, study.failures, study.seconds
        _need(all(len(column[name]) == len(study.seeds) for column in columns), "results")
    for table in study.policies.values():
        _actions(table, study.spaces)


def _log(log: Any) -> None:
    states, actions = _sizes(log.spaces)
    _arrays(log, np.integer, (len(log),), "state action next_state episode")
    _arrays(log, np.bool_, (len(log),), "terminated truncated first?")
    _arrays(log, np.float64, (len(log),), "reward probability?")
    _within(log.state, 0, states - 1, "states")
    _within(log.next_state, -1, states - 1, "states")
    _within(log.action, 0, actions - 1, "actions")
    _within(log.episode, 0, 2**31, "episodes")


def _network(policy: Any) -> None:
    _discount(policy)
    architecture, encoding = policy.architecture, policy.architecture.encoding
    _arrays(policy.actor.scaling, np.float32, (encoding.width,), "mean variance")
    sizes = [math.prod(part.shape) for part in encoding.images]
    _need(max(*sizes, sum(encoding.counts), encoding.n_actions) <= MOST_PIXELS, "spaces")
    _need(architecture.network is missing_code or policy.fits, "weights")


_CHECKS: dict[str, Any] = {
    "spaces": _spaces,
    "model": _model,
    "belief-model": _model,
    "policy": _policy,
    "evaluation": _evaluation,
    "solution": _solution,
    "rollout": _rollout,
    "run": _run,
    "study": _study,
    "log": _log,
    "network-policy": _network,
}
