"""`estimate`: what a log says that a policy is worth, and how sure that is."""

import os
from typing import Literal, NamedTuple

import numpy as np

from qladder.model.arrays import Floats, Ints, reduce_rows, row_of_each
from qladder.model.choices import as_choices, stationary
from qladder.model.log import Log
from qladder.model.mdp import MDP, Spaces
from qladder.model.policy import Policy, RandomizedPolicy, own_discount, policy_of
from qladder.planning.graph import Graph
from qladder.planning.linalg.recurrence import AbsorbingChain
from qladder.planning.safe_improvement import sampling_variance
from qladder.planning.system import System, from_model
from qladder.problems.files import read_problem
from qladder.readers.logs.estimation import from_log
from qladder.results.estimate import Estimate
from qladder.runtime.errors import Error, check_number, listing
from qladder.runtime.files import PathLike

# The log cannot tell if the policy runs off it with more than this probability,
MAX_UNSEEN = 0.05
# or spends more than this share of its time on actions with fewer than so many rows,
MAX_THIN, THIN_ROWS = 0.25, 10
# or, under importance sampling, has fewer effective episodes than this.
FEWEST_EPISODES = 30


class _CannotTell(Exception):
    """The log has too little to go on. The message says why."""


class _Fit(NamedTuple):
    """An estimated value, its sampling variance, and the degrees of freedom of that.

    Attributes:
        below, above: How far to widen the interval, for what the log never saw.
    """

    value: float
    variance: float
    freedom: float
    below: float
    above: float


def estimate(
    log: Log | PathLike,
    policy: object = None,
    *,
    discount: float | None = None,
    start: object = None,
    confidence: float = 0.95,
    method: Literal["model", "importance"] = "model",
) -> Estimate:
    """Estimate a policy's start value from a log, leaving out any episodes it was learned from.

    Args:
        log: A log, or its file.
        policy: In any form that `evaluate` takes. By default, the one that made the log.
        discount: By default the one that the policy was made for, or else the log's own.
        start: By default, where the log's episodes start.
        method: "model" evaluates the policy on the log's averages, which is right if the state
            holds all that matters. "importance" reweights whole episodes, which does not assume
            so, but needs the logged probabilities and far more data.
    """
    from scipy.special import stdtrit

    found = read_problem(log, exact=False) if isinstance(log, str | os.PathLike) else log
    if not isinstance(found, Log):
        raise Error(f"estimate takes a log, not a {type(found).__name__}. Get one from read_log.")
    if method not in ("model", "importance"):
        raise Error(f"method is {method!r}. Choose 'model' or 'importance'.")
    tail = 0.5 + check_number("confidence", confidence, 0, 1) / 2
    made = policy_of(policy)
    log = _held_out(found, made)
    if method == "model" and start is None and (log.first is None or not log.first.any()):
        raise Error(
            "This log does not show where its episodes start: its rows do not lead from one to "
            "the next. Give it episode and step columns, or pass start=."
        )
    discount = (
        _discount(log, made) if discount is None else check_number("discount", discount, 0, 1)
    )
    try:
        by = _by_model if method == "model" else _by_importance
        value, variance, freedom, below, above = by(log, policy, discount, start)
    except _CannotTell as why:
        return Estimate(np.nan, -np.inf, np.inf, confidence, discount, len(log), str(why))
    margin = float(stdtrit(freedom, tail) * np.sqrt(variance)) if variance else 0.0
    return Estimate(
        value, value - margin - below, value + margin + above, confidence, discount, len(log)
    )


def _discount(log: Log, policy: object) -> float:
    if (own := own_discount(policy)) is not None:
        return own
    if isinstance(policy, Policy | RandomizedPolicy) and policy.average:
        raise Error(
            "This policy was made for the long-run average, and estimate gives a discounted sum. "
            "Pass a discount, such as discount=0.99."
        )
    if log.discount is None:
        raise Error(
            "Neither the policy nor the log states a discount. Pass one, such as discount=0.95, "
            "and the same for every policy that you compare."
        )
    return log.discount


def _held_out(log: Log, policy: object) -> Log:
    source = getattr(policy, "source", None)
    if source is None or source.identity != log.identity:
        return log
    fresh = ~np.isin(log.episode, source.episodes)
    if not fresh.any():
        raise Error(
            "The policy was learned from all of these episodes, which would flatter it. Keep some "
            "back: learn, test = log.split(); then learn from the one and estimate on the other."
        )
    return log.where(fresh)


def _probabilities(spaces: Spaces, policy: object, state: Ints, action: Ints) -> Floats:
    """The policy's probability of each action in its state."""
    choices = as_choices(spaces, policy)
    if choices.dtype.kind != "f":
        return np.asarray(stationary(choices)[state] == action, float)
    if not (choices.min() >= 0 and choices.sum(axis=1).max() <= 1 + 1e-6):
        raise Error("The policy's probabilities must be at least 0, and add up to 1 in each state.")
    return np.asarray(choices[state, action])


