"""The worker's side of a pool. It receives a study once, and then does any of its jobs."""

import pickle
import sys
import threading

from qladder import __version__
from qladder.runtime.errors import Error
from qladder.studies.pickling import dumps
from qladder.studies.trials import Batch, Cancelled, Job, Runner, StudySpec

# Those of JAX's settings that change its numbers.
JAX_SETTINGS = (
    "jax_enable_x64",
    "jax_default_prng_impl",
    "jax_threefry_partitionable",
    "jax_default_matmul_precision",
)
# An executor's worker is never told that a study is over, so it keeps only the latest ones.
MOST_CACHED = 2


class Worker:
    """Does one study's jobs, given its runner or its payload. The first job unpickles that."""

    def __init__(self, study: Runner | bytes) -> None:
        self._study, self._lock = study, threading.Lock()
        self.cancelled = False

    def runner(self) -> Runner:
        with self._lock:
            if isinstance(self._study, bytes):
                self._study = Runner(_read_payload(self._study))
            return self._study

    def run(self, job: Job) -> Batch | None:
        return self.runner().run(job, self._poll)

    def _poll(self) -> None:
        if self.cancelled:
            raise Cancelled


# This process's studies, by key: those that will be unregistered, and those that came with a job.
_registered: dict[str, Worker] = {}
_cached: dict[str, Worker] = {}


def register(key: str, study: Runner | bytes) -> None:
    _registered.setdefault(key, Worker(study))


def unregister(key: str) -> None:
    """Forget a study, and cancel those of its runs that are under way."""
    if worker := _registered.pop(key, None):
        worker.cancelled = True


def run_job(key: str, job: Job, payload: bytes | None) -> Batch | None:
    """The function that executors call. None asks for the job again, with the payload."""
    worker = _registered.get(key) or _cached.get(key)
    if worker is None and payload is not None:
        worker = _cached.setdefault(key, Worker(payload))
        for old in list(_cached)[:-MOST_CACHED]:
            _cached.pop(old, None)
    return worker.run(job) if worker else None


def make_payload(spec: StudySpec) -> bytes:
    """A study, pickled for another process, with what that must match to give the same numbers."""
    jax = sys.modules.get("jax")
    settings = {key: jax.config.values[key] for key in JAX_SETTINGS} if jax else {}
    try:
        return pickle.dumps((__version__, settings, dumps(spec)))
    except Exception as error:
        raise Error(
            f"The study cannot be sent to another process: {error}. Give the problem as an id, "
            "or as a function that makes all that it needs."
        ) from error


def _read_payload(payload: bytes) -> StudySpec:
    version, settings, pickled = pickle.loads(payload)
    if version != __version__:
        raise Error(f"A worker has qladder {__version__}, not {version}. Install the same on all.")
    try:
        for key, value in settings.items():
            import jax

            jax.config.update(key, value)
        spec: StudySpec = pickle.loads(pickled)
    except Exception as error:
        raise Error(
            f"A worker cannot load the study ({type(error).__name__}: {error}). Install the same "
            "packages there as here."
        ) from error
    return spec
