"""`solve` and `evaluate`: from the user's terms to a system of equations, and back."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from qladder.model.arrays import Floats, Indices, Ints, as_floats, by_label, row_of_each
from qladder.model.build import MAX_REWARD
from qladder.model.choices import as_choices, chosen_pairs, pair_weights
from qladder.model.mdp import MDP
from qladder.model.policy import Policy, RandomizedPolicy, policy_of
from qladder.planning.bellman import Bellman
from qladder.planning.criteria import Answer, OptimalityCriterion, Options
from qladder.planning.criteria.average import Average
from qladder.planning.criteria.discounted import Discounted
from qladder.planning.criteria.horizon import FiniteHorizon
from qladder.planning.criteria.total import EndlessLoop, Total
from qladder.planning.methods import Method
from qladder.planning.methods.automatic import Automatic
from qladder.planning.monitor import Monitor
from qladder.planning.safe_improvement import trusted_pairs
from qladder.planning.system import NONE, action_positions, from_model
from qladder.problems.resolve import Problem, as_model
from qladder.results.solution import Criterion, Evaluation, History, Solution
from qladder.runtime.errors import Error, check_count, check_number
from qladder.runtime.memory import check_size
from qladder.runtime.progress import Progress

# From this many states or outcomes on, one kernel can run long enough to hold up Ctrl-C.
WATCHED_STATES, WATCHED_OUTCOMES = 10_000, 30_000_000


def solve(
    problem: Problem,
    method: Method | None = None,
    *,
    discount: float | None = None,
    horizon: int | None = None,
    average: bool = False,
    terminal_values: object = None,
    tol: float | None = None,
    warm_start: object = None,
    history: bool = False,
    max_iterations: int | None = None,
    progress: bool | None = None,
) -> Solution:
    """The best policy of a model, with its values and a proven bound on their error.

    Args:
        problem: A model, the name of a built-in one, a table's path, or a Gymnasium environment
            or id that has a transition table.
        method: `ValueIteration()`, `PolicyIteration()` or `GeneralizedPolicyIteration()`. The
            default is the fastest. Under a horizon, all are backward induction.
        discount: From 0 to 1. It overrides the model's own.
        horizon: The number of steps to plan for.
        average: Whether to maximise the long-run reward per step.
        terminal_values: Under a horizon, the worth of being in each state when time runs out:
            an array, or a mapping in which missing states are worth 0.
        tol: The largest error allowed in any value. By default, a millionth of the largest.
        warm_start: An earlier result, or an array or mapping of values, to start from.
        history: Whether to keep the values and the policy after each sweep.
        max_iterations: The most improvements to try before raising `ConvergenceError`.
        progress: Whether to show progress on a long solve. By default, only on a terminal.
    """
    mdp = as_model(problem)
    method = Automatic() if method is None else method
    if not isinstance(method, Method):
        raise Error(
            f"method is {method!r}. Pass one such as ValueIteration(), and the criterion by "
            "keyword: solve(mdp, discount=0.95)."
        )
    criterion = _criterion(mdp, discount, horizon, average, terminal_values)
    cap = method.max_iterations if max_iterations is None else max_iterations
    monitor = Monitor(check_count("max_iterations", cap), Progress("Solving", progress))
    monitor.history = [] if history else None
    system = from_model(mdp, criterion.record.discount)
    if history:  # so that the sweeps themselves reach the answer, with no shift of them at the end
        system = system._replace(can_end=system.can_end or system.discount < 1)
    offered, trusted = mdp.pair_action, None
    if mdp.evidence is not None and mdp.evidence.confidence:
        trusted = trusted_pairs(mdp, criterion.record, monitor)
        pairs = np.flatnonzero(trusted)
        system, offered = system.regroup(pairs, row_of_each(mdp.first_pair)[pairs]), offered[pairs]
    start = None if warm_start is None else _warm_values(mdp, system.discount, warm_start)
    answer = _run(mdp, criterion, Bellman(system, monitor), Options(method, tol, start, offered))

    record = None
    if monitor.history is not None:
        values = np.array([values for values, _ in monitor.history]).reshape(-1, mdp.n_states)
        policies = np.array([policy for _, policy in monitor.history], np.uint32)
        actions = action_positions(offered, policies.reshape(values.shape))
        record = History(mdp.signed(values), actions)
    return Solution(
        **_fields(mdp, criterion.record, answer),
        choices=action_positions(offered, answer.policy) if answer.plan is None else answer.plan,
        tie=2 * answer.accuracy,
        method=criterion.own_method or method.title,
        iterations=monitor.iterations,
        sweeps=monitor.sweeps,
        history=record,
        trusted=trusted,
    )


def evaluate(
    problem: Problem,
    policy: object,
    *,
    discount: float | None = None,
    horizon: int | None = None,
    average: bool = False,
    terminal_values: object = None,
    tol: float | None = None,
    progress: bool | None = None,
) -> Evaluation:
    """The exact values of a policy, with a proven bound on their error.

    Args:
        policy: A `Policy`, a mapping from each state to an action or to `{action: probability}`,
            an array of the actions' positions, or states by actions of probabilities.

    The other arguments are those of `solve`. With no criterion, it takes the one that the policy
    was made for, or else the model's discount.
    """
    mdp, made = as_model(problem), policy_of(policy)
    if isinstance(made, Policy | RandomizedPolicy) and discount is None and not average:
        discount, horizon, average = _own_criterion(mdp, made, horizon)
    criterion = _criterion(mdp, discount, horizon, average, terminal_values)
    choices = as_choices(mdp.spaces, policy)
    system = from_model(mdp, criterion.record.discount)
    if isinstance(criterion, FiniteHorizon) and choices.dtype.kind != "f" and choices.ndim == 2:
        criterion.given = _policy_by_step(mdp, choices, criterion.horizon)
    else:
        system = system.mix(pair_weights(mdp, choices))
    monitor = Monitor(progress=Progress("Evaluating", progress))
    answer = _run(mdp, criterion, Bellman(system, monitor), Options(tol=tol))
    kept = None if mdp.time_limit is None else choices.copy()
    return Evaluation(**_fields(mdp, criterion.record, answer), choices=kept)


def state_values(mdp: MDP, name: str, values: object) -> Floats:
    """The user's array or mapping of values, as rewards to maximise."""
    values = by_label(values)
    if isinstance(values, Mapping):
        array = np.zeros(mdp.n_states)
        array[[mdp.states.index(state) for state in values]] = as_floats(name, [*values.values()])
    else:
        array = as_floats(name, values)
    if array.shape != (mdp.n_states,):
        raise Error(
            f"{name} has shape {array.shape}. Give one value for each of {mdp.n_states} states."
        )
    return mdp.signed(array)


