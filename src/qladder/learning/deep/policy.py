"""A trained network's greedy policy."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from qladder.environments.encoding import Encoding, Observation, Tensor
from qladder.environments.spaces import Space
from qladder.environments.spaces import action_mask as mask_of
from qladder.environments.transitions import BatchPolicy
from qladder.learning.deep.values import Actor, Architecture, shared
from qladder.model.arrays import Floats, Ints
from qladder.model.identity import clash
from qladder.model.mdp import Spaces
from qladder.model.policy import Info, best_allowed, one_hot
from qladder.runtime.errors import Error
from qladder.storage import checks
from qladder.storage.schema import MISSING_CODE, missing_code, stored_as

# A table is worked out in batches of at most this many inputs.
BATCH_INPUTS = 2**22
MOST_PIXELS = 2**26


def _check_saved(policy: NetworkPolicy) -> None:
    encoding = policy.architecture.encoding
    checks.discount(policy)
    checks.arrays(policy.actor.scaling, np.float32, (encoding.width,), "mean variance")
    sizes = [math.prod(part.shape) for part in encoding.images]
    checks.need(max(*sizes, sum(encoding.counts), encoding.n_actions) <= MOST_PIXELS, "spaces")
    checks.need(policy.architecture.network is missing_code or policy.fits, "weights")


@stored_as("network-policy", _check_saved)
@dataclass(frozen=True, eq=False, repr=False)
class NetworkPolicy(BatchPolicy):
    """The action with the highest Q-value. Call it on an observation.

    Attributes:
        family: Problems of one family give their observations and actions the same meaning.
        minimize: Whether its Q-values are costs.
        discount: The one that it was trained at, if that is known.
    """

    architecture: Architecture
    actor: Actor
    family: str | None
    minimize: bool = False
    discount: float | None = None

    def __call__(self, observation: object, *, action_mask: ArrayLike | None = None) -> int:
        """The action for `env.step`, among those that `action_mask` allows."""
        return self.actions([observation], [{"action_mask": action_mask}])[0]

    def probabilities(self, observation: object, *, action_mask: ArrayLike | None = None) -> Floats:
        """1 for the action that a call gives, and 0 for the others."""
        encoding, action = self.architecture.encoding, self(observation, action_mask=action_mask)
        return one_hot(action - encoding.first_action, encoding.n_actions)

    def choices(self, spaces: Spaces) -> NoReturn:
        raise Error(
            "A network is no table of these states. If it was trained on them, pass run.policy."
        )

    def with_code(self, code: Callable[..., object] | None) -> Self:
        if self.architecture.network is not missing_code:
            return self
        if code is None:
            raise Error(MISSING_CODE)
        policy = replace(self, architecture=replace(self.architecture, network=code))
        if not policy.fits:
            raise Error(
                "That network has other weights than those saved. Pass the one that trained."
            )
        return policy

    def q_values(self, observation: object) -> Floats:
        """Each action's Q-value in order, or NaN if a mask in the observation rules it out."""
        q = self._q_of([observation])[0]
        mask = mask_of(observation, {}, len(q))
        return q if mask is None else np.where(mask, q, np.nan)

    def actions(self, observations: Sequence[object], infos: Sequence[Info]) -> list[int]:
        q = self._q_of(observations) * (-1 if self.minimize else 1)
        best: list[int] = q.argmax(axis=1).tolist()
        for i, given in enumerate(zip(observations, infos, strict=True)):
            if (mask := mask_of(*given, q.shape[1])) is not None:
                best[i] = best_allowed(q[i], mask)
        return [self.architecture.encoding.first_action + action for action in best]

    def _q_of(self, observations: Sequence[object]) -> Floats:
        encoding = self.architecture.encoding
        rows, images = zip(*map(encoding.split, observations), strict=True)
        encoding.check(values := np.array(rows))
        return self._q(values, tuple(map(np.array, zip(*images, strict=True))))

    def table(self, positions: Ints) -> Floats:
        """The Q-values of many observations, each given as the positions of its categories."""
        size = min(len(positions), 1 + BATCH_INPUTS // sum(self.architecture.encoding.counts))
        padded = np.pad(positions.astype(np.float32), ((0, -len(positions) % size), (0, 0)))
        batches = [self._q(part, ()) for part in np.split(padded, len(padded) // size)]
        return np.concatenate(batches)[: len(positions)]

    @property
    def fits(self) -> bool:
        """Whether the weights are those that the architecture calls for."""
        own, needed = (
            [(weight.shape, weight.dtype) for weight in weights]
            for weights in (self.actor.weights, shared(self.architecture).shapes)
        )
        return own == needed

    def check(self, observations: Space, actions: Space, family: str | None) -> None:
        own = self.architecture.encoding
        if clash(self.family, family):
            raise Error(
                f"This policy was made for {self.family}, not {family}. If you know that it fits, "
                "pass dataclasses.replace(policy, family=None)."
            )
        if Encoding.of(observations, actions, own.padding) != own:
            raise Error(
                f"This policy was made for other spaces than {observations} and {actions}. Wrap "
                "the environment as it was wrapped in training."
            )

    def _q(self, values: Tensor, images: tuple[Tensor, ...]) -> Floats:
        q = self._function(Observation(values, images, None))
        unit = self.actor.scaling.unit
        return np.asarray(q, np.float64) * float(-unit if self.minimize else unit)

    @cached_property
    def _function(self) -> Callable[[Observation], Tensor]:
        return shared(self.architecture).q_on_host(*self.actor)

    def __reduce__(self) -> tuple[object, ...]:
        return NetworkPolicy, tuple(getattr(self, field.name) for field in fields(self))

    def __repr__(self) -> str:
        count = sum(weight.size for weight in self.actor.weights)
        return f"<NetworkPolicy: {count:,} weights, {self.architecture.encoding.n_actions} actions>"
