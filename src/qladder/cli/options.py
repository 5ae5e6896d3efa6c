"""The options that several commands share."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from qladder.core.errors import Error, suggest

if TYPE_CHECKING:
    from qladder.core.model import MDP

_FLAGS = {"true": "True", "yes": "True", "false": "False", "no": "False"}

Flag = Annotated[bool, Parameter(negative=())]
Repeated = Annotated[list[str], Parameter(negative=(), show_default=False)]


@Parameter(name="*", group="Problem")
@dataclass(frozen=True, kw_only=True)
class ProblemOptions:
    """How to make the problem.

    Args:
        set: NAME=VALUE, an option of a built-in problem or an environment. Repeat it for more.
        start: The state to start in.
        terminal: A state in which episodes end. Repeat it for more.
        minimize: Read the rewards as costs.
        encoding: A text file's encoding, if it is not UTF-8.
    """

    set: Repeated = field(default_factory=list)
    start: str | None = None
    terminal: Repeated = field(default_factory=list)
    minimize: Flag = False
    encoding: str | None = None

    def model(self, name: str) -> MDP:
        from qladder.core.amend import amend
        from qladder.problems.lookup import as_model, is_file

        if is_file(name) and not self.set:
            from qladder.sources.tables import from_table

            given: dict[str, Any] = {"start": self.start, "terminal": self.terminal}
            return from_table(name, **given, minimize=self.minimize, encoding=self.encoding)
        mdp = as_model(self._made(name))
        start = None if self.start is None else _state(mdp, self.start)
        terminal = [_state(mdp, text) for text in self.terminal] or None
        return amend(mdp, start=start, terminal=terminal, minimize=self.minimize)

    def problem(self, name: str) -> Any:
        """Something to learn on, which for a Gymnasium id is the real environment."""
        from qladder.problems.lookup import built_in, is_file

        if is_file(name) or built_in(name):
            return self.model(name)
        if self.start is not None or self.terminal or self.minimize:
            raise Error("--start, --terminal and --minimize change a model, not an environment.")
        return self._made(name)

    def _made(self, name: str) -> Any:
        from qladder.problems.lookup import built_in, is_file

        options = {key: literal(text) for key, text in assignments(self.set).items()}
        if not options:
            return name
        if is_file(name):
            raise Error("--set is for built-in problems and environments. A file has no options.")
        make = built_in(name)
        if make is None:
            from qladder.sources.gym_spaces import make_env

            return make_env(name, **options)
        known = signature(make).parameters
        for key in options.keys() - known:
            hint = suggest(key, known) or f" It has: {', '.join(known) or 'none'}."
            raise Error(f"{name} has no option {key!r}.{hint}")
        try:
            return make(**options)
        except TypeError as error:
            raise Error(f"{name} cannot take {options}: {error}. See qladder list.") from None


@Parameter(name="*", group="Criterion")
@dataclass(frozen=True, kw_only=True)
class CriterionOptions:
    """What to add up.

    Args:
        discount: From 0 to 1. At 1 it is the plain total. By default, the problem's own.
        horizon: Plan for this many steps.
        average: The long-run reward per step.
        tol: The largest error allowed in any value.
    """

    discount: float | None = None
    horizon: int | None = None
    average: Flag = False
    tol: float | None = None

    def of(self, mdp: MDP) -> dict[str, Any]:
        if (
            mdp.discount is None
            and self.discount is None
            and self.horizon is None
            and not self.average
        ):
            raise Error(
                "This model states no discount, so choose what to add up: --discount 0.95 (any "
                "from 0 to 1), --horizon 100 (so many steps), or --average (per step)."
            )
        return vars(self)


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """Where results go.

    Args:
        out: Write the whole table to this .csv, .tsv or .parquet file.
        json: Print one JSON object in place of the table.
    """

    out: Path | None = None
    json: Flag = False

    def check(self, *inputs: str) -> None:
        """Refuse a bad destination before any work is done."""
        from qladder.core.export import check_destination

        if self.out is not None:
            target = check_destination(self.out)
            for path in (Path(name).expanduser() for name in inputs):
                if path.is_file() and target.is_file() and path.samefile(target):
                    raise Error(f"--out {self.out} would overwrite the input. Choose another name.")


@Parameter(name="*", group="Training")
@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """How long to learn, and for what.

    Args:
        steps: The budget in steps. A million, if there is no other.
        episodes: The budget in episodes.
        discount: By default the problem's own, or else 0.99.
        max_episode_steps: A time limit. By default the problem's own, or else 10,000.
    """

    steps: int | None = None
    episodes: int | None = None
    discount: float | None = None
    max_episode_steps: int | None = None

    def given(self) -> dict[str, Any]:
        unset = self.steps is None and self.episodes is None
        return vars(self) | ({"steps": 1_000_000} if unset else {})


def assignments(texts: list[str]) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise Error(f"{text!r} is not a setting. Write it as NAME=VALUE.")
    return {key.strip().replace("-", "_"): value for key, value in (t.split("=", 1) for t in texts)}


def literal(text: str) -> Any:
    """A number, flag, tuple or mapping if the text spells one, and else the text."""
    try:
        return ast.literal_eval(_FLAGS.get(text.lower(), text))
    except (ValueError, SyntaxError, TypeError):
        return text


def _state(mdp: MDP, text: str) -> Any:
    return text if text in mdp.states else literal(text)
