from __future__ import annotations

from pathlib import Path

from qladder.cli.output import announce_compiling
from qladder.core.errors import Error


def demo(*, out: Path = Path("qladder-demo")) -> None:
    """Run the cliff and snakes studies: print their tables and draw their pictures.

    Args:
        out: The folder for the pictures.
    """
    from qladder.cli.studies import cliff_study, snakes_study
    from qladder.views.terminal import say

    announce_compiling()
    try:
        out.mkdir(parents=True, exist_ok=True)
        for study in (cliff_study, snakes_study):
            for name, figure in study().items():
                figure.savefig(out / f"{name}.png", dpi=130)
                say(f"Wrote {out / name}.png")
            say()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(f"Cannot write to {out}: {error.strerror}. Choose another --out.") from None
