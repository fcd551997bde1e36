"""Simulators, plain and compiled, give what the model of the same rules does."""

from collections import namedtuple

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bellmark as bm

DISCOUNTED = bm.Discounted(0.9)
GOAL = 4


def offered(state):
    return ["walk", "jump"] if state[0] < GOAL - 1 else ["walk"]


def reset(rng):
    return rng.integers(0, 2), False


def step(state, action, rng):
    if action == "walk":
        return (state[0] + 1, False), -1.0, state[0] + 1 == GOAL
    lands = rng.random() < 0.7
    return (state[0] + 2 if lands else 0, not lands), -0.6, lands and state[0] + 2 == GOAL


def outcomes(state):
    if state[0] < GOAL:
        yield "walk", (state[0] + 1, False), 1.0, -1.0
    if state[0] < GOAL - 1:
        yield "jump", (state[0] + 2, False), 0.7, -0.6
        yield "jump", (0, True), 0.3, -0.6


MODEL = bm.from_function(outcomes, {(0, False): 0.5, (1, False): 0.5})
NAMES = {"all_actions": ["jump", "walk"]}
PLAIN = bm.Simulator(reset, step, offered, **NAMES)
COMPILED = bm.Simulator(*map(numba.njit, (reset, step, offered)), **NAMES)
each_kind = pytest.mark.parametrize("world", [PLAIN, COMPILED], ids=["plain", "compiled"])


@each_kind
@pytest.mark.parametrize(
    "learner", [bm.QLearning(), bm.DoubleQLearning(), bm.PrioritizedSweeping()], ids=type
)
def test_control_finds_the_optimal_values(world, learner):
    run, best = bm.learn(world, learner, DISCOUNTED, steps=200_000), bm.solve(MODEL, DISCOUNTED)
    assert_allclose(run.values[0], list(map(best.value, run.states[0])), atol=0.04)
    assert all(action == best.policy[state] for state, action in run.policies[0].items())
    assert run.gap.size == 0


@each_kind
@pytest.mark.parametrize("learner", [bm.TD(), bm.MonteCarlo(), bm.OffPolicyMonteCarlo()], ids=type)
def test_prediction_takes_a_function(world, learner):
    def policy(state):
        return {"jump": 0.8, "walk": 0.2} if state[0] < 2 else "walk"

    run = bm.learn(world, learner, DISCOUNTED, steps=200_000, policy=policy)
    truth = bm.evaluate(MODEL, policy, DISCOUNTED)
    assert_allclose(run.values[0], list(map(truth.value, run.states[0])), atol=0.04)
    assert run.predict((0, True)) == run.values[0, run.states[0].index((0, True))]
    assert np.isnan(run.predict((9, True))).all()


@pytest.mark.parametrize("learner", [bm.Sarsa(n=3), bm.DynaQ(), bm.ActorCritic()], ids=type)
def test_compiling_changes_no_bit(learner):
    plain, compiled = (
        bm.learn(world, learner, DISCOUNTED, steps=3000, runs=2) for world in (PLAIN, COMPILED)
    )
    assert compiled.memories[0].stage.is_compiled
    assert plain.values_frame().equals(compiled.values_frame())
    assert not np.array_equal(*plain.values)


@numba.njit
def origin(rng, _):
    return 0, 0.0


@numba.njit
def wander(state, action, rng, sizes):
    return (state[0] + 1, float(rng.integers(0, sizes[0])) / 2), action * 1.0, False, state[0] == 98


WIDE = bm.Simulator(origin, wander, range(3), parameters=[10_000])
TABLE = {"approximator": bm.Tabular(), "step_size": 1.0}


def test_a_table_grows_with_the_states_met():
    run = bm.learn(WIDE, bm.QLearning(**TABLE), bm.Discounted(0), steps=300_000)
    assert len({*run.states[0]}) == len(run.states[0]) > 200_000
    frame = run.values_frame().filter(run.visits[0] > 0)
    assert (frame["value"] == frame["action"]).all()
    assert run.visits.sum() == 300_000
    assert (run.lengths == 99).all()


Place = namedtuple("Place", "cell fell")
NAMED = bm.Simulator(
    lambda rng: Place(*reset(rng)),
    lambda state, *rest: (lambda to, *more: (Place(*to), *more))(*step((state.cell,), *rest)),
    offered,
)


