"""Results stay right when the private names of Numba or JAX change. Each change is made up."""

import os
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from qladder.runtime import numba_internals

CONSTRAINTS = Path(__file__).parents[2] / "constraints.txt"

# Each runs before qladder is imported, and leaves Numba's public API working.
NEW_RELEASE = "numba.__version__ = '0.999.0'\n"
NO_OPTIONS = """
from numba.core.cpu import CPUTargetOptions
for base in CPUTargetOptions.__mro__:
    for name in {"_nrt", "no_cpython_wrapper", "no_cfunc_wrapper"} & vars(base).keys():
        delattr(base, name)
from numba.core.options import TargetOptions
njit, apply = numba.njit, TargetOptions._apply

def refusing(*given, **options):
    if options.keys() & {"_nrt", "no_cpython_wrapper", "no_cfunc_wrapper"}:
        raise KeyError("Unrecognized options")
    return njit(*given, **options)

def ignoring(self, flags, options):  # Numba's own functions still pass them
    apply(self, flags, {key: value for key, value in options.items() if hasattr(self, key)})

numba.njit, TargetOptions._apply = refusing, ignoring
"""
OPTION_FAILS_LATE = """
from numba.core.cpu import CPUTargetOptions
CPUTargetOptions._nrt = CPUTargetOptions.Mapping("nrt", lambda wanted: wanted or 1 / 0)
"""
NO_CACHE_ATTRIBUTE = """
from numba.core.dispatcher import Dispatcher

def private(self):
    if not sys._getframe(1).f_globals["__name__"].startswith("numba"):
        raise AttributeError
    return self.renamed

Dispatcher._cache = property(private, lambda self, cache: setattr(self, "renamed", cache))
"""
NO_CACHE_PARTS = """
from numba.core import caching
import inspect
source = inspect.getsource(caching.Cache).replace("_cache_file", "_files")
exec(source.replace("_load_overload", "_read"), vars(caching))
caching.FunctionCache.__bases__ = (caching.Cache,)
"""
CACHE_SIGNATURES = """
from numba.core import caching
files = caching.IndexDataCacheFile
load, save = files.load, files.save
files.load = lambda self, key, mode: load(self, key)
files.save = lambda self, key, data, mode: save(self, key, data)
"""
NO_EVENTS = """
import numba.core.event
numba.core.event = None
"""
COMPILE_RETURNS_NOTHING = """
from numba.core.dispatcher import Dispatcher
compile = Dispatcher.compile

def quiet(self, signature):
    found = compile(self, signature)
    return found if sys._getframe(1).f_globals["__name__"].startswith("numba") else None

Dispatcher.compile = quiet
"""
NO_PREFETCH = """
from llvmlite import ir
declare = ir.Module.declare_intrinsic

def choosy(self, name, *given, **options):
    return 1 / 0 if name == "llvm.prefetch" else declare(self, name, *given, **options)

ir.Module.declare_intrinsic = choosy
"""
EVERYTHING = (
    NEW_RELEASE
    + NO_OPTIONS
    + NO_CACHE_ATTRIBUTE
    + NO_EVENTS
    + COMPILE_RETURNS_NOTHING
    + NO_PREFETCH
)

KERNELS = """
import numpy as np
from qladder.runtime.jit import checked, direct, inline, kernel, prefetch

@checked
def element(array, index):
    return array[index]

@inline
def twice(array):
    prefetch(array, 99)
    return 2 * element(array, 1)

@kernel
def run(array):
    return twice(array)

given = np.array([1.0, 21.0])
print(direct(run, given)(given), run(given), sum(run.stats.cache_hits.values()))
"""
SOLVE_AND_TRAIN = """
import numpy as np, qladder as ql

def rule(agent, step):
    agent.q[step.state, step.action] += 0.5

print(ql.solve("cliff").start_value)
print(ql.train("cliff", ql.QLearning(), steps=2000, seed=0).q.tolist())
print(ql.train("FrozenLake-v1", ql.Sarsa(initial=1), steps=2000, seed=0).q.tolist())
print(np.nansum(ql.train("cliff", ql.Rule(rule), steps=100, seed=0).q))
"""


