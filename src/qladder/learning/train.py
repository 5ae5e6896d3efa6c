"""`train` and `resume`: one algorithm, one problem, one seed."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from qladder.learning.deep.dqn import DQN
from qladder.learning.stage import Stage, as_seed, staged
from qladder.learning.trainer import Trainer
from qladder.learning.watching import Status, Watch
from qladder.model.identity import difference
from qladder.results.budget import Budget
from qladder.results.run import Run
from qladder.runtime.errors import Error
from qladder.runtime.files import PathLike, destination

if TYPE_CHECKING:
    from qladder.learning.tabular.algorithms import Tabular


def train(
    problem: Any,
    algorithm: Tabular | DQN,
    *,
    steps: int | None = None,
    episodes: int | None = None,
    discount: float | None = None,
    seed: int | None = None,
    max_episode_steps: int | None = None,
    scores: int = 0,
    evaluations: int = 0,
    callback: Callable[[Status], object] | None = None,
    callback_every: int | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: float = 60.0,
    overwrite: bool = False,
    progress: bool | None = None,
) -> Run:
    """Learn from experience, for a budget of steps or of episodes.

    Ctrl-C raises `KeyboardInterrupt`, whose attribute `run` is the run so far.

    Args:
        problem: A model, a built-in problem's name, a Gymnasium id, environment or factory, an
            environment written in JAX, or a log. A log needs no budget.
        algorithm: Such as `QLearning()` or `DQN()`.
        steps: The budget in steps, counted over all environments.
        episodes: The budget in episodes.
        discount: By default that of the problem or of a policy to predict, or else 0.99.
        seed: By default a fresh one, which the run records.
        max_episode_steps: A time limit. By default the problem's own, or else 10,000.
        scores: How many times, evenly spaced, to score the run exactly. That needs a model.
        evaluations: How many times to test the greedy policy, on 10 episodes of other seeds.
        callback: Called with a `Status`. It stops the run by returning True.
        callback_every: In the budget's steps or episodes. By default, a hundredth of it.
        checkpoint: A file to save the run in as it goes, and when it stops or ends.
        checkpoint_every: In seconds.
        overwrite: Let the checkpoint replace any file, not just a finished run on this problem.
        progress: Whether to show progress on a long run. By default, only on a terminal.
    """
    watch = Watch(callback, callback_every, checkpoint, checkpoint_every, progress)
    seed = as_seed(seed)
    with staged(problem, max_episode_steps) as stage:
        _check_checkpoint(checkpoint, overwrite, stage)
        given = steps, episodes, stage.discount(discount, [algorithm]), scores, evaluations
        trainer = trainer_for(stage, algorithm, *given)
        return watch.see_through(trainer, trainer.begin(seed))


def resume(
    run: Run,
    problem: Any,
    *,
    steps: int | None = None,
    episodes: int | None = None,
    algorithm: Tabular | DQN | None = None,
    callback: Callable[[Status], object] | None = None,
    callback_every: int | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: float = 60.0,
    overwrite: bool = False,
    progress: bool | None = None,
) -> Run:
    """Finish a stopped run, or go on for more steps or episodes. `run` is left as it was.

    On a model or an environment written in JAX, the result is exactly that of an unbroken run. On
    a Gymnasium environment it goes on from a fresh episode. The arguments not listed are those of
    `train`.

    Args:
        run: From `train`, `resume` or `load`.
        problem: The one that it was trained on.
        algorithm: The one that it was trained with, if that holds your own code.
    """
    from qladder.storage import with_code

    if not isinstance(run, Run) or run.state is None:
        raise Error("resume takes a run from train, resume or load, and then its problem.")
    watch = Watch(callback, callback_every, checkpoint, checkpoint_every, progress)
    more = None if steps is None and episodes is None else Budget.of(steps, episodes)
    algorithm = with_code(run.algorithm, algorithm)
    with staged(problem, run.state["max_episode_steps"]) as stage:
        _check_same(run, stage)
        _check_checkpoint(checkpoint, overwrite, stage, run)
        trainer = _trainer_of(run, stage, algorithm)
        course = trainer.take_up(run)
        if more is not None:
            course.goal = more.goal(more.spent(course.learner) + more.amount)
        elif course.goal.reached(course.learner):
            course.goal = run.budget.goal(run.budget.amount)
        return watch.see_through(trainer, course)


def final_score(run: Run, problem: Any) -> tuple[float, float]:
    """The `value` and `gap` of `Scores`, for a run on a model."""
    assert run.state is not None
    with staged(problem, run.state["max_episode_steps"]) as stage:
        return _trainer_of(run, stage, run.algorithm).score(run, None)


def _check_checkpoint(
    path: PathLike | None, overwrite: bool, stage: Stage, resumed: Run | None = None
) -> None:
    if path is not None and destination(path) and not overwrite:
        from qladder.storage import check_replaceable

        check_replaceable(path, "run", resumed, stage.identity)


def _check_same(run: Run, stage: Stage) -> None:
    assert run.state is not None
    then = run.state["identity"] | {"time limit": run.time_limit}
    now = stage.identity | {"time limit": stage.time_limit}
    if run.spaces is not None and stage.spaces is not None:
        then, now = (
            parts | {"states": spaces.states, "actions": spaces.actions}
            for parts, spaces in ((then, run.spaces), (now, stage.spaces))
        )
    if part := difference(then, now):
        raise Error(
            f"This run was trained on {run.problem}, and this is not the same problem: it "
            f"differs in its {part}. Pass the same one, or train afresh."
        )


def _trainer_of(run: Run, stage: Stage, algorithm: Any) -> Trainer:
    assert run.state is not None
    steps, episodes = (None, run.budget.amount) if run.budget.by_episodes else (run.budget[0], None)
    scores, evaluations = run.state["judged"]
    return trainer_for(stage, algorithm, steps, episodes, run.discount, scores, evaluations)


def trainer_for(
    stage: Stage,
    algorithm: Tabular | DQN,
    steps: int | None,
    episodes: int | None,
    discount: float,
    scores: int,
    evaluations: int = 0,
) -> Trainer:
    trainer: Trainer
    if stage.on_log:
        from qladder.learning.log_trainer import LogTrainer

        if episodes is not None or stage.own_limit or scores or evaluations:
            raise Error("A log takes only a budget of steps: no time limit, scores or evaluations.")
        return LogTrainer(stage, algorithm, steps, discount)
    if isinstance(algorithm, DQN):
        from qladder.learning.deep_trainer import DeepTrainer

        trainer = DeepTrainer(stage, algorithm, Budget.of(steps, episodes), discount)
    else:
        from qladder.learning.table_trainer import TableTrainer

        trainer = TableTrainer(stage, algorithm, Budget.of(steps, episodes), discount)
    trainer.judge(scores, evaluations)
    return trainer
