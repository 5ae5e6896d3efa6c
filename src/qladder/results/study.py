"""What `compare` returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from qladder.model.arrays import Bools, Floats, Ints
from qladder.model.mdp import Spaces
from qladder.model.policy import Policy
from qladder.results.run import Scores
from qladder.results.statistics import Interval, mean_and_iqm, win_intervals, win_probability
from qladder.results.tables import worth
from qladder.runtime.display import Shown, Table, counted, figure, marked, more, share
from qladder.runtime.errors import Error, check_count, listing
from qladder.runtime.forks import check_usable

if TYPE_CHECKING:
    import polars as pl

MEANINGS = {
    "IQM": "IQM is the mean of the middle half of the seeds.",
    "wins": "Wins is the chance that a run beats one of its strongest rival. Ties count half.",
    "gap": "The gap is from the greedy mean to the optimum.",
    "error": "The error is the root mean square error of the predicted values.",
}
MEASURES = "training", "greedy"
Cell = TypeVar("Cell", np.float64, np.bool_)
Column = list[str | None]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Study(Shown):
    """Several algorithms over the same seeds. Each mapping is keyed by an algorithm's name.

    Attributes:
        problem: A short text that names it.
        grids: For the algorithms that came from a grid: its name, and the settings that it varied.
        steps: The budget, unless it is in `episodes`.
        max_episode_steps: The time limit that held. None for a log or a vector environment.
        spaces: The states and actions, if they are finite.
        returns: Seeds by training episodes. Under a budget of steps, shorter rows end in NaN, and
            a failed seed's row is all NaN.
        greedy: For each seed, what its final greedy policy is worth: on a model the exact start
            value, and on an environment the mean return of fresh episodes. NaN for prediction,
            and for a failed seed.
        never_ends: For each seed, whether that policy may go on for ever where it should end.
        failures: For each seed, why it failed, or "" if it did not.
        seconds: For each seed, how long it trained.
        policies: Seeds by states: the positions of those policies' actions, if they are tables.
        scores: If asked for; each of its `value` and `gap` is seeds by checkpoints.
        optimum: The best start value, if the problem is a model. Both it and `greedy` count only
            the steps within a time limit that is the problem's or the user's.
        versions: `{package: version}`.
    """

    problem: str
    algorithms: Mapping[str, Any]
    grids: Mapping[str, tuple[str, Mapping[str, Any]]]
    seeds: tuple[int, ...]
    steps: int | None
    episodes: int | None
    max_episode_steps: int | None
    spaces: Spaces | None
    discount: float
    minimize: bool
    returns: Mapping[str, Floats]
    greedy: Mapping[str, Floats]
    never_ends: Mapping[str, Bools]
    failures: Mapping[str, tuple[str, ...]]
    seconds: Mapping[str, Floats]
    policies: Mapping[str, Ints]
    scores: Mapping[str, Scores]
    optimum: float | None
    versions: Mapping[str, str]
    notes: tuple[str, ...] = ()

    @property
    def failed(self) -> dict[str, Bools]:
        """For each seed, whether it failed."""
        return {name: np.array([*map(bool, why)]) for name, why in self.failures.items()}

    def policy(self, name: str, seed: int) -> Policy:
        """The greedy policy that one run ended with."""
        if name not in self.algorithms or seed not in self.seeds:
            raise Error(
                f"There is no policy of {name!r} with seed {seed!r}. Choose from "
                f"{listing(self.algorithms)} and the seeds {listing(self.seeds)}."
            )
        position = self.seeds.index(seed)
        if why := self.failures[name][position]:
            raise Error(f"Seed {seed} of {name!r} failed, so choose another. {why}")
        if name not in self.policies or self.spaces is None:
            raise Error(
                f"There is no policy of {name!r}: a study keeps only those that are tables. "
                f"train with seed={seed} repeats the whole run."
            )
        return Policy(self.spaces, self.policies[name][position], discount=self.discount)

    def training_returns(self, name: str, last: int = 100) -> Floats:
        """For each seed, the mean of its `last` episodes; NaN if it failed or finished none."""
        last, table = check_count("last", last), self.returns[name]
        ends = np.count_nonzero(~np.isnan(table), axis=1)
        tails = (row[max(0, end - last) : end] for row, end in zip(table, ends, strict=True))
        return np.array([tail.mean() if len(tail) else np.nan for tail in tails])

    def summary(self, last: int = 100) -> pl.DataFrame:
        """A row for each algorithm, with 95% bootstrap intervals across seeds.

        The training columns are of each seed's `last` episodes, exploration included. The greedy
        ones are of the seeds whose policy ends, and `never_ends` is the share of the others. Both
        leave out the share that `failed`. `iqm` is the mean of the middle half. `beats_best` is the
        least of an algorithm's probabilities in `wins`, and `seconds` the median for a run.
        """
        import polars as pl

        check_usable("polars")
        values, failed, rows = self._ranking_values(last), self.failed, []
        for name in self.algorithms:
            training, training_iqm = _estimates(self.training_returns(name, last))
            ended = self.greedy[name][~self.never_ends[name]]
            greedy, greedy_iqm = (attainable(self, estimate) for estimate in _estimates(ended))
            row = {
                "algorithm": name,
                "seeds": len(self.seeds),
                **_columns(training, "training_return", ""),
                **_columns(training_iqm, "training_iqm", "training_iqm_"),
                **_columns(greedy, "greedy_value", "greedy_"),
                **_columns(greedy_iqm, "greedy_iqm", "greedy_iqm_"),
                "never_ends": float(self.never_ends[name].mean()),
                "failed": float(failed[name].mean()),
                **{f"{m}_beats_best": _beats_best(values[m], name) for m in MEASURES},
                "seconds": float(np.median(self.seconds[name])),
            }
            if self.optimum is not None:
                row["gap"] = abs(self.optimum - greedy.value)
            if name not in self.policies and name in self.scores and not failed[name].all():
                row["error"] = self.scores[name].gap[~failed[name], -1].mean()
            rows.append(row)
        return pl.DataFrame(rows, infer_schema_length=None).fill_nan(None)

    def wins(self, last: int = 100) -> pl.DataFrame:
        """The probability that a run of `algorithm` beats one of `other`, with a 95% interval.

        A tie counts half. A run that failed comes last, as does, by the greedy `measure`, one whose
        policy never ends.
        """
        import polars as pl

        check_usable("polars")
        rows = []
        for measure, standing in self._ranking_values(last).items():
            pairs = list(combinations(standing, 2))
            found = win_intervals([(standing[a], standing[b]) for a, b in pairs])
            for (a, b), (value, low, high) in zip(pairs, found, strict=True):
                rows.append((a, b, measure, value, low, high))
                rows.append((b, a, measure, 1 - value, 1 - high, 1 - low))
        order = {name: position for position, name in enumerate(self.algorithms)}
        rows.sort(key=lambda row: (order[row[0]], order[row[1]]))
        words = dict.fromkeys(("algorithm", "other", "measure"), pl.String())
        numbers = dict.fromkeys(("probability", "low", "high"), pl.Float64())
        return pl.DataFrame(rows, {**words, **numbers}, orient="row")

    def to_frame(self, last: int = 100) -> pl.DataFrame:
        """A row for each run. `training_return` is the mean of its `last` episodes."""

        def joined(arrays: Mapping[str, NDArray[Cell]]) -> NDArray[Cell]:
            return np.concatenate([arrays[name] for name in self.algorithms])

        greedy = joined(self.greedy)
        training = {name: self.training_returns(name, last) for name in self.algorithms}
        frame = self._runs().with_columns(
            training_return=joined(training),
            greedy_value=greedy,
            never_ends=joined(self.never_ends),
            failed=joined(self.failed),
            seconds=joined(self.seconds),
        )
        with np.errstate(invalid="ignore"):
            gap = abs(greedy - (np.nan if self.optimum is None else self.optimum))
        return frame.with_columns(gap=gap).fill_nan(None)

    def episodes_frame(self) -> pl.DataFrame:
        """A row for each training episode. They count from 0, as the columns of `returns` do."""
        runs, episodes, returns = [], [], []
        for position, name in enumerate(self.algorithms):
            seed, episode = np.nonzero(~np.isnan(self.returns[name]))
            runs.append(position * len(self.seeds) + seed)
            episodes.append(episode)
            returns.append(self.returns[name][seed, episode])
        return self._runs()[np.concatenate(runs)].with_columns(
            episode=np.concatenate(episodes), training_return=np.concatenate(returns)
        )

    def _runs(self) -> pl.DataFrame:
        """The columns that say which run a row is of."""
        import polars as pl

        check_usable("polars")
        origins = [self.grids.get(name, (name, {})) for name in self.algorithms]
        columns: dict[str, list[object]] = {"algorithm": list(self.algorithms)}
        columns["family"] = [name for name, _ in origins]
        for setting in varied_settings(self):
            columns[setting] = _cells([varied.get(setting) for _, varied in origins])
        each = np.repeat(np.arange(len(origins)), len(self.seeds))
        return pl.DataFrame(columns)[each].with_columns(seed=np.tile(self.seeds, len(origins)))

    def _ranking_values(self, last: int) -> dict[str, dict[str, Floats]]:
        """By measure and algorithm, a number for each run, of which more is better."""
        names, failed, sign = self.algorithms, self.failed, -1 if self.minimize else 1
        found: dict[str, dict[str, Floats]] = {measure: {} for measure in MEASURES}
        for name in names:
            training, greedy = self.training_returns(name, last), self.greedy[name]
            for measure, values, out in (
                ("training", training, np.isnan(training)),
                ("greedy", greedy, np.isnan(greedy) | self.never_ends[name]),
            ):
                if not np.isnan(values).all() or failed[name].all():
                    found[measure][name] = np.where(out, -np.inf, sign * values)
        return found

    def _headline(self) -> str:
        return f"Study of {marked(self.problem, self.notes)}: {len(self.seeds):,} seeds"

    def _tables(self) -> list[Table]:
        return study_tables(self)


def varied_settings(study: Study) -> list[str]:
    return list(dict.fromkeys(key for _, varied in study.grids.values() for key in varied))


def attainable(study: Study, interval: Interval) -> Interval:
    """An interval for greedy values, cut at the optimum, which no policy passes."""
    value, low, high = interval
    if study.optimum is None or np.isnan(low):
        return interval
    if study.minimize:
        return Interval(value, max(low, min(value, study.optimum)), high)
    return Interval(value, low, min(high, max(value, study.optimum)))


def _estimates(values: Floats) -> tuple[Interval, Interval]:
    return mean_and_iqm(values[~np.isnan(values)])


def _columns(interval: Interval, name: str, prefix: str) -> dict[str, float]:
    return dict(zip((name, f"{prefix}low", f"{prefix}high"), interval, strict=True))


def _beats_best(standing: Mapping[str, Floats], name: str) -> float:
    """An algorithm's chance of beating its strongest rival."""
    others = standing.keys() - {name} if name in standing else ()
    return min((win_probability(standing[name], standing[o]) for o in others), default=np.nan)


