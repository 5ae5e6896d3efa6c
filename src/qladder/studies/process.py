"""A worker process: a fresh interpreter that does a study's jobs, at both ends of its pipes.

It never imports the user's script, and it ends when its input closes. The pools of multiprocessing
and loky outlive a parent that is killed, get the terminal's Ctrl-C as they start, and cannot be
started by a daemonic process.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from time import sleep
from typing import IO

from qladder.runtime.errors import Error
from qladder.studies.trials import Batch, Job
from qladder.studies.workers import Worker

# How long a process that is told to stop has to close its environment.
GRACE_SECONDS = 0.25
# The pipes are moved aside before any import can print to them.
_START = """
import os, pickle, sys
requests, replies = open(os.dup(0), "rb"), open(os.dup(1), "wb")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)
try:
    sys.path[:], sys.argv[:] = pickle.load(requests)
except EOFError:
    sys.exit()
from qladder.studies.process import serve
serve(requests, replies)
"""


class WorkerProcess:
    """The parent's end. It is given one study's payload, and then one job at a time."""

    def __init__(self) -> None:
        if not sys.executable or getattr(sys, "frozen", False):
            raise Error("This program has no Python to start.")
        # In a group of its own, it does not get the terminal's Ctrl-C. The parent stops it.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # By default JAX takes most of a GPU's memory, which the parent may already have done.
            env={"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ},
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert self._process.stdin
        assert self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        self._loaded = False
        _send(self._requests, (sys.path, sys.argv))

    def load(self, payload: bytes) -> None:
        _send(self._requests, payload)
        if error := pickle.load(self._replies):
            raise error
        self._loaded = True

    def run(self, job: Job) -> Batch | None:
        _send(self._requests, job)
        batch: Batch | None = pickle.load(self._replies)
        return batch

    def stop(self) -> None:
        """Tell the process to end, without waiting for it."""
        if not self._loaded:
            self._kill()
        with suppress(OSError):
            self._requests.close()

    def join(self) -> None:
        """Wait for it to end, and kill it if it is slow to."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(GRACE_SECONDS)
        self._kill()
        self._process.wait()
        self._replies.close()

    def _kill(self) -> None:
        if self._process.poll() is None and hasattr(os, "killpg"):
            with suppress(OSError):  # with any processes that its environment started
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()


def serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    """The child's end. A thread reads the requests, so that it sees them close during a run."""
    jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()

    def listen() -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                jobs.put(pickle.load(requests))
        worker.cancelled = True
        jobs.put(None)
        sleep(GRACE_SECONDS)
        os._exit(0)

    with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):
        worker = Worker(pickle.load(requests))
        threading.Thread(target=listen, daemon=True).start()
        try:
            worker.runner()
        except Error as error:
            _send(replies, error)
        else:
            _send(replies, None)
            while job := jobs.get():
                _send(replies, worker.run(job))
    sys.stdout.flush()
    os._exit(0)


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe)
    pipe.flush()
