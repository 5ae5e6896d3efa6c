"""It runs where people run it."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from envs import Corridor, dqn

import qladder as ql

MACHINE = str(Path(__file__).parents[2] / "examples" / "machine.csv")


def job(seed):
    best = ql.solve(ql.from_table(MACHINE), discount=0.95)
    run = ql.train("cliff", ql.Sarsa(), steps=20_000, seed=seed)
    study = ql.compare("snakes", {"q": ql.QLearning()}, steps=1000, seeds=[seed, 99])
    return best.policy.to_dict(), best.values.tolist(), run.q.tobytes(), study.greedy["q"].tolist()


def deep_job(seed):
    return ql.train(Corridor, dqn(), steps=600, seed=seed).policy.q_values([0]).tolist()


@pytest.mark.parametrize("work", [job, deep_job])
def test_from_several_threads(work):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == list(map(work, range(4)))


# JAX and Python both warn of any fork from a process with threads.
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_in_workers_once_the_parent_has_done_the_same(method):
    here = job(0), deep_job(0)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply_async(job, [0]).get(120) == here[0]
        if method == "spawn":
            assert pool.apply_async(deep_job, [0]).get(120) == here[1]
        else:
            for work, given in ((deep_job, 0), (ql.Solution.to_frame, ql.solve("cliff"))):
                with pytest.raises(ql.Error, match="spawn"):
                    pool.apply_async(work, [given]).get(120)


FIRST_RUN = """
import qladder as ql
run = ql.train("CartPole-v1", ql.DQN(hidden=(), buffer_size=500), steps=600, seed=0)
ql.save(run, "run")
print(ql.solve("forest", discount=0.9).start_value, ql.load("run").policy.q_values([0, 0, 0, 0]))
"""


def test_two_first_runs_at_once_and_one_from_a_read_only_install_with_no_home(tmp_path):
    """A file in the place of each folder stops even the superuser from writing there."""
    package = shutil.copytree(
        Path(ql.__file__).parent,
        tmp_path / "site" / "qladder",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    for folder in [package, *filter(Path.is_dir, package.rglob("*"))]:
        (folder / "__pycache__").touch()
    (tmp_path / "no-home").touch()

    def start(home):
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "NUMBA_", "JAX_"))}
        places = {"HOME": str(tmp_path / home), "PYTHONPATH": str(package.parent)}
        command = [sys.executable, "-W", "error", "-c", FIRST_RUN]
        return subprocess.Popen(command, env=kept | places, cwd=tmp_path, stdout=subprocess.PIPE)

    processes = [start("home"), start("home"), start("no-home")]
    printed = {process.communicate()[0] for process in processes}
    assert [process.returncode for process in processes] == [0, 0, 0]
    (line,) = printed
    assert float(line.split()[0]) == pytest.approx(ql.solve("forest", discount=0.9).start_value)
    assert any((tmp_path / "home").rglob("*.nbi"))
    assert any((tmp_path / "home").rglob("*learn*"))


@pytest.mark.filterwarnings("ignore")  # Jupyter's own
def test_in_a_notebook():
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    cells = [
        "import gymnasium as gym, qladder as ql\nbest = ql.solve('cliff')\nbest",
        "ql.plot.policy(best);",
        "lake = lambda: gym.make('FrozenLake-v1')\n"
        "ql.compare(lake, {'q': ql.QLearning()}, steps=2000, seeds=2, workers=2, progress=True)",
    ]
    book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    client = nbclient.NotebookClient(book, timeout=120, allow_errors=False)
    client.create_kernel_manager().transport = "ipc"
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MPLBACKEND", raising=False)
        client.execute()
    shown = [cell.outputs[-1]["data"] for cell in book.cells]
    assert "-13" in shown[0]["text/html"]
    assert "image/png" in shown[1]
    assert "<table" in shown[2]["text/html"]


@pytest.mark.parametrize(
    ("job", "unneeded"),
    [
        ("ql.train('cliff', ql.QLearning(), steps=9)", "scipy.sparse gymnasium jax polars"),
        ("ql.train('cliff', ql.DQN(), steps=9, discount=0.9)", "scipy.sparse numba polars"),
    ],
)
def test_training_loads_no_library_that_it_does_not_need(job, unneeded):
    code = f"import sys, qladder as ql; {job}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not set(loaded) & set(unneeded.split())
