"""A user's own update rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from qladder.learning.tabular.agent import MEMORY_WIDTH, Agent, RuleSpec, Step
from qladder.learning.tabular.algorithm import Control
from qladder.model.arrays import as_floats
from qladder.runtime.errors import Error, check_count
from qladder.runtime.jit import checked

_compiled = cache(checked)


@dataclass(frozen=True)
class Rule(Control):
    """A user's own update rule, compiled with bounds checks.

    Args:
        update: A function `(agent, step)` that changes `agent.q`.
        on_policy: Whether to pick the next action before the update, as `step.next_action`.
        params: Numbers for `agent.params`. Changing them does not recompile.
        tables: How many further tables of zeros to give it, as `agent.tables`.
    """

    update: Callable[[Agent, Step], None]
    on_policy: bool = field(default=False, kw_only=True)
    params: Sequence[float] = field(default=(), kw_only=True)
    tables: int = field(default=0, kw_only=True)

    name = "rule"
    title = "own rule"
    code_field = "update"

    def rule_spec(self) -> RuleSpec:
        update = getattr(self.update, "py_func", self.update)
        if getattr(getattr(update, "__code__", None), "co_argcount", None) != 2:
            raise Error(f"The rule is {update!r}. Give a plain function of (agent, step).")
        return RuleSpec(
            _compiled(update),
            on_policy=bool(self.on_policy),
            params=as_floats("params", self.params).flatten(),
            tables=check_count("tables", self.tables, 0),
            row=np.dtype(("f8", MEMORY_WIDTH)),
            built_in=False,
        )
