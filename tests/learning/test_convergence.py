"""Each learner reaches the solver's answer for what it estimates."""

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose

import bellmark as bm

pytestmark = pytest.mark.long

DISCOUNTED, EXPLORE = bm.Discounted(0.8), bm.EpsilonGreedy(0.4)
FADING = {"step_size": bm.ByVisits(10)}
AHEAD = [{}, {"n": 3}, {"trace_decay": 0.5}]


def scattered(minimize=False, ending=0.25):
    """Four states of two or three actions, each with three outcomes that pay differently."""

    def outcomes(state):
        random = np.random.default_rng(state)
        for action in range(2 + state % 2):
            mean = (action + state) % 3 - 1
            for arrival, chance in enumerate(random.dirichlet(np.full(4, 3))):
                yield action, arrival, chance * (1 - ending), mean + random.normal(0, 0.3), False
            if ending:
                yield action, state, ending, mean, True

    return bm.from_function(outcomes, 0, minimize=minimize)


def action_values(result):
    mdp, discount = result.mdp, result.criterion.discount
    return [
        sum(
            each.probability
            * (each.reward + discount * result.value(each.next_state) * (not each.terminated))
            for each in mdp.outcomes(state, action)
        )
        for state in mdp.states
        for action in mdp.actions(state)
    ]


def softened(policy, epsilon=0.4):
    def rule(state):
        actions = policy.mdp.actions(state)
        return {a: epsilon / len(actions) + (1 - epsilon) * (a == policy[state]) for a in actions}

    return rule


@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize(
    "learner",
    [
        *[bm.QLearning(explore=EXPLORE, **FADING, **ahead) for ahead in AHEAD],
        bm.QLearning(explore=bm.Softmax(2.0), **FADING),
        bm.QLearning(explore=bm.UCB(100.0), initial=3.0, **FADING),
        bm.QLearning(explore=bm.EpsilonGreedy(bm.ByVisits(100_000)), **FADING),
        bm.DoubleQLearning(explore=EXPLORE, **FADING),
        bm.DynaQ(explore=EXPLORE, planning_steps=2, **FADING),
        bm.PrioritizedSweeping(explore=EXPLORE, planning_steps=2),
        bm.MonteCarlo(exploring_starts=True),
        bm.OffPolicyMonteCarlo(behaviour=EXPLORE),
        bm.OffPolicyMonteCarlo(behaviour=bm.Softmax(2.0)),
        bm.OffPolicyMonteCarlo(behaviour="uniform", sampling="ordinary"),
    ],
)
def test_off_policy_control_finds_the_optimal_values(learner, minimize):
    # Importance ratios have a finite variance only where episodes end faster than they grow.
    ending, steps = (0.75, 1e7) if isinstance(learner, bm.OffPolicyMonteCarlo) else (0.25, 1e6)
    world = scattered(minimize, ending)
    run = bm.learn(world, learner, DISCOUNTED, steps=steps, checkpoints=1)
    assert_allclose(run.q[0], action_values(bm.solve(world, DISCOUNTED)), atol=0.05)
    assert run.gap.tolist() == [[0]]


@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize(
    "learner",
    [
        *[bm.Sarsa(explore=EXPLORE, **FADING, **ahead) for ahead in AHEAD],
        *[bm.ExpectedSarsa(explore=EXPLORE, **FADING, **ahead) for ahead in AHEAD],
        bm.MonteCarlo(explore=EXPLORE),
        bm.MonteCarlo(explore=EXPLORE, first_visit=False),
    ],
)
def test_on_policy_control_finds_the_values_of_its_exploring_policy(learner, minimize):
    world = scattered(minimize)
    run = bm.learn(world, learner, DISCOUNTED, steps=1_000_000, checkpoints=1)
    followed = bm.evaluate(world, softened(run.policies[0]), DISCOUNTED)
    assert_allclose(run.q[0], action_values(followed), atol=0.05)
    assert np.abs(run.q[0] - action_values(run.exact)).max() > 0.2


def test_off_policy_monte_carlo_is_not_held_up_by_its_initial_values():
    run = bm.learn(bm.worlds.corner_grid(), bm.OffPolicyMonteCarlo(), bm.Total(), steps=3e6, runs=3)
    assert run.gap[:, -1].tolist() == [0] * 3


def test_expected_sarsa_finds_the_values_of_its_softmax_policy():
    world, learner = scattered(), bm.ExpectedSarsa(explore=bm.Softmax(1.5), **FADING)
    q = bm.learn(world, learner, DISCOUNTED, steps=1_000_000, checkpoints=0).q[0]

    def policy(state):
        weights = np.exp(q[world.pairs_of(state)] / 1.5)
        return dict(zip(world.actions(state), weights / weights.sum(), strict=True))

    assert_allclose(q, action_values(bm.evaluate(world, policy, DISCOUNTED)), atol=0.05)


