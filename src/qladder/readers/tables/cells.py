"""Parsing a table's cells as names, numbers and flags."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from unicodedata import normalize

import numpy as np
import polars as pl

from qladder.model.arrays import Bools, Floats, Ints
from qladder.model.names import Names
from qladder.readers.tables.columns import categorical, ignore_hint
from qladder.readers.tables.rows import Rows
from qladder.runtime.errors import suggest
from qladder.runtime.export import FORMULA

_INTEGER = r"^(0|-?[1-9][0-9]{0,17})$"
_DATE = r"^\d{4}-\d\d-\d\d"
# 1,234 or 1.234: a thousand or so, or one and a bit.
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:([.,])\d{3})(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
# The two sides of the comma in 1,150 or $1,150.50.
_THOUSANDS, _UNITS = r"^\W*[1-9]\d{0,2}$", r"^\d{3}(\.\d+)?\W*$"
_NOISE = str.maketrans("\u2212\u2013", "--", " \u00a0\u202f'")
_NOISE |= {ord(plain) + 0xFEE0: ord(plain) for plain in "0123456789.,-/%"}  # full-width forms
# Digits may be spaced in threes. Any other gap, as in 1 1/2, is not just noise.
_GAP = re.compile(r"\d[\s']+(?!\d{3}(?![\d/]))\d")
_CODES = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|PLN|CZK|SEK|NOK|DKK|Rs|kr"
CURRENCY = rf"(?:(?:US|R|C|A)?[$€£¥\uffe5₹元₽₩₺]|zł|Kč|\b(?:{_CODES})\.?)"
_NIL = re.compile(rf"\s*({CURRENCY}\s*[-\u2013]+|[-\u2013]+\s*{CURRENCY})\s*")  # zero, as in $-
_NO_CENTS = r"([.,])-+$"  # as in 900,-
_TRUE = "true yes y t 1 1.0 x ✓ ✔ wahr vrai verdadero ja oui sí sì sim tak да 是 はい 예"
_FALSE = "false no n f 0 0.0 falsch faux falso nein nee non não nie нет 否 いいえ 아니오"
_FALSE += " continue non-terminal"
ENDINGS = ["end", "ends", "ended", "done", "stop", "final", "terminal", "terminated", "absorbing"]
FLAGS = dict.fromkeys([*_TRUE.split(), *ENDINGS], True) | dict.fromkeys(_FALSE.split(), False)
# What stands in a cell of a workbook whose formula has no result.
UNCOMPUTED = "=(a formula with no result)"
# What programs and people write for a missing value, in lower case.
MISSING = {"na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat", "null", "\\n", "missing"}
MISSING |= {"(blank)", "(null)", "undefined", "?", "??", "???", ".", "tbd", "k.a.", "no data"}
MISSING |= {f"not {word}" for word in ("recorded", "available", "known", "applicable", "reported")}
MISSING |= {"unbekannt", "inconnu", "desconocido", "неизвестно", "不明", "未知"}
MISSING |= {"#value!", "#ref!", "#div/0!", "#name?", "#num!", "#null!"}
# These may mean that too, but are as often names: for doing nothing, say.
NOTHING = {"none", "nil", "unknown", "-", "--", "---", "\u2013", "\u2014"}
PLACEHOLDERS = MISSING | NOTHING


def names(rows: Rows, kind: str, *roles: str, blanks: bool = False) -> tuple[Names, list[Ints]]:
    """The names that some columns share, and each cell's position among them.

    Plain integers give ints, sorted. Anything else gives strings, in order of first appearance.
    An empty cell is refused, or with `blanks` gets the position -1.
    """
    given = _unify_numbers([rows.frame[role] for role in roles])
    if not blanks:
        for role, cells in zip(roles, given, strict=True):
            rows.refuse_any(cells.is_null(), role)
    columns = [_factorize(cells) for cells in given]
    typed = pl.concat([distinct for distinct, _ in columns])
    if any(len(cells) and cells.str.contains(_INTEGER).all() for cells, _ in columns):
        # pandas writes a column of integers that has a blank as 1.0, 2.0 and so on.
        typed = pl.concat(
            cells.str.strip_suffix(".0") if cells.str.contains(r"^-?\d+\.0$").all() else cells
            for cells, _ in columns
        )
    if typed.str.contains(_INTEGER).all():
        typed = typed.cast(pl.Int64)
        known = shown = typed.unique().sort()
    else:
        if rows.separator is not None:
            typed = typed.str.replace(f"^'({FORMULA})", "$1")
        # An accent is the same whether it is stored with its letter or after it.
        spelt, typed = typed, typed.str.normalize("NFC")
        known, shown = (column.filter(typed.is_first_distinct()) for column in (typed, spelt))
    found = typed.replace_strict(known, pl.int_range(len(known), eager=True), return_dtype=pl.Int32)
    parts = np.split(found.to_numpy(), np.cumsum([len(distinct) for distinct, _ in columns]))
    codes = [expand(part) for (_, expand), part in zip(columns, parts, strict=False)]
    return Names(kind, shown.to_list()), codes


def positions(rows: Rows, role: str, known: Names, *, blanks: bool = False) -> Ints:
    """Each cell's position among a model's names. They match as text, so (0, 1) reads back."""
    typed, (codes,) = names(rows, known.kind, role, blanks=blanks)
    by_text = {text.strip(): position for position, text in enumerate(known.to_text())}
    texts = list(map(str, typed))
    if unknown := [text for text in texts if text not in by_text]:
        # Each format spells floats, flags and dates in its own way.
        exact = {normalize("NFC", text): position for text, position in by_text.items()}
        loose = {_canonical(str(name)): i for i, name in enumerate(known) if _spelling_varies(name)}
        near = {t: exact.get(normalize("NFC", t), loose.get(_canonical(t))) for t in unknown}
        by_text |= {text: position for text, position in near.items() if position is not None}
    for code, text in enumerate(texts):
        if text not in by_text:
            remedy = f"The model has no such {known.kind}.{suggest(text, by_text)}"
            rows.refuse_any(codes == code, role, remedy)
    return np.array([*(by_text[text] for text in texts), -1])[codes]


def _spelling_varies(name: object) -> bool:
    return isinstance(name, bool | float) or re.match(_DATE, str(name)) is not None


def _canonical(text: str) -> str:
    try:
        return f"{float(text):.15g}"
    except ValueError:
        return text.lower().removesuffix(" 00:00:00")


def typed_names(known: Names, chosen: object) -> object:
    """The user's names with "3" turned into the name 3, as a command line needs."""
    if isinstance(chosen, str):
        whole = chosen not in known and chosen.removeprefix("-").isdecimal()
        return int(chosen) if whole else chosen
    if isinstance(chosen, list | set):
        return type(chosen)(typed_names(known, name) for name in chosen)
    return chosen


