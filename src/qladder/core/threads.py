"""One pool of threads for kernels that release the GIL.

Numba's own `parallel=True` dies in forked workers, or aborts when two threads enter it.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


@cache
def cores() -> int:
    """How many cores this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores(), thread_name_prefix="qladder")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def spread(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`work` on each item, on all the cores. The calling thread takes a share."""
    threads = min(len(items), cores())
    if threads <= 1:
        return [work(item) for item in items]
    waiting = list(enumerate(items))[::-1]
    results: dict[int, R] = {}

    def drain() -> None:
        try:
            while True:
                try:
                    position, item = waiting.pop()
                except IndexError:
                    return
                results[position] = work(item)
        finally:
            waiting.clear()  # after an error or Ctrl-C, the other threads stop too

    helpers = [_pool().submit(drain) for _ in range(threads - 1)]
    drain()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[position] for position in range(len(items))]
