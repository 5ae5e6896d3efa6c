"""Each update rule, on episodes short enough to work by hand."""

import gymnasium as gym
import numpy as np
import pytest

import qladder as ql
from qladder.rules import best_value


class Script(gym.Env):
    """Plays `(state, action, reward)` steps, forcing each action through the mask."""

    observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(2)

    def __init__(self, *steps, cut_off_in=None):
        self.steps, self.last = steps, cut_off_in

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.steps[0][0], self.info()

    def step(self, action):
        reward = self.steps[self.time][2]
        self.time += 1
        if self.time < len(self.steps):
            return self.steps[self.time][0], reward, False, False, self.info()
        return self.last or 0, reward, self.last is None, self.last is not None, {}

    def info(self):
        action = self.steps[self.time][1]
        return {} if action is None else {"action_mask": np.eye(2, dtype=np.int8)[action]}


def learn(script, algorithm, discount=0.5, episodes=1, seed=0):
    return ql.train(script, algorithm, episodes=episodes, discount=discount, seed=seed)


START = np.array([[1.0, 0.0], [2.0, 6.0], [4.0, 0.0]])
HALF = {"step_size": 0.5, "initial": START}
ONE_STEP = Script((0, 0, 3), cut_off_in=1)
THREE_STEPS = Script((0, 0, 1), (1, 0, 2), (2, 0, 8))
TWICE_IN_A = Script((0, 0, 1), (0, 0, 1))


def test_q_learning():
    assert learn(ONE_STEP, ql.QLearning(**HALF)).q[0, 0] == 1 + 0.5 * (3 + 0.5 * 6 - 1)


def test_q_learning_leaves_a_masked_action_out_of_its_target():
    assert learn(THREE_STEPS, ql.QLearning(**HALF)).q[0, 0] == 1 + 0.5 * (1 + 0.5 * 2 - 1)


def test_sarsa():
    targets = {learn(ONE_STEP, ql.Sarsa(**HALF, epsilon=1), seed=s).q[0, 0] for s in range(20)}
    assert targets == {1 + 0.5 * (3 + 0.5 * ahead - 1) for ahead in (2, 6)}


def test_expected_sarsa():
    greedy = learn(ONE_STEP, ql.ExpectedSarsa(**HALF, epsilon=0.5)).q[0, 0]
    assert greedy == 1 + 0.5 * (3 + 0.5 * (0.25 * 2 + 0.75 * 6) - 1)
    # At this temperature the odds are 1 to 3 as well.
    soft = learn(ONE_STEP, ql.ExpectedSarsa(**HALF, temperature=4 / np.log(3))).q[0, 0]
    assert soft == pytest.approx(greedy)


def test_double_q_learning():
    """One table goes from 0 to 4. Then the same goes to 6, or the other to 5."""
    script = Script((0, 0, 8), (0, 0, 8), cut_off_in=0)
    means = {learn(script, ql.DoubleQLearning(step_size=0.5), seed=s).q[0, 0] for s in range(20)}
    assert means == {(6 + 0) / 2, (4 + 5) / 2}


def test_dyna_q():
    run = learn(Script((0, 0, 8)), ql.DynaQ(step_size=0.5, planning_steps=2))
    assert run.q[0, 0] == 4 + 2 + 1


@pytest.mark.parametrize("kind", [ql.Sarsa, ql.TDPrediction])
@pytest.mark.parametrize(
    ("settings", "values"),
    [
        ({}, [1 + (1 + 1 - 1) / 2, 2 + (2 + 2 - 2) / 2, 4 + (8 - 4) / 2]),
        ({"n_step": 2}, [1 + (1 + 1 + 1 - 1) / 2, 2 + (2 + 4 - 2) / 2, 4 + (8 - 4) / 2]),
        ({"n_step": 2**63 - 1}, [1 + (1 + 1 + 2 - 1) / 2, 2 + (2 + 4 - 2) / 2, 4 + (8 - 4) / 2]),
        # The errors are 1, 2 and 4, and a trace fades by a quarter a step.
        ({"lam": 0.5}, [1 + (1 + 2 / 4 + 4 / 16) / 2, 2 + (2 + 4 / 4) / 2, 4 + 4 / 2]),
    ],
)
def test_looking_ahead(kind, settings, values):
    initial = START if kind is ql.Sarsa else START[:, 0]
    run = learn(THREE_STEPS, kind(step_size=0.5, initial=initial, **settings))
    assert run.q[:, 0].tolist() == values


@pytest.mark.parametrize(("trace", "value"), [("replacing", 0.75), ("accumulating", 0.875)])
def test_a_repeated_visit_replaces_or_adds_to_a_trace(trace, value):
    run = learn(TWICE_IN_A, ql.TDPrediction(step_size=0.5, lam=0.5, trace=trace), discount=1)
    assert run.value(0) == value


