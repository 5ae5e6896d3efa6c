"""Pictures of solvers at work."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from PIL import Image

from qladder.model.arrays import Floats
from qladder.planning.methods.generalized_policy_iteration import GeneralizedPolicyIteration
from qladder.planning.methods.policy_iteration import PolicyIteration
from qladder.planning.methods.value_iteration import ValueIteration
from qladder.planning.solve import solve
from qladder.planning.steps import backup, greedy
from qladder.problems.resolve import Problem, as_model
from qladder.results.solution import Solution
from qladder.runtime.errors import Error, check_count, check_number
from qladder.runtime.files import PathLike, destination
from qladder.runtime.outputs import check_output
from qladder.views.gif import write_gif
from qladder.views.maps import legible_map
from qladder.views.policies import aspect_of, draw
from qladder.views.style import axes, chart, legend, lettered, looks
from qladder.views.subject import of_policy, of_values

TEXTBOOK = (ValueIteration(), GeneralizedPolicyIteration(5), PolicyIteration())
MOST_SWEEPS = 2000


def convergence(subject: Any, *, discount: float | None = None, ax: Axes | None = None) -> Axes:
    """The largest error in any value, after each sweep or linear solve.

    Args:
        subject: A problem, for the three textbook methods to solve. Or solutions made with
            `history=True`: one, a list, or a mapping from their names.
        discount: For a problem, as in `solve`.
    """
    errors = [(name, _errors(name, best), best) for name, best in _solutions(subject, discount)]
    # No error can be told from zero below the loosest bound, and a log scale has no zero.
    floor = max(max(best.error_bound, 1e-16 * error.max()) for _, error, best in errors) or 1e-16
    ax, key = axes(ax), []
    for (name, error, _), look in zip(errors, looks(), strict=False):
        marker = "o" if len(error) <= 40 else ""
        sweeps = np.arange(1, len(error) + 1)
        (line,) = ax.plot(sweeps, np.maximum(error, floor), marker=marker, ms=3.5, **look)
        key.append((line, name))
    key.append((ax.axhline(floor, color="0.5", lw=0.8), "error bound"))
    ax.set_yscale("log")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    chart(ax, "sweeps and linear solves", "largest error in a value")
    legend(ax, key)
    return lettered(ax)


def _solutions(subject: Any, discount: float | None) -> list[tuple[object, Solution]]:
    if not isinstance(subject, Solution | Mapping | list | tuple):
        mdp = as_model(subject)
        subject = [solve(mdp, method, discount=discount, history=True) for method in TEXTBOOK]
    elif discount is not None:
        raise Error("These solutions have their discounts already. Leave discount out.")
    subject = [subject] if isinstance(subject, Solution) else subject
    given = list(subject.values() if isinstance(subject, Mapping) else subject)
    if not given or not all(isinstance(best, Solution) for best in given):
        raise Error("convergence takes a problem, or solutions from solve(..., history=True).")
    names = subject if isinstance(subject, Mapping) else [best.method for best in given]
    return list(zip(names, given, strict=True))


def has_trail(best: Solution) -> bool:
    """Whether a solution kept a history that converges to its values."""
    kept = best.history is not None and len(best.history.values) > 0
    return kept and not best.criterion.average and not best.criterion.horizon


def _errors(name: object, best: Solution) -> Floats:
    if best.history is None or not has_trail(best):
        raise Error(
            f"{name!r} has no history of its values. Solve with history=True, under a discount."
        )
    finite = np.isfinite(best.values)
    return np.array(
        [np.abs(row[finite] - best.values[finite]).max(initial=0) for row in best.history.values]
    )


def animation(
    problem: Problem,
    path: PathLike,
    *,
    discount: float | None = None,
    sweeps: int | None = None,
    fps: float = 3,
    overwrite: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Write a GIF of value iteration from zero. The axes are left showing its last frame.

    Args:
        sweeps: How many to make. By default, until the values look final, and 2,000 at most. Each
            of the first 20 is a frame, and after those the frames are further and further apart.
        fps: Frames a second.
        overwrite: Replace any file. By default, only an earlier picture of qladder's is replaced.
    """
    if destination(path).suffix.lower() != ".gif":
        raise Error(f"Cannot write {path}: an animation is a GIF. End its name with .gif.")
    check_output(path, "picture", overwrite)
    pause = 1000 / check_number("fps", fps, 0.1, 50)
    sweeps = None if sweeps is None else check_count("sweeps", sweeps)
    best = solve(problem, discount=discount)
    mdp, finite = best.mdp, best.values[np.isfinite(best.values)]
    low, high = finite.min(initial=0.0), finite.max(initial=0.0)
    ax, frames = axes(ax, aspect_of(mdp)), []
    figure: Any = ax.get_figure(root=True)
    for sweep, values in _sweeps(best, sweeps, 1e-3 * (high - low)):
        subject = replace(of_values(mdp, values), limits=(low, high if high > low else low + 1))
        if legible_map(mdp):
            choices = greedy(mdp, values, discount=discount).table
            sofar = replace(best, values=values, choices=choices, tie=0.0, trusted=None)
            subject = replace(of_policy(sofar, None), limits=subject.limits)
        ax.clear()
        draw(subject, ax).set_title(f"Value iteration, sweep {sweep:,}")
        pixels = io.BytesIO()
        figure.savefig(pixels, format="png", dpi=100, pil_kwargs={"compress_level": 0})
        frames.append(Image.open(pixels).convert("RGB").quantize())
    write_gif(path, frames, pause, overwrite)
    return ax


def _sweeps(best: Solution, sweeps: int | None, near: float) -> Iterator[tuple[int, Floats]]:
    """The values at the sweeps to show."""
    values, finite, due = np.zeros(best.mdp.n_states), np.isfinite(best.values), 0
    last = sweeps or MOST_SWEEPS
    for sweep in range(last + 1):
        final = sweeps is None and (np.abs(values - best.values)[finite] <= near).all()
        if final or sweep in (due, last):
            yield sweep, values
            due = sweep + (1 if sweep < 20 else sweep // 5)
        if final:
            return
        values = backup(best.mdp, values, discount=best.criterion.discount)
