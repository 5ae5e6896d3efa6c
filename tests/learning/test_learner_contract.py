"""What every algorithm's learner must do. An algorithm that joins the catalogue is tested here."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from envs import STEPS_Q, Steps, dqn, steps_model
from saved import assert_same

import qladder as ql
from qladder.learning.algorithm import Algorithm, Learner
from qladder.learning.catalogue import algorithm_named, algorithms
from qladder.results.budget import Counts
from qladder.results.learned import PolicyOnly
from qladder.rules import best_value


def own_q_learning(agent, step):
    next_value = 0.0 if step.terminated else best_value(agent.q, step.next_state)
    td_error = step.reward + agent.discount * next_value - agent.q[step.state, step.action]
    agent.q[step.state, step.action] += step.step_size * td_error


NEEDS_SETTINGS = {ql.Rule: lambda: ql.Rule(own_q_learning), ql.DQN: lambda: dqn(n_step=1)}
ALGORITHMS = {kind.name: NEEDS_SETTINGS.get(kind, kind)() for kind in algorithms()} | {
    "n-step": ql.Sarsa(n_step=2),
    "traces": ql.TDPrediction(lam=0.5),
}
TERMS = {"steps": 3001, "discount": 0.5, "seed": 0}
every_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS.values(), ids=ALGORITHMS)
every_loop = pytest.mark.parametrize("problem", [steps_model(), Steps], ids=["model", "Gymnasium"])


def assert_same_run(one, other):
    assert_same(*(replace(run, state=None) for run in (one, other)))


@every_algorithm
def test_it_is_known_by_its_name(algorithm):
    assert algorithm_named(algorithm.name) is type(algorithm)


@every_algorithm
@every_loop
def test_it_learns_the_known_values_within_its_budget(problem, algorithm):
    run = ql.train(problem, algorithm, **TERMS)
    assert (run.steps, run.stopped, set(run.lengths.tolist())) == (3001, False, {3})
    assert 996 <= len(run.returns) <= 1000
    if algorithm.learns_policy:
        assert [run.action(state) for state in range(3)] == [1, 1, 1]
    if run.q is not None:  # By default, prediction follows a policy that earns half the optimum.
        share = 1 if algorithm.learns_policy else 0.5
        assert run.values[:3] == pytest.approx(share * STEPS_Q[:, 1], abs=0.1)
    assert len(ql.train(problem, algorithm, episodes=7, seed=0).returns) == 7


@every_algorithm
@every_loop
def test_pauses_change_nothing_and_results_are_copies(problem, algorithm):
    seen = []

    def look(status):
        seen.append((run := status.run(), np.array(run.q)))

    paused = ql.train(problem, algorithm, callback=look, callback_every=701, **TERMS)
    assert_same_run(paused, ql.train(problem, algorithm, **TERMS))
    assert [run.steps for run, _ in seen] == [701, 1402, 2103, 2804, 3001]
    assert all(np.array_equal(run.q, q, equal_nan=True) for run, q in seen)
    assert not any(np.shares_memory(run.q, paused.q) for run, _ in seen)


@every_algorithm
def test_on_a_model_it_resumes_exactly_from_a_file(algorithm, tmp_path):
    mdp, path = steps_model(), tmp_path / "run.qladder"
    ql.train(mdp, algorithm, callback=lambda _: True, callback_every=1001, checkpoint=path, **TERMS)
    own = {"algorithm": algorithm} if algorithm.code else {}
    half = ql.load(path, **own)
    assert (half.steps, half.stopped, half.algorithm) == (1001, True, algorithm)
    assert_same_run(ql.resume(half, mdp), ql.train(mdp, algorithm, **TERMS))


@every_algorithm
def test_a_log_is_learned_from_or_refused(algorithm):
    log = ql.rollout(steps_model(), episodes=400, seed=0, log=True).log
    if algorithm.learns_offline():
        assert ql.train(log, algorithm, **TERMS).q[:3] == pytest.approx(STEPS_Q, abs=0.05)
    else:
        with pytest.raises(ql.Error, match="cannot learn from another's actions"):
            ql.train(log, algorithm, **TERMS)


def overflow(agent, step):
    agent.q[step.state, step.action] = np.inf


@pytest.mark.parametrize("algorithm", [ql.Rule(overflow), dqn(learning_rate=1e30)])
def test_divergence_has_a_class_of_its_own(algorithm):
    with pytest.raises(ql.DivergenceError):
        ql.train(steps_model(), algorithm, **TERMS)


@dataclass(frozen=True)
class Stubborn(Algorithm):
    """An algorithm from outside, whose result is only a policy."""

    name = title = "stubborn"

    def learners(self, task):
        return lambda seed: StubbornLearner(task)


class StubbornLearner(Learner):
    counts = Counts(0, 0)

    def __init__(self, task):
        self.policy = ql.Policy(task.env.finite, np.array([1, 1, 1, -1]))

    def finished(self):
        return []

    def advance(self, goal, end):
        self.counts = Counts(goal.steps, 0)

    def learned(self):
        return PolicyOnly(found=self.policy)

    def snapshot(self):
        return {"steps": self.counts.steps}

    def restore(self, state, finished):
        self.counts = Counts(state["steps"], 0)


def test_an_algorithm_that_learns_only_a_policy_works_in_every_verb(tmp_path):
    mdp, path = steps_model(), tmp_path / "run.qladder"
    ql.train(mdp, Stubborn(), steps=5, checkpoint=path)
    run = ql.resume(ql.load(path), mdp, steps=3)
    assert (run.steps, run.action(0), run.to_frame()["action"][0]) == (8, 1, 1)
    with pytest.raises(ql.Error, match="learns no values"):
        run.value(0)
    study = ql.compare(mdp, {"s": Stubborn()}, steps=5, discount=0.5, folder=tmp_path / "study")
    assert study.greedy["s"] == pytest.approx([1.75] * 10)


def test_a_result_that_a_file_cannot_hold_is_refused_on_saving(tmp_path):
    class Unlisted(PolicyOnly):
        pass

    run = ql.train(steps_model(), Stubborn(), steps=5)
    with pytest.raises(ql.Error, match="Cannot save"):
        ql.save(replace(run, learned=Unlisted(found=run.policy)), tmp_path / "run.qladder")


def test_a_run_resumes_on_a_log_whose_sums_were_rounded_differently():
    log = ql.rollout(steps_model(), episodes=400, seed=0, log=True).log
    noisy = log.reward + np.random.default_rng(0).normal(size=len(log))
    run = ql.train(replace(log, reward=noisy), ql.QLearning(), **TERMS)
    assert ql.resume(run, replace(log, reward=noisy * (1 + 1e-15)), steps=9).steps == 3010
    with pytest.raises(ql.Error, match="not the same problem"):
        ql.resume(run, replace(log, reward=noisy * (1 + 1e-9)), steps=9)