@pytest.mark.parametrize(
    ("world", "learner"),
    [
        (PLAIN, bm.Sarsa(n=3)),
        (NAMED, bm.MonteCarlo()),
        (COMPILED, bm.QLearning()),
        (WIDE, bm.QLearning(**TABLE)),
    ],
)
def test_saving_halfway_changes_no_bit(world, learner, tmp_path):
    half, whole = (bm.learn(world, learner, DISCOUNTED, steps=n, runs=2) for n in (501, 1000))
    bm.save(half, tmp_path / "run.npz")
    for start in half, half, bm.load(tmp_path / "run.npz", world):
        resumed = bm.resume(start, steps=499)
        for mine, theirs in zip(resumed.q, whole.q, strict=True):
            assert_array_equal(mine, theirs)
        assert resumed.policies == whole.policies


def test_a_saved_run_needs_its_own_world(tmp_path):
    bm.save(bm.learn(PLAIN, bm.QLearning(), DISCOUNTED, steps=50), path := tmp_path / "run.npz")
    with pytest.raises(bm.ModelError, match="Give that world again"):
        bm.load(path)
    with pytest.raises(bm.ModelError, match="not the world"):
        bm.load(path, WIDE)


@pytest.mark.parametrize("world", [PLAIN, COMPILED, MODEL], ids=["plain", "compiled", "model"])
def test_simulated_returns_agree_with_the_exact_value(world):
    played = bm.simulate(world, "uniform", episodes=20_000)
    returns, truth = played.returns(0.9), bm.evaluate(MODEL, bm.Policy.uniform(MODEL), DISCOUNTED)
    assert abs(returns.mean() - truth.start_value) < 4 * returns.std() / np.sqrt(len(played))
    frame = played.to_frame()
    assert frame.height == played.lengths.sum()
    inner = ~frame["terminated"][:-1]
    assert frame["next_state"][:-1].filter(inner).equals(frame["state"][1:].filter(inner))
    assert_array_equal(frame["propensity"] == 1, frame["state"] == "(3, False)")
    assert_array_equal(frame["action"] == "jump", frame["reward"] == -0.6)
    assert frame.equals(bm.simulate(world, "uniform", episodes=20_000).to_frame())


@pytest.mark.parametrize(
    "criterion", [bm.Horizon(6), bm.Horizon(1), bm.Reach("goal"), bm.Total(until="end")], ids=str
)
def test_a_solution_is_played_by_its_criterion(criterion):
    world = bm.worlds.gambler(goal=16, heads=0.55).with_start(9)
    solution = bm.solve(world, criterion)
    returns = bm.simulate(world, solution, episodes=40_000).returns()
    assert returns.mean() == pytest.approx(solution.start_value, abs=0.01)


def test_a_cut_episode_is_marked_and_an_endless_one_refused():
    cliff = bm.worlds.cliff()
    frame = bm.simulate(cliff, lambda _: "up", episodes=2, episode_limit=3).to_frame()
    assert frame["truncated"].to_list() == [False, False, True] * 2
    assert not frame["terminated"].any()
    with pytest.raises(bm.ModelError, match="may never finish"):
        bm.simulate(cliff, lambda _: "up")


def test_costs_stay_costs():
    world = bm.Simulator(lambda _: 0, lambda s, a, _: (s, a, True), [3, 1, 2], minimize=True)
    run = bm.learn(world, bm.QLearning(), bm.Total(), steps=200)
    assert run.q.tolist() == [[3, 1, 2]]
    assert bm.simulate(world, run.policies[0], 2).to_frame()["cost"].to_list() == [1, 1]


def stumbling(state, action, rng):
    return state + 1, (1.0, 2.0)[state], False


def not_a_number(state, action, rng):
    return state + 1, np.nan if state == 2 else 0.0, False


def too_short(state, action, rng):
    return state, 1.0