def _by_model(log: Log, policy: object, discount: float, start: object) -> _Fit:
    """The policy's value on the model that the log gives, with a variance by the delta method."""
    mdp = from_log(log, start=start, confidence=None)
    assert mdp.evidence is not None
    rows, owner = mdp.evidence.rows, row_of_each(mdp.first_pair)
    weight = rows / np.maximum(1, reduce_rows(np.add, rows, mdp.first_pair))[owner]
    if policy is not None:
        seen = rows > 0
        weight[seen] = _probabilities(log.spaces, policy, owner[seen], mdp.pair_action[seen])
    system = from_model(mdp, discount)
    chain, unseen = _chain(mdp, system, weight)
    if discount == 1:  # a loop that the log shows no way out of is beyond it too
        weight *= Graph(chain).reaching_end()[owner]
        chain, unseen = _chain(mdp, system, weight)
    absorbing = AbsorbingChain(chain)
    values = absorbing.total(reduce_rows(np.add, weight * mdp.pair_reward, mdp.first_pair))
    visits = np.maximum(0.0, absorbing.visits(mdp.start, rounds=3)[0])

    lost, use = visits * unseen, visits[owner] * weight
    if lost.sum() > MAX_UNSEEN:
        places = (mdp.states[s] for s in np.argsort(-lost)[:4] if lost[s] > 1e-9)
        raise _CannotTell(
            f"with probability {lost.sum():.0%} the policy comes to an action whose outcome these "
            f"episodes do not show, or to a loop with no end, in states such as {listing(places)}."
        )
    thin = use[mdp.evidence.samples < THIN_ROWS].sum() / use.sum()
    if thin > MAX_THIN:
        raise _CannotTell(
            f"{thin:.0%} of the policy's steps have under {THIN_ROWS} rows behind them."
        )

    nonzero = mdp.probability * (mdp.outcome_rewards() != 0)
    rewarded = mdp.evidence.samples * reduce_rows(np.add, nonzero, mdp.first_outcome)
    if rewarded[use > 0].sum() < THIN_ROWS - 0.5:
        raise _CannotTell(f"under {THIN_ROWS} of the rows that bear on the policy pay anything.")

    value = float(mdp.start @ values)
    parts = use**2 * sampling_variance(mdp, discount, values)
    counts = np.maximum(1.0, mdp.evidence.samples)
    if start is None and log.first is not None:
        episodes = int(np.count_nonzero(log.first))
        parts = np.append(parts, mdp.start @ (values - value) ** 2 / max(1, episodes - 1))
        counts = np.append(counts, episodes)
    # Welch and Satterthwaite's degrees of freedom.
    freedom = parts.sum() ** 2 / (parts**2 / counts).sum() if parts.any() else 1.0
    # Off the log, the rest is taken to be typical; the interval allows for the worst and the best.
    length = 1 / (1 - discount) if discount < 1 else 10 * float(visits.sum())
    rewards = mdp.signed(np.array([log.reward.min(), log.reward.max(), 0.0]))
    typical = float(use @ values[owner] / use.sum())
    below = lost.sum() * (typical - min(rewards.min() * length, typical))
    above = lost.sum() * (max(rewards.max() * length, typical) - typical)
    value += lost.sum() * typical
    if mdp.minimize:
        value, below, above = -value, above, below
    return _Fit(*map(float, (value, parts.sum(), freedom, below, above)))


def _chain(mdp: MDP, system: System, weight: Floats) -> tuple[System, Floats]:
    """The policy's chain, ended where it runs off the log; and each state's chance of that."""
    acting = np.flatnonzero(~mdp.terminal)
    unseen = np.where(mdp.terminal, 0.0, 1 - reduce_rows(np.add, weight, mdp.first_pair))
    unseen[unseen < 1e-9] = 0.0
    weights = np.insert(weight, mdp.first_pair[1:][acting].astype(np.intp), unseen[acting])
    return system.with_exits(acting, np.zeros(len(acting))).mix(weights), unseen


def _by_importance(log: Log, policy: object, discount: float, start: object) -> _Fit:
    """Weighted importance sampling over whole episodes."""
    if log.first is None or start is not None or (log.probability is None and policy is not None):
        raise Error(
            "Importance sampling needs a log with episodes and each action's probability, and "
            "starts where they do. Add those, or use method='model'."
        )
    if log.gaps.any():
        raise _CannotTell("rows are missing from its episodes, so their returns are not known.")
    first = np.append(np.flatnonzero(log.first), len(log))
    age = np.arange(first[0], len(log)) - np.repeat(first[:-1], np.diff(first))
    returns = reduce_rows(np.add, log.reward[first[0] :] * discount**age, first - first[0])
    ratio = np.ones(len(log))
    if policy is not None and log.probability is not None:
        ratio = _probabilities(log.spaces, policy, log.state, log.action) / log.probability
    weight = reduce_rows(np.multiply, ratio, first)
    effective = weight.sum() ** 2 / (weight @ weight) if weight.any() else 0.0
    if not effective >= FEWEST_EPISODES:
        raise _CannotTell(f"only about {effective:.0f} of its episodes are like the policy's.")
    # The weights average 1 over all that can happen. Rare episodes with huge weights make a plain
    # interval far too narrow, so the largest are capped and the share lost is allowed for, as
    # Bottou and others do.
    weight = np.minimum(weight, np.sort(weight)[-5])
    lost = max(0.0, 1 - weight.mean() + 2 * weight.std() / np.sqrt(len(weight)))
    if lost > MAX_THIN:
        raise _CannotTell(f"up to {lost:.0%} of what the policy does is unlike these episodes.")
    weight /= weight.sum()
    unfinished = weight @ (~log.terminated[first[1:] - 1] * discount ** np.diff(first))
    if unfinished > 1e-3:
        raise _CannotTell(f"{unfinished:.1%} of the weight lies past where the episodes stop.")
    value = float(weight @ returns)
    room = lost * (value - returns.min()), lost * (returns.max() - value)
    return _Fit(value, float(weight**2 @ (returns - value) ** 2), effective - 1, *room)
