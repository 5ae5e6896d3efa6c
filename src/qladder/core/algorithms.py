"""Where each algorithm's class is, by the name that the command line and saved files know it by."""

import pkgutil
from typing import Any

ALGORITHMS = {
    "q-learning": "tabular.algorithms:QLearning",
    "double-q-learning": "tabular.algorithms:DoubleQLearning",
    "dyna-q": "tabular.algorithms:DynaQ",
    "sarsa": "tabular.algorithms:Sarsa",
    "expected-sarsa": "tabular.algorithms:ExpectedSarsa",
    "monte-carlo": "tabular.algorithms:MonteCarlo",
    "td-prediction": "tabular.algorithms:TDPrediction",
    "monte-carlo-prediction": "tabular.algorithms:MonteCarloPrediction",
    "dqn": "deep.dqn:DQN",
}


def class_at(place: str) -> Any:
    """Each loads only when asked for, so that neither family waits for the other's libraries."""
    return pkgutil.resolve_name(f"qladder.{place}")
