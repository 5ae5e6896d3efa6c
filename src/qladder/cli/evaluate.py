import qladder as ql
from qladder.cli import output as results
from qladder.cli.options import CriterionOptions, OutputOptions
from qladder.cli.problems import ProblemOptions


def evaluate(
    model: str,
    policy: str,
    /,
    *,
    criterion: CriterionOptions = CriterionOptions(),
    problem: ProblemOptions = ProblemOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Work out exactly what a policy is worth.

    ```
    qladder evaluate stock.csv policy.csv --discount 0.95
    qladder evaluate stock.csv policy.csv --average --json
    ```

    Args:
        model: A file, a built-in problem, a Gymnasium id or `module:function`.
        policy: A table of `state, action`, such as `solve --out` writes. A `probability` column
            makes it stochastic. Or a file from `--save`.
    """
    from qladder.problems.resolve import title_of
    from qladder.storage.archive import is_saved

    output.check("evaluation", *problem.inputs(model), policy)
    mdp = problem.model(model)
    given = problem.policy(policy, mdp)
    problem.check_titles()
    # A saved policy knows what it was made for.
    worth = ql.evaluate(mdp, given, **(vars(criterion) if is_saved(policy) else criterion.of(mdp)))
    results.deliver(
        output,
        worth,
        frame=worth.to_frame,
        record=lambda: results.values_record(worth),
        show=lambda: results.show_values(worth),
        title=f"{title_of(policy)} on {title_of(model)}",
    )
