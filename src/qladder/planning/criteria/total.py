"""The total reward, at discount 1.

The Bellman equation has one solution only if every loop loses and every state can end. So loops
that pay nothing are merged into states that may stop, loops that do not lose are refused, and
states that cannot be sure to end are set aside as worth -inf. What is left is a shortest path
problem, which has the error bound.
"""

import numpy as np

from qladder.model.arrays import Floats, Indices, Ints
from qladder.planning.bellman import Bellman
from qladder.planning.criteria import Answer, OptimalityCriterion, Options
from qladder.planning.criteria.howard import howard
from qladder.planning.criteria.shortest_path import shortest_path
from qladder.planning.criteria.ties import break_ties
from qladder.planning.graph import Graph, Quotient
from qladder.planning.kernels import step_cost
from qladder.planning.monitor import Monitor, Snapshot
from qladder.planning.system import NONE, pairs_of
from qladder.results.solution import Criterion


class EndlessLoop(Exception):
    """A loop through `state` that gains without end or, if not `gains`, has no total."""

    def __init__(self, state: int, *, gains: bool) -> None:
        self.state, self.gains = state, gains


class Total(OptimalityCriterion):
    record = Criterion(1.0)

    def solve(self, bellman: Bellman, options: Options) -> Answer:
        system, monitor, start = bellman.system, bellman.monitor, options.start
        graph, quotient = Graph(system), None
        owner = graph.owner
        if not step_cost(system)[0] > 0:  # where every step costs, every loop loses
            label, inside = graph.end_components(system.reward == 0)
            if inside.any():
                quotient = Quotient(graph, label, inside, np.zeros(system.n))
                graph = Graph(quotient.system)
                owner = np.append(owner, 0)[np.minimum(quotient.source, len(owner))]
                if start is not None:
                    start = np.bincount(label, start) / np.bincount(label)
            _refuse_endless_loops(graph, owner, monitor)

        finite, usable = graph.sure_to_end()
        kept = np.flatnonzero(usable)
        reduced = graph.system if finite.all() else graph.system.regroup(kept, graph.owner[kept])

        def lift(values: Floats, policy: Indices) -> Snapshot:
            if not finite.all():
                values[~finite] = -np.inf
                policy[policy != NONE] = kept[pairs_of(policy)]
                policy[~finite] = graph.system.first_pair[:-1][~finite]
            return (values[quotient.label], quotient.lift(policy)) if quotient else (values, policy)

        if start is not None:
            start = np.where(np.diff(reduced.first_pair) > 0, start, 0.0)
        if len(kept):
            answer = shortest_path(Bellman(reduced, monitor), options._replace(start=start))
        else:
            answer = Answer(np.zeros(reduced.n), np.full(reduced.n, NONE, np.uint32), 0.0, 0.0)
        if monitor.history:
            monitor.history[:] = [lift(*snapshot) for snapshot in monitor.history]
        answer = Answer(*lift(answer.values, answer.policy), answer.bound, answer.accuracy)
        return break_ties(bellman, answer, options.tol)


def _refuse_endless_loops(graph: Graph, named_state: Ints, monitor: Monitor) -> None:
    """Raise unless every loop loses. `named_state` is the state to blame for each pair."""
    system = graph.system
    if system.reward.max() <= 0:
        return
    label, inside = graph.end_components(np.ones(len(system.reward), bool))
    label = label[graph.owner]
    pairs = np.flatnonzero(inside & np.isin(label, label[inside & (system.reward > 0)]))
    if not len(pairs):
        return
    loops = Bellman(system.regroup(pairs, graph.owner[pairs]), monitor.aside())
    best = howard(loops)
    gain, error = loops.advantages(best.bias)
    # Within a component, the best gain is at most the largest advantage, whatever the values.
    suspects = label[pairs][gain + error >= 0]
    if len(suspects):
        taken = best.policy[best.recurrent & (best.policy != NONE)]
        taken = taken[np.isin(label[pairs[taken]], suspects)]
        surely = gain[taken] - 1e3 * error[taken] > 0
        blamed = taken[np.lexsort((loops.reward[taken], surely))[-1]]
        raise EndlessLoop(int(named_state[pairs[blamed]]), gains=bool(surely.any()))
