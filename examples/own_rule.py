"""Your own update rule over 1,000 seeds: Q-learning that blends in the worst next action."""

import qladder as ql
from qladder.rules import best_value


def wary(agent, step):
    target = step.reward
    if not step.terminated:
        worst = best = best_value(agent.q, step.next_state)
        for value in agent.q[step.next_state]:
            if value < worst:  # never true of an unavailable action's NaN
                worst = value
        fear = agent.params[0]
        target += agent.discount * ((1 - fear) * best + fear * worst)
    error = target - agent.q[step.state, step.action]
    agent.q[step.state, step.action] += step.step_size * error


settings = {"step_size": 0.5, "epsilon": 0.1}
learners = {
    "Q-learning": ql.QLearning(**settings),
    "wary": ql.Grid(ql.Rule(wary, **settings), params=[0.0, 0.03, 0.1]),
}
study = ql.compare("cliff", learners, episodes=500, seeds=1000)

print(study)
print(study.wins().filter(other="Q-learning"))
ql.plot.curves(study).figure.savefig("own-rule.png", dpi=130)