def numbers(rows: Rows, role: str, *, blanks: bool = False) -> Floats:
    """A column of numbers, typed as 0.25, 0,25, 25%, 1/4 or 1,250.00.

    With `blanks`, a cell that is empty or says that it is missing gives NaN.
    """
    cells = rows.frame[role]
    if isinstance(cells.dtype, pl.Categorical | pl.Enum | pl.Null):
        cells = cells.cast(pl.String)
    if cells.dtype != pl.String and not cells.dtype.is_numeric():
        raise rows.refuse(0, role, "Give a number.")
    values = cells.cast(pl.Float64, strict=False)
    if cells.dtype == pl.String:
        doubtful = cells.filter(values.is_null() | cells.str.contains(f"^{_AMBIGUOUS.pattern}$"))
        if texts := doubtful.drop_nulls().unique(maintain_order=True).to_list():
            mark = _checked_mark(rows, role, cells, texts)
            parsed = {text: parse_number(text, mark) for text in texts}
            parsed |= {text: math.nan for text in texts if blanks and is_placeholder(text)}
            values = cells.replace_strict(parsed, default=values, return_dtype=pl.Float64)
    if values.null_count() > (cells.null_count() if blanks else 0):
        row = (values.is_null() & (cells.is_not_null() | (not blanks))).arg_true()[0]
        remedy = "Give a number, such as 0, 0.25, 25% or 1/4."
        if re.match(_DATE, str(cells[row])):
            remedy = "A spreadsheet takes 1/4 for a date. Type =1/4 or 0.25."
        raise rows.refuse(row, role, remedy)
    return values.to_numpy(writable=True)


