"""One run's tables and clock. Its subclasses feed it from a model, a log or Gymnasium."""

from abc import abstractmethod
from collections.abc import Callable
from copy import copy
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
from numba import NumbaError

from qladder.environments.base import Environment
from qladder.environments.episodes import EPISODE, TRAINING, Records
from qladder.environments.tables.loop import CLOCK, tables_of
from qladder.learning.algorithm import Learner
from qladder.learning.schedules import Decay, Visits, as_decay
from qladder.learning.tabular import snapshots
from qladder.learning.tabular.agent import MEMORY_WIDTH, USED, Agent, RuleSpec
from qladder.learning.tabular.exploration import Exploration
from qladder.learning.tabular.moves import Moves, Review
from qladder.learning.tabular.step import Line, Schedules, compiled
from qladder.model.arrays import Bools, Floats, Ints, as_floats
from qladder.model.mdp import Spaces
from qladder.results.budget import UNLIMITED, Budget, Counts
from qladder.results.learned import ActionValues, Learned, StateValues
from qladder.runtime.errors import DivergenceError, Error
from qladder.runtime.memory import check_size
from qladder.runtime.random import streams
from qladder.storage.arrays import restored

# Python sees Ctrl-C only between chunks, which grow until one takes this long.
CHUNK_SECONDS, LARGEST_CHUNK = 0.05, 2**20
# Free loops are reviewed after this share of the steps so far, or of the table's size, and never
# sooner than after this many steps.
REVIEW_SHARE, REVIEW_STEPS = 1 / 16, 256


class TableTask(NamedTuple):
    """A `Task`, and all else that the runs of one tabular algorithm on it share.

    Attributes:
        available: States by actions, if that is known before they are visited.
        policies: For prediction, the behaviour's and the target's probabilities.
        follow_masks: For each of those, whether it is the default, which keeps to action masks.
        review: For control at discount 1, where some steps may be free.
        may_loop: Whether those may form a loop, so that reviews are needed while learning too.
    """

    env: Environment
    budget: Budget
    discount: float
    spaces: Spaces
    available: Bools | None
    title: str
    spec: RuleSpec
    exploration: Exploration
    step_size: float | Decay | Visits
    initial: object
    policies: Floats | None = None
    follow_masks: tuple[bool, bool] = (False, False)
    review: Callable[[Floats, Moves, bool], Review] | None = None
    may_loop: bool = False


