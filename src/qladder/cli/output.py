"""Printing and writing results."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import qladder as ql
from qladder.cli.options import TABLES, OutputOptions
from qladder.runtime.display import numbers, say

if TYPE_CHECKING:
    import polars as pl

    from qladder.model.mdp import Spaces


def deliver(
    output: OutputOptions,
    result: Any,
    /,
    frame: Callable[[], pl.DataFrame],
    record: Callable[[], dict[str, Any]],
    show: Callable[[], None],
    **reporting: Any,
) -> None:
    """Write the files asked for, and then print the record as JSON or else show the results."""
    from qladder.runtime.export import write_table

    table, overwrite = TABLES[type(result).__name__.lower()], output.overwrite
    page = {"result": result} | reporting
    writers: list[tuple[Any, Callable[[Any], object]]] = [
        (output.save, lambda path: ql.save(result, path, overwrite=overwrite)),
        (output.out, lambda path: write_table(frame(), path, table, overwrite)),
        (output.report, lambda path: ql.report(path=path, overwrite=overwrite, **page)),
    ]
    for path, write in writers:
        if path is not None:
            write(path)
            say(f"Wrote {path}", stderr=True)
    if output.json:
        print_json(record() | {"notes": result.notes})
    else:
        show()
        say_notes(result.notes)


def print_json(record: dict[str, Any]) -> None:
    print(json.dumps(_strict(record), allow_nan=False, default=str))


def say_notes(notes: tuple[str, ...]) -> None:

    for note in notes:
        say(f"Note: {note}")


def by_state(spaces: Spaces, values: Any) -> dict[str, Any]:
    return dict(zip(spaces.states.to_text(), values, strict=True))


def policy_record(policy: ql.Policy) -> dict[str, Any]:
    actions = [*policy.spaces.actions, None]
    return by_state(policy.spaces, [actions[a] for a in policy.at(0).tolist()])


def values_record(result: ql.Evaluation) -> dict[str, Any]:
    spaces, limit = result.mdp.spaces, result.mdp.time_limit
    within = {"time_limit": limit, "value_within_limit": result.value_within_limit}
    return {
        "criterion": vars(result.criterion),
        "minimize": result.mdp.minimize,
        **({} if limit is None else within),
        "start_value": result.start_value,
        "error_bound": result.error_bound,
        "values": by_state(spaces, result.values.tolist()),
        **({} if result.bias is None else {"bias": by_state(spaces, result.bias.tolist())}),
    }


def show_values(result: ql.Evaluation) -> None:
    from qladder.results.solution import earned, within_limit
    from qladder.results.tables import worth
    from qladder.views.terminal import show_states

    show_states(result.to_frame(), result.mdp.spaces, result.error_bound)
    (start,) = numbers([result.start_value], result.error_bound)
    kind = worth(result.mdp.minimize)
    lead = f"Start {kind}"
    if limit := within_limit(result):
        (limited,) = numbers([earned(result)], 0.0)
        lead += f" {limited} {limit}.\nWithout the limit it is"
        start += " a step" * result.criterion.average
    say(f"\n{lead} {start} ({result.criterion}), error at most {result.error_bound:.1e}.")
    if result.criterion.horizon:
        say("The table is for the first step.")


def _strict(value: Any) -> Any:
    """JSON has no infinity, so that is a string; and no NaN, so that is null."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