def check_finite(mdp: MDP, name: str, values: Floats) -> Floats:
    sound = np.abs(values) <= MAX_REWARD
    if not sound.all():
        state = int(np.argmin(sound))
        raise Error(
            f"{name} gives state {mdp.states[state]!r} the value {mdp.signed(values)[state]}. "
            f"Use a finite number of size up to {MAX_REWARD:g}."
        )
    return values


def stated_discount(mdp: MDP, discount: float | None) -> float | None:
    return mdp.discount if discount is None else check_number("discount", discount, 0, 1)


def _criterion(
    mdp: MDP, discount: float | None, horizon: int | None, average: bool, terminal_values: object
) -> OptimalityCriterion:
    """The one place where a call's arguments pick the criterion."""
    if terminal_values is not None and horizon is None:
        raise Error("terminal_values are paid when the horizon runs out. Pass a horizon too.")
    if average:
        if discount is not None or horizon is not None:
            raise Error("The long-run average has no discount and no horizon. Give one criterion.")
        return Average()
    discount = stated_discount(mdp, discount)
    if horizon is not None:
        horizon = check_count("horizon", horizon)
        check_size(
            f"The plan for {horizon:,} steps and {mdp.n_states:,} states",
            9 * horizon * mdp.n_states,
            "Shorten the horizon, or plan with a discount or for the long-run average.",
        )
        final = _final_values(mdp, terminal_values)
        return FiniteHorizon(horizon, 1.0 if discount is None else discount, final, mdp.n_actions)
    if discount is None:
        raise Error(
            "This model states no discount, so choose what to add up: discount=0.95 (any from 0 "
            "to 1; 1 is the plain total), horizon=100 (so many steps), or average=True (per step)."
        )
    return Discounted(discount) if discount < 1 else Total()