@pytest.mark.parametrize("compile", [lambda function: function, numba.njit], ids=["plain", "jit"])
@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        (stumbling, "After state 2 and action 'go', the simulator raised IndexError"),
        (not_a_number, "State 3 was reached with the reward nan"),
        (too_short, r"step returned .* Return \(next_state, reward, terminated\)"),
    ],
)
def test_a_fault_names_its_state(compile, faulty, message):
    world = bm.Simulator(compile(lambda rng: 0), compile(faulty), ["go"])
    with pytest.raises(bm.ModelError, match=message):
        bm.learn(world, bm.QLearning(), DISCOUNTED, steps=10)


def test_a_named_state_may_have_fields_named_like_bellmarks_methods():
    Clock = namedtuple("Clock", "step reset get")
    world = bm.Simulator(
        numba.njit(lambda rng: Clock(0, 3, 5)),
        numba.njit(lambda s, a, rng: (Clock(s.step + 1, s.reset, s.get), s.get, s.step == s.reset)),
        ["tick"],
    )
    bm.learn(MODEL, bm.QLearning(), DISCOUNTED, steps=1, checkpoints=0)
    assert bm.simulate(world, "uniform", episodes=1).returns().tolist() == [20]


def test_states_that_words_cannot_hold_run_in_python():
    world = bm.Simulator(
        numba.njit(lambda rng: "here"), numba.njit(lambda s, a, rng: ("there", 2.0, True)), ["go"]
    )
    with pytest.warns(UserWarning, match="speed of Python"):
        assert bm.learn(world, bm.QLearning(), DISCOUNTED, steps=3).q.tolist() == [[2]]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda _: "jump", r"In state \(3, False\) the policy takes 'jump'"),
        ({(0, False): "walk"}, r"no action for state \(1, False\)"),
        (lambda _: {"walk": 0.5}, "sum to 0.5"),
        (lambda _: 1 / 0, "the policy raised ZeroDivisionError"),
        (7, "The policy is 7"),
    ],
)
@each_kind
def test_a_bad_policy(world, policy, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.simulate(world, policy)


@each_kind
def test_a_behaviour_must_cover_the_target(world):
    learner = bm.OffPolicyMonteCarlo(behaviour=lambda _: "walk")
    with pytest.raises(bm.ModelError, match="never takes action 'jump' in state"):
        bm.learn(world, learner, DISCOUNTED, steps=100, policy="uniform")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"actions": []}, "actions is empty"),
        ({"actions": 3}, "Give a list"),
        ({"actions": ["a", "a"]}, "given twice"),
        ({"step": None}, "step is None"),
        ({"parameters": [[1]]}, "flat array"),
        ({"actions": lambda _: []}, "has no action, but an episode starts there"),
        ({"reset": lambda: 0}, "On reset, the simulator raised TypeError"),
        ({"reset": lambda _: {0}}, "not hashable"),
        ({"reset": lambda _: (0.5, False)}, "states are continuous"),
    ],
)
def test_a_bad_simulator(changes, message):
    parts = {"reset": reset, "step": step, "actions": offered} | changes
    with pytest.raises(bm.ModelError, match=message):
        bm.learn(bm.Simulator(**parts), bm.QLearning(), DISCOUNTED, steps=10)


@numba.njit
def _climb_reset(rng):
    return 0, 0.5


@numba.njit
def _climb_step(state, stride, rng):
    height = max(state[0] + stride - (rng.random() < 0.3), 0)
    return (height, 0.5 * stride), -1.0, height > 9 or rng.random() < 0.05


@numba.njit
def _climb_actions(state):
    return np.arange(3, 3 - (1 + state[0] % 3), -1)


@pytest.mark.parametrize("is_uniform", [False, True])
def test_a_compiled_simulator_is_played_just_as_its_plain_functions_are(is_uniform):
    functions = _climb_reset, _climb_step, _climb_actions
    table = {
        (height, pace): {3: 0.25, 2: 0.75} if height % 3 else 3
        for height in range(10)
        for pace in (0.5, 1.0, 1.5)
    }
    compiled, plain = (
        bm.simulate(bm.Simulator(*own), "uniform" if is_uniform else table, 2000).to_frame()
        for own in (functions, [function.py_func for function in functions])
    )
    assert compiled.equals(plain)
    chances = {1 / 3, 1 / 2, 1} if is_uniform else {0.25, 0.75, 1}
    assert set(compiled["propensity"]) == chances
