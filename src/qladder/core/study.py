"""What `compare` returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from qladder.core.arrays import Bools, Floats, Ints
from qladder.core.errors import Error, check_count, listing
from qladder.core.model import Spaces
from qladder.core.policy import Policy
from qladder.core.runs import Scores

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Study:
    """Several algorithms over the same seeds. Each mapping is keyed by an algorithm's name.

    Attributes:
        returns: Seeds by training episodes. Under a budget of steps, shorter rows end in NaN.
        greedy: For each seed, what its final greedy policy is worth: on a model the exact start
            value, and on an environment the mean return of fresh episodes. NaN for prediction.
        never_ends: For each seed, whether that policy may go on for ever where others can end.
        policies: Seeds by states: the positions of those policies' actions.
        scores: If asked for; each of its `value` and `gap` is seeds by checkpoints.
        optimum: The best start value, if the problem is a model.
    """

    algorithms: Mapping[str, Any]
    seeds: tuple[int, ...]
    spaces: Spaces
    discount: float
    minimize: bool
    returns: Mapping[str, Floats]
    greedy: Mapping[str, Floats]
    never_ends: Mapping[str, Bools]
    policies: Mapping[str, Ints]
    scores: Mapping[str, Scores]
    optimum: float | None
    notes: tuple[str, ...] = ()

    def policy(self, name: str, seed: int) -> Policy:
        """The greedy policy that one run ended with."""
        if name not in self.policies or seed not in self.seeds:
            raise Error(
                f"There is no policy of {name!r} with seed {seed!r}. Choose from "
                f"{listing(self.policies) or 'no algorithm'} and the seeds {listing(self.seeds)}."
            )
        return Policy(self.spaces, self.policies[name][self.seeds.index(seed)])

    def summary(self, last: int = 100) -> pl.DataFrame:
        """A row for each algorithm.

        `training_return` is the mean over each seed's `last` episodes, exploration included, with
        a 95% interval across seeds. `greedy_value` is the mean over the seeds whose policy ends,
        and `never_ends` is the share of the others.
        """
        import polars as pl

        last = check_count("last", last)
        rows = []
        for name, returns in self.returns.items():
            tails = [row[~np.isnan(row)][-last:] for row in returns]
            mean, margin = mean_and_margin(np.array([tail.mean() for tail in tails if len(tail)]))
            greedy = mean_and_margin(self.greedy[name][~self.never_ends[name]])[0]
            row = {
                "algorithm": name,
                "seeds": len(self.seeds),
                "training_return": mean,
                "low": mean - margin,
                "high": mean + margin,
                "greedy_value": greedy,
                "never_ends": float(self.never_ends[name].mean()),
            }
            if self.optimum is not None:
                row["gap"] = abs(self.optimum - greedy)
            if name not in self.policies and name in self.scores:
                row["error"] = self.scores[name].gap[:, -1].mean()
            rows.append(row)
        return pl.DataFrame(rows, infer_schema_length=None).fill_nan(None)

    def __repr__(self) -> str:
        return "\n".join(
            [f"<Study of {len(self.seeds):,} seeds>", str(self.summary()), *self.notes]
        )


def mean_and_margin(samples: Floats) -> tuple[Any, Any]:
    """The mean along the first axis, and half the width of Student's 95% interval for it."""
    from scipy.special import stdtrit

    count = len(samples)
    if count == 0:
        return np.nan, np.nan
    mean = samples.mean(axis=0)
    if count == 1 or not np.isfinite(samples).all():
        return mean, np.nan * mean
    return mean, stdtrit(count - 1, 0.975) * samples.std(axis=0, ddof=1) / np.sqrt(count)