PREDICTORS = [
    *[bm.TD(**FADING, **ahead) for ahead in AHEAD],
    bm.MonteCarlo(),
    bm.MonteCarlo(first_visit=False, exploring_starts=True),
    bm.OffPolicyMonteCarlo(),
    bm.OffPolicyMonteCarlo(sampling="ordinary"),
]


@pytest.mark.parametrize("limit", [None, 2])
@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize("learner", PREDICTORS)
def test_prediction_finds_the_values_of_the_policy(learner, minimize, limit):
    world = scattered(minimize)
    policy = softened(bm.solve(world, DISCOUNTED).policy, 0.7)
    run = bm.learn(world, learner, DISCOUNTED, steps=1e6, policy=policy, episode_limit=limit)
    errors = run.values[0] - bm.evaluate(world, policy, DISCOUNTED).values
    assert np.abs(errors).max() < 0.03
    assert run.error[0, -1] == pytest.approx(np.sqrt(np.mean(errors**2)), abs=1e-5)
    assert run.gap.size == 0


@pytest.mark.parametrize("learner", PREDICTORS)
@pytest.mark.parametrize(
    ("criterion", "expected"),
    [
        (bm.Total(), [0, 1 / 6, 2 / 6, 3 / 6, 4 / 6, 5 / 6, 0]),
        (bm.Reach(states=[4]), [0, 1 / 4, 2 / 4, 3 / 4, 1, 0, 0]),
    ],
)
def test_the_random_walk(learner, criterion, expected):
    run = bm.learn(bm.worlds.random_walk(), learner, criterion, steps=500_000, policy="uniform")
    # Nothing beyond the goal is reached from the start.
    reached = 5 if isinstance(criterion, bm.Reach) else 7
    assert_allclose(run.values[0, :reached], expected[:reached], atol=0.02)
    assert run.error[0, -1] < 0.015


@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize(
    "learner",
    [
        *[bm.QLearning(explore=EXPLORE, **FADING, **ahead) for ahead in AHEAD],
        bm.DoubleQLearning(explore=EXPLORE, **FADING),
        *[bm.Sarsa(explore=EXPLORE, **FADING, **ahead) for ahead in AHEAD],
        bm.ExpectedSarsa(explore=EXPLORE, **FADING),
        *[bm.TD(**FADING, **ahead) for ahead in AHEAD],
    ],
)
def test_differential_forms_find_the_gain(learner, minimize):
    world = scattered(minimize, ending=0)
    best = bm.solve(world, bm.Average()).policy
    followed = best if isinstance(learner, bm.QLearning | bm.DoubleQLearning) else softened(best)
    policy = followed if isinstance(learner, bm.TD) else None
    run = bm.learn(world, learner, bm.Average(), steps=1_000_000, policy=policy, checkpoints=1)
    gain = bm.evaluate(world, followed, bm.Average()).start_value
    assert run.gain[0] == pytest.approx(gain, abs=0.02)
    assert (run.error if policy else run.gap)[0, 0] < 0.02


def test_the_chance_of_a_goal_is_maximised_whatever_the_costs():
    run = bm.learn(
        scattered(minimize=True), bm.QLearning(**FADING), bm.Reach(states=[3]), steps=1e6
    )
    assert not run.exact.minimize
    assert_allclose(run.values[0], run.exact.values, atol=0.03)


def test_a_total_stops_at_its_label():
    world, criterion = scattered(minimize=True, ending=0), bm.Total(until=[3])
    run = bm.learn(world, bm.TD(**FADING), criterion, steps=1e6, policy="uniform")
    truth = bm.evaluate(world, bm.Policy.uniform(world), criterion)
    assert_allclose(run.values[0], truth.values, atol=0.05)


@pytest.mark.parametrize("name", ["Taxi-v4", "FrozenLake8x8-v1", "CliffWalking-v1", "maze"])
def test_the_default_q_learning_gets_within_two_percent(name):
    world = bm.worlds.maze() if name == "maze" else bm.from_gymnasium(gymnasium.make(name))
    run = bm.learn(world, bm.QLearning(), bm.Discounted(0.99), steps=1e7, runs=10, checkpoints=1)
    is_close = run.gap[:, 0] <= 0.02 * abs(run.exact.start_value)
    if name == "maze":
        assert 150 <= bm.solve(world, bm.Total()).start_value <= 300
        is_close &= [bm.evaluate(world, p, bm.Total()).start_value < np.inf for p in run.policies]
    assert is_close.sum() >= 9
