"""The public names. `__init__.py` loads each from here on first use."""

from . import plot as plot
from . import problems as problems
from . import rules as rules
from .environments.gym.discretize import Discretize as Discretize
from .environments.gym.jax_adapter import JaxEnv as JaxEnv
from .environments.gym.make import atari as atari
from .environments.gym.model_env import to_gymnasium as to_gymnasium
from .environments.gym.table import from_gymnasium as from_gymnasium
from .learning.deep.dqn import DQN as DQN
from .learning.deep.policy import NetworkPolicy as NetworkPolicy
from .learning.estimate import estimate as estimate
from .learning.loading import load as load
from .learning.monitor import Status as Status
from .learning.rollout import rollout as rollout
from .learning.schedules import Decay as Decay
from .learning.schedules import Visits as Visits
from .learning.tabular.double_q_learning import DoubleQLearning as DoubleQLearning
from .learning.tabular.dyna_q import DynaQ as DynaQ
from .learning.tabular.expected_sarsa import ExpectedSarsa as ExpectedSarsa
from .learning.tabular.monte_carlo import MonteCarlo as MonteCarlo
from .learning.tabular.monte_carlo import MonteCarloPrediction as MonteCarloPrediction
from .learning.tabular.own_rule import Rule as Rule
from .learning.tabular.q_learning import QLearning as QLearning
from .learning.tabular.sarsa import Sarsa as Sarsa
from .learning.tabular.td import TDPrediction as TDPrediction
from .learning.train import resume as resume
from .learning.train import train as train
from .model.beliefs import BeliefMDP as BeliefMDP
from .model.log import Log as Log
from .model.mdp import MDP as MDP
from .model.policy import Policy as Policy
from .model.policy import RandomizedPolicy as RandomizedPolicy
from .planning.chain import Chain as Chain
from .planning.chain import chain as chain
from .planning.methods.automatic import Automatic as Automatic
from .planning.methods.generalized_policy_iteration import (
    GeneralizedPolicyIteration as GeneralizedPolicyIteration,
)
from .planning.methods.policy_iteration import PolicyIteration as PolicyIteration
from .planning.methods.value_iteration import ValueIteration as ValueIteration
from .planning.solve import evaluate as evaluate
from .planning.solve import solve as solve
from .planning.steps import backup as backup
from .planning.steps import greedy as greedy
from .problems.resolve import as_policy as as_policy
from .readers.arrays import from_arrays as from_arrays
from .readers.arrays import from_pairs as from_pairs
from .readers.beliefs import from_pomdp as from_pomdp
from .readers.functions import from_function as from_function
from .readers.logs.estimation import from_log as from_log
from .readers.logs.reader import read_log as read_log
from .readers.tables.models import from_table as from_table
from .readers.tables.policies import read_policy as read_policy
from .results.estimate import Estimate as Estimate
from .results.run import Rollout as Rollout
from .results.run import Run as Run
from .results.solution import Evaluation as Evaluation
from .results.solution import Solution as Solution
from .results.study import Study as Study
from .runtime.errors import ConvergenceError as ConvergenceError
from .runtime.errors import DivergenceError as DivergenceError
from .runtime.errors import Error as Error
from .storage.saving import save as save
from .studies.compare import compare as compare
from .studies.grids import Grid as Grid
from .views.reporting import report as report

__version__: str
