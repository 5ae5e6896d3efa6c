"""How much more memory this process can have."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import psutil


def free_memory() -> int:
    """Within the machine's, and any limit on the container or the process."""
    free = [int(psutil.virtual_memory().available)]
    with suppress(OSError, ValueError):
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
        usage = Path("/sys/fs/cgroup/memory.stat").read_text().split()
        free.append(limit - int(usage[usage.index("anon") + 1]))  # cached files can be dropped
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free.append(cap - process.memory_info().vms)
    return min(free)
