"""A study is the same on one core, on several, on an executor and on a Dask cluster."""

import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest
from study_helpers import Walk, assert_same, until, visitors

import qladder as ql
from qladder.cli import main
from qladder.runtime.threads import cores
from qladder.studies import pools

MIXED = {"q": ql.QLearning(initial=(-1, 1)), "td": ql.TDPrediction()}
ONE = {"q": ql.QLearning()}
two_cores = pytest.mark.skipif(cores() < 2, reason="one core needs no worker")


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(pools, "DELAY_SECONDS", 0)
    monkeypatch.setattr(pools, "SECONDS_PER_PROCESS", 1e-12)


@pytest.mark.parametrize("problem", ["snakes", "FrozenLake-v1"])
def test_a_study_is_its_runs_whatever_the_threads(problem):
    run = partial(ql.compare, problem, MIXED, steps=2000, seeds=[3, 8, 1], scores=2)
    one = run(workers=1)
    assert_same(one, run())
    with ThreadPoolExecutor(3) as pool:
        assert_same(one, run(executor=pool))
    for name, algorithm in MIXED.items():
        row, alone = one.returns[name][1], ql.train(problem, algorithm, steps=2000, seed=8)
        assert row[~np.isnan(row)].tolist() == alone.returns.tolist()


@pytest.mark.parametrize(
    ("seconds", "starts"),
    [([0.25] + [0] * 19, False), ([0.05] * 20, False), ([0.5] * 20, True)],
    ids=["over-at-once", "little-left", "large"],
)
def test_a_small_study_starts_no_process(seconds, starts, monkeypatch):
    """On a machine of eight cores, whose runs take the given times. The large one is a control."""
    spent, attempts = [], []

    def start():
        attempts.append(1)
        raise OSError("No process can start.")

    monkeypatch.setattr(pools, "cores", partial(min, 8))
    monkeypatch.setattr(pools, "monotonic", lambda: sum(spent))
    monkeypatch.setattr(pools, "WorkerProcess", start)
    make = partial(Walk, begin=lambda _: spent.append(seconds[len(spent)]))
    study = ql.compare(make, ONE, steps=100, seeds=20)
    assert bool(attempts) == starts
    assert any("left idle. No process can start." in note for note in study.notes) == starts


SCRIPT = """
import sys
from pathlib import Path
import gymnasium as gym
import qladder as ql
from qladder.studies import pools
from qladder.rules import best_value
from study_helpers import Walk, assert_same, until, visitors

print("started")
pools.DELAY_SECONDS, pools.SECONDS_PER_PROCESS = 0, 1e-12
PAY, book = 2.0, Path(sys.argv[1])

class Mine(Walk):
    def step(self, action):
        if self.book:
            until(lambda: len(set(visitors(book))) > 1)
        square, reward, *rest = super().step(action)
        return square, PAY * reward, *rest

def update(agent, step):
    target = step.reward + PAY * best_value(agent.q, step.next_state) / 4
    agent.q[step.state, step.action] = target

gym.register("Mine-v0", "__main__:Mine", kwargs={"book": book})
rule = {"mine": ql.Rule(update)}
both = ql.compare("Mine-v0", rule, episodes=9, seeds=12)
assert len(both.notes) == 0, both.notes
assert_same(both, ql.compare(lambda: Mine(), rule, episodes=9, seeds=12, workers=1))
PAY = 0.0
assert not ql.compare(Mine(), rule, episodes=9, seeds=1).returns["mine"].any()
"""


def python(*arguments, **options):
    path = os.pathsep.join([str(Path(__file__).parents[1]), str(Path(ql.__file__).parents[1])])
    env = os.environ | {"PYTHONPATH": path}
    return subprocess.Popen([sys.executable, *map(str, arguments)], env=env, text=True, **options)


