"""The options that make a problem, and making it from its name."""

from __future__ import annotations

import re
import runpy
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from inspect import Parameter as Argument
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyclopts import Parameter

from qladder.cli.options import Flag, Repeated, assignments, literal
from qladder.core.errors import Error, suggest

if TYPE_CHECKING:
    from qladder.core.model import MDP

_FUNCTION = re.compile(r"(.+\.py|[\w.]+):(\w+)")


@Parameter(name="*", group="Problem")
@dataclass(frozen=True, kw_only=True)
class ProblemOptions:
    """How to make the problem.

    Args:
        set: NAME=VALUE, an option of a built-in problem, an environment or your function. Repeat
            it for more.
        start: The state to start in.
        terminal: A state in which episodes end. Repeat it for more.
        minimize: Read the rewards as costs.
        rewards: A second table, of the rewards by state and action.
        sheet: The sheet to read, if a workbook has several.
        encoding: A text file's encoding, if it is not UTF-8.
        discretize: Give each of an environment's continuous actions this many values.
    """

    set: Repeated = field(default_factory=list)
    start: str | None = None
    terminal: Repeated = field(default_factory=list)
    minimize: Flag = False
    rewards: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    discretize: int | None = None

    def inputs(self, name: str) -> list[str]:
        """The files that making the problem may read."""
        return [name, name.rpartition(":")[0], self.rewards or ""]

    def model(self, name: str) -> MDP:
        from qladder.problems.lookup import as_model

        return self._amended(as_model(self._made(name)), name)

    def problem(self, name: str) -> Any:
        """Something to learn on: a model, or else what makes the real environment."""
        from qladder.core.model import MDP

        made = self._made(name)
        if isinstance(made, MDP):
            return self._amended(made, name)
        if self.start is not None or self.terminal or self.minimize:
            raise Error("--start, --terminal and --minimize change a model, not an environment.")
        return made

    def rendered(self, name: str, mode: str | None) -> Any:
        """Like `problem`, but with an environment made to draw itself if it can be told to."""
        return self._made(name, mode)

    def _amended(self, mdp: MDP, name: str) -> MDP:
        from qladder.core.amend import amend

        if _is_table(name):
            return mdp
        start = None if self.start is None else _state(mdp, self.start)
        terminal = [_state(mdp, text) for text in self.terminal] or None
        return amend(mdp, start=start, terminal=terminal, minimize=self.minimize)

    def _made(self, name: str, render_mode: str | None = None) -> Any:
        from qladder.core.model import MDP
        from qladder.problems.lookup import built_in, is_file

        options = {key: literal(text) for key, text in assignments(self.set).items()}
        if not _is_table(name) and (self.rewards or self.sheet):
            raise Error(f"--rewards and --sheet are for tables, and {name} is not one.")
        make = built_in(name) or _function(name)
        if make is not None:
            if render_mode and "render_mode" in signature(make).parameters:
                options["render_mode"] = render_mode
            made = _called(make, name, options)
            if not isinstance(made, MDP):  # so that more can be made
                getattr(made, "close", lambda: None)()
                made = partial(make, **options)
        elif is_file(name):
            if options:
                raise Error("--set is for problems that have options. A file has none.")
            made = self._read(name)
        else:
            options |= {"render_mode": render_mode} if render_mode else {}
            made = partial(_environment, name, options) if options else name
        if self.discretize is None:
            return made
        if isinstance(made, MDP):
            raise Error(f"--discretize is for environments. The actions of {name} are finite.")
        from qladder.sources.wrappers import Discretize

        return partial(Discretize, made, self.discretize)

    def _read(self, name: str) -> MDP:
        from qladder.problems.lookup import as_model
        from qladder.sources.tables import from_table

        if not _is_table(name):
            return as_model(name)
        reading: dict[str, Any] = {key: vars(self)[key] for key in _READING}
        return from_table(name, **reading)


_READING = "start", "terminal", "minimize", "rewards", "sheet", "encoding"


def _is_table(name: str) -> bool:
    from qladder.problems.lookup import is_file
    from qladder.storage import is_saved

    return is_file(name) and not _FUNCTION.fullmatch(name) and not is_saved(name)


def _environment(name: str, options: dict[str, Any]) -> Any:
    from qladder.problems.lookup import check_registered
    from qladder.sources.gym_spaces import make_env

    check_registered(name)
    return make_env(name, options.get("max_episode_steps"), **_without_limit(options))


def _without_limit(options: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key != "max_episode_steps"}


def _function(name: str) -> Callable[..., Any] | None:
    """What `module:function` or `file.py:function` names. Gymnasium's ids have a hyphen."""
    if (match := _FUNCTION.fullmatch(name)) is None:
        return None
    module, title = match.groups()
    sys.path.insert(0, str(Path(module).parent.resolve() if module.endswith(".py") else Path.cwd()))
    try:
        names = runpy.run_path(module) if module.endswith(".py") else vars(import_module(module))
    except Exception as error:
        raise Error(f"Cannot import {module} ({type(error).__name__}): {error}") from None
    if not callable(names.get(title)):
        hint = suggest(title, names) or " Name one that returns a model or an environment."
        raise Error(f"{module} has no function {title!r}.{hint}")
    return names[title]  # type: ignore[no-any-return]


def _called(make: Callable[..., Any], name: str, options: dict[str, Any]) -> Any:
    known = signature(make).parameters
    if not any(argument.kind is Argument.VAR_KEYWORD for argument in known.values()):
        for key in options.keys() - known:
            hint = suggest(key, known) or f" It has: {', '.join(known) or 'none'}."
            raise Error(f"{name} has no option {key!r}.{hint}")
    try:
        return make(**options)
    except TypeError as error:
        raise Error(f"{name} cannot take {options}: {error}. Change them with --set.") from None


def _state(mdp: MDP, text: str) -> Any:
    return text if text in mdp.states else literal(text)
