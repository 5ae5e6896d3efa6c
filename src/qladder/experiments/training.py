"""`train`: one algorithm, one problem, one seed."""

from __future__ import annotations

from typing import Any

from qladder.core.errors import Error, check_count
from qladder.core.progress import Progress
from qladder.core.runs import Run
from qladder.experiments.stage import Stage, as_seed, staged
from qladder.experiments.trainer import Trainer
from qladder.tabular.algorithms import Tabular
from qladder.tabular.learner import Budget, Learner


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
    with staged(problem, max_episode_steps) as stage, Progress("Training", progress) as bar:
        trainer = trainer_for(stage, algorithm, steps, episodes, stage.discount(discount), scores)

        def report(learner: Learner) -> None:
            bar.update(
                learner.time / trainer.task.budget.amount, lambda: f"{learner.steps:,} steps"
            )

        return trainer.run(as_seed(seed), report)


def trainer_for(
    stage: Stage,
    algorithm: Tabular,
    steps: int | None,
    episodes: int | None,
    discount: float,
    scores: int,
) -> Trainer:
    if stage.mdp is not None and stage.mdp.evidence is not None:
        from qladder.experiments.replay import Replayer

        if episodes is not None or stage.own_limit or scores:
            raise Error("A log takes only a budget of steps, and no time limit or scores.")
        return Replayer(stage.mdp, algorithm, steps, discount)
    if (steps is None) == (episodes is None):
        raise Error("Give one budget: steps=1_000_000, say, or episodes=500.")
    amount = check_count("episodes", episodes) if steps is None else check_count("steps", steps)
    return Trainer(stage, algorithm, Budget(amount, by_episodes=steps is None), discount, scores)
