"""`train`: one algorithm, one problem, one seed."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from time import monotonic
from typing import TYPE_CHECKING, Any

import numpy as np

from qladder.core.arrays import Bools, Floats
from qladder.core.errors import Error, check_count
from qladder.core.log import Log
from qladder.core.policy import best_of
from qladder.core.progress import Progress
from qladder.core.runs import Run, Scores
from qladder.experiments.stage import Stage, as_seed, staged
from qladder.tabular.algorithms import MonteCarlo, MonteCarloPrediction, Prediction, Tabular
from qladder.tabular.learner import Budget, Learner, ModelLearner, Task
from qladder.tabular.simulator import simulator

if TYPE_CHECKING:
    from qladder.experiments.scoring import Scorer

# Python sees Ctrl-C only between chunks, which grow until one takes this long.
CHUNK_SECONDS = 0.05
FIRST_CHUNK, LARGEST_CHUNK = 2**14, 2**20


def train(
    problem: Any,
    algorithm: Tabular,
    *,
    steps: int | None = None,
    episodes: int | None = None,
    discount: float | None = None,
    seed: int | None = None,
    max_episode_steps: int | None = None,
    scores: int = 0,
    progress: bool | None = None,
) -> Run:
    """Learn from experience, for a budget of steps or of episodes.

    Args:
        problem: A model, a built-in problem's name, a Gymnasium id, environment or factory, or a
            log. A log needs no budget.
        discount: By default the problem's own, or else 0.99.
        seed: By default a fresh one, which the run records.
        max_episode_steps: A time limit. By default the problem's own, or else 10,000.
        scores: How many times, evenly spaced, to score the run exactly. That needs a model.
        progress: Whether to show progress on a long run. By default, only on a terminal.
    """
    if isinstance(problem, Log):
        from qladder.experiments.replay import replay

        if episodes is not None or max_episode_steps is not None or scores:
            raise Error("A log takes only a budget of steps, and no time limit or scores.")
        return replay(problem, algorithm, steps, discount, as_seed(seed), progress)
    budget = as_budget(steps, episodes)
    with staged(problem, max_episode_steps) as stage, Progress("Training", progress) as bar:
        trainer = Trainer(stage, algorithm, budget, stage.discount(discount), scores)
        return trainer.run(
            as_seed(seed),
            lambda learner: bar.update(
                learner.time / budget.amount,
                lambda: f"{learner.steps:,} steps, {learner.episodes:,} episodes",
            ),
        )


def as_budget(steps: int | None, episodes: int | None) -> Budget:
    if (steps is None) == (episodes is None):
        raise Error("Give one budget: steps=1_000_000, say, or episodes=500.")
    if steps is None:
        return Budget(check_count("episodes", episodes), by_episodes=True)
    return Budget(check_count("steps", steps), by_episodes=False)


class Trainer:
    """What is worked out once for all the seeds of an algorithm."""

    def __init__(
        self, stage: Stage, algorithm: Tabular, budget: Budget, discount: float, scores: int = 0
    ) -> None:
        if not isinstance(algorithm, Tabular):
            raise Error(f"The algorithm is {algorithm!r}. Pass one such as QLearning() or Sarsa().")
        self._stage = stage
        policies = _policies(stage, algorithm) if isinstance(algorithm, Prediction) else None
        given = algorithm, stage.spaces, stage.available(), policies, stage.minimize, discount
        self.task = Task(*given, budget, stage.time_limit)
        count = min(check_count("scores", scores, 0), budget.amount)
        self._checkpoints = [budget.amount * (i + 1) // count for i in range(count)]
        if count:
            self.scorer  # noqa: B018  (a problem with no model is refused before it is trained on)

    @cached_property
    def scorer(self) -> Scorer:
        from qladder.experiments.scoring import Scorer
        from qladder.problems.lookup import as_model

        return Scorer(self._stage.mdp or as_model(self._stage.env), self.task.discount)

    def run(self, seed: int, report: Callable[[Learner], None]) -> Run:
        stage, task = self._stage, self.task
        learner = self.learner(seed)
        scored = []
        for until in self._checkpoints or [task.budget.amount]:
            advance(learner, until, report)
            if self._checkpoints:
                scored.append(self._score(learner.values()))
        finished = np.concatenate(learner.finished)
        notes = stage.cut_off(int(finished["truncated"].sum()), len(finished))
        if notes and isinstance(task.algorithm, MonteCarlo | MonteCarloPrediction):
            notes += (
                "Monte Carlo completed their returns with its estimate for where they stopped.",
            )
        return Run(
            returns=stage.signed(finished["total"]),
            lengths=finished["length"].copy(),
            truncated=finished["truncated"].copy(),
            seed=seed,
            notes=notes,
            algorithm=task.algorithm,
            spaces=task.spaces,
            discount=task.discount,
            minimize=task.minimize,
            steps=learner.steps,
            q=stage.signed(self.checked(learner)),
            visits=learner.agent.visits.astype(np.int64),
            target=None if task.policies is None else task.policies[1].copy(),
            scores=Scores(np.array(self._checkpoints), *np.array(scored).T) if scored else None,
        )

    def learner(self, seed: int) -> Learner:
        if self._stage.mdp is not None:
            return ModelLearner(self.task, seed, simulator(self._stage.mdp))
        from qladder.tabular.env_learner import EnvLearner

        return EnvLearner(self.task, seed, self._stage.env)

    def checked(self, learner: Learner) -> Floats:
        q = learner.values()
        broken = ~np.isfinite(q) & (True if learner.available is None else learner.available)
        if broken.any():
            state = self.task.spaces.states[int(np.argmax(broken.any(axis=1)))]
            raise Error(
                f"Learning diverged: a value of state {state!r} is {q[broken][0]}. Lower the step "
                "size, and see that any rule of your own skips the NaN of unavailable actions."
            )
        if self.task.policies is not None and self._stage.mdp is not None:
            q[self._stage.mdp.terminal] = 0.0
        return q

    @cached_property
    def _truth(self) -> tuple[Floats, Bools]:
        """The target's exact values, and the states in which the behaviour can come to act."""
        assert self.task.policies is not None
        acting, target = self.task.policies * (self.scorer.mdp.by_state_and_action(1.0, 0.0) > 0)
        return self.scorer.truth(target), self.scorer.reachable(acting)

    def _score(self, q: Floats) -> tuple[float, float]:
        scorer = self.scorer
        if self.task.policies is None:
            value = scorer.greedy(best_of(q))[0]
            return value, abs(scorer.optimum - value)
        mdp = scorer.mdp
        values = np.where(mdp.terminal, 0.0, mdp.signed(q[:, 0]))
        truth, seen = self._truth
        errors = (values - truth)[seen]
        return float(mdp.start @ values), float(np.sqrt(np.mean(errors**2)))


def advance(learner: Learner, until: int, report: Callable[[Learner], None]) -> None:
    """Learn until the time is `until`, in chunks. Their size does not change the result."""
    chunk = FIRST_CHUNK if isinstance(learner, ModelLearner) else 256
    while learner.time < until:
        began = monotonic()
        learner.advance(until, chunk)
        took = monotonic() - began
        chunk = min(LARGEST_CHUNK, 4 * chunk, 1 + int(chunk * CHUNK_SECONDS / max(took, 1e-9)))
        report(learner)


def _policies(stage: Stage, algorithm: Prediction) -> Floats:
    target = stage.probabilities(algorithm.policy)
    acting = target if algorithm.behaviour is None else stage.probabilities(algorithm.behaviour)
    unseen = (target > 0) & (acting == 0)
    if unseen.any():
        state, action = np.argwhere(unseen)[0]
        raise Error(
            f"In state {stage.spaces.states[state]!r} the behaviour never takes action "
            f"{stage.spaces.actions[action]!r}, which the policy does. Give it some probability."
        )
    return np.stack([acting, target])
