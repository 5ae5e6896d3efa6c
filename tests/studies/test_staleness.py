"""A folder never serves stale runs, and repeats little of an unchanged study to be sure."""

import os
import sys
from functools import partial
from types import ModuleType

import equinox as eqx
import gymnasium as gym
import jax.numpy as jnp
import numpy as np
import pytest
from study_helpers import Walk, assert_same

import qladder as ql
from qladder.cli import main
from qladder.studies import staleness, trials

TWO = {"q": ql.QLearning(), "sarsa": ql.Sarsa()}
REFUSED = r"no longer gives.*another folder.*unchanged=True"
STEPS, PAID = [], []
PRIZE, CHANCE = 1.0, 8e-4


class Mine(gym.Env):
    """Episodes of ten steps. Few runs find the prize."""

    observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(2)

    def __init__(self, prize=1.0, chance=CHANCE):
        self.amount, self.chance = prize, chance

    def prize(self):
        return self.amount

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return 0, {}

    def step(self, action):
        STEPS.append(1)
        self.time += 1
        return self.moved(action, self.np_random.random() < self.chance)

    def moved(self, action, lucky):
        if lucky:
            PAID.append(1)
        # A common episode pays far more, so the prize does not stand out among the returns.
        reward = self.prize() if lucky else 1000.0 * action
        return int(action), reward, self.time == 10, False, {}


def study(problem, folder=None, algorithms=TWO, **options):
    given = {"steps": 400, "seeds": 12, "workers": 1} | options
    return ql.compare(problem, algorithms, folder=folder, **given)


def contents(folder):
    return {path: path.read_bytes() for path in folder.iterdir()}


def assert_refused(before, after, folder, **options):
    """The change must matter to some runs, and the folder must still serve the first study."""
    first = study(before(), folder, **options)
    held, changed = contents(folder), after()
    fresh = study(changed, **options)
    with pytest.raises(AssertionError):
        np.testing.assert_equal(fresh.returns, first.returns)
    for seeds in (first.seeds, [99]):
        with pytest.raises(ql.Error, match=REFUSED):
            study(changed, folder, **options | {"seeds": seeds})
    assert contents(folder) == held
    assert_same(study(before(), folder, **options), first)


def test_the_prize_is_one_that_few_runs_meet():
    PAID.clear()
    study(Mine)
    assert 0 < len(PAID) < 8


def paying(prize):
    return type("Mine", (Mine,), {"prize": prize})


def by_argument(value, *_):
    return lambda: Mine(value)


def by_instance(value, *_):
    return Mine(value)


def by_new_attribute(value, *_):
    env = paying(lambda self: vars(self).get("bonus", 1.0))()
    if value != 1:
        env.bonus = value
    return env


def by_class_attribute(value, *_):
    return type("Mine", (Mine,), {"bonus": value, "prize": lambda self: self.bonus})


def by_code(value, *_):
    return paying(eval(f"lambda self: {value}"))


def by_closure(value, *_):
    return paying(lambda self: value)


def by_global(value, patch, _):
    patch.setitem(globals(), "PRIZE", value)
    return paying(lambda self: PRIZE)


def by_import_in_a_method(value, patch, _):
    patch.setitem(sys.modules, "prices", module := ModuleType("prices"))
    module.PRIZE = value
    return paying(lambda self: __import__("prices").PRIZE)


def by_installed_package(value, patch, place):
    (package := place / str(value) / "site-packages" / "prices").mkdir(parents=True, exist_ok=True)
    (package / "__init__.py").write_text(f"def prize(env):\n    return {value}")
    patch.syspath_prepend(package.parent)
    prices = __import__("prices")
    del sys.modules["prices"]
    return paying(prices.prize)


def by_file(value, _, place):
    (place / "prize.txt").write_text(str(value))
    return paying(lambda self: float((place / "prize.txt").read_text()))


def by_environment_variable(value, patch, _):
    patch.setenv("MINE_PRIZE", str(value))
    return paying(lambda self: float(os.environ["MINE_PRIZE"]))


def by_wrapper(value, *_):
    def wrapped():
        return gym.wrappers.TransformReward(Mine(), lambda r: value if r == 1 else r)

    return Mine if value == 1 else wrapped