def _own_criterion(
    mdp: MDP, policy: Policy | RandomizedPolicy, horizon: int | None
) -> tuple[float | None, int | None, bool]:
    """The discount, horizon and average that a policy was made for, where the call names none."""
    if policy.horizon is None and horizon is not None:
        return None, horizon, False
    own = None if policy.average else policy.discount
    if mdp.discount not in (None, own) and (policy.average or own is not None):
        asked = "average=True" if policy.average else f"discount={own:.15g}"
        raise Error(
            f"This policy was made with {asked}, but the model states discount "
            f"{mdp.discount:.15g}. Pass {asked} or discount={mdp.discount:.15g} to say which."
        )
    return own, policy.horizon if horizon is None else horizon, policy.average


def _warm_values(mdp: MDP, discount: float, warm_start: object) -> Floats:
    if isinstance(warm_start, Evaluation):
        earlier = warm_start
        warm_start = earlier.values if earlier.bias is None else earlier.bias
        if earlier.mdp.states != mdp.states:
            shared = zip(earlier.mdp.states, warm_start, strict=True)
            warm_start = {state: value for state, value in shared if state in mdp.states}
    values = state_values(mdp, "warm_start", warm_start)
    values = check_finite(mdp, "warm_start", np.where(np.isinf(values) | mdp.terminal, 0.0, values))
    if discount < 1:  # an offset beyond any true value would only cost digits
        most = max(mdp.pair_reward.max(), -mdp.pair_reward.min()) / (1 - discount)
        np.clip(values, -most, most, out=values)
    return values


def _policy_by_step(mdp: MDP, choices: Ints, horizon: int) -> Callable[[int], Indices]:
    if len(choices) < horizon:
        raise Error(f"This policy covers {len(choices)} steps, not {horizon}. Shorten the horizon.")
    policy, acts = np.full(mdp.n_states, NONE, np.uint32), ~mdp.terminal

    def at(step: int) -> Indices:
        policy[acts] = chosen_pairs(mdp, choices[step])
        return policy

    return at


def _run(mdp: MDP, criterion: OptimalityCriterion, bellman: Bellman, options: Options) -> Answer:
    if (tol := options.tol) is not None and check_number("tol", tol) <= 0:
        raise Error(f"tol is {tol!r}. Give the largest error allowed, which must be above 0.")
    try:
        with bellman.monitor.progress as progress:
            if bellman.n_states >= WATCHED_STATES or bellman.n_outcomes >= WATCHED_OUTCOMES:
                return progress.watch(lambda: criterion.solve(bellman, options))
            return criterion.solve(bellman, options)
    except EndlessLoop as loop:
        fault = (
            f"{'saves' if mdp.minimize else 'gains'} without end, so the total is infinite"
            if loop.gains
            else "wins and loses for ever and breaks even, so its total is not defined"
        )
        raise Error(
            f"State {mdp.states[loop.state]!r} lies on a loop that {fault}. Use a discount below "
            "1, a horizon or the long-run average, or make the loop end."
        ) from None


def _final_values(mdp: MDP, terminal_values: object) -> Floats:
    if terminal_values is None:
        return np.zeros(mdp.n_states)
    final = state_values(mdp, "terminal_values", terminal_values)
    check_finite(mdp, "terminal_values", final)
    ended = mdp.terminal & (final != 0)
    if ended.any():
        raise Error(
            f"terminal_values gives a value to state {mdp.states[int(np.argmax(ended))]!r}, where "
            "the episode is already over. Make it 0, and pay that on the step into the state."
        )
    return final


def _fields(mdp: MDP, criterion: Criterion, answer: Answer) -> dict[str, Any]:
    values, notes = mdp.signed(answer.values), mdp.notes
    if criterion.outlasts(limit := mdp.time_limit):
        notes += (
            f"The states' values leave out the environment's time limit of {limit:,} steps. "
            f"To plan for it, use a horizon of {limit}.",
        )
    return {
        "mdp": mdp,
        "criterion": criterion,
        "values": values[0] if criterion.horizon else values,
        "values_by_step": values if criterion.horizon else None,
        "bias": None if answer.bias is None else mdp.signed(answer.bias),
        "error_bound": float(answer.bound),
        "notes": notes,
    }
