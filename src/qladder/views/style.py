"""What all views share."""

from __future__ import annotations

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")


def printable(name: object) -> str:
    """A name as text, with any control characters spelt out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(name))


def literal(name: object) -> str:
    """A name as text that Matplotlib will not take for mathematics."""
    return printable(name).replace("$", r"\$")
