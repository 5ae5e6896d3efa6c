from __future__ import annotations

from typing import Any

import qladder as ql
from qladder.cli import output as results
from qladder.cli.algorithms import algorithms
from qladder.cli.options import OutputOptions, ProblemOptions, Repeated, TrainingOptions
from qladder.core.errors import Error

TEST_EPISODES = 100


def train(
    source: str,
    algorithm: str = "q-learning",
    /,
    *,
    seed: int | None = None,
    state: Repeated | None = None,
    training: TrainingOptions = TrainingOptions(),
    problem: ProblemOptions = ProblemOptions(),
    output: OutputOptions = OutputOptions(),
    **settings: str,
) -> None:
    """Learn a policy from a simulator or from a log, and say what it is worth.

    ```
    qladder train Taxi-v4 --out policy.csv
    qladder train cliff sarsa --episodes 500 --step-size 0.5 --epsilon 0.3:0.01
    qladder train history.csv --discount 0.95
    ```

    Args:
        source: A built-in problem, a Gymnasium id, or the path of a model or of a log.
        algorithm: One of those in `qladder list`.
        seed: By default a fresh one, which is printed.
        state: A log's column that holds the state. Repeat it if there are several.
        settings: The algorithm's own, as in `qladder list`. 0.5:0.01 is a decay, and a step size
            of 1/n goes by visits.
    """
    output.check(source, *settings.values())
    results.announce_compiling()
    if state or _is_log(source, problem.encoding):
        if problem.set or problem.start is not None:
            raise Error(
                "--set and --start do not apply to a log, whose episodes have their starts."
            )
        reading: dict[str, Any] = {"terminal": problem.terminal, "minimize": problem.minimize}
        log = ql.read_log(source, state=state, encoding=problem.encoding, **reading)
        (learner,) = algorithms([algorithm], settings, log)
        run = ql.train(log, learner, seed=seed, **vars(training))
        facts, lines = _from_log(log, run)
    else:
        made = problem.problem(source)
        (learner,) = algorithms([algorithm], settings, made)
        run = ql.train(
            made, learner, seed=seed, scores=int(isinstance(made, ql.MDP)), **training.given()
        )
        facts, lines = (
            _scored(run) if run.scores else _tested(made, run, training.max_episode_steps)
        )

    def show() -> None:
        from qladder.views.terminal import say, show_states

        show_states(run.to_frame(), run.spaces, 1e-4 * min(1.0, float(abs(run.values).max())))
        say(f"\n{learner.title}, {run.steps:,} steps, discount {run.discount:g}, seed {run.seed}.")
        for line in lines:
            say(line)

    def record() -> dict[str, Any]:
        about = {"algorithm": learner.title, "steps": run.steps, "episodes": len(run.returns)}
        about |= {"discount": run.discount, "seed": run.seed}
        policy = {} if run.target is not None else {"policy": results.policy_record(run.policy)}
        return (
            about | facts | {"values": results.by_state(run.spaces, run.values.tolist())} | policy
        )

    results.deliver(output, run.to_frame, record, show, run.notes)


def _is_log(source: str, encoding: str | None) -> bool:
    from qladder.problems.lookup import is_file
    from qladder.sources.logs import looks_like_log

    return is_file(source) and looks_like_log(source, encoding)


def _scored(run: ql.Run) -> tuple[dict[str, Any], list[str]]:
    assert run.scores is not None
    value, gap = float(run.scores.value[-1]), float(run.scores.gap[-1])
    if run.target is not None:
        line = (
            f"Start value {value:.6g}. Root mean square error against the exact values: {gap:.3g}."
        )
        return {"start_value": value, "error": gap}, [line]
    line = f"The greedy policy's exact start value is {value:.6g}, {gap:z.4g} from the optimum."
    return {"start_value": value, "gap": gap}, [line]


def _tested(env: Any, run: ql.Run, limit: int | None) -> tuple[dict[str, Any], list[str]]:
    if run.target is not None:
        return {}, []
    test = ql.rollout(env, run, episodes=TEST_EPISODES, seed=run.seed, max_episode_steps=limit)
    line = (
        f"On {TEST_EPISODES} fresh episodes, the greedy policy's mean return is {test.mean:.5g} "
        f"(standard error {test.standard_error:.2g})."
    )
    return {"test_return": test.mean, "test_standard_error": test.standard_error}, [
        line,
        *test.notes,
    ]


def _from_log(log: ql.Log, run: ql.Run) -> tuple[dict[str, Any], list[str]]:
    """The policy returned uses the whole log, so the same method is judged on halves of it."""
    if log.first is None or len(log.source.episodes) < 2:
        return {}, ["The log does not show separate episodes, so no value was estimated."]
    learn, test = log.split(seed=run.seed)
    half = ql.train(learn, run.algorithm, steps=run.steps, discount=run.discount, seed=run.seed)
    old, new = (ql.estimate(test, policy, discount=run.discount) for policy in (None, half))
    return {"logged_value": vars(old), "held_out_value": vars(new)}, [
        "Start values, estimated on half of the episodes:",
        f"  as logged: {old}",
        f"  as learned from the other half: {new}",
    ]
