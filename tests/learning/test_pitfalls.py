"""Worlds and inputs on which a learner could go wrong without a word."""

import gymnasium
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

import bellmark as bm

DISCOUNTED = bm.Discounted(0.9)


@pytest.mark.parametrize(
    "learner", [bm.QLearning(), bm.Sarsa(n=2), bm.DynaQ(), bm.PrioritizedSweeping()], ids=type
)
def test_with_no_discount_free_waiting_does_not_hold_the_greedy_policy(learner):
    run = bm.learn(bm.worlds.dyna_maze(), learner, bm.Total(), steps=300_000, runs=3)
    assert run.gap[:, -1].tolist() == [0] * 3


def test_the_frozen_lake_is_learned_with_no_discount():
    lake = bm.from_gymnasium("FrozenLake-v1")
    run = bm.learn(lake, bm.QLearning(), bm.Total(), steps=1e7, runs=4, checkpoints=1)
    assert run.gap.max() < 0.01


def test_the_default_actor_critic_is_not_scared_off_by_the_cliff():
    run = bm.learn(bm.worlds.cliff(), bm.ActorCritic(), bm.Total(), steps=300_000, runs=8)
    assert run.gap[:, -1].max() <= 4


def corridor(wrap, unwrap):
    def step(state, action, _):
        return wrap(unwrap(state) + action), -1.0, unwrap(state) + action == 3

    return bm.Simulator(lambda _: wrap(0), step, [0, 1])


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (lambda x: frozendict(x=x), lambda state: state["x"]),
        (lambda x: {"x": x}, lambda state: state["x"]),
        (lambda x: np.array([x, 0]), lambda state: state.sum()),
        (lambda x: x / 2, lambda state: 2 * state),
    ],
)
def test_a_table_takes_any_state_and_a_policy_gets_it_as_it_came(wrap, unwrap, tmp_path):
    world, options = corridor(wrap, unwrap), {"policy": lambda state: int(unwrap(state) >= 0)}
    run = bm.resume(bm.learn(world, bm.MonteCarlo(), DISCOUNTED, steps=2, **options), steps=28)
    assert_allclose(run.values, [[-2.71, -1.9, -1]])
    bm.save(bm.learn(world, bm.DynaQ(), DISCOUNTED, steps=9), tmp_path / "run.npz")
    run = bm.resume(bm.load(tmp_path / "run.npz", world), steps=2000)
    assert_allclose(run.values, [[-2.71, -1.9, -1]], atol=1e-6)


def test_an_integer_box_goes_into_a_table():
    space = gymnasium.spaces.Dict(cell=gymnasium.spaces.Box(0, 11, (2,), int))
    env = gymnasium.wrappers.TransformObservation(
        gymnasium.make("CliffWalking-v1"), lambda at: {"cell": np.array(divmod(at, 12))}, space
    )
    run = bm.learn(env, bm.PrioritizedSweeping(), bm.Total(), steps=5000)
    assert run.predict({"cell": np.array([3, 0])}) == pytest.approx(-13)


@pytest.mark.parametrize("world", [corridor(int, int), gymnasium.make("CartPole-v1")], ids=type)
def test_prediction_on_features_resumes(world):
    learner = bm.TD(approximator=bm.Features())
    run = bm.learn(world, learner, DISCOUNTED, steps=101, policy=lambda state: 1)
    assert bm.resume(run, steps=100).steps[0, -1] == 201


def test_a_saved_run_refuses_other_features_or_lanes(tmp_path):
    learner, path = bm.QLearning(approximator=bm.Features(lambda _: [1])), tmp_path / "run.npz"
    bm.save(bm.learn(bm.worlds.cliff(), learner, DISCOUNTED, steps=9, checkpoints=0), path)
    with pytest.raises(bm.ModelError, match="another number of features"):
        bm.load(path, features=lambda _: [1, 2])
    bm.save(bm.learn(gymnasium.make_vec("Taxi-v4", 3), bm.PPO(), DISCOUNTED, steps=9), path)
    with pytest.raises(bm.ModelError, match="number of environments"):
        bm.load(path, gymnasium.make_vec("Taxi-v4", 2))


@pytest.mark.parametrize(
    ("world", "criterion", "message"),
    [
        (corridor(int, int), bm.Average(), "State 3 ends an episode"),
        (bm.worlds.gambler(goal=4), bm.Total(until="goal"), "can end in state 0"),
        (bm.Simulator(lambda _: 0, lambda *_: (0, 1, False, {}), [0]), DISCOUNTED, "True or False"),
        (bm.Simulator(lambda _: 0, lambda *_: (0, False, -1.0), [0]), DISCOUNTED, "True or False"),
    ],
)
def test_what_would_be_learned_wrongly_is_refused(world, criterion, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.learn(world, bm.QLearning(), criterion, steps=1000)


def test_a_budget_of_episodes_does_not_wait_for_ever():
    with pytest.raises(bm.ModelError, match="has not ended after"):
        bm.learn(bm.worlds.cliff(), bm.TD(), DISCOUNTED, policy=lambda _: "left", episodes=1)


@pytest.mark.parametrize("approximator", [bm.Tabular(), bm.Features(lambda _: [1])], ids=type)
def test_acting_honours_a_mask(approximator):
    world = bm.Simulator(lambda _: 0, lambda s, a, _: (s, a, True), range(3))
    learner = bm.QLearning(approximator=approximator, explore=bm.EpsilonGreedy(1))
    policy, mask = bm.learn(world, learner, DISCOUNTED, steps=999).policies[0], np.int8([0, 1, 0])
    assert [policy.act(0), policy.act(0, mask=mask), policy.act(7, mask=mask)] == [2, 1, 1]
    with pytest.raises(bm.ModelError, match="mask="):
        policy.act(0, mask)


def test_a_compiled_simulator_takes_thousands_of_actions():
    functions = map(numba.njit, (lambda _: 0, lambda s, a, _: (s, -abs(a - 1234), True)))
    run = bm.learn(bm.Simulator(*functions, range(3000)), bm.QLearning(), DISCOUNTED, steps=4000)
    assert run.policies[0][0] == 1234
