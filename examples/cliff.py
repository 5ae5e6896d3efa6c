"""SARSA against Q-learning on the cliff: one earns more as it learns, and the other at the end."""

import qladder as ql

learners = {
    "SARSA": ql.Sarsa(step_size=0.5, epsilon=0.1),
    "Q-learning": ql.QLearning(step_size=0.5, epsilon=0.1),
}
study = ql.compare("cliff", learners, episodes=500, seeds=200)
print(study)

ql.plot.curves(study, skip=0.1).figure.savefig("cliff.png")
ql.report(study, "cliff.html")
