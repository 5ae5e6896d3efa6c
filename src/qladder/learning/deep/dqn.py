"""DQN as an algorithm. Its loop is in `loop.py`."""

from collections.abc import Callable
from dataclasses import dataclass

from qladder.learning.algorithm import Algorithm, Learner, Task
from qladder.learning.deep.settings import DQNSettings


@dataclass(frozen=True, kw_only=True)
class DQN(DQNSettings, Algorithm):
    """Learn Q-values with a neural network, from replayed experience.

    Args:
        hidden: The widths of the dense layers. By default (128, 128), or (512,) after the
            convolutions of a large image.
        network: A function `(example, n_actions, key)` that makes your own Equinox module, in
            place of `hidden`, `dueling` and `layer_norm`.
        batch_size: Transitions in each update.
        learning_rate: Adam's: a constant or a `Decay`.
        epsilon: The share of steps that take a random action: a constant or a `Decay`.
        persistence: Half the time, a random action is held for up to this many steps.
        buffer_size: How many observations replay keeps.
        learning_starts: Steps to take before the first update.
        updates_per_step: Gradient updates for each step of any environment.
        target_every: Updates between the target network's moves.
        tau: How far it moves towards the network. 1 is a hard copy.
        n_envs: Environments played side by side, if the problem lets more be made.
        n_step: The most rewards to see before leaning on the target network.
        double: Whether the network, not the target network, picks the next action.
        dueling: Whether to learn a state's value and the actions' advantages apart.
        prioritized: Whether to replay transitions with large errors more often.
        layer_norm: Whether to normalise the dense layers.
        normalize: Whether to standardise the inputs, and learn values in units of a typical reward.
        clip_rewards: Whether to learn from rewards cut to [-1, 1]. Returns are reported whole.
    """

    name = "dqn"
    title = "DQN"
    code_field = "network"

    def learners(self, task: Task) -> Callable[[int], Learner]:
        from qladder.learning.deep.learner import dqn_learners  # Listing the settings needs no JAX.

        return dqn_learners(self, task)
