from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from cyclopts import Parameter

import qladder as ql
from qladder.cli import output as results
from qladder.cli.algorithms import algorithms, files_named
from qladder.cli.options import OutputOptions, Repeated, TrainingOptions
from qladder.cli.problems import ProblemOptions
from qladder.runtime.display import marked, say
from qladder.runtime.errors import Error

INTERRUPTED = 130
VERDICT_EPISODES = 100
# A game's episodes take seconds each.
VERDICT_GAMES = 10


class Verdict(NamedTuple):
    """What a policy is worth: for JSON, in words, and as fields of the run for its report."""

    facts: dict[str, Any]
    lines: Sequence[str] = ()
    fields: Mapping[str, Any] = {}


@Parameter(name="*", group="Training")
@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """What belongs to one run.

    Args:
        seed: By default a fresh one, which is printed.
        checkpoint: Save the run to this file every minute, and when it stops or ends.
        resume: Go on with the run in this file: to its end, or for --steps or --episodes more.
        state: A log's column that holds the state. Repeat it if there are several.
    """

    seed: int | None = None
    checkpoint: Path | None = None
    resume: Path | None = None
    state: Repeated = field(default_factory=list)


def train(
    source: str,
    algorithm: str | None = None,
    /,
    *,
    training: TrainingOptions = TrainingOptions(),
    plan: RunOptions = RunOptions(),
    problem: ProblemOptions = ProblemOptions(),
    output: OutputOptions = OutputOptions(),
    **settings: str,
) -> None:
    """Learn a policy from a simulator or from a log, and say what it is worth.

    ```
    qladder train Taxi-v4 --out policy.csv
    qladder train cliff sarsa --episodes 500 --step-size 0.5 --epsilon 0.3:0.01
    qladder train CartPole-v1 dqn --save run.qladder
    qladder train CartPole-v1 --resume run.qladder --steps 20000
    qladder train history.csv --discount 0.95
    ```

    Args:
        source: A built-in problem, a Gymnasium id, `module:function`, or a model's or log's file.
        algorithm: One of those in `qladder list`. By default q-learning, or dqn if the observations
            cannot be listed.
        settings: The algorithm's own, as in `qladder list`. 0.5:0.01 is a decay, and a step size
            of 1/n goes by visits.
    """
    resumed = None if plan.resume is None else ql.load(plan.resume)
    limit = training.max_episode_steps
    if resumed is not None:
        if not isinstance(resumed, ql.Run) or resumed.state is None:
            raise Error(f"{plan.resume} holds a {type(resumed).__name__}, not a run to resume.")
        if algorithm or settings or (plan.seed, training.discount, limit) != (None, None, None):
            raise Error("A resumed run keeps its algorithm, settings, seed and limits. Drop them.")
        limit = resumed.state["max_episode_steps"]
    inputs = *problem.inputs(source), *files_named([algorithm or ""], settings)
    output.check("run", *inputs, checkpoint=plan.checkpoint, resumed=resumed)
    problem = replace(
        problem, column=[*(f"state={title}" for title in plan.state), *problem.column]
    )
    made = problem.log(source) if plan.state else problem.problem(source, time_limit=limit)
    if resumed is None:
        policy = partial(problem.policy, problem=made)
        (learner,) = algorithms([algorithm or _default(made)], settings, policy)
        budget = vars(training) if isinstance(made, ql.Log) else training.given(learner)
        learn = partial(ql.train, made, learner, seed=plan.seed, **budget)
    else:
        learn = partial(ql.resume, resumed, made, steps=training.steps, episodes=training.episodes)
    problem.check_titles()
    try:
        run, status = learn(checkpoint=plan.checkpoint, overwrite=output.overwrite), 0
    except KeyboardInterrupt as interrupt:
        if not hasattr(interrupt, "run"):
            raise
        run, status = interrupt.run, INTERRUPTED
        kept = (
            "" if plan.checkpoint is None else f" What was learned is saved in {plan.checkpoint}."
        )
        print(f"Stopped at step {run.steps:,}.{kept}", file=sys.stderr)
    verdict = Verdict({})
    # Whatever happens to the closing test, the run is still delivered.
    try:
        verdict = verdict if status else _verdict(made, run, training.discount is not None)
    except KeyboardInterrupt:
        status = INTERRUPTED
    except Exception as error:
        reason = f"{type(error).__name__}: {error}"
        status, verdict = 1, Verdict({"test_error": reason})
        print(f"Error: testing the policy failed ({reason})", file=sys.stderr)
    if status and not (plan.checkpoint or output.save):
        _rescue(run)

    def show() -> None:
        from qladder.views.terminal import show_states

        if run.spaces is not None:
            show_states(run.to_frame(), run.spaces, 1e-4 * min(1.0, float(abs(run.values).max())))
            say()
        about = f"{run.steps:,} steps, discount {run.discount:g}, seed {run.seed}"
        say("\n".join([f"{run.algorithm.title}, {about}.", *verdict.lines]))

    model = made if isinstance(made, ql.MDP) else None
    page: dict[str, Any] = {"result": replace(run, **verdict.fields), "problem": model}
    results.deliver(output, run, run.to_frame, lambda: _record(run) | verdict.facts, show, **page)
    if status:
        sys.exit(status)


