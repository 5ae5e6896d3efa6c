"""One run's tables and clock. Its subclasses feed it from a model or from an environment."""

from __future__ import annotations

from collections.abc import Callable
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from qladder.learning.schedules import Decay, Visits, as_decay
from qladder.learning.tabular import exploration
from qladder.learning.tabular.agent import MEMORY_WIDTH, Agent
from qladder.learning.tabular.algorithms import Control, Tabular
from qladder.learning.tabular.loop import CLOCK, Chooser, Line, Plan, compiled
from qladder.learning.tabular.moves import Moves
from qladder.learning.tabular.random import streams
from qladder.learning.tabular.simulator import Records, Simulator
from qladder.model.arrays import Bools, Floats, Ints, as_floats
from qladder.model.mdp import Spaces
from qladder.model.policy import NO_ACTION, best_of
from qladder.results.budget import EPISODE, UNLIMITED, Budget, Goal, restored
from qladder.runtime.errors import Error
from qladder.runtime.memory import check_size

TRAINING = 0
# Python sees Ctrl-C only between chunks, which grow until one takes this long.
CHUNK_SECONDS, LARGEST_CHUNK = 0.05, 2**20
# Free loops are reviewed after this share of the steps so far, or of the table's size, and never
# sooner than after this many steps.
REVIEW_SHARE, REVIEW_STEPS = 1 / 16, 256


class Review(NamedTuple):
    """What the moves seen say of a table at discount 1.

    Attributes:
        places: Those in the flattened table of the free pairs of states on free loops.
        worth: Their values. A loop is worth its best way out, or 0 if staying is better.
        actions: For each row, the greedy action that ends soonest, or -1 if that is not known.
    """

    places: Ints
    worth: Floats
    actions: Ints

    def apply(self, q: Floats) -> Ints:
        """Write the values into the table, and give each row's greedy action."""
        q.flat[self.places] = self.worth
        return np.where(self.actions == NO_ACTION, best_of(q), self.actions)


class Task(NamedTuple):
    """What the runs of one algorithm on one problem share.

    Attributes:
        available: States by actions, if that is known before they are visited.
        policies: For prediction, the behaviour's and the target's probabilities.
        review: For control at discount 1, where some steps may be free.
        may_loop: Whether those may form a loop, so that reviews are needed while learning too.
    """

    algorithm: Tabular
    spaces: Spaces
    available: Bools | None
    policies: Floats | None
    minimize: bool
    discount: float
    budget: Budget
    time_limit: int
    review: Callable[[Floats, Moves, bool], Review] | None = None
    may_loop: bool = False


