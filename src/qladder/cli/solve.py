from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import qladder as ql
from qladder.cli import output as results
from qladder.cli.options import CriterionOptions, OutputOptions
from qladder.cli.problems import ProblemOptions
from qladder.runtime.errors import Error, suggest

if TYPE_CHECKING:
    import polars as pl

    from qladder.planning.methods import Method


def solve(
    model: str,
    /,
    *,
    method: str = "auto",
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
        method: auto, the fastest; or value-iteration (vi), policy-iteration (pi) or
            generalized-policy-iteration (gpi).
        sweeps: For generalized policy iteration, the evaluation sweeps to each improvement.
    """
    from qladder.problems.resolve import title_of

    output.check("solution", *problem.inputs(model))
    solver = _solver(method, sweeps)
    mdp = problem.model(model)
    problem.check_titles()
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
        title=title_of(model),
    )


def _methods() -> dict[str, Callable[..., Method]]:
    """Every solver, by its name here. They load late, so that `--help` does not wait for Numba."""
    from qladder.planning.methods.automatic import Automatic
    from qladder.planning.methods.generalized_policy_iteration import GeneralizedPolicyIteration
    from qladder.planning.methods.policy_iteration import PolicyIteration
    from qladder.planning.methods.value_iteration import ValueIteration

    return {
        "auto": Automatic,
        "value-iteration": ValueIteration,
        "policy-iteration": PolicyIteration,
        "generalized-policy-iteration": GeneralizedPolicyIteration,
    }


def _solver(method: str, sweeps: int | None) -> Method:
    """The solver with this name, or with these initials."""
    methods = _methods()
    initials = {"".join(word[0] for word in name.split("-")): name for name in methods}
    if (name := initials.get(method, method)) not in methods:
        hint = suggest(method, methods) or f" Choose from {', '.join(methods)}."
        raise Error(f"There is no method {method!r}.{hint}")
    kind = methods[name]
    if sweeps is not None and not hasattr(kind, "sweeps"):
        raise Error("--sweeps is a setting of generalized policy iteration. Add --method gpi.")
    return kind() if sweeps is None else kind(sweeps=sweeps)


def _every_step(best: ql.Solution) -> pl.DataFrame:
    import polars as pl

    if best.criterion.horizon is None:
        return best.to_frame()
    steps = range(best.criterion.horizon)
    return pl.concat(best.to_frame(t).select(pl.lit(t).alias("t"), pl.all()) for t in steps)
