"""DQN's speed against its peers, and its scores: python benchmarks/dqn.py [PART...]

The parts are `rates`, `solved` and `quality`. The first two need the peers' environment.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from time import time

import numpy as np
from timing import header, row

import qladder as ql

HERE = Path(__file__).parent
PEERS = os.environ.get("DQN_PEERS", HERE.parent / ".venv-dqn/bin/python")
sys.path.append(str(HERE.parent / "tests"))


def trial(name, *arguments, **variables):
    python = sys.executable if name.startswith(("qladder", "compiled")) else PEERS
    command = [python, HERE / "dqn_trials.py", name, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    if done.returncode:
        sys.exit(done.stderr)
    return [float(word) for word in done.stdout.splitlines()[-1].split()]


def rates():
    """Steps a second at identical work: the better of two turns each."""
    header("Identical work", "Problem", "Network", "qladder", "Peer", "Its rate", "Ratio")
    for problem, width, steps, peers in (
        ("CartPole-v1", 64, 50_000, {"sb3": 4000}),
        ("cartpole", 64, 50_000, {"rejax": 10_000, "mended": 50_000}),
        ("cartpole", 256, 10_000, {"rejax": 4000, "mended": 10_000}),
        ("pong", 0, 2000, {"sb3": 1200}),
    ):
        counts = {"qladder": steps} | peers
        turns = [
            [trial(f"{n}_rate", problem, width, c)[0] for n, c in counts.items()] for _ in "12"
        ]
        ours, *theirs = np.max(turns, axis=0)
        for peer, rate in zip(peers, theirs, strict=True):
            network = f"{width}x{width}" if width else "convolutional"
            row(problem, network, f"{ours:,.0f}", peer, f"{rate:,.0f}", f"{ours / rate:.1f}x")


def solved(seeds=3):
    """Seconds from the start of a process to its trained policy."""

    def show(title, name, seeds, *steps, **variables):
        results = [(time(), *trial(f"{name}_solve", seed, *steps, **variables)) for seed in seeds]
        began, ended, scores = np.array(results).T
        row(title, f"{np.median(ended - began):.1f}", ", ".join(f"{x:.0f}" for x in scores))

    header("To a trained CartPole-v1 policy", "Library", "Median seconds", "Scores")
    for title, name in (("qladder on Gymnasium", "qladder"), ("qladder compiled", "compiled")):
        with tempfile.TemporaryDirectory() as cache:
            show(f"{title}, first ever", name, [seeds], 100_000, XDG_CACHE_HOME=cache)
            for steps in (100_000, 50_000):
                show(f"{title}, {steps:,} steps", name, range(seeds), steps, XDG_CACHE_HOME=cache)
    for name in ("rejax", "sbx", "sb3"):
        show(name, name, range(seeds))


def quality():
    """The default settings' mean return over 100 fresh episodes, for each of the first seeds."""
    from envs import stacked_catch

    header("Default settings", "Problem", "Steps", "Median", "Each seed")
    for title, problem, steps, seeds in (
        ("CartPole-v1", "CartPole-v1", 100_000, 20),
        ("CartPole-v1", "CartPole-v1", 50_000, 20),
        ("Acrobot-v1", "Acrobot-v1", 300_000, 5),
        ("MountainCar-v0", "MountainCar-v0", 300_000, 5),
        ("LunarLander-v3", "LunarLander-v3", 300_000, 5),
        ("InvertedPendulum-v5", partial(ql.Discretize, "InvertedPendulum-v5"), 100_000, 5),
        ("Pendulum-v1", partial(ql.Discretize, "Pendulum-v1"), 100_000, 5),
        ("Catch, from pixels", stacked_catch, 100_000, 3),
    ):
        runs = (ql.train(problem, ql.DQN(), steps=steps, seed=seed) for seed in range(seeds))
        scores = [ql.rollout(problem, run, seed=10_000 + run.seed).mean for run in runs]
        row(title, f"{steps:,}", f"{np.median(scores):.4g}", ", ".join(f"{x:.4g}" for x in scores))


if __name__ == "__main__":
    for part in sys.argv[1:] or ("rates", "solved", "quality"):
        globals()[part]()
