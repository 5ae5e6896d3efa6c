from __future__ import annotations

from pathlib import Path

from qladder.core.errors import Error


def demo(*, out: Path = Path("qladder-demo")) -> None:
    """Run three studies, on the cliff, snakes and cart-pole. Write their pictures and a report.

    ```
    qladder demo --out pictures
    ```

    Args:
        out: The folder for the pictures and report.html.
    """
    from qladder.cli.demo_studies import STUDIES
    from qladder.core.files import atomic
    from qladder.views.page import write_page
    from qladder.views.terminal import say

    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"Cannot write to {out}: {error.strerror}. Choose another --out.") from None
    chapters = []
    for study in STUDIES:
        chapter, pictures = study()
        chapters.append(chapter._replace(pictures=list(pictures.values())))
        for name, (figure, _) in pictures.items():
            with atomic(out / f"{name}.png") as file:
                figure.savefig(file, format="png", dpi=130)
            figure.set_layout_engine("none")  # the report reuses this layout, at half the cost
            say(f"Wrote {out / name}.png")
        say()
    write_page(out / "report.html", "Three studies with qladder", chapters)
    say(f"Wrote {out / 'report.html'}")
