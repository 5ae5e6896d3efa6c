"""One worker against two, on long studies. It takes about a minute: python benchmarks/studies.py

Name some of `model`, `environment` and `dask` to run those. The default is the last two.
"""

import sys
from functools import partial

import numpy as np
from timing import header, row, timed

import qladder as ql

LEARNERS = {"sarsa": ql.Sarsa(), "q": ql.QLearning()}
ON_MODEL = partial(ql.compare, "stock", LEARNERS, steps=5_000_000, seeds=30, progress=False)
ON_ENVIRONMENT = partial(
    ql.compare, "FrozenLake-v1", LEARNERS, steps=20_000, seeds=75, progress=False
)


def local(study, workers):
    study(seeds=1, workers=1)  # compiles. A worker process's start-up is still counted.
    return timed(partial(study, workers=workers))


def on_dask(study, workers):
    from distributed import Client

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with Client(n_workers=workers, **options) as client:
        study(seeds=2 * workers, executor=client.get_executor())  # the workers load their kernels
        return timed(partial(study, executor=client.get_executor()))


CASES = {
    "model": ("The stock model, on threads", partial(local, ON_MODEL)),
    "environment": ("FrozenLake-v1, on processes", partial(local, ON_ENVIRONMENT)),
    "dask": ("The stock model, on a Dask cluster", partial(on_dask, ON_MODEL)),
}

if __name__ == "__main__":
    header("Studies", "Study", "One worker, s", "Two, s", "Speed-up")
    for title, run in (CASES[name] for name in sys.argv[1:] or ("environment", "dask")):
        (slow, one), (fast, two) = run(1), run(2)
        np.testing.assert_equal(one.returns, two.returns)
        row(title, f"{slow:.1f}", f"{fast:.1f}", f"{slow / fast:.2f}x")
