"""A process that helps with a study, at both ends of its pipes.

It is a fresh interpreter that never imports the user's script. It ends when its input closes, so
it cannot outlive a parent that is killed, as a pool's workers do.
"""

from __future__ import annotations

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from time import sleep
from typing import Any

from qladder.runtime.errors import Error
from qladder.studies.workers import Host

# How long a helper that is told to stop has to close its environment.
GRACE_SECONDS = 0.25
# The pipes are moved aside before any import can print to them.
_START = """
import os, pickle, sys
orders, replies = open(os.dup(0), "rb"), open(os.dup(1), "wb")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)
try:
    sys.path[:], sys.argv[:] = pickle.load(orders)
except EOFError:
    sys.exit()
from qladder.studies.helper import serve
serve(orders, replies)
"""


class Helper:
    def __init__(self) -> None:
        # By default JAX takes most of a GPU's memory, which the parent may already have done.
        env = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ}
        # In a group of its own, it does not get the terminal's Ctrl-C. The parent stops it.
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=env,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        _send(self._process.stdin, (sys.path, sys.argv))
        self.ready = False

    def ask(self, message: object) -> Any:
        """The first message is the packed study, and each later one an order."""
        _send(self._process.stdin, message)
        reply = pickle.load(self._process.stdout)
        if isinstance(reply, Error):
            raise reply
        self.ready = True
        return reply

    def tell_to_stop(self) -> None:
        if not self.ready:
            self._kill()
        with suppress(OSError):
            self._process.stdin.close()

    def end(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(GRACE_SECONDS)
        self._kill()
        self._process.wait()
        self._process.stdout.close()

    def _kill(self) -> None:
        if self._process.poll() is None and hasattr(os, "killpg"):
            with suppress(OSError):  # with any processes that its environment started
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()


def serve(orders: Any, replies: Any) -> None:
    with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):
        host = Host(pickle.load(orders))
        inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()

        def listen() -> None:
            with suppress(EOFError, pickle.UnpicklingError):
                while True:
                    inbox.put(pickle.load(orders))
            host.closed = True
            inbox.put(None)
            sleep(GRACE_SECONDS)
            os._exit(0)

        threading.Thread(target=listen, daemon=True).start()
        try:
            host.runner()
        except Error as error:
            _send(replies, error)
        else:
            _send(replies, None)
            for order in iter(inbox.get, None):
                _send(replies, host.work(order))
    sys.stdout.flush()
    os._exit(0)


def _send(pipe: Any, message: object) -> None:
    pickle.dump(message, pipe)
    pipe.flush()
