from __future__ import annotations

from inspect import getdoc, signature

from qladder.cli.algorithms import settings, spelt


def catalogue() -> None:
    """List the built-in problems and the algorithms, with their settings."""
    from qladder.problems import BUILT_IN
    from qladder.tabular.algorithms import ALGORITHMS
    from qladder.views.terminal import say

    def entry(name: str, thing: object, options: list[str]) -> None:
        say(f"  {name}", style="bold")
        say(f"    {(getdoc(thing) or '').splitlines()[0]}")
        if options:
            say(f"    {'  '.join(options)}", style="dim")

    say("Problems. Change an option with --set NAME=VALUE. Any Gymnasium id works too.\n")
    for name, make in BUILT_IN.items():
        entry(name, make, [f"{key}={p.default}" for key, p in signature(make).parameters.items()])
    say("\nAlgorithms, for train and compare.\n")
    for name, kind in ALGORITHMS.items():
        flags = settings(kind).items()
        entry(name, kind, [f"--{key.replace('_', '-')} {spelt(value)}" for key, value in flags])