class TableLearner(Learner):
    """All its state is in arrays, random numbers too, so chunks of any size give the same run."""

    first_chunk = 2**14

    def __init__(self, task: TableTask, seed: int) -> None:
        spec, q = task.spec, _initial(task, seed)
        rng, self.env_rng = streams(seed, TRAINING, 2)
        check_size(f"The tables of {task.title}", q.nbytes * (2 + spec.tables), "Observe less.")
        tables = np.zeros((spec.tables, *q.shape))
        if spec.copies:
            tables[:] = q
        self.available = task.available if task.policies is None else None
        if self.available is not None:
            q[~self.available] = np.nan
        self.agent = Agent(
            q=q,
            visits=np.zeros_like(q),
            tables=tables,
            memory=np.zeros((0, MEMORY_WIDTH)) if spec.row is None else np.zeros(0, spec.row),
            counters=np.zeros(8, np.int64),
            params=copy(spec.params),
            policies=np.zeros((0, 0, 0)) if task.policies is None else task.policies,
            rng=rng,
            last_greedy=np.zeros(len(q), np.uint32),
            discount=task.discount,
            moves=np.zeros(1, np.int64),
            idle=np.zeros(q.shape, bool),
        )
        self.schedules = _schedules(task.step_size, task.exploration.schedule, task.budget)
        self.kernels = compiled(
            spec.rule,
            task.exploration.choose,
            spec.built_in,
            q.shape[1],
            ON_POLICY=spec.on_policy,
            PREDICTS=task.policies is not None,
            RECORD_MOVES=task.review is not None,
            CAP_FREE_LOOPS=task.may_loop,
            CAP_COPIES=task.may_loop and spec.copies,
        )
        self._moves, self._next_review = Moves(), REVIEW_STEPS if task.may_loop else UNLIMITED
        self.task, self.clock, self._chunk = task, np.zeros(1, CLOCK), self.first_chunk
        self._finished: list[Records] = []

    @property
    def counts(self) -> Counts:
        return Counts(*self.clock.item(0)[:2])

    def finished(self) -> list[Records]:
        return self._finished

    @abstractmethod
    def _take_steps(self, finished: Records, last_step: int) -> None:
        """Learn until `last_step`, or until `finished` is full, and keep the clock."""

    def advance(self, goal: Counts, end: Counts) -> None:
        before = self.counts
        if before.steps >= self._next_review:
            self._review()
        began = monotonic()
        steps = min(self._chunk, min(goal.steps, self._next_review) - before.steps)
        self._make_room(steps)
        finished = np.empty(min(goal.episodes - before.episodes, steps, 2**16), EPISODE)
        try:
            self._take_steps(finished, before.steps + steps)
        except Exception as error:
            fault = None if self.task.spec.built_in else _rule_fault(error)
            if fault is None:
                raise
            raise fault from error
        finally:
            if count := self.counts.episodes - before.episodes:
                self._finished.append(finished[:count].copy())
            if self.task.review is not None:
                self._moves = self._moves.plus(self.agent.moves[1 : 1 + self.agent.moves[0]])
        fitting = 1 + int(self._chunk * CHUNK_SECONDS / max(monotonic() - began, 1e-9))
        self._chunk = min(LARGEST_CHUNK, 4 * self._chunk, fitting)

    def _make_room(self, steps: int) -> None:
        """Grow the agent's arrays for so many steps, since kernels cannot allocate."""
        if self.task.review is not None:
            self.agent = self.agent._replace(moves=np.zeros(1 + steps, np.int64))
        rows = int(self.agent.counters[USED]) + steps + 1
        if self.task.spec.row is not None and len(self.agent.memory) < rows:
            check_size("The rule's memory", 2 * rows * 8 * MEMORY_WIDTH, "Set max_episode_steps.")
            grown, used = np.zeros(2 * rows, self.task.spec.row), self.task.spec.in_use(self.agent)
            grown[: len(used)] = used
            self.agent = self.agent._replace(memory=grown)

    def _review(self) -> None:
        """Bring the values on free loops within their worth, and mark the pairs that idle."""
        assert self.task.review is not None
        agent, steps, copies = self.agent, self.counts.steps, self.task.spec.copies
        self._next_review = steps + max(REVIEW_STEPS, int(REVIEW_SHARE * max(steps, agent.q.size)))
        if np.isinf(agent.q).any() or np.isnan(agent.q.flat[self._moves.pair]).any():
            return  # It has diverged, which `learned` will say.
        places, worth, actions = self.task.review(agent.q, self._moves, False)
        for table in agent.tables if copies else [agent.q]:
            table.flat[places] = np.clip(table.flat[places], 0, worth)
        if copies:
            agent.q.flat[places] = agent.tables.reshape(-1, agent.q.size)[:, places].mean(axis=0)
        rows, columns = np.divmod(places, agent.q.shape[1])
        agent.idle[:] = False
        agent.idle[rows, columns] = (columns != actions[rows]) | (worth == 0)

    def metrics(self) -> dict[str, float]:
        (_, setting, schedule), budget = self.task.exploration, self.task.budget
        return {setting: schedule.at(budget.spent(self.counts) / budget.amount)} if setting else {}

    def notes(self) -> tuple[str, ...]:
        note = self.task.spec.cut_off_note
        return (note,) if note and any(part["truncated"].any() for part in self._finished) else ()

    def learned(self) -> Learned:
        task, q, choices = self.task, self.finite_values(), None
        spaces, signed, visits = task.spaces, task.env.signed, self._visits().astype(np.int64)
        if task.policies is not None:
            target = self.agent.policies[1, : len(q)].copy()
            return StateValues(spaces=spaces, q=signed(q), visits=visits, target=target)
        if task.review is not None:
            from qladder.learning.tabular.free_loops import has_ties

            if task.may_loop or has_ties(q):
                rows = self.agent.q.copy()
                choices = self._actions(task.review(rows, self._moves, True).apply(rows))
                q = self._values(rows)
        return ActionValues(spaces=spaces, q=signed(q), visits=visits, choices=choices)

    def finite_values(self) -> Floats:
        q = self._values(self.agent.q)
        broken = np.isinf(q) | (np.isnan(q) == (self.available is None or self.available))
        if broken.any():
            state = self.task.spaces.states[int(np.argmax(broken.any(axis=1)))]
            raise DivergenceError(
                f"Learning diverged: a value of state {state!r} became {q[broken][0]}. Lower the "
                "step size. Your own rule must skip, and keep, the NaN of unavailable actions."
            )
        return q

    # A subclass may keep several rows for a state. These three give one entry for each state.

    def _values(self, q: Floats) -> Floats:
        return q.copy()

    def _actions(self, actions: Ints) -> Ints:
        return actions

    def _visits(self) -> Floats:
        return self.agent.visits

    def snapshot(self) -> dict[str, Any]:
        state = snapshots.of_agent(self.agent, self.task.spec) | {"world_rng": self.env_rng}
        if self.task.review is not None:
            state["free_steps"] = [*self._moves, self.agent.idle, self._next_review]
        return state | {"clock": list(self.clock.item(0))}

    def restore(self, state: dict[str, Any], finished: Records) -> None:
        agent = snapshots.restored_agent(self.agent, self.task.spec, state)
        self.env_rng = restored("world_rng", state["world_rng"], self.env_rng).copy()
        self.clock[0], self._finished = tuple(state["clock"]), [finished]
        if saved := state.get("free_steps"):  # A run that kept no moves starts to count them now.
            self._moves = Moves(*(restored("moves", part, Moves().codes, 0) for part in saved[:2]))
            agent.idle[:] = restored("moves", saved[2], agent.idle)
            self._next_review = int(saved[3])
        self.agent, fit = agent, self._moves.fit(*agent.q.shape)
        if not (fit and snapshots.in_bounds(agent, self.task.spec, self.clock, self.task.spaces)):
            raise Error("The run's saved state does not hold together. Use another copy of it.")


