"""Independent answers for small models: every policy enumerated, in exact fractions.

A model here is `{state: {action: [(probability, next_state, reward, terminated), ...]}}`, with
states 0 to n - 1. Nothing in this file uses qladder's solvers.
"""

from fractions import Fraction
from itertools import product
from math import inf

import numpy as np

import qladder as ql


def random_model(seed, *, rewards=(-2, -1, -1, 0, 0, 0, 1), ending=0.2, size=5):
    """Small whole rewards and probabilities in eighths, so ties and free loops are common."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(1, size + 1))
    model = {}
    for state in range(n):
        model[state] = {}
        if state > 0 and rng.random() < 0.1:
            continue
        for action in sorted(rng.permutation(3)[: rng.integers(1, 4)].tolist()):
            cuts = np.unique([0, 8, *rng.integers(1, 8, rng.integers(0, 3))])
            reward = int(rng.choice(rewards))
            model[state][action] = []
            for eighths in np.diff(cuts).tolist():
                ends = bool(rng.random() < ending)
                paid = int(rng.integers(-3, 4)) if ends else reward
                model[state][action].append((eighths / 8, int(rng.integers(n)), paid, ends))
    return model


def as_mdp(model, scale=1.0, **options):
    def outcomes(state, action):
        return [(p, to, scale * r, ends) for p, to, r, ends in model[state][action]]

    start = dict.fromkeys(model, 1 / len(model))
    return ql.from_function(outcomes, start, lambda state: list(model[state]), **options)


def policies(model):
    for actions in product(*(list(offers) or [None] for offers in model.values())):
        yield dict(enumerate(actions))


def induced(model, policy):
    """The transition matrix and rewards, with one more state for the end."""
    n = len(model)
    moves = [[Fraction(0)] * (n + 1) for _ in range(n + 1)]
    rewards = [Fraction(0)] * (n + 1)
    moves[n][n] = Fraction(1)
    for state, offers in model.items():
        if not offers:
            moves[state][n] = Fraction(1)
            continue
        choice = policy[state]
        for action, weight in (choice if isinstance(choice, dict) else {choice: 1}).items():
            for p, to, reward, ends in offers[action]:
                chance = Fraction(weight) * Fraction(p)
                moves[state][n if ends else to] += chance
                rewards[state] += chance * Fraction(reward)
    return moves, rewards


def linear_solve(matrix, right):
    rows = [[*row, value] for row, value in zip(matrix, right, strict=True)]
    for i in range(len(rows)):
        pivot = next(j for j in range(i, len(rows)) if rows[j][i])
        rows[i], rows[pivot] = rows[pivot], rows[i]
        rows[i] = [x / rows[i][i] for x in rows[i]]
        for j, row in enumerate(rows):
            if j != i and row[i]:
                rows[j] = [x - row[i] * y for x, y in zip(row, rows[i], strict=True)]
    return [row[-1] for row in rows]


def sums(moves, rewards, discount=1, fixed=None):
    """Solve v = rewards + discount * moves v, except in the states whose values are `fixed`."""
    fixed, states = fixed or {}, range(len(moves))
    matrix = [
        [Fraction(i == j) - (0 if i in fixed else discount * moves[i][j]) for j in states]
        for i in states
    ]
    return linear_solve(matrix, [fixed.get(i, rewards[i]) for i in states])


def reachable(moves):
    sets = [{i} | {j for j, p in enumerate(row) if p} for i, row in enumerate(moves)]
    for _ in moves:
        sets = [set().union(*(sets[j] for j in own)) for own in sets]
    return sets


def closed_classes(moves):
    reach = reachable(moves)
    return {frozenset(own) for i, own in enumerate(reach) if all(i in reach[j] for j in own)}


def long_run_mean(moves, rewards):
    fixed = {}
    for members in map(sorted, closed_classes(moves)):
        balance = [[moves[j][i] - (i == j) for j in members] for i in members[1:]]
        shares = linear_solve([[Fraction(1)] * len(members), *balance], [1] + [0] * len(balance))
        mean = sum(share * rewards[i] for share, i in zip(shares, members, strict=True))
        fixed |= dict.fromkeys(members, mean)
    return sums(moves, [0] * len(moves), fixed=fixed)


def discounted(model, policy, discount):
    return sums(*induced(model, policy), Fraction(discount))[:-1]


def gain(model, policy):
    return long_run_mean(*induced(model, policy))[:-1]


def bias(model, policy):
    moves, rewards = induced(model, policy)
    excess = [r - g for r, g in zip(rewards, long_run_mean(moves, rewards), strict=True)]
    relative = sums(moves, excess, fixed={min(members): 0 for members in closed_classes(moves)})
    return [h - m for h, m in zip(relative, long_run_mean(moves, relative), strict=True)][:-1]


def total(model, policy):
    """The total reward, or None if some loop gains without end or has no total."""
    moves, rewards = induced(model, policy)
    means, classes = long_run_mean(moves, rewards), closed_classes(moves)
    paying = [members for members in classes if any(rewards[i] for i in members)]
    if any(means[min(members)] >= 0 for members in paying):
        return None
    values = sums(moves, rewards, fixed={i: 0 for members in classes for i in members})
    doomed = [any(members <= own for members in paying) for own in reachable(moves)]
    return [-inf if lost else value for value, lost in zip(values, doomed, strict=True)][:-1]


def best(model, worth):
    """The most that any policy is worth in each state, or None if `worth` is None for one."""
    table = [worth(model, policy) for policy in policies(model)]
    return None if None in table else [max(column) for column in zip(*table, strict=True)]


def finite_horizon(model, horizon, discount, final, policy=None):
    values = [Fraction(value) for value in final]
    for step in reversed(range(horizon)):
        ahead, values = values, []
        for state, offers in model.items():
            q = {
                action: sum(
                    Fraction(p) * (r + Fraction(discount) * (0 if ends else ahead[to]))
                    for p, to, r, ends in outcomes
                )
                for action, outcomes in offers.items()
            }
            values.append(q[policy(state, step)] if policy and q else max(q.values(), default=0))
    return values


def error(values, truth):
    """The largest gap, exactly. Infinities must match."""
    gaps = [
        (0 if value == true else inf)
        if inf in (abs(value), abs(true))
        else abs(Fraction(value) - true)
        for value, true in zip(values, truth, strict=True)
    ]
    return max(gaps)
