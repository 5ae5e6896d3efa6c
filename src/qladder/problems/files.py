"""The problem in a file: a saved model, solution or log, or a table of a model or of a log.

The readers load only when they are needed.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from qladder.model.log import Log
from qladder.model.mdp import MDP
from qladder.runtime.errors import Error
from qladder.runtime.files import PathLike
from qladder.storage.archive import is_saved

if TYPE_CHECKING:
    from qladder.readers.tables.columns import Reading


def read_problem(path: PathLike, exact: bool) -> MDP | Log:
    """`exact` is as for `model_or_log`."""
    if is_saved(path):
        return saved_problem(path)
    from qladder.readers.tables.models import from_table

    def log() -> Log:
        from qladder.readers.logs.reader import read_log

        return read_log(path)

    return model_or_log(path, lambda: from_table(path), log, exact)


def model_or_log(
    path: PathLike,
    model: Callable[[], MDP],
    log: Callable[[], Log],
    exact: bool,
    reading: Reading | None = None,
    sheet: str | None = None,
) -> MDP | Log:
    """Read a table as what it is.

    Args:
        exact: Whether the verb promises an exact answer. A table then counts as a log only if it
            has episodes, since any other may be a model that lacks its probabilities.
    """
    if not exact:
        from qladder.readers.logs.reader import looks_like_log

        return log() if looks_like_log(path, reading, sheet) else model()
    try:
        return model()
    except Error:
        from qladder.readers.logs.reader import has_episodes

        if not has_episodes(path, reading, sheet):
            raise
    return log()


def saved_problem(path: PathLike) -> MDP | Log:
    """A solution stands for its model, at its discount."""
    from qladder.results.solution import Evaluation
    from qladder.storage.saving import read

    saved = read(path)
    if not isinstance(saved, Evaluation):
        assert isinstance(saved, MDP | Log)
        return saved
    criterion = saved.criterion
    if criterion.average or criterion.horizon:
        return saved.mdp
    return replace(saved.mdp, discount=criterion.discount)
