"""The long-run average reward per step (Puterman, chapters 8 and 9)."""

import numpy as np

from qladder.model.arrays import EPS, Floats
from qladder.planning.bellman import Backup, Bellman
from qladder.planning.criteria import Answer, OptimalityCriterion, Options
from qladder.planning.criteria.howard import LongRun, howard, long_run
from qladder.planning.criteria.refinement import unprovable
from qladder.planning.criteria.shortest_path import shortest_path
from qladder.planning.criteria.tolerance import DEFAULT_ERROR
from qladder.planning.graph import Graph, Quotient
from qladder.planning.methods.automatic import Automatic
from qladder.planning.monitor import Monitor
from qladder.planning.system import NONE, System, pairs_of
from qladder.results.solution import Criterion


class Average(OptimalityCriterion):
    """The answer's values are the gains, and a start is a bias."""

    record = Criterion(1.0, average=True)

    def solve(self, bellman: Bellman, options: Options) -> Answer:
        if not options.method.exact:
            stop = _SteadyGain(bellman, options.tol)
            options.method.run(bellman.aperiodic(), stop, options.start)
            return stop.answer
        policy = None
        if options.start is not None or not isinstance(options.method, Automatic):
            first = bellman.copy(bellman.monitor)
            policy = first.backup(*first.initial(options.start), 0.0, count=False).policy
        run = howard(bellman, policy)
        allowed = _allowed(bellman, run, options.tol)
        bound = _error_bound(bellman, run, run.bias, allowed)
        if not bound <= allowed:
            raise unprovable(bound, allowed)
        return Answer(run.gain, run.policy, bound, bound, run.bias)


class _SteadyGain:
    """The rule to stop once each backup adds the gain. It looks at ever longer intervals."""

    def __init__(self, bellman: Bellman, tol: float | None) -> None:
        self._bellman, self._tol, self._look_at = bellman, tol, 1
        self.target = self.tie = 0.0

    def converged(self, backup: Backup) -> bool:
        bellman, self.tie = self._bellman, backup.rounding_error
        bellman.monitor.iterated(backup.high - backup.low, self.target)
        if bellman.monitor.iterations < self._look_at:
            return False
        self._look_at *= 2
        run = long_run(bellman, backup.policy.copy())
        self.target = allowed = _allowed(bellman, run, self._tol)
        rise = 2 * (backup.values - backup.previous)[:-1]  # the aperiodic form has half the gain
        if not np.abs(rise - run.gain).max() <= allowed + 4 * backup.rounding_error:
            return False
        biases = run.bias, backup.previous[:-1]
        bound = min(_error_bound(bellman, run, bias, allowed) for bias in biases)
        if not bound <= allowed and allowed < backup.rounding_error:
            raise unprovable(bound, allowed)
        self.answer = Answer(run.gain, run.policy, bound, bound, run.bias)
        return bound <= allowed


def _allowed(bellman: Bellman, run: LongRun, tol: float | None) -> float:
    if tol is not None:
        return tol
    # The gain may be zero, so the rewards set the scale too.
    sizes = np.abs(bellman.reward[pairs_of(run.policy)])
    typical = float(np.quantile(sizes[sizes > 0], 0.1, method="lower")) if sizes.any() else 0.0
    floor = 1000 * bellman.rounding * float(sizes.max())  # what one huge penalty leaves provable
    return max(DEFAULT_ERROR * max(float(np.abs(run.gain).max()), typical), floor)


def _error_bound(bellman: Bellman, run: LongRun, bias: Floats, allowed: float) -> float:
    """How far `run.gain` can be from the best gain, and from its policy's own.

    Whatever `bias` is, no policy gains more than the largest advantage among the pairs that it
    keeps taking, nor less than the least.
    """
    advantage, error = bellman.advantages(bias)
    high, low = advantage + error, (advantage - error)[pairs_of(run.policy)]
    ended = [0.0] if bellman.can_end else []
    gain = run.gain[run.policy != NONE]
    bound = max(max([high.max(), *ended]) - gain.min(), gain.max() - min([low.min(), *ended]))
    if not bound <= allowed / 2:
        above = _best_component(bellman.system, high, allowed, bellman.monitor) - run.gain
        chain = bellman.chain(run.policy)
        below = _best_component(chain, -low, allowed, bellman.monitor) + run.gain
        bound = max(above.max(), below.max(), 0.0)
    return float(bound + EPS * np.abs(gain).max())


def _best_component(system: System, worth: Floats, allowed: float, monitor: Monitor) -> Floats:
    """From each state, an upper bound on the expected worth of the end component where play stays.

    A component has the largest `worth` of its pairs.
    """
    graph = Graph(system.with_reward(np.zeros(len(worth))))
    label, inside = graph.end_components(np.ones(len(worth), bool))
    staying = np.full(system.n, -np.inf)
    np.maximum.at(staying, label[graph.owner[inside]], worth[inside])
    merged = Bellman(Quotient(graph, label, inside, staying).system, monitor.aside())
    answer = shortest_path(merged, Options(tol=allowed / 1000 or None))
    return answer.values[label] + answer.bound
