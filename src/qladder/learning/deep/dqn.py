"""The agent's settings. This file leaves JAX unloaded, so that listing them is quick."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from inspect import signature
from typing import Any, ClassVar

from qladder.learning.schedules import Decay, as_decay
from qladder.runtime.errors import Error, check_count, check_number

SWITCHES = ("double", "dueling", "prioritized", "layer_norm", "normalize", "clip_rewards")


@dataclass(frozen=True, kw_only=True)
class DQN:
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

    hidden: tuple[int, ...] | None = None
    network: Callable[[Any, int, Any], Any] | None = None
    batch_size: int = 64
    learning_rate: float | Decay = Decay(2e-3, 1e-5)
    epsilon: float | Decay = Decay(1.0, 0.02, over=0.3)
    persistence: int = 32
    buffer_size: int = 100_000
    learning_starts: int = 500
    updates_per_step: float = 0.25
    target_every: int = 25
    tau: float = 1.0
    n_envs: int = 4
    n_step: int = 5
    double: bool = True
    dueling: bool = False
    prioritized: bool = False
    layer_norm: bool = True
    normalize: bool = True
    clip_rewards: bool = False

    title: ClassVar[str] = "DQN"

    def __post_init__(self) -> None:
        settled: dict[str, Any] = {
            name: check_count(name, check_number(name, getattr(self, name), low, high), low)
            for name, low, high in (
                ("batch_size", 1, 2**16),
                ("persistence", 1, 10_000),
                ("buffer_size", 1, 2**30),
                ("learning_starts", 0, 2**53),
                ("target_every", 1, 2**30),
                ("n_envs", 1, 2**16),
                ("n_step", 1, 1000),
            )
        }
        if self.hidden is not None:
            widths = self.hidden if isinstance(self.hidden, Iterable) else [self.hidden]
            settled["hidden"] = tuple(check_count("A width in hidden", width) for width in widths)
        vars(self).update(settled)
        as_decay("learning_rate", self.learning_rate)
        as_decay("epsilon", self.epsilon, 1)
        for name, high in (("updates_per_step", 1000), ("tau", 1)):
            if check_number(name, getattr(self, name), 0, high) == 0:
                raise Error(f"{name} is 0, so nothing would be learned. Give a number above 0.")
        for name in SWITCHES:
            if getattr(self, name) not in (True, False):
                raise Error(f"{name} is {getattr(self, name)!r}. Give true or false.")
        try:
            if self.network is not None:
                signature(self.network).bind("example", "n_actions", "key")
        except (TypeError, ValueError):
            raise Error(
                "network must be a function (example, n_actions, key) that makes an Equinox "
                "module. If you have a module, make it inside such a function."
            ) from None
        if self.network is not None and (self.hidden is not None or self.dueling):
            raise Error("hidden and dueling shape the built-in network. Drop them, or network.")
