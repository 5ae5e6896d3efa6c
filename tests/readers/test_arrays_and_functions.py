"""Arrays and functions as ways in, and what every model refuses."""

import copy
import dataclasses
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import qladder as ql

# Actions by states by states.
MOVES = np.array([[[0.5, 0.5], [0.8, 0.2]], [[0.0, 1.0], [0.1, 0.9]]])
REWARDS = np.array([[5.0, 10.0], [-1.0, 2.0]])


def table_of(mdp):
    return {(s, a): mdp.outcomes(s, a) for s in mdp.states for a in mdp.available(s)}


@pytest.mark.parametrize(
    "make",
    [
        lambda: ql.from_arrays(MOVES.transpose(1, 0, 2), REWARDS, action_axis=1),
        lambda: ql.from_arrays(MOVES.tolist(), REWARDS.tolist(), action_axis=0),
        lambda: ql.from_arrays([sparse.csc_array(m) for m in MOVES], REWARDS, action_axis=0),
        lambda: ql.from_arrays(MOVES, np.repeat(REWARDS.T[..., None], 2, axis=2), action_axis=0),
        lambda: ql.from_pairs(
            sparse.coo_array(MOVES.reshape(4, 2)), REWARDS.T.ravel(), [0, 1, 0, 1], [0, 0, 1, 1]
        ),
        lambda: ql.from_function(
            lambda s, a: [(MOVES[a, s, to], to, REWARDS[s, a]) for to in (0, 1)], 0, [0, 1]
        ),
    ],
)
def test_every_way_in_gives_the_same_model(make):
    assert table_of(make()) == {
        (s, a): [(p, to, REWARDS[s, a], False) for to, p in enumerate(MOVES[a, s]) if p]
        for s in (0, 1)
        for a in (0, 1)
    }


def test_the_action_axis_is_found_only_where_one_reading_fits():
    assert ql.from_arrays(np.full((3, 2, 3), 1 / 3), np.zeros(3)).n_actions == 2
    assert ql.from_arrays(np.full((2, 3, 3), 1 / 3), np.zeros(3)).n_actions == 2
    with pytest.raises(ql.Error, match=r"\(S, A, S\) and as \(A, S, S\)"):
        ql.from_arrays(np.full((3, 3, 3), 1 / 3), np.zeros(3))


@pytest.mark.parametrize(("mark", "minimize"), [(-np.inf, False), (np.inf, True)])
def test_an_infinite_penalty_marks_an_unavailable_action(mark, minimize):
    moves, rewards = MOVES.copy(), REWARDS.copy()
    moves[1, 0], rewards[0, 1] = 0, mark
    mdp = ql.from_arrays(moves, rewards, action_axis=0, minimize=minimize)
    assert mdp.available(0) == [0]
    assert np.isnan(ql.solve(mdp, discount=0.5).q[0, 1])


@pytest.mark.parametrize(
    ("row", "reward", "message"),
    [
        ([0.5, 0.3], 0, "add up to 0.8"),
        ([0.0, 0.0], 0, "add up to 0,"),
        ([1.5, -0.5], 0, "probability of next state 'low' is -0.5"),
        ([np.nan, 1], 0, "is nan"),
        ([0.5, 0.5], np.nan, "reward is nan"),
        ([0.5, 0.5], np.inf, "reward is inf"),
    ],
)
def test_a_bad_number_is_refused_with_its_place(row, reward, message):
    moves, rewards = MOVES.copy(), REWARDS.copy()
    moves[1, 0], rewards[0, 1] = row, reward
    with pytest.raises(ql.Error, match=f"State 'high', action 'wait': .*{message}"):
        ql.from_arrays(moves, rewards, 0, states=["high", "low"], actions=["go", "wait"])


def test_a_sum_off_by_rounding_is_accepted_and_made_exact():
    mdp = ql.from_arrays([[0.5 + 4e-11, 0.5], [0.5, 0.5]], [1, 1])
    best = ql.solve(mdp, discount=0.999999)
    assert abs(best.values - 1 / (1 - 0.999999)).max() <= best.error_bound < 1e-2
    assert ql.from_arrays(np.full((3, 3), 1 / 3, np.float32)).n_states == 3


def test_a_repeated_pair_is_refused():
    with pytest.raises(ql.Error, match="State 1, action 'a' is given twice"):
        ql.from_pairs(np.eye(2)[[0, 1, 1]], [0, 0, 0], [0, 1, 1], ["a", "a", "a"])


def test_inputs_are_not_changed_or_shared():
    matrix = sparse.csr_array(([0.5, 0.0, 0.5 + 1e-9, 1.0], [2, 1, 0, 1], [0, 3, 4]), shape=(2, 3))
    arrays = [
        matrix.data,
        matrix.indices,
        matrix.indptr,
        np.ones(2),
        np.arange(2),
        np.zeros(2, int),
    ]
    before = copy.deepcopy(arrays)
    mdp = ql.from_pairs(matrix, *arrays[3:])
    table = table_of(mdp)
    for array, original in zip(arrays, before, strict=True):
        np.testing.assert_array_equal(array, original)
        array[:] = 0
    assert table_of(mdp) == table


