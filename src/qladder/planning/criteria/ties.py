"""Ties at discount 1, where delay costs nothing: they go to the policy that ends soonest."""

import numpy as np

from qladder.model.arrays import Bools, Floats, Indices, reduce_rows, row_lengths, row_of_each
from qladder.planning.bellman import Bellman
from qladder.planning.criteria import Answer, Options
from qladder.planning.criteria.shortest_path import shortest_path
from qladder.planning.criteria.tolerance import Tolerance
from qladder.planning.graph import Graph
from qladder.planning.system import NONE, pairs_of
from qladder.runtime.errors import ConvergenceError

# Q-values with no known error tie within the first of these shares of their size. Where that
# leaves no way to end, they tie within the second, which is a solve's default accuracy.
CLOSE, NEAR = 1e-9, 1e-6
# Where ties that were not quite true cost too much, the margin for one shrinks by these shares.
MARGINS = (1.0, 1e-2, 1e-4, 0.0)


def break_ties(bellman: Bellman, answer: Answer, tol: float | None) -> Answer:
    """The answer with the policy that ends soonest, of those proven to earn its values."""
    if row_lengths(bellman.first_pair).max() <= 1:
        return answer
    finite = np.isfinite(answer.values)
    gain, error = bellman.advantages(answer.values)
    gain[~np.isfinite(gain)] = np.nan
    values = np.where(finite, answer.values, 0.0)
    allowed = Tolerance(tol, bellman).allowed(float(np.abs(values).max()))
    # Neither a loose tolerance nor a huge value elsewhere may pass a worse pair off as a tie.
    size = np.repeat(np.abs(values), row_lengths(bellman.first_pair)) + np.abs(bellman.reward)
    margin = 2 * np.minimum(answer.accuracy, NEAR * size)
    held, tried = answer.policy[finite & (answer.policy != NONE)], None
    for share in MARGINS:
        tied = gain + error >= -share * margin
        tied[held] = True
        if np.count_nonzero(tied) == len(held) or _steps_follow_value(bellman, tied):
            break
        if tried is not None and np.array_equal(tied, tried):
            continue
        tried, policy = tied, soonest(bellman, tied, values <= share * answer.accuracy)
        policy = np.where(policy == NONE, answer.policy, policy)
        if np.array_equal(policy, answer.policy):
            break
        shortfall = _shortfall(bellman, np.where(finite, policy, NONE), values, allowed)
        if shortfall <= allowed:
            return answer._replace(policy=policy, bound=max(answer.bound, shortfall))
    return answer


def soonest_greedy(bellman: Bellman, q: Floats) -> Indices:
    """`soonest`, among the pairs that tie for their state's best Q-value."""
    owner = row_of_each(bellman.first_pair)
    values = reduce_rows(np.maximum, q, bellman.first_pair)
    best = values[owner]
    tied = q >= best - CLOSE * np.abs(best)
    ends = Graph(bellman.system).reaching_end(tied)
    tied |= ~ends[owner] & (q >= best - NEAR * np.abs(best))
    return soonest(bellman, tied, values <= 0)


def soonest(bellman: Bellman, tied: Bools, worthless: Bools) -> Indices:
    """The policy of tied pairs with the least expected steps to the end, or NONE where none is.

    Where it cannot be sure to end, it makes instead for the end or a free loop of `worthless`
    states, and stays there.
    """
    system, owner, pairs = bellman.system, row_of_each(bellman.first_pair), np.flatnonzero(tied)
    graph = Graph(system.regroup(pairs, owner[pairs]))
    sure, usable = graph.sure_to_end()
    policy = np.full(system.n, NONE, np.uint32)
    if not sure.all():
        free = (bellman.reward[pairs] == 0) & (worthless & ~sure)[graph.owner]
        staying = pairs[graph.end_components(free)[1]][::-1]
        policy[owner[staying]] = staying
        pairs = pairs[usable | (~sure & (policy == NONE))[graph.owner]]
        usable = Graph(system.regroup(pairs, owner[pairs])).sure_to_end()[1]
    pairs = pairs[usable]
    policy[owner[pairs]] = pairs
    if (owner[pairs[1:]] == owner[pairs[:-1]]).any():
        timed = system.regroup(pairs, owner[pairs]).with_reward(np.full(len(pairs), -1.0))
        try:
            route = shortest_path(Bellman(timed, bellman.monitor.aside()), Options()).policy
        except ConvergenceError:  # even the soonest takes too long to count its steps
            return np.full(system.n, NONE, np.uint32)
        policy[route != NONE] = pairs[pairs_of(route)]
    return policy


def _steps_follow_value(bellman: Bellman, tied: Bools) -> bool:
    """Whether tied pairs all pay one cost, and one prize on ending, so none can end sooner."""
    ending, reward = bellman.system.ending_probability()[tied], bellman.reward[tied]
    least, most = np.argmin(ending), np.argmax(ending)
    prize = (reward[most] - reward[least]) / (ending[most] - ending[least] or 1.0)
    step = reward - prize * ending
    return bool(np.ptp(step) < 1e-9 * abs(step[0]) > 1e-18 * abs(prize))


def _shortfall(bellman: Bellman, policy: Indices, values: Floats, allowed: float) -> float:
    """A proven bound on how far a policy's own values lie below `values`."""
    graph = Graph(bellman.chain(policy))
    # What cannot reach a reward is worth exactly 0, and that includes its free loops.
    earns = graph.reaching(graph.owner[graph.system.reward != 0])[:-1]
    if not earns.any():
        return float(values.max())
    chain, start = bellman.chain(np.where(earns, policy, NONE)), np.where(earns, values, 0.0)
    options = Options(tol=allowed / 2, start=start)
    try:
        own = shortest_path(Bellman(chain, bellman.monitor.aside()), options)
    except ConvergenceError:
        return np.inf
    return float((values - own.values).max()) + own.bound