class TableLearner:
    first_chunk = 2**14

    def __init__(self, task: Task, seed: int) -> None:
        algorithm, recipe = task.algorithm, task.algorithm.recipe()
        rng, self.world_rng = streams(seed, TRAINING, 2)
        q = _initial(task, seed)
        check_size(
            f"The tables of {algorithm.title}", q.nbytes * (2 + recipe.tables), "Observe less."
        )
        tables = np.zeros((recipe.tables, *q.shape))
        if recipe.copies:
            tables[:] = q
        self.available = task.available if task.policies is None else None
        if self.available is not None:
            q[~self.available] = np.nan
        self.task = task
        self.agent = Agent(
            q,
            np.zeros_like(q),
            tables,
            np.zeros((0, MEMORY_WIDTH)),
            np.zeros(8, np.int64),
            np.array(recipe.params, float),
            np.zeros((0, 0, 0)) if task.policies is None else task.policies,
            rng,
            np.zeros(len(q), np.uint32),
            task.discount,
            np.zeros(1, np.int64),
            np.zeros(q.shape, bool),
        )
        choose: Chooser = exploration.behaviour
        explore = Decay(0, 0)
        if isinstance(algorithm, Control):
            greedy = algorithm.temperature is None
            choose = exploration.epsilon_greedy if greedy else exploration.softmax
            explore = algorithm.exploration()
        self.plan = _plan(algorithm.step_size, explore, task.budget)
        self.loop = compiled(
            recipe.rule,
            choose,
            recipe.trusted,
            q.shape[1],
            ON_POLICY=recipe.on_policy,
            PREDICTS=task.policies is not None,
            RECORDS=task.review is not None,
            CAPS=task.may_loop,
            COPIES=task.may_loop and recipe.copies,
        )
        self._moves, self._next_review = Moves(), REVIEW_STEPS if task.may_loop else UNLIMITED
        self.clock = np.zeros(1, CLOCK)
        self.finished: list[Records] = []
        self.recipe, self._explore, self._chunk = recipe, explore, self.first_chunk

    @property
    def steps(self) -> int:
        return int(self.clock["steps"][0])

    @property
    def episodes(self) -> int:
        return int(self.clock["episodes"][0])

    def advance(self, goal: Goal, end: Goal) -> None:
        if self.steps >= self._next_review:
            self._review()
        began = monotonic()
        steps = min(self._chunk, min(goal.steps, self._next_review) - self.steps)
        if self.task.review is not None:
            self.agent = self.agent._replace(trail=np.zeros(1 + steps, np.int64))
        memory = self.agent.memory
        rows = int(self.agent.counters[0]) + steps + 1
        if (self.recipe.params or not self.recipe.trusted) and len(memory) < rows:
            check_size("The rule's memory", 2 * rows * 8 * MEMORY_WIDTH, "Set max_episode_steps.")
            grown = np.zeros((2 * rows, MEMORY_WIDTH))
            grown[: len(memory)] = memory
            self.agent = self.agent._replace(memory=grown)
        room = min(goal.episodes - self.episodes, steps, 2**16)
        finished = np.empty(room, EPISODE)
        before = self.episodes
        try:
            self._play(finished, self.steps + steps)
        except Exception as error:
            fault = None if self.recipe.trusted else _rule_fault(error)
            if fault is None:
                raise
            raise fault from error
        finally:
            if self.episodes > before:
                self.finished.append(finished[: self.episodes - before].copy())
            if self.task.review is not None:
                self._moves = self._moves.plus(self.agent.trail[1 : 1 + self.agent.trail[0]])
        fitting = 1 + int(self._chunk * CHUNK_SECONDS / max(monotonic() - began, 1e-9))
        self._chunk = min(LARGEST_CHUNK, 4 * self._chunk, fitting)

    def _review(self) -> None:
        """Bring the values on free loops within their worth, and mark the pairs that idle."""
        assert self.task.review is not None
        agent = self.agent
        wait = max(REVIEW_STEPS, int(REVIEW_SHARE * max(self.steps, agent.q.size)))
        self._next_review = self.steps + wait
        if np.isinf(agent.q).any() or np.isnan(agent.q.flat[self._moves.pair]).any():
            return  # it has diverged, which its trainer will say
        places, worth, actions = self.task.review(agent.q, self._moves, False)
        for table in agent.tables if self.recipe.copies else [agent.q]:
            table.flat[places] = np.clip(table.flat[places], 0, worth)
        if self.recipe.copies:
            agent.q.flat[places] = agent.tables.reshape(-1, agent.q.size)[:, places].mean(axis=0)
        rows, columns = np.divmod(places, agent.q.shape[1])
        agent.idle[:] = False
        agent.idle[rows, columns] = (columns != actions[rows]) | (worth == 0)

    def gauges(self) -> dict[str, float]:
        algorithm, budget = self.task.algorithm, self.task.budget
        if not isinstance(algorithm, Control):
            return {}
        name = "epsilon" if algorithm.temperature is None else "temperature"
        return {name: self._explore.at(budget.spent(self) / budget.amount)}

    def snapshot(self) -> dict[str, Any]:
        arrays = self.agent._asdict() | {"world_rng": self.world_rng}
        del arrays["params"], arrays["discount"], arrays["trail"], arrays["idle"]
        if self.task.review is not None:
            arrays["free_steps"] = [*self._moves, self.agent.idle, self._next_review]
        if self.recipe.trusted:  # an n-step ring may have wrapped round
            arrays["memory"] = self.agent.memory[: self.agent.counters[:2].sum() + 1]
        return arrays | {"clock": list(self.clock[0].tolist())}

    def restore(self, state: Any, finished: Any) -> None:
        grown = {"q": 0, "visits": 0, "favourite": 0, "tables": 1, "policies": 1}
        grows = {"memory": 0} | (grown if len(state.get("owners", ())) else {})
        arrays = {
            name: restored(name, state[name], fresh, grows.get(name)).copy()
            for name, fresh in self.snapshot().items()
            if name in Agent._fields or name == "world_rng"
        }
        self.world_rng = arrays.pop("world_rng")
        self.agent = self.agent._replace(**arrays)
        self.clock[0], self.finished = tuple(state["clock"]), [finished]
        self._restore_moves(state.get("free_steps"))
        if not self._sound():
            raise Error("The run's saved state does not hold together. Use another copy of it.")

    def _restore_moves(self, saved: Any) -> None:
        """A run that kept no moves starts to count them now."""
        idle = np.zeros(self.agent.q.shape, bool)
        if saved is not None:
            self._moves = Moves(*(restored("moves", part, Moves().codes, 0) for part in saved[:2]))
            idle, self._next_review = restored("moves", saved[2], idle).copy(), int(saved[3])
        self.agent = self.agent._replace(idle=idle)

    def _sound(self) -> bool:
        """Kernels check no bounds."""
        agent, clock = self.agent, self.clock[0]
        rows, actions = len(agent.q), len(self.task.spaces.actions)
        lengths = {len(agent.visits), len(agent.favourite), agent.tables.shape[1], rows}
        lengths.add(agent.policies.shape[1] if len(agent.policies) else rows)
        return bool(
            len(lengths) == 1
            and rows >= len(self.task.spaces.states)
            and agent.favourite.max() < actions
            and (
                not clock["length"]
                or (0 <= clock["state"] < rows and 0 <= clock["action"] < actions)
            )
            and (not self.recipe.trusted or agent.counters.min() >= 0)
            and self.recipe.sound(agent)
            and self._moves.fit(*agent.q.shape)
        )

    def close(self) -> None:
        pass

    def reviewed(self) -> tuple[Floats, Ints]:
        """As `values`, with free loops set right; and the greedy actions that end soonest."""
        assert self.task.review is not None
        q = self.agent.q.copy()
        actions = self.task.review(q, self._moves, True).apply(q)
        return self.values(q), self._by_state(actions)

    def _by_state(self, actions: Ints) -> Ints:
        """An action for each state, from one for each row."""
        return actions

    def values(self, q: Floats) -> Floats:
        """A copy of its table `q`, by state, with NaN for the actions never available."""
        return q.copy()

    def visits(self) -> Floats:
        return self.agent.visits

    @property
    def masked(self) -> bool:
        """Whether an environment has given action masks."""
        return False

    def _play(self, finished: Records, last_step: int) -> None:
        """Take steps until `last_step`, or until `finished` is full."""
        raise NotImplementedError


