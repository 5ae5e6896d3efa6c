"""What a result shows, in plain sentences that claim no more than its numbers support."""

import math
from collections.abc import Mapping

import numpy as np

from qladder.model.arrays import Bools, Floats
from qladder.model.mdp import action_name
from qladder.results.run import Run
from qladder.results.solution import Evaluation, Solution, earned, within_limit
from qladder.results.study import Study, interval
from qladder.results.tables import worth
from qladder.runtime.display import counted, figure, marked, numbers, share, shortened
from qladder.views.measures import MEASURES, Measure, Standing, label, predicts, ranked, wins_of

# With fewer seeds than this, all of them may fall one way by chance.
FEWEST_SEEDS = 6
LONGEST_NAME = 80
NOBODY = "no algorithm clearly"
VERDICTS = {
    "greedy": "had the best final policy",
    "error": "predicted the values best",
    "training": "did best while training",
}


def of_values(result: Evaluation) -> list[str]:
    """The sentences for a solution or an evaluation."""
    mdp, criterion, value = result.mdp, result.criterion, result.start_value
    solved, starts = isinstance(result, Solution), np.flatnonzero(mdp.start)
    who = "The best policy" if solved else "This policy"
    if mdp.evidence is not None:
        who = f"On the model estimated from the log, {'the chosen' if solved else 'this'} policy"
    state, n = mdp.states[starts[0]], len(starts)
    where = f"on average over {n:,} start states" if n > 1 else f"from state {_name(state)}"
    verb, said = "costs" if mdp.minimize else "earns", []
    if limit := within_limit(result):
        discounted = f" (discount {criterion.discount:.15g})" * (criterion.discount < 1)
        amount = f"{_amount(earned(result), 0.0)} {limit}{discounted}"
        said.append(f"{'The policy found' if solved else who} {verb} {amount}, {where}.")
        who = f"Without the limit, {'it is the best, and' if solved else 'it'}"
    if not math.isfinite(value):
        cause = "no policy is" if solved else "this policy is not"
        cause = f"Without the limit, {cause}" if said else cause.capitalize()
        effect = f"its {worth(mdp.minimize)} is {value} {where}"
        return [*said, f"{cause} sure to avoid endless loss, so {effect}."]
    terms = "a step in the long run" if criterion.average else f"({criterion})"
    said.append(f"{who} {verb} {_amount(value, result.error_bound)} {terms}, {where}.")
    if isinstance(result, Solution) and n == 1 and result.action(state) is not None:
        ties = len(result.best_actions(state)) - 1
        also = f", which ties with {counted(ties, 'other')}" if ties else ""
        first = _name(action_name(mdp.spaces, result.action(state)))
        said.append(f"Its first action is {first}{also}.")
    said.append(f"No value is more than {result.error_bound:.1e} from the model's true one.")
    if mdp.evidence is not None:
        said.append(
            "That bound leaves out the error of the estimate itself, which may be far larger."
        )
    return said


def _amount(value: float, error: float) -> str:
    (amount,) = numbers([value], error)
    return amount.rstrip("0").rstrip(".") if "." in amount and "e" not in amount else amount


def of_run(run: Run) -> list[str]:
    title = marked(run.algorithm.title, run.notes)
    who = f"After {counted(run.steps, 'step')} of {title}"
    paid, said, recent = "cost" if run.minimize else "returned", [], run.returns[-100:]
    if run.scores is not None and len(run.scores.at):
        value, gap = run.scores.value[-1], run.scores.gap[-1]
        if run.target is not None:
            found = f"predicted values have a root mean square error of {figure(gap)}"
        elif not math.isfinite(value):
            found = f"greedy policy has no finite {worth(run.minimize)}"
        else:
            short = "" if math.isnan(gap) else f", {figure(gap)} from the optimum"
            short = ", which is the optimum" if gap <= 1e-9 * abs(value) else short
            found = f"greedy policy's exact {worth(run.minimize)} is {figure(value)}{short}"
        said.append(f"{who}, the {found}.")
    elif run.evaluations is not None and len(run.evaluations.at):
        at, returns = run.evaluations.at[-1], run.evaluations.returns[-1]
        when = f"After {counted(at, 'episode' if run.budget.by_episodes else 'step')}"
        plain = ", undiscounted" * (run.discount < 1)
        said.append(f"{when} of {title}, the greedy policy {paid} {tested(returns)}{plain}.")
    lead = "The" if said else f"{who}, the"
    if run.model is not None:
        found = "estimates rest on a log: they say what it suggests, not what is sure"
    elif len(recent):
        last = counted(len(recent), "training episode")
        found = f"last {last} {paid} {figure(recent.mean())} on average, exploration included"
    else:
        found = "first episode had not yet finished"
    return [*said, f"{lead} {found}.", "This is one seed, and another may differ."]


