"""Dyna-Q: Q-learning from experience, and from a model of it.

The textbook's model keeps each pair's last outcome, which is wrong where outcomes are random. This
one keeps them all, with counts, as a list for each pair.
"""

from __future__ import annotations

import numpy as np

from qladder.learning.tabular.agent import Agent, Step, best_value, step_size
from qladder.learning.tabular.one_step import q_learning
from qladder.learning.tabular.random import below, uniform
from qladder.runtime.jit import inline, signed

# The columns of `agent.memory`. The first four describe an outcome, with -1 as the next state of
# one that ends, and LINK one more than the row of the pair's next. The others list the pairs seen.
NEXT_STATE, REWARD, COUNT, LINK, SEEN_STATE, SEEN_ACTION = range(6)


@inline
def _record(agent: Agent, step: Step) -> None:
    """`tables[0]` links each pair to its first outcome, and `counters[1]` counts the pairs."""
    memory, next_state = agent.memory, -1 if step.terminated else signed(step.next_state)
    first = agent.tables[0, step.state, step.action]
    row = signed(first) - 1
    while row >= 0 and memory[row, NEXT_STATE] != next_state:
        row = signed(memory[row, LINK]) - 1
    if row < 0:
        row = agent.counters[0]
        memory[row, NEXT_STATE], memory[row, LINK] = next_state, first
        agent.tables[0, step.state, step.action] = agent.counters[0] = row + 1
    if first == 0:
        seen = agent.counters[1]
        memory[seen, SEEN_STATE], memory[seen, SEEN_ACTION] = step.state, step.action
        agent.counters[1] += 1
    memory[row, COUNT] += 1
    memory[row, REWARD] += (step.reward - memory[row, REWARD]) / memory[row, COUNT]


@inline
def dyna_q(agent: Agent, step: Step) -> None:
    """`params` holds the number of planning updates to each step."""
    q_learning(agent, step)
    _record(agent, step)
    memory = agent.memory
    for _ in range(signed(agent.params[0])):
        seen = below(agent.rng, agent.counters[1])
        state, action = signed(memory[seen, SEEN_STATE]), signed(memory[seen, SEEN_ACTION])
        row, visits = signed(agent.tables[0, state, action]) - 1, agent.visits[state, action]
        left = uniform(agent.rng) * visits
        while memory[row, LINK] and left >= memory[row, COUNT]:
            left, row = left - memory[row, COUNT], signed(memory[row, LINK]) - 1
        target = memory[row, REWARD]
        if memory[row, NEXT_STATE] >= 0:
            target += agent.discount * best_value(agent.q, signed(memory[row, NEXT_STATE]))
        agent.q[state, action] += step_size(step.rate, visits) * (target - agent.q[state, action])


def sound_model(agent: Agent) -> bool:
    (outcomes, pairs), memory, links = agent.counters[:2], agent.memory, agent.tables[0]
    seen = memory[:pairs, [SEEN_STATE, SEEN_ACTION]]
    return bool(
        pairs <= outcomes <= len(memory)
        and ((seen >= 0) & (seen < agent.q.shape)).all()
        and (links[tuple(seen.astype(int).T)] >= 1).all()
        and np.count_nonzero(links) == pairs
        and links.max() <= outcomes
        and (memory[:, NEXT_STATE] < len(agent.q)).all()
        and ((memory[:, LINK] % 1 == 0) & (memory[:, LINK] <= np.arange(len(memory)))).all()
        and (memory[:, LINK] >= 0).all()
    )
