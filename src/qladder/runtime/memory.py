"""How much more memory this process can have."""

from qladder.runtime.errors import Error

MAX_TABLE_BYTES = 8 * 2**30
SURE_TO_FIT = 2**27  # Below this many bytes, free memory is not worth looking up.


def free_memory() -> int:
    """The bytes left on the machine, within any limit on the container, job or process."""
    import proclimits
    import psutil

    free = [int(psutil.virtual_memory().available)]
    if budget := proclimits.get_memory_budget():
        free.append(budget.available)
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free.append(cap - process.memory_info().vms)
    return min(free)


def check_size(what: str, n_bytes: float, remedy: str) -> None:
    """Refuse a dense table before it is allocated, if it is past the limit or cannot fit."""
    if n_bytes < SURE_TO_FIT:
        return
    room = min(MAX_TABLE_BYTES, free_memory())
    if n_bytes > room:
        limit = "the limit is" if room == MAX_TABLE_BYTES else "the memory that is free is"
        raise Error(
            f"{what} would take {n_bytes / 2**30:,.1f} GiB, and {limit} {room / 2**30:.2g} GiB. "
            f"{remedy}"
        )
