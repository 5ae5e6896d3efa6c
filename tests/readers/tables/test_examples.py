"""The examples that start from a file."""

import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest

import qladder as ql

EXAMPLES = Path(__file__).parents[3] / "examples"


def weekly_cost(orders):
    """From the workbook's sheet of assumptions, and not from its tables."""
    moves, cost = np.zeros((6, 6)), np.zeros(6)
    for stock, order in enumerate(orders):
        for demand, chance in enumerate([0.2, 0.4, 0.3, 0.1]):
            left = stock + order - demand
            moves[stock, max(left, 0)] += chance
            cost[stock] += chance * (12 * (order > 0) + 1.5 * max(left, 0) + 30 * max(-left, 0))
    return (np.linalg.matrix_power(moves, 1024) @ cost)[0]


def test_the_stock_policy_is_the_cheapest_of_all():
    found = runpy.run_path(EXAMPLES / "stock_from_spreadsheet.py")
    cheapest = min(map(weekly_cost, itertools.product(*(range(6 - stock) for stock in range(6)))))
    assert found["best"].start_value == pytest.approx(cheapest)
    assert weekly_cost(map(found["best"].action, range(6))) == pytest.approx(cheapest)
    assert found["habit"].start_value == pytest.approx(weekly_cost([5, 4, 3, 2, 1, 0]))


def test_the_repair_log_gives_the_optimum_of_the_machine_that_it_was_drawn_from():
    found = runpy.run_path(EXAMPLES / "repair_from_log.py")
    truth = ql.solve(ql.from_table(EXAMPLES / "machine.csv", start="new"), discount=0.9)
    assert found["best"].policy.to_dict() == truth.policy.to_dict()
    assert found["after"].low < truth.start_value < found["after"].high < found["before"].low
