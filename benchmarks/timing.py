"""Timing, and printing Markdown tables."""

import ctypes
import subprocess
from pathlib import Path
from time import perf_counter, sleep


def timed(work):
    began = perf_counter()
    result = work()
    return perf_counter() - began, result


def race(*works, rounds=5, rest=0.0):
    """The best time of each. They take turns, so that a slow spell hits all alike.

    `rest` comes before each turn: BLAS's threads spin on for a while, on the next one's cores.
    """

    def turn(work):
        sleep(rest)
        return timed(work)[0]

    times = [[turn(work) for work in works] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def header(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def ms(seconds):
    return f"{1000 * seconds:,.0f}" if seconds >= 0.1 else f"{1000 * seconds:.3g}"


def resident(field, process="self"):
    """Bytes, from Linux's account of a process."""
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return sum(1024 * int(line.split()[1]) for line in lines if line.startswith(field))


def peak_bytes(work):
    """The most memory that a call adds to this process, or that a command's own process takes."""
    if callable(work):
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        before = resident("VmRSS")
        work()
        return resident("VmHWM") - before
    peak = 0
    with subprocess.Popen(work, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        while child.poll() is None:
            peak = max(peak, resident("VmHWM", child.pid))
            sleep(0.005)
    return peak
