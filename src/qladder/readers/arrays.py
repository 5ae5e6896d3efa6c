"""Models from dense arrays and SciPy sparse matrices."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from itertools import takewhile
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from qladder.model.arrays import Bools, Floats, Ints, as_floats, check_unmasked, row_of_each
from qladder.model.build import Draft, build, check_terminal_rewards, state_mask, tolerance_for
from qladder.model.mdp import MDP, Spaces
from qladder.model.names import Names
from qladder.runtime.errors import Error, listing

SparseMatrix = sparse.sparray | sparse.spmatrix
# A frame counts as an array, since NumPy can make one of it.
Arrays: TypeAlias = "ArrayLike | SparseMatrix | Sequence[ArrayLike | SparseMatrix]"


def from_arrays(
    transitions: Arrays,
    rewards: Arrays | None = None,
    action_axis: int | None = None,
    *,
    states: Iterable[Hashable] | None = None,
    actions: Iterable[Hashable] | None = None,
    start: object = None,
    terminal: object = None,
    discount: float | None = None,
    minimize: bool = False,
) -> MDP:
    """A model from an array of transition probabilities.

    Args:
        transitions: Shaped (S, A, S) or (A, S, S), or a list of matrices, dense or sparse. One
            square matrix is a Markov chain: a model with one action.
        rewards: Shaped (S,), (S, A) or like `transitions`. -inf marks an unavailable action, and
            so does a cost of +inf. Only a chain may go without rewards.
        action_axis: 1 for (S, A, S) and 0 for (A, S, S). Needed where both fit the shape.
        states: The states' names. By default a pandas frame's index, or else 0, 1, ...
        actions: The actions' names; 0, 1, ... by default.
        start: A state, a set of states, `{state: probability}` or an array of probabilities.
        terminal: The states in which an episode ends. Their rows are ignored, so a reward for
            being in one is refused.
        discount: The discount that the problem states.
        minimize: Whether `rewards` are costs.
    """
    parts = transitions if isinstance(transitions, list | tuple) and transitions else [transitions]
    labels, order = _axes(parts[0]).get(0), None  # the states down a pandas frame's side
    if (named := labels if states is None else states) is not None:
        order = states = Names("state", named)
        if labels is not None and set(map(str, states)) != set(map(str, labels)):
            order = Names("state", labels)  # The user's names stand for the labels, in order.
        _check_unlabelled_rows(parts, states)
        transitions = _aligned(transitions, order) if order else transitions
    matrix, shape = _as_matrix("transitions", transitions)
    n_states, n_actions, axis = _read_shape(shape, action_axis)
    names = Names.checked("state", states, n_states), Names.checked("action", actions, n_actions)
    rewards = _aligned(rewards, order or names[0], names[1])
    rows = np.arange(n_states * n_actions)
    state, action = np.divmod(rows, n_actions) if axis == 1 else np.divmod(rows, n_states)[::-1]

    if rewards is None and n_actions > 1:
        raise Error("rewards is missing. Only a chain, which has one action, can do without.")
    reward_matrix, given = _as_matrix("rewards", np.zeros(n_states) if rewards is None else rewards)
    reward: Floats | sparse.csr_array = reward_matrix
    by_state = False
    if given in ((n_states,), (n_states, n_actions)):
        table = reward_matrix.toarray().reshape(n_states, -1)
        by_state = bool((table == table[:, :1]).all())
        reward = np.broadcast_to(table, (n_states, n_actions))[state, action]
    elif given != shape:
        raise Error(
            f"rewards has shape {given}, but with {n_states} states and {n_actions} actions it "
            f"must be {(n_states,)}, {(n_states, n_actions)} or {shape}."
        )
    options = {"start": start, "terminal": terminal, "discount": discount, "minimize": minimize}
    try:
        return _from_rows(matrix, reward, state, action, Spaces(*names), options, by_state)
    except Error as error:
        raise Error(f"{error}{_transpose_hint(matrix, state, action)}") from None


def _transpose_hint(matrix: sparse.csr_array, state: Ints, action: Ints) -> str:
    """Advice, if the probabilities add up to 1 over the states, and not over the next states."""
    n_states, row = matrix.shape[1], row_of_each(matrix.indptr)
    down = np.bincount(action[row] * n_states + matrix.indices, matrix.data, len(state))
    if np.allclose(matrix.sum(axis=1), 1, atol=1e-4) or not np.allclose(down, 1, atol=1e-4):
        return ""
    return " The columns do add up to 1. Transpose it: a row is a state, and a column the next."


def _aligned(array: Any, *orders: Sequence[Hashable]) -> Any:
    """An array, with each labelled axis of a frame put in whichever of `orders` names it."""
    if isinstance(array, list | tuple) and array and _axes(array[0]):
        return [_aligned(part, *orders) for part in array]
    for axis, labels in _axes(array).items():
        fitting = [o for o in (orders[::-1] if axis else orders[:1]) if len(o) == len(labels)]
        if places := next(filter(None, (_positions(labels, order) for order in fitting)), None):
            array = array.take(places, axis=axis) if hasattr(array, "iloc") else array[:, places]
        elif fitting and isinstance(labels[0], str):
            _check_not_crossed(labels, fitting[0])
    return array


def _axes(array: Any) -> dict[int, Sequence[Hashable]]:
    """By axis, the labels of a pandas frame or series, or those of a polars frame's columns."""
    if hasattr(array, "iloc"):
        return dict(enumerate(array.axes))
    return {1: array.columns} if hasattr(array, "columns") else {}