def _checked_mark(rows: Rows, role: str, cells: pl.Series, texts: list[str]) -> str | None:
    """The decimal mark, if `texts` need one. Two currencies, or an unclear mark, are refused."""
    signs = {found[0]: text for text in texts if (found := re.search(CURRENCY, text))}
    if len(signs) > 1:
        remedy = "Other cells are in another currency. Convert them."
        rows.refuse_any(cells.eq_missing(list(signs.values())[1]), role, remedy)
    unclear = [text for text in texts if _AMBIGUOUS.fullmatch(_strip_number(text))]
    mark = _decimal_mark(rows, cells, unclear) if unclear else None
    if unclear and mark is None:
        remedy = "Its mark may be decimal or for thousands. Drop it, or add a last digit."
        rows.refuse_any(cells.eq_missing(unclear[0]), role, remedy)
    return mark


def is_placeholder(text: str) -> bool:
    return text.casefold() in PLACEHOLDERS


def placeholders(text: pl.Series) -> pl.Series:
    """Which cells hold a word such as "n/a" or "none"."""
    return text.str.to_lowercase().is_in(PLACEHOLDERS)


def flags(rows: Rows, role: str) -> Bools:
    """A column of true and false. An empty cell is false, and so is a missing column."""
    if role not in rows:
        return np.zeros(len(rows), bool)
    if rows.frame[role].dtype == pl.Boolean:
        return rows.frame[role].fill_null(False).to_numpy()
    distinct, expand = _factorize(*_unify_numbers([rows.frame[role]]))
    meaning = expand(np.array([FLAGS.get(cell.casefold(), 2) for cell in distinct], np.int32))
    rows.refuse_any(meaning == 2, role, f"Give true or false. {ignore_hint(rows.titles[role])}")
    return np.equal(meaning, 1)


def _unify_numbers(columns: list[pl.Series]) -> list[pl.Series]:
    """Columns of names with their numbers all whole or else all floats, so that 1 meets 1.0."""
    columns = [cells.fill_nan(None) if cells.dtype.is_float() else cells for cells in columns]
    floats = [cells for cells in columns if cells.dtype.is_float()]
    if all((cells.abs() < 2**53).all() and (cells == cells.floor()).all() for cells in floats):
        return [cells.cast(pl.Int64) if cells.dtype.is_float() else cells for cells in columns]
    return [cells.cast(pl.Float64) if cells.dtype.is_integer() else cells for cells in columns]


