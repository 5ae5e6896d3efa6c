"""The Bellman operator: all that the methods and the error bounds know of a model."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qladder.model.arrays import Floats, Indices, frozen
from qladder.planning import kernels
from qladder.planning.graph import Graph, still_playing
from qladder.planning.linalg.equations import Equations
from qladder.planning.monitor import Monitor, Snapshot
from qladder.planning.renumbering import Renumbering
from qladder.planning.system import System
from qladder.runtime.errors import ConvergenceError
from qladder.runtime.memory import check_size
from qladder.runtime.threads import spread


class Backup(NamedTuple):
    """The new `values` and greedy `policy` from one backup of the `previous` values.

    Attributes:
        low, high: The range of the changes in value.
        least, most: The range of the new values.
        tie_loss: The most that a state gave up by keeping its action on a tie.
        residual: The largest change or, with a discount, the discounted half of their span.
        shift: What to add to the new values to centre them between MacQueen's bounds.
    """

    values: Floats
    policy: Indices
    previous: Floats
    low: float
    high: float
    least: float
    most: float
    tie_loss: float
    rounding_error: float
    residual: float
    shift: float


class Bellman:
    """The Bellman operator of `system`, whose arrays are only for graphs and linear algebra.

    A policy holds a state-action pair for each state. Values end with a zero for the episode's end.
    Passes write to two vectors in turn, so copy any values that must outlive the next but one.

    Args:
        monitor: It is told of each pass.
        base: What the values are a correction to, which the monitor's history adds back.
    """

    def __init__(self, system: System, monitor: Monitor, base: Floats | None = None) -> None:
        self.system, self.monitor, self.base = system, monitor, base
        self.discount, self.can_end = system.discount, system.can_end
        self.rounding = system.rounding
        self.first_pair, self.reward = system.first_pair, system.reward
        self.n_states, self.n_outcomes = system.n, len(system.successor)
        self.elimination: kernels.ActionElimination | None = None
        self._renumbering: Renumbering | None = None

    def initial(self, start: Floats | None = None) -> tuple[Floats, Indices]:
        """Begin a solve: the values, `start` or else zero, and the policy of best rewards."""
        system = self.system
        self._vectors = values, _ = np.zeros(system.n + 1), np.zeros(system.n + 1)
        self._blocks = system.blocks()
        self._policy_blocks = system.blocks(system.n / len(system.reward))
        if start is not None:
            values[:-1] = start
        if kernels.ActionElimination.pays_off(system):
            self.elimination = kernels.ActionElimination(system)
        return values, self.argmax(system.reward)

    def backup(self, values: Floats, policy: Indices, tie: float, *, count: bool = True) -> Backup:
        """V(s) ← max over a of E[r + discount V(s')], with `policy` made greedy in place.

        A state changes its action only for a gain above `tie`.
        """
        system, new = self.system, self._other(values)
        bounds = self.elimination.bounds(values) if self.elimination else kernels.NO_BOUNDS
        results = spread(
            lambda run: kernels.backup(system, policy, values, new, tie, bounds, *run), self._blocks
        )
        lows, highs, losses, leasts, mosts = zip(*results, strict=True)
        low, high = self._range(lows, highs)
        loss, least, most = max(losses), min(leasts), max(mosts)
        size = max(-least, most) + max(-low, high)
        if not math.isfinite(size):
            raise ConvergenceError("The values overflowed. Scale the rewards down.")
        if count:
            self.record(new, policy)
        # A chosen pair's reward and its successors' values are together at most three times `size`.
        error, discount = 3 * self.rounding * size, self.discount
        residual = discount * (high - low) / 2 if discount < 1 else max(high, -low)
        shift = discount / (1 - discount) * (low + high) / 2 if discount < 1 else 0.0
        return Backup(new, policy, values, low, high, least, most, loss, error, residual, shift)

    def sweep(self, values: Floats, policy: Indices) -> tuple[Floats, float]:
        """V(s) ← E[r + discount V(s')] under `policy`; and half the span of the changes."""
        system, new, blocks = self.system, self._other(values), self._policy_blocks
        ranges = spread(lambda run: kernels.sweep(system, policy, values, new, *run), blocks)
        self.record(new, policy)
        low, high = self._range(*zip(*ranges, strict=True))
        return new, (high - low) / 2

    def gauss_seidel(
        self, values: Floats, policy: Indices, *, backward: bool = False, guess: bool = False
    ) -> None:
        """A backup in place. With `guess` it finds first values, and a policy that ends."""
        kernels.gauss_seidel(self.system, values, policy, backward, guess)

    def advantages(self, values: Floats) -> tuple[Floats, Floats]:
        """Q - V for each pair, and a bound on its rounding error. `values` leaves out the end."""
        out, error = np.empty(len(self.reward)), np.empty(len(self.reward))
        kernels.advantages(self.system, np.append(values, 0.0), out, error)
        return out, error

    def argmax(self, score: Floats) -> Indices:
        """The policy that takes each state's first pair of highest score."""
        policy = np.empty(self.n_states, np.uint32)
        kernels.argmax(self.first_pair, frozen(score), policy)
        return policy

    def tie_breaker(self) -> Callable[[Floats, Indices], None] | None:
        """For backward induction, a step that gives ties to the pair that ends soonest, if any."""
        if (playing := still_playing(self.system)) is None:
            return None
        steps = list(np.zeros((2, self.n_states + 1)))  # to the end, after this step and before it

        def step(later: Floats, policy: Indices) -> None:
            steps.reverse()
            kernels.prefer_sooner(self.system, playing, self.rounding, later, policy, *steps)

        return step

    def equations(self, persist: bool) -> Equations:
        """The linear equations of any one policy's values."""
        return Equations(self.system, persist)

    def chain(self, policy: Indices) -> System:
        """A policy's rows: the Markov chain that it induces, with its rewards."""
        return self.system.follow(policy)

    def with_reward(self, reward: Floats) -> "Bellman":
        return Bellman(self.system.with_reward(reward), self.monitor)

    def with_discount(self, discount: float) -> "Bellman":
        return Bellman(self.system._replace(discount=discount), self.monitor)

    def aperiodic(self) -> "Bellman":
        return Bellman(self.system.aperiodic(), self.monitor)

    def copy(self, monitor: Monitor, base: Floats | None = None) -> "Bellman":
        """The same operator, for a solve of its own."""
        return Bellman(self.system, monitor, base)

    def reorder(self, values: Floats, policy: Indices) -> None:
        """Renumber the states, in place and at most once, so that most lead to earlier ones."""
        self._renumbering = new = Renumbering(self.system, Graph(self.system).order(values))
        self.system = system = new.system
        self.first_pair, self.reward = system.first_pair, system.reward
        values[:-1], policy[:] = values[new.order], new.policy(policy)
        self._other(values)[:] = 0.0
        self.elimination = self.elimination and kernels.ActionElimination(system)

    def restored(self, values: Floats, policy: Indices) -> Snapshot:
        """Copies in the first numbering of the states, without the end."""
        if self._renumbering is None:
            return values[: self.n_states].copy(), policy.copy()
        return self._renumbering.restored(values[:-1]), self._renumbering.policy(policy, back=True)

    def record(self, values: Floats, policy: Indices, passes: int = 1) -> None:
        """Tell the monitor of passes over the states, and of their result."""
        self.monitor.sweeps += passes
        if (history := self.monitor.history) is not None:
            values, policy = self.restored(values, policy)
            history.append((values if self.base is None else values + self.base, policy))
            remedy = "Ask for it on a smaller model, or with a larger tol."
            check_size("The history", 24 * len(history) * len(history[0][0]), remedy)

    def _other(self, values: Floats) -> Floats:
        return self._vectors[values is self._vectors[0]]

    def _range(self, lows: tuple[float, ...], highs: tuple[float, ...]) -> tuple[float, float]:
        """The end's value never changes, and that zero belongs in the range."""
        return (min(*lows, 0.0), max(*highs, 0.0)) if self.can_end else (min(lows), max(highs))
