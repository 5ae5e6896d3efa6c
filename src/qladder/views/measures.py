"""The three things that a study measures, in one form for its pictures and its finding."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from qladder.model.arrays import Floats
from qladder.results.statistics import Interval, mean_and_iqm
from qladder.results.study import Study, attainable
from qladder.results.tables import worth
from qladder.runtime.errors import Error, suggest

if TYPE_CHECKING:
    from polars import DataFrame

Measure = Literal["training", "greedy", "error"]
MEASURES: tuple[Measure, ...] = "training", "greedy", "error"
# Why a study or a run may lack each.
LACKING = {
    "training": "No episode finished. Train for longer, or with a lower max_episode_steps.",
    "greedy": "No run learned a policy that ends. Try measure='training'.",
    "error": "Only prediction with scores=N has an error. Try measure='greedy'.",
}
# A report asks for a study's wins many times, and on a large grid they are slow.
_wins: WeakKeyDictionary[Study, DataFrame] = WeakKeyDictionary()


class Standing(NamedTuple):
    """One algorithm by one measure: the seeds that count, and their mean."""

    name: str
    sample: Floats
    mean: Interval


def wins_of(study: Study, name: str, measure: Measure) -> DataFrame:
    """One algorithm's rows of `study.wins()`."""
    if study not in _wins:
        _wins[study] = study.wins()
    return _wins[study].filter(algorithm=name, measure=measure)


def check_measure(measure: object) -> None:
    if measure not in MEASURES:
        hint = suggest(measure, MEASURES) or " Choose 'training', 'greedy' or 'error'."
        raise Error(f"There is no measure {measure!r}.{hint}")


def label(measure: Measure, minimize: bool) -> str:
    """A measure in words."""
    return {
        "training": f"{'cost' if minimize else 'return'} while training",
        "greedy": f"{worth(minimize)} of the greedy policy",
        "error": "error of the values",
    }[measure]


def predicts(study: Study, name: str) -> bool:
    """Whether an algorithm of the study learned values and no policy."""
    return bool(np.isnan(study.greedy[name]).all() and not study.never_ends[name].any())


def standings(study: Study, measure: Measure) -> list[Standing]:
    """The algorithms that have the measure, in the study's order, with its summary's intervals."""
    check_measure(measure)
    found = []
    for name in study.algorithms:
        if measure == "training":
            sample = study.training_returns(name)
        elif measure == "greedy":
            sample = study.greedy[name][~study.never_ends[name]]
        elif name in study.scores and predicts(study, name) and not all(study.failures[name]):
            sample = study.scores[name].gap[:, -1]
        else:
            continue
        if len(sample := sample[~np.isnan(sample)]):
            mean = mean_and_iqm(sample)[0]
            mean = attainable(study, mean) if measure == "greedy" else mean
            found.append(Standing(name, sample, mean))
    return found


def ranked(study: Study, measure: Measure) -> list[Standing]:
    """The standings from the best mean to the worst. Means of under half the seeds come last."""
    sign = 1 if study.minimize or measure == "error" else -1

    def place(one: Standing) -> tuple[bool, float, int]:
        rounded = float(f"{one.mean.value:.9g}")
        return 2 * len(one.sample) < len(study.seeds), sign * rounded, -len(one.sample)

    return sorted(standings(study, measure), key=place)


def optimum_of(study: Study, measure: Measure) -> float | None:
    """The optimum, if it bounds the measure. It bounds undiscounted returns only at discount 1."""
    comparable = measure == "greedy" or (measure == "training" and study.discount == 1)
    known = study.optimum is not None and np.isfinite(study.optimum)
    return study.optimum if comparable and known else None