class ModelLearner(TableLearner):
    def __init__(self, task: Task, seed: int, world: Simulator) -> None:
        super().__init__(task, seed)
        self._world = world

    def _play(self, finished: Records, last_step: int) -> None:
        state = self.agent, self.plan, self._world, self.world_rng, self.clock
        self.loop.simulate(*state, finished, last_step, self.task.time_limit)


def _initial(task: Task, seed: int) -> Floats:
    initial, predicts = task.algorithm.initial, task.policies is not None
    q = np.zeros((len(task.spaces.states), 1)) if predicts else task.spaces.table(0.0)
    given = as_floats("initial", initial)
    # A table may hold NaN for the unavailable actions, as `run.q` does.
    sound = np.isfinite(given).all() or (given.ndim == 2 and not np.isinf(given).any())
    if sound and isinstance(initial, tuple) and given.shape == (2,) and given[0] <= given[1]:
        given = np.random.default_rng(seed).uniform(given[0], given[1], q.shape)
    elif not sound or given.shape not in ((), q.shape[:1] if predicts else q.shape):
        raise Error(
            "initial must be a finite number, a tuple (low, high), or an array of shape "
            f"{q.shape[:1] if predicts else q.shape}."
        )
    if given.any():
        q += np.nan_to_num(given).reshape(q.shape if given.ndim else ()) * (
            -1 if task.minimize else 1
        )
    return q


def _plan(step_size: Any, explore: Decay, budget: Budget) -> Plan:
    def line(decay: Decay) -> Line:
        until = max(1.0, decay.over * budget.amount)
        return Line(decay.start, (decay.end - decay.start) / until, until)

    if isinstance(step_size, Visits):
        scale, power = float(step_size.scale), float(step_size.power)
        return Plan(Line(0.0, 0.0, 0.0), line(explore), scale, power, budget.by_episodes)
    return Plan(line(as_decay("step_size", step_size)), line(explore), 0.0, 1.0, budget.by_episodes)


def _rule_fault(error: Exception) -> Error | None:
    from numba.core.errors import NumbaError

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
