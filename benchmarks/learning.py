"""Tabular learning against a JAX scan, bettermdptools and Gymnasium itself; and logs."""

import argparse
import contextlib
import io
import os
import random
import tempfile
from functools import partial
from pathlib import Path

import families
import gymnasium as gym
import numpy as np
import polars as pl
from timing import header, ms, race, row

import qladder as ql

STEP_SIZE, EPSILON, DISCOUNT = 0.5, 0.1, 0.99
Q_LEARNING = ql.QLearning(step_size=STEP_SIZE, epsilon=EPSILON)
ENVIRONMENTS = {"cliff": "CliffWalking-v1", "Taxi": "Taxi-v4"}


def jax_scan(mdp, steps, seeds, unroll):
    """Q-learning on a deterministic model through lookup tables, with random numbers drawn ahead.

    It has less to do than qladder: 32-bit floats, no time limit, no returns kept, no ties broken.
    """
    # Lets XLA compile the whole scan as one function, which speeds it up by half.
    threshold = "xla_cpu_small_while_loop_byte_threshold=1000000"
    os.environ["XLA_FLAGS"] = f"--xla_backend_extra_options={threshold}"
    import jax
    import jax.numpy as jnp

    def table(per_pair, kind):
        return jnp.asarray(mdp.by_state_and_action(per_pair, 0.0), kind)

    after, paid = table(mdp.next_state, jnp.int32), table(mdp.pair_reward, jnp.float32)
    ends, starts = (
        table(mdp.successor == mdp.n_states, bool),
        jnp.asarray(np.flatnonzero(mdp.start)),
    )

    def step(carry, draws):
        (q, state), (explore, anything, restart) = carry, draws
        action = jnp.where(explore, anything, jnp.argmax(q[state]))
        reached, done = after[state, action], ends[state, action]
        target = paid[state, action] + jnp.where(done, 0.0, DISCOUNT * q[reached].max())
        change = STEP_SIZE * (target - q[state, action])
        if seeds == 1:  # a scatter would keep XLA from compiling the loop as one function
            q = jax.lax.dynamic_update_slice(
                q, (q[state, action] + change)[None, None], (state, action)
            )
        else:
            q = q.at[state, action].add(change)
        return (q, jnp.where(done, restart, reached)), None

    def run(key):
        bits = jax.random.bits(key, (steps,))  # one word for all three draws
        explore, anything = (bits & 1023) < 1024 * EPSILON, (bits >> 10 & 1023) % mdp.n_actions
        draws = explore, anything.astype(jnp.int32), starts[(bits >> 20) % len(starts)]
        return jax.lax.scan(step, (jnp.zeros_like(paid), starts[0]), draws, unroll=unroll)[0][0]

    keys = jax.random.split(jax.random.key(0), seeds)
    compiled, given = (jax.jit(jax.vmap(run)), keys) if seeds > 1 else (jax.jit(run), keys[0])
    q = np.asarray(compiled(given)).reshape(-1, *paid.shape)[0]
    if seeds == 1:  # it must really learn
        assert np.isclose(
            mdp.start @ q.max(axis=1), ql.solve(mdp, discount=DISCOUNT).start_value, 0.05
        )
    return lambda: compiled(given).block_until_ready()


def plain_loop(env_id, steps):
    """Q-learning as it is usually written."""
    env = gym.make(env_id)
    q = np.zeros((env.observation_space.n, env.action_space.n))
    state, _ = env.reset(seed=0)
    for _ in range(steps):
        action = (
            random.randrange(q.shape[1]) if random.random() < EPSILON else int(q[state].argmax())
        )
        reached, reward, terminated, truncated, _ = env.step(action)
        target = reward + (0 if terminated else DISCOUNT * q[reached].max())
        q[state, action] += STEP_SIZE * (target - q[state, action])
        state = env.reset()[0] if terminated or truncated else reached


def bettermdptools_rate(env_id):
    from bettermdptools.algorithms.rl import RL

    env = gym.wrappers.RecordEpisodeStatistics(gym.make(env_id), buffer_length=10**6)
    with contextlib.redirect_stderr(io.StringIO()):
        (seconds,) = race(lambda: RL(env).q_learning(gamma=DISCOUNT, n_episodes=400), rounds=1)
    return sum(env.length_queue) / seconds


def rate(steps_a_second):
    if steps_a_second >= 1e6:
        return f"{steps_a_second / 1e6:.1f}M"
    return f"{steps_a_second / 1e3:.0f}k"


