"""Small models, the total against Storm, memory, `from_function` and chains."""

import argparse
from collections import deque
from functools import partial
from pathlib import Path

import families
import numpy as np
from peers import storm_minimum_cost
from scipy import sparse
from timing import header, ms, race, resident, row, timed

import qladder as ql


def model(p, **options):
    return ql.from_pairs(p.P, p.r, p.state, p.action, **options)


def small():
    header("About 100 states, warm, in ms", "model", "outcomes", "0.95", "0.999", "1")
    models = {
        "snakes": ql.problems.snakes("classic"),
        "gambler": ql.problems.gambler(),
        "grid": model(families.slippery_grid(11)),
        "garnet": model(families.garnet(100)),
        "tandem": model(families.tandem_queue(10)),
        "forest": model(families.forest(100)),
        "inventory, 10 orders": model(families.inventory(100, n_orders=10, max_demand=8)),
        "inventory, 100 orders": model(families.inventory(100)),
        "dense": model(families.dense_random(100)),
    }
    for position, (name, mdp) in enumerate(models.items()):
        discounts = (0.95, 0.999, 1)[: 3 if position < 3 else 2]
        times = race(*(partial(ql.solve, mdp, discount=g) for g in discounts), rounds=30)
        row(name, f"{len(mdp.successor):,}", *map(ms, times), *[""] * (3 - len(times)))


def storm():
    header("The grid at discount 1, as a minimum cost", "Storm, sound, ms", "qladder, ms", "ratio")
    p = families.slippery_grid()
    ours = partial(ql.solve, ql.from_pairs(p.P, -p.r, p.state, p.action, minimize=True), discount=1)
    best = ours()
    tol = 1e-6 * best.values.max()
    theirs = storm_minimum_cost(p, tol)
    peer, values = timed(theirs)
    assert abs(np.array(values) - best.values).max() <= 2 * tol
    (own,) = race(ours, rounds=3)
    row(ms(peer), ms(own), f"{peer / own:.1f}")


def memory():
    """Linux only. The input arrays are dropped before the solve."""
    header("Memory", "model", "states", "non-zeros", "model, GB", "peak over model", "solve, s")
    makers = {
        "garnet, 2 actions": partial(families.garnet, 10**7, n_actions=2, branching=5),
        "tandem": partial(families.tandem_queue, 3163),
    }
    for warm_up in (families.garnet(5000), families.tandem_queue(100)):
        ql.solve(model(warm_up), ql.Automatic(lean=True), discount=0.95)
    imports = resident("VmRSS")
    for name, make in makers.items():
        mdp = model(make())
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        seconds, _ = timed(partial(ql.solve, mdp, discount=0.95))
        sizes = f"{mdp.n_states / 1e6:.0f}M", f"{len(mdp.successor) / 1e6:.0f}M"
        peak = (resident("VmHWM") - imports) / mdp.nbytes
        row(name, *sizes, f"{mdp.nbytes / 1e9:.2f}", f"{peak:.2f}", f"{seconds:.0f}")
        del mdp, _


def _queues(state, action):
    """Two queues of up to 349, with arrivals routed to one of them."""
    first, second = state
    cost = first + 2 * second
    if action == 0:
        yield 0.45, (min(first + 1, 349), second), -cost
    else:
        yield 0.45, (first, min(second + 1, 349)), -cost
    yield 0.25, (max(first - 1, 0), second), -cost
    yield 0.25, (first, max(second - 1, 0)), -cost
    yield 0.05, state, -cost


DEMAND = list(enumerate(np.random.default_rng(0).dirichlet([1] * 25).tolist()))


def _stock(level, order):
    held = min(level + order, 999)
    for demand, chance in DEMAND:
        sold = min(held, demand)
        yield chance, held - sold, 4 * sold - 2 * order - 0.1 * (held - sold)


def _bare_walk(state, action):
    """About as little as a function can do."""
    return [(0.5, (state + action) % 250_000, -1.0), (0.5, state, 0.0)]


def functions():
    header(
        "from_function", "function", "transitions", "function alone, ms", "exploring, ms", "ratio"
    )
    cases = {
        "stock levels": (_stock, 0, range(40)),
        "pairs of queues": (_queues, (0, 0), [0, 1]),
        "a bare walk": (_bare_walk, 0, [1, 7]),
    }
    for name, (outcomes, start, actions) in cases.items():
        explore = partial(ql.from_function, outcomes, start, actions)
        mdp = explore()

        def alone(outcomes=outcomes, states=tuple(mdp.states), actions=actions):
            consume = deque(maxlen=0).extend
            for state in states:
                for action in actions:
                    consume(outcomes(state, action))

        bare, own = race(alone, explore, rounds=3)
        row(name, f"{len(mdp.successor) / 1e6:.1f}M", ms(bare), ms(own), f"{own / bare:.1f}")


def chains():
    header(
        "Chains of a million states, in s",
        "chain",
        "classes",
        "100 steps",
        "stationary",
        "absorption",
        "hitting time",
    )
    n = 10**6
    line = sparse.diags_array([np.full(n - 1, 0.5)] * 2, offsets=[-1, 1], format="csr")
    ends = sparse.diags_array(1 - line.sum(axis=1))
    side = families.tandem_queue(1000)
    cases = {
        "random, 5 successors": families.garnet(n, n_actions=1, branching=5).P,
        "fair walk, absorbing": ql.problems.random_walk(n),
        "fair walk, reflecting": line + ends,
        "tandem queue": side.P[side.offsets[1:] - 1],
    }
    ql.chain(ql.problems.random_walk(50)).absorption()
    for name, source in cases.items():
        chain = ql.chain(source)
        target = chain.states[int(np.argmax(chain.recurrent))]
        questions = [
            lambda source=source: ql.chain(source).labels,
            partial(chain.distribution, 100),
            chain.stationary_distributions,
            chain.absorption,
            partial(chain.hitting_time, None if "absorbing" in name else target),
        ]
        row(name, *(f"{timed(question)[0]:.1f}" for question in questions))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (small, storm, functions, chains, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts)
    for name in parser.parse_args().parts or parts:
        parts[name]()
