"""What the tables of a model, a solution, a run and a study hold. None reads every state."""

from __future__ import annotations

from collections.abc import Hashable
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from qladder.core.arrays import Floats, Ints, row_of
from qladder.core.display import Table, counted, figure, marked, numbers, share

if TYPE_CHECKING:
    from qladder.core.model import MDP, Spaces
    from qladder.core.runs import Run
    from qladder.core.solution import Evaluation, Solution
    from qladder.core.study import Study

FIRST_ROWS, MOST_TIES = 10, 4
SPREAD = "mean", "lowest", "highest"
MEANINGS = {
    "IQM": "IQM is the mean of the middle half of the seeds.",
    "wins": "Wins is the chance that a run beats one of its strongest rival. Ties count half.",
    "gap": "The gap is from the greedy mean to the optimum.",
    "error": "The error is the root mean square error of the predicted values.",
}


def action_name(spaces: Spaces, action: Hashable) -> Any:
    """An action's name, with the word for it if that is a bare number."""
    if action is None or not spaces.action_labels:
        return action
    return f"{action} ({spaces.action_labels[spaces.actions.index(action)]})"


def worth(minimize: bool) -> str:
    return "cost" if minimize else "value"


def earned(result: Evaluation) -> float:
    """The figure that leads: the start value, within the model's time limit if it has one."""
    return result.start_value if result.value_within_limit is None else result.value_within_limit


def within_limit(result: Evaluation) -> str:
    """Words for `earned`, or none if it is just the start value."""
    if result.value_within_limit is None or not result.criterion.outlasts(result.mdp.time_limit):
        return ""
    return f"within the time limit of {counted(result.mdp.time_limit or 0, 'step')}"


def model_table(mdp: MDP, most: int = FIRST_ROWS) -> Table:
    """The first outcomes, with the columns that `from_table` reads."""
    rows = []
    for outcome in range(min(most, len(mdp.successor))):
        pair = row_of(mdp.first_outcome, outcome)
        reward = mdp.reward_of(pair, outcome)
        rows.append(
            [
                mdp.states[row_of(mdp.first_pair, pair)],
                action_name(mdp.spaces, mdp.actions[mdp.pair_action[pair]]),
                mdp.states[mdp.next_state[outcome]],
                f"{mdp.probability[outcome]:.6g}",
                f"{-reward if mdp.minimize else reward:z.6g}",
                "yes" if mdp.successor[outcome] == mdp.n_states else "",
            ]
        )
    paid = "cost" if mdp.minimize else "reward"
    titles = ["state", "action", "next state", "probability", paid, "terminated"]
    return Table(titles, rows, left=3, footer=_rest(len(mdp.successor) - most, "outcome"))


def values_table(result: Evaluation, most: int = FIRST_ROWS) -> Table:
    return _by_state(result.mdp.spaces, most, {}, _values(result, most))


def solution_table(best: Solution, most: int = FIRST_ROWS) -> Table:
    spaces, ties = best.mdp.spaces, []
    for state in spaces.states[:most]:
        others = [a for a in best.best_actions(state) if a != best.action(state)]
        named = [str(action_name(spaces, action)) for action in others[:MOST_TIES]]
        ties.append(", ".join(named) + (", ..." if len(others) > MOST_TIES else ""))
    actions = best.policy.at(0)
    words = {"action": _actions(spaces, actions, most)} | ({"as good": ties} if any(ties) else {})
    return _by_state(spaces, most, words, _values(best, most) | _data(best.mdp, actions, most))


def run_tables(run: Run, most: int = FIRST_ROWS) -> list[Table]:
    """What it learned, if its states can be listed, and else its returns. Then any tests."""
    tables = [_progress(run)] if len(run.returns) else []
    if run.spaces is not None:
        tables = [_learned(run, run.spaces, most)]
    if run.evaluations is not None and len(run.evaluations.at):
        at, returns = (part[-most:] for part in run.evaluations)
        rows = [[f"{n:,}", *_spread(row)] for n, row in zip(at, returns, strict=True)]
        caption = f"Greedy: {counted(returns.shape[1], 'fresh episode')} at each checkpoint"
        unit = "episodes" if run.budget.by_episodes else "steps"
        tables.append(Table([unit, *SPREAD], rows, 0, marked(caption, run.notes)))
    return tables


def _learned(run: Run, spaces: Spaces, most: int) -> Table:
    values = run.values[:most]
    noise = 1e-4 * abs(values).max()  # an estimate deserves few digits
    figures = {f"estimated {worth(run.minimize)}": numbers(values.tolist(), noise)}
    words = {"action": _actions(spaces, run.policy.table, most)} if run.target is None else {}
    if run.model is not None and run.target is None:
        figures |= _data(run.model, run.policy.table, most)
    elif run.visits is not None:
        figures["visits"] = [f"{visits:,}" for visits in run.visits[:most].sum(axis=1)]
    return _by_state(spaces, most, words, figures)


