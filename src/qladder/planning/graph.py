"""Which states can reach which: orders for sweeps, sure endings and end components."""

import numpy as np

from qladder.model.arrays import Bools, Floats, Indices, Ints, reduce_rows, row_lengths, row_of_each
from qladder.planning.kernels import gauss_seidel
from qladder.planning.renumbering import Renumbering
from qladder.planning.system import NONE, System, first_pairs, pairs_of
from qladder.runtime.jit import inline, kernel, prefetch, signed

# Where each state's entries start, the pair of each entry, the state of each pair, and the state of
# each state's first entry. With the last, a search along a chain waits for memory a third as often.
Edges = tuple[Indices, Indices, Indices, Indices]
_ALL = np.empty(0, bool)


class Graph:
    """A system's transitions, reversed: the pairs that lead into each state, and into the end."""

    def __init__(self, system: System) -> None:
        self.system, self.owner = system, row_of_each(system.first_pair)
        first, source = (np.zeros(n, np.uint32) for n in (system.n + 3, len(system.successor)))
        self._edges = first, source, self.owner, np.arange(system.n + 1, dtype=np.uint32)
        # Whether each pair can do anything but stay put.
        self._moves = np.zeros(len(system.reward), bool)
        _reverse(system, self._edges, self._moves)

    def reaching(self, targets: Ints, usable: Bools | None = None) -> Bools:
        """The states, and lastly the end, that can reach one of `targets` by usable pairs."""
        return self._search(targets, usable)[1]

    def reaching_end(self, usable: Bools | None = None) -> Bools:
        """The states that can reach the end by usable pairs."""
        return self.reaching(np.array([self.system.n]), usable)[:-1]

    def order(self, values: Floats | None = None) -> Indices:
        """Every state, breadth first backwards from the end, then from the best states left.

        Values then cross the whole model in a single in-place sweep.
        """
        n = self.system.n
        queue, seen = self._search(np.array([n]), None)
        count = int(np.count_nonzero(seen))
        if count <= n and values is not None:
            root = np.array([np.argmax(np.where(seen, -np.inf, values))], np.uint32)
            count = _search(self._edges, _ALL, root, seen, queue, count)
        if count <= n:
            roots = np.flatnonzero(~seen).astype(np.uint32)
            if values is not None:
                roots = roots[np.argsort(-values[roots])]
            _search(self._edges, _ALL, roots, seen, queue, count)
        return queue[1:]

    def sure_to_end(self) -> tuple[Bools, Bools]:
        """The states from which some policy ends with probability 1, and the pairs it may use."""
        usable = np.ones(len(self.owner), bool)
        roots = np.append(np.flatnonzero(row_lengths(self.system.first_pair) == 0), self.system.n)
        sure = np.ones(self.system.n + 1, bool)
        while not np.array_equal(sure, reached := self.reaching(roots, usable)):
            sure = reached
            usable &= sure[self.owner]
            self._peel(usable, keep_end=True)
        return sure[:-1], usable

    def end_components(self, allowed: Bools) -> tuple[Ints, Bools]:
        """The largest sets of states among which allowed pairs can circle for ever.

        Returns:
            A label for each state, shared within a set, and the pairs that stay in their set.
        """
        system, inside = self.system, allowed.copy()
        while True:
            self._peel(inside, keep_end=False)
            if not (inside & self._moves).any():
                return np.arange(system.n), inside
            label = components(system, inside)
            source = np.repeat(label[self.owner], row_lengths(system.first_outcome))
            leaves = np.append(label, -1)[system.successor] != source
            leaves = reduce_rows(np.logical_or, leaves, system.first_outcome) & inside
            if not leaves.any():
                return label, inside
            inside &= ~leaves

    def _search(self, roots: Ints, usable: Bools | None) -> tuple[Indices, Bools]:
        queue, seen = np.empty(self.system.n + 1, np.uint32), np.zeros(self.system.n + 1, bool)
        usable = _ALL if usable is None else usable
        _search(self._edges, usable, roots.astype(np.uint32), seen, queue, 0)
        return queue, seen

    def _peel(self, usable: Bools, *, keep_end: bool) -> None:
        """Make unusable the pairs that may lead to a state with no usable way on, repeatedly."""
        ways = np.bincount(self.owner[usable & self._moves], minlength=self.system.n + 1)
        ways[-1] = keep_end
        _peel(self._edges, usable, ways, np.empty(len(ways), np.uint32))


