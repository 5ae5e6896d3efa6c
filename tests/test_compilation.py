"""The disk cache of compiled code: that it is used, and cannot go stale."""

import importlib
import os
import pkgutil
import subprocess
import sys
from numbers import Number
from types import ModuleType

import pytest
from numba.core.dispatcher import Dispatcher

import qladder

INNER = """
from qladder.core.jit import inline

@inline
def twice(x):
    return {factor} * x
"""
OUTER = """
from qladder.core.jit import kernel
from constants import OFFSET
from inner import twice

@kernel
def run(x):
    return twice(x) + OFFSET

print(run(10), sum(run.stats.cache_hits.values()))
"""


def python(*arguments, **options):
    return subprocess.check_output([sys.executable, "-B", *arguments], text=True, **options).strip()


def test_an_edit_to_another_file_is_never_missed(tmp_path):
    (tmp_path / "outer.py").write_text(OUTER)
    for factor, offset, expected in [
        (2, 0, "20 0"),
        (2, 0, "20 1"),
        (3, 0, "30 0"),
        (3, 1, "31 0"),
    ]:
        (tmp_path / "inner.py").write_text(INNER.format(factor=factor))
        (tmp_path / "constants.py").write_text(f"OFFSET = {offset}")
        assert python("outer.py", cwd=tmp_path) == expected


def test_kernels_read_nothing_that_their_fingerprints_miss():
    names = [m.name for m in pkgutil.walk_packages(qladder.__path__, "qladder.")]
    modules = [importlib.import_module(name) for name in names if "__main__" not in name]
    kernels = [v.py_func for m in modules for v in vars(m).values() if isinstance(v, Dispatcher)]
    assert len(kernels) > 40
    for function in kernels:
        for name in set(function.__code__.co_names) & set(function.__globals__):
            value = function.__globals__[name]
            home = (
                value.__name__
                if isinstance(value, ModuleType)
                else getattr(value, "__module__", "")
            )
            foreign = home.startswith(("numpy", "math"))
            assert foreign or home == function.__module__ or isinstance(value, Dispatcher | Number)


def test_a_later_process_compiles_nothing():
    job = (
        "import qladder as ql; from numba.core import event\n"
        "with event.install_recorder('numba:compile') as record:\n"
        "    ql.solve('snakes'); ql.train('cliff', ql.Sarsa(lam=0.5), steps=10)\n"
        "    ql.train('FrozenLake-v1', ql.QLearning(), steps=10)\n"
        "print(len(record.buffer))"
    )
    python("-c", job)
    assert python("-c", job) == "0"


def test_it_runs_with_no_writable_cache(tmp_path):
    (tmp_path / "file").touch()
    nowhere = {"NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache")}
    nowhere["NUMBA_CACHE_LOCATOR_CLASSES"] = "UserProvidedCacheLocator"
    job = "import qladder as ql; print(ql.rollout('cliff', [0] * 48, episodes=1).mean)"
    assert python("-c", job, env=os.environ | nowhere) == "-10000.0"


@pytest.mark.parametrize("name", qladder.__all__)
def test_every_public_name_loads_and_is_documented(name):
    assert getattr(qladder, name).__doc__
