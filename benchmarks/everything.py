"""Every feature through every interface, small and large, beside a baseline.

    python benchmarks/everything.py [WORD...]

runs the rows whose names hold any of the words. The model is a reservoir, which no other benchmark
or test uses. Peak memory needs Linux.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import gymnasium as gym
import numpy as np
import polars as pl
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from matplotlib.figure import Figure
from scipy import sparse
from scipy.sparse.linalg import spsolve
from timing import header, ms, peak_bytes, race, row, timed

import qladder as ql

DISCOUNT, RELEASES, INFLOWS = 0.95, range(4), list(enumerate([0.3, 0.3, 0.2, 0.15, 0.05]))
QUANTECON = """
import sys, numpy as np, pandas as pd, scipy.sparse as sp
from quantecon.markov import DiscreteDP
t = pd.read_csv(sys.argv[1])
pair = t.groupby(["state", "action"]).ngroup()
first = t.groupby(pair).first()
P = sp.csr_matrix((t.probability, (pair, t.next_state)))
r = (t.probability * t.reward).groupby(pair).sum().values
best = DiscreteDP(r, P, 0.95, first.state.values, first.action.values).solve("mpi")
print(pd.DataFrame({"action": best.sigma, "value": best.v}))
"""


def reservoir(size):
    def outcomes(level, release):
        sold = min(release, level)
        for inflow, odds in INFLOWS:
            yield odds, min(size - 1, level - sold + inflow), sold**0.5 * (1 + level % 7 / 9)

    return outcomes


def process(*arguments, **variables):
    command = [sys.executable, *map(str, arguments)]
    return partial(
        subprocess.run, command, capture_output=True, check=True, env=os.environ | variables
    )


def drawn(draw):
    figure = Figure()
    draw(figure.add_subplot())
    figure.savefig("picture.png")


def stepped(env, steps, act=lambda _: 0):
    observation = env.reset(seed=0)[0]
    for _ in range(steps):
        observation, _, terminated, truncated, _ = env.step(act(observation))
        if terminated or truncated:
            observation = env.reset()[0]


def repeated(call, *arguments):
    return lambda: [call(*arguments) for _ in range(1000)]


def pickled(thing):
    with Path("pickle").open("wb") as file:
        pickle.dump(thing, file, 5)
        os.fsync(file)


def features(size):
    """Each row's name, its work, and its baseline's name and work."""
    outcomes, large = reservoir(size), size > 1000
    pairs = [(level, release) for level in range(size) for release in RELEASES]
    rows = [(*pair, to, odds, paid) for pair in pairs for odds, to, paid in outcomes(*pair)]
    table = pl.DataFrame(
        rows, ["state", "action", "next_state", "probability", "reward"], orient="row"
    )
    table.write_csv("model.csv")
    table.write_parquet("model.parquet")
    kept = size // 20 if large else size  # a sheet holds too few rows for all of it
    table.filter(pl.col("state") < kept).write_excel("part.xlsx")
    mdp = ql.from_table(table)
    arrays = mdp.probability, mdp.successor.astype(int), mdp.first_outcome.astype(int)
    matrix, (states, actions) = sparse.csr_array(arrays), np.array(pairs).T
    best = ql.solve(mdp, discount=DISCOUNT)
    chosen = 4 * np.arange(size) + best.choices
    moves, paid, eye = matrix[chosen], mdp.pair_reward[chosen], sparse.eye_array(size, format="csr")

    def swept(count):
        values = np.zeros(size)
        for _ in range(count):
            values = (mdp.pair_reward + matrix @ values).reshape(-1, 4).max(axis=1)

    def stationary():
        balance = (eye - moves.T).tocsc()
        return spsolve(balance[:-1, :-1], -balance[:-1, [-1]].toarray())

    def called():
        for pair in pairs:
            list(outcomes(*pair))

    ours = partial(ql.from_table, "model.csv")
    yield "from_table, CSV", ours, "polars reads it", partial(pl.read_csv, "model.csv")
    ours = partial(ql.from_table, "model.parquet")
    yield "from_table, Parquet", ours, "polars reads the CSV", partial(pl.read_csv, "model.csv")
    beyond = range(kept, min(size, kept + 4))
    ours = partial(ql.from_table, "part.xlsx", terminal=list(beyond))
    yield "from_table, xlsx", ours, "polars reads it", partial(pl.read_excel, "part.xlsx")
    ours = partial(ql.from_function, outcomes, start=0, actions=RELEASES)
    yield "from_function", ours, "the function alone", called
    cells = np.repeat(np.arange(len(pairs)), len(INFLOWS)), table["next_state"].to_numpy()
    ours = partial(ql.from_pairs, matrix, mdp.pair_reward, states, actions)
    yield (
        "from_pairs",
        ours,
        "SciPy builds the matrix",
        partial(sparse.csr_array, (table["probability"].to_numpy(), cells)),
    )
    lake = partial(gym.make, "FrozenLake-v1", desc=generate_random_map(100 if large else 8, 0.9, 5))
    yield "from_gymnasium", partial(ql.from_gymnasium, lake()), "Gymnasium makes it", lake
    ours = partial(ql.solve, mdp, discount=DISCOUNT)
    yield "solve", ours, "270 SciPy sweeps", partial(swept, 270)
    ours = partial(ql.solve, mdp, horizon=100)
    yield "solve, horizon", ours, "100 SciPy sweeps", partial(swept, 100)
    ours = partial(ql.solve, mdp, average=True)
    yield "solve, average", ours, "270 SciPy sweeps", partial(swept, 270)
    ours = partial(ql.evaluate, mdp, best, discount=DISCOUNT)
    yield "evaluate", ours, "SciPy's spsolve", lambda: spsolve(eye - DISCOUNT * moves, paid)
    yield (
        "chain, stationary",
        lambda: ql.chain(mdp, best).stationary(),
        "SciPy's spsolve",
        stationary,
    )
    steps, env = (200_000 if large else 2000), gym.make("Taxi-v4")
    ours = partial(ql.rollout, mdp, best, episodes=steps // 200, max_episode_steps=200)
    yield "rollout, model", ours, "as many Taxi steps", partial(stepped, env, steps)
    ours = partial(ql.rollout, env, [0] * 500, episodes=steps // 200)
    yield "rollout, Gymnasium", ours, "the same steps", partial(stepped, env, steps)
    ours = partial(stepped, ql.to_gymnasium(mdp), steps)
    yield "to_gymnasium, steps", ours, "as many Taxi steps", partial(stepped, env, steps)
    ours = partial(ql.train, mdp, ql.QLearning(), steps=50 * steps)
    yield "train, model", ours, "a 50th as many Taxi steps", partial(stepped, env, steps)
    ours = partial(ql.train, env, ql.QLearning(), steps=steps)
    yield "train, Gymnasium", ours, "as many steps", partial(stepped, env, steps)
    log = ql.rollout(mdp, episodes=steps // 20, max_episode_steps=100, seed=0, log=True).log
    log.write("log.csv")
    yield (
        "a log to a policy",
        lambda: ql.solve(ql.from_log(ql.read_log("log.csv")), discount=DISCOUNT),
        "polars reads it",
        partial(pl.read_csv, "log.csv"),
    )
    ours = best.to_frame
    yield (
        "to_frame",
        ours,
        "polars wraps two arrays",
        lambda: pl.DataFrame({"a": best.choices.copy(), "v": best.values.copy()}),
    )
    yield "save", partial(ql.save, best, "best.qladder"), "pickle, to disk", partial(pickled, best)
    ql.save(best, "best.qladder")
    pickled(best)
    ours = partial(ql.load, "best.qladder")
    yield "load", ours, "pickle", lambda: pickle.loads(Path("pickle").read_bytes())
    ql.save(best.policy, "policy.qladder")
    one_step = "1,000 Taxi steps", partial(stepped, env, 1000)
    yield "1,000 calls of a saved policy", repeated(ql.load("policy.qladder"), 3), *one_step
    run = ql.train("Acrobot-v1", ql.DQN(hidden=(512, 512) if large else None), steps=10)
    ql.save(run.policy, "network.qladder")
    ours = repeated(ql.load("network.qladder"), np.ones(6))
    yield "1,000 calls of a saved network", ours, *one_step
    learners = {"sarsa": ql.Sarsa(), "q": ql.QLearning()}
    seeds, gambler = (2000 if large else 20), ql.problems.gambler(goal=30)
    comparing = partial(ql.compare, gambler, learners, episodes=2000, seeds=seeds, discount=0.9)
    training = partial(ql.train, gambler, episodes=2000, discount=0.9)
    ours = comparing
    yield (
        "compare",
        ours,
        "train in a loop, unscored",
        lambda: [training(a) for a in learners.values() for _ in range(seeds)],
    )
    study = comparing()
    yield "summary", study.summary, "SciPy's bootstrap of 8 means", partial(bootstraps, study)
    line = "Matplotlib draws a line", partial(drawn, lambda ax: ax.plot(best.values))
    yield "plot.policy", partial(drawn, lambda ax: ql.plot.policy(best, ax=ax)), *line
    yield "plot.curves", partial(drawn, lambda ax: ql.plot.curves(study, ax=ax)), *line
    yield "report, solution", partial(ql.report, best, "page.html"), *line
    yield "report, study", partial(ql.report, study, "page.html"), *line

    command, numpy = (
        partial(process, "-m", "qladder"),
        ("import numpy", process("-c", "import numpy")),
    )
    script = (
        ("a QuantEcon script", process("-c", QUANTECON, "model.csv"))
        if find_spec("quantecon")
        else numpy
    )
    solving = "solve", "model.csv", "--discount", DISCOUNT
    yield "qladder solve", command(*solving), *script
    yield "qladder solve --json --out", command(*solving, "--json", "--out", "p.csv"), *script
    ours = command("evaluate", "model.csv", "best.qladder", *solving[2:])
    yield "qladder evaluate", ours, *script
    yield "qladder train", command("train", "model.csv", "--steps", 50 * steps), *script
    ours = command(
        "compare", "gambler", "sarsa", "q-learning", "--episodes", 2000, "--seeds", seeds
    )
    yield "qladder compare", ours, *numpy
    yield "qladder play", command("play", "model.csv", "best.qladder"), *script


def bootstraps(study):
    from scipy.stats import bootstrap

    for _ in range(8):
        bootstrap([study.returns["q"][:, -9:].mean(1)], np.mean, n_resamples=2000, method="basic")


def start_up():
    header("Whole processes, in s", "command", "first ever", "later")
    commands = {
        "import numpy": ["-c", "import numpy"],
        "import qladder": ["-c", "import qladder"],
        "qladder --help": ["-m", "qladder", "--help"],
        "qladder solve forest": ["-m", "qladder", "solve", "forest", "--discount", "0.95"],
        "qladder train cliff": ["-m", "qladder", "train", "cliff"],
        "qladder train CartPole-v1 dqn": ["-m", "qladder", "train", "CartPole-v1", "dqn"],
        "qladder demo": ["-m", "qladder", "demo"],
    }
    for name, arguments in commands.items():
        cache = tempfile.mkdtemp(dir=Path.cwd())
        run = process(*arguments, NUMBA_CACHE_DIR=cache, XDG_CACHE_HOME=cache)
        first = timed(run)[0]
        row(name, f"{first:.2f}", f"{race(run, rounds=9 if first < 1 else 2)[0]:.3g}")


def table(words):
    results = {}
    for size in (200, 200_000):
        for name, ours, baseline, theirs in features(size):
            if not words or any(word in name for word in words):
                first = timed(ours)[0]
                own, other = race(ours, theirs, rounds=5 if first < 0.2 else 2 if first < 1 else 1)
                results.setdefault(name, [baseline]).extend([ms(own), f"{own / other:.2g}"])
                print(name, size, ms(own), ms(other), file=sys.stderr)
                if size > 1000:
                    apart = name.startswith("qladder")
                    results[name].append(
                        f"{peak_bytes(ours.args[0] if apart else ours) / 1e6:,.0f}"
                    )
    about = "small, ms", "over baseline", "large, ms", "over baseline", "peak, MB"
    header("Everything", "feature", "baseline", *about)
    for name, cells in results.items():
        row(name, *cells)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if sys.argv[1:] != ["start-up"]:
            table(sys.argv[1:])
        if sys.argv[1:] in ([], ["start-up"]):
            start_up()
