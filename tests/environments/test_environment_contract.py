"""What every kind of environment must do, on one problem that is written in every way."""

import gymnasium as gym
import numpy as np
import pytest
from envs import STEPS_Q, JaxSteps, Steps, dqn, steps_model
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import qladder as ql
from qladder.environments.transitions import GREEDY
from qladder.learning.algorithm import Task
from qladder.problems.resolve import resolve
from qladder.results.budget import Budget, Counts

ROWS = "".join(f"{s},{a},{s + 1},1,{a}\n" for s in range(3) for a in (0, 1))
ALWAYS = dict.fromkeys(range(3), 1)


def logged():
    return ql.rollout(steps_model(), episodes=400, seed=0, log=True).log


def saved(thing, folder):
    ql.save(thing, folder / "saved.qladder")
    return folder / "saved.qladder"


def log_table(folder):
    logged().write(folder / "log.csv")
    return str(folder / "log.csv")


def registered(_):
    if "Steps-v0" not in gym.registry:
        gym.register("Steps-v0", Steps)
    return "Steps-v0"


MODELS = {
    "model": lambda _: steps_model(),
    "function of a model": lambda _: steps_model,
    "saved model": lambda folder: saved(steps_model(), folder),
    "saved solution": lambda folder: saved(ql.solve(steps_model(), discount=0.5), folder),
}
LOGS = {"log": lambda _: logged(), "saved log": lambda f: saved(logged(), f), "table": log_table}
SINGLE = {
    "to_gymnasium": lambda _: ql.to_gymnasium(steps_model()),
    "instance": lambda _: Steps(),
    "factory": lambda _: Steps,
    "id": registered,
}
JAX = {"JAX": lambda _: JaxSteps()}
VECTORS = {
    f"vector {mode.name}": lambda _, mode=mode: SyncVectorEnv([Steps] * 3, autoreset_mode=mode)
    for mode in AutoresetMode
}
KINDS = MODELS | LOGS | SINGLE | JAX | VECTORS


@pytest.fixture
def problem(request, tmp_path):
    return KINDS[request.param](tmp_path)


def over(kinds):
    return pytest.mark.parametrize("problem", kinds, indirect=True)


@over(KINDS)
def test_it_knows_its_spaces_and_itself(problem):
    with resolve(problem) as env, resolve(problem) as again:
        assert (list(env.spaces.states), list(env.spaces.actions)) == ([0, 1, 2, 3], [0, 1])
        assert (env.stated_limit, env.time_limit, env.minimize) == (None, 10_000, False)
        assert env.identity == again.identity != resolve("cliff").identity


@over(MODELS | LOGS | SINGLE)
def test_the_planner_takes_it(problem):
    assert ql.solve(problem, discount=0.5).q[:3] == pytest.approx(STEPS_Q)
    assert ql.evaluate(problem, ALWAYS | {3: 0}, discount=0.5).value(0) == pytest.approx(1.75)


@over(MODELS | LOGS | SINGLE | JAX)
def test_a_table_is_played_and_logged(problem):
    played = ql.rollout(problem, ALWAYS, episodes=5, discount=0.5, seed=0, log=True)
    assert played.returns.tolist() == played.lengths.tolist() == [3] * 5
    assert played.discounted_returns.tolist() == [1.75] * 5
    assert played.log.state.tolist() == [0, 1, 2] * 5
    assert played.log.terminated.tolist() == [False, False, True] * 5


@over(MODELS | LOGS | SINGLE | JAX)
@pytest.mark.parametrize(("limit", "cut_off"), [(2, True), (3, False)])
def test_the_time_limit_cuts_off_only_what_has_not_ended(problem, limit, cut_off):
    played = ql.rollout(problem, ALWAYS, episodes=2, max_episode_steps=limit)
    assert (played.returns.tolist(), played.truncated.tolist()) == ([limit] * 2, [cut_off] * 2)


@over(MODELS | LOGS | SINGLE | JAX)
def test_a_randomized_policy_is_played_by_its_probabilities(problem):
    policy = ql.as_policy(problem, {state: {0: 0.75, 1: 0.25} for state in range(3)})
    played, again = (ql.rollout(problem, policy, episodes=400, seed=1, log=True) for _ in range(2))
    assert played.mean == pytest.approx(0.75, abs=4 * 0.75 / 20)  # four standard errors
    assert played.log.probability == pytest.approx(np.where(played.log.action, 0.25, 0.75))
    assert played.returns.tolist() == again.returns.tolist()


