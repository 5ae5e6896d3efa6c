"""Whether a folder's runs are what the study would give now, by doing some of that work again."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from functools import cache, partial
from types import FunctionType
from typing import Any, NoReturn

import numpy as np

from qladder.learning.algorithm import Algorithm
from qladder.runtime.errors import Error
from qladder.runtime.progress import Progress
from qladder.runtime.versions import versions
from qladder.storage.schema import tag_of
from qladder.studies.folders import Folder
from qladder.studies.recording import Episode, Recording, repeats
from qladder.studies.scheduler import Scheduler
from qladder.studies.trials import Batch, StudySpec, Trial

# A check may always take this long. A longer one may take only a share of the study's own time,
# and may repeat no run that took longer than the last of these.
ALLOWED_SECONDS, ALLOWED_SHARE, LONGEST_RUN_SECONDS = 60.0, 0.5, 600.0
# Compiling a rule takes about this long, so runs that take no longer may as well all be repeated.
COMPILING_SECONDS = 3.0

# A run, by its algorithm's name and its seed.
Key = tuple[str, int]


def check_stored(
    folder: Folder,
    spec: StudySpec,
    n_seeds: int,
    run: Callable[[Scheduler], object],
    progress: bool | None,
) -> None:
    """Refuse a folder whose runs do not repeat, or would take too long to try.

    Args:
        run: Does a scheduler's runs, wherever the study's are done.
    """
    stored = folder.trials()
    groups = {name: [t for (n, _), t in stored.items() if n == name] for name in spec.algorithms}
    upgraded = any(batch.versions != versions() for batch in folder.batches)
    chosen = {(n, t.seed) for n in groups for t in _sample(spec, n, groups[n], upgraded)}
    total = sum(np.mean(_seconds(g)) * max(len(g), n_seeds) for g in groups.values() if g)
    episodes, replay_seconds = _covering(stored, chosen)

    def check_cost(why: str) -> None:
        times = _seconds([stored[key] for key in chosen])
        cost = replay_seconds + sum(times)
        too_long = cost > ALLOWED_SHARE * total or max(times, default=0) > LONGEST_RUN_SECONDS
        if cost > ALLOWED_SECONDS and too_long:
            raise Error(
                f"{folder.path} holds runs that may be stale{why}. Checking them would repeat "
                f"{cost / 60:,.0f} minutes of work. If the problem and your code are as they "
                "were, pass unchanged=True, or --unchanged. If not, choose another folder."
            )

    outdated = [key for key, trial in stored.items() if trial.setup != spec.setup]
    cause = ": the environment's attributes differ, or an earlier qladder stored them"
    check_cost(cause if outdated else "")
    if differing := list(_not_repeating(spec, episodes, progress)):
        chosen.update(differing)
        check_cost(f": an episode of {_named(differing[0])} now plays differently")

    repeated: list[Batch] = []

    def compare(batch: Batch) -> None:
        for trial in batch.trials:
            if not _same(old := stored[batch.name, trial.seed], trial):
                _refuse(folder, (batch.name, trial.seed), trial)
            if old.setup != trial.setup:
                repeated.append(batch._replace(trials=[trial._replace(seconds=old.seconds)]))

    order = dict.fromkeys([*differing, *sorted(chosen)])  # The likeliest to differ come first.
    with Progress("Checking stored runs", progress) as bar:
        seeds = {name: [s for n, s in order if n == name] for name in groups}
        run(Scheduler(seeds, (), bar, compare))
    folder.renew(repeated)


def _sample(spec: StudySpec, name: str, group: Sequence[Trial], upgraded: bool) -> Sequence[Trial]:
    """The runs of an algorithm to repeat in full. `upgraded` is whether any package has changed."""
    current = [trial for trial in group if trial.setup == spec.setup]
    outdated = [trial for trial in group if trial.setup != spec.setup]
    own, on_model = _has_own_code(spec.algorithms[name]), spec.factory.model is not None
    if not current or (on_model and not own and not upgraded):
        return outdated
    if not spec.factory.releases_gil and current[0].recording is None:
        return group  # Nothing less would show a rare change to a vector environment.
    quick = np.median(_seconds(group)) * len(group) < COMPILING_SECONDS
    if own and quick and on_model:
        return group
    # A branch of the user's code that few runs take tends to show in the most unusual of them.
    measures: list[Callable[[Trial], float]] = [lambda trial: trial.returns.max(initial=-np.inf)]
    if own:
        measures += [
            lambda trial: -trial.returns.min(initial=np.inf),
            lambda trial: len(trial.returns) - trial.cut_off,
            lambda trial: trial.cut_off,
        ]
    diverged = [trial for trial in current if trial.failure][:1]
    sound = [trial for trial in current if not trial.failure] or current
    return [*outdated, *(max(sound, key=measure) for measure in measures), *diverged]


def _covering(
    stored: Mapping[Key, Trial], chosen: Set[Key]
) -> tuple[dict[Key, list[Episode]], float]:
    """Episodes that hold each transition that the `chosen` runs lack, and the seconds they took.

    Each run's first is added, for what a seed alone decides, and the longest, for a time limit.
    """
    met: set[str] = set()
    found: dict[Key, list[Episode]] = {}
    per_step: dict[Key, float] = {}
    longest: tuple[Key, Episode] | None = None
    for key in sorted(stored, key=lambda key: key not in chosen):
        if (packed := stored[key].recording) is None:
            continue
        episodes, steps = Recording.unpacked(packed)
        found[key], per_step[key] = [], stored[key].seconds / max(1, steps)
        for episode in episodes:
            if not found[key] or not met.issuperset(episode.transitions):
                found[key].append(episode)
                met.update(episode.transitions)
        if longest is None or len(episodes[-1].actions) > len(longest[1].actions):
            longest = key, episodes[-1]
    if longest is not None:
        found[longest[0]].append(longest[1])
    found = {key: some for key, some in found.items() if key not in chosen}
    return found, sum(per_step[key] * len(e.actions) for key, some in found.items() for e in some)


def _not_repeating(
    spec: StudySpec, episodes: Mapping[Key, list[Episode]], progress: bool | None
) -> Iterator[Key]:
    with Progress("Checking stored episodes", progress) as bar:
        for done, (key, some) in enumerate(episodes.items()):
            bar.update(done / len(episodes), str)
            with spec.factory.open() as problem:
                if not repeats(problem.env, some):
                    yield key


def _same(old: Trial, new: Trial) -> bool:
    if old.failure or new.failure:
        return old.diverged and new.diverged
    # Format 1 kept no setup. Its runs get their scores afresh.
    fields = ["returns", "policy"]
    if old.setup:
        if (old.learned, _outcomes(old)) != (new.learned, _outcomes(new)):
            return False
        fields += ["cut_off", "greedy", "never_ends", "scores"]
    pairs = ((getattr(old, field), getattr(new, field)) for field in fields)
    return all(np.array_equal(a, b, equal_nan=a is not None and b is not None) for a, b in pairs)


def _outcomes(trial: Trial) -> list[str]:
    episodes = [] if trial.recording is None else Recording.unpacked(trial.recording).episodes
    return [episode.outcome for episode in episodes]


def _refuse(folder: Folder, key: Key, trial: Trial) -> NoReturn:
    failure = f"\nIt now fails: {trial.failure}" if trial.failure else ""
    raise Error(
        f"{folder.path} holds a different study: {_named(key)} no longer gives what is stored. If "
        "the problem or your code has changed, choose another folder. If runs just do not repeat "
        "from their seeds, or were made with other versions or processors, pass unchanged=True, "
        f"or --unchanged.{failure}"
    )


def _named(key: Key) -> str:
    return f"seed {key[1]} of {key[0]!r}"


def _seconds(trials: Sequence[Trial]) -> list[float]:
    return [trial.seconds for trial in trials]


def _has_own_code(algorithm: Algorithm) -> bool:
    """Whether it holds a user's rule or network, in which only a run can show a change."""
    return tag_of(algorithm) is None or algorithm.code is not None


def uncompiled(algorithms: Mapping[str, Algorithm]) -> dict[str, Algorithm]:
    """The same algorithms, for which nothing that this process compiled earlier will be used.

    Compiling freezes the globals that code reads, so stale runs would seem to repeat.
    """
    if "equinox" in sys.modules:  # Otherwise no network has been compiled.
        from qladder.environments.jax.loop import forget_compiled

        forget_compiled()
    copy = cache(_copy)
    return {name: a.with_code(copy(a.code)) if a.code else a for name, a in algorithms.items()}


def _copy(code: Callable[..., object]) -> Any:
    """The same function as a new object, which no cache of compiled code knows."""
    code = getattr(code, "py_func", code)
    if not isinstance(code, FunctionType):
        return partial(code)
    parts = code.__code__, code.__globals__, code.__name__, code.__defaults__, code.__closure__
    function = FunctionType(*parts)
    function.__kwdefaults__ = code.__kwdefaults__
    return function
