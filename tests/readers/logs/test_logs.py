"""Learning from other people's experience."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import qladder as ql

LEARNERS = {
    "solve": lambda log, discount: ql.solve(ql.from_log(log), discount=discount),
    "train": lambda log, discount: ql.train(
        log, ql.QLearning(), steps=100_000, discount=discount, seed=0
    ),
}
both = pytest.mark.parametrize("learn", LEARNERS.values(), ids=LEARNERS)


def log_of(text, **options):
    return ql.read_log(pl.read_csv(text.replace(" ", "\n").encode(), infer_schema=False), **options)


def steps_of(log):
    return log.to_frame().select("state", "action", "reward", "next_state", "terminated").rows()


def bandit(rewards):
    """One state, with the given rewards for each action."""
    actions = [name for name, paid in rewards.items() for _ in paid]
    frame = pl.DataFrame({"action": actions, "reward": np.concatenate(list(rewards.values()))})
    return ql.read_log(frame.with_columns(state=0, next_state=0, terminated=True))


def mixed(mdp, policy, epsilon):
    available = mdp.by_state_and_action(1.0, 0.0)
    odds = epsilon * available / np.maximum(1, available.sum(axis=1, keepdims=True))
    odds[np.arange(mdp.n_states), np.asarray(policy)] += 1 - epsilon
    return odds


def completed(mdp, policy, behaviour):
    """The policy where it has an action, and the behaviour elsewhere."""
    odds = behaviour.copy()
    for state, action in policy.to_dict().items():
        odds[mdp.states.index(state)] = np.eye(mdp.n_actions)[mdp.actions.index(action)]
    return odds


STEPS = [("A", "x", 1, "B", False), ("B", "y", 2, "C", True), ("B", "x", 3, "A", False)]


@pytest.mark.parametrize(
    "text",
    [
        "state,action,reward,next_state,terminated A,x,1,B,0 B,y,2,C,1 B,x,3,A,0",
        "episode,state,action,reward,done 7,A,x,1,no 7,B,y,2,no 7,C,,,yes 9,B,x,3,no 9,A,,,no",
        "episode,state,action,reward,terminated a,A,x,1,0 b,B,x,3,0 a,B,y,2,1 b,A,,,0 a,C,,0,0",
        "episode,t,state,action,reward,done 1,2,C,,,1 1,1,B,y,2, 1,0,A,x,1, 2,0,B,x,3, 2,1,A,,,",
        "episode,date,state,action,reward,done 1,2024-03-09,C,,,1 1,2024-03-02,B,y,2, "
        "1,2024-03-01,A,x,1, 2,2023-01-01,B,x,3, 2,2023-01-02,A,,,",
        "episode,date,state,action,reward,done 1,2024-03-01T09:00:00.5,C,,,1 1,2024-03-01,A,x,1, "
        "1,2024-03-01T09:00,B,y,2, 2,2023-01-01,B,x,3, 2,2023-01-02,A,,,",
        "episode,date,state,action,reward,done 1,2024-03-01T09:00Z,B,y,2, "
        "1,2024-03-02T00:00Z,C,,,1 1,2024-03-01T10:00:00+02:00,A,x,1, "
        "2,2023-01-01T00:00Z,B,x,3, 2,2023-01-02T00:00Z,A,,,",
        "state,action,reward,next_state,done,truncated A,x,1,B,0,0 B,y,2,C,1,0 B,x,3,A,1,1",
    ],
)
def test_the_ways_to_write_the_same_steps(text):
    assert steps_of(log_of(text)) == STEPS


def dated(*dates):
    frame = pl.DataFrame({"date": dates, "state": range(len(dates))})
    return ql.read_log(frame.with_columns(episode=0, action=0, reward=0))


@pytest.mark.parametrize(
    "dates",
    [
        ("2024/3/2", "2024/02/03 9:30", "2024/02/03"),
        ("02.03.2024", "3.2.2024 09:30:15", "03.02.2024"),
        ("02/03/2024", "03/02/2024", "25/01/2024"),
        ("3/14/2024 1:00 PM", "3/14/2024 2:00:30 AM", "3/14/2024"),
        ("2 Mar 2024", "03-Feb-2024", "31 Dec 2023"),
    ],
)
def test_dates_are_put_in_order_however_they_are_written(dates):
    assert dated(*dates).state.tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        (("01/01/2024", "02/03/2024"), "row 1 .*day or its month"),
        (("2024-01-01", "2024-13-45"), "row 1 .*written one way"),
        (("13/01/2024", "01/13/2024"), "row 1 .*written one way"),
        (("01/02/24",), "row 0 .*year may come first or last"),
    ],
)
def test_unclear_dates_are_refused(dates, message):
    with pytest.raises(ql.Error, match=message):
        dated(*dates)


def test_a_state_may_span_columns():
    text = "episode,age,wear,action,reward 1,0,low,run,5 1,1,low,run,4 1,2,high,,"
    log = log_of(text, state=["age", "wear"], terminal=(2, "high"))
    assert ql.solve(ql.from_log(log), discount=1).value((0, "low")) == pytest.approx(9)
    both_given = log_of("a,b,next_a,next_b,action,reward 0,u,1,v,go,1", state=["a", "b"])
    assert both_given.spaces.states == [(0, "u"), (1, "v")]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
@pytest.mark.parametrize("problem", ["snakes", "FrozenLake-v1"])
def test_a_rollouts_log_reads_back(tmp_path, suffix, problem):
    played = ql.rollout(problem, episodes=30, seed=0, max_episode_steps=40, log=True)
    played.log.write(tmp_path / f"log{suffix}")
    frame = ql.read_log(tmp_path / f"log{suffix}").to_frame()
    assert frame.equals(played.log.to_frame())
    totals = frame.group_by("episode", maintain_order=True).agg(pl.col("reward").sum())
    assert totals["reward"].to_list() == played.returns.tolist()


def test_a_cell_that_does_not_fit_the_first_ones_is_still_read(tmp_path):
    rows = "1,7,a,1,7,false\n" * 500 + "x,007,a,1/2,7,yes\n"
    (tmp_path / "log.csv").write_text("episode,state,action,reward,next_state,terminated\n" + rows)
    assert steps_of(ql.read_log(tmp_path / "log.csv", exact_names=True))[-2:] == [
        ("7", "a", 1, "7", False),
        ("007", "a", 0.5, "7", True),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state,action,reward A,x,1", "'next_state' or 'episode'"),
        ("state,action,next_state A,x,A", "'reward' or 'cost'"),
        ("state,action,reward,next_state A,x,1,A A,x,,A", "row 1 .*'reward' is empty"),
        ("episode,state,action,reward 1,A,,0 1,B,x,1", "row 0 .*'action' is empty"),
        ("episode,state,action,reward 1,A,x,0 1,B,,5", "row 1 .*no action pays nothing"),
        ("episode,step,state,action,reward 1,0,A,x,0 1,0,B,x,5", "row 1 .*that step already"),
        ("episode,step,state,action,reward 1,nan,A,x,0", "row 0 .*finite"),
        ("state,action,reward,next_state,probability A,x,1,A,0", "above 0"),
        ("state,action,reward,next_state,done A,x,1,A,maybe", "true or false"),
    ],
)
def test_a_bad_log_is_refused_with_its_place(text, message):
    with pytest.raises(ql.Error, match=message):
        log_of(text)


def test_the_model_is_the_logs_averages():
    text = "episode,state,action,reward,terminated 1,A,x,1,0 1,A,x,3,0 1,A,x,8,1 2,A,x,4,0"
    # The last row shows a reward, and that the episode went on; the others show where to.
    assert ql.from_log(log_of(text)).outcomes("A", "x") == [
        (0.75, "A", pytest.approx(8 / 3), False),
        (0.25, "A", 8, True),
    ]


@both
def test_an_untried_action_is_not_recommended(learn):
    log = log_of("state,action,reward,next_state A,x,-1,B B,y,-1,A B,y,-1,A")
    result = learn(log, 0.9)
    assert result.policy.to_dict() == {"A": "x", "B": "y"}
    np.testing.assert_allclose(result.q, [[-10, np.nan], [np.nan, -10]], atol=1e-3)
    assert result.to_frame()["rows"].to_list() == [1, 2]


@both
@pytest.mark.parametrize("discount", [0.9, 1])
def test_where_the_log_stops_is_no_free_exit(learn, discount):
    log = log_of("state,action,cost,next_state,terminated A,pay,5,end,1 A,flee,1,gone,0")
    result = learn(log, discount)
    assert (result.action("A"), result.action("gone")) == ("pay", None)
    assert result.value("gone") == pytest.approx(5 / (1 - 0.999 * discount))
    assert "stops, with no sign of an end, in 'gone'" in result.notes[0]


def test_a_stops_value_can_be_given_or_the_state_declared_terminal():
    log = log_of("state,action,cost,next_state,terminated A,pay,5,end,1 A,flee,1,gone,0")
    assert ql.solve(ql.from_log(log, stop_value=2), discount=1).value("A") == pytest.approx(3)
    assert ql.solve(ql.from_log(log, terminal="gone"), discount=1).value("A") == pytest.approx(1)


def test_an_episode_that_just_breaks_off_is_no_free_exit_either():
    log = log_of("episode,state,action,reward,terminated 1,A,pay,-5,1 2,A,flee,-1,0")
    best = ql.solve(ql.from_log(log), discount=0.9)
    assert best.action("A") == "pay"
    assert "stops after an action in 'A'" in best.notes[0]


def test_lucky_actions_do_not_win():
    rng, fooled, plain = np.random.default_rng(0), 0, 0
    for trial in range(100):
        log = bandit({"usual": rng.normal(1, 5, 1000)} | {a: rng.normal(0, 5, 2) for a in "abc"})
        fooled += LEARNERS["train" if trial % 5 == 0 else "solve"](log, 0.9).action(0) != "usual"
        plain += ql.solve(ql.from_log(log, confidence=None), discount=0.9).action(0) != "usual"
    assert fooled <= 2
    assert plain > 60


def test_luck_that_builds_up_along_a_rare_path_does_not_win():
    """Both ways are worth 0. The rare one adds up the noise of twenty thin states."""
    rng, fooled = np.random.default_rng(0), 0
    for _ in range(60):
        rows = [(0, "usual", 0.0, 0, True)] * 200 + [(0, "rare", 0.0, 1, False)] * 5
        rows += [(s, "on", rng.normal(), s + 1, s == 20) for s in range(1, 21) for _ in range(5)]
        frame = pl.DataFrame(
            rows, ["state", "action", "reward", "next_state", "done"], orient="row"
        )
        fooled += ql.solve(ql.from_log(frame), discount=1).action(0) != "usual"
    assert fooled <= 2


@both
def test_a_gain_that_the_data_show_is_taken(learn):
    rng = np.random.default_rng(0)
    log = bandit({"usual": rng.normal(1, 5, 1000), "better": rng.normal(4, 5, 100), "odd": [9.0]})
    frame = learn(log, 0.9).to_frame()
    assert frame.select("action", "rows", "state_rows", "usual_action").row(0) == (
        "better",
        100,
        1101,
        "usual",
    )


@pytest.mark.parametrize("problem", [ql.problems.stock(8, 3), "FrozenLake-v1"])
def test_on_thin_logs_the_result_is_rarely_worse_than_the_habit(problem):
    habit = ql.solve(problem, discount=0.3)
    mdp, worse, gains = habit.mdp, 0, []
    behaviour = mixed(mdp, habit.policy, 0.3)
    usual = ql.evaluate(mdp, behaviour, discount=0.9).start_value
    for seed in range(40):
        log = ql.rollout(mdp, behaviour, episodes=20, max_episode_steps=50, seed=seed, log=True).log
        policy = LEARNERS["solve" if seed % 4 else "train"](log, 0.9).policy
        value = ql.evaluate(mdp, completed(mdp, policy, behaviour), discount=0.9).start_value
        worse, gains = worse + (value < usual), [*gains, value - usual]
    assert worse <= 2
    assert np.mean(gains) > 0


@both
def test_a_rich_log_gives_the_optimum(learn):
    log = ql.rollout("cliff", episodes=100, seed=0, max_episode_steps=10**5, log=True).log
    result = learn(log, 1)
    assert result.value(36) == pytest.approx(-13, abs=1e-3)


def test_an_on_policy_learner_is_refused():
    with pytest.raises(ql.Error, match="SARSA cannot learn from another's actions"):
        ql.train(bandit({"a": [1.0]}), ql.Sarsa())


@pytest.mark.parametrize(
    ("problem", "discount", "method", "episodes"),
    [
        (ql.problems.stock(8, 3), 0.9, "model", 40),
        (ql.from_table(Path(__file__).parents[3] / "examples/machine.csv"), 0.95, "model", 40),
        (ql.problems.gambler(0.6, 8), 1, "model", 200),
    ],
)
def test_the_interval_covers_the_exact_value(problem, discount, method, episodes):
    target = ql.solve(problem, discount=discount)
    behaviour = mixed(problem, target.policy, 0.3)
    limit, covered = 50 if discount < 1 else None, []
    for seed in range(100):
        log = ql.rollout(
            problem, behaviour, episodes=episodes, max_episode_steps=limit, seed=seed, log=True
        ).log
        guess = ql.estimate(log, target.policy, discount=discount, confidence=0.8, method=method)
        assert guess.conclusive
        covered.append(guess.low <= target.start_value <= guess.high)
    # Too wide an interval fails too.
    assert 0.68 <= np.mean(covered) <= 0.93


@pytest.mark.parametrize("goes_on", [0.2, 0.5, 0.7])
def test_importance_sampling_covers_or_declines_when_its_weights_are_heavy(goes_on):
    outcomes = [(goes_on, 0, 1), (1 - goes_on, 0, 1, True)]
    mdp, told, missed = ql.from_function(lambda s, a: outcomes, 0, [0, 1], discount=1), 0, 0
    for seed in range(60):
        log = ql.rollout(mdp, episodes=3000, seed=seed, log=True).log
        guess = ql.estimate(log, {0: 0}, method="importance")
        told += guess.conclusive
        missed += not guess.low <= 1 / (1 - goes_on) <= guess.high
    assert missed <= 4
    assert told >= (55 if goes_on < 0.6 else 10)


def test_rows_out_of_order_do_not_invent_starts():
    moves = {"new": [(1, "ok", -20)], "ok": [(0.98, "ok", 1), (0.02, "end", 1, True)]}
    mdp = ql.from_function(lambda s, a: moves[s], "new", ["run"])
    frame = ql.rollout(mdp, episodes=300, seed=0, log=True).log.to_frame()
    truth = ql.solve(mdp, discount=0.9).start_value
    for ordered in (frame, frame.drop("episode")):
        assert ql.estimate(ql.read_log(ordered), discount=0.9).value == pytest.approx(
            truth, abs=0.2
        )
        for mixed_up in (ordered.reverse(), ordered.sample(fraction=1, shuffle=True, seed=0)):
            log = ql.read_log(mixed_up)
            with pytest.raises(ql.Error, match="where its episodes start"):
                ql.estimate(log)
            assert ql.estimate(log, discount=0.9, start="new").value == pytest.approx(
                truth, abs=0.2
            )
    with pytest.raises(ql.Error, match="order of time"):
        ql.read_log(frame.drop("next_state").reverse())


def test_a_lost_row_is_not_taken_for_a_transition():
    text = "episode,step,state,action,reward,done 1,0,A,x,-1,0 1,1,B,x,-10,0 1,2,C,x,0,1"
    log = log_of(text + " 2,0,A,x,-1,0 2,2,C,x,0,1")
    assert ql.solve(ql.from_log(log), discount=1).value("A") == pytest.approx(-11)


def test_a_state_that_a_log_never_sees_gets_no_action_and_no_free_exit():
    log = ql.rollout("cliff", ql.solve("cliff").policy, episodes=2, log=True).log
    best = ql.solve(ql.from_log(log))
    assert (best.policy(36), best.action(0)) == (0, None)
    assert best.value(0) < best.value(36)
    with pytest.raises(ql.Error, match="never acts in state 0"):
        best.policy(0)


def test_every_door_to_a_log_is_as_cautious(tmp_path):
    log = bandit({"usual": np.tile([6.0, -4.0], 500), "lucky": [2.0, 8.0]})
    log.write(tmp_path / "log.csv")
    for problem in (log, ql.from_log(log), tmp_path / "log.csv"):
        assert ql.train(problem, ql.QLearning(), steps=5000).action(0) == "usual"
    study = ql.compare(log, {"q": ql.QLearning()}, steps=5000, seeds=2)
    assert study.policy("q", 1).action(0) == "usual"
    assert ql.train(ql.from_log(log, confidence=None), ql.QLearning()).action(0) == "lucky"


def test_tuples_written_as_text_still_serve_the_environment(tmp_path):
    ql.rollout("Blackjack-v1", episodes=5000, seed=0, log=True).log.write(tmp_path / "log.csv")
    assert ql.solve(ql.read_log(tmp_path / "log.csv"), discount=1).policy((20, 10, 0)) == 0


def test_q_learning_on_a_log_is_refused_where_it_would_not_converge():
    log = ql.rollout("FrozenLake-v1", episodes=2000, seed=0, log=True).log
    with pytest.raises(ql.Error, match="loop that pays nothing"):
        ql.train(log, ql.QLearning(), discount=1)


def test_an_estimate_leaves_out_the_episodes_that_were_learned_from():
    log = ql.rollout(ql.problems.forest(), episodes=400, max_episode_steps=20, seed=0, log=True).log
    learn, test = log.split(0.25)
    for learner in LEARNERS.values():
        policy = learner(learn, 0.9).policy
        assert ql.estimate(test, policy).conclusive
        assert ql.estimate(log, policy) == ql.estimate(test, policy)
        assert ql.estimate(log, policy).steps == 100 * 20
        with pytest.raises(ql.Error, match="learned from all of these"):
            ql.estimate(learn, policy)


@pytest.mark.parametrize("method", ["model", "importance"])
def test_the_log_cannot_tell_about_what_it_never_tried(method):
    log = ql.rollout("snakes", [0] * 100, episodes=200, seed=0, log=True).log
    guess = ql.estimate(log, [1] * 100, method=method)
    assert not guess.conclusive
    assert np.isnan(guess.value)
    assert "cannot tell" in str(guess)
    own = ql.estimate(log, method=method, confidence=0.999)
    assert own.low < 49.666667 < own.high
