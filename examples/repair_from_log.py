"""Repair or replace? A better policy from a fleet's weekly log, and what it would save.

The log was simulated from machine.csv.
"""

from pathlib import Path

import qladder as ql

log = ql.read_log(Path(__file__).with_name("repairs.csv"), episode="machine")
learn, test = log.split(seed=0)

best = ql.solve(ql.from_log(learn), discount=0.9)
for state, action, usual, rows in best.to_frame()["state", "action", "usual_action", "rows"].rows():
    print(f"When {state}: {action} ({rows} rows; usually {usual})")

# Judged on the machines that it was not learned from.
before = ql.estimate(test, discount=0.9)
after = ql.estimate(test, best.policy, discount=0.9)
for name, cost in (("As logged", before), ("New policy", after)):
    print(f"{name}: costs {cost.value:.0f}, 95% interval {cost.low:.0f} to {cost.high:.0f}")