@over(MODELS | LOGS | SINGLE | JAX)
def test_a_table_is_learned(problem):
    run = ql.train(problem, ql.QLearning(step_size=0.5), steps=1500, discount=0.5, seed=0)
    assert run.q[:3] == pytest.approx(STEPS_Q)


@over(["model", *SINGLE, *JAX, *VECTORS])
def test_collected_transitions_are_the_problems_own(problem):
    rng = np.random.default_rng(0)
    with resolve(problem) as env:
        learner = dqn().learners(Task(env, Budget(1, False), 0.5))(0)
        config, actor = learner.agent.config, learner.agent.actor
        learner.close()
        draws = rng.random((12, config.n_envs), np.float32)
        draws[0] = GREEDY
        new = env.collector(config.architecture, config.n_envs).collect(actor, draws, rng, Counts())
    assert new.greedy[0].all()
    assert (new.action[1:] == (draws[1:] >= 0.5)).all()
    assert not new.truncated.any()
    for column in range(config.n_envs):
        stepped = new.stepped[:, column]
        reached = new.reached.values[stepped, column, 0]
        assert len(reached) >= 9
        assert reached.tolist() == [1 + t % 3 for t in range(len(reached))]
        assert (new.terminated[stepped, column] == (reached == 3)).all()
        assert (new.reward[stepped, column] == new.action[stepped, column]).all()
        assert new.started[:, column].sum() >= len(reached) / 3
    assert not new.start.values[new.started].any()


@over([*SINGLE, *JAX, *VECTORS])
@pytest.mark.parametrize("policy", [lambda _: 1, "network"])
def test_a_policy_of_the_observation_is_played(problem, policy):
    if policy == "network":
        policy = ql.train(problem, dqn(), steps=1500, discount=0.5, seed=0).network
    played = ql.rollout(problem, policy, episodes=10, discount=0.5, seed=0)
    assert (played.returns.tolist(), played.discounted_mean) == ([3] * 10, 1.75)


@over(VECTORS)
def test_a_vector_environment_refuses_tables(problem):
    with pytest.raises(ql.Error, match="Give a single one"):
        ql.train(problem, ql.QLearning(), steps=10)
    with pytest.raises(ql.Error, match="Give a single one"):
        ql.rollout(problem, ALWAYS)


def test_it_closes_what_it_made_and_nothing_else():
    made, own = [], Steps()
    with resolve(lambda: made.append(Steps()) or made[-1]) as env, resolve(own) as given:
        assert (env.side_by_side(3), given.side_by_side(3), given.twin()) == (3, 1, None)
        assert env.twin().env is made[3]
        assert not any(each.closed for each in made)
    assert [each.closed for each in (*made, own)] == [True] * 4 + [False]


def test_the_planner_takes_no_table_for_a_log_unless_it_has_episodes(tmp_path):
    (path := tmp_path / "model.csv").write_text("state,action,next_state,weight,reward\n" + ROWS)
    with pytest.raises(ql.Error, match="probability"):
        ql.solve(path, discount=0.5)


def test_a_saved_run_is_no_problem(tmp_path):
    path = saved(ql.train(steps_model(), ql.QLearning(), steps=9), tmp_path)
    with pytest.raises(ql.Error, match="holds a saved run"):
        ql.solve(path)


def test_a_vector_environment_gets_each_of_its_own_actions_whole():
    class Pairs(Steps):
        action_space = gym.spaces.Tuple([gym.spaces.Discrete(2)] * 2)

        def step(self, action):
            return super().step(action[1])

    for count in (2, 3):
        played = ql.rollout(SyncVectorEnv([Pairs] * count), lambda _: (0, 1), episodes=4)
        assert played.returns.tolist() == [3] * 4
    assert ql.rollout(SyncVectorEnv([Steps] * 2), episodes=3).lengths.tolist() == [3] * 3


@pytest.mark.parametrize("reward", [None, "much"])
def test_a_reward_that_is_no_number_is_refused(reward):
    with pytest.raises(ql.Error, match="Have it pay a number"):
        ql.rollout(gym.wrappers.TransformReward(Steps(), lambda _: reward))


@over(LOGS)
def test_estimate_takes_a_log_in_any_form(problem):
    assert ql.estimate(problem, ALWAYS, discount=0.5).value == pytest.approx(1.75)
