"""Cores and memory are counted as a container or a job limits them. The cgroups are made up."""

import os
import subprocess
import sys
from types import SimpleNamespace

import proclimits
import psutil
import pytest
from proclimits import _cgroup

import qladder as ql
from qladder.runtime import threads
from qladder.runtime.memory import free_memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="cgroups are Linux's")
GIB = 2**30


def v1(cpus, memory):
    return {
        "cpu.cfs_quota_us": int(cpus * 100_000) if cpus else -1,
        "cpu.cfs_period_us": 100_000,
        "memory.limit_in_bytes": memory or 2**63 - 4096,
        "memory.usage_in_bytes": 2 * GIB,
        "memory.stat": f"total_inactive_file {GIB}",
    }


def v2(cpus, memory):
    return {
        "cgroup.controllers": "cpu memory",
        "cpu.max": f"{int(cpus * 100_000) if cpus else 'max'} 100000",
        "memory.max": memory or "max",
        "memory.current": 2 * GIB,
        "memory.stat": f"inactive_file {GIB}",
    }


@pytest.fixture(params=[v1, v2])
def limit(request, tmp_path, monkeypatch):
    """Puts this process in /job/step, on a host of 64 cores and 256 GiB, and limits one level."""
    root, first = tmp_path / "cgroup", request.param is v1
    kind = "cgroup cgroup rw,cpu,memory" if first else "cgroup2 cgroup2 rw"
    for name, text in {
        "_PROC_SELF_CGROUP": "1:cpu,memory:/job/step" if first else "0::/job/step",
        "_PROC_SELF_MOUNTINFO": f"30 20 0:26 / {root} rw - {kind}",
        "_PROC_MEMINFO": f"MemTotal: {256 * 2**20} kB",
        "_SYS_CPU_ONLINE": "0-63",
    }.items():
        (tmp_path / name).write_text(text + "\n")
        monkeypatch.setattr(_cgroup, name, tmp_path / name)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=200 * GIB))

    def forget():
        proclimits.clear_cache()
        threads._allowed.cache_clear()

    def set_at(limited, cpus=None, memory=None):
        for level in ("", "job", "job/step"):
            (root / level).mkdir(exist_ok=True)
            files = request.param(*((cpus, memory) if level == limited else (None, None)))
            for name, content in files.items():
                (root / level / name).write_text(f"{content}\n")
        forget()

    yield set_at
    forget()


@pytest.mark.parametrize("level", ["", "job", "job/step"])
def test_a_limit_at_any_level_counts(level, limit):
    limit(level, cpus=2.5, memory=4 * GIB)
    assert (threads.cores(), threads.cores(2), free_memory()) == (3, 2, 3 * GIB)
    with pytest.raises(ql.Error, match="the memory that is free is 3 GiB"):
        ql.solve("cliff", horizon=10**7)


@pytest.mark.parametrize(("cpus", "expected"), [(None, 16), (32, 16), (0.2, 1)])
def test_affinity_counts_too(cpus, expected, limit):
    limit("job", cpus)
    assert (threads.cores(), free_memory()) == (expected, 200 * GIB)


def test_a_small_job_does_not_pay_for_counting():
    job = (
        "import sys, qladder as ql; q = {'q': ql.QLearning()}\n"
        "ql.train('cliff', q['q'], steps=9); ql.compare('FrozenLake-v1', q, steps=9, seeds=1)\n"
        "ql.solve('cliff'); assert 'proclimits' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", job], check=True)
