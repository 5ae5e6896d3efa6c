import signal
import subprocess
import sys
import time
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from envs import Corridor, dqn
from saved import assert_same

import qladder as ql

BOARD = ql.problems.snakes(ladders=3)


def halves(agent, step):
    agent.tables[0, step.state, step.action] += step.reward
    agent.q[step.state, step.action] = agent.tables[0, step.state, step.action] / 2


ALGORITHMS = {
    "q-learning": ql.QLearning(initial=(0, 1)),
    "double": ql.DoubleQLearning(),
    "dyna": ql.DynaQ(),
    "n-step": ql.Sarsa(n_step=4),
    "traces": ql.Sarsa(lam=0.7, step_size=ql.Visits()),
    "monte-carlo": ql.MonteCarlo(),
    "prediction": ql.TDPrediction(np.ones(100, int)),
    "rule": ql.Rule(halves, tables=1),
    "dqn": dqn(buffer_size=1000, prioritized=True),
}


def comparable(run):
    return replace(run, algorithm=None, state=run.state["learner"] | {"memory": None})


@pytest.mark.parametrize("budget", [{"steps": 3000}, {"episodes": 100}], ids=str)
@pytest.mark.parametrize("name", ALGORITHMS)
def test_stopping_saving_and_going_on_twice_over_changes_nothing(name, budget, tmp_path):
    algorithm, path = ALGORITHMS[name], tmp_path / "run"
    given = {"seed": 5, "scores": 4, "max_episode_steps": 40, "discount": 0.9} | budget
    unbroken = ql.train(BOARD, algorithm, **given)
    run = ql.train(BOARD, algorithm, callback=lambda _: True, callback_every=37, **given)
    for more in ({"steps": 333}, {"episodes": 7}, {}):
        assert run.stopped
        ql.save(run, path)
        run = ql.resume(ql.load(path), BOARD, algorithm=algorithm, **more)
    assert_same(comparable(unbroken), comparable(run))


@pytest.mark.parametrize("name", ["q-learning", "dqn"])
def test_past_its_budget_a_run_still_learns_and_the_old_one_is_untouched(name):
    first = ql.train(BOARD, ALGORITHMS[name], steps=1001, seed=0)
    at_once = ql.resume(first, BOARD, steps=2000)
    in_two = ql.resume(ql.resume(first, BOARD, steps=777), BOARD, steps=1223)
    assert_same(comparable(at_once), comparable(in_two))
    assert (first.steps, at_once.steps, at_once.budget.amount) == (1001, 3001, 1001)
    assert not np.allclose(first.q, at_once.q, equal_nan=True)
    assert_same(comparable(first), comparable(ql.resume(first, BOARD)))


