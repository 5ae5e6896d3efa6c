"""Reading a Gymnasium vector environment one lane at a time."""

from __future__ import annotations

from typing import Any

from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import iterate

from qladder.runtime.errors import Error


def reset_mode(env: Any) -> AutoresetMode:
    # Vector environments of one kind may share their metadata, so the attribute comes first.
    stated = getattr(env.unwrapped, "autoreset_mode", env.metadata.get("autoreset_mode"))
    if stated is None:
        raise Error("The vector environment must say how it resets: set its autoreset_mode.")
    return AutoresetMode(stated)


def lanes_of(env: Any, observations: Any, infos: Any) -> list[tuple[Any, Any]]:
    """Each lane's observation and info."""
    each = iterate(env.observation_space, observations)
    return [(seen, info_of(infos, lane)) for lane, seen in enumerate(each)]


def final_of(infos: Any, lane: int) -> tuple[Any, Any]:
    """The last observation and info of an episode that was reset within the same step."""
    if isinstance(infos, list):
        return infos[lane]["final_obs"], infos[lane]["final_info"]
    return infos["final_obs"][lane], info_of(infos["final_info"], lane)


def info_of(infos: Any, lane: int) -> Any:
    """At least its action mask. A flag under that key, after an underscore, says if it gave one."""
    if isinstance(infos, list):  # from the wrapper DictInfoToList
        return infos[lane]
    given = "action_mask" in infos and ("_action_mask" not in infos or infos["_action_mask"][lane])
    return {"action_mask": infos["action_mask"][lane]} if given else {}