def by_registration(value, patch, _):
    spec = gym.envs.registration.EnvSpec("Mine-v0", Mine, kwargs={"prize": value})
    patch.setitem(gym.registry, "Mine-v0", spec)
    return "Mine-v0"


def by_patched_method(value, patch, _):
    patch.setattr(Mine, "prize", lambda self: value)
    return Mine


@pytest.mark.parametrize("way", [way for name, way in globals().items() if name.startswith("by_")])
def test_a_rare_reward_changed_from_1_to_500(way, tmp_path, monkeypatch):
    before, after = (partial(way, value, monkeypatch, tmp_path) for value in (1.0, 500.0))
    assert_refused(before, after, tmp_path / "study")


def late(value):
    class Late(Mine):
        age = 0

        def moved(self, action, lucky):
            self.age += 1
            return 0, value * (self.age > 390), self.time == 10, False, {}

    return Late


def slipping(value):
    class Slipping(Mine):
        def moved(self, action, lucky):
            return 2 * lucky, 1.0, self.time == 10 or (lucky and value), False, {}

    return Slipping


def own_generator(value):
    class Own(paying(lambda self: value)):
        def reset(self, *, seed=None, options=None):
            if seed is not None:
                self.generator = np.random.default_rng(seed)
            return super().reset()

        def step(self, action):
            self.time += 1
            return self.moved(action, self.generator.random() < self.chance)

    return Own


def unpaid_state(value):
    class Unpaid(Mine):
        def moved(self, action, lucky):
            return 2 * lucky, value * lucky, self.time == 10, False, {}

    return Unpaid


def own_time_limit(value):
    class Limited(Mine):
        def moved(self, action, lucky):
            return 0, 0.0, self.np_random.random() < 0.5, self.time >= value, {}

    return Limited


def some_seeds(value):
    class Rich(Mine):
        def reset(self, *, seed=None, options=None):
            if seed is not None:
                self.rich = seed % 5 == 1
            return super().reset(seed=seed)

        def moved(self, action, lucky):
            return 0, value * self.rich, self.time == 10, False, {}

    return Rich


def noisy(value):
    class Noisy(Mine):
        def moved(self, action, lucky):
            reward = value * lucky + self.np_random.uniform(0.01, 0.02) + 9 * action
            return 0, reward, self.time == 10, False, {}

    return Noisy


@pytest.mark.parametrize(
    ("make", "old", "new"),
    [
        (late, 1.0, 500.0),
        (late, 0.0, 500.0),
        (slipping, False, True),
        (own_generator, 1.0, 500.0),
        (unpaid_state, 0.0, 500.0),
        (own_time_limit, 50, 9),
        (some_seeds, 0.0, 500.0),
        (noisy, 1.0, 500.0),
        (lambda chance: partial(Mine, chance=chance), CHANCE, 2 * CHANCE),
        (lambda slips: partial(gym.make, "FrozenLake-v1", success_rate=slips), 0.9, 0.8),
    ],
)
def test_a_change_that_the_start_of_a_run_would_not_show(make, old, new, tmp_path):
    assert_refused(partial(make, old), partial(make, new), tmp_path)


def test_a_change_that_only_one_algorithm_meets(tmp_path):
    def make(value):
        class Second(Mine):
            def moved(self, action, lucky):
                return 0, value * action, self.time == 10, False, {}

        return Second

    policies = {name: ql.TDPrediction([action] * 3) for action, name in enumerate("ab")}
    assert_refused(partial(make, 1.0), partial(make, 500.0), tmp_path, algorithms=policies)


def test_an_unchanged_study_repeats_little_whatever_its_names_and_comments(tmp_path):
    class Renamed(Mine):
        """This one has a docstring."""

        def __init__(self):
            self.reward, self.chance, self.log = 1.0, CHANCE, STEPS
            self.title, self.made = "a mine", len(STEPS) + id(self)

        def prize(self):
            return self.reward

    STEPS.clear()
    first = study(Mine, tmp_path)
    whole, held = len(STEPS), contents(tmp_path)
    for problem in (Mine, Renamed):
        STEPS.clear()
        assert study(problem, tmp_path).summary().equals(first.summary())
        assert 0 < len(STEPS) < whole / 5
    assert contents(tmp_path) == held
    assert_same(study(Mine, tmp_path, seeds=14), study(Mine, seeds=14))


