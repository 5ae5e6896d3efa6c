"""DQN's settings. This file leaves JAX unloaded, so that listing them is quick."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from inspect import signature
from typing import Any

from qladder.learning.schedules import Decay, as_decay
from qladder.runtime.errors import Error, check_count, check_flag, check_number

# From an example input, the number of actions and a key to an Equinox module.
MakeNetwork = Callable[[Any, int, Any], Any]

SWITCHES = ("double", "dueling", "prioritized", "layer_norm", "normalize", "clip_rewards")


@dataclass(frozen=True, kw_only=True)
class DQNSettings:
    """The fields of `DQN`, whose docstring explains them, and their checks."""

    hidden: tuple[int, ...] | None = None
    network: MakeNetwork | None = None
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

    def __post_init__(self) -> None:
        settled: dict[str, object] = {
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
            check_flag(name, getattr(self, name))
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
