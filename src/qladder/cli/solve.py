from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import qladder as ql
from qladder.cli import output as results
from qladder.cli.options import CriterionOptions, OutputOptions
from qladder.cli.problems import ProblemOptions
from qladder.core.errors import Error

if TYPE_CHECKING:
    import polars as pl

MethodName = Literal[
    "auto", "value-iteration", "policy-iteration", "generalized-policy-iteration", "vi", "pi", "gpi"
]


def solve(
    model: str,
    /,
    *,
    method: MethodName = "auto",
    sweeps: int | None = None,
    criterion: CriterionOptions = CriterionOptions(),
    problem: ProblemOptions = ProblemOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Find the best action in each state, with a proven bound on the values.

    ```
    qladder solve stock.csv --discount 0.95 --out policy.csv
    qladder solve snakes --set jumps=classic
    qladder solve FrozenLake-v1 --horizon 100 --json
    ```

    Args:
        model: A file, a built-in problem, a Gymnasium id or `module:function`.
        method: The default is the fastest.
        sweeps: For generalized policy iteration, the evaluation sweeps to each improvement.
    """
    output.check(*problem.inputs(model))
    results.announce_compiling()
    generalized = method in ("gpi", "generalized-policy-iteration")
    if sweeps is not None and not generalized:
        raise Error("--sweeps is a setting of generalized policy iteration. Add --method gpi.")
    kinds = {"a": ql.Automatic, "v": ql.ValueIteration, "p": ql.PolicyIteration}
    settings = {} if sweeps is None else {"sweeps": sweeps}
    solver = ql.GeneralizedPolicyIteration(**settings) if generalized else kinds[method[0]]()
    mdp = problem.model(model)
    best = ql.solve(mdp, solver, **criterion.of(mdp))
    counts = {"method": best.method, "iterations": best.iterations, "sweeps": best.sweeps}
    results.deliver(
        output,
        best,
        frame=lambda: _every_step(best),
        record=lambda: (
            results.values_record(best) | {"policy": results.policy_record(best.policy)} | counts
        ),
        show=lambda: results.show_values(best),
        title=model,
    )


def _every_step(best: ql.Solution) -> pl.DataFrame:
    import polars as pl

    if best.criterion.horizon is None:
        return best.to_frame()
    steps = range(best.criterion.horizon)
    return pl.concat(best.to_frame(t).select(pl.lit(t).alias("t"), pl.all()) for t in steps)
