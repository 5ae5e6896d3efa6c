"""The episode loop for a model's tables. Learning and playing both compile it with their agent."""

from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from qladder.environments.episodes import Records
from qladder.environments.sampler import sampler
from qladder.model.arrays import row_lengths, row_of_each
from qladder.model.mdp import MDP
from qladder.runtime.errors import Error
from qladder.runtime.jit import inline, prefetch, rebind, signed, unsigned
from qladder.runtime.random import Stream, uniform

# Where the loop stands. A length of 0 means that the next step opens an episode.
CLOCK = np.dtype(
    [(name, "i8") for name in ("steps", "episodes", "length", "state", "action")]
    + [("total", "f8")]
)
CELL = np.dtype([("first", "u4"), ("count", "u4")])

# The agent's two functions, which `episode_loop` binds. Each returns the next action.
# They take (agent, settings, time, state), and `observe` the rest of the transition too.
begin: Any = None
observe: Any = None


class Tables(NamedTuple):
    """A model's `Sampler`, in which `cells[state, action]` is a range of `outcomes`."""

    cells: Records
    outcomes: Records
    first_start: int


_tables: WeakKeyDictionary[MDP, Tables] = WeakKeyDictionary()


def tables_of(mdp: MDP) -> Tables:
    if mdp not in _tables:
        if mdp.terminal[mdp.start > 0].all():
            raise Error(
                "Every start state is terminal, so there is no step to take. Start elsewhere."
            )
        cells = mdp.spaces.table(0.0).view(CELL)
        pairs = row_of_each(mdp.first_pair), mdp.pair_action
        cells["first"][pairs] = mdp.first_outcome[:-1]
        cells["count"][pairs] = row_lengths(mdp.first_outcome)
        _tables[mdp] = Tables(cells, *sampler(mdp))
    return _tables[mdp]


@inline
def _draw(outcomes: Records, first: int, count: int, rng: Stream) -> Any:
    slot = unsigned(first)
    if count > 1:
        point = uniform(rng) * count
        slot += unsigned(signed(point))
        if point - signed(point) >= outcomes[slot]["keep"]:
            slot += unsigned(signed(outcomes[slot]["alias"]))
    return outcomes[slot]


def run_episodes(
    agent: object,
    settings: Any,
    tables: Tables,
    rng: Stream,
    clocks: Records,
    finished: Records,
    last_step: int,
    time_limit: int,
) -> None:
    """Take steps until `last_step`, or until `finished` is full. The next call goes on mid-episode.

    The agent's time counts episodes if `settings.by_episodes`, and else steps.
    """
    cells, outcomes, first_start = tables
    clock = clocks[0]
    steps, episodes, length = clock["steps"], clock["episodes"], clock["length"]
    state, action, total = clock["state"], clock["action"], clock["total"]
    count = 0
    while steps < last_step and count < len(finished):
        time = episodes + count if settings.by_episodes else steps
        terminated = truncated = False
        if length == 0:
            start = _draw(outcomes, first_start, len(outcomes) - first_start, rng)
            state, terminated, total = signed(start["state"]), start["ends"], 0.0
            if not terminated:
                action = begin(agent, settings, time, state)
        if not terminated:
            cell = cells[unsigned(state), unsigned(action)]
            outcome = _draw(outcomes, signed(cell["first"]), signed(cell["count"]), rng)
            reward, terminated = outcome["reward"], outcome["ends"]
            reached = signed(outcome["state"])
            prefetch(cells, reached * cells.shape[1])
            steps, length, total = steps + 1, length + 1, total + reward
            truncated = length >= time_limit and not terminated
            action = observe(
                agent, settings, time, state, action, reward, reached, terminated, truncated
            )
            state = reached
        if terminated or truncated:
            episode = finished[count]
            episode["total"], episode["length"], episode["truncated"] = total, length, truncated
            count, length = count + 1, 0
    clock["steps"], clock["episodes"], clock["length"] = steps, episodes + count, length
    clock["state"], clock["action"], clock["total"] = state, action, total


def episode_loop(begin: Callable[..., int], observe: Callable[..., int]) -> Callable[..., None]:
    """`run_episodes` for an agent's two inline functions, ready to be compiled."""
    return rebind(run_episodes, begin=begin, observe=observe)