def compiled():
    header(
        "Q-learning on a model, steps a second", "problem", "peer", "its rate", "qladder", "ratio"
    )
    steps, seeds = 10**7, 64
    for name, env_id in ENVIRONMENTS.items():
        mdp = ql.from_gymnasium(env_id)
        one = partial(ql.train, mdp, Q_LEARNING, steps=steps, discount=DISCOUNT, seed=0)
        many = partial(
            ql.compare, mdp, {"q": Q_LEARNING}, steps=steps // 5, seeds=seeds, discount=DISCOUNT
        )
        scans = [jax_scan(mdp, steps, 1, unroll) for unroll in (1, 2, 16)]
        batches = [jax_scan(mdp, steps // n, n, 1) for n in (64, 1024)]
        own, together, *times = race(one, many, *scans, *batches, rounds=3)
        own, together = steps / own, seeds * (steps // 5) / together
        (plain,) = race(partial(plain_loop, env_id, 100_000), rounds=2)
        for peer, theirs, ours in [
            ("JAX scan, one seed", steps / min(times[:3]), own),
            ("JAX scan, against many seeds", steps / min(times[:3]), together),
            ("JAX under vmap, many seeds", steps / min(times[3:]), together),
            ("plain Gymnasium loop", 100_000 / plain, own),
            ("bettermdptools", bettermdptools_rate(env_id), own),
        ]:
            row(name, peer, rate(theirs), rate(ours), f"{ours / theirs:,.1f}")


class Recorder(gym.Wrapper):
    """Notes the seed and the actions, so that the very same steps can be taken bare."""

    def __init__(self, env):
        super().__init__(env)
        self.seeds, self.actions = [], []

    def reset(self, *, seed=None, options=None):
        self.seeds.append(seed)
        return super().reset(seed=seed)

    def step(self, action):
        self.actions.append(action)
        return super().step(action)


def stepping(env_id, recorder):
    env = gym.make(env_id)
    env.reset(seed=recorder.seeds[0])
    for action in recorder.actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()


def gymnasium():
    header(
        "On a Gymnasium environment, steps a second", "environment", "bare", "Q-learning", "share"
    )
    steps = 100_000
    for env_id in (*ENVIRONMENTS.values(), "FrozenLake-v1", "Blackjack-v1"):
        recorder = Recorder(gym.make(env_id))
        learn = partial(ql.train, algorithm=Q_LEARNING, steps=steps, seed=0)
        learn(recorder)
        bare, own = race(partial(stepping, env_id, recorder), partial(learn, env_id), rounds=3)
        row(env_id, rate(steps / bare), rate(steps / own), f"{bare / own:.0%}")


def methods():
    header("Each method, steps a second", "method", "cliff", "Taxi", "100,000 random states")
    p = families.garnet(100_000)
    models = (
        ql.problems.cliff(),
        ql.from_gymnasium("Taxi-v4"),
        ql.from_pairs(p.P, p.r, p.state, p.action),
    )
    algorithms = {
        "Q-learning": ql.QLearning(),
        "Q-learning, softmax": ql.QLearning(temperature=1),
        "double Q-learning": ql.DoubleQLearning(),
        "Dyna-Q, 10 planning steps": ql.DynaQ(),
        "SARSA": ql.Sarsa(),
        "4-step SARSA": ql.Sarsa(n_step=4),
        "SARSA(0.9)": ql.Sarsa(lam=0.9),
        "expected SARSA": ql.ExpectedSarsa(),
        "Monte Carlo": ql.MonteCarlo(),
        "TD(0)": ql.TDPrediction(),
        "4-step TD": ql.TDPrediction(n_step=4),
        "TD(0.9)": ql.TDPrediction(lam=0.9),
        "Monte Carlo prediction": ql.MonteCarloPrediction(),
    }
    steps = 2_000_000
    for name, algorithm in algorithms.items():
        runs = (
            partial(ql.train, mdp, algorithm, steps=steps, discount=DISCOUNT, seed=0)
            for mdp in models
        )
        row(name, *(rate(steps / seconds) for seconds in race(*runs, rounds=2)))


def logs():
    header("A log of 10 million rows", "log", "polars reads it, ms", "to a policy, ms", "ratio")
    stock, p = ql.problems.stock(), families.garnet(100_000, n_actions=4, branching=4)
    habit = 0.2 * stock.by_state_and_action(1.0, 0.0) / np.arange(21, 0, -1)[:, None]
    habit[np.arange(21), np.asarray(ql.solve(stock, discount=0.5).policy)] += 0.8
    cases = {
        "stock, 21 states": (stock, habit),
        "Taxi, 500 states": (ql.from_gymnasium("Taxi-v4"), None),
        "100,000 random states": (ql.from_pairs(p.P, p.r, p.state, p.action), None),
    }
    for name, (mdp, policy) in cases.items():
        log = ql.rollout(mdp, policy, episodes=100_000, max_episode_steps=100, seed=0, log=True).log
        with tempfile.TemporaryDirectory() as folder:
            for suffix in ("csv", "parquet"):
                path = Path(folder) / f"log.{suffix}"
                log.write(path)
                read, own = race(
                    partial(getattr(pl, f"read_{suffix}"), path),
                    lambda path=path: ql.solve(ql.from_log(ql.read_log(path)), discount=0.95),
                    rounds=3,
                )
                row(f"{name}, {suffix}", ms(read), ms(own), f"{own / read:.1f}")


def defaults():
    header("Q-learning's defaults at 2 million steps", "problem", "within", "seeds of 100")
    for name, mdp, share in [
        ("cliff", ql.problems.cliff(), 0.01),
        ("Taxi", ql.from_gymnasium("Taxi-v4"), 0.01),
        ("snakes, plain", ql.problems.snakes(), 0.01),
        ("snakes, classic", ql.problems.snakes("classic"), 0.01),
        ("FrozenLake 4x4", ql.from_gymnasium("FrozenLake-v1"), 0.05),
    ]:
        study = ql.compare(mdp, {"q": ql.QLearning()}, steps=2_000_000, seeds=range(1000, 1100))
        close = study.optimum - study.greedy["q"] <= share * abs(study.optimum)
        row(name, f"{share:.0%}", np.count_nonzero(close))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (compiled, gymnasium, methods, logs, defaults)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts)
    for name in parser.parse_args().parts or parts:
        parts[name]()
