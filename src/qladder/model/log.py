"""A log of past decisions."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from qladder.model.arrays import Bools, Floats, Ints, frozen, reduce_rows, row_of_each
from qladder.model.evidence import Source
from qladder.model.mdp import MDP, Spaces
from qladder.model.policy import NO_ACTION, Policy
from qladder.runtime.display import printable
from qladder.runtime.errors import Error, check_count, check_number
from qladder.runtime.export import write_table

if TYPE_CHECKING:
    import polars as pl

UNKNOWN = -1


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Log:
    """Steps of experience, from `read_log` or `rollout`. Each array has an entry for each step.

    Attributes:
        state, action, next_state: Positions. The next state is -1 where the log does not show it.
        reward: In the user's sign.
        episode: Numbered from 0. Where the log has no episodes, each step is its own.
        first: Whether the step opens an episode, if the log shows that.
        probability: That with which the behaviour took the action, if it was logged.
        identity: Shared by the parts of one log, so that an estimate can tell them apart.
        notes: How it was read: the columns used, and any names mended or rows found missing.
    """

    spaces: Spaces
    state: Ints
    action: Ints
    reward: Floats
    next_state: Ints
    terminated: Bools
    truncated: Bools
    episode: Ints
    first: Bools | None = None
    probability: Floats | None = None
    minimize: bool = False
    discount: float | None = None
    identity: str = ""
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not len(self.state):
            raise Error("The log has no step with an action. Give it at least one.")
        for array in self._columns().values():
            frozen(array)
        if not self.identity:
            stride = 1 + len(self) // 10_000
            sample = b"".join(array[::stride].tobytes() for array in self._columns().values())
            object.__setattr__(self, "identity", hashlib.sha256(sample).hexdigest())

    def __len__(self) -> int:
        return len(self.state)

    @property
    def source(self) -> Source:
        present = np.zeros(self.episode.max() + 1, bool)
        present[self.episode] = True
        return Source(self.identity, np.flatnonzero(present))

    def split(self, test: float = 0.5, seed: int = 0) -> tuple[Log, Log]:
        """Episodes to learn from, and a share `test` of them kept back for `estimate`."""
        episodes = self.source.episodes
        count = round(len(episodes) * check_number("test", test, 0, 1))
        if not 0 < count < len(episodes):
            raise Error(
                f"A share {test:g} of {len(episodes):,} episodes leaves one part empty. Choose "
                "another, or cut a long record into episodes: by month, say."
            )
        rng = np.random.default_rng(check_count("seed", seed, 0))
        kept_back = np.isin(self.episode, rng.choice(episodes, count, replace=False))
        return self.where(~kept_back), self.where(kept_back)

    def where(self, kept: Bools) -> Log:
        """The steps for which `kept` is true."""
        return replace(self, **{name: array[kept] for name, array in self._columns().items()})

    def to_frame(self) -> pl.DataFrame:
        """A row for each step, by name, as `read_log` takes it."""
        import polars as pl

        states = self.spaces.states.to_series("state")
        columns = {
            "episode": self.episode,
            "step": self._steps(),
            "state": states.gather(self.state),
            "action": self.spaces.actions.to_series("action").gather(self.action),
            "cost" if self.minimize else "reward": self.reward,
            "next_state": states.gather(pl.Series(self.next_state).replace(UNKNOWN, None)),
            "terminated": self.terminated,
            "truncated": self.truncated,
            "probability": self.probability,
        }
        if not self._has_episodes:
            del columns["episode"], columns["step"]
        return pl.DataFrame({name: cells for name, cells in columns.items() if cells is not None})

    @property
    def gaps(self) -> Bools:
        """Whether steps of its episode are missing just before each step."""
        if self.first is None:
            return np.zeros(len(self), bool)
        led_to = np.diff(self.episode) == (0 if self._has_episodes else 1)
        led_to &= (self.next_state[:-1] == self.state[1:]) & ~self.terminated[:-1]
        return np.asarray(~(self.first | np.append(False, led_to)))

    def write(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write CSV, TSV, xlsx or Parquet, by the suffix.

        Only a log that was written so is replaced, unless `overwrite` is set.
        """
        write_table(self.to_frame(), path, "log", overwrite)

    @property
    def _has_episodes(self) -> bool:
        """Whether its steps are in order, and `episode` does more than number them."""
        return self.first is not None and bool(self.first.all() or not np.diff(self.episode).all())

    def _steps(self) -> Ints | None:
        """If rows are missing, a count that skips there, so that they are missed on reading too."""
        if not (gaps := self.gaps).any():
            return None
        count = np.cumsum(1 + gaps)
        opens = np.flatnonzero(np.diff(self.episode, prepend=-1))
        return np.asarray(
            count - np.repeat((count - gaps)[opens], np.diff(opens, append=len(self)))
        )

    def _columns(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def __repr__(self) -> str:
        episodes = ""
        if self.first is not None:  # an episode may have lost its first step
            opens = (np.diff(self.episode, prepend=-1) != 0) & self._has_episodes
            episodes = f" in {np.count_nonzero(self.first | opens):,} episodes"
        sizes = f"{len(self.spaces.states):,} states, {len(self.spaces.actions):,} actions"
        head = f"<Log of {len(self):,} steps{episodes}: {sizes}>"
        return "\n".join([head, *map(printable, self.notes)])


def support(mdp: MDP, actions: Ints) -> list[pl.Series]:
    """Columns that show the data behind each state's action, if the model is from a log."""
    import polars as pl

    if mdp.evidence is None:
        return []
    rows, first, owner = mdp.evidence.rows, mdp.first_pair, row_of_each(mdp.first_pair)
    commonest = np.flatnonzero(rows == reduce_rows(np.maximum, rows, first)[owner])[::-1]
    usual = np.full(mdp.n_states, NO_ACTION)
    usual[owner[commonest]] = mdp.pair_action[commonest]
    return [
        pl.Series("rows", reduce_rows(np.add, rows * (mdp.pair_action == actions[owner]), first)),
        pl.Series("state_rows", reduce_rows(np.add, rows, first)),
        Policy(mdp.spaces, usual).to_series().alias("usual_action"),
    ]
