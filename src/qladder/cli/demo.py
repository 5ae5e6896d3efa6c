"""The `demo` command."""

import io
from pathlib import Path

from qladder.cli.options import Flag
from qladder.runtime.display import say
from qladder.runtime.errors import Error


def demo(*, out: Path = Path("qladder-demo"), overwrite: Flag = False) -> None:
    """Run three studies, on the cliff, snakes and cart-pole. Write their pictures and a report.

    ```
    qladder demo --out pictures
    ```

    Args:
        out: The folder for the pictures and report.html.
        overwrite: Replace files of those names even if qladder did not write them.
    """
    from qladder.cli.demo_studies import STUDIES
    from qladder.runtime.outputs import check_output, write_output
    from qladder.views.page import write_page

    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"Cannot write to {out}: {error.strerror}. Choose another --out.") from None
    check_output(out / "report.html", "report", overwrite)
    chapters = []
    for study in STUDIES:
        chapter, pictures = study()
        chapters.append(chapter._replace(pictures=list(pictures.values())))
        for name, (figure, _) in pictures.items():
            figure.savefig(png := io.BytesIO(), format="png", dpi=130)
            write_output(out / f"{name}.png", "picture", png.getbuffer(), overwrite)
            figure.set_layout_engine("none")  # the report reuses this layout, at half the cost
            say(f"Wrote {out / name}.png")
        say()
    write_page(out / "report.html", "Three studies with qladder", chapters, overwrite)
    say(f"Wrote {out / 'report.html'}")
