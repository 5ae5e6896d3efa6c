"""Pictures. Each draws on the Matplotlib axes given, or on new ones, and returns them."""

from qladder.views.comparisons import seeds, sensitivity
from qladder.views.curves import curves
from qladder.views.policies import path, policy, timetable, values
from qladder.views.solvers import animation, convergence

__all__ = [
    "animation",
    "convergence",
    "curves",
    "path",
    "policy",
    "seeds",
    "sensitivity",
    "timetable",
    "values",
]
