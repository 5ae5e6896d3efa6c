"""A system with its end components merged, each into one state that may stop."""

from __future__ import annotations

import numpy as np

from qladder.model.arrays import Bools, Floats, Indices, Ints
from qladder.planning.graph import Graph, ending_policy
from qladder.planning.system import NONE, ending_at, first_pairs, pairs_of, regroup, with_exits


class Quotient:
    """Within an end component any state can be reached for sure, so its states share their exits.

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
        system = regroup(graph.system, leaving, label[graph.owner[leaving]], merged)
        self._circling = np.unique(label[graph.owner[inside]])
        self.system = with_exits(system, self._circling, staying[self._circling])
        self.source = np.insert(
            leaving, system.first_pair[1:][self._circling].astype(np.intp), NONE
        )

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
            pairs = within[travels[owner[within]]]
            journey = regroup(system, pairs, owner[pairs], ending_at(~travels))
            route = ending_policy(journey.with_reward(np.full(len(pairs), -1.0)))
            lifted[travels] = pairs[route[travels]]
        return lifted