def _positions(labels: Sequence[Hashable], order: Sequence[Hashable]) -> list[int] | None:
    """Each name's position among some labels, as text or else ignoring case; or None."""
    for spelt in (str, _folded):
        places = {spelt(label): place for place, label in enumerate(labels)}
        if len(places) == len(labels) and places.keys() == set(map(spelt, order)):
            return [places[spelt(name)] for name in order]
    return None


def _folded(name: object) -> str:
    return str(name).strip().casefold()


def _check_not_crossed(labels: Sequence[Hashable], order: Sequence[Hashable]) -> None:
    """Refuse labels that are not the names, if one is a name from another position."""
    names = set(map(_folded, order))
    for label, name in zip(labels, order, strict=True):
        if _folded(label) != _folded(name) and _folded(label) in names and isinstance(name, str):
            raise Error(
                f"A frame has the label {label!r} in the place of {name!r}, and its labels are "
                f"not all among {listing(order)}. Give it just those."
            )


def _check_unlabelled_rows(parts: Iterable[object], states: Names) -> None:
    """Refuse unnamed rows, which may follow the order of the columns or of `states`."""
    for axes in takewhile(bool, map(_axes, parts)):
        places = _positions(axes.get(1, ()), states)
        if places and places != sorted(places) and not _positions(axes.get(0, ()), states):
            raise Error(
                "The columns of transitions are in another order than states, and its rows have "
                "no names. Put both in the order of states, or name the rows in a pandas index."
            )


def from_pairs(
    transitions: Arrays,
    rewards: Arrays,
    states: ArrayLike,
    actions: ArrayLike,
    *,
    state_names: Iterable[Hashable] | None = None,
    start: object = None,
    terminal: object = None,
    discount: float | None = None,
    minimize: bool = False,
) -> MDP:
    """A model from a matrix with one row for each state-action pair, in any order.

    Args:
        transitions: Pairs by next states, usually SciPy sparse. A state with no row is terminal.
        rewards: One for each row, or shaped like `transitions`.
        states: Each row's state, as a column number.
        actions: Each row's action: integers or strings, which become the actions' names.
        state_names: A name for each column; 0, 1, ... by default.

    The other arguments are those of `from_arrays`.
    """
    matrix, shape = _as_matrix("transitions", transitions)
    if len(shape) != 2:
        raise Error(f"transitions has shape {shape}. Give a matrix, or use from_arrays.")
    n_pairs, n_states = shape
    state, action = np.asarray(states), np.asarray(actions)
    if action.dtype.kind == "U":  # or 1 beside "a" would become "1"
        action = np.asarray(actions, object)
    rewards = rewards if sparse.issparse(rewards) else as_floats("rewards", rewards)
    per_outcome = rewards.ndim == 2
    reward = _as_matrix("rewards", rewards)[0] if per_outcome else rewards.copy()
    for name, array in (("rewards", reward), ("states", state), ("actions", action)):
        if array.shape != (shape if array is reward and per_outcome else (n_pairs,)):
            raise Error(
                f"{name} has shape {array.shape}, but transitions has {n_pairs} rows. "
                "Give one entry for each row."
            )
    if state.dtype.kind not in "iu":
        raise Error("states must hold column numbers, as integers. Put names in state_names.")
    if n_pairs and not 0 <= state.min() <= state.max() < n_states:
        row = int(np.argmax((state < 0) | (state >= n_states)))
        raise Error(f"states[{row}] is {state[row]}. Use a column number, 0 to {n_states - 1}.")
    action_names, action = _number_actions(action)
    spaces = Spaces(Names.checked("state", state_names, n_states), action_names)
    options = {"start": start, "terminal": terminal, "discount": discount, "minimize": minimize}
    return _from_rows(matrix, reward, state.astype(np.int64, copy=False), action, spaces, options)


