"""Snakes and ladders on the classic board, with a choice of two dice on every turn."""

import qladder as ql

board = ql.problems.snakes("classic", dice=(3, 6))
best = ql.solve(board)
large_die = ql.evaluate(board, dict.fromkeys(range(1, 100), 1))
print(f"Choosing scores {best.start_value:.2f}, and the large die {large_die.start_value:.2f}.")
print("Throw the small die on", [square for square in board.states if best.action(square) == 0])

ql.plot.policy(best).figure.savefig("snakes.png")
ql.report(best, "snakes.html", title="Which die to throw")
