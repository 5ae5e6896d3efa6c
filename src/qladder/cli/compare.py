from __future__ import annotations

import qladder as ql
from qladder.cli import output as results
from qladder.cli.algorithms import algorithms
from qladder.cli.options import OutputOptions, ProblemOptions, TrainingOptions
from qladder.core.errors import Error


def compare(
    source: str,
    /,
    *algorithm: str,
    seeds: int = 10,
    training: TrainingOptions = TrainingOptions(),
    problem: ProblemOptions = ProblemOptions(),
    output: OutputOptions = OutputOptions(),
    **settings: str,
) -> None:
    """Train several algorithms over many seeds, and set them side by side.

    ```
    qladder compare cliff sarsa q-learning --episodes 500 --epsilon 0.1 --seeds 1000
    qladder compare Taxi-v4 sarsa sarsa:lam=0.8 --steps 100000
    ```

    Args:
        source: A built-in problem, a Gymnasium id or a model's path.
        algorithm: Those in `qladder list`, each with any settings of its own after a colon.
        seeds: How many.
        settings: Settings for all the algorithms that have them, as in `train`.
    """
    from qladder.problems.lookup import is_file
    from qladder.sources.logs import looks_like_log
    from qladder.tabular.algorithms import Prediction
    from qladder.views.terminal import show_study

    if not algorithm:
        raise Error("Name the algorithms to compare, such as: sarsa q-learning. See qladder list.")
    output.check(source, *settings.values())
    results.announce_compiling()
    if is_file(source) and looks_like_log(source, problem.encoding):
        raise Error(f"{source} is a log, where all learners tend to one answer. Use train.")
    made = problem.problem(source)
    named = dict(zip(algorithm, algorithms(list(algorithm), settings, made), strict=True))
    scored = isinstance(made, ql.MDP) and any(isinstance(a, Prediction) for a in named.values())
    study = ql.compare(made, named, seeds=seeds, scores=int(scored), **training.given())
    about = {"discount": study.discount, "optimum": study.optimum}
    results.deliver(
        output,
        frame=study.summary,
        record=lambda: about | {"summary": study.summary().to_dicts()},
        show=lambda: show_study(study),
        notes=study.notes,
    )
