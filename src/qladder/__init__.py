"""Solve and learn sequential decision problems.

Names load on first use, so that a small job does not wait for what it does not need.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from qladder._registration import register_environments

__version__ = "0.1.0"

_MODULES = {"plot": "views.plot", "problems": "problems"}
_NAMES = {
    "core.errors": ["ConvergenceError", "Error"],
    "core.model": ["MDP"],
    "core.policy": ["Policy"],
    "core.solution": ["Evaluation", "Solution"],
    "core.runs": ["Rollout", "Run"],
    "core.schedules": ["Decay", "Visits"],
    "core.study": ["Study"],
    "experiments.comparing": ["compare"],
    "experiments.playing": ["rollout"],
    "experiments.training": ["train"],
    "tabular.algorithms": [
        "DoubleQLearning",
        "DynaQ",
        "ExpectedSarsa",
        "MonteCarlo",
        "MonteCarloPrediction",
        "QLearning",
        "Rule",
        "Sarsa",
        "TDPrediction",
    ],
    "planning.automatic": ["Automatic"],
    "planning.chains": ["Chain", "chain"],
    "planning.solve": ["evaluate", "solve"],
    "planning.steps": ["backup", "greedy"],
    "planning.textbook": ["GeneralizedPolicyIteration", "PolicyIteration", "ValueIteration"],
    "sources.arrays": ["from_arrays", "from_pairs"],
    "sources.beliefs": ["BeliefMDP", "from_pomdp"],
    "sources.environment": ["to_gymnasium"],
    "sources.functions": ["from_function"],
    "sources.gym_table": ["from_gymnasium"],
    "sources.tables": ["from_table"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}


def __getattr__(name: str) -> object:
    if name in _MODULES:
        value = import_module(f"{__name__}.{_MODULES[name]}")
    elif name in _HOMES:
        value = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    else:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value
    return value


register_environments()
