"""The long run of a one-action system: its closed classes, and averages over them."""

from functools import cached_property

import numpy as np

from qladder.model.arrays import Floats, Ints, reduce_rows, row_lengths, row_of_each
from qladder.planning.graph import Graph, components
from qladder.planning.linalg.equations import Equations
from qladder.planning.renumbering import Renumbering
from qladder.planning.system import System, assemble, first_pairs
from qladder.runtime.errors import ConvergenceError


class AbsorbingChain:
    """Expected sums and visits along a one-action system, until it ends."""

    def __init__(self, chain: System) -> None:
        ordered = Renumbering(chain, Graph(chain).order())
        self._chain, self._order, self._restored = ordered.system, ordered.order, ordered.restored
        self._policy = first_pairs(self._chain.first_pair)
        self._acts = row_lengths(self._chain.first_pair) > 0
        self._equations = Equations(self._chain)

    def total(self, reward: Floats, *, rough: bool = False) -> Floats:
        """From each state, the expected sum of a reward for each state left."""
        self._equations.system = self._chain.with_reward(reward[self._order[self._acts]])
        values = np.zeros(self._chain.n + 1)
        # Later rounds mend what rounding did.
        for reduction in (1e-3,) if rough else (1e-9, 1e-6, 1e-2):
            self._equations.improve(self._policy, values, reduction)
        return self._restored(values[:-1])

    def visits(self, source: Floats, rounds: int, reduction: float = 1e-6) -> tuple[Floats, float]:
        """The expected visits to each state, and the last correction as a share of them all."""
        source = source[self._order]
        moves = self._chain.discount * self._chain.transition_matrix()[:-1, :-1].T
        visits = np.zeros(len(source))
        for _ in range(rounds):
            step = self._equations.visits(self._policy, source + moves @ visits - visits, reduction)
            visits += step
            change = float(np.abs(step).sum() / visits.sum())
            if change < 1e-10:
                break
        return self._restored(visits), change

    def sure_visits(self, source: Floats) -> Floats:
        """The expected visits to each state, if rounding leaves them right to a millionth."""
        if not source.any():
            return source
        times = self.total(np.ones(len(source)))[self._order][self._acts]
        visits, change = self.visits(source, rounds=6)
        # A correction can be small by luck, so the times must be far from 1 / epsilon too.
        if not (change < 2e-7 and 0.5 < times.min() <= times.max() < 1e13):
            raise ConvergenceError("Rounding swamps the equations.")
        return np.maximum(visits, 0.0)


class Recurrence:
    """A chain's long run, from the cycles between visits to a renewal state in each closed class.

    That holds for periodic classes too. The end of an episode counts as a class that pays nothing.

    Attributes:
        label: Each state's communicating class.
        closed: Whether each class is one that the chain never leaves.
    """

    def __init__(self, chain: System) -> None:
        self._chain = chain
        self.label = components(chain)
        self._first = chain.first_outcome[chain.first_pair]
        source = self.label[row_of_each(self._first)]
        self.closed = np.ones(self.label.max() + 1, bool)
        self.closed[source[np.append(self.label, -1)[chain.successor] != source]] = False
        self.recurrent = self.closed[self.label]

    def mean(self, reward: Floats) -> Floats:
        """From each state, the long-run average of a reward for each state."""
        by_class, renewal = np.zeros(len(self.closed)), self._renewal
        by_class[self.label[renewal]] = self._cycles.total(reward)[renewal] / self._times[renewal]
        mean = by_class[self.label]
        if self.recurrent.all():
            return mean
        if np.count_nonzero(self.closed) == len(renewal) == 1 and not self._chain.can_end:
            return np.full_like(mean, mean[renewal[0]])
        at_renewal = np.zeros(self._chain.n + 1)
        at_renewal[renewal] = mean[renewal]
        arriving = self._chain.probability * at_renewal[self._chain.successor]
        absorbed = self._cycles.total(reduce_rows(np.add, arriving, self._first))
        return np.where(self.recurrent, mean, absorbed)

    def deviation(self, excess: Floats) -> Floats:
        """The sum for ever of a reward whose long-run average is zero."""
        relative = self._cycles.total(excess)
        relative[self._renewal] = 0.0
        return relative - self.mean(relative)

    def settled(self, start: Floats) -> Floats:
        """From `start`, the probability of ending up in each class."""
        if np.count_nonzero(self.closed) == 1:
            return self.closed.astype(np.float64)
        arrivals = start.copy()
        if not self.recurrent.all():
            transient = AbsorbingChain(self._chain.until(self.recurrent)[0])
            visits = transient.sure_visits(start * ~self.recurrent)
            arrivals += visits @ self._chain.transition_matrix()[:-1, :-1]
        return np.asarray(np.bincount(self.label, arrivals) * self.closed)

    def stationary(self) -> Floats:
        """Each state's share of the time within its closed class, or zero."""
        chain, states = self._chain, np.flatnonzero(self.recurrent)
        if len(states) < chain.n:  # the others, however slow to leave, have no say
            packed = np.append(np.cumsum(self.recurrent) - 1, len(states))
            shares = np.zeros(chain.n)
            closed = chain.regroup(chain.first_pair[states], packed[states], packed)
            shares[states] = Recurrence(closed).stationary()
            return shares
        source = np.zeros(chain.n)
        source[self._renewal] = 1.0
        visits = self._cycles.sure_visits(source)
        return np.asarray(visits / np.bincount(self.label, visits)[self.label])

    @cached_property
    def _renewal(self) -> Ints:
        """A much-visited state of each closed class: rounding would swamp a rare one's cycles."""
        chain = self._chain
        states = np.flatnonzero(self.recurrent & (row_lengths(chain.first_pair) > 0))
        if len(states) > len(np.unique(self.label[states])):
            slow = AbsorbingChain(chain._replace(discount=1 - 1e-7))
            visits, _ = slow.visits(self.recurrent.astype(float), rounds=1, reduction=1e-2)
            states = states[np.argsort(-visits[states])]
        return states[np.unique(self.label[states], return_index=True)[1]]

    @cached_property
    def _cycles(self) -> AbsorbingChain:
        """The chain, ended on each arrival at a renewal state."""
        chain = self._chain
        redirect = np.arange(chain.n + 1, dtype=np.uint32)
        redirect[self._renewal] = chain.n
        rows = chain.first_pair, chain.first_outcome, redirect[chain.successor]
        return AbsorbingChain(assemble(*rows, chain.probability, chain.reward, 1.0))

    @cached_property
    def _times(self) -> Floats:
        return self._cycles.total(np.ones(self._chain.n))
