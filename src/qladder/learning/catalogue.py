"""The algorithms that the command line and saved files know by name."""

from qladder.learning.algorithm import Algorithm
from qladder.learning.deep.dqn import DQN


def algorithms() -> list[type[Algorithm]]:
    """The tabular ones load here, so that DQN does not wait for Numba."""
    from qladder.learning.tabular.double_q_learning import DoubleQLearning
    from qladder.learning.tabular.dyna_q import DynaQ
    from qladder.learning.tabular.expected_sarsa import ExpectedSarsa
    from qladder.learning.tabular.monte_carlo import MonteCarlo, MonteCarloPrediction
    from qladder.learning.tabular.own_rule import Rule
    from qladder.learning.tabular.q_learning import QLearning
    from qladder.learning.tabular.sarsa import Sarsa
    from qladder.learning.tabular.td import TDPrediction

    return [
        QLearning,
        DoubleQLearning,
        DynaQ,
        Sarsa,
        ExpectedSarsa,
        MonteCarlo,
        TDPrediction,
        MonteCarloPrediction,
        Rule,
        DQN,
    ]


def algorithm_named(name: str) -> type[Algorithm] | None:
    return DQN if name == DQN.name else next((a for a in algorithms() if a.name == name), None)
