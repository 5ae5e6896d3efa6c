"""What a picture of states shows, gathered from a solution, a run, a policy or plain values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qladder.model.arrays import Bools, Floats, Ints
from qladder.model.choices import as_choices, chosen_pairs
from qladder.model.mdp import MDP, Spaces
from qladder.model.policy import NO_ACTION, BasePolicy, Policy, RandomizedPolicy, check_step
from qladder.planning.solve import state_values
from qladder.problems.resolve import as_model
from qladder.results.run import Run
from qladder.results.solution import Evaluation, Solution
from qladder.results.tables import worth
from qladder.runtime.errors import Error

# Beyond this many states, lines, letters and ties would only blur a picture.
DETAILED = 2500


@dataclass(frozen=True)
class Subject:
    """Each array has an entry for each state.

    Attributes:
        mdp: None for a run or a policy that came without its problem.
        shown: The states to draw: those that act, and that the user asked for.
        actions: Their positions.
        best: Every action that ties for the best in the state at a position, if that is known.
        limits: The ends of the scale of values, if they are fixed.
    """

    spaces: Spaces
    mdp: MDP | None
    shown: Bools
    actions: Ints | None = None
    values: Floats | None = None
    label: str = "value"
    best: Callable[[int], list[int]] | None = None
    limits: tuple[float, float] | tuple[None, None] = (None, None)

    def ties(self, among: Ints) -> tuple[Ints, Ints]:
        """The states and actions, other than those taken, that are just as good."""
        found: list[tuple[int, int]] = []
        if self.best and self.actions is not None and len(among) <= DETAILED:
            for state in among.tolist():
                found += [(state, a) for a in self.best(state) if a != self.actions[state]]
        states, actions = np.array(found, int).reshape(-1, 2).T
        return states, actions

    def action_names(self) -> Any:
        return self.spaces.action_words

    def only(self, where: Callable[[Any], object] | None) -> Subject:
        if where is None:
            return self
        if not callable(where):
            raise Error(f"where is {where!r}. Give a test of a state: lambda state: state[2] == 0.")
        shown = self.shown & np.array([bool(where(state)) for state in self.spaces.states])
        if not shown.any():
            raise Error("where leaves no state to draw. Let it be true for one that has an action.")
        return replace(self, shown=shown)


def of_policy(problem: Any, policy: Any, t: int = 0) -> Subject:
    mdp, spaces, policy = _located(problem, policy)
    choices = as_choices(spaces, policy)
    if choices.dtype.kind == "f":
        raise Error("A picture shows one action for each state. Give a deterministic policy.")
    actions = choices if choices.ndim == 1 else choices[check_step(t, len(choices))]
    if mdp is not None:
        if not _spaces_of(policy, spaces).partial:  # a log may never have seen some states
            chosen_pairs(mdp, actions)
        actions = np.where(mdp.terminal, NO_ACTION, actions)
    subject = Subject(spaces, mdp, acts(spaces, actions), actions)
    if not isinstance(policy, Solution | Run) or not _same(_spaces_of(policy, spaces), spaces):
        return subject
    values = of_values(mdp or policy, policy, t)
    return replace(
        values, shown=subject.shown & values.shown, actions=actions, best=_best(policy, t)
    )


def acts(spaces: Spaces, actions: Ints) -> Bools:
    """Where there is an action. A log's model has the action None where the log never acts."""
    idle = spaces.actions.find(None) if spaces.partial else None
    return np.asarray((actions != NO_ACTION) & (actions != (NO_ACTION if idle is None else idle)))


def of_values(problem: Any, result: Any, t: int = 0) -> Subject:
    mdp, spaces, result = _located(problem, result)
    shown = np.ones(len(spaces.states), bool) if mdp is None else ~mdp.terminal
    if not isinstance(result, Evaluation | Run):
        if mdp is None or isinstance(result, BasePolicy):
            raise Error("A policy has no values to draw. Pass evaluate(problem, policy).")
        values = mdp.signed(state_values(mdp, "values", result))
        return Subject(spaces, mdp, shown, values=values, label=worth(mdp.minimize))
    if _spaces_of(result, spaces).states != spaces.states:
        raise Error("These values are for a problem with other states. Leave the problem out.")
    if isinstance(result, Run):
        label, values = f"estimated {worth(result.minimize)}", result.values
        if result.model is None and result.visits is not None:
            # Where it has never been, it has learned nothing.
            shown &= result.visits.any(axis=1)
    else:
        label = worth(result.mdp.minimize) + (" per step" if result.criterion.average else "")
        values = result.values_at(t)
    return Subject(spaces, mdp, shown, values=values, label=label)


def _located(problem: Any, thing: Any) -> tuple[MDP | None, Spaces, Any]:
    """The model, if there is one, the spaces, and the thing to draw, which may have come first."""
    alone = isinstance(problem, Evaluation | Run | Policy | RandomizedPolicy)
    thing = problem if thing is None and alone else thing
    if thing is None:
        raise Error("There is nothing to draw. Pass a solution or a run, after its problem.")
    if isinstance(thing, Run) and thing.spaces is None:
        raise Error("This run's states are not finite, so they cannot be drawn. Use plot.curves.")
    if not alone:
        mdp = as_model(problem)
    elif isinstance(problem, Evaluation):
        mdp = problem.mdp
    else:
        return None, _spaces_of(problem, None), thing
    return mdp, mdp.spaces, thing


def _spaces_of(thing: Any, default: Any) -> Any:
    return getattr(getattr(thing, "mdp", thing), "spaces", default)


def _same(one: Spaces, other: Spaces) -> bool:
    return one.states == other.states and one.actions == other.actions


def _best(result: Solution | Run, t: int) -> Callable[[int], list[int]] | None:
    """Only a solution's values are sure enough to tell a tie."""
    if isinstance(result, Run):
        return None
    mdp = result.mdp
    return lambda state: [mdp.actions.index(a) for a in result.best_actions(mdp.states[state], t)]