@pytest.mark.parametrize("kind", [ql.MonteCarlo, ql.MonteCarloPrediction])
@pytest.mark.parametrize(("first_visit", "value"), [(True, 2), (False, 1.5)])
def test_first_and_every_visit(kind, first_visit, value):
    algorithm = kind(step_size=ql.Visits(), first_visit=first_visit)
    assert learn(TWICE_IN_A, algorithm, discount=1, episodes=3).q[0, 0] == pytest.approx(value)


def test_monte_carlo_completes_a_cut_off_episode_and_says_so():
    run = learn(ONE_STEP, ql.MonteCarloPrediction(initial=START[:, 0]))
    assert run.value(0) == 3 + 0.5 * 2
    assert "completed cut-off returns" in run.notes[1]


def test_importance_sampling():
    """The target always takes the action that pays 6, and the behaviour one time in four."""
    bandit = ql.from_pairs([[0, 1], [0, 1]], [6, 0], [0, 0], [0, 1])
    sides = {"policy": {0: 0}, "behaviour": {0: {0: 0.25, 1: 0.75}}}
    ordinary = learn(bandit, ql.MonteCarloPrediction(**sides, weighted=False), episodes=20)
    hits = np.count_nonzero(ordinary.returns)
    assert hits not in (0, 5)
    assert ordinary.value(0) == pytest.approx(hits * 4 * 6 / 20)
    assert learn(bandit, ql.MonteCarloPrediction(**sides), episodes=20).value(0) == pytest.approx(6)
    td = learn(bandit, ql.TDPrediction(**sides, step_size=0.125), episodes=20)
    assert td.value(0) == pytest.approx(6 * (1 - 0.5**hits))


@pytest.mark.parametrize(
    ("step_size", "sizes"),
    [
        (ql.Decay(0.8, 0.2, over=0.5), [0.8, 0.5, 0.2, 0.2]),
        (ql.Visits(scale=2, power=0.5), [1, (2 / 3) ** 0.5, (2 / 4) ** 0.5, (2 / 5) ** 0.5]),
    ],
)
def test_schedules(step_size, sizes):
    def record(agent, step):
        agent.q[1, 0] = 10 * agent.q[1, 0] + step.step_size

    expected = np.dot(sizes, [1000, 100, 10, 1])
    assert learn(Script((0, 0, 0)), ql.Rule(record, step_size=step_size), episodes=4).q[
        1, 0
    ] == pytest.approx(expected)


def own_q_learning(agent, step):
    target = step.reward
    if not step.terminated:
        target += agent.discount * best_value(agent.q, step.next_state)
    agent.q[step.state, step.action] += step.step_size * (target - agent.q[step.state, step.action])


@pytest.mark.parametrize("problem", ["gambler", "Taxi-v4"])
def test_a_users_rule_goes_through_the_same_door(problem):
    ours, theirs = (
        ql.train(problem, a, steps=5000, seed=1) for a in (ql.QLearning(), ql.Rule(own_q_learning))
    )
    np.testing.assert_array_equal(ours.q, theirs.q)


def test_the_action_in_an_on_policy_target_is_the_one_taken_next():
    def audit(agent, step):
        if agent.counters[2] and agent.counters[1] != step.action:
            agent.q[0, 0] += 1
        agent.q[0, 1] += 1
        agent.counters[1], agent.counters[2] = (
            step.next_action,
            not (step.terminated or step.truncated),
        )

    for problem in ("cliff", "qladder/Cliff-v0"):
        run = ql.train(problem, ql.Rule(audit, on_policy=True, epsilon=1), steps=40_000, seed=0)
        assert run.q[0, :2].tolist() == [0, 40_000]


def out_of_bounds(agent, step):
    agent.q[step.state + 100, 0] = 1.0


def out_of_bounds_in_a_helper(agent, step):
    agent.q[0, 0] = best_value(agent.q, step.state + 10**6)


def not_numeric(agent, step):
    agent.q[0, 0] = step.rewrd


def explodes(agent, step):
    agent.q[step.state, step.action] = 1e200 * (1 + abs(agent.q[step.state, step.action]))


def fills_nan(agent, step):
    agent.q[1, -1] = -1e9


def forgets_nan(agent, step):
    agent.q[step.state, step.action] = np.nan


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (out_of_bounds, "outside an array"),
        (out_of_bounds_in_a_helper, "outside an array"),
        (not_numeric, "(?s)does not compile.*rewrd"),
        (explodes, "diverged"),
        (forgets_nan, "diverged"),
        (fills_nan, "keep, the NaN"),
    ],
)
def test_a_faulty_rule_is_refused(rule, message):
    with pytest.raises(ql.Error, match=message):
        ql.train("gambler", ql.Rule(rule), steps=5000, seed=0)