def tested(returns: Floats) -> str:
    """The mean of some test episodes, and how far they ranged."""
    mean, low, high = (f"{x:z.5g}" for x in (returns.mean(), returns.min(), returns.max()))
    episodes = counted(len(returns), "fresh episode")
    if low == high:
        return f"{mean} in each of {episodes}"
    return f"{mean} on average in {episodes}, which ranged from {low} to {high}"


def of_study(study: Study) -> list[str]:
    tables = {measure: ranked(study, measure) for measure in MEASURES}
    if all(predicts(study, name) for name in study.algorithms) and tables["error"]:
        tables["training"] = []  # it is that of the policy given, whatever the algorithm
    order: tuple[Measure, ...] = "greedy", "error", "training"
    claims = [_claim(study, measure, tables[measure]) for measure in order if tables[measure]]
    verdict = ", and ".join(verdict for verdict, _ in claims[:2]) or "no run gave a result"
    verdict = verdict.replace(f", and {NOBODY}", " or") if verdict.startswith(NOBODY) else verdict
    said = [f"Over {marked(counted(len(study.seeds), 'seed'), study.notes)}, {verdict}."]
    said += [figures for _, figures in claims]
    if tables["greedy"] and study.optimum is not None:
        said.insert(2, f"The optimum is {figure(study.optimum)}.")
    if study.spaces is not None and study.spaces.partial:
        said.append("All of this is on a model estimated from a log, whose own error is left out.")
    said += _left_out("means", "failed", study.failed)
    return said + _left_out("greedy means", "gave a policy that may never end", study.never_ends)


def _left_out(means: str, why: str, flags: Mapping[str, Bools]) -> list[str]:
    """A sentence on the flagged seeds of each algorithm, if there are any."""
    hit = [f"{share(out.mean())} for {_name(name)}" for name, out in flags.items() if out.any()]
    listed = ", ".join(hit[:4]) + (f", and some for {len(hit) - 4} more" if hit[4:] else "")
    return [f"The {means} leave out the seeds that {why}: {listed}."] if hit else []


def _claim(study: Study, measure: Measure, table: list[Standing]) -> tuple[str, str]:
    """A verdict, as a clause; and a sentence with the figures of the best and its nearest rival."""
    best, *rest = table
    name, won, what = _name(best.name), VERDICTS[measure], label(measure, study.minimize)
    rivals = _rivals(study, measure, table)
    shown = [best, *(rivals or rest)[:1]]
    figures = ", and ".join(f"{_estimate(one)} for {_name(one.name)}" for one in shown)
    if not rest:
        verdict = f"the mean {what} was {figure(best.mean.value)} for {name}"
    else:
        verdict = f"{NOBODY} {won}" if rivals else f"{name} {won}"
    return verdict, f"The mean {what} was {figures}."


def _rivals(study: Study, measure: Measure, table: list[Standing]) -> list[Standing]:
    """The algorithms that the best mean is not clearly ahead of.

    To be ahead, its interval must lie apart by more than rounding, and it must probably win a
    run against a run, where a seed that failed or never ends loses.
    """
    best, *rest = table
    wins = wins_of(study, best.name, measure)
    surely = dict(zip(wins["other"], wins["low"], strict=True))

    def behind(other: Standing) -> bool:
        apart = best.mean.low - other.mean.high
        if study.minimize or measure == "error":
            apart = other.mean.low - best.mean.high
        enough = min(len(best.sample), len(other.sample)) >= FEWEST_SEEDS
        return enough and apart > 1e-6 * abs(best.mean.value) and surely.get(other.name, 1) > 0.5

    return [other for other in rest if not behind(other)]


def _estimate(standing: Standing) -> str:
    value, low, high = standing.mean
    if len(standing.sample) > 1 and figure(standing.sample.min()) == figure(standing.sample.max()):
        return f"{figure(value)} (alike in {len(standing.sample):,} seeds)"
    bounds = interval(low, high)
    return f"{figure(value)} ({f'95% interval {bounds}' if bounds else 'no interval'})"


def _name(name: object) -> str:
    return shortened(name, LONGEST_NAME)
