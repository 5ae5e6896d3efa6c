"""`train` and `resume`: one algorithm, one problem, one seed."""

from collections.abc import Callable
from dataclasses import replace

from qladder.environments.base import Environment
from qladder.environments.model import LogEnvironment
from qladder.learning.algorithm import Algorithm, Task, discount_for
from qladder.learning.loading import with_code
from qladder.learning.monitor import Status, TrainingMonitor
from qladder.learning.rollout import as_seed
from qladder.learning.trainer import Trainer
from qladder.model.identity import difference, equal_but_for_rounding
from qladder.problems.resolve import Problem, resolve
from qladder.results.budget import Budget
from qladder.results.run import Run
from qladder.runtime.errors import Error
from qladder.runtime.files import PathLike, destination
from qladder.storage.saving import check_replaceable


def train(
    problem: Problem,
    algorithm: Algorithm,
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
        problem: A model or a log, or the file of one; a built-in problem's name; a Gymnasium id,
            environment or factory; or an environment written in JAX. A log needs no budget.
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
    monitor = TrainingMonitor(callback, callback_every, checkpoint, checkpoint_every, progress)
    seed = as_seed(seed)
    with resolve(problem, max_episode_steps) as env:
        _check_checkpoint(checkpoint, overwrite, env)
        discount = discount_for(env, discount, [algorithm])
        task = Task(env, env.budget(steps, episodes), discount)
        trainer = Trainer(task, algorithm, scores, evaluations)
        return monitor.run(trainer, trainer.begin(seed))


def resume(
    run: Run,
    problem: Problem,
    *,
    steps: int | None = None,
    episodes: int | None = None,
    algorithm: Algorithm | None = None,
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
    if not isinstance(run, Run) or run.state is None:
        raise Error("resume takes a run from train, resume or load, and then its problem.")
    monitor = TrainingMonitor(callback, callback_every, checkpoint, checkpoint_every, progress)
    more = None if steps is None and episodes is None else Budget.of(steps, episodes)
    algorithm = with_code(run.algorithm, algorithm)
    with resolve(problem, run.state["max_episode_steps"]) as env:
        if (
            run.model
            and isinstance(env, LogEnvironment)
            and equal_but_for_rounding(env.mdp, run.model)
        ):
            env = replace(env, mdp=replace(run.model, spaces=env.finite))
        _check_same(run, env)
        _check_checkpoint(checkpoint, overwrite, env, run)
        trainer = Trainer(Task(env, run.budget, run.discount), algorithm, *run.state["judged"])
        state = trainer.restore(run)
        if more is not None:
            state.goal = more.goal(more.spent(state.learner.counts) + more.amount)
        elif state.learner.counts.reached(state.goal):
            state.goal = run.budget.end
        return monitor.run(trainer, state)


def final_score(run: Run, problem: Problem) -> tuple[float, float]:
    """The `value` and `gap` of `Scores`, for a run on a model."""
    assert run.state is not None
    with resolve(problem, run.state["max_episode_steps"]) as env:
        return Trainer(Task(env, run.budget, run.discount), run.algorithm).score(run)


def _check_checkpoint(
    path: PathLike | None, overwrite: bool, env: Environment, resumed: Run | None = None
) -> None:
    if path is not None and destination(path) and not overwrite:
        check_replaceable(path, "run", resumed, env.identity)


def _check_same(run: Run, env: Environment) -> None:
    assert run.state is not None
    then = run.state["identity"] | {"time limit": run.time_limit}
    now = env.identity | {"time limit": env.time_limit}
    if run.spaces is not None and env.spaces is not None:
        then, now = (
            parts | {"states": spaces.states, "actions": spaces.actions}
            for parts, spaces in ((then, run.spaces), (now, env.spaces))
        )
    if part := difference(then, now):
        raise Error(
            f"This run was trained on {run.problem}, and this is not the same problem: it "
            f"differs in its {part}. Pass the same one, or train afresh."
        )
