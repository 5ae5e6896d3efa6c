"""The command line. Commands import what they need when run, so that `--help` is quick."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable, Sequence

from cyclopts import App

from qladder import __version__
from qladder.cli.algorithms import with_switches
from qladder.cli.catalogue import catalogue
from qladder.cli.compare import compare
from qladder.cli.demo import demo
from qladder.cli.evaluate import evaluate
from qladder.cli.play import play
from qladder.cli.solve import solve
from qladder.cli.train import train
from qladder.runtime.display import say
from qladder.runtime.errors import Error
from qladder.runtime.progress import announce_compiling

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo,
    "solve": solve,
    "evaluate": evaluate,
    "train": train,
    "compare": compare,
    "play": play,
    "list": catalogue,
}

app = App(
    name="qladder",
    help="Solve and learn sequential decision problems.",
    version=__version__,
    help_format="plaintext",  # the Markdown renderer takes a third of the time to show help
    result_action="return_none",
)
for position, (name, command) in enumerate(COMMANDS.items()):
    app.command(command, name=name, sort_key=position, help_format="markdown")


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack some of a name's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    if arguments is None:  # the process is ours, and collecting would slow its imports and its exit
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    announce_compiling()
    try:
        app(with_switches(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
    except Error as error:
        say(f"Error: {error}", stderr=True)
        sys.exit(1)
    except MemoryError:
        sys.exit(
            "Error: this job does not fit in memory. Make it smaller, or use a larger machine."
        )
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except Exception as error:  # most likely from the user's own function or environment
        if os.environ.get("QLADDER_TRACEBACK"):
            raise
        from traceback import extract_tb

        place = extract_tb(error.__traceback__)[-1]
        sys.exit(
            f"Error: {type(error).__name__} at {place.filename}, line {place.lineno}: {error}\n"
            "Set QLADDER_TRACEBACK=1 to see how it got there."
        )
