"""Live environments in, and Bellmark's worlds out."""

import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from numpy.testing import assert_allclose, assert_array_equal

import bellmark as bm
from bellmark.worlds.catalogue import all_worlds

DISCOUNTED = bm.Discounted(0.9)


class Counting(gymnasium.Env):
    """Counts up from 5, paying 1 a step. It may end at `last`, and is cut after `limit` steps."""

    def __init__(self, last=None, limit=None, masked=None):
        self.observation_space = spaces.Discrete(20, start=5)
        self.action_space = spaces.Discrete(3, start=-1)
        self.last, self.limit, self.masked = last, limit, masked

    def info(self):
        return {} if self.masked is None else {"action_mask": self.masked(self.count)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count, self.steps = 5, 0
        return self.count, self.info()

    def step(self, action):
        assert action in self.action_space
        assert self.masked is None or self.masked(self.count)[action + 1]
        self.count, self.steps = self.count + (self.last is not None), self.steps + 1
        return self.count, 1.0, self.count == self.last, self.steps == self.limit, self.info()


@pytest.mark.parametrize("learner", [bm.QLearning(), bm.Sarsa(n=3), bm.DynaQ()], ids=type)
def test_truncation_is_not_termination(learner):
    run = bm.learn(Counting(limit=5), learner, DISCOUNTED, steps=20_000)
    assert run.values[0, 0] == pytest.approx(10, abs=0.01)


def test_termination_wins_where_both_flags_are_set():
    run = bm.learn(Counting(last=7, limit=2), bm.QLearning(initial=50), DISCOUNTED, steps=5000)
    assert_allclose(run.values[0], [1.9, 1], atol=1e-6)
    assert run.values_frame()["action"].to_list() == [-1, 0, 1] * 2


def test_blackjack_agrees_with_the_exact_model():
    env, model = gymnasium.make("Blackjack-v1", sab=True), bm.worlds.blackjack()
    run = bm.learn(
        env, bm.MonteCarlo(), bm.Total(), episodes=30_000, policy=lambda state: int(state[0] < 20)
    )
    truth = bm.evaluate(
        model, lambda state: "stick" if state == "natural" or state[0] >= 20 else "hit", bm.Total()
    )
    errors = [
        (value - truth.value((total, shown, False))) * np.sqrt(visits)
        for (total, shown, ace), value, visits in zip(
            run.states[0], run.values[0], run.visits[0], strict=True
        )
        if total >= 12 and not ace
    ]
    assert len(errors) == 100
    assert abs(np.mean(errors)) < 0.25
    assert np.abs(errors).max() < 3.5


def test_a_policy_learned_live_is_optimal_on_the_model(tmp_path):
    env = gymnasium.make("CliffWalking-v1")
    run = bm.learn(env, bm.QLearning(), bm.Total(), steps=30_000, runs=2)
    bm.save(run.policies[1], tmp_path / "policy.npz")
    policy = bm.load(tmp_path / "policy.npz")
    assert policy.act(np.int64(36)) == 0
    for world in env, bm.from_gymnasium(env):
        assert bm.simulate(world, policy, episodes=2).returns().tolist() == [-13, -13]


def test_one_seed_fixes_a_live_run_and_it_resumes(tmp_path):
    env = gymnasium.make("FrozenLake-v1")
    first, second = (
        bm.learn(env, bm.Sarsa(n=4, initial=1), DISCOUNTED, steps=2000, checkpoints=parts)
        for parts in (0, 7)
    )
    assert_array_equal(first.q, second.q)
    bm.save(first, tmp_path / "run.npz")
    resumed = bm.resume(bm.load(tmp_path / "run.npz", env), steps=500)
    assert resumed.steps[0, -1] == 2500
    assert_array_equal(resumed.q, bm.resume(first, steps=500).q)


@pytest.mark.parametrize(
    "learner",
    [bm.QLearning(), bm.Reinforce(), bm.ActorCritic(), bm.PPO(approximator=bm.Network([4]))],
    ids=type,
)
def test_masked_actions_are_never_taken(learner):
    env = Counting(last=9, masked=lambda count: np.arange(3) != count % 3)
    run = bm.learn(env, learner, DISCOUNTED, steps=2000)
    assert (bm.simulate(env, run.policies[0], 5).lengths == 4).all()


def test_a_table_refuses_a_mask_that_changes():
    masks = iter([[1, 1, 1]] * 3 + [[1, 0, 1]] * 9)
    with pytest.raises(bm.ModelError, match="A table needs one action_mask"):
        bm.learn(Counting(masked=lambda _: next(masks)), bm.QLearning(), DISCOUNTED, steps=5)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("lanes", [1, 3])
@pytest.mark.parametrize("learner", [bm.Reinforce, bm.ActorCritic, bm.PPO])
def test_a_vector_environment_teaches_only_real_steps(learner, lanes, mode):
    def learned(makers, steps):
        env, rate = SyncVectorEnv(makers[:lanes], autoreset_mode=mode), 0.2
        if learner is bm.PPO:
            rate = bm.Linear(0.1, 0, steps)
        options = {"rollout": 32} if learner is bm.PPO else {}
        method = learner(critic_step_size=rate, **options)
        return bm.learn(env, method, DISCOUNTED, steps=steps, every_episode=True)

    cut = learned([lambda n=n: Counting(limit=n) for n in (2, 3, 5)], 6000)
    assert cut.values[0, 0] == pytest.approx(10, abs=0.1)
    assert set(cut.episode_lengths[0]) == set([2, 3, 5][:lanes])
    ending = learned([lambda: Counting(last=7)] * 3, 3000)
    assert ending.states[0] == [5, 6]
    assert_allclose(ending.values[0], [1.9, 1], atol=0.02)
    assert ending.visits.tolist() == [[1500, 1500]]


def changed(name, **parts):
    env = gymnasium.make(name)
    if "observation" in parts:
        return gymnasium.wrappers.TransformObservation(env, *parts["observation"])
    return gymnasium.wrappers.TransformReward(env, parts["reward"])


PICTURE = spaces.Box(0, 255, (32, 32, 3), np.uint8)


@pytest.mark.parametrize(
    ("make", "learner", "message"),
    [
        (lambda: gymnasium.make("Pendulum-v1"), bm.PPO(), "actions are continuous"),
        (lambda: gymnasium.make("Pendulum-v1"), bm.QLearning(), "actions are continuous"),
        (lambda: changed("CartPole-v1", observation=(str, PICTURE)), bm.PPO(), "are images"),
        (lambda: gymnasium.make("CartPole-v1"), bm.QLearning(), r"Tiles\(\) or Network"),
        (lambda: gymnasium.make("CartPole-v1"), bm.Sarsa(approximator=bm.Tiles()), "Feature 1"),
        (lambda: gymnasium.make_vec("Taxi-v4", 2), bm.QLearning(), "vector environment"),
        (lambda: changed("CartPole-v1", reward=lambda _: np.inf), bm.PPO(), "reward inf"),
        (lambda: changed("Taxi-v4", reward=lambda _: None), bm.PPO(), "not a number"),
        (
            lambda: changed("CartPole-v1", observation=(lambda seen: seen * np.nan, None)),
            bm.PPO(),
            "observation .*nan.* not finite",
        ),
    ],
)
def test_what_cannot_be_learned_says_why(make, learner, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.learn(make(), learner, DISCOUNTED, steps=100)


def test_an_environments_own_error_comes_through():
    with pytest.raises(ZeroDivisionError):
        bm.learn(changed("Taxi-v4", reward=lambda _: 1 / 0), bm.QLearning(), DISCOUNTED, steps=9)


@pytest.mark.parametrize("world", all_worlds(), ids=lambda world: world.name)
def test_every_world_passes_gymnasiums_checker(world, tmp_path):
    (tmp_path / "a.map").write_text("type octile\nheight 2\nwidth 2\nmap\n..\n..\n")
    needed = {"map": tmp_path / "a.map", "goal": (1, 1)} if world.name == "moving_ai" else {}
    env = bm.to_gymnasium(world.function(**needed))
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        check_env(env, skip_render_check=True)
    assert [each.message for each in complaints if "infinity" not in str(each.message)] == []


def test_a_model_as_an_environment_earns_its_exact_value():
    model = bm.worlds.four_by_three()
    env, solution = bm.to_gymnasium(model), bm.solve(model, bm.Total())
    returns = bm.simulate(
        env, lambda seen: env.actions.index(solution.policy[env.states[seen]]), episodes=4000
    ).returns()
    assert abs(returns.mean() - solution.start_value) < 4 * returns.std() / np.sqrt(4000)


def test_costs_become_negative_rewards_and_a_missing_action_does_the_first():
    model = bm.from_function(
        lambda state: [[("a", 1, 1.0, 2.0)], [("b", 2, 1.0, 3.0)], []][state], 0, minimize=True
    )
    env = bm.to_gymnasium(model)
    assert env.reset(seed=0)[1]["action_mask"].tolist() == [1, 0]
    assert [env.step(1)[:3] for _ in range(2)] == [(1, -2, False), (2, -3, True)]


@pytest.mark.parametrize(
    ("world", "name"),
    [(bm.worlds.cart_pole, "CartPole-v1"), (bm.worlds.mountain_car, "MountainCar-v0")],
)
def test_the_control_worlds_match_gymnasiums_step_for_step(world, name):
    """The compiled simulator's log is replayed, from each of its states, in the real thing."""

    def pumping(state):
        if name == "CartPole-v1":
            return int(state[2] + state[3] > 0) if state[0] > 0.02 else {0: 0.5, 1: 0.5}
        return {1: 0.3, 2 * (state[1] > 0): 0.7}

    env, frame = gymnasium.make(name), bm.simulate(world(), pumping, episodes=40).to_frame()
    for row in frame.iter_rows(named=True):
        state = eval(row["state"])[:-1]
        if row["step"] == 0:
            env.reset(seed=0)
            assert np.abs(np.add(state, 0 if len(state) == 4 else (0.5, 0))).max() <= 0.1
        env.unwrapped.state = np.array(state)
        _, *outcome, _ = env.step(row["action"])
        assert_allclose(env.unwrapped.state, eval(row["next_state"])[:-1], atol=1e-12)
        assert outcome[:2] == [row["reward"], row["terminated"]]
        assert row["truncated"] == (outcome[2] and not outcome[1])
    assert frame["terminated"].any()
    assert frame["truncated"].any()