@two_cores
def test_a_script_with_no_guard_uses_two_processes_for_its_own_code(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    with python(script, tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        assert (process.communicate()[0], process.returncode) == ("started\n", 0)
    assert len(set(visitors(tmp_path))) > 1


@two_cores
@pytest.mark.usefixtures("eager")
def test_a_worker_that_fails_and_then_dies_changes_nothing(tmp_path):
    parent = os.getpid()

    def begin(env):
        others = len(visitors(env.book)) - visitors(env.book).count(parent)
        if os.getpid() == parent:
            until(lambda: len(visitors(env.book)) - visitors(env.book).count(parent) > 1)
            until(lambda: all(gone(pid) for pid in set(visitors(env.book)) - {parent}))
        elif others == 1:
            raise OSError("the port is taken")
        else:
            os._exit(1)

    study = ql.compare(Walk(tmp_path, begin), ONE, episodes=9, seeds=12, workers=2)
    assert_same(study, ql.compare(Walk, ONE, episodes=9, seeds=12, workers=1))
    assert "ended early" in study.notes[-2]
    assert "the port is taken" in study.notes[-1]


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


ENDLESS = """
import sys
import qladder as ql
from study_helpers import Walk
try:
    ql.compare(Walk(sys.argv[1]), {"q": ql.QLearning()}, steps=10**10, seeds=1000, workers=2)
except KeyboardInterrupt:
    import psutil
    print("stopped, leaving", psutil.Process().children())
"""


@two_cores
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_no_worker_outlives_its_study(how, tmp_path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with python("-c", ENDLESS, tmp_path, start_new_session=True, **pipes) as process:
        try:
            until(lambda: len(set(visitors(tmp_path))) == 2)
            os.killpg(process.pid, how)
            said = process.communicate(timeout=30)[0]
        finally:
            process.kill()
    assert said == ("stopped, leaving []\n" if how == signal.SIGINT else "")
    until(lambda: all(map(gone, visitors(tmp_path))))


class Rebuilt(Walk, gym.utils.EzPickle):
    """As Box2D's and MuJoCo's environments are, it is pickled as its constructor's arguments."""

    def __init__(self):
        Walk.__init__(self)
        gym.utils.EzPickle.__init__(self)


@two_cores
@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("kind", [Walk, Rebuilt])
def test_an_environment_that_cannot_be_copied_is_used_as_it_is(kind):
    env = kind()
    env.pay, env.lock = 0.0, threading.Lock() if kind is Walk else None
    study = ql.compare(env, ONE, episodes=3, seeds=10)
    assert (study.returns["q"] < 0).all()
    assert "cannot be copied" in study.notes[-1]
    with ThreadPoolExecutor(2) as pool, pytest.raises(ql.Error, match="a function that makes it"):
        ql.compare(env, ONE, episodes=3, executor=pool)


class Watched(Executor):
    """Notes whether each job carried the study."""

    def __init__(self, inner):
        self.inner, self.carried = inner, []
        self._client = getattr(inner, "_client", None)

    def submit(self, work, *arguments):
        self.carried.append(any(isinstance(argument, bytes) for argument in arguments))
        return self.inner.submit(work, *arguments)


def test_a_process_pool_gets_the_model_once_and_short_runs_in_batches():
    run = partial(ql.compare, "snakes", ONE, episodes=3, seeds=600)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        watched = Watched(pool)
        assert_same(run(executor=watched, workers=1), run())
        assert sum(watched.carried) == 1
        assert len(watched.carried) < 200
        lock = threading.Lock()
        with pytest.raises(ql.Error, match="cannot be sent"):
            ql.compare(lambda: lock and Walk(), ONE, steps=1, executor=pool)
        with pytest.raises(ql.Error, match="could not finish"):
            ql.compare(Walk(begin=lambda _: os._exit(1)), ONE, steps=1, executor=pool)


def test_ctrl_c_frees_an_executors_threads(tmp_path):
    def interrupt():
        until(lambda: visitors(tmp_path))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with ThreadPoolExecutor(1) as pool:
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            ql.compare(Walk(tmp_path), ONE, steps=10**10, executor=pool)
        assert pool.submit(len, "free").result(timeout=30) == 4


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler and two workers, on loopback. They cannot import the tests."""
    from distributed import Client

    home = tmp_path_factory.mktemp("dask")
    shared = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0 --scheduler-file s"
    env = os.environ | {"PYTHONPATH": str(Path(ql.__file__).parents[1])}
    commands = ["scheduler --port 0", *["worker --no-nanny --nthreads 1 --local-directory ."] * 2]
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "dask", *f"{c} {shared}".split()], cwd=home, env=env
        )
        for c in commands
    ]
    try:
        with Client(scheduler_file=str(home / "s"), set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_local_results_and_keeps_nothing(cluster):
    client, _ = cluster
    run = partial(ql.compare, "snakes", MIXED, steps=500, seeds=30, scores=2)
    watched = Watched(client.get_executor())
    assert_same(run(executor=watched), run())
    assert not any(watched.carried)
    plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert "qladder" not in str(plugins)


def test_the_command_line_on_a_cluster(cluster, capsys, tmp_path):
    command = "compare FrozenLake-v1 q-learning --set map_name=8x8 --steps 500 --seeds 5 --json"
    printed = []
    for where in ("", f"--scheduler {cluster[0].scheduler.address} --folder {tmp_path}"):
        main(f"{command} {where}".split())
        printed.append(json.loads(capsys.readouterr().out)["summary"][0] | {"seconds": None})
    assert printed[0] == printed[1]
    assert (tmp_path / "study.json").exists()


def test_a_worker_that_is_killed_midway_changes_nothing(cluster, tmp_path):
    client, (victim, survivor) = cluster
    doomed = victim.pid

    def begin(env):
        until(lambda: visitors(env.book).count(doomed) > 1 or os.getpid() == doomed)
        if os.getpid() == doomed and visitors(env.book).count(doomed) > 1:
            until(lambda: False)

    def kill():
        until(lambda: visitors(tmp_path).count(doomed) > 1)
        victim.kill()

    threading.Thread(target=kill).start()
    run = partial(ql.compare, algorithms=MIXED, steps=200, seeds=40, max_episode_steps=30)
    study = run(Walk(tmp_path, begin), executor=client.get_executor())
    assert victim.wait() == -signal.SIGKILL
    assert set(visitors(tmp_path)) == {doomed, survivor.pid}
    assert_same(study, run(Walk, workers=1))


def test_the_command_line_says_what_is_missing(monkeypatch, capsys):
    import dask

    def refusal(address):
        with pytest.raises(SystemExit):
            main(f"compare cliff sarsa --steps 1 --scheduler {address}".split())
        return capsys.readouterr().err

    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind(("127.0.0.1", 0))
        address = "tcp://{}:{}".format(*deaf.getsockname())
        assert "No Dask scheduler answers" in refusal(address)
        assert "unknown address scheme" in refusal(address.replace("tcp", "tpc"))
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert "[dask]" in refusal(address)
