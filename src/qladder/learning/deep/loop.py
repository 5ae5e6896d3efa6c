"""DQN's loop. Mnih and others (2015), algorithm 1; Sutton and Barto (2018), section 16.5.

Act epsilon-greedily, keep the transitions in a replay buffer, and on minibatches from it descend

    loss = (R + gamma * max_a Q(S', a; target weights) - Q(S, A; online weights)) ** 2

The target network follows the online one every `target_every` updates. Two refinements are on by
default: with `double` the online network picks the next action, and with `n_step` R and gamma span
several steps.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial

import jax
import jax.numpy as jnp
import optax
from jax import Array

from qladder.environments.encoding import Observation, Tensor
from qladder.environments.transitions import Transitions
from qladder.learning.deep import replay
from qladder.learning.deep.agent import DQNAgent, Learn
from qladder.learning.deep.exploration import greedy
from qladder.learning.deep.normalization import normalized
from qladder.learning.deep.state import ADAM, Config, Hyperparameters, Networks, TrainState
from qladder.learning.deep.values import Actor, Weights
from qladder.results.budget import Counts


def play_round(agent: DQNAgent, left: Counts) -> None:
    """Play about 128 steps, while another thread learns from the last round's."""
    wait_for_network = agent.start_learning(_compiled_learn(agent.config))
    draws = agent.explorer.draws(agent.config.length, agent.epsilon(), agent.steps, agent.rng)
    transitions = agent.collector.collect(wait_for_network(), draws, agent.rng, left)
    agent.keep(transitions)


def update(
    networks: Networks,
    q: Callable[[Weights, Observation], Array],
    obs: Observation,
    batch: replay.Minibatch,
    next_obs: Observation,
    hyper: Hyperparameters,
    double: bool,
) -> tuple[Networks, Array]:
    """One gradient step on a minibatch. Returns its TD errors too."""
    online, target, adam, since_sync = networks
    next_q = q(target, next_obs)
    next_action = greedy(q(online, next_obs) if double else next_q, next_obs.mask)
    td_target = batch.reward + batch.discount * _value_of(next_q, next_action)

    def loss(weights: Weights) -> tuple[Array, Array]:
        td_errors = _value_of(q(weights, obs), batch.action) - td_target
        # Squared, since Huber's loss would not settle on the mean of skewed rewards.
        return (batch.weight * td_errors**2).mean(), td_errors

    gradient, td_errors = jax.grad(loss, has_aux=True)(online)
    steps, adam = ADAM.update(gradient, adam)
    online = jax.tree.map(lambda weight, step: weight - hyper.learning_rate * step, online, steps)

    sync = since_sync + 1 >= hyper.target_every
    target = optax.incremental_update(online, target, sync * hyper.tau)
    return Networks(online, target, adam, jnp.where(sync, 0, since_sync + 1)), td_errors


def learn(
    config: Config,
    actor: Actor,
    state: TrainState,
    new: Transitions,
    uniforms: Array,
    count: Array,
    settings: Array,
) -> tuple[Actor, TrainState, Array]:
    """Store the new transitions, and make `count` updates. Returns their mean loss too.

    `uniforms` pick the minibatches, and `settings` holds the `Hyperparameters`.
    """
    hyper, network = Hyperparameters(*settings), config.architecture
    if config.clip_rewards:
        new = new._replace(reward=new.reward.clip(-1, 1))
    buffer = replay.append(state.replay, new)
    (online, scaling), state = normalized(network, actor, state, new)

    # Drawing all the minibatches at once leaves the loop little but the network's arithmetic.
    frames = network.encoding.frames
    batches = replay.sample(
        buffer, uniforms, config.n_step, frames, hyper.discount, hyper.correction
    )
    batches = batches._replace(reward=batches.reward / scaling.unit)
    minibatch = replay.minibatches(buffer, network.encoding, batches)

    def q(weights: Weights, observations: Observation) -> Tensor:
        return network.q(weights, scaling)(observations)

    def step(i: Array, carry: tuple[Networks, Array]) -> tuple[Networks, Array]:
        networks, td_errors = carry
        networks, errors = update(networks, q, *minibatch(i), hyper, config.double)
        return networks, jax.lax.dynamic_update_index_in_dim(td_errors, errors, i, 0)

    networks = Networks(online, state.target, state.adam, state.since_sync)
    td_errors = jnp.zeros_like(batches.reward)
    networks, td_errors = jax.lax.fori_loop(0, count, step, (networks, td_errors))

    buffer = replay.reprioritize(buffer, batches, td_errors, jnp.arange(len(uniforms)) < count)
    loss = (batches.weight * td_errors**2).mean(axis=1).sum() / count.clip(min=1)
    online, target, adam, since_sync = networks
    state = state._replace(target=target, adam=adam, since_sync=since_sync, replay=buffer)
    return Actor(online, scaling), state, loss


def _value_of(q: Array, action: Array) -> Array:
    """Each row's value for its action. Indexing would make the gradient a slow scatter."""
    return jnp.where(action[:, None] == jnp.arange(q.shape[1]), q, 0).sum(axis=1)


@lru_cache(maxsize=32)
def _compiled_learn(config: Config) -> Learn:
    return jax.jit(partial(learn, config), donate_argnums=1)