class ModelLearner(TableLearner):
    """Learns on a model, with the whole episode loop compiled."""

    def __init__(self, task: TableTask, seed: int) -> None:
        self._mdp = task.env.as_model()
        self._tables = tables_of(self._mdp)
        super().__init__(task, seed)

    def _take_steps(self, finished: Records, last_step: int) -> None:
        state = self.agent, self.schedules, self._tables, self.env_rng, self.clock
        self.kernels.on_tables(*state, finished, last_step, self.task.env.time_limit)

    def finite_values(self) -> Floats:
        q = super().finite_values()
        if self.task.policies is not None:
            q[self._mdp.terminal] = 0.0
        return q


def _initial(task: TableTask, seed: int) -> Floats:
    initial, predicts = task.initial, task.policies is not None
    q = np.zeros((len(task.spaces.states), 1)) if predicts else task.spaces.table(0.0)
    given = as_floats("initial", initial)
    # A table may hold NaN for the unavailable actions, as `run.q` does.
    finite = np.isfinite(given).all() or (given.ndim == 2 and not np.isinf(given).any())
    if finite and isinstance(initial, tuple) and given.shape == (2,) and given[0] <= given[1]:
        given = np.random.default_rng(seed).uniform(given[0], given[1], q.shape)
    elif not finite or given.shape not in ((), q.shape[:1] if predicts else q.shape):
        raise Error(
            "initial must be a finite number, a tuple (low, high), or an array of shape "
            f"{q.shape[:1] if predicts else q.shape}."
        )
    if given.any():
        q += task.env.signed(np.nan_to_num(given).reshape(q.shape if given.ndim else 1))
    return q


def _schedules(step_size: float | Decay | Visits, explore: Decay, budget: Budget) -> Schedules:
    def line(decay: Decay) -> Line:
        until = max(1.0, decay.over * budget.amount)
        return Line(decay.start, (decay.end - decay.start) / until, until)

    if isinstance(step_size, Visits):
        level, scale, power = Line(0.0, 0.0, 0.0), float(step_size.scale), float(step_size.power)
    else:
        level, scale, power = line(as_decay("step_size", step_size)), 0.0, 1.0
    return Schedules(level, line(explore), scale, power, budget.by_episodes)


def _rule_fault(error: Exception) -> Error | None:
    if isinstance(error, NumbaError):
        return Error(
            "The rule does not compile. Use numbers, loops, math and the arrays that it is given, "
            f"and make no new ones.\n{error}"
        )
    if isinstance(error, IndexError) and str(error) == "index is out of bounds":  # Numba's words
        return Error(
            "The rule read or wrote outside an array. Check its indices, and that the Rule has "
            "enough params and tables."
        )
    return None
