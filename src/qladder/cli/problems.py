"""The options that make a problem, and making it from its name."""

from __future__ import annotations

import re
import runpy
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib import import_module
from inspect import Parameter as Argument
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyclopts import Parameter

import qladder as ql
from qladder.cli.options import Flag, Repeated, assignments, literal
from qladder.runtime.display import say
from qladder.runtime.errors import Error, suggest

if TYPE_CHECKING:
    from qladder.environments.spaces import Env
    from qladder.problems.resolve import Problem
    from qladder.readers.tables.columns import Reading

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
        column: ROLE=TITLE, for a table's column that has another title, as in state=Condition.
            Repeat it for more. The roles are state, action, next_state, probability, reward, cost,
            terminated, truncated, episode, step and timestamp.
        ignore: The title of a table's column to set aside. Repeat it for more.
        exact_names: Take every name in a table as typed, even one that looks like a slip.
        rewards: A second table, of the rewards by state and action.
        sheet: The sheet to read, if a workbook has several.
        rewards_sheet: The sheet that holds that second table.
        encoding: A text file's encoding, if it is not Unicode.
        discretize: Give each of an environment's continuous actions this many values.
    """

    set: Repeated = field(default_factory=list)
    start: str | None = None
    terminal: Repeated = field(default_factory=list)
    minimize: Flag = False
    column: Repeated = field(default_factory=list)
    ignore: Repeated = field(default_factory=list)
    exact_names: Flag = False
    rewards: str | None = None
    sheet: str | None = None
    rewards_sheet: str | None = None
    encoding: str | None = None
    discretize: int | None = None

    @cached_property
    def reading(self) -> Reading:
        """How to read all of the command's tables."""
        from qladder.readers.tables.columns import Reading

        columns: dict[str, list[str]] = {}
        for text in self.column:
            role, equals, title = text.partition("=")
            if not equals:
                raise Error(f"--column {text!r} names no role. Write it as ROLE=TITLE.")
            columns.setdefault(role.strip(), []).append(title)
        return Reading.of(columns, self.ignore, self.encoding, self.exact_names)

    def check_titles(self) -> None:
        """Once all the tables are read, refuse a `--column` or `--ignore` that none of them had."""
        if self.column or self.ignore:
            if not self.reading.seen:
                raise Error("--column and --ignore are for tables, and none is read. Drop them.")
            self.reading.check()

    def inputs(self, name: str) -> list[str]:
        """The files that making the problem may read."""
        return [name, name.rpartition(":")[0], self.rewards or ""]

    def model(self, name: str) -> ql.MDP:
        from qladder.problems.resolve import as_model

        made = self._made(name, exact=True)
        return as_model(self._amended(made if isinstance(made, ql.Log) else as_model(made), name))

    def problem(
        self, name: str, *, render_mode: str | None = None, time_limit: int | None = None
    ) -> Any:
        """Something to learn on: a model, a log, or else what makes the real environment."""
        return self._amended(self._made(name, render_mode, time_limit), name)

    def environment(self, name: str, render_mode: str, time_limit: int | None) -> Env:
        """One environment to play, which draws itself in that mode if it can."""
        from qladder.environments.gym.make import single
        from qladder.problems.resolve import resolve

        made = resolve(self._amended(self._made(name, None, time_limit, exact=True), name))
        if made.env is None:
            return ql.to_gymnasium(made.as_model(), max_episode_steps=time_limit)
        if render_mode in single(made.env).metadata.get("render_modes", ()):
            made.env.close()
            made = resolve(self.problem(name, render_mode=render_mode, time_limit=time_limit))
        return single(made.env)

    def policy(self, path: str, problem: Problem) -> object:
        """From a table, or from a saved policy, solution or run."""
        from qladder.storage.archive import is_saved

        if is_saved(path):
            from qladder.model.policy import BasePolicy, HasPolicy

            saved = ql.load(path)
            if not isinstance(saved, BasePolicy | HasPolicy):
                raise Error(
                    f"{path} holds a {type(saved).__name__}. Give a policy, solution or run."
                )
            return saved
        from qladder.problems.resolve import resolve
        from qladder.readers.tables.policies import COLUMNS, policy_from
        from qladder.readers.tables.reader import read_table

        with resolve(problem) as env:
            if env.spaces is None and not Path(path).exists():
                raise Error(f"There is no file {path}. Write one with qladder train --save.")
            spaces = env.finite
        rows = read_table(path, COLUMNS, self.reading)
        say(rows.columns_used(), stderr=True)
        return policy_from(rows, spaces, partial(say, stderr=True))

    def log(self, name: str) -> ql.Log:
        from qladder.readers.logs.reader import read_log_table

        if self.set or self.start is not None or self.discretize or self.rewards:
            raise Error(
                "--set, --start, --rewards and --discretize do not apply to a log. Drop them."
            )
        return read_log_table(name, self.reading, self.sheet, self.terminal, self.minimize)

    def _amended(self, mdp: Problem, name: str) -> Problem:
        from qladder.model.amend import amend

        if _is_table(name) or not (self.start is not None or self.terminal or self.minimize):
            return mdp
        if not isinstance(mdp, ql.MDP):
            raise Error(
                "--start, --terminal and --minimize change a model, not an environment or a log "
                "that has been read. Drop them."
            )
        start = None if self.start is None else _state(mdp, self.start)
        terminal = [_state(mdp, text) for text in self.terminal] or None
        return amend(mdp, start=start, terminal=terminal, minimize=self.minimize)

    def _made(
        self,
        name: str,
        render_mode: str | None = None,
        limit: int | None = None,
        exact: bool = False,
    ) -> Any:
        from qladder.problems.resolve import built_in, check_registered, is_file

        options = {key: literal(text) for key, text in assignments(self.set).items()}
        if not _is_table(name) and (self.rewards or self.sheet or self.rewards_sheet):
            raise Error(f"--rewards and --sheet are for tables, and {name} is not one.")
        make = built_in(name) or _function(name)
        if make is not None:
            if render_mode and "render_mode" in signature(make).parameters:
                options["render_mode"] = render_mode
            made = _called(make, name, options)
            if not isinstance(made, ql.MDP | ql.Log):  # so that more can be made
                getattr(made, "close", lambda: None)()
                made = partial(make, **options)
        elif is_file(name):
            if options:
                raise Error("--set is for problems that have options. A file has none.")
            made = self._read(name, exact)
        else:
            from qladder.environments.gym.make import make_env

            check_registered(name)
            options |= {"render_mode": render_mode} if render_mode else {}
            limit = options.pop("max_episode_steps", limit)
            made = partial(make_env, name, limit, **options) if options or limit else name
        if self.discretize is None:
            return made
        if isinstance(made, ql.MDP | ql.Log):
            raise Error(f"--discretize is for environments. The actions of {name} are finite.")
        return partial(ql.Discretize, made, self.discretize)

    def _read(self, name: str, exact: bool) -> ql.MDP | ql.Log:
        from qladder.problems.files import model_or_log, saved_problem

        if not _is_table(name):
            return saved_problem(name)
        from qladder.readers.tables.models import read_model_table

        options = {key: vars(self)[key] for key in ("start", "terminal", "minimize")}
        given = name, self.rewards, self.reading, self.sheet, self.rewards_sheet
        model = partial(read_model_table, *given, **options, discount=None)
        if self.rewards or self.rewards_sheet:
            return model()
        return model_or_log(name, model, partial(self.log, name), exact, self.reading, self.sheet)


def _is_table(name: str) -> bool:
    from qladder.problems.resolve import is_file
    from qladder.storage.archive import is_saved

    return is_file(name) and not _FUNCTION.fullmatch(name) and not is_saved(name)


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


def _state(mdp: ql.MDP, text: str) -> object:
    return text if text in mdp.states else literal(text)
