"""One DQN trial of one library, in a process of its own. `dqn.py` runs these.

Each `rate` trains once to compile, and then gives the steps a second of a longer run. Each `solve`
trains on CartPole with the library's tuned settings, and gives the policy.
"""

import sys
from time import perf_counter, time

BATCH, BUFFER, RATE, TARGET_EVERY, WARM_UP = 64, 50_000, 1e-3, 500, 100


def per_second(train, steps):
    train(10 * WARM_UP if steps > 2000 else 2 * WARM_UP)
    began = perf_counter()
    train(steps)
    return steps / (perf_counter() - began)


def pong():
    import ale_py  # noqa: F401
    import gymnasium as gym

    frames = gym.wrappers.AtariPreprocessing(gym.make("ALE/Pong-v5", frameskip=1))
    return gym.wrappers.FrameStackObservation(frames, 4)


def qladder_rate(problem, width, steps):
    import qladder as ql

    plain = {"n_envs": 1, "n_step": 1, "double": False, "layer_norm": False}
    plain |= {"buffer_size": BUFFER, "learning_rate": RATE, "target_every": TARGET_EVERY}
    work = {"hidden": (width, width), "batch_size": BATCH, "updates_per_step": 1}
    if problem == "pong":
        problem, work = pong(), {"hidden": (512,), "batch_size": 32, "updates_per_step": 0.25}
    agent = ql.DQN(**plain, **work, learning_starts=WARM_UP)
    return per_second(lambda count: ql.train(problem, agent, steps=count, seed=0), steps)


def sb3_rate(problem, width, steps):
    from stable_baselines3 import DQN

    same = {"buffer_size": BUFFER, "learning_rate": RATE, "learning_starts": WARM_UP, "seed": 0}
    if problem == "pong":
        model = DQN("CnnPolicy", pong(), batch_size=32, target_update_interval=2000, **same)
    else:
        work = {"batch_size": BATCH, "train_freq": 1, "policy_kwargs": {"net_arch": [width] * 2}}
        model = DQN("MlpPolicy", problem, target_update_interval=TARGET_EVERY, **work, **same)
    return per_second(model.learn, steps)


def rejax_agent(steps, **settings):
    import rejax

    unwatched = {"total_timesteps": steps, "eval_freq": steps, "skip_initial_evaluation": True}
    agent = rejax.DQN.create(env="CartPole-v1", **unwatched, **settings)
    return agent.replace(eval_callback=lambda *_: None)


def rejax_rate(_, width, steps):
    import jax

    same = {"buffer_size": BUFFER, "learning_rate": RATE, "fill_buffer": WARM_UP, "ddqn": False}
    agent = rejax_agent(steps, batch_size=BATCH, target_update_freq=TARGET_EVERY, polyak=0, **same)
    network = agent.agent.clone(hidden_layer_sizes=(width, width), activation=jax.nn.relu)
    train = jax.jit(lambda key: agent.replace(agent=network).train(key)[0].q_ts.params)
    compiled, began = train.lower(jax.random.PRNGKey(0)).compile(), perf_counter()
    jax.block_until_ready(compiled(jax.random.PRNGKey(0)))
    return steps / (perf_counter() - began)


def mended_rate(*given):
    """rejax's sampler costs time in proportion to the buffer. This one draws with replacement."""
    import jax
    from rejax.buffers import ReplayBuffer

    def sample(buffer, count, key):
        rows = jax.random.randint(key, (count,), 0, buffer.num_entries)
        return jax.tree.map(lambda column: column[rows], buffer.data)

    ReplayBuffer.sample = sample
    return rejax_rate(*given)


def qladder_solve(seed, steps, problem="CartPole-v1"):
    import qladder as ql

    return ql.train(problem, ql.DQN(), steps=steps, seed=seed).policy


def compiled_solve(seed, steps):
    return qladder_solve(seed, steps, "cartpole")


def sb3_solve(seed, library="stable_baselines3"):
    """With the settings of the RL Baselines3 Zoo."""
    model = __import__(library).DQN(
        "MlpPolicy",
        "CartPole-v1",
        learning_rate=2.3e-3,
        batch_size=64,
        buffer_size=100_000,
        learning_starts=1000,
        target_update_interval=10,
        train_freq=256,
        gradient_steps=128,
        exploration_fraction=0.16,
        exploration_final_eps=0.04,
        policy_kwargs={"net_arch": [256, 256]},
        seed=seed,
    )
    model.learn(50_000)
    return lambda observation: int(model.predict(observation, deterministic=True)[0])


def sbx_solve(seed):
    return sb3_solve(seed, "sbx")


def rejax_solve(seed):
    """With the settings that rejax publishes for CartPole, less its evaluations."""
    import jax

    work = {"num_envs": 10, "batch_size": 100, "num_epochs": 5, "agent": "DuelingQNetwork"}
    rest = {"max_grad_norm": 10, "learning_rate": 1e-3, "polyak": 0.98, "exploration_fraction": 0.5}
    agent = rejax_agent(100_000, buffer_size=50_000, fill_buffer=5000, **work, **rest)
    train = jax.jit(lambda key: agent.train(key)[0].q_ts.params)
    weights = jax.block_until_ready(train(jax.random.PRNGKey(seed)))
    best = jax.jit(lambda seen: agent.agent.apply(weights, seen[None]).argmax())
    return lambda observation: int(best(observation))


def score(policy, episodes=20):
    import gymnasium as gym

    env, steps = gym.make("CartPole-v1"), 0
    for episode in range(episodes):
        observation, over = env.reset(seed=10_000 + episode)[0], False
        while not over:
            observation, _, terminated, truncated, _ = env.step(policy(observation))
            steps, over = steps + 1, terminated or truncated
    return steps / episodes


if __name__ == "__main__":
    name, *arguments = sys.argv[1:]
    result = globals()[name](*(int(a) if a.isdigit() else a for a in arguments))
    print(*([time(), score(result)] if callable(result) else [result]))