def _from_rows(
    matrix: sparse.csr_array,
    reward: Floats | sparse.csr_array,
    state: Ints,
    action: Ints,
    spaces: Spaces,
    options: dict[str, Any],
    by_state: bool = False,
) -> MDP:
    """A model from a row for each pair. `reward` is a vector, or a matrix like `matrix`."""
    per_outcome, minimize = sparse.issparse(reward), options["minimize"]
    if isinstance(reward, sparse.csr_array):
        marked = row_of_each(reward.indptr)[_unavailable(reward.data, minimize)]
        # A mark may sit on a row's possible outcomes, or on a row that has none.
        empty = np.intersect1d(marked, np.flatnonzero(matrix.sum(axis=1) == 0))
        rows = row_of_each(matrix.indptr)
        reward = np.asarray(reward[rows, matrix.indices]) if len(rows) else np.zeros(0)
        dropped = np.union1d(empty, rows[_unavailable(reward, minimize) & (matrix.data != 0)])
    else:
        dropped = np.flatnonzero(_unavailable(reward, minimize))
    probability = matrix.data.astype(np.float64)
    next_state = matrix.indices.astype(np.uint32)
    draft = Draft(state, action, matrix.indptr.copy(), next_state, probability, reward, per_outcome)
    notes, terminal = [], state_mask(spaces.states, options["terminal"])
    if len(dropped):
        draft = draft.with_pairs(np.delete(np.arange(len(state)), dropped))
        bare = np.setdiff1d(state[dropped], draft.pair_state)
        if listed := listing(spaces.states[s] for s in bare[~terminal[bare]]):
            notes.append(f"With no available action, these states are terminal, worth 0: {listed}.")
    check_terminal_rewards(draft, spaces, terminal, by_state)
    tolerance = tolerance_for(single_precision=matrix.dtype == np.float32)
    return build(draft, spaces, notes=notes, sum_tolerance=tolerance, **options)


def _unavailable(reward: Floats, minimize: bool) -> Bools:
    return np.isinf(reward) if minimize else reward == -np.inf


def _as_matrix(name: str, array: Any) -> tuple[sparse.csr_array, tuple[int, ...]]:
    """Any accepted array as a CSR matrix over its last axis, and its own shape."""
    listed = isinstance(array, list | tuple) or getattr(array, "dtype", None) == np.dtype(object)
    if listed and any(sparse.issparse(part) for part in array):
        parts = [_as_matrix(name, part) for part in array]
        if len({shape for _, shape in parts}) > 1:
            raise Error(f"The matrices in {name} differ in shape. Give them all the same one.")
        return sparse.vstack([part for part, _ in parts], format="csr"), (len(parts), *parts[0][1])
    if not sparse.issparse(array):
        pieces = array if isinstance(array, list | tuple) and array else [array]
        check_unmasked(name, array)
        single = all("float32" in str(getattr(piece, "dtype", "")) for piece in pieces)
        array = np.asarray(array, np.float32) if single else as_floats(name, array)
    shape = tuple(array.shape)
    if not shape or 0 in shape or array.dtype.kind == "c":
        raise Error(f"{name} has shape {shape} and type {array.dtype}. Give an array of reals.")
    matrix = sparse.csr_array(array if len(shape) == 2 else array.reshape((-1, shape[-1])))
    if matrix.nnz and not 0 <= matrix.indices.min() <= matrix.indices.max() < shape[-1]:
        raise Error(f"{name} has a column index outside 0 to {shape[-1] - 1}. Rebuild the matrix.")
    return (matrix if matrix.dtype.kind == "f" else matrix.astype(np.float64)), shape


def _read_shape(shape: tuple[int, ...], action_axis: int | None) -> tuple[int, int, int]:
    """The number of states and of actions, and the action axis."""
    if action_axis not in (None, 0, 1):
        raise Error(f"action_axis is {action_axis!r}. Use 1 for (S, A, S) or 0 for (A, S, S).")
    if len(shape) == 2 and shape[0] == shape[1]:
        return shape[0], 1, 1
    fits = [axis for axis in (0, 1) if len(shape) == 3 and shape[1 - axis] == shape[2]]
    if not fits:
        raise Error(
            f"transitions has shape {shape}. Give (S, A, S), (A, S, S) or a square matrix, "
            "or use from_pairs for one row to each state-action pair."
        )
    if action_axis is None and len(fits) == 2 and shape[2] > 1:
        raise Error(
            f"transitions has shape {shape}, which reads as (S, A, S) and as (A, S, S). Pass "
            "action_axis=1 for the first, or action_axis=0 for the second: a matrix per action."
        )
    axis = fits[0] if action_axis is None else action_axis
    if axis not in fits:
        raise Error(
            f"transitions has shape {shape}, which needs action_axis={fits[0]}, or else its first "
            "two axes swapped."
        )
    return shape[2], shape[axis], axis


def _number_actions(action: NDArray[Any]) -> tuple[Names, Ints]:
    """Names and positions: integers are sorted, and other names keep their order."""
    if action.dtype.kind not in "iu":
        seen: dict[Hashable, int] = {}
        positions = [seen.setdefault(name, len(seen)) for name in action.tolist()]
        return Names("action", seen), np.array(positions, np.uint32)
    if len(action) and action.min() == 0 and action.max() < len(action):
        counts = np.bincount(action.astype(np.int64, copy=False))
        if counts.all():  # already positions, which saves a sort
            return Names("action", range(len(counts))), action.astype(np.uint32)
    names, inverse = np.unique(action, return_inverse=True)
    return Names("action", names), inverse