@pytest.mark.parametrize("problem", ["FrozenLake-v1", "Blackjack-v1", "Taxi-v4", Walk])
def test_an_ordinary_environment_repeats_few_runs(problem, tmp_path, monkeypatch):
    run = partial(study, problem, max_episode_steps=20)
    first = run(tmp_path)
    assert_same(first, run())
    done, batch = [], trials.Runner.run
    monkeypatch.setattr(trials.Runner, "run", lambda *given: done.append(1) or batch(*given))
    assert_same(run(tmp_path), first)
    assert len(done) <= (11 if problem is Walk else 2)


def test_a_harmless_new_number_has_every_run_checked_once(tmp_path):
    env, counts = Mine(), []
    for _ in range(3):
        STEPS.clear()
        study(env, tmp_path)
        counts.append(len(STEPS))
        env.colour = 7
    assert counts[0] == counts[1] > 5 * counts[2]


class Unseeded(Mine):
    def moved(self, action, lucky):
        return 0, np.random.default_rng().random(), self.time == 10, False, {}


def test_an_environment_that_does_not_repeat_needs_the_users_word(tmp_path, capsys):
    command = f"compare {__name__}:Unseeded sarsa --steps 50 --json --folder {tmp_path}".split()
    main(command)
    first = capsys.readouterr().out
    with pytest.raises(SystemExit):
        main(command)
    assert "--unchanged" in capsys.readouterr().err
    main([*command, "--unchanged"])
    assert capsys.readouterr().out == first


@pytest.mark.parametrize(("seconds", "seeds"), [(3 * 3600, 12), (100, 1)])
def test_a_check_that_costs_too_much_needs_the_users_word(seconds, seeds, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(trials, "perf_counter", iter(range(0, 10**9, seconds)).__next__)
        first = study(Mine, tmp_path, seeds=seeds)
    STEPS.clear()
    with pytest.raises(ql.Error, match=r"minutes of work.*unchanged=True"):
        study(Mine, tmp_path, seeds=seeds)
    assert_same(study(Mine, tmp_path, seeds=seeds, unchanged=True), first)
    assert not STEPS


def test_an_environment_that_now_fails_is_not_taken_for_the_same(tmp_path):
    study(Mine, tmp_path)
    with pytest.raises(ql.Error, match="ZeroDivisionError"):
        study(paying(lambda self: 1 / 0), tmp_path)


def update(agent, step):
    target = PRIZE if step.terminated else step.reward
    agent.q[step.state, step.action] += 0.5 * (target - agent.q[step.state, step.action])


def test_a_global_that_one_rule_reads(tmp_path, monkeypatch):
    monkeypatch.setattr(staleness, "COMPILING_SECONDS", 0)
    run = partial(study, "cliff", tmp_path, {"q": ql.QLearning(), "mine": ql.Rule(update)})
    run(steps=5000)
    monkeypatch.setitem(globals(), "PRIZE", 500.0)
    with pytest.raises(ql.Error, match="of 'mine' no longer gives"):
        run(steps=5000)


class Lever(eqx.Module):
    """Written in JAX."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, key):
        return jnp.zeros(1), jnp.zeros(1)

    def step(self, key, state, action):
        return state, state, PRIZE * action, action == 1


def network(example, n_actions, key):
    scale = eqx.nn.Lambda(lambda x: PRIZE * x)
    return eqx.nn.Sequential([eqx.nn.Linear(example.size, n_actions, key=key), scale])


@pytest.mark.parametrize(("problem", "own"), [(Lever, None), ("CartPole-v1", network)])
def test_a_global_that_jax_code_reads(problem, own, tmp_path, monkeypatch):
    dqn = ql.DQN(network=own, hidden=None if own else (), learning_starts=0, buffer_size=999)
    run = partial(study, problem, tmp_path, {"dqn": dqn}, seeds=3, max_episode_steps=20)
    run()
    if own is None:  # Its program is the same each time that it is traced.
        assert_same(run(), run(unchanged=True))
    monkeypatch.setitem(globals(), "PRIZE", 500.0)
    with pytest.raises(ql.Error, match=REFUSED):
        run()
