"""What the approximators and the policy gradients reach, and what they give back."""

import gymnasium
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bellmark as bm

pytestmark = pytest.mark.long

DISCOUNTED = bm.Discounted(0.99)
GRADIENTS = [bm.Reinforce, bm.ActorCritic, bm.PPO]


@pytest.mark.parametrize("baseline", [True, False])
def test_reinforce_finds_the_short_corridors_stochastic_optimum(baseline):
    world = bm.worlds.short_corridor()
    learner = bm.Reinforce(approximator=bm.Features(lambda _: [1]), baseline=baseline)
    run = bm.learn(world, learner, bm.Total(), steps=500_000, runs=10, checkpoints=1)
    rights = [policy[0]["right"] for policy in run.stochastic_policies]
    assert np.mean(rights) == pytest.approx(2 - np.sqrt(2), abs=0.02)
    assert_allclose(-3 - run.stochastic_gap, -11.656854, atol=0.3)
    assert (run.gap == np.inf).all()


@pytest.mark.parametrize("name", ["Taxi-v4", "FrozenLake-v1"])
def test_the_default_actor_critic_gets_within_two_percent(name):
    run = bm.learn(bm.from_gymnasium(name), bm.ActorCritic(), DISCOUNTED, steps=1e6, runs=10)
    assert (run.gap[:, -1] < 0.02 * run.exact.start_value).sum() >= 9


@pytest.mark.parametrize("scale", [1e-6, 1e6])
@pytest.mark.parametrize("kind", GRADIENTS)
def test_the_units_of_rewards_do_not_matter(kind, scale):
    def learned(unit):
        world = bm.from_function(
            lambda s: [(a, (s + a) % 3, 1.0, unit * (a + s), s == 2) for a in (1, 2)],
            0,
            minimize=True,
        )
        return bm.learn(world, kind(), DISCOUNTED, steps=2000, checkpoints=0)

    plain, scaled = learned(1.0), learned(scale)
    assert_allclose(
        scaled.stochastic_policies[0].weights, plain.stochastic_policies[0].weights, atol=1e-6
    )
    assert_allclose(scaled.values / scale, plain.values, rtol=1e-5)
    assert bm.resume(plain, steps=50_000, checkpoints=0).policies[0][0] == 2


def test_ppo_balances_the_live_cart_pole(tmp_path):
    env = gymnasium.make("CartPole-v1")
    run = bm.learn(gymnasium.make_vec("CartPole-v1", 4), bm.PPO(), DISCOUNTED, steps=100_000)
    assert run.learner.approximator == bm.Network()
    bm.save(run.policies[0], tmp_path / "policy.npz")
    policy, (observation, _), steps = bm.load(tmp_path / "policy.npz"), env.reset(seed=1), 0
    while steps < 475:
        observation, _, terminated, *_ = env.step(policy.act(observation))
        steps += 1
        assert not terminated
    assert bm.simulate(bm.worlds.cart_pole(), policy, episodes=20).returns().mean() >= 475
    assert 50 < run.predict(observation)[0] < 110
    frame = run.to_frame()
    assert frame.columns[-4:] == ["kl", "clip_fraction", "entropy", "explained_variance"]
    assert frame["entropy"].max() < np.log(2)


def test_sarsa_on_tiles_drives_up_the_mountain():
    learner = bm.Sarsa(
        approximator=bm.Tiles(), step_size=0.3, trace_decay=0.9, explore=bm.EpsilonGreedy(0)
    )
    run = bm.learn(bm.worlds.mountain_car(limit=0), learner, bm.Total(), episodes=500, runs=2)
    for policy in run.policies:
        assert bm.simulate(gymnasium.make("MountainCar-v0"), policy, 20).returns().mean() > -130


def test_linear_td_finds_the_line_of_the_random_walk():
    learner = bm.TD(approximator=bm.Features(lambda s: [1, s]), step_size=bm.Linear(0.01, 0, 1e6))
    run = bm.learn(bm.worlds.random_walk(), learner, bm.Total(), steps=1e6, policy="uniform")
    assert_allclose(run.weights[0], [0, 1 / 6], atol=0.015)
    assert run.error[0, -1] < 0.015


def test_off_policy_features_can_diverge_and_say_so():
    """Tsitsiklis and Van Roy's pair of states, worth w and 2w."""
    world = bm.from_function(lambda s: [("go", 2, 1.0, 1.0)], 1)
    learner = bm.QLearning(approximator=bm.Features(lambda state: [state]), step_size=0.1)
    with pytest.raises(bm.Diverged):
        bm.learn(world, learner, DISCOUNTED, steps=100_000, episode_limit=1)


def test_a_rollout_of_65_in_minibatches_of_64_gives_a_finite_update():
    run = bm.learn(bm.worlds.cart_pole(), bm.PPO(rollout=65, minibatch=64), DISCOUNTED, steps=650)
    assert np.isfinite(run.weights).all()
    assert np.nanmax(run.figures["kl"]) > 0


def test_the_kl_stop_ends_the_epochs():
    def updates(**options):
        learner = bm.PPO(step_size=0.1, epochs=30, rollout=256, minibatch=256, **options)
        run = bm.learn(bm.worlds.cliff(), learner, DISCOUNTED, steps=256, checkpoints=0)
        return run.memories[0].arrays["values_adam_steps"][0]

    assert updates() == 30
    assert updates(most_kl=1e-6) == 1


