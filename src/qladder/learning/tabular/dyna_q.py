"""Dyna-Q: Q-learning from experience, and from a model of it. Sutton and Barto (2018), section 8.2.

The book's model keeps each pair's last outcome, which is wrong where outcomes are random. This one
keeps them all, with counts, as a linked list for each pair.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from qladder.learning.tabular.agent import USED, Agent, RuleSpec, Step, best_value, step_size
from qladder.learning.tabular.algorithm import Control
from qladder.learning.tabular.q_learning import q_learning
from qladder.runtime.errors import check_count, check_number
from qladder.runtime.jit import inline, signed
from qladder.runtime.random import below, uniform

# A row of memory holds an outcome, whose next state is -1 if it ends the episode. Its `link` is one
# more than the row of its pair's next outcome. The last two columns list the pairs seen.
ROW = np.dtype(
    [("next_state", "i8"), ("reward", "f8"), ("count", "f8")]
    + [(name, "i8") for name in ("link", "state", "action")]
)
# The table that links each pair to its first outcome, and the counter of the pairs seen.
LINKS, PAIRS = 0, 1


class Settings(NamedTuple):
    planning_steps: int


@inline
def _learn_model(agent: Agent, step: Step) -> None:
    model, next_state = agent.memory, -1 if step.terminated else signed(step.next_state)
    link = first = signed(agent.tables[LINKS, step.state, step.action])
    while link and model[link - 1].next_state != next_state:
        link = model[link - 1].link
    if not link:
        link = agent.tables[LINKS, step.state, step.action] = agent.counters[USED] + 1
        agent.counters[USED] = link
        model[link - 1].next_state, model[link - 1].link = next_state, first
    if not first:
        seen = model[agent.counters[PAIRS]]
        seen.state, seen.action = step.state, step.action
        agent.counters[PAIRS] += 1
    outcome = model[link - 1]
    outcome.count += 1
    outcome.reward += (step.reward - outcome.reward) / outcome.count


@inline
def _sample_outcome(agent: Agent, state: int, action: int) -> Any:
    outcome = agent.memory[signed(agent.tables[LINKS, state, action]) - 1]
    left = uniform(agent.rng) * agent.visits[state, action]
    while outcome.link and left >= outcome.count:
        left, outcome = left - outcome.count, agent.memory[outcome.link - 1]
    return outcome


@inline
def dyna_q(agent: Agent, step: Step) -> None:
    q_learning(agent, step)
    _learn_model(agent, step)
    for _ in range(agent.params.planning_steps):
        seen = agent.memory[below(agent.rng, agent.counters[PAIRS])]
        pair = seen.state, seen.action
        outcome = _sample_outcome(agent, seen.state, seen.action)
        td_target = outcome.reward
        if outcome.next_state >= 0:
            td_target += agent.discount * best_value(agent.q, outcome.next_state)
        agent.q[pair] += step_size(step.schedule, agent.visits[pair]) * (td_target - agent.q[pair])


def _in_bounds(agent: Agent) -> bool:
    outcomes, pairs = agent.counters[USED], agent.counters[PAIRS]
    model, links = agent.memory, agent.tables[LINKS]
    seen = np.column_stack([model["state"][:pairs], model["action"][:pairs]])
    return bool(
        pairs <= outcomes <= len(model)
        and ((seen >= 0) & (seen < agent.q.shape)).all()
        and (links[tuple(seen.T)] >= 1).all()
        and np.count_nonzero(links) == pairs
        and links.max() <= outcomes
        and (model["next_state"] < len(agent.q)).all()
        and ((model["link"] >= 0) & (model["link"] <= np.arange(len(model)))).all()
    )


@dataclass(frozen=True, kw_only=True)
class DynaQ(Control):
    """Q-learning that also learns a model, and practises on it.

    Args:
        planning_steps: Updates from the model to each real step.
    """

    planning_steps: int = 10

    name = "dyna-q"
    title = "Dyna-Q"

    def rule_spec(self) -> RuleSpec:
        steps = check_number("planning_steps", self.planning_steps, 0, 10_000)
        settings = Settings(check_count("planning_steps", steps, 0))
        return RuleSpec(dyna_q, params=settings, tables=1, row=ROW, in_bounds=_in_bounds)
