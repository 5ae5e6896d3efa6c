"""Monte Carlo against TD(0) on the five-state random walk: Sutton and Barto's Example 6.2."""

from matplotlib.figure import Figure

import qladder as ql

methods = {
    **{f"TD, {a}": ql.TDPrediction(step_size=a, initial=0.5) for a in (0.05, 0.1, 0.15)},
    **{
        f"Monte Carlo, {a}": ql.MonteCarloPrediction(step_size=a, initial=0.5, first_visit=False)
        for a in (0.01, 0.02, 0.03, 0.04)
    },
}
study = ql.compare("random_walk", methods, episodes=100, seeds=100, scores=100)

figure = Figure(figsize=(7, 4.5), layout="constrained")
ax = figure.add_subplot(xlabel="episodes", ylabel="root mean square error, mean of 100 seeds")
for name, scores in study.scores.items():
    error = scores.gap.mean(axis=0)
    ax.plot(scores.at, error, "-" if name.startswith("TD") else "--", label=name)
    print(f"{name:18} error after 25 episodes {error[24]:.3f}, after 100 {error[-1]:.3f}")
ax.legend(title="method, step size")
figure.savefig("random-walk.png", dpi=130)
