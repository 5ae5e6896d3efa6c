"""How much more memory this process can have."""

from __future__ import annotations

import proclimits
import psutil


def free_memory() -> int:
    """Within the machine's, and any limit on the container, the job or the process."""
    free = [int(psutil.virtual_memory().available)]
    if budget := proclimits.get_memory_budget():
        free.append(budget.available)
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free.append(cap - process.memory_info().vms)
    return min(free)