class Quotient:
    """A system with each end component merged into one state, which has its exits and may stop.

    Args:
        label, inside: As `Graph.end_components` gives them.
        staying: What it pays to stay for ever in the component of each label.

    Attributes:
        system: The merged system, whose states are the labels.
        source: The original of each of its pairs, or NONE for stopping.
    """

    def __init__(self, graph: Graph, label: Ints, inside: Bools, staying: Floats) -> None:
        self._graph, self._inside, self.label = graph, inside, label
        leaving = np.flatnonzero(~inside)
        leaving = leaving[np.argsort(label[graph.owner[leaving]], kind="stable")]
        merged = np.append(label, label.max() + 1)
        system = graph.system.regroup(leaving, label[graph.owner[leaving]], merged)
        circling = np.unique(label[graph.owner[inside]])
        self.system = system.with_exits(circling, staying[circling])
        ends = system.first_pair[1:][circling].astype(np.intp)
        self.source = np.insert(leaving, ends, NONE)

    def lift(self, policy: Indices) -> Indices:
        """The original's policy: stay where `policy` stops, and else make for its way out."""
        system, owner = self._graph.system, self._graph.owner
        lifted = first_pairs(system.first_pair)
        within = np.flatnonzero(self._inside)
        lifted[owner[within[::-1]]] = within[::-1]

        exits = self.source[pairs_of(policy)]
        exits = exits[exits != NONE]
        lifted[owner[exits]] = exits
        leaves = np.zeros(self.system.n, bool)
        leaves[self.label[owner[exits]]] = True
        travels = leaves[self.label]
        travels[owner[exits]] = False
        if travels.any():
            # One sweep outward from the exits gives a policy that is sure to reach them, and soon.
            journey, pairs = system.until(~travels, self._inside)
            journey = journey.with_reward(np.full(len(pairs), -1.0))
            ordered = Renumbering(journey, Graph(journey).order())
            route = first_pairs(ordered.system.first_pair)
            gauss_seidel(ordered.system, np.zeros(system.n + 1), route, False, True)
            lifted[travels] = pairs[ordered.policy(route, back=True)[travels]]
        return lifted


def still_playing(system: System) -> Bools | None:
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


def reachable(system: System, starts: Ints) -> Bools:
    """The states in which play can go on from `starts`."""
    from scipy.sparse import csgraph

    steps = csgraph.dijkstra(system.transition_matrix(), indices=starts, min_only=True)
    return np.asarray(np.isfinite(steps[:-1]))


def components(system: System, usable: Bools | None = None) -> Ints:
    """A label for each state's strongly connected component, over the usable pairs."""
    from scipy.sparse import csgraph

    edge = None if usable is None else np.repeat(usable, row_lengths(system.first_outcome))
    return csgraph.connected_components(system.transition_matrix(edge), connection="strong")[1][:-1]


@kernel
def _reverse(system: System, edges: Edges, moves: Bools) -> None:
    """A counting sort of the outcomes by successor, without the self-loops."""
    first, source, _, lead = edges
    for filling in (False, True):
        for state in range(len(system.first_pair) - 1):
            for pair in range(system.first_pair[state], system.first_pair[state + 1]):
                for outcome in range(system.first_outcome[pair], system.first_outcome[pair + 1]):
                    target = system.successor[outcome]
                    if target == state:
                        continue
                    if filling:
                        source[first[target + 1]] = pair
                        first[target + 1] += 1
                    else:
                        lead[target] = state if first[target + 2] == 0 else lead[target]
                        first[target + 2] += 1
                        moves[pair] = True
        if not filling:
            for target in range(1, len(first)):
                first[target] += first[target - 1]


@inline
def _visit(state: int, seen: Bools, queue: Indices, count: int) -> int:
    if seen[state]:
        return count
    seen[state], queue[count] = True, state
    return count + 1


@kernel
def _search(
    edges: Edges, usable: Bools, roots: Indices, seen: Bools, queue: Indices, count: int
) -> int:
    """Breadth first from each root in turn, appending to `queue`. Returns its new length."""
    first, source, owner, lead = edges
    for root in roots:
        head = count
        count = _visit(root, seen, queue, count)
        while head < count:
            state = queue[head]
            head += 1
            if head + 16 < count:
                prefetch(first, queue[head + 16])
                prefetch(source, first[queue[head + 8]])
                prefetch(owner, source[min(signed(first[queue[head + 2]]), len(source) - 1)])
            if len(usable) == 0:
                count = _visit(lead[state], seen, queue, count)
            for entry in range(first[state], first[state + 1]):
                pair = source[entry]
                if len(usable) == 0 or usable[pair]:
                    count = _visit(owner[pair], seen, queue, count)
    return count


@kernel
def _peel(edges: Edges, usable: Bools, ways: Ints, queue: Indices) -> None:
    first, source, owner, _ = edges
    count = 0
    for state in range(len(ways)):
        if ways[state] == 0:
            queue[count] = state
            count += 1
    while count > 0:
        count -= 1
        target = queue[count]
        for entry in range(first[target], first[target + 1]):
            pair = source[entry]
            if usable[pair]:
                usable[pair] = False
                ways[owner[pair]] -= 1
                if ways[owner[pair]] == 0:
                    queue[count] = owner[pair]
                    count += 1