def output(script, folder, **variables):
    (folder / "job.py").write_text(script)
    command = [sys.executable, "-B", "-W", "error", "job.py"]
    return subprocess.check_output(command, cwd=folder, env=os.environ | variables, text=True)


@pytest.mark.parametrize(
    ("change", "cached"),
    [
        pytest.param(NEW_RELEASE, True, id="new release"),
        pytest.param(NO_OPTIONS, True, id="no options"),
        pytest.param(NEW_RELEASE + OPTION_FAILS_LATE, True, id="option fails late"),
        pytest.param(NO_CACHE_ATTRIBUTE + NO_EVENTS, True, id="no cache attribute or events"),
        pytest.param(NO_CACHE_PARTS + COMPILE_RETURNS_NOTHING, True, id="no cache parts"),
        pytest.param(CACHE_SIGNATURES, False, id="cache fails"),
        pytest.param(NEW_RELEASE + NO_PREFETCH, True, id="no prefetch"),
    ],
)
def test_kernels_run_and_are_cached_where_they_can_be(change, cached, tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    script = f"import sys, numba\n{change}\nimport kernels"
    assert output(script, tmp_path).split() == ["42.0", "42.0", "0"]
    assert output(script, tmp_path).split() == ["42.0", "42.0", str(int(cached))]


def test_the_pinned_release_is_the_tested_one_and_has_every_shortcut():
    if f"numba=={numba.__version__}" not in CONSTRAINTS.read_text().split():
        pytest.skip("another release is installed")
    assert numba_internals.TESTED
    assert numba_internals.INLINE_OPTIONS


def test_a_new_release_keeps_the_shortcuts_that_pass_their_trials(tmp_path):
    script = f"""import numba\n{NEW_RELEASE}
from qladder.runtime import numba_internals as used
negate = numba.njit(lambda x: -x)
assert not used.TESTED and used.INLINE_OPTIONS and used.entry_point(negate, 1) is not negate
assert not numba.extending.is_jitted(used.prefetch_instruction)
"""
    output(script, tmp_path)


def test_solve_and_train_give_the_same_by_the_public_api_alone(tmp_path):
    usual = output(SOLVE_AND_TRAIN, tmp_path)
    assert usual.startswith("-13.0\n")
    assert usual.endswith("\n50.0\n")
    script, cache = f"import sys, numba\n{EVERYTHING}{SOLVE_AND_TRAIN}", str(tmp_path / "cache")
    for _ in ("compiled", "loaded"):
        assert output(script, tmp_path, NUMBA_CACHE_DIR=cache) == usual


def test_numba_switched_off_is_refused(tmp_path):
    script = "import pytest, qladder as ql\npytest.raises(ql.Error, lambda: ql.solve('cliff'))"
    output(script, tmp_path, NUMBA_DISABLE_JIT="1")


JAX_JOB = """
import sys, jax
from jax._src import compilation_cache as entries, compiler
{change}
from qladder.runtime.jax import prepare
prepare()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
for _ in ("written", "read"):
    jax.clear_caches()
    assert int(jax.jit(lambda x: 2 * x)(3)) == 6
"""
JAX_NAMES_GONE = """
import types
compiler.compilation_cache = types.SimpleNamespace(**vars(entries))
del entries.put_executable_and_time, jax.monitoring.register_event_listener
sys.modules["jax.experimental.compilation_cache"] = None
"""
JAX_KEYWORDS = """
import types
read = entries.get_executable_and_time
entries.get_executable_and_time = lambda *, given: read(*given)
compiler.compilation_cache = seen = types.SimpleNamespace(**vars(entries))
seen.get_executable_and_time = lambda *given: entries.get_executable_and_time(given=given)
"""


@pytest.mark.parametrize("change", [JAX_NAMES_GONE, JAX_KEYWORDS], ids=["gone", "keywords"])
def test_jax_runs_whatever_became_of_its_cache(change, tmp_path):
    output(JAX_JOB.format(change=change), tmp_path, XDG_CACHE_HOME=str(tmp_path))
