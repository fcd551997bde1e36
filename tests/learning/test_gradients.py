"""Every gradient beside finite differences, and sampled policy gradients beside exact ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_softmax, softmax

import bellmark as bm
from bellmark.jit import calling_kernel
from bellmark.learning import ppo

pytestmark = pytest.mark.long

estimate_advantages, find_gradients = map(
    calling_kernel, (ppo.estimate_advantages, ppo.find_gradients)
)

DISCOUNT = 0.8
DISCOUNTED = bm.Discounted(DISCOUNT)
ACTIONS = "abc"


def outcomes(state):
    random = np.random.default_rng(state)
    for action in ACTIONS[state[0] % 2 :]:
        for arrival, chance in enumerate(random.dirichlet([2] * 3)):
            yield action, (arrival, arrival**2), 0.7 * chance, random.normal(), False
        yield action, state, 0.3, random.normal(), True


WORLD = bm.from_function(outcomes, (0, 0))


def of_state(state):
    return [1.0, np.sin(state[0] + 1), 0.3 * state[1] - 1]


def of_pair(state, action):
    return np.cos(np.arange(1, 4) * (1 + state[0] + 3 * ACTIONS.index(action)))


APPROXIMATORS = [
    bm.Tabular(),
    bm.Features(of_state),
    bm.Features(of_pair, by_action=True),
    bm.Tiles(tilings=3, tiles=2),
    bm.Tiles(tilings=2, tiles=1000, features=of_pair, by_action=True),
    bm.Network([5, 4]),
    bm.Network([6], of_pair, by_action=True),
]
each_approximator = pytest.mark.parametrize(
    "approximator", APPROXIMATORS, ids=lambda each: f"{type(each).__name__}"
)


def started(learner, steps=1, criterion=DISCOUNTED, **options):
    return bm.learn(WORLD, learner, criterion, steps=steps, checkpoints=0, **options)


def outputs(run, name="values"):
    return run.memories[0].outputs(name, run.learner.holder, name == "critic").copy()


def shake(run, name="values"):
    parameters = run.memories[0].arrays[name]
    parameters += np.random.default_rng(len(name)).normal(0, 0.3, len(parameters))
    return parameters


def slopes(objective, parameters, entries):
    found, step = [], 2.0**-7 if parameters.dtype == np.float32 else 1e-6
    for at in entries:
        kept = parameters[at]
        parameters[at] = kept + step
        above = objective()
        parameters[at] = kept - step
        found.append((above - objective()) / (2 * step))
        parameters[at] = kept
    return np.array(found)


def assert_is_gradient(change, objective, parameters):
    """Of millions of tiles, only those that changed are tried, with a few that did not."""
    entries = np.union1d(np.flatnonzero(change), np.arange(min(len(change), 200)))
    assert np.abs(change).max() > 1e-3
    tolerance = 3e-4 if parameters.dtype == np.float32 else 1e-7
    assert_allclose(change[entries], slopes(objective, parameters, entries), atol=tolerance)


def by_state(numbers):
    return [numbers[WORLD.pairs_of(state)] for state in WORLD.states]


def tilings(run):
    return getattr(run.learner.holder, "tilings", 1)


def test_a_network_is_the_textbooks():
    run = started(
        bm.QLearning(approximator=bm.Network([70, 9], lambda state: (state[0], 10 * state[1])))
    )
    parameters, at = shake(run).astype(float), 0
    layer = np.array(WORLD.states[:]) / [1, 2] - [0, 1]
    for narrow, wide in (2, 70), (70, 9), (9, 3):
        weights = parameters[at : (at := at + narrow * wide)].reshape(narrow, wide)
        sums = layer @ weights + parameters[at : (at := at + wide)]
        layer = np.tanh(sums)
    expected = [
        sums[i, ACTIONS.index(a)] for i, s in enumerate(WORLD.states) for a in WORLD.actions(s)
    ]
    assert_allclose(outputs(run), expected, atol=1e-4)


def first_step(learner):
    """A run after one step from shaken parameters; with the run before it, and the step taken."""
    before = started(learner, episode_limit=1)
    for name in {"values", "critic"} & {*before.memories[0].arrays}:
        shake(before, name)
    after = bm.resume(before, steps=1, checkpoints=0)
    reward = after.returns[0, -1]
    ((action, outcome),) = [
        (place, each)
        for place, action in enumerate(WORLD.actions((0, 0)))
        for each in WORLD.outcomes((0, 0), action)
        if each.reward == reward
    ]
    return before, after, action, outcome


def change_in(before, after, name):
    old, new = (run.memories[0].arrays[name] for run in (before, after))
    return (new.astype(float) - old) * tilings(before), old


@pytest.mark.parametrize("approximator", APPROXIMATORS[1:])
def test_q_learning_follows_the_semi_gradient(approximator):
    before, after, action, outcome = first_step(
        bm.QLearning(approximator=approximator, step_size=0.5)
    )
    q = by_state(outputs(before))
    future = 0 if outcome.terminated else q[WORLD.states.index(outcome.next_state)].max()
    error = outcome.reward + DISCOUNT * future - q[0][action]
    change, parameters = change_in(before, after, "values")
    assert_is_gradient(change, lambda: 0.5 * error * outputs(before)[action], parameters)


@each_approximator
@pytest.mark.parametrize(
    ("kind", "options"),
    [(bm.Reinforce, {}), (bm.Reinforce, {"baseline": False}), (bm.ActorCritic, {})],
)
def test_one_step_of_a_policy_gradient(kind, options, approximator):
    rates = {"step_size": 0.5, "critic_step_size": 0.25, "entropy": 0.3, "scale_errors": False}
    before, after, action, outcome = first_step(kind(approximator=approximator, **rates, **options))
    values = outputs(before, "critic")
    future = 0 if outcome.terminated else values[WORLD.states.index(outcome.next_state)]
    target = outcome.reward + DISCOUNT * future
    advantage = target - values[0] * options.get("baseline", True)

    def objective():
        logs = log_softmax(by_state(outputs(before))[0])
        return 0.5 * (advantage * logs[action] - 0.3 * np.exp(logs) @ logs)

    change, parameters = change_in(before, after, "values")
    assert_is_gradient(change, objective, parameters)
    change, parameters = change_in(before, after, "critic")
    error = target - values[0]
    assert_is_gradient(change, lambda: 0.25 * error * outputs(before, "critic")[0], parameters)


def filled(approximator, size, **options):
    """PPO one step short of its first update, with that step made the same as the one before."""
    learner = bm.PPO(approximator=approximator, rollout=size, minibatch=size, trace_decay=0.7)
    run = started(learner, size - 1, **options)
    team, rollout, method = run.learner.plan(run.memories[0], run.setting).arguments
    rollout = rollout._make([rollout.filled, *(column[: size - 1] for column in rollout[1:])])
    shake(run, "critic")
    method.unit[0] = 2
    return run, team, rollout, method


@pytest.mark.parametrize(
    ("approximator", "size"),
    [*((each, 40) for each in APPROXIMATORS), (bm.Network([24, 24]), 2000)],
)
def test_the_gradients_of_ppo(approximator, size):
    run, team, rollout, method = filled(approximator, size)
    shake(run)
    estimate_advantages(team, rollout, method)
    pairs = WORLD.rows.first_pair[rollout.states] + rollout.actions

    def ratios_and_entropies():
        logs = list(map(log_softmax, by_state(outputs(run))))
        entropies = np.array([-np.exp(row) @ row for row in logs])
        return np.exp(np.concatenate(logs)[pairs] - rollout.log_chances), entropies[rollout.states]

    # Finite differences must not straddle a corner.
    shifts = np.random.default_rng(0).choice([0.5, 0.9, 1.1, 1.5], size - 1)
    rollout.log_chances[:] += np.log(ratios_and_entropies()[0] / shifts)

    def clipped():
        ratios, entropies = ratios_and_entropies()
        gains = np.minimum(ratios * rollout.advantages, ratios.clip(0.8, 1.2) * rollout.advantages)
        return np.mean(gains + 0.3 * entropies)

    def fit():
        return -np.mean((rollout.targets / 2 - outputs(run, "critic")[rollout.states]) ** 2) / 2

    kl = find_gradients(team, rollout, method, np.arange(size - 1), 0.3)
    assert kl == pytest.approx(np.mean(shifts - 1 - np.log(shifts)), abs=1e-5)
    figures = run.learner.figures(run.memories[0])
    assert figures["clip_fraction"] == pytest.approx(np.mean(abs(shifts - 1) > 0.2))
    assert figures["entropy"] == pytest.approx(ratios_and_entropies()[1].mean(), abs=1e-5)
    for function, objective in (team.actor, clipped), (team.critic, fit):
        gradient = function.gradient
        if hasattr(function, "active"):
            used, size = function.used[0], len(function.parameters)
            gradient = np.bincount(function.active[:used], gradient[:used], size)
        assert_is_gradient(gradient, objective, function.parameters)


def test_advantages_stop_at_ends_and_cuts_and_keep_to_their_lanes():
    run, team, rollout, method = filled(bm.Tabular(), 201, episode_limit=3)
    lanes = np.repeat([0, 1], 100)
    mixed = np.argsort(np.sort(np.random.default_rng(0).random((2, 100))).ravel())
    values, expected = 2 * np.append(outputs(run, "critic"), 0), np.zeros(200)
    errors = rollout.rewards + DISCOUNT * values[rollout.next_states] - values[rollout.states]
    episodes = rollout.is_first.cumsum() + 1000 * lanes
    for at in range(200):
        later = errors[at:][episodes[at:] == episodes[at]]
        expected[at] = later @ (DISCOUNT * 0.7) ** np.arange(len(later))
    is_last = np.append(rollout.is_first[1:], False)
    assert {*(rollout.next_states[is_last] < 0)} == {True, False}
    rollout = rollout._replace(lanes=lanes)
    rollout = rollout._make([rollout.filled, *(column[mixed] for column in rollout[1:])])
    estimate_advantages(team, rollout, method._replace(later=np.empty((2, 2))))
    assert_allclose(rollout.advantages, expected[mixed])
    assert_allclose(rollout.targets, expected[mixed] + values[rollout.states])


@pytest.mark.parametrize("approximator", [bm.Tabular(), bm.Features(of_state)])
def test_adam_with_clipping(approximator):
    """With one epoch of one minibatch, the moments show the gradient that was used."""
    learner = bm.PPO(approximator=approximator, rollout=99, epochs=1, most_norm=0.01, step_size=0.1)
    run, first, second, expected = started(learner, 99), 0, 0, 0
    for count in range(1, 5):
        gradient = (run.memories[0].arrays["values_adam_0"] - 0.9 * first) / 0.1
        assert np.linalg.norm(gradient) == pytest.approx(0.01, rel=1e-4)
        first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
        size = np.sqrt(second / (1 - 0.999**count)) + 1e-8 / np.sqrt(1 - 0.999**count)
        expected += 0.1 * first / (1 - 0.9**count) / size
        assert_allclose(run.memories[0].arrays["values"], expected, atol=1e-5)
        run = bm.resume(run, steps=99, checkpoints=0)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (bm.Reinforce, {"baseline": False}),
        (bm.Reinforce, {}),
        (bm.ActorCritic, {}),
        (bm.ActorCritic, {"trace_decay": 0.6}),
    ],
)
def test_the_mean_update_is_the_exact_policy_gradient(kind, options):
    rates = {"step_size": 1e-10, "critic_step_size": bm.ByVisits(5), "entropy": 0}
    run = started(kind(scale_errors=False, discount_steps=True, **rates, **options))
    preferences = shake(run)

    def value():
        chances = np.concatenate(list(map(softmax, by_state(preferences))))
        return bm.evaluate(
            WORLD, bm.Policy.from_table(WORLD, chances), DISCOUNTED, atol=1e-13
        ).start_value

    after = bm.resume(run, episodes=1_000_000, checkpoints=0)
    sampled = (outputs(after) - preferences) / 1e-10 / 1_000_000
    exact = slopes(value, preferences, range(len(preferences)))
    assert np.abs(exact).max() > 0.1
    assert_allclose(sampled, exact, atol=0.005)


def test_the_critics_traces_are_those_of_td():
    rates = {"step_size": 0, "critic_step_size": 0.1, "trace_decay": 0.9}
    run = started(bm.ActorCritic(**rates), 300, episode_limit=4)
    td = bm.TD(step_size=0.1, trace_decay=0.9, traces="accumulating")
    assert_allclose(run.values, started(td, 300, episode_limit=4, policy="uniform").values)


@pytest.mark.parametrize("ahead", [{}, {"n": 3}, {"trace_decay": 0.7, "traces": "accumulating"}])
@pytest.mark.parametrize("kind", [bm.QLearning, bm.Sarsa, bm.ExpectedSarsa])
def test_a_feature_for_each_state_is_a_table(kind, ahead):
    one_hot = bm.Features(lambda state: np.arange(3) == state[0])
    table, linear = (
        started(kind(approximator=each, step_size=0.1, **ahead), 300) for each in (None, one_hot)
    )
    assert_allclose(linear.q, table.q, atol=1e-12)
