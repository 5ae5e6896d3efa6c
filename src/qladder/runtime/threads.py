"""One pool of threads for kernels that release the GIL.

Numba's own `parallel=True` dies in forked workers, or aborts when two threads enter it.
"""

import math
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def cores(wanted: int = sys.maxsize) -> int:
    """How many cores this process may use, up to `wanted`. Wanting one skips a slow import."""
    return wanted if wanted <= 1 else min(wanted, _allowed())


@cache
def _allowed() -> int:
    """The cores that this process's affinity and its container's quota, rounded up, allow."""
    import proclimits

    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(count or 1, math.ceil(proclimits.get_cpu_limit() or sys.maxsize))


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores(), thread_name_prefix="qladder")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_allowed.cache_clear)


def spread(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`work` mapped over the items, on all the cores.

    The calling thread takes a share, so a nested call cannot wait for ever on a full pool.
    """
    threads = cores(len(items))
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
