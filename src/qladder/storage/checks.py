"""Whether a record that was read holds together. Kernels check no bounds, so this must."""

import numpy as np
from numpy.typing import NDArray

from qladder.model.arrays import Ints, reduce_rows, row_lengths
from qladder.model.log import Log
from qladder.model.mdp import MDP, Spaces
from qladder.model.names import Names
from qladder.model.policy import BasePolicy, Policy
from qladder.results.learned import Learned, ValueTable
from qladder.results.run import Episodes, Rollout, Run
from qladder.results.solution import Evaluation, Solution
from qladder.results.study import Study


def need(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"its {what} cannot be right")


def arrays(record: object, kind: type, shape: tuple[int, ...], names: str) -> None:
    """Check the type and shape of some attributes. A name that ends in "?" may be None."""
    for name in names.split():
        array = getattr(record, name.rstrip("?"))
        if array is not None or not name.endswith("?"):
            need(np.issubdtype(array.dtype, kind) and array.shape == shape, name.rstrip("?"))


def _within(array: NDArray[np.number], low: float, high: float, what: str) -> None:
    need(not array.size or low <= array.min() <= array.max() <= high, what)


def _rising(entries: Ints, first: Ints) -> bool:
    """Within each row."""
    falls = np.flatnonzero(entries[1:] <= entries[:-1]) + 1
    return bool(np.isin(falls, first, kind="table").all())


def _sizes(spaces: Spaces) -> tuple[int, int]:
    return len(spaces.states), len(spaces.actions)


def discount(record: MDP | BasePolicy | Rollout) -> None:
    need(record.discount is None or 0 <= record.discount <= 1, "discount")


def spaces(given: Spaces) -> None:
    for names in (given.states, given.actions):
        need(isinstance(names, Names) and 0 < len(names) < 2**32, "names")
        need(isinstance(names[:], range) or len(set(names)) == len(names), "names")


def model(mdp: MDP) -> None:
    states, actions = _sizes(mdp.spaces)
    pairs, outcomes = mdp.pair_action.size, mdp.successor.size
    arrays(mdp, np.uint32, (states + 1,), "first_pair")
    arrays(mdp, np.uint32, (pairs,), "pair_action")
    arrays(mdp, np.uint32, (pairs + 1,), "first_outcome")
    arrays(mdp, np.uint32, (outcomes,), "successor")
    arrays(mdp, np.uint32, (int(np.count_nonzero(mdp.successor == states)),), "final_state")
    arrays(mdp, np.float64, (states,), "start")
    arrays(mdp, np.float64, (pairs,), "pair_reward")
    arrays(mdp, np.float64, (outcomes,), "probability outcome_reward?")
    for first, count in ((mdp.first_pair, pairs), (mdp.first_outcome, outcomes)):
        need(first[0] == 0 and first[-1] == count and (first[1:] >= first[:-1]).all(), "offsets")
    need(row_lengths(mdp.first_outcome).all(), "offsets")
    _within(mdp.pair_action, 0, actions - 1, "actions")
    need(_rising(mdp.pair_action, mdp.first_pair), "actions")
    _within(mdp.successor, 0, states, "next states")
    _within(mdp.final_state, 0, states - 1, "next states")
    need(not np.append(mdp.terminal, False)[mdp.successor].any(), "next states")
    need(not mdp.ascending or _rising(mdp.successor, mdp.first_outcome), "next states")
    sums = np.append(reduce_rows(np.add, mdp.probability, mdp.first_outcome), mdp.start.sum())
    _within(sums, 1 - 1e-6, 1 + 1e-6, "probabilities")
    _within(np.append(mdp.probability.min(initial=1), mdp.start), 0, 1 + 1e-6, "probabilities")
    need(np.isfinite(mdp.pair_reward).all(), "rewards")
    need(mdp.outcome_reward is None or np.isfinite(mdp.outcome_reward).all(), "rewards")
    discount(mdp)
    if mdp.evidence is not None:
        arrays(mdp.evidence, np.number, (pairs,), "rows samples scatter")


def _actions(table: Ints, spaces: Spaces) -> None:
    states, actions = _sizes(spaces)
    need(table.dtype.kind in "iu" and table.ndim <= 2 and table.shape[-1] == states, "actions")
    _within(table, -1, actions - 1, "actions")


def policy(policy: Policy) -> None:
    _actions(policy.table, policy.spaces)
    discount(policy)
    if policy.q is not None:
        arrays(policy.q, np.float64, (*policy.table.shape, len(policy.spaces.actions)), "values")


def evaluation(result: Evaluation) -> None:
    states, steps = result.mdp.n_states, result.criterion.horizon or 0
    arrays(result, np.float64, (states,), "values bias?")
    arrays(result, np.float64, (steps + 1, states), "values_by_step" + "?" * (not steps))
    if result.choices is not None and result.choices.dtype.kind == "f":
        arrays(result, np.float64, _sizes(result.mdp.spaces), "choices")
    elif result.choices is not None:
        _actions(result.choices, result.mdp.spaces)


def solution(solution: Solution) -> None:
    evaluation(solution)
    _actions(solution.choices, solution.mdp.spaces)


def _episodes(result: Episodes) -> None:
    arrays(result, np.generic, (len(result.returns),), "returns lengths truncated")


def rollout(played: Rollout) -> None:
    _episodes(played)
    discount(played)
    arrays(played, np.float64, played.returns.shape, "discounted_returns")


def run(run: Run) -> None:
    _episodes(run)
    need(isinstance(run.learned, Learned), "result")
    if not isinstance(run.learned, ValueTable):
        need(isinstance(run.policy, BasePolicy), "policy")
    elif run.spaces is not None:
        states, actions = _sizes(run.spaces)
        arrays(run, np.generic, (states, actions if run.target is None else 1), "q visits?")
        if run.choices is not None:
            _actions(run.choices, run.spaces)


def study(study: Study) -> None:
    for name in study.algorithms:
        columns = study.returns, study.greedy, study.never_ends, study.failures, study.seconds
        need(all(len(column[name]) == len(study.seeds) for column in columns), "results")
    for table in study.policies.values():
        assert study.spaces is not None
        _actions(table, study.spaces)


def log(log: Log) -> None:
    states, actions = _sizes(log.spaces)
    arrays(log, np.integer, (len(log),), "state action next_state episode")
    arrays(log, np.bool_, (len(log),), "terminated truncated first?")
    arrays(log, np.float64, (len(log),), "reward probability?")
    _within(log.state, 0, states - 1, "states")
    _within(log.next_state, -1, states - 1, "states")
    _within(log.action, 0, actions - 1, "actions")
    _within(log.episode, 0, 2**31, "episodes")