def _progress(run: Run) -> Table:
    edges = np.unique(np.linspace(0, len(run.returns), 6).astype(int))
    rows = [[f"{a + 1:,} to {b:,}", *_spread(run.returns[a:b])] for a, b in pairwise(edges)]
    caption = f"Training: {'costs' if run.minimize else 'returns'}, exploration included"
    return Table(["episodes", *SPREAD], rows, 1, marked(caption, run.notes))


def _spread(returns: Floats) -> list[Any]:
    return [figure(returns.mean()), f"{returns.min():z.5g}", f"{returns.max():z.5g}"]


def study_tables(study: Study, most: int = 50, *, wide: bool = False) -> list[Table]:
    """Training, the greedy policies, and the runs. Unless `wide`, each fits 80 columns."""
    rows = study.summary().head(most).to_dicts()
    rest = _rest(len(study.algorithms) - most, "algorithm")

    def column(key: str, text: Any = figure) -> list[Any]:
        return [None if row.get(key) is None else text(row[key]) for row in rows]

    def table(caption: str, columns: dict[str, list[Any]], footer: str = "") -> Table:
        kept = {title: cells for title, cells in columns.items() if any(cells)}
        names = [row["algorithm"] for row in rows]
        lines = list(zip(names, *kept.values(), strict=True))
        return Table(
            ["algorithm", *kept], lines, 1, caption, " ".join(filter(None, [rest, footer]))
        )

    def estimates(measure: str, mean: str, prefix: str) -> dict[str, list[Any]]:
        def intervals(prefix: str) -> list[Any]:
            return [interval(row[f"{prefix}low"], row[f"{prefix}high"]) for row in rows]

        return {
            "mean": column(mean),
            "95% interval": intervals(prefix),
            "IQM": column(f"{measure}_iqm"),
            "its 95% interval": intervals(f"{measure}_iqm_") if wide else [],
            "wins": column(f"{measure}_beats_best", share),
        }

    paid = marked("cost" if study.minimize else "return", study.notes)
    greedy = f"mean undiscounted {paid} in fresh episodes"
    if study.optimum is not None:
        greedy = f"exact {worth(study.minimize)}"
    tables = [
        table(
            f"Training: the {paid} of the last 100 episodes, exploration included",
            estimates("training", "training_return", ""),
        ),
        table(
            f"Greedy: the final policy's {greedy}, where it ends",
            estimates("greedy", "greedy_value", "greedy_"),
            "" if study.optimum is None else f"The optimum is {study.optimum:.6g}.",
        ),
        table(
            f"Runs: {counted(len(study.seeds), 'seed')} each",
            {
                "gap": column("gap"),
                "error": column("error"),
                "never ends": column("never_ends", share),
                "failed": column("failed", share),
                "seconds each": column("seconds", lambda time: f"{float(f'{time:.2g}'):g}"),
            },
        ),
    ]
    return [table for table in tables if len(table.titles) > 1]


def study_key(tables: list[Table]) -> list[str]:
    """What the less obvious columns mean."""
    return [text for title, text in MEANINGS.items() if any(title in t.titles for t in tables)]


def interval(low: float | None, high: float | None) -> str | None:
    return figure(low) and f"{figure(low)} to {figure(high)}"


def _by_state(spaces: Spaces, most: int, words: dict[str, Any], figures: dict[str, Any]) -> Table:
    columns = {"state": spaces.states[:most]} | words | figures
    rows = list(zip(*columns.values(), strict=True))
    return Table(
        list(columns), rows, 1 + len(words), footer=_rest(len(spaces.states) - most, "state")
    )


def _actions(spaces: Spaces, positions: Ints, most: int) -> list[Any]:
    return [None if a < 0 else action_name(spaces, spaces.actions[a]) for a in positions[:most]]


def _values(result: Evaluation, most: int) -> dict[str, Any]:
    title = worth(result.mdp.minimize) + (" per step" if result.criterion.average else "")
    columns = {title: result.values} | ({} if result.bias is None else {"bias": result.bias})
    return {name: numbers(v[:most].tolist(), result.error_bound) for name, v in columns.items()}


def _data(mdp: MDP, actions: Ints, most: int) -> dict[str, Any]:
    """For a model from a log, the data behind each action."""
    from qladder.core.log import support

    return {cells.name.replace("_", " "): cells[:most].to_list() for cells in support(mdp, actions)}


def _rest(count: int, noun: str) -> str:
    return f"... and {counted(count, f'more {noun}')}" if count > 0 else ""
