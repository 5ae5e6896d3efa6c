"""The options that several commands share."""

from __future__ import annotations

import ast
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import qladder as ql
from qladder.runtime.errors import Error

_FLAGS = {"true": "True", "yes": "True", "false": "False", "no": "False", "none": "None"}
# What `--out` writes for each kind of result.
TABLES = {
    "solution": "policy",
    "run": "policy",
    "evaluation": "table of values",
    "study": "summary of a study",
}

Flag = Annotated[bool, Parameter(negative=())]
Repeated = Annotated[list[str], Parameter(negative=(), show_default=False)]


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

    def of(self, mdp: ql.MDP) -> dict[str, Any]:
        if (mdp.discount, self.discount, self.horizon) == (None, None, None) and not self.average:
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
        out: Write the whole table to this .csv, .tsv, .xlsx or .parquet file.
        save: Save the result itself to this file, for `load`, `play` or `train --resume`.
        report: Write a report to this .html file.
        json: Print one JSON object in place of the table.
        overwrite: Replace any file but an input. By default, only qladder's own earlier output of
            the same kind is replaced.
    """

    out: Path | None = None
    save: Path | None = None
    report: Path | None = None
    json: Flag = False
    overwrite: Flag = False

    def check(
        self, kind: str, *inputs: str, checkpoint: Path | None = None, resumed: Any = None
    ) -> None:
        """Refuse a bad destination before any work is done. `kind` is that of the result."""
        from qladder.runtime import export, files
        from qladder.runtime.outputs import check_output

        named = {"--out": self.out, "--report": self.report, "--save": self.save}
        named["--checkpoint"] = checkpoint
        targets: dict[Path, str] = {}
        for flag, path in named.items():
            if path is None:
                continue
            target = files.destination(path)
            other = targets.setdefault(target, flag)
            if other not in (flag, "--save"):
                raise Error(f"{other} and {flag} both name {path}. Give each a file of its own.")
            sources = (Path(name).expanduser() for name in inputs if target.exists())
            if any(os.path.isfile(source) and target.samefile(source) for source in sources):  # noqa: PTH113
                raise Error(f"{flag} {path} would overwrite the input. Choose another name.")
            if flag == "--out":
                export.check_format(path)
                check_output(path, TABLES[kind], self.overwrite)
            elif flag == "--report":
                files.page_destination(path)
                check_output(path, "report", self.overwrite)
            elif path.suffix.lower() in (*export.WRITERS, ".html", ".htm"):
                raise Error(f"{flag} does not write a {path.suffix}. Use --out or --report.")
            elif not self.overwrite:
                from qladder.storage.saving import check_replaceable

                check_replaceable(path, kind, resumed)


@Parameter(name="*", group="Training")
@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """How long to learn, and for what.

    Args:
        steps: The budget in steps. If there is no other, a million, or for DQN 100,000.
        episodes: The budget in episodes.
        discount: By default that of the problem or of a policy to predict, or else 0.99.
        max_episode_steps: A time limit. By default the problem's own, or else 10,000.
    """

    steps: int | None = None
    episodes: int | None = None
    discount: float | None = None
    max_episode_steps: int | None = None

    def given(self, *algorithms: object) -> dict[str, Any]:
        unset = self.steps is None and self.episodes is None
        deep = any(isinstance(getattr(a, "algorithm", a), ql.DQN) for a in algorithms)
        return vars(self) | ({"steps": 100_000 if deep else 1_000_000} if unset else {})


def assignments(texts: list[str]) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise Error(f"{text!r} is not a setting. Write it as NAME=VALUE.")
    return {key.strip().replace("-", "_"): value for key, value in (t.split("=", 1) for t in texts)}


def listed(text: str) -> list[str]:
    """Split at the commas that are outside brackets."""
    return re.findall(r"(?:\([^)]*\)|[^,])+", text)


def literal(text: str) -> Any:
    """A number, flag, tuple or mapping if the text spells one, and else the text."""
    try:
        return ast.literal_eval(_FLAGS.get(text.lower(), text))
    except (ValueError, SyntaxError, TypeError):
        return text