def test_a_model_cannot_be_changed_even_after_pickling():
    mdp = pickle.loads(pickle.dumps(ql.problems.cliff(), protocol=4))
    with pytest.raises(ValueError, match="read-only"):
        mdp.probability[0] = 0.5
    with pytest.raises(dataclasses.FrozenInstanceError):
        mdp.discount = 0.5


def test_memory_follows_the_non_zeros():
    ql.solve(ql.from_arrays(np.eye(2), [1, 1]), discount=0.5)
    identity = sparse.eye_array(1_000_000, format="csr")
    tracemalloc.start()
    best = ql.solve(ql.from_arrays(identity, np.ones(1_000_000)), discount=0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert best.value(999_999) == pytest.approx(2)
    assert peak < 250e6


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        (None, [0.5, 0.5, 0]),
        ("b", [0, 1, 0]),
        ({"a", "b"}, [0.5, 0.5, 0]),
        ({"b": 0.25, "a": 0.75}, [0.75, 0.25, 0]),
        ([0.1, 0.9, 0], [0.1, 0.9, 0]),
    ],
)
def test_start(start, expected):
    mdp = ql.from_arrays(np.eye(3)[[1, 2, 2]], [1, 1, 1], states="abc", terminal="c", start=start)
    np.testing.assert_allclose(mdp.start, expected)
    best = ql.solve(mdp, discount=1)
    assert best.start_value == pytest.approx(np.dot(expected, [2, 1, 0]))
    assert ("uniform" in repr(best)) == (start is None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "hihg"}, "Did you mean 'high'"),
        ({"start": {"high": 0.5}}, "add up to 0.5"),
        ({"start": [2, -1]}, "state 'low' probability -1"),
        ({"terminal": ["high", "low"]}, "No state has an action"),
        ({"discount": 1.2}, "discount must be a number from 0 to 1"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ql.Error, match=message):
        ql.from_arrays(MOVES, REWARDS, 0, states=["high", "low"], **options)


def test_flags_are_not_taken_for_states_0_and_1():
    for flags in (
        [False, False, True],
        np.array([False, False, True]),
        pl.Series([False, False, True]),
    ):
        assert ql.from_arrays(np.eye(3), terminal=flags).terminal.tolist() == [False, False, True]
    with pytest.raises(ql.Error, match="2 flags for 3 states"):
        ql.from_arrays(np.eye(3), terminal=[False, True])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"actions": "go"}, "list of actions"),
        ({"actions": lambda state: None}, r"actions\(0\) is None"),
        ({"actions": [[1]]}, "hashable"),
        ({"actions": [1], "terminal": [1, 50]}, "50 is never reached"),
    ],
)
def test_a_function_with_bad_options(options, message):
    with pytest.raises(ql.Error, match=message):
        ql.from_function(lambda s, a: [(1, 1, 0)], 0, **options)


def test_a_function_has_any_states_its_own_actions_and_endings():
    def outcomes(state, action):
        name, left = state
        yield 0.5, (name, left - action), 1
        yield 0.5, "won", 10, True
        yield 0.0, "impossible", 0

    mdp = ql.from_function(outcomes, ("x", 2), lambda state: range(1, state[1] + 1))
    assert list(mdp.states) == [("x", 2), ("x", 1), ("x", 0), "won"]
    assert mdp.terminal.tolist() == [False, False, True, True]
    best = ql.solve(mdp, discount=1)
    assert (best.action(("x", 2)), best.start_value) == (1, pytest.approx(5.5 * 1.5))


def test_a_function_whose_states_never_end_is_stopped():
    with pytest.raises(ql.Error, match=r"passed 1,000 states.*1000"):
        ql.from_function(lambda s, a: [(1, s + 1, 0)], 0, ["up"], max_states=1000)


@pytest.mark.parametrize("found", [None, [(1, 0)], [(1, [0], 0)], [("one", 0, 0)], (1, 0, 0)])
def test_a_malformed_outcome_is_placed(found):
    with pytest.raises(ql.Error, match="State 0, action 'go': outcomes gave"):
        ql.from_function(lambda s, a: found, 0, ["go"])


def test_a_functions_own_exception_reaches_its_author():
    def outcomes(state, action):
        yield 1, int("not a number"), 0

    with pytest.raises(ValueError, match="invalid literal"):
        ql.from_function(outcomes, 0, ["go"])


FORK = [[[0, 1, 0], [0, 0, 1]], [[0, 1, 0]] * 2, [[0, 0, 1]] * 2]


@pytest.mark.parametrize("rewards", [[-1, -100, 100], [[-1, -1], [-100, -100], [100, 100]]])
def test_a_reward_for_being_in_a_terminal_state_is_not_dropped(rewards):
    with pytest.raises(ql.Error, match=r"State 1.* terminal, so its own reward .*-100"):
        ql.from_arrays(FORK, rewards, 1, terminal=[1, 2])
    table = pl.DataFrame({"state": [0, 1], "to": 1, "p": 1, "reward": [-1, 100]})
    with pytest.raises(ql.Error, match=r"State 1 \(row 1 .*never be paid"):
        ql.from_table(table, terminal=1)


