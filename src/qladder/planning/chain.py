"""Markov chains: where they go, where they settle, and how long that takes."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from qladder.model.arrays import Bools, Floats, Ints, frozen, reduce_rows, row_of_each
from qladder.model.build import distribution, state_mask
from qladder.model.choices import as_choices, pair_weights
from qladder.model.names import Names
from qladder.planning.bellman import Bellman
from qladder.planning.criteria import Options
from qladder.planning.criteria.total import Total
from qladder.planning.graph import Graph, reachable
from qladder.planning.linalg.recurrence import Recurrence
from qladder.planning.monitor import Monitor
from qladder.planning.system import assemble, from_model
from qladder.problems.resolve import as_model
from qladder.readers.arrays import from_arrays
from qladder.runtime.errors import ConvergenceError, Error, check_count
from qladder.runtime.memory import check_size
from qladder.runtime.progress import Progress

# The state added for episodes that end on arriving in a state from which others go on.
END = "<end>"
# Up to this many states, many steps at once are taken by squaring a dense matrix.
DENSE_STATES = 500


class Chain:
    """A Markov chain, in which a terminal state stays put. Make one with `chain`.

    Attributes:
        states: The model's, and lastly "<end>" if episodes can end where others go on.
        start: The start distribution.
        matrix: The transition probabilities, as a SciPy sparse array.
    """

    def __init__(
        self, states: Names, start: Floats, matrix: sparse.csr_array, ambiguous: Bools
    ) -> None:
        self._ambiguous = ambiguous
        self.states, self.start, self.matrix = states, frozen(start), matrix
        n = len(states)
        first, successor = matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32)
        one_each = np.arange(n + 1, dtype=np.uint32)
        self._system = assemble(one_each, first, successor, matrix.data, np.zeros(n), 1.0)

    def distribution(self, n: int, start: object = None) -> Floats:
        """The probability of each state after `n` steps, from `start` or else the model's."""
        n = check_count("n", n, 0)
        chance = self.start.copy() if start is None else distribution(self.states, start)
        if len(chance) <= DENSE_STATES and n > 1000:
            power = self.matrix.toarray()
            while n:
                chance, n = chance @ power if n % 2 else chance, n // 2
                power = power @ power
                power /= power.sum(axis=1, keepdims=True)  # or rounding would double each time
        backward = self.matrix.T.tocsr()
        with Progress("Stepping", None) as progress:
            for step in range(n):
                chance = backward @ chance
                progress.update(step / n, lambda: "")
        return chance

    @cached_property
    def labels(self) -> Ints:
        """Each state's communicating class. Classes are numbered in order of their first states."""
        label = self._recurrence.label
        first = np.unique(label, return_index=True)[1]
        return frozen(np.argsort(np.argsort(first))[label])

    @property
    def recurrent(self) -> Bools:
        """Whether each state lies in a closed class: one that the chain never leaves."""
        return self._recurrence.recurrent.copy()

    def classes(self, *, closed: bool = False) -> list[list[Any]]:
        """The communicating classes, or only the closed ones, as lists of names."""
        members: dict[int, list[Any]] = {}
        labels, kept = self.labels.tolist(), (self.recurrent | (not closed)).tolist()
        for state, label, keep in zip(self.states, labels, kept, strict=True):
            if keep:
                members.setdefault(label, []).append(state)
        return list(members.values())

    def stationary(self) -> Floats:
        """The stationary distribution, if there is just one."""
        if self._closed_class.max() > 0:
            raise Error(
                f"This chain has {self._closed_class.max() + 1:,} closed classes, each with its "
                "own stationary distribution. Use stationary_distributions(), or long_run()."
            )
        return self._shares.copy()

    def stationary_distributions(self) -> sparse.csr_array:
        """A row for each closed class, in the order of `classes(closed=True)`."""
        states = np.flatnonzero(self.recurrent)
        cells = self._closed_class[states], states
        shape = int(cells[0].max()) + 1, len(self.states)
        return sparse.csr_array((self._shares[states], cells), shape=shape)

    def long_run(self, start: object = None) -> Floats:
        """The long-run share of the time in each state, from `start` or else the model's."""
        chance = self.start if start is None else distribution(self.states, start)
        settled = _solved(lambda _: self._recurrence.settled(chance))
        return np.asarray(self._shares * settled[self._recurrence.label])

    def absorption(self) -> sparse.csr_array:
        """States by closed classes: the probability of ending up in each."""
        n, closed_class = len(self.states), self._closed_class
        n_closed, transient = int(closed_class.max()) + 1, ~self.recurrent
        states = np.flatnonzero(~transient)
        cells = [(np.ones(len(states)), states, closed_class[states])]
        # Separate stretches of transient states are solved together, each for one of its classes.
        inner: Any = sparse.diags_array(transient * 1.0)
        part = csgraph.connected_components(inner @ self.matrix @ inner, directed=False)[1]
        source, target = row_of_each(self.matrix.indptr), self.matrix.indices
        absorbs = np.flatnonzero(transient[source] & ~transient[target])
        key = part[source[absorbs]].astype(np.int64) * n_closed + closed_class[target[absorbs]]
        keys, which = np.unique(key, return_inverse=True)
        key_part, key_class = np.divmod(keys, n_closed)
        turn = np.arange(len(keys)) - np.searchsorted(key_part, key_part)
        check_size(
            "The table of absorption probabilities",
            24.0 * np.bincount(part)[key_part].sum(),
            "Ask for the classes that matter, with hitting_probability.",
        )
        # A stretch with only one class to go to needs no solve.
        alone = np.bincount(key_part, minlength=n)[part] == 1
        states = np.flatnonzero(alone)
        only_class = key_class[np.searchsorted(key_part, part[states])]
        cells.append((np.ones(len(states)), states, only_class))
        for now in range(turn.max(initial=-1) + 1 if (transient & ~alone).any() else 0):
            arrivals = absorbs[turn[which] == now]
            reward = np.bincount(source[arrivals], self.matrix.data[arrivals], minlength=n)
            chance = self._until(~transient | alone, reward.astype(float))
            class_of_part = np.full(n, -1)
            class_of_part[key_part[turn == now]] = key_class[turn == now]
            states = np.flatnonzero((chance > 0) & (class_of_part[part] >= 0))
            cells.append((chance[states], states, class_of_part[part[states]]))
        chance, rows, columns = (np.concatenate(column) for column in zip(*cells, strict=True))
        return sparse.csr_array((chance, (rows, columns)), shape=(n, n_closed))

    def hitting_probability(self, targets: object) -> Floats:
        """From each state, the probability of ever being in one of `targets`."""
        goal = self._targets(targets)
        graph = Graph(self._system)
        never = ~graph.reaching(np.flatnonzero(goal))[:-1]
        surely = ~graph.reaching(np.flatnonzero(never), ~goal)[:-1]
        arriving = self.matrix.data * surely[self.matrix.indices]
        chance = self._until(surely | never, reduce_rows(np.add, arriving, self.matrix.indptr))
        return np.where(surely, 1.0, np.clip(chance, 0.0, 1.0))

    def hitting_time(self, targets: object = None) -> Floats:
        """From each state, the expected steps to one of `targets`, or else to a closed class.

        It is infinite where the chain may never get there.
        """
        goal = self.recurrent if targets is None else self._targets(targets)
        return 0.0 - self._until(goal, np.full(len(goal), -1.0))

    def __repr__(self) -> str:
        return f"<Chain: {len(self.states):,} states, {self.matrix.nnz:,} transitions>"

    @cached_property
    def _recurrence(self) -> Recurrence:
        return Recurrence(self._system)

    @cached_property
    def _shares(self) -> Floats:
        return _solved(lambda _: self._recurrence.stationary())

    @cached_property
    def _closed_class(self) -> Ints:
        """Each state's position among the closed classes, or -1."""
        number = np.full(len(self.states), -1)
        number[self.recurrent] = np.unique(self.labels[self.recurrent], return_inverse=True)[1]
        return number

    def _targets(self, targets: object) -> Bools:
        goal = state_mask(self.states, targets)
        unclear = np.flatnonzero(goal[: len(self._ambiguous)] & self._ambiguous)
        if len(unclear):
            raise Error(
                f"Some episodes end on reaching {self.states[unclear[0]]!r} and others go on from "
                f"it; those that end count as reaching {END!r}. Make it terminal in the model."
            )
        return goal

    def _until(self, stop: Bools, reward: Floats) -> Floats:
        """The expected sum of a reward for each state left, until a state in `stop`."""
        if stop.all():
            return np.zeros(len(stop))
        system, _ = self._system.with_reward(reward).until(stop)
        return _solved(lambda monitor: Total().solve(Bellman(system, monitor), Options()).values)


