"""Driving any algorithm's learner to its budget, and making a `Run` of it."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from qladder.environments.base import Environment
from qladder.environments.episodes import EPISODE, Records
from qladder.environments.model import ONLY_STEPS
from qladder.learning.algorithm import Algorithm, Learner, Score, Task
from qladder.learning.rollout import play
from qladder.model.arrays import Floats
from qladder.results.budget import Counts
from qladder.results.run import Evaluations, Run, Scores
from qladder.runtime.errors import Error, check_count

# Greedy evaluation plays this many episodes.
TEST_EPISODES = 10


@dataclass
class RunState:
    """A run in progress: its learner, where it is going, and its scores and evaluations so far."""

    learner: Learner
    seed: int
    goal: Counts
    scores: list[tuple[float, float]] = field(default_factory=list)
    evaluations: list[Floats] = field(default_factory=list)


class Trainer:
    """An algorithm on a task, for any number of seeds. Bad settings are refused on making it.

    Args:
        scores, evaluations: How many times to score each run exactly, and to test it by playing.
    """

    def __init__(
        self, task: Task, algorithm: Algorithm, scores: int = 0, evaluations: int = 0
    ) -> None:
        if not isinstance(algorithm, Algorithm):
            raise Error(f"The algorithm is {algorithm!r}. Pass one such as QLearning() or DQN().")
        if task.env.offline and (scores or evaluations):
            raise Error(ONLY_STEPS)
        if task.env.offline and not algorithm.learns_offline():
            raise Error(
                f"{algorithm.title} cannot learn from another's actions. Use QLearning(), or "
                "solve(from_log(log)); to value a policy, estimate."
            )
        self.task, self.algorithm, self.learner = task, algorithm, algorithm.learners(task)
        self._score_at = task.budget.marks(check_count("scores", scores, 0))
        self._evaluate_at = task.budget.marks(check_count("evaluations", evaluations, 0))
        # Making these now refuses a problem that cannot have them, before any training.
        if self._score_at:
            self.score  # noqa: B018
        if self._evaluate_at:
            self._test_env  # noqa: B018

    def run(self, seed: int, report: Callable[[], object]) -> Run:
        """A whole run, which cannot be resumed."""
        state = self.begin(seed)
        with closing(state.learner):
            self.drive(state, report, state.goal)
            return self.result(state, resumable=False)

    def begin(self, seed: int) -> RunState:
        return RunState(self.learner(seed), seed, self.task.budget.end)

    def restore(self, run: Run) -> RunState:
        assert run.state is not None
        state = RunState(self.learner(run.seed), run.seed, Counts(*run.state["goal"]))
        columns = [self.task.env.signed(run.returns), run.lengths, run.truncated]
        finished = np.rec.fromarrays(columns, EPISODE).view(EPISODE, np.ndarray)
        state.learner.restore(run.state["learner"], finished)
        if run.scores is not None:
            state.scores += zip(run.scores.value, run.scores.gap, strict=True)
        if run.evaluations is not None:
            state.evaluations += list(run.evaluations.returns)
        return state

    def drive(self, state: RunState, report: Callable[[], object], pause: Counts) -> bool:
        """Learn up to the run's goal, or `pause` if that is sooner.

        `report` is called often. If it returns a true value, this stops and returns False.
        """
        learner, budget, end = state.learner, self.task.budget, state.goal.sooner(pause)
        while not learner.counts.reached(end):
            scored, evaluated = len(state.scores), len(state.evaluations)
            score_at = self._score_at[scored : scored + 1]
            evaluate_at = self._evaluate_at[evaluated : evaluated + 1]
            due = score_at + evaluate_at
            learner.advance(end.sooner(budget.goal(min(due))) if due else end, state.goal)
            if score_at and budget.spent(learner.counts) >= score_at[0]:
                state.scores.append(self.score(self._learned_so_far(state, False)))
            if evaluate_at and budget.spent(learner.counts) >= evaluate_at[0]:
                state.evaluations.append(self._evaluate(self._learned_so_far(state, False)))
            if report():
                return False
        return True

    def result(self, state: RunState, resumable: bool) -> Run:
        run, env = self._learned_so_far(state, resumable), self.task.env
        if state.scores:
            at = np.array(self._score_at[: len(state.scores)])
            run = replace(run, scores=Scores(at, *np.array(state.scores).T))
        if state.evaluations:
            at = np.array(self._evaluate_at[: len(state.evaluations)])
            run = replace(run, evaluations=Evaluations(at, np.array(state.evaluations)))
        if not resumable:
            return run
        # These keys are part of the file format.
        saved = {
            "goal": list(state.goal),
            "judged": [len(self._score_at), len(self._evaluate_at)],
            "max_episode_steps": env.asked_limit,
            "identity": env.identity,
            "learner": state.learner.snapshot(),
        }
        return replace(run, state=saved)

    def _learned_so_far(self, state: RunState, counted: bool) -> Run:
        """`counted` is as for `endings`. A study lists each distinct note, so it goes without."""
        (env, budget, discount), learner = self.task, state.learner
        finished = _joined(learner.finished())
        counts = learner.counts
        stopped = not counts.reached(state.goal) or not counts.reached(budget.end)
        notes = env.endings(finished["length"], finished["truncated"] > 0, counted)
        if stopped:
            notes += (f"This run was stopped at step {counts.steps:,}. resume finishes it.",)
        return Run(
            returns=env.signed(finished["total"]),
            lengths=finished["length"].copy(),
            truncated=finished["truncated"] > 0,
            seed=state.seed,
            algorithm=self.algorithm,
            problem=env.title,
            budget=budget,
            time_limit=env.time_limit,
            discount=discount,
            minimize=env.minimize,
            steps=counts.steps,
            stopped=stopped,
            learned=learner.learned(),
            notes=notes + learner.notes() + env.notes,
        )

    @cached_property
    def score(self) -> Score:
        from qladder.learning.scoring import Scorer  # The planner loads only for scores.

        env = self.task.env
        scorer = Scorer(env.as_model(), self.task.discount, env.stated_limit)
        return self.algorithm.scoring(self.task, scorer)

    @cached_property
    def _test_env(self) -> Environment:
        env = self.task.env.twin()
        if env is None or not self.algorithm.learns_policy:
            raise Error(
                "evaluations plays the greedy policy on an environment of its own. It needs an "
                "algorithm that learns a policy, and a model, an id or a function that makes one."
            )
        return env

    def _evaluate(self, run: Run) -> Floats:
        # The same episodes each time, from a seed that is neither training's nor a later rollout's.
        seed = int(np.random.SeedSequence([run.seed, *b"test"]).generate_state(1, np.uint64)[0])
        return play(self._test_env, run.policy, TEST_EPISODES, seed).returns


def _joined(parts: list[Records]) -> Records:
    """As bytes, since NumPy would compare the fields of every part's type with the others'."""
    return np.frombuffer(b"".join([part.tobytes() for part in parts]), EPISODE)
