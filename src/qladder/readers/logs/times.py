"""Reading a column of steps, dates or times, and finding the periods that it skips."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from qladder.model.arrays import Bools, Floats, Ints
from qladder.readers.tables import cells, contents
from qladder.readers.tables.columns import ignore_hint
from qladder.readers.tables.rows import Rows
from qladder.runtime.errors import Error

_DAY = r"^(\d{4}|\d\d?)[-/. ](\d\d?|[A-Za-z]{3})[-/. ](\d{4}|\d\d?)(?:[T ]+|$)"
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?i)\b({'|'.join(_MONTHS)})[a-z]*\.?"
_PERIOD = r"^\d{4}\s*([-/年]\d|\. \d|[-/]?(K?W|[QM]) ?\d)|^(Q\d|\d\d?/)\W*\d{4}$"
_PERIOD += r"|^(0?[1-9]|1[0-2])[-.](19|20)\d\d$"
# Digits alone: the year first, or else last.
_PACKED = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])?$", r"^[0-3]?\d[0-3]\d(19|20)\d\d$"
_SHORT_YEAR = r"^(\d\d?[-/. ](?:\d\d?|[A-Za-z]{3})[-/. ])"
_DATED = rf"{_DAY}|{_PERIOD}|^\d\d?[A-Za-z]{{3}}\d{{4}}|^[\w, -]{{0,14}}{_MONTH}[-/ ]\d"
_CLOCK = r"(?i)^(\d\d?)[:h](\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?$"
# A count with a label, such as W07 or Week 7.
_NUMBERED = r"^(\p{L}[\p{L} #_-]*)(\d+)$"
# Other ways to write a day, each with its plain form.
_DATE_FORMS = (
    (r"^(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", ""),
    (_MONTH, "$1"),
    (r"^([A-Za-z]{3}) (\d\d?),? (\d{4}),?", "$2-$1-$3"),
    (r"^([A-Za-z]{3})[-/ ](\d{4})$", "1-$1-$2"),
    (r"^(\d\d?)([A-Za-z]{3})(\d{4})", "$1-$2-$3"),
    (_SHORT_YEAR + r"([7-9]\d)\b", "${1}19$2"),
    (_SHORT_YEAR + r"(\d\d)\b", "${1}20$2"),
    (r"^(\d{4})\. (\d\d?)\. (\d\d?)\.?", "$1-$2-$3"),
    (r"^(\d{4})\W?K?W ?", "$1-W"),
    (r"^(\d\d?)(\d\d)((?:19|20)\d\d)$", "$1-$2-$3"),
    (r"^(\d{4})(\d\d)$", "$1-$2"),
    (r"^(\d{4})年(\d\d?)月(\d\d?)日", "$1-$2-$3"),
    (r"^(\d{4})[-/年M](\d\d?)月?$", "$1-$2-01"),
    (r"^(\d\d?)[-/.](\d{4})$", "$2-$1-01"),
    (r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3"),
    (r"^Q(\d)\W*(\d{4})$", "${2}Q$1"),
    *((rf"^(\d{{4}})\W?Q{quarter + 1}$", f"$1-{3 * quarter + 1}-01") for quarter in range(4)),
)


class Times(NamedTuple):
    """A column that orders a log, as numbers that rise with time.

    Attributes:
        dated: Whether it holds dates or times of day, so that `values` are days since 1970.
        clock: The title of a second column, if the time of day came from one.
    """

    title: str
    values: Floats
    dated: bool
    clock: str | None = None

    def take(self, rows: Ints | slice) -> Times:
        return self._replace(values=self.values[rows])

    def ties(self, episode: Ints | None) -> Ints:
        """The rows that repeat a time of their episode."""
        rows = sorted_rows(episode, self.values)
        linked = same_episode(None if episode is None else episode[rows], len(self.values))
        tied = 1 + np.flatnonzero(linked & (np.diff(self.values[rows]) == 0))
        return tied if isinstance(rows, slice) else rows[tied]

    def gaps(self, linked: Bools) -> Bools | None:
        """After which `linked` rows these sorted times skip a period; None if they keep none."""
        waits = np.diff(self.values)
        usual = waits[:1_000_000][linked[:1_000_000]]
        if not len(usual := usual[usual > 0]):
            return None
        low = np.quantile(usual, 0.1, method="lower")
        near = usual[(low < 1.5 * usual) & (usual < 1.5 * low)]
        period = float(np.quantile(near, 0.5, method="lower"))
        gaps = linked & (waits > 1.5 * period)
        if self.dated and period < 4 and gaps.any():
            closed = gaps & _is_closed(self.values, period, 1 if period < 0.7 else 7)
            gaps, usual = gaps & ~closed, waits[linked & ~closed & (waits > 0)]
        periods = usual / period
        ones = np.count_nonzero(np.round(periods) == 1)
        regular = np.mean(np.abs(periods - np.maximum(1, np.round(periods))) <= 0.3)
        # One step, or a week or more, is a period at first sight. Any other must recur.
        recurs = ones >= (3 if (periods % 1 == 0).all() else 10)
        plain = period >= 7 if self.dated else period == 1
        return gaps if regular >= 0.75 and 5 * ones >= len(usual) and (plain or recurs) else None


def same_episode(episode: Ints | None, count: int) -> Bools:
    return np.ones(count - 1, bool) if episode is None else episode[1:] == episode[:-1]


def sorted_rows(episode: Ints | None, times: Floats | None) -> Ints | slice:
    """The rows by episode and then by time, or a slice of all if they stand so. Ties stay put."""
    keys = [key for key in (times, episode) if key is not None]
    if not keys:
        return slice(None)
    rising = np.ones(len(keys[0]) - 1, bool) if times is None else times[1:] >= times[:-1]
    if episode is not None:
        rising = (episode[1:] > episode[:-1]) | (rising & (episode[1:] == episode[:-1]))
    return slice(None) if rising.all() else np.lexsort(keys)


def read_times(rows: Rows, role: str) -> Times:
    """Read a column of numbers, numbered labels such as "Week 7", or dates and times."""
    column, title = rows.frame[role], rows.titles[role]
    rows.refuse_any(column.is_null(), role)
    if isinstance(column.dtype, pl.Categorical | pl.Enum):
        column = column.cast(pl.String)
    if _holds_dates(column) and not column.dtype.is_temporal():
        column = _parse_dates(rows, role, column.cast(pl.String))
    elif _holds_clock(column):
        return Times(title, _time_of_day(column), True)
    if column.dtype.is_temporal():
        unit = pl.Duration("us") if column.dtype == pl.Duration else pl.Datetime("us")
        return Times(title, column.cast(unit).to_physical().to_numpy() / 86_400e6, True)
    if column.dtype == pl.String and _is_counter(column):
        months = {month: str(number) for number, month in enumerate(_MONTHS, 1)}
        named = column.str.extract(f"^{_MONTH}$").str.to_lowercase().replace(months)
        counts = column.str.extract(_NUMBERED, 2).fill_null(named).fill_null(column)
        rows = rows.with_cells(role, counts)
    values = cells.numbers(rows, role)
    rows.refuse_any(~np.isfinite(values), role, "Give a finite number.")
    return Times(title, values, False)


def unused_times(rows: Rows) -> Iterator[tuple[pl.Series, Times | Error]]:
    """Each unused column that could give an order, with its times or the fault in its dates."""
    for column in rows.unused:
        dated = _holds_dates(column)
        if dated and 2 * contents.as_text(column).count() <= len(column):
            continue  # the date of something that happens now and then
        if dated or contents.holds_numbers(column) or _is_counter(column) or _holds_clock(column):
            try:
                yield column, read_times(rows.with_role("step", column), "step")
            except Error as error:
                if dated:
                    yield column, error


def titled_times(rows: Rows, role: str, episode: Ints | None) -> Times:
    """The times in the step or timestamp column. A step that an episode repeats is refused."""
    time = read_times(rows, role)
    if role == "step" and not time.dated and len(tied := time.ties(episode)):
        remedy = (
            "Its episode has that step already. Drop or renumber one. If it takes a further "
            "column to tell episodes apart, name both: columns={'episode': ['site', 'id']}."
        )
        raise rows.refuse(int(tied[0]), role, remedy)
    return with_clock(rows, time, episode)


def with_clock(rows: Rows, time: Times, episode: Ints | None) -> Times:
    """Plain dates with the time of day from a column of its own, if they tie without it."""
    clocks = [column for column in rows.unused if _holds_clock(column)] if time.dated else []
    if len(clocks) != 1 or (time.values % 1).any() or not time.ties(episode).size:
        return time
    return time._replace(values=time.values + _time_of_day(clocks[0]), clock=clocks[0].name)


def _holds_dates(column: pl.Series) -> bool:
    if column.dtype.is_temporal():
        return column.dtype != pl.Time
    first = contents.sample(column)
    packed = any(first.str.contains(pattern).all() for pattern in _PACKED)
    return bool(len(first) and (packed or 2 * first.str.contains(_DATED).sum() > len(first)))


def _holds_clock(column: pl.Series) -> bool:
    first = contents.sample(column)
    return bool(len(first) and first.str.contains(_CLOCK).all())


def _time_of_day(column: pl.Series) -> Floats:
    """Clock times as shares of the day. A blank is midnight."""
    *parts, half = contents.as_text(column).str.extract_groups(_CLOCK).struct.unnest()
    hours = pl.DataFrame(parts).cast(pl.Float64).fill_null(0).to_numpy() @ [1, 1 / 60, 1 / 3600]
    afternoon = (half.str.to_lowercase() == "pm").fill_null(False).to_numpy()
    return np.asarray(np.where(half.is_null().to_numpy(), hours, hours % 12 + 12 * afternoon) / 24)


def _is_counter(column: pl.Series) -> bool:
    """Whether a column counts in words: by one label and a number, or by the names of months."""
    first = contents.sample(column)
    labels = first.str.extract(_NUMBERED, 1)
    labelled = not labels.has_nulls() and labels.n_unique() == 1
    return bool(len(first) and (labelled or first.str.contains(f"^{_MONTH}$").all()))


def combine_times(parts: Sequence[Times]) -> pl.Series:
    """One count from several, coarsest first: years and months, say. Or a date with its time."""
    values = parts[0].values
    for part in parts[1:]:
        radix = 1 if part.dated and part.values.max() < 1 else np.ptp(part.values) + 1
        values = values * radix + part.values
    dated = parts[0].dated and radix == 1
    return pl.Series(np.round(values * 86_400e6).astype("datetime64[us]") if dated else values)


def _parse_dates(rows: Rows, role: str, text: pl.Series) -> pl.Series:
    """Parse dates by the one order of day and month that fits the whole column."""

    def refuse(row: int, remedy: str) -> Error:
        return rows.refuse(row, role, f"{remedy} {ignore_hint(rows.titles[role])}")

    if re.match(r"\d\d[-/]\d\d?[-/]\d\d?\b", text[0]):
        first_part, middle = text.str.extract_groups(r"^(\d+)\D(\d+)").struct.unnest()
        if first_part.n_unique() <= 12 and (middle.cast(pl.Int64) <= 12).all():
            raise refuse(0, "Its year may come first or last. Write the dates as 2024-03-01.")
    if not re.match(r"\d{4}-\d\d-\d\d", text[0]):
        for pattern, plain in _DATE_FORMS:
            text = text.str.replace(pattern, plain)
    first = text[0]
    if re.fullmatch(r"\d{4}\W?W\d\d?", first):
        days, text = ["%G-%V-%u"], text.str.replace(r"\W?W(\d+)$", "-$1-1")
    elif re.match(r"\d{4}", first):
        days = ["%Y-%m-%d"]
    elif not re.match(r"\d\d?\W\w+\W\d{4}", first):
        raise refuse(0, "Give numbers, or dates with their year: 2024-03-01 14:30.")
    else:
        days = ["%d-%m-%Y"] if re.match(r"\d+\.", first) else ["%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y"]
    if not text.str.contains(r"^\d{4}-\d\d-\d\d \d\d:\d\d:").all():
        # Some cells may go without the seconds, or without the time.
        text = text.str.replace(_DAY, "${1}-${2}-${3} ").str.replace(" $", " 00:00")
        text = text.str.replace(r"( \d\d?:\d\d)([^:]|$)", "${1}:00${2}")
    clocks = ["%H:%M:%S%.f" + ("%#z" if re.search(r":.*[-+Z]", first) else "")]
    if text.str.contains("[AP]M$").any():
        clocks.append("%I:%M:%S %p")

    def read(day: str) -> pl.Series:
        tries = (text.str.to_datetime(f"{day} {clock}", strict=False) for clock in clocks)
        return pl.select(pl.coalesce(*tries)).to_series()

    best, *rivals = sorted(map(read, days), key=pl.Series.null_count)
    if best.has_nulls():
        remedy = "Give dates that are all written one way, best as 2024-03-01 14:30."
        raise refuse(best.is_null().arg_true()[0], remedy)
    if rivals and not rivals[0].has_nulls() and len(differ := (best != rivals[0]).arg_true()):
        remedy = "Its day or its month may come first. Write the dates as 2024-03-01."
        raise refuse(differ[0], remedy)
    return best


def _is_closed(values: Floats, period: float, cycle: int) -> Bools:
    """Whether each gap spans only hours or weekdays at which the log never has a row."""
    if np.ptp(values) < 1.5 * cycle:
        return np.zeros(len(values) - 1, bool)
    phases = np.unique(values % cycle)
    phases, start = np.append(phases, phases + cycle), values[:-1] % cycle
    ends = start + period / 2, start + np.diff(values) - period / 2
    return np.greater_equal(*(np.searchsorted(phases, end) for end in ends))