def _default(made: Any) -> str:
    from qladder.problems.resolve import resolve

    if isinstance(made, ql.MDP | ql.Log):
        return "q-learning"
    with resolve(made) as env:
        return "dqn" if env.spaces is None else "q-learning"


def _rescue(run: ql.Run) -> None:
    """Ctrl-C loses nothing, even where no file was named."""

    names = (Path(f"stopped-{n}.qladder") for n in range(1, 10**6))
    ql.save(run, path := next(name for name in names if not name.exists()))
    say(f"Wrote {path}. Go on with --resume {path}, and the same problem.", stderr=True)


def _record(run: ql.Run) -> dict[str, Any]:
    record = {"algorithm": run.algorithm.title, "steps": run.steps, "episodes": len(run.returns)}
    record |= {"discount": run.discount, "seed": run.seed, "stopped": run.stopped}
    if run.spaces is not None:
        record["values"] = results.by_state(run.spaces, run.values.tolist())
        record |= {} if run.target is not None else {"policy": results.policy_record(run.policy)}
    return record


def _verdict(made: Any, run: ql.Run, discount_given: bool) -> Verdict:
    if isinstance(made, ql.Log):
        return _from_log(made, run)
    return _scored(made, run) if isinstance(made, ql.MDP) else _tested(made, run, discount_given)


def _scored(mdp: ql.MDP, run: ql.Run) -> Verdict:
    import numpy as np

    from qladder.learning.train import final_score
    from qladder.results.run import Scores

    value, gap = final_score(run, mdp)
    scores = {"scores": Scores(_end(run), np.array([value]), np.array([gap]))}
    if run.target is not None:
        line = (
            f"Start value {value:.6g}. Root mean square error against the exact values: {gap:.3g}."
        )
        return Verdict({"start_value": value, "error": gap}, [line], scores)
    limited = mdp.time_limit or (run.state and run.state["max_episode_steps"])
    within = f" within {run.time_limit:,} steps" if limited else ""
    line = (
        f"The greedy policy's exact start value{within} is {value:.6g}, "
        f"{gap:z.4g} from the optimum."
    )
    return Verdict({"start_value": value, "gap": gap}, [line], scores)


def _tested(env: Any, run: ql.Run, discount_given: bool) -> Verdict:
    from qladder.learning.algorithm import DEFAULT_DISCOUNT
    from qladder.results.run import Evaluations

    if run.target is not None:
        return Verdict({})
    games = run.network is not None and run.network.architecture.encoding.padding
    count = VERDICT_GAMES if games else VERDICT_EPISODES
    limit = run.state["max_episode_steps"] if run.state else None
    test = ql.rollout(env, run, episodes=count, seed=run.seed, max_episode_steps=limit)
    lead = f"On {count} fresh episodes, the greedy policy's {marked('mean return', test.notes)}"
    plain = f"{test.mean:.5g} (standard error {test.standard_error:.2g})"
    line = f"{lead} is {plain}."
    # The default discount is only an aid to learning, so the task's own score leads then.
    if run.discount < 1 and (discount_given or run.discount != DEFAULT_DISCOUNT):
        line = (
            f"{lead} at discount {run.discount:.15g} is {test.discounted_mean:.5g} (standard "
            f"error {test.discounted_standard_error:.2g}). Undiscounted, it is {plain}."
        )
    facts = {
        "test_return": test.mean,
        "test_standard_error": test.standard_error,
        "test_discounted_return": test.discounted_mean,
        "test_discounted_standard_error": test.discounted_standard_error,
    }
    tests = Evaluations(_end(run), test.returns[None])
    return Verdict(facts, [line, *test.notes], {"evaluations": tests})


def _end(run: ql.Run) -> Any:
    import numpy as np

    return np.array([len(run.returns) if run.budget.by_episodes else run.steps])


def _from_log(log: ql.Log, run: ql.Run) -> Verdict:
    """The policy returned uses the whole log, so the same method is judged on halves of it."""
    if log.first is None or len(log.source.episodes) < 2:
        return Verdict({}, ["The log does not show separate episodes, so no value was estimated."])
    learn, test = log.split(seed=run.seed)
    half = ql.train(learn, run.algorithm, steps=run.steps, discount=run.discount, seed=run.seed)
    old, new = (ql.estimate(test, policy, discount=run.discount) for policy in (None, half))
    lines = [
        "Start values, estimated on half of the episodes:",
        f"  as logged: {old}",
        f"  as learned from the other half: {new}",
    ]
    return Verdict({"logged_value": vars(old), "held_out_value": vars(new)}, lines)
