"""Which task an environment is set to, and whether it pays that task's own rewards."""

import inspect
from collections.abc import Iterator
from contextlib import closing, contextmanager
from numbers import Real

import gymnasium as gym
from gymnasium.vector import VectorEnv, VectorRewardWrapper, VectorWrapper

from qladder.environments.spaces import Env, Vector

# Where ALE, stable-retro and others keep their game's name, and the options that give one.
GAME_ATTRIBUTES, GAME_OPTIONS = ("_game", "gamename", "game"), ("game", "task")
REWARD_WRAPPERS = (
    gym.RewardWrapper,
    gym.wrappers.NormalizeReward,
    gym.wrappers.vector.NormalizeReward,
    VectorRewardWrapper,
)


@contextmanager
def first_sub_env(vector: Vector) -> Iterator[Env | None]:
    """One of an unwrapped vector's environments, or None if it does not hold them apart."""
    if hasattr(vector, "envs"):
        yield vector.envs[0]
    elif hasattr(vector, "env_fns"):
        with closing(vector.env_fns[0]()) as sample:
            yield sample
    else:
        yield None


def task_of(inner: Env | Vector, kinds: list[type]) -> str | None:
    """What tells an unwrapped environment from the others of its kind, if anything does.

    That is its game; or else its registered class, where that is not the first of its `kinds`; or
    else the words that its id passes to that class. Versions and sizes change none of these.
    """
    names = [vars(inner).get(name) for name in GAME_ATTRIBUTES]
    options = {} if inner.spec is None else inner.spec.kwargs
    names += [options.get(name) for name in GAME_OPTIONS]
    if game := next((name for name in names if isinstance(name, str)), None):
        return game
    entries = {_class_name(spec.entry_point) for spec in gym.registry.values()}
    registered = next((kind for kind in kinds if kind.__name__ in entries), None)
    if registered is None:
        return None
    if registered is not kinds[0]:
        return registered.__name__
    spec = inner.spec and gym.registry.get(inner.spec.id)
    # Each of Gymnasium's own classes is one task.
    if spec is None or registered.__module__.startswith("gymnasium."):
        return None
    words = (x for key, x in sorted(spec.kwargs.items()) if key != "render_mode")
    return ", ".join(word for word in words if isinstance(word, str)) or None


def _class_name(entry_point: object) -> str:
    return str(getattr(entry_point, "__name__", entry_point)).rpartition(":")[2]


def settings_of(env: Env | Vector) -> dict[str, str]:
    """The numbers that a single environment keeps under the names of its class's parameters."""
    inner = env.unwrapped
    if isinstance(inner, VectorEnv):
        return {}
    held = {name: vars(inner).get(name) for name in inspect.signature(type(inner)).parameters}
    held.pop("seed", None)
    return {name: repr(float(x)) for name, x in held.items() if isinstance(x, Real)}


def is_unplayed(env: Env | Vector) -> bool:
    """Whether no seeded reset has yet given the environment its random numbers."""
    return getattr(env.unwrapped, "_np_random", None) is None


def is_ale_vector(inner: object) -> bool:
    return isinstance(inner, VectorEnv) and hasattr(inner, "ale")


def reward_changers(env: Env | Vector) -> list[str]:
    """Whatever stands between the task's own rewards and those that `env` pays."""
    found = []
    while isinstance(env, gym.Wrapper | VectorWrapper):
        found += [type(env).__name__] * isinstance(env, REWARD_WRAPPERS)
        env = env.env
    if is_ale_vector(env):
        # It keeps no record of its options, so only an id's can be read.
        options = {} if env.spec is None else env.spec.kwargs
        clips = options.get("reward_clipping", True)
        found += ["ALE's reward_clipping, which is on unless set to False"] * bool(clips)
    elif isinstance(env, VectorEnv):
        with first_sub_env(env) as sub_env:
            found += [] if sub_env is None else reward_changers(sub_env)
    return found
