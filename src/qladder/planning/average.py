"""The long-run average reward per step, with a proven bound on it."""

from __future__ import annotations

import numpy as np

from qladder.model.arrays import EPS, Floats, offsets, row_lengths, row_of_each
from qladder.planning.automatic import Automatic
from qladder.planning.bellman import advantages
from qladder.planning.graph import Graph
from qladder.planning.howard import LongRun, howard, long_run
from qladder.planning.iterate import Iterate, Method
from qladder.planning.monitor import Monitor
from qladder.planning.proof import Answer, converge, unprovable
from qladder.planning.quotient import Quotient
from qladder.planning.system import NONE, System, assemble, follow
from qladder.planning.tolerance import DEFAULT_ERROR, Tolerance


def solve_average(
    system: System, method: Method, tol: float | None, monitor: Monitor, start: Floats | None = None
) -> Answer:
    """The gain of each state as `values`, with the bias of the policy. `start` is a bias."""
    if not method.exact:
        return _by_sweeps(system, method, tol, monitor, start)
    policy = None
    if start is not None or not isinstance(method, Automatic):
        iterate = Iterate(system, Tolerance(tol, system), monitor.aside(), start)
        iterate.improve(0.0)
        policy = iterate.policy
    run = howard(system, monitor, policy)
    allowed = _allowed(system, run, tol)
    bound = _gain_bound(system, run, run.bias, allowed, monitor)
    if not bound <= allowed:
        raise unprovable(bound, allowed)
    return Answer(run.gain, run.policy, bound, bound, run.bias)


def _by_sweeps(
    system: System, method: Method, tol: float | None, monitor: Monitor, start: Floats | None
) -> Answer:
    """Sweep until the values rise by the gain at each step. It looks at ever longer intervals."""
    lazy = _lazy(system)
    iterate = Iterate(lazy, Tolerance(tol, lazy), monitor, start)
    evaluate = method.evaluator(iterate)
    look_at, allowed = 1, 0.0
    while True:
        iterate.improve(iterate.noise)
        monitor.swept(iterate.snapshot)
        monitor.iterated(iterate.high - iterate.low, allowed)
        if monitor.iterations >= look_at:
            look_at *= 2
            run = long_run(system, iterate.policy.copy())
            allowed = _allowed(system, run, tol)
            rise = 2 * (iterate.values - iterate.previous)[:-1]
            if np.abs(rise - run.gain).max() <= allowed + 4 * iterate.noise:
                biases = run.bias, iterate.previous[:-1]
                bound = min(_gain_bound(system, run, bias, allowed, monitor) for bias in biases)
                if bound <= allowed:
                    return Answer(run.gain, run.policy, bound, bound, run.bias)
                if allowed < iterate.noise:
                    raise unprovable(bound, allowed)
        evaluate()


def _lazy(system: System) -> System:
    """The system, staying put half the time: no period, half the gain, and the same bias."""
    ends = system.first_outcome[1:].astype(np.intp)
    return assemble(
        system.first_pair,
        offsets(row_lengths(system.first_outcome) + 1),
        np.insert(system.successor, ends, row_of_each(system.first_pair)),
        np.insert(system.probability / 2, ends, 0.5),
        system.reward / 2,
        1.0,
    )


def _allowed(system: System, run: LongRun, tol: float | None) -> float:
    if tol is not None:
        return tol
    # The gain may be zero, so the rewards set the scale too.
    paid = np.abs(system.reward[run.policy[run.policy != NONE]])
    typical = float(np.quantile(paid[paid > 0], 0.1, method="lower")) if paid.any() else 0.0
    floor = 1000 * system.rounding * float(paid.max())  # what one huge penalty leaves provable
    return max(DEFAULT_ERROR * max(float(np.abs(run.gain).max()), typical), floor)


def _gain_bound(
    system: System, run: LongRun, bias: Floats, allowed: float, monitor: Monitor
) -> float:
    """How far `run.gain` can be from the best gain, and from its policy's own.

    Whatever `bias` is, no policy gains more than the largest advantage among the pairs that it
    keeps taking, nor less than the least.
    """
    advantage, doubt = advantages(system, bias)
    taken = run.policy[run.policy != NONE]
    high, low = advantage + doubt, (advantage - doubt)[taken]
    ended = [0.0] if system.can_end else []
    gain = run.gain[run.policy != NONE]
    bound = max(max([high.max(), *ended]) - gain.min(), gain.max() - min([low.min(), *ended]))
    if not bound <= allowed / 2:
        above = _best_ending(system, high, allowed, monitor) - run.gain
        below = _best_ending(follow(system, run.policy), -low, allowed, monitor) + run.gain
        bound = max(above.max(), below.max(), 0.0)
    return float(bound + EPS * np.abs(gain).max())


def _best_ending(system: System, ceiling: Floats, allowed: float, monitor: Monitor) -> Floats:
    """From each state, at least the most to expect of the end component where play stays.

    A component is worth the largest `ceiling` of its pairs.
    """
    graph = Graph(system.paying(np.zeros(len(ceiling))))
    label, inside = graph.end_components(np.ones(len(ceiling), bool))
    staying = np.full(system.n, -np.inf)
    np.maximum.at(staying, label[graph.owner[inside]], ceiling[inside])
    merged = Quotient(graph, label, inside, staying).system
    answer = converge(merged, Automatic(), allowed / 1000 or None, monitor.aside())
    return answer.values[label] + answer.bound
