"""The disk cache of compiled code: that it is used, cannot go stale, and heals."""

import errno
import importlib
import os
import pkgutil
import subprocess
import sys
from numbers import Number
from types import ModuleType

import numpy as np
import pytest
from numba.core import caching
from numba.core.dispatcher import Dispatcher

import qladder
from qladder.runtime import numba_internals
from qladder.runtime.jit import kernel

INNER = """
from qladder.runtime.jit import inline

@inline
def twice(x):
    return {factor} * x
"""
OUTER = """
from qladder.runtime.jit import kernel
from constants import OFFSET
from inner import twice

@kernel
def run(x):
    return twice(x) + OFFSET

print(run(10), sum(run.stats.cache_hits.values()))
"""
SHAPES = """
import collections, numpy

Bounds, CELL = collections.namedtuple("Bounds", "{fields}"), numpy.dtype("{kind}")
"""
READER = """
import numpy as np
from qladder.runtime.jit import kernel
from shapes import CELL, Bounds

@kernel
def run(bounds, data):
    return bounds.low, data.view(CELL).itemsize

print(*run(Bounds(low=1, high=2), np.zeros(4)), sum(run.stats.cache_hits.values()))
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


def test_an_edit_to_a_named_tuple_or_a_dtype_is_never_missed(tmp_path):
    (tmp_path / "reader.py").write_text(READER)
    for fields, kind, expected in [
        ("low high", "i1", "1 1 0"),
        ("low high", "i1", "1 1 1"),
        ("high low", "i1", "1 1 0"),
        ("high low", "i4", "1 4 0"),
    ]:
        (tmp_path / "shapes.py").write_text(SHAPES.format(fields=fields, kind=kind))
        assert python("reader.py", cwd=tmp_path) == expected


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
            seen = isinstance(value, Dispatcher | Number | np.dtype) or hasattr(value, "_fields")
            assert foreign or seen or home in (function.__module__, numba_internals.__name__)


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


def cut(data):
    return data[: len(data) // 2]


def flipped(data):
    return data.replace(b"ELF", b"FLE") if b"ELF" in data else bytes(255 - byte for byte in data)


@pytest.fixture
def halve(tmp_path, monkeypatch):
    """Calls a kernel as a new process would. It gives the result, and whether it was cached."""
    monkeypatch.setattr(caching.config, "CACHE_DIR", str(tmp_path))

    def call(number):
        compiled = kernel(lambda x: x / 2)
        return compiled(number), bool(compiled.stats.cache_hits)

    return call


@pytest.mark.parametrize("damage", [cut, flipped, lambda _: b""])
@pytest.mark.parametrize("kind", ["nbi", "nbc"])
def test_a_damaged_entry_of_numbas_heals(kind, damage, halve, tmp_path):
    halve(3)
    (entry,) = tmp_path.rglob(f"*.{kind}")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [halve(3), halve(3)] == [(1.5, False), (1.5, True)]


@pytest.mark.parametrize("write", ["_save_index", "_save_data"])
def test_a_full_disk_neither_stops_a_kernel_nor_mixes_it_up(write, halve, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    halve(3)
    next(tmp_path.rglob("*.nbi")).unlink()  # The next index names the file of the integer version.
    with monkeypatch.context() as patch:
        patch.setattr(caching.IndexDataCacheFile, write, full)
        assert halve(2.5) == (1.25, False)
    assert [halve(2.5), halve(2.5)] == [(1.25, False), (1.25, True)]


JAX_JOB = """
import resource, signal, sys
from pathlib import Path
import jax
from qladder.runtime.jax import prepare

prepare()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))

def hit():
    events.clear()
    jax.clear_caches()
    assert int(jax.jit(lambda x: 2 * x)(3)) == 6
    return any(event.endswith("cache_hits") for event in events)

hit()
(entry,) = Path(sys.argv[1]).rglob("*-cache")
for damaged in (entry.read_bytes()[:100], b"", b"junk"):
    entry.write_bytes(damaged)
    assert [hit(), hit()] == [False, True]

entry.unlink()
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
assert [hit(), entry.exists()] == [False, False]
"""


@pytest.mark.skipif(
    sys.platform != "linux", reason="finds the cache and fills the disk as on Linux"
)
def test_a_damaged_entry_of_jaxs_heals_and_a_full_disk_leaves_none(tmp_path):
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    python("-W", "error", "-c", JAX_JOB, tmp_path, env=env)


@pytest.mark.parametrize("name", qladder.__all__)
def test_every_public_name_loads_and_is_documented(name):
    assert getattr(qladder, name).__doc__
