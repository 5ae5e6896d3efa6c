"""`ql.solve` with no settings, against QuantEcon at its best settings for each cell."""

import argparse
from functools import partial
from statistics import geometric_mean

from families import FAMILIES, LATER_FAMILIES, shuffled
from peers import best_quantecon
from timing import header, ms, race, row

import qladder as ql

# Sizes other than the defaults, on which nothing was tuned.
SMALLER = {
    "garnet": 30_000,
    "grid": 200,
    "inventory": 600,
    "tandem": 170,
    "forest": 200_000,
    "dense": 500,
}
LARGER = {
    "garnet": 250_000,
    "grid": 650,
    "inventory": 3000,
    "tandem": 380,
    "forest": 1_700_000,
    "dense": 1500,
}
SUITES = {
    "standard": {name: partial(make) for name, make in FAMILIES.items()},
    "shuffled": {name: lambda make=make: shuffled(make(seed=1)) for name, make in FAMILIES.items()},
    "smaller": {name: partial(make, SMALLER[name], seed=2) for name, make in FAMILIES.items()},
    "larger": {name: partial(make, LARGER[name], seed=3) for name, make in FAMILIES.items()},
    "later": LATER_FAMILIES,
}


def cells(name, p):
    build = partial(ql.from_pairs, p.P, p.r, p.state, p.action)
    mdp, (built,) = build(), race(build, rounds=2)
    for discount in (0.95, 0.999):
        ours = partial(ql.solve, mdp, discount=discount)
        best = ours()
        tol = 1e-6 * max(1, abs(best.values).max())
        truth = ours(tol=tol / 1000).values
        assert abs(best.values - truth).max() <= tol
        # It is accepted only if its values agree with those too, which checks both.
        theirs, settings = best_quantecon(p, discount, tol, truth)
        peer, own = race(theirs, ours, rounds=4, rest=0.15)
        sizes = f"{p.P.nnz / 1e6:.1f}M", ms(built)
        row(name, *sizes, discount, settings, ms(peer), ms(own), f"{peer / own:.1f}")
        yield peer / own


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", choices=SUITES)
    parser.add_argument("--only", nargs="+", help="families")
    chosen = parser.parse_args()
    for suite in chosen.suites or SUITES:
        about = "family", "non-zeros", "build, ms", "discount", "QuantEcon's settings"
        header(suite, *about, "QuantEcon, ms", "qladder, ms", "ratio")
        makers = {n: make for n, make in SUITES[suite].items() if n in (chosen.only or [n])}
        ratios = [ratio for name, make in makers.items() for ratio in cells(name, make())]
        print(f"\nGeometric mean {geometric_mean(ratios):.1f}, least {min(ratios):.1f}.")