def _factorize(cells: pl.Series) -> tuple[pl.Series, Callable[[Ints], Ints]]:
    """A column's distinct cells as text, and a map from a number for each to one for each row."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Duration, pl.Binary):
        texts = [None if cell is None else str(cell) for cell in cells.to_list()]
        cells = pl.Series(texts, dtype=pl.String)
    fits = cells.dtype.is_integer() and cells.dtype not in (pl.Int128, pl.UInt128)
    if not (fits or isinstance(cells.dtype, pl.Categorical)):
        cells = cells.cast(pl.String).cast(categorical())
    distinct = cells.unique(maintain_order=True).drop_nulls()

    def expand(numbers: Ints) -> Ints:
        codes, keys = cells.to_physical(), distinct.to_physical().to_numpy()
        if not len(keys) or keys.min() < 0 or keys.max() > 1000 + 4 * len(cells):
            return codes.replace_strict(keys, numbers, default=-1, return_dtype=pl.Int32).to_numpy()
        lookup = np.full(int(keys.max()) + 2, -1, np.int32)
        lookup[keys] = numbers
        return pl.Series(lookup).gather(codes).fill_null(-1).to_numpy()

    return distinct.cast(pl.String), expand


def _strip_number(text: str) -> str:
    """A number without its currency or spaces, and with a plain minus sign."""
    text = re.sub(CURRENCY, "", text).translate(_NOISE)
    if text.startswith("(") and text.endswith(")"):  # an accountant's minus
        text = "-" + text[1:-1]
    return re.sub(_NO_CENTS, r"\g<1>00", text)


def decimal_marks(cells: pl.Series) -> set[str]:
    """Which of "." and "," some cell of a column shows to be the decimal mark."""
    bare = cells.unique().str.replace_all(rf"{CURRENCY}|[^-+0-9.,/e]", "")
    bare = bare.str.replace(_NO_CENTS, "")
    clear = bare.filter(~bare.str.contains(f"^{_AMBIGUOUS.pattern}$|\\..*\\.|,.*,"))
    return set(clear.str.extract(r"([.,])[^.,]*$").drop_nulls().unique())


def _decimal_mark(rows: Rows, cells: pl.Series, unclear: list[str]) -> str | None:
    """The decimal mark of a column with cells such as 1.500, or None if that is left open."""
    if own := decimal_marks(cells):
        return own.pop() if len(own) == 1 else None
    amounts = (rows.frame[role] for role in ("probability", "reward", "cost") if role in rows)
    texts = [column for column in amounts if column.dtype == pl.String]
    shown = {mark for column in texts for mark in decimal_marks(column)}
    commas = rows.separator == ";" or any(column.str.contains(",").any() for column in texts)
    if len(shown) > 1 or (commas and not shown):
        return None
    mark = shown.pop() if shown else "."
    # Other columns are weak evidence against money with three decimals, or 1.500 beside 900.
    decimals = [text for text in unclear if mark in text]
    plain = cells.unique().str.replace_all(rf"{CURRENCY}|[\s()]|[.,]-+", "")
    largest = max(plain.cast(pl.Int64, strict=False).drop_nulls().abs(), default=0)
    padded = any(_strip_number(text).endswith("0") for text in decimals)
    grouped = (1 if padded else 100) <= largest < 1000
    return None if decimals and (grouped or re.search(CURRENCY, decimals[0])) else mark


def parse_number(text: str, mark: str | None = None) -> float | None:
    """The number in a cell, or None. 1.500 is read by the decimal `mark`, or else as 1.5."""
    if _NIL.fullmatch(text):
        return 0.0
    if _GAP.search(text):
        return None
    text = _strip_number(text)
    if text.endswith("%"):
        text = text[:-1] + "/100"
    parts = []
    for part in text.split("/", 1):
        grouped = _GROUPED.fullmatch(part)
        if grouped and not (_AMBIGUOUS.fullmatch(part) and mark in (grouped[1], None)):
            part = part.replace(grouped[1], "")
        parts.append(part.replace(",", "."))
    try:
        return float(Decimal(parts[0]) / Decimal(parts[1] if parts[1:] else 1))
    except (ArithmeticError, ValueError):
        return None


def check_split_numbers(rows: Rows, role: str, beside: pl.Series) -> None:
    """Refuse an unquoted 1,150, whose last digits have run into an unused column of notes."""
    head = beside.head(1000)
    if not beside.count() or 2 * head.str.contains(r"^\W*\d").sum() > len(head) >= 20:
        return
    amounts = rows.frame[role].cast(pl.String).str.strip_suffix(".0")
    split = (beside.str.contains(_UNITS) & amounts.str.contains(_THOUSANDS)).fill_null(False)
    if 0 < split.sum() == beside.str.contains(r"^\W*\d[\d.]*\W*$").sum() < len(beside):
        row = split.arg_true()[0]
        doubt = f"The next cell holds {beside[row]!r}, which may be its last digits."
        remedy = f"If so, drop the comma. If not, the column is {beside.name!r}."
        raise rows.refuse(row, role, f"{doubt} {remedy} {ignore_hint(beside.name)}")
