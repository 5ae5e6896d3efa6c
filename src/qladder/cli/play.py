from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import qladder as ql
from qladder.cli import output as results
from qladder.cli.options import Flag
from qladder.cli.problems import ProblemOptions
from qladder.runtime.display import marked, say
from qladder.runtime.errors import Error, check_count, check_number

# Where a problem has no time limit, nobody wants to watch for longer.
TIME_LIMIT = 200


def play(
    source: str,
    policy: str = "random",
    /,
    *,
    episodes: int = 1,
    seed: int | None = None,
    max_episode_steps: int | None = None,
    window: Flag = False,
    gif: Path | None = None,
    fps: float | None = None,
    json: Flag = False,
    overwrite: Flag = False,
    problem: ProblemOptions = ProblemOptions(),
) -> None:
    """Watch a policy play: in the terminal, in a window, or into a GIF.

    ```
    qladder play cliff best
    qladder play Taxi-v4 policy.csv --window
    qladder play CartPole-v1 run.qladder --gif cartpole.gif
    ```

    Args:
        source: A built-in problem, a file, a Gymnasium id or `module:function`.
        policy: A table or a saved file; or `random`; or `best`, which solves the model first.
        episodes: How many to play.
        seed: By default a fresh one, which is printed.
        max_episode_steps: A time limit. By default the problem's own, or else 200.
        window: Play in a window.
        gif: Write the first 1,000 frames to this .gif file.
        fps: Steps a second. By default the environment's own pace, or else 4.
        json: Print only the returns, as one JSON object.
        overwrite: Replace the GIF's file even if qladder did not write it.
    """
    from gymnasium.error import DependencyNotInstalled

    from qladder.learning import rollout
    from qladder.model.mdp import model_behind
    from qladder.problems.resolve import resolve
    from qladder.runtime.files import destination
    from qladder.runtime.outputs import check_output
    from qladder.views import playback

    if gif is not None and (window or destination(gif).suffix.lower() != ".gif"):
        raise Error("--gif takes a name that ends in .gif, and no --window. Give one or the other.")
    if gif is not None:
        check_output(gif, "picture", overwrite)
    mode = "rgb_array" if gif else "human" if window else "ansi"
    with closing(problem.environment(source, mode, max_episode_steps)) as env:
        chosen = _policy(policy, source, env, problem)
        problem.check_titles()
        pace = env.metadata.get("render_fps") or 4 if fps is None else fps
        env.metadata = env.metadata | {"render_fps": check_number("--fps", pace, 0.01)}
        viewer: Any = (
            playback.Film if gif else playback.in_window if window else playback.in_terminal
        )
        show: Any = viewer(env, 1 / pace) if gif or window or not json else lambda _: None
        given = check_count("episodes", episodes), rollout.as_seed(seed)
        try:
            with resolve(playback.Watched(env, show), max_episode_steps) as watched:
                played = rollout.play(replace(watched, default_limit=TIME_LIMIT), chosen, *given)
        except DependencyNotInstalled as error:
            raise Error(f"Gymnasium cannot draw {source}: {error}") from None
    mdp = model_behind(env)
    sums = played.returns, played.discounted_returns
    totals, discounted = sums if mdp is None else map(mdp.signed, sums)
    notes = played.notes + (rollout.SIMULATED,) * bool(mdp and mdp.evidence)
    if gif is not None:
        show.save(gif, overwrite)
        say(f"Wrote {gif}", stderr=True)
        notes += (f"The GIF holds the first {playback.MOST_FRAMES:,} frames.",) * show.cut
    if json:
        record = {"seed": played.seed, "returns": totals.tolist(), "discount": played.discount}
        results.print_json(record | {"discounted_returns": discounted.tolist(), "notes": notes})
        return
    kind = "cost" if mdp is not None and mdp.minimize else "return"
    mean = f"Mean {kind} of {episodes:,} episodes" if episodes > 1 else f"Total {kind}"
    say(f"{marked(mean, notes)}: {totals.mean():.6g} (seed {played.seed}).")
    if played.discount < 1:
        say(f"At discount {played.discount:.15g}: {discounted.mean():.6g}.")
    results.say_notes(notes)


def _policy(policy: str, source: str, env: Any, problem: ProblemOptions) -> Any:
    if policy == "random":
        return None
    if policy != "best":
        return problem.policy(policy, env)
    mdp = problem.model(source)
    if mdp.discount is not None:
        return ql.solve(mdp)
    if mdp.time_limit is None:
        raise Error(
            f"{source} states no discount, so no policy is the best. Write one with qladder solve "
            "--discount 0.95 --out policy.csv, and play that."
        )
    return ql.solve(mdp, horizon=mdp.time_limit)