def test_a_reward_that_was_written_for_every_step_or_arrival_is_no_terminal_reward():
    arrivals = np.broadcast_to([0.0, -100, 100], (3, 2, 3))
    for rewards, value in ((arrivals, 100), ([-1, -1, -1], -1)):
        mdp = ql.from_arrays(FORK, rewards, 1, terminal=[1, 2])
        assert ql.solve(mdp, discount=1).value(0) == pytest.approx(value)


@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_one_minus_the_rest_may_fall_below_zero(kind):
    one, a, b = map(kind, (1, 0.9, 0.1))
    rows = np.array([[one - a - b, a, b], [0, 0.5, 0.5], [0, 0, 1]], kind)
    assert ql.chain(rows).hitting_time()[0] == pytest.approx(1 + 0.9 * 2)


def test_one_minus_the_rest_is_no_way_out_of_a_closed_class():
    leftovers = set()
    for cents in range(1, 100):
        a, b = cents / 100, (100 - cents) / 100
        leftovers.add(np.sign(1 - a - b))
        for leftover in (1 - a - b, float(f"{1 - a - b:.1e}")):
            if leftover not in (1e-17, 1e-16):
                rows = [[a, b, leftover], [0.5, 0.5, 0], [0, 0, 1]]
                assert ql.chain(rows).classes(closed=True) == [[0, 1], [2]], cents
    assert leftovers == {-1, 0, 1}


@pytest.mark.parametrize("rare", [1e-12, 3e-15, 1e-17, 3e-20, 2.0**-100])
def test_a_rare_event_is_kept(rare):
    for row in ([0.5, 0.5 - rare, rare], [0, 1 - rare, rare]):
        assert ql.chain([row, [1, 0, 0], [0, 0, 1]]).classes(closed=True) == [[2]]


def test_other_libraries_arrays():
    import jax.numpy as jnp

    rows, names = [[0.9, 0.1], [0.5, 0.5]], ["sun", "rain"]
    turned = pd.DataFrame(rows, names, names)[names[::-1]]
    for matrix in (
        jnp.array(rows),
        list(jnp.array(rows)),
        turned,
        pl.DataFrame(rows, orient="row"),
    ):
        assert ql.chain(matrix).stationary() == pytest.approx([5 / 6, 1 / 6])
    mdp = ql.from_arrays(jnp.array(rows), start=jnp.array([0.25, 0.75]), terminal=jnp.array([1]))
    assert (mdp.start.tolist(), mdp.terminal.tolist()) == ([0.25, 0.75], [False, True])
    paid = ql.from_arrays(turned, pd.Series({"rain": 2, "sun": 7}))
    assert (paid.states, paid.pair_reward.tolist()) == (names, [7, 2])
    numbered = pd.DataFrame(rows, [1, 2], ["1", "2"]).iloc[:, ::-1]
    assert ql.chain(numbered).stationary() == pytest.approx([5 / 6, 1 / 6])
    by_action = pd.DataFrame({"wait": [1, 2], "treat": [8, 9]}, [1, 0])
    mdp = ql.from_arrays([rows, rows], by_action, 0, actions=["treat", "wait"])
    assert mdp.pair_reward.tolist() == [9, 2, 8, 1]
    assert ql.from_arrays(np.eye(3), terminal=[0, 0, 1]).terminal.tolist() == [False, False, True]
    with pytest.raises(ql.Error, match=r"columns do add up to 1\. Transpose"):
        ql.chain(np.transpose(rows))
    with pytest.raises(ql.Error, match="Make one with from_arrays"):
        ql.solve(np.array(rows), discount=0.9)


def test_the_labels_of_frames_are_never_passed_over():
    states, moves = ["low", "high"], np.array([[[1, 0], [0.5, 0.5]], [[0, 1], [0, 1]]])

    def paid(rewards, transitions=moves):
        names = {"states": states, "actions": ["wait", "buy"], "action_axis": 0}
        return ql.from_arrays(transitions, rewards, **names).pair_reward.tolist()

    assert paid(pl.DataFrame({"buy": [2, 4], "wait": [1, 3]})) == [1, 2, 3, 4]
    assert paid(pd.Series({"High ": 3, "Low": 1})) == [1, 1, 3, 3]
    assert paid(pd.Series({"s0": 1, "s1": 3})) == [1, 1, 3, 3]
    with pytest.raises(ql.Error, match="'high' in the place of 'low'"):
        paid(pd.Series({"high": 3, "lo": 1}))
    with pytest.raises(ql.Error, match="its rows have no names"):
        paid([1, 3], [pd.DataFrame(part, columns=states)[states[::-1]] for part in moves])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_masked_number_is_never_used(dtype):
    with pytest.raises(ql.Error, match="rewards has masked entries"):
        ql.from_arrays(np.eye(2), np.ma.masked_equal(np.array([1, -999], dtype), -999))
    assert ql.from_arrays(np.eye(2), np.ma.array([1, 2], dtype)).pair_reward.tolist() == [1, 2]
