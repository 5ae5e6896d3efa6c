"""What the trainers of both families share: driving a learner, and making a run of it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from qladder.learning.stage import Stage
from qladder.results.budget import EPISODE, Budget, Goal, Learner
from qladder.results.run import Evaluations, Run, Scores
from qladder.runtime.errors import Error, check_count

if TYPE_CHECKING:
    from qladder.learning.scoring import Scorer

# Greedy evaluation plays this many episodes.
TEST_EPISODES = 10

# Called often while learning. A true result stops the run.
Report = Callable[[Any], object]


@dataclass
class Course:
    """A run in progress: its learner, where it is going, and its scores and tests so far."""

    learner: Any
    seed: int
    goal: Goal
    scored: list[Any] = field(default_factory=list)
    tested: list[Any] = field(default_factory=list)


class Trainer:
    """What is worked out once for all the seeds of an algorithm."""

    def __init__(self, stage: Stage, algorithm: Any, budget: Budget, discount: float) -> None:
        self.stage, self.algorithm, self.budget, self.discount = stage, algorithm, budget, discount
        self._score_marks: list[int] = []
        self._test_marks: list[int] = []

    def judge(self, scores: int, evaluations: int) -> None:
        """Have each run scored exactly, and tested on fresh episodes, so many times."""
        self._score_marks = self.budget.marks(check_count("scores", scores, 0))
        self._test_marks = self.budget.marks(check_count("evaluations", evaluations, 0))
        # What cannot be judged is refused before it is trained on.
        if self._score_marks:
            self.scorer  # noqa: B018
        if self._test_marks:
            self._test_stage  # noqa: B018

    @cached_property
    def scorer(self) -> Scorer:
        from qladder.learning.scoring import Scorer
        from qladder.problems.resolve import as_model

        stage = self.stage
        limit = stage.time_limit if stage.own_limit else None
        return Scorer(stage.mdp or as_model(stage.env), self.discount, limit)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """Those that do not depend on the seed."""
        return self.stage.notes

    def learner(self, seed: int) -> Learner:
        raise NotImplementedError

    def learned(self, learner: Any) -> dict[str, Any]:
        """The fields of the run that hold what was learned, and any notes on it."""
        raise NotImplementedError

    def score(self, run: Run, learner: Any) -> tuple[float, float]:
        value = self.scorer.greedy(np.asarray(run.policy))[0]
        return value, abs(self.scorer.optimum - value)

    def run(self, seed: int, report: Report) -> Run:
        course = self.begin(seed)
        with closing(course.learner):
            self.drive(course, report)
            return self.result(course, resumable=False)

    def begin(self, seed: int) -> Course:
        return Course(self.learner(seed), seed, self.budget.goal(self.budget.amount))

    def take_up(self, run: Run) -> Course:
        assert run.state is not None
        course = Course(self.learner(run.seed), run.seed, Goal(*run.state["goal"]))
        finished = np.rec.fromarrays([run.returns, run.lengths, run.truncated], EPISODE)
        finished["total"] = self.stage.signed(run.returns)
        course.learner.restore(run.state["learner"], finished.view(EPISODE, np.ndarray))
        if run.scores is not None:
            course.scored += zip(run.scores.value, run.scores.gap, strict=True)
        if run.evaluations is not None:
            course.tested += list(run.evaluations.returns)
        return course

    def drive(self, course: Course, report: Report, pause: Goal | None = None) -> bool:
        """Learn up to the course's goal, or `pause` if that is sooner. False if told to stop."""
        learner = course.learner
        end = course.goal if pause is None else Goal(*map(min, course.goal, pause))
        judged = (
            (self._score_marks, course.scored, self.score),
            (self._test_marks, course.tested, self._test),
        )
        while not end.reached(learner):
            due = [marks[len(done)] for marks, done, _ in judged if len(done) < len(marks)]
            goal = Goal(*map(min, end, self.budget.goal(min(due)))) if due else end
            learner.advance(goal, course.goal)
            for marks, done, judge in judged:
                if len(done) < len(marks) and self.budget.spent(learner) >= marks[len(done)]:
                    done.append(judge(self.result(course, resumable=False, judged=False), learner))
            if report(learner):
                return False
        return True

    def result(self, course: Course, resumable: bool, judged: bool = True) -> Run:
        stage, learner = self.stage, course.learner
        finished = np.concatenate([np.zeros(0, EPISODE), *learner.finished])
        stopped = (
            not course.goal.reached(learner) or self.budget.spent(learner) < self.budget.amount
        )
        # A study's runs cannot be resumed, and it lists each of their distinct notes.
        notes = stage.endings(finished["length"], finished["truncated"] > 0, counted=resumable)
        if stopped:
            notes += (f"This run was stopped at step {learner.steps:,}. resume finishes it.",)
        fields: dict[str, Any] = {
            "returns": stage.signed(finished["total"]),
            "lengths": finished["length"].copy(),
            "truncated": finished["truncated"] > 0,
            "seed": course.seed,
            "algorithm": self.algorithm,
            "problem": stage.title,
            "budget": self.budget,
            "time_limit": stage.time_limit,
            "discount": self.discount,
            "minimize": stage.minimize,
            "steps": learner.steps,
            "stopped": stopped,
        } | self.learned(learner)
        fields["notes"] = notes + fields.get("notes", ()) + self.notes
        if judged and course.scored:
            at = np.array(self._score_marks[: len(course.scored)])
            fields["scores"] = Scores(at, *np.array(course.scored).T)
        if judged and course.tested:
            at = np.array(self._test_marks[: len(course.tested)])
            fields["evaluations"] = Evaluations(at, np.array(course.tested))
        if resumable:
            fields["state"] = {
                "goal": list(course.goal),
                "judged": [len(self._score_marks), len(self._test_marks)],
                "max_episode_steps": stage.asked_limit,
                "identity": stage.identity,
                "learner": learner.snapshot(),
            }
        return Run(**fields)

    @cached_property
    def _test_stage(self) -> Stage:
        stage = self.stage.twin()
        if stage is None or hasattr(self.algorithm, "policy"):
            raise Error(
                "evaluations plays the greedy policy on an environment of its own. It needs an "
                "algorithm that learns a policy, and a model, an id or a function that makes one."
            )
        return stage

    def _test(self, run: Run, _: Any) -> Any:
        from qladder.learning.rollout import play

        # The same episodes each time, from a seed that is neither training's nor a later rollout's.
        seed = int(np.random.SeedSequence([run.seed, *b"test"]).generate_state(1, np.uint64)[0])
        return play(self._test_stage, run.policy, TEST_EPISODES, seed).returns
