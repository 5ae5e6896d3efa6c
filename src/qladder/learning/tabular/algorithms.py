"""The tabular algorithms: their settings, and the rule that each puts through the loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar, Literal, NamedTuple

from qladder.learning.schedules import Decay, Visits, as_decay
from qladder.learning.tabular import multi_step, one_step
from qladder.learning.tabular.agent import Agent, Step
from qladder.learning.tabular.dyna import dyna_q, sound_model
from qladder.model.arrays import as_floats
from qladder.runtime.errors import Error, check_count, check_number
from qladder.runtime.jit import checked

StepSize = float | Decay | Visits
Trace = Literal["replacing", "accumulating"]


class Recipe(NamedTuple):
    """A rule and what it needs.

    Attributes:
        tables: How many further tables it keeps.
        copies: Whether those start as copies of `q`, not as zeros.
        trusted: Whether it is ours, and so can go without bounds checks.
        sound: Whether what a saved agent remembers keeps the rule within its arrays.
    """

    rule: Callable[[Agent, Step], None]
    on_policy: bool = False
    params: Sequence[float] = ()
    tables: int = 0
    copies: bool = False
    trusted: bool = True
    sound: Callable[[Agent], bool] = lambda _: True


@dataclass(frozen=True, kw_only=True)
class Tabular:
    """What every tabular algorithm has.

    Args:
        step_size: A constant, `Decay(start, end)` or `Visits()`.
        initial: The starting values: a number (a high one is optimistic), `(low, high)` to draw
            them at random, or an array.
    """

    step_size: StepSize = Decay(0.5, 0.001)
    initial: Any = 0.0

    title: ClassVar[str]

    def __post_init__(self) -> None:
        if not isinstance(self.step_size, Visits):
            as_decay("step_size", self.step_size, 1)
        self.recipe()

    def recipe(self) -> Recipe:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Control(Tabular):
    """An algorithm that learns a policy.

    Args:
        epsilon: The chance of a random action: a constant or a `Decay`.
        temperature: If given, actions are drawn by softmax at this temperature instead.
    """

    epsilon: float | Decay = Decay(1.0, 0.1, over=0.5)
    temperature: float | Decay | None = None

    def __post_init__(self) -> None:
        if self.temperature is not None and self.epsilon != type(self).epsilon:
            raise Error("Both epsilon and temperature were given. Choose one way to explore.")
        self.exploration()
        super().__post_init__()

    def exploration(self) -> Decay:
        if self.temperature is None:
            return as_decay("epsilon", self.epsilon, 1)
        return as_decay("temperature", self.temperature)


@dataclass(frozen=True, kw_only=True)
class QLearning(Control):
    """Learn the optimal values, whatever the exploration, from the best next action."""

    title: ClassVar[str] = "Q-learning"

    def recipe(self) -> Recipe:
        return Recipe(one_step.q_learning)


@dataclass(frozen=True, kw_only=True)
class DoubleQLearning(Control):
    """Q-learning on two tables, which undoes the upward bias of a maximum over noisy values."""

    title: ClassVar[str] = "double Q-learning"

    def recipe(self) -> Recipe:
        return Recipe(one_step.double_q_learning, tables=2, copies=True)


@dataclass(frozen=True, kw_only=True)
class DynaQ(Control):
    """Q-learning that also learns a model, and practises on it.

    Args:
        planning_steps: Updates from the model to each real step.
    """

    planning_steps: int = 10

    title: ClassVar[str] = "Dyna-Q"

    def recipe(self) -> Recipe:
        steps = check_number("planning_steps", self.planning_steps, 0, 10_000)
        return Recipe(
            dyna_q, params=[check_count("planning_steps", steps, 0)], tables=1, sound=sound_model
        )


@dataclass(frozen=True, kw_only=True)
class OnPolicy(Control):
    """Learns the value of exploring as it does, so by default it ends up exploring little."""

    epsilon: float | Decay = Decay(0.5, 0.01, over=0.8)


@dataclass(frozen=True, kw_only=True)
class Sarsa(OnPolicy):
    """Learn the values of the policy being followed, from the next action taken.

    Args:
        n_step: How many rewards to see before leaning on an estimate.
        lam: Lambda, the decay of eligibility traces. Give this or `n_step`.
        trace: What a repeated visit does to a trace.
    """

    n_step: int = 1
    lam: float = 0.0
    trace: Trace = "replacing"

    title: ClassVar[str] = "SARSA"

    def recipe(self) -> Recipe:
        return _temporal_difference(self.n_step, self.lam, self.trace)


@dataclass(frozen=True, kw_only=True)
class ExpectedSarsa(OnPolicy):
    """SARSA with the mean over the next action in place of a sample of it."""

    title: ClassVar[str] = "expected SARSA"

    def recipe(self) -> Recipe:
        greedy = self.temperature is None
        return Recipe(one_step.expected_sarsa if greedy else one_step.expected_sarsa_softmax)


@dataclass(frozen=True, kw_only=True)
class MonteCarlo(OnPolicy):
    """Learn from whole returns. A cut-off episode is completed with the estimate where it stopped.

    Args:
        first_visit: Whether only an episode's first visit to a state and action counts.
    """

    step_size: StepSize = Decay(0.1, 0.001)
    first_visit: bool = True

    title: ClassVar[str] = "Monte Carlo"

    def recipe(self) -> Recipe:
        return _monte_carlo(self.first_visit, weighted=False)


@dataclass(frozen=True)
class Rule(Control):
    """A user's own update rule, compiled with bounds checks.

    Args:
        update: A function `(agent, step)` that changes `agent.q`.
        on_policy: Whether to pick the next action before the update, as `step.next_action`.
        params: Numbers for `agent.params`. Changing them does not recompile.
        tables: How many further tables of zeros to give it, as `agent.tables`.
    """

    update: Callable[[Agent, Step], None]
    on_policy: bool = field(default=False, kw_only=True)
    params: Sequence[float] = field(default=(), kw_only=True)
    tables: int = field(default=0, kw_only=True)

    title: ClassVar[str] = "own rule"

    def recipe(self) -> Recipe:
        update = getattr(self.update, "py_func", self.update)
        if getattr(getattr(update, "__code__", None), "co_argcount", None) != 2:
            raise Error(f"The rule is {update!r}. Give a plain function of (agent, step).")
        params = as_floats("params", self.params).ravel().tolist()
        tables = check_count("tables", self.tables, 0)
        return Recipe(_checked(update), bool(self.on_policy), params, tables, trusted=False)


@dataclass(frozen=True)
class Prediction(Tabular):
    """An algorithm that learns the state values of a given policy.

    Args:
        policy: In any form that `evaluate` takes. By default, any available action at random.
        behaviour: Another policy to act by, corrected for by importance sampling.
    """

    policy: Any = None
    behaviour: Any = field(default=None, kw_only=True)


@dataclass(frozen=True, kw_only=True)
class TDPrediction(Prediction):
    """TD(0), n-step TD or TD(lambda). `n_step`, `lam` and `trace` are as for `Sarsa`."""

    step_size: StepSize = Decay(0.1, 0.001)
    n_step: int = 1
    lam: float = 0.0
    trace: Trace = "replacing"

    title: ClassVar[str] = "TD prediction"

    def recipe(self) -> Recipe:
        return _temporal_difference(self.n_step, self.lam, self.trace)


@dataclass(frozen=True, kw_only=True)
class MonteCarloPrediction(Prediction):
    """Average the returns. A cut-off episode is completed with the estimate where it stopped.

    Args:
        first_visit: Whether only an episode's first visit to a state counts.
        weighted: Weighted importance sampling, or else ordinary: unbiased, but far noisier.
    """

    step_size: StepSize = Visits()
    first_visit: bool = True
    weighted: bool = True

    title: ClassVar[str] = "Monte Carlo prediction"

    def recipe(self) -> Recipe:
        return _monte_carlo(self.first_visit, self.weighted)


_checked = cache(checked)


def _monte_carlo(first_visit: bool, weighted: bool) -> Recipe:
    for name, flag in (("first_visit", first_visit), ("weighted", weighted)):
        if flag not in (True, False):
            raise Error(f"{name} is {flag!r}. Give true or false.")
    return Recipe(
        multi_step.monte_carlo,
        True,
        [first_visit, weighted],
        tables=2,
        sound=multi_step.sound_steps,
    )


def _temporal_difference(n_step: int, lam: float, trace: str) -> Recipe:
    n_step, lam = min(2**40, check_count("n_step", n_step)), check_number("lam", lam, 0, 1)
    if trace not in ("replacing", "accumulating"):
        raise Error(f"trace is {trace!r}. Choose 'replacing' or 'accumulating'.")
    if n_step > 1 and lam > 0:
        raise Error("Both n_step and lam were given. They are two ways to look ahead: choose one.")
    if lam > 0:
        return Recipe(
            multi_step.traces, True, [lam, trace == "accumulating"], sound=multi_step.sound_steps
        )
    if n_step > 1:
        return Recipe(multi_step.n_step, True, [n_step], sound=multi_step.sound_ring)
    return Recipe(one_step.sarsa, True)