def _cells(values: list[object]) -> list[object]:
    """A setting's values as one column: numbers if all are, and else text."""
    given = [value for value in values if value is not None]
    kind: type = str
    if {type(value) for value in given} in ({bool}, {int}):
        return values
    if all(isinstance(value, Real) for value in given):
        kind = float
    return [None if value is None else kind(value) for value in values]


def study_tables(study: Study, most: int = 50, *, wide: bool = False) -> list[Table]:
    """Tables of the training, greedy policies and runs. Unless `wide`, each fits 80 columns."""
    rows = study.summary().head(most).to_dicts()
    rest = more(len(study.algorithms) - most, "algorithm")

    def column(key: str, text: Callable[[float], str | None] = figure) -> Column:
        return [None if row.get(key) is None else text(row[key]) for row in rows]

    def table(caption: str, columns: dict[str, Column], footer: str = "") -> Table:
        kept = {title: cells for title, cells in columns.items() if any(cells)}
        names = [row["algorithm"] for row in rows]
        lines = list(zip(names, *kept.values(), strict=True))
        return Table(["algorithm", *kept], lines, 1, caption, f"{rest} {footer}".strip())

    def estimates(measure: str, mean: str, prefix: str) -> dict[str, Column]:
        def intervals(prefix: str) -> Column:
            return [interval(row[f"{prefix}low"], row[f"{prefix}high"]) for row in rows]

        return {
            "mean": column(mean),
            "95% interval": intervals(prefix),
            "IQM": column(f"{measure}_iqm"),
            "its 95% interval": intervals(f"{measure}_iqm_") if wide else [],
            "wins": column(f"{measure}_beats_best", share),
        }

    paid = marked("cost" if study.minimize else "return", study.notes)
    greedy = f"mean undiscounted {paid} in fresh episodes"
    if study.optimum is not None:
        greedy = f"exact {worth(study.minimize)}"
    tables = [
        table(
            f"Training: the {paid} of the last 100 episodes, exploration included",
            estimates("training", "training_return", ""),
        ),
        table(
            f"Greedy: the final policy's {greedy}, where it ends",
            estimates("greedy", "greedy_value", "greedy_"),
            "" if study.optimum is None else f"The optimum is {study.optimum:.6g}.",
        ),
        table(
            f"Runs: {counted(len(study.seeds), 'seed')} each",
            {
                "gap": column("gap"),
                "error": column("error"),
                "never ends": column("never_ends", share),
                "failed": column("failed", share),
                "seconds each": column("seconds", lambda time: f"{float(f'{time:.2g}'):g}"),
            },
        ),
    ]
    return [table for table in tables if len(table.titles) > 1]


def study_key(tables: list[Table]) -> list[str]:
    """What the less obvious columns mean."""
    return [text for title, text in MEANINGS.items() if any(title in t.titles for t in tables)]


def interval(low: float | None, high: float | None) -> str | None:
    """An interval as text, or None if there is none."""
    return figure(low) and f"{figure(low)} to {figure(high)}"
