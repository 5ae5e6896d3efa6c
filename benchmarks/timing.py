"""Timing, and printing Markdown tables."""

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
