"""Models from Gymnasium, and environments whose `P` is false."""

import gymnasium as gym
import numpy as np
import pytest

import bellmark as bm


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("FrozenLake-v1", {}),
        ("FrozenLake8x8-v1", {"success_rate": 0.9}),
        ("Taxi-v4", {}),
        ("Taxi-v4", {"is_rainy": True}),
        ("CliffWalking-v1", {}),
        ("CliffWalking-v1", {"is_slippery": True}),
    ],
)
def test_a_true_environment_is_taken_as_it_is(name, options):
    env = gym.make(name, **options)
    mdp, P = bm.from_gymnasium(env), env.unwrapped.P
    assert list(mdp.states) == sorted(P)
    assert mdp.start == pytest.approx(env.unwrapped.initial_state_distrib)
    for state in list(P)[::7]:
        for action, listed in P[state].items():
            expected = [(to, pytest.approx(p), r, ends) for p, to, r, ends in listed if p]
            assert mdp.outcomes(state, action) == expected


def test_the_environment_is_left_untouched():
    env = gym.make("FrozenLake-v1")
    env.reset(seed=1)
    before = env.unwrapped.np_random.bit_generator.state
    bm.from_gymnasium(env)
    assert (env.unwrapped.s, env.unwrapped.np_random.bit_generator.state) == (0, before)


class Shifted(gym.Env):
    observation_space = gym.spaces.Discrete(2, start=5)
    action_space = gym.spaces.Discrete(1, start=-1)
    P = ([[(1.0, 6, 1.0, False)]], [[(1.0, 5, 2.0, False)]])
    initial_state_distrib = np.array([0.0, 1.0])

    def reset(self, *, seed=None, options=None):
        self.state = 6
        return self.state, {}

    def step(self, action):
        _, self.state, reward, terminated = self.P[self.state - 5][action + 1][0]
        return self.state, reward, terminated, False, {}


def test_spaces_that_do_not_start_at_zero():
    mdp = bm.from_gymnasium(Shifted())
    assert (list(mdp.states), list(mdp.start)) == ([5, 6], [0, 1])
    assert mdp.outcomes(6, -1) == [(5, 1.0, 2.0, False)]


def lake():
    return gym.make("FrozenLake-v1")


class NeverEnds(gym.Wrapper):
    def step(self, action):
        observation, reward, _, truncated, info = self.env.step(action)
        return observation, reward, False, truncated, info


class OtherTable(gym.Wrapper):
    """Plays one environment and shows the table of another."""

    def __init__(self, played, shown):
        super().__init__(played)
        self.shown = shown.unwrapped

    unwrapped = property(lambda self: self.shown)


@pytest.mark.parametrize(
    "make",
    [
        lambda: gym.make("Taxi-v4", fickle_passenger=True),
        lambda: gym.make("Taxi-v4", fickle_passenger=True, is_rainy=True),
        lambda: gym.wrappers.TransformReward(lake(), lambda reward: reward - 0.01),
        lambda: gym.wrappers.TransformReward(lake(), lambda reward: reward * 10),
        lambda: gym.wrappers.TransformAction(lake(), lambda action: 3 - action, None),
        lambda: gym.wrappers.FlattenObservation(lake()),
        lambda: NeverEnds(lake()),
        lambda: OtherTable(gym.make("FrozenLake-v1", success_rate=0.5), lake()),
        lambda: OtherTable(gym.make("Taxi-v4"), gym.make("Taxi-v4", is_rainy=True)),
    ],
)
def test_an_environment_that_lies_is_refused(make):
    with pytest.raises(bm.ModelError, match="does not do what its `P` says"):
        bm.from_gymnasium(make())
    assert len(bm.from_gymnasium(make(), check=False).states) in (16, 500)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("Blackjack-v1", "Blackjack-v1 does not list its transitions"),
        ("Nowhere-v0", "cannot make 'Nowhere-v0'"),
        ({0: {0: [1.0]}}, "must be a list of"),
        ({0: {0: [(0.5, 0, 0, False)]}}, "sum to 0.5"),
        ({0: {0: [], 1: [(1, 0, 0)]}}, "lists no outcomes"),
    ],
)
def test_what_gives_no_model(env, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.from_gymnasium(env)


def test_a_changed_reward_is_found_far_from_the_start():
    lake = gym.make("FrozenLake8x8-v1")
    with pytest.raises(bm.ModelError, match="with reward 100"):
        bm.from_gymnasium(gym.wrappers.TransformReward(lake, lambda reward: 100 * reward))
