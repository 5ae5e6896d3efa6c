"""Where each algorithm's class is, by the name that the command line and saved files know it by."""

import pkgutil
from typing import Any

ALGORITHMS = {
    "q-learning": "learning.tabular.algorithms:QLearning",
    "double-q-learning": "learning.tabular.algorithms:DoubleQLearning",
    "dyna-q": "learning.tabular.algorithms:DynaQ",
    "sarsa": "learning.tabular.algorithms:Sarsa",
    "expected-sarsa": "learning.tabular.algorithms:ExpectedSarsa",
    "monte-carlo": "learning.tabular.algorithms:MonteCarlo",
    "td-prediction": "learning.tabular.algorithms:TDPrediction",
    "monte-carlo-prediction": "learning.tabular.algorithms:MonteCarloPrediction",
    "dqn": "learning.deep.dqn:DQN",
}


def class_at(place: str) -> Any:
    """Each loads only when asked for, so that neither family waits for the other's libraries."""
    return pkgutil.resolve_name(f"qladder.{place}")