def place(rng):
    return rng.normal(), rng.integers(0, 3)


def nudge(state, action, rng):
    return (state[0] + action, rng.integers(0, 3)), -abs(state[0] + action), rng.random() < 0.1


def nudges(state):
    return [move for move in (1, 0, -1) if move == 0 or move != state[1] - 1]


def nearness(state, action):
    return 1, abs(state[0] + action)


def nudging(compiled, **options):
    prepare = numba.njit if compiled else lambda function: function
    parts = map(prepare, (place, nudge, nudges))
    return bm.Simulator(*parts, all_actions=[-1, 0, 1], features=prepare(nearness), by_action=True)


NUDGING = nudging(True)


@pytest.mark.parametrize("kind", [bm.QLearning, *GRADIENTS])
def test_features_of_pairs_compiled_or_not(kind):
    plain, compiled = (
        bm.learn(world, kind(), bm.Discounted(0.5), steps=5000)
        for world in (nudging(False), NUDGING)
    )
    assert_allclose(plain.weights, compiled.weights, atol=1e-9)
    policy = compiled.policies[0]
    assert [policy.act(state) for state in [(2.0, 1), (2.0, 0), (-2.0, 1)]] == [-1, 0, 1]
    assert policy.act((2.0, 1), actions=[0, 1]) == 0


def test_a_stochastic_policy_is_played_with_its_probabilities():
    policy = bm.learn(NUDGING, bm.ActorCritic(), DISCOUNTED, steps=500).stochastic_policies[0]
    frame = bm.simulate(NUDGING, policy, episodes=30).to_frame()
    for state, action, propensity in frame.select("state", "action", "propensity").iter_rows():
        assert policy.probabilities(eval(state))[action] == pytest.approx(propensity)


@pytest.mark.parametrize(
    "learner",
    [
        bm.Reinforce(),
        bm.ActorCritic(trace_decay=0.5),
        bm.PPO(rollout=300),
        bm.PPO(rollout=300, approximator=bm.Tabular()),
        bm.Sarsa(approximator=bm.Tiles(), n=5),
    ],
    ids=type,
)
def test_saving_halfway_changes_no_bit(learner, tmp_path):
    world = bm.worlds.mountain_car(limit=70)
    half, whole = (bm.learn(world, learner, DISCOUNTED, steps=n, runs=2) for n in (500, 1000))
    bm.save(half, tmp_path / "run.npz")
    resumed = bm.resume(bm.load(tmp_path / "run.npz", world), steps=500)
    for mine, theirs in zip(resumed.memories, whole.memories, strict=True):
        size = min(len(mine.arrays["values"]), len(theirs.arrays["values"]))
        assert np.any(mine.arrays["values"])
        assert_array_equal(mine.arrays["values"][:size], theirs.arrays["values"][:size])


def test_a_function_of_features_is_given_again(tmp_path):
    def constant(_):
        return [1]

    learner, path = bm.Reinforce(approximator=bm.Features(constant)), tmp_path / "run.npz"
    run = bm.learn(bm.worlds.short_corridor(), learner, bm.Total(), steps=500)
    bm.save(run, path)
    with pytest.raises(bm.ModelError, match="features of 'constant'"):
        bm.load(path)
    assert bm.load(path, features=constant).stochastic_policies == run.stochastic_policies
    bm.save(bm.learn(NUDGING, bm.QLearning(), DISCOUNTED, steps=900).policies[0], path)
    with pytest.raises(bm.ModelError, match="needs its world"):
        bm.load(path)
    assert bm.load(path, NUDGING).act((2.0, 1)) == -1
    with pytest.raises(bm.ModelError, match="this world has 4"):
        bm.load(path, bm.worlds.cart_pole())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bm.QLearning(approximator="tiles"), "approximator is 'tiles'"),
        (lambda: bm.Sarsa(approximator=bm.Tiles(), step_size=bm.ByVisits()), "counts no visits"),
        (lambda: bm.Sarsa(approximator=bm.Tiles(), explore=bm.UCB()), "UCB needs a table"),
        (lambda: bm.PPO(step_size=bm.ByVisits()), "many states at once"),
        (lambda: bm.PPO(rollout=0), "rollout is 0"),
        (lambda: bm.PPO(clip=0), "clip is 0"),
        (lambda: bm.Network(64), "hidden is 64"),
        (lambda: bm.Tiles(tilings=0), "tilings is 0"),
        (lambda: bm.PPO(approximator=bm.Features(lambda _: "x")), "not a flat list of numbers"),
        (lambda: bm.PPO(approximator=bm.Features(lambda s: [1] * (1 + s[0]))), "features, not"),
        (lambda: bm.PPO(approximator=bm.Features(lambda s: [np.nan])), "not finite"),
        (lambda: bm.PPO(approximator=bm.Features(lambda s: [1 / s[0]])), "ZeroDivisionError"),
        (lambda: bm.PPO(approximator=bm.Tiles(low=[0] * 3)), "Give Tiles 2 numbers"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.learn(bm.worlds.cliff(), make(), DISCOUNTED, steps=10)
