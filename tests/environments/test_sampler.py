"""The one sampler of a model, in Numba, in JAX and in plain Python."""

import subprocess
import sys

import jax
import numpy as np
import pytest

import qladder as ql
from qladder.environments.jax import loop
from qladder.environments.jax.model import JaxModel
from qladder.environments.sampler import sampler

DRAWS = 20_000


def model(seed):
    rng = np.random.default_rng(seed)
    chances = rng.dirichlet(np.full(7, 0.3), (1, 7))
    rewards = rng.normal(size=(1, 7, 7))
    return ql.from_arrays(chances, rewards, action_axis=0, start=rng.dirichlet(np.ones(7)))


@pytest.mark.parametrize("seed", range(20))
def test_the_slots_add_up_to_each_outcomes_probability(seed):
    mdp = model(seed)
    outcomes = sampler(mdp).outcomes
    counts = np.diff([*mdp.first_outcome, len(outcomes)])
    keep, share = outcomes["keep"].clip(max=1), np.repeat(1 / counts, counts)
    chances = keep * share
    np.add.at(chances, np.arange(len(keep)) + outcomes["alias"], (1 - keep) * share)
    assert chances == pytest.approx([*mdp.probability, *mdp.start], abs=1e-14)


def in_numba(mdp):
    log = ql.rollout(mdp, episodes=DRAWS, max_episode_steps=1, seed=0, log=True).log
    return log.state, log.next_state, log.reward


def in_python(mdp):
    env = ql.to_gymnasium(mdp)
    env.reset(seed=0)
    return map(
        np.array, zip(*((env.reset()[0], *env.step(0)[:2]) for _ in range(DRAWS)), strict=True)
    )


def in_jax(mdp):
    env, keys = jax.device_put(JaxModel(mdp)), jax.random.split(jax.random.key(0), (2, DRAWS))
    states = jax.jit(jax.vmap(env.reset))(keys[0])[0]
    reached, _, reward, _ = jax.jit(jax.vmap(lambda key, s: env.step(key, s, 0)))(keys[1], states)
    return map(np.asarray, (states, reached, reward))


@pytest.mark.parametrize("draw", [in_numba, in_python, in_jax])
def test_draws_follow_the_model(draw):
    mdp = model(0)
    states, reached, rewards = draw(mdp)
    for state in range(7):
        for chance, to, reward, _ in mdp.outcomes(state, 0):
            drawn, expected = (states == state) & (reached == to), DRAWS * mdp.start[state] * chance
            assert abs(drawn.sum() - expected) <= 1 + 5 * np.sqrt(expected)
            assert rewards[drawn] == pytest.approx(reward)


def test_a_small_model_is_sampled_alike_without_numba():
    code = (
        "import sys, qladder as ql; from qladder.environments.sampler import sampler\n"
        "mdp = ql.problems.gambler(); ql.to_gymnasium(mdp).reset()\n"
        "print(sampler(mdp).outcomes.tolist()); assert 'numba' not in sys.modules"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    ql.solve("cliff")  # This loads Numba.
    assert printed.strip() == str(sampler(ql.problems.gambler()).outcomes.tolist())


def test_runs_on_models_of_one_shape_share_their_compiled_loop():
    agent = ql.DQN(hidden=(4,), buffer_size=100)
    ql.train(model(0), agent, steps=10)
    compiled = loop._compiled.cache_info()
    ql.train(model(1), agent, steps=10)
    assert loop._compiled.cache_info()[:2] == (compiled.hits + 1, compiled.misses)
