"""Progress on the terminal, and a prompt answer to Ctrl-C."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING, Self, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

R = TypeVar("R")

QUIET_SECONDS = 1.0
_notices: list[str] = []


def announce_compiling() -> None:
    """Have this process say once, if it comes to compile, why the first run is slow."""
    _notices[:] = ["Compiling for this machine. Later runs skip this."]


def compiling() -> None:
    """Print the notice of `announce_compiling`, if one is waiting."""
    with suppress(IndexError):
        print(_notices.pop(), file=sys.stderr)


class Progress:
    """A bar on standard error, for work that outlasts a second.

    With `show=None` it appears only on a terminal.
    """

    def __init__(self, title: str, show: bool | None) -> None:
        self._title = title
        self._show = show
        self._began = monotonic()
        self._bar: Bar | None = None
        self._closed = False
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
            if self._bar is not None:
                self._bar.stop()

    def update(self, share: float | None, detail: Callable[[], str]) -> None:
        """Report the share done. This is also where abandoned work on another thread stops."""
        if self._closed:
            raise KeyboardInterrupt
        if self._show is False or monotonic() - self._began < QUIET_SECONDS:
            return
        with self._lock:
            if self._show is None:
                self._show = sys.stderr is not None and sys.stderr.isatty()
            if self._show and not self._closed:
                self._bar = bar = self._bar or self._start()
                bar.update(bar.task_ids[0], completed=share, total=share and 1, detail=detail())

    def watch(self, work: Callable[[], R]) -> R:
        """Do `work` on another thread, since Python holds Ctrl-C back until a kernel returns."""
        from concurrent.futures import Future, wait

        result: Future[R] = Future()

        def run() -> None:
            try:
                result.set_result(work())
            except BaseException as error:
                result.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        while not wait([result], timeout=0.1).done:
            pass
        return result.result()

    def _start(self) -> Bar:
        from rich import progress
        from rich.console import Console

        console = Console(stderr=True)
        bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=20),
            progress.TextColumn("{task.fields[detail]}", markup=False),
            progress.TimeElapsedColumn(),
            console=console,
            transient=console.is_terminal,
            redirect_stdout=False,
        )
        bar.add_task(self._title, total=None, detail="")
        bar.tasks[0].start_time = self._began
        bar.start()
        return bar
