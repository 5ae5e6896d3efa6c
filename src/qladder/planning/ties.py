"""Ties at discount 1, where delay costs nothing: they go to the policy that ends soonest."""

from __future__ import annotations

import numpy as np

from qladder.model.arrays import Bools, Floats, Indices, reduce_rows, row_lengths, row_of_each
from qladder.planning.automatic import Automatic
from qladder.planning.bellman import advantages, q_value
from qladder.planning.graph import Graph
from qladder.planning.monitor import Monitor
from qladder.planning.proof import Answer, converge
from qladder.planning.system import NONE, System, follow, regroup
from qladder.planning.tolerance import Tolerance
from qladder.runtime.errors import ConvergenceError
from qladder.runtime.jit import kernel, signed

# Q-values with no known error tie within the first of these shares of their size. Where that
# leaves no way to end, they tie within the second, which is a solve's default accuracy.
CLOSE, NEAR = 1e-9, 1e-6
# Where ties that were not quite true cost too much, the margin for one shrinks by these shares.
MARGINS = (1.0, 1e-2, 1e-4, 0.0)


def hasten(system: System, answer: Answer, tol: float | None, monitor: Monitor) -> Answer:
    """The answer with the policy that ends soonest, of those proven to earn its values."""
    if row_lengths(system.first_pair).max() <= 1:
        return answer
    finite = np.isfinite(answer.values)
    gain, doubt = advantages(system, answer.values)
    gain[~np.isfinite(gain)] = np.nan
    values = np.where(finite, answer.values, 0.0)
    allowed = Tolerance(tol, system).allowed(float(np.abs(values).max()))
    # Neither a loose tolerance nor a huge value elsewhere may pass a worse pair off as a tie.
    size = np.repeat(np.abs(values), row_lengths(system.first_pair)) + np.abs(system.reward)
    margin = 2 * np.minimum(answer.accuracy, NEAR * size)
    held, tried = answer.policy[finite & (answer.policy != NONE)], None
    for share in MARGINS:
        tied = gain + doubt >= -share * margin
        tied[held] = True
        if np.count_nonzero(tied) == len(held) or _steps_follow_value(system, tied):
            break
        if tried is not None and np.array_equal(tied, tried):
            continue
        tried, policy = tied, soonest(system, tied, values <= share * answer.accuracy, monitor)
        policy = np.where(policy == NONE, answer.policy, policy)
        if np.array_equal(policy, answer.policy):
            break
        shortfall = _shortfall(system, np.where(finite, policy, NONE), values, allowed, monitor)
        if shortfall <= allowed:
            return answer._replace(policy=policy, bound=max(answer.bound, shortfall))
    return answer


def soonest_greedy(system: System, q: Floats, monitor: Monitor) -> Indices:
    """`soonest`, among the pairs that tie for their state's best Q-value."""
    owner = row_of_each(system.first_pair)
    values = reduce_rows(np.maximum, q, system.first_pair)
    best = values[owner]
    tied = q >= best - CLOSE * np.abs(best)
    ends = Graph(system).reaching(np.array([system.n]), tied)
    tied |= ~ends[owner] & (q >= best - NEAR * np.abs(best))
    return soonest(system, tied, values <= 0, monitor)


def soonest(system: System, tied: Bools, worthless: Bools, monitor: Monitor) -> Indices:
    """The policy of tied pairs with the least expected steps to the end, or NONE where none is.

    Where it cannot be sure to end, it makes instead for the end or a free loop of `worthless`
    states, and stays there.
    """
    owner, pairs = row_of_each(system.first_pair), np.flatnonzero(tied)
    graph = Graph(regroup(system, pairs, owner[pairs]))
    sure, usable = graph.sure_to_end()
    policy = np.full(system.n, NONE, np.uint32)
    if not sure.all():
        free = (system.reward[pairs] == 0) & (worthless & ~sure)[graph.owner]
        staying = pairs[graph.end_components(free)[1]][::-1]
        policy[owner[staying]] = staying
        pairs = pairs[usable | (~sure & (policy == NONE))[graph.owner]]
        usable = Graph(regroup(system, pairs, owner[pairs])).sure_to_end()[1]
    pairs = pairs[usable]
    policy[owner[pairs]] = pairs
    if (owner[pairs[1:]] == owner[pairs[:-1]]).any():
        timed = regroup(system, pairs, owner[pairs]).paying(np.full(len(pairs), -1.0))
        try:
            route = converge(timed, Automatic(), None, monitor.aside()).policy
        except ConvergenceError:  # even the soonest takes too long to count its steps
            return np.full(system.n, NONE, np.uint32)
        policy[route != NONE] = pairs[route[route != NONE]]
    return policy


def _steps_follow_value(system: System, tied: Bools) -> bool:
    """Whether tied pairs all pay one cost, and one prize on ending, so none can end sooner."""
    ending = system.probability * (system.successor == system.n)
    ending, reward = reduce_rows(np.add, ending, system.first_outcome)[tied], system.reward[tied]
    least, most = np.argmin(ending), np.argmax(ending)
    prize = (reward[most] - reward[least]) / (ending[most] - ending[least] or 1.0)
    step = reward - prize * ending
    return bool(np.ptp(step) < 1e-9 * abs(step[0]) > 1e-18 * abs(prize))


def _shortfall(
    system: System, policy: Indices, values: Floats, allowed: float, monitor: Monitor
) -> float:
    """A proven bound on how far a policy's own values lie below `values`."""
    graph = Graph(follow(system, policy))
    # What cannot reach a reward is worth exactly 0, and that includes its free loops.
    earns = graph.reaching(graph.owner[graph.system.reward != 0])[:-1]
    if not earns.any():
        return float(values.max())
    chain, start = follow(system, np.where(earns, policy, NONE)), np.where(earns, values, 0.0)
    try:
        own = converge(chain, Automatic(), allowed / 2, monitor.aside(), start)
    except ConvergenceError:
        return np.inf
    return float((values - own.values).max()) + own.bound


def dawdlers(system: System) -> Bools | None:
    """The states where play goes on, if a plan for a horizon could put off its end at no cost.

    A state that can only stay put, unpaid, is as good as the end.
    """
    if system.discount < 1 or system.reward.all() or row_lengths(system.first_pair).max() <= 1:
        return None
    first = system.first_outcome
    stays = (row_lengths(first) == 1) & (system.reward == 0)
    stays &= system.successor[first[:-1]] == row_of_each(system.first_pair)
    over = reduce_rows(np.logical_and, stays, system.first_pair, True)
    return ~over if system.can_end or over.any() else None


@kernel
def hasten_step(
    system: System,
    goes_on: Bools,
    rounding: float,
    values: Floats,
    steps: Floats,
    policy: Indices,
    out: Floats,
) -> None:
    """Under a horizon, move each state to the pair that ties with its own and ends soonest.

    `values` and the expected `steps` are those after this step. Those before it go to `out`.
    """
    for state in range(len(policy)):
        if not goes_on[state]:
            continue
        held = signed(policy[state])
        bar, least = q_value(system, values, held), np.inf
        bar -= rounding * abs(bar)
        for pair in range(signed(system.first_pair[state]), signed(system.first_pair[state + 1])):
            if pair == held or q_value(system, values, pair) >= bar:
                left = 1.0
                for outcome in range(system.first_outcome[pair], system.first_outcome[pair + 1]):
                    left += system.probability[outcome] * steps[system.successor[outcome]]
                if left < least * (1 - rounding):
                    policy[state], least = pair, left
        out[state] = least