SCRIPT = """
import os, sys, qladder as ql
path, problem, kind = sys.argv[1:]
algorithm, steps = eval(kind)
watch = dict(checkpoint=path, checkpoint_every=0, callback=lambda _: print(flush=True))
if os.path.exists(path):
    run = ql.resume(ql.load(path), problem, **watch)
else:
    run = ql.train(problem, algorithm, steps=steps, seed=1, **watch)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="It sends POSIX signals.")
@pytest.mark.parametrize(
    ("problem", "kind"),
    [("snakes", "ql.Sarsa(lam=0.5), 300_000"), ("cartpole", "ql.DQN(hidden=(16,)), 30_000")],
)
def test_a_process_killed_at_random_moments_ends_as_an_unbroken_one(problem, kind, tmp_path):
    algorithm, steps = eval(kind)
    unbroken = ql.train(problem, algorithm, steps=steps, seed=1)
    path, rng, reached = tmp_path / "run", np.random.default_rng(0), [0]
    for blow in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL):
        command = [sys.executable, "-c", SCRIPT, path, problem, kind]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            for _ in range(rng.integers(2, 10)):
                assert process.stdout.readline()
            time.sleep(rng.uniform(0, 0.01))
            process.send_signal(blow)
            process.communicate()
        assert process.returncode == -blow
        reached.append(ql.load(path).steps)
    assert reached == sorted(set(reached))
    assert reached[-1] < steps
    finished = ql.resume(ql.load(path), problem)
    assert_same(comparable(unbroken), comparable(finished))
    if unbroken.network is not None:
        assert_same(unbroken.state, finished.state)


class Interrupted(gym.Wrapper):
    def __init__(self, env, how):
        super().__init__(env)
        self.how, self.steps = how, 0

    def step(self, action):
        self.steps += 1
        if self.steps == 500:
            self.how()
        return super().step(action)


def press():
    signal.raise_signal(signal.SIGINT)


def throw():
    raise KeyboardInterrupt


@pytest.mark.parametrize("how", [press, throw])
@pytest.mark.parametrize("name", ["q-learning", "dyna", "traces", "monte-carlo", "dqn"])
def test_ctrl_c_on_an_environment_keeps_the_run_which_goes_on_from_a_fresh_episode(
    name, how, tmp_path
):
    def env():
        corridor = Corridor(masked=True)
        return gym.wrappers.TransformObservation(
            corridor, lambda x: int(x[0]), gym.spaces.Discrete(4)
        )

    given = {"steps": 6000, "discount": 0.5, "seed": 0, "checkpoint": tmp_path / "run"}
    with pytest.raises(KeyboardInterrupt, match="is saved in") as raised:
        ql.train(Interrupted(env(), how), ALGORITHMS[name], **given)
    run = raised.value.run
    assert run.stopped
    assert 350 < run.steps < 2000
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finished = ql.resume(ql.load(tmp_path / "run"), env())
    assert (finished.steps, finished.stopped, set(finished.lengths)) == (6000, False, {3})
    assert finished.returns[: len(run.returns)].tolist() == run.returns.tolist()
    assert finished.values[:3] == pytest.approx([1.25, 0.5, 1], abs=0.1)


def test_ctrl_c_stops_a_loop_over_seeds_and_its_run_goes_on_unchanged():
    def press_once(status):
        if status.steps == 3000:
            press()

    finished = []
    with pytest.raises(KeyboardInterrupt) as raised:
        finished.extend(
            ql.train(BOARD, ql.Sarsa(), steps=10_000, seed=seed, callback=press_once)
            for seed in range(3)
        )
    assert not finished
    unbroken = ql.train(BOARD, ql.Sarsa(), steps=10_000, seed=0)
    assert_same(comparable(unbroken), comparable(ql.resume(raised.value.run, BOARD)))


def test_a_second_ctrl_c_gives_up():
    env = Interrupted(gym.make("Taxi-v4"), lambda: (press(), press()))
    with pytest.raises(KeyboardInterrupt):
        ql.train(env, ql.QLearning(), steps=1000)


def test_a_run_on_a_log_resumes(tmp_path):
    log = ql.rollout(BOARD, episodes=50, seed=0, log=True).log
    given = {"steps": 5000, "seed": 0, "discount": 0.9}
    ql.save(ql.train(log, ql.QLearning(), callback=lambda _: True, **given), tmp_path / "run")
    finished = ql.resume(ql.load(tmp_path / "run"), log)
    assert_same(ql.train(log, ql.QLearning(), **given).q, finished.q)


def test_refusals(tmp_path):
    path, rule = tmp_path / "run", ALGORITHMS["rule"]
    run = ql.train(BOARD, rule, steps=100, seed=0, callback=lambda _: True, checkpoint=path)
    (tmp_path / "notes").write_text("mine")
    damaged = run.state | {"learner": run.state["learner"] | {"clock": [1, 0, 1, 10**6, 0, 0.0]}}
    for words, call in {
        "algorithm=": lambda: ql.resume(ql.load(path), BOARD),
        "has tables=2": lambda: ql.resume(run, BOARD, algorithm=replace(rule, tables=2)),
        "not the same problem": lambda: ql.resume(run, ql.problems.snakes(ladders=4)),
        "unfinished run": lambda: ql.train(BOARD, rule, steps=9, checkpoint=path),
        "another file": lambda: ql.train(BOARD, rule, steps=9, checkpoint=tmp_path / "notes"),
        "hold together": lambda: ql.resume(replace(run, state=damaged), BOARD),
    }.items():
        with pytest.raises(ql.Error, match=words):
            call()
    assert (ql.load(path).steps, (tmp_path / "notes").read_text()) == (1, "mine")


def test_an_environment_with_other_options_or_limit_is_refused():
    run = ql.train(gym.make("FrozenLake-v1", is_slippery=False), ql.QLearning(), steps=10)
    for words, options in {"options": {}, "time limit": {"max_episode_steps": 5}}.items():
        with pytest.raises(ql.Error, match=f"differs in its {words}"):
            ql.resume(run, gym.make("FrozenLake-v1", is_slippery=not options, **options), steps=1)