def _solved(work: Callable[[Monitor], Floats]) -> Floats:
    try:
        with Progress("Solving", None) as progress:
            return progress.watch(lambda: work(Monitor(progress=progress)))
    except ConvergenceError:
        raise ConvergenceError(
            "The chain takes so long to leave some of its states that rounding hides the answer. "
            "Study those states apart, or use the distribution after n steps."
        ) from None


def chain(model: Any, policy: object = None) -> Chain:
    """The Markov chain that a policy induces in a model.

    Args:
        model: Anything that `solve` takes, or a square matrix of transition probabilities.
        policy: As for `evaluate`. It is not needed where no state has a choice.
    """
    is_matrix = sparse.issparse(model) or isinstance(model, list | tuple)
    mdp = from_arrays(model) if is_matrix or hasattr(model, "__array__") else as_model(model)
    if policy is not None:
        weights = pair_weights(mdp, as_choices(mdp.spaces, policy))
    elif np.diff(mdp.first_pair).max() == 1:
        weights = np.ones(len(mdp.pair_action))
    else:
        raise Error("This model has a choice of actions. Pass a policy: chain(mdp, policy).")

    # A state where episodes end, and from which none goes on, stays put like a terminal one.
    system, n = from_model(mdp, 1.0), mdp.n_states
    final = np.bincount(mdp.final_state, minlength=n) > 0
    stays = mdp.terminal.copy()
    if (final & ~stays).any():
        stays |= final & ~reachable(system, np.flatnonzero(mdp.start))
    successor = np.where(stays[mdp.next_state], mdp.next_state, mdp.successor)
    weights[stays[row_of_each(mdp.first_pair)]] = 0.0
    matrix: Any = system._replace(successor=frozen(successor)).mix(weights).transition_matrix()
    matrix = matrix + sparse.diags_array(np.append(stays, True) * 1.0)
    matrix.eliminate_zeros()
    if np.count_nonzero(matrix.indices == n) == 1:
        return Chain(mdp.states, mdp.start, matrix[:-1, :-1], np.zeros(n, bool))
    states = Names("state", [*mdp.states, END])
    return Chain(states, np.append(mdp.start, 0.0), matrix, final & ~stays)
