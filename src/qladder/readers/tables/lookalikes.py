"""Names that may be one name typed in two ways."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

import numpy as np
import polars as pl

from qladder.model.arrays import Bools
from qladder.model.names import Names

# With more different words than this, names are codes, and nearness says nothing.
MAX_WORDS = 300
EXACT_HINT = "If all the names are right as typed, pass exact_names=True (--exact-names)."


def lookalikes(names: Names) -> list[list[int]]:
    """Groups of positions whose names differ only in case, spacing or stray punctuation."""
    if not isinstance(names[0], str):
        return []
    plain = _simplified(names)
    frame = pl.DataFrame({"plain": plain}).with_row_index().filter(plain.is_duplicated())
    return frame.group_by("plain", maintain_order=True).agg("index")["index"].to_list()


def _simplified(names: Names) -> pl.Series:
    """Each name without the differences that are likely to be slips of the keyboard."""
    unseen = r"\p{Cf}|\x00|\x1b\[[\d;]*m"  # The last is a terminal's colour code.
    typed = names.to_series("name").str.normalize("NFKC").str.replace_all(unseen, "")
    # Signs belong to a name, as in -1, <5 and BBB-. So does a point before a digit.
    text = typed.str.replace_all(r"""^[,;:!?*#_~`'"\s]+|[.,;:!?*#_~`'"/\\\s]+$""", "")
    text = text.str.replace(r"^(-?)0*(\d+)([.,]0+)?$", "$1$2")
    text = text.str.replace(r"^[-.]+(\p{L}{3})", "$1")
    text = text.str.replace(r"(\p{Ll}{3})-$", "$1").str.replace_all(r"(\p{L})[-_](\p{L})", "$1$2")
    text = text.str.replace_all(r"(\D)[\s_]+", "$1").str.replace_all(r"[\s_]+(\D)", "$1")
    text = text.zip_with(text.str.contains(r"^-?\d+$|\p{L}"), typed)
    # The case of one letter often has a meaning, as in the genotypes AA, Aa and aa.
    lower = text.str.to_lowercase()
    one_letter = (lower.str.len_chars() <= 2) & (lower == lower.str.reverse())
    return text.zip_with(one_letter, lower)


def misspellings(names: Names, suspect: Bools) -> Iterator[tuple[int, list[int]]]:
    """Each suspect's position, and those of the other names that it is a letter or two from."""
    if not suspect.any():
        return
    text = names.to_series("name").str.to_lowercase()
    words, digits = text.str.replace_all(r"\d+", "0"), text.str.replace_all(r"\D+", " ")
    if len(every := words.unique(maintain_order=True)) > MAX_WORDS:
        return
    columns = {"words": words, "digits": digits.str.strip_chars(), "suspect": suspect}
    frame = pl.DataFrame(columns).with_row_index()
    doubted = frame.filter("suspect")
    near = [(a, b) for a in doubted["words"].unique() for b in every if is_typo(a, b)]
    pairs = pl.DataFrame(near, {"words": pl.String, "near": pl.String}, orient="row")
    found = doubted.join(pairs, "words").join(frame.rename({"words": "near"}), ["near", "digits"])
    for position, others in found.group_by("index").agg("index_right").sort("index").rows():
        yield position, sorted(others)


def elaborations(names: Names, suspect: Bools, usual: Bools) -> Iterator[tuple[int, list[int]]]:
    """Each suspect's position, and those of the `usual` names it adds words to: "run (late)"."""
    if np.count_nonzero(suspect | usual) <= MAX_WORDS:
        both = np.flatnonzero(suspect | usual).tolist()
        words = {i: set(re.findall(r"\w+", names[i])) for i in both}
        for name in np.flatnonzero(suspect).tolist():
            within = (i for i in np.flatnonzero(usual).tolist() if set() < words[i] < words[name])
            if near := list(within):
                yield name, near


def is_typo(one: str, other: str) -> bool:
    """Whether two names differ by a mistyped word, and not as "stage a" does from "stage b"."""
    words = [re.findall(r"[^\W\d_]+", name) for name in (one, other)]
    a, b = sorted(("".join(w for w in x if w not in y) for x, y in (words, words[::-1])), key=len)
    negated = b.endswith(a) and len(b) > len(a) + 1  # as in paid and unpaid
    # A Roman numeral or a Chinese character is a word in itself.
    if len(b) < 3 or negated or re.fullmatch("[ivx]+", a + b) or max(b) >= "\u2e80":
        return False
    if len(a) == len(b):
        changed = sum(map(str.__ne__, a, b))
        if changed == 1 or (changed == 2 and sorted(a) == sorted(b)):
            return True
    return len(b) - len(a) <= 2 and SequenceMatcher(None, a, b).ratio() >= 0.8
