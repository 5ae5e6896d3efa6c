from __future__ import annotations

from inspect import getdoc, signature
from textwrap import wrap
from typing import Any

from qladder.cli.algorithms import known, settings, spelt
from qladder.cli.options import Flag
from qladder.cli.output import print_json
from qladder.runtime.display import say


def catalogue(*, json: Flag = False) -> None:
    """List the built-in problems and the algorithms, with their settings.

    ```
    qladder list
    qladder list --json
    ```

    Args:
        json: Print one JSON object.
    """
    from qladder.problems import BUILT_IN

    def entry(thing: object, options: dict[str, str]) -> dict[str, Any]:
        return {"about": (getdoc(thing) or "").splitlines()[0], "options": options}

    problems = {
        name: entry(make, {key: str(p.default) for key, p in signature(make).parameters.items()})
        for name, make in BUILT_IN.items()
    }
    algorithms = {
        name: entry(kind, {key.replace("_", "-"): spelt(v) for key, v in settings(kind).items()})
        for name, kind in known().items()
    }
    if json:
        print_json({"problems": problems, "algorithms": algorithms})
        return
    for heading, entries, form in (
        ("Problems. Change an option with --set. Any Gymnasium id works too.", problems, "{}={}"),
        ("\nAlgorithms, for train and compare.", algorithms, "--{} {}"),
    ):
        say(f"{heading}\n")
        for name, about in entries.items():
            say(f"  {name}", style="bold")
            say(f"    {about['about']}")
            options = (form.format(*pair).replace(" ", "\0") for pair in about["options"].items())
            for line in wrap("  ".join(options), 76, break_on_hyphens=False):
                say("    " + line.replace("\0", " "), style="dim")
