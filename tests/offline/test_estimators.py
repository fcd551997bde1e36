import itertools
import math
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated_logs import linear
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeRegressor

import bellmark as bm

read_log, estimate = bm.offline.read_log, bm.offline.estimate

METHODS = ["ordinary", "weighted", "per_decision", "direct", "doubly_robust", "auto"]


def test_the_two_episodes():
    frame = pl.DataFrame({"episode": [0, 1, 1], "reward": [1, 0, 2]})
    frame = frame.with_columns(action=pl.lit("go"), propensity=0.5, new=1.0)
    for target in "new", "go":
        assert estimate(frame, target, "ordinary").value == pytest.approx(5)
        assert estimate(frame, target, "weighted").value == pytest.approx(5 / 3)


eighths = st.integers(1, 8).map(lambda n: Fraction(n, 8))
steps = st.tuples(st.integers(-3, 3), eighths, eighths)


@settings(max_examples=60)
@given(st.lists(st.lists(steps, min_size=1, max_size=4), min_size=1, max_size=5), eighths)
def test_importance_sampling_in_exact_fractions(episodes, discount):
    ordinary = per_decision = mass = squares = 0
    for episode in episodes:
        weight, total = 1, 0
        for step, (reward, propensity, chance) in enumerate(episode):
            weight *= chance / propensity
            total += discount**step * reward
            per_decision += weight * discount**step * reward
        ordinary, mass, squares = ordinary + weight * total, mass + weight, squares + weight**2
    rows = [(at, *map(float, row)) for at, episode in enumerate(episodes) for row in episode]
    frame = pl.DataFrame(rows, ["episode", "reward", "propensity", "new"], orient="row")
    # Halved, the propensities leave room for the actions that were not logged.
    frame = frame.with_columns(action=0, propensity=pl.col("propensity") / 2, new=pl.col("new") / 2)
    log, count = read_log(frame), len(episodes)
    wanted = {"ordinary": ordinary / count, "weighted": ordinary / mass}
    for method, value in (wanted | {"per_decision": per_decision / count}).items():
        result = estimate(log, "new", method, criterion=bm.Horizon(4, float(discount)))
        assert result.value == pytest.approx(float(value), abs=1e-9)
        assert result.effective_samples == pytest.approx(float(mass**2 / squares))


def every_episode():
    """All 64 equally likely episodes of three steps, in a model with two states and two actions."""
    reward = np.array([[0.0, 1.0], [3.0, -1.0]])
    # The next state is the action half of the time, and otherwise 0.
    P = np.array([[[1, 0], [0.5, 0.5]]] * 2)
    rows = []
    for episode, draws in enumerate(itertools.product(range(4), repeat=3)):
        state = 0
        for action, luck in (divmod(draw, 2) for draw in draws):
            rows.append((episode, state, action, reward[state, action], action * luck))
            state = action * luck
    frame = pl.DataFrame(rows, ["episode", "state", "action", "reward", "next_state"], orient="row")
    mdp = bm.from_arrays(P, reward, layout="state_first", start=0)
    return mdp, frame.with_columns(propensity=0.5, terminated=False, guess=7.0 * pl.col("state"))


@pytest.mark.parametrize("criterion", [bm.Horizon(3), bm.Horizon(3, 0.5), bm.Horizon(2)])
@pytest.mark.parametrize(
    "options",
    [
        *({"method": method} for method in METHODS[:4]),
        {"method": "doubly_robust", "reward_model": "guess"},
        {"method": "doubly_robust", "reward_model": {0: "guess", 1: "state"}},
        {"reward_model": "guess"},
    ],
)
def test_unbiased_estimators_are_exact_on_the_whole_distribution(criterion, options):
    mdp, frame = every_episode()
    mixed = bm.Policy(mdp, {0: {0: 0.2, 1: 0.8}, 1: {0: 0.7, 1: 0.3}})
    for policy in mixed, bm.solve(mdp, criterion).policy:
        truth = bm.evaluate(mdp, policy, criterion).start_value
        assert estimate(frame, policy, criterion=criterion, **options).value == pytest.approx(truth)


@pytest.mark.parametrize("criterion", [bm.Total(), bm.Horizon(3)])
def test_the_direct_method_knows_that_a_clock_ended_the_episodes(criterion):
    mdp, frame = every_episode()
    result = estimate(frame.drop("terminated"), {0: 1, 1: 0}, "direct", criterion=criterion)
    assert result.value == pytest.approx(bm.evaluate(mdp, [1, 0], bm.Horizon(3)).start_value)


def test_the_direct_method_sees_past_the_cut():
    mdp, frame = every_episode()
    solution = bm.solve(mdp, bm.Discounted(0.9))
    result = estimate(frame, solution, "direct", criterion=bm.Discounted(0.9))
    assert result.value == pytest.approx(solution.start_value)


def test_episodes_cut_every_five_steps_are_worth_ten():
    frame = pl.DataFrame({"episode": np.arange(5_000) // 5})
    frame = frame.with_columns(state=0, action=0, reward=1, propensity=1, terminated=False)
    result = estimate(frame, {0: 0}, criterion=bm.Discounted(0.9), reward_range=(0, 1))
    assert (result.value, result.upper) == pytest.approx((10, 10))
    assert result.lower == pytest.approx(4.0951, abs=0.02)
    assert "1,000 of 1,000 episodes were cut short" in result.notes[0]
    total = estimate(frame, {0: 0})
    assert total.value == pytest.approx(5)
    assert "Only the first 5 steps count" in total.assumptions[1]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("propensity", "chance"), [(0.5, 1), (0.01, 1), (0.9, 0.01)])
def test_a_thousand_steps_neither_overflow_nor_vanish(method, propensity, chance):
    step = np.arange(3_000) % 1_000
    frame = pl.DataFrame({"episode": np.arange(3_000) // 1_000, "action": step % 2})
    frame = frame.with_columns(reward=pl.Series(step == 999) * (pl.col("episode") + 1.0))
    frame = frame.with_columns(propensity=propensity, state="action")
    policy = {at: {at: chance, 1 - at: 1 - chance} for at in (0, 1)}
    result = bm.offline.compare(frame, policy, method=method).target
    figures = result.value, result.lower, result.upper, *result.largest_weights, result.mean_weight
    assert all(map(math.isfinite, figures))
    assert result.effective_samples == pytest.approx(3)
    if method == "weighted":
        assert result.value == pytest.approx(2)
    if method == "ordinary" and propensity == 0.5:
        assert result.value == pytest.approx(2.0**1001)


@pytest.mark.parametrize(
    ("name", "ordinary", "weighted", "samples"),
    [("men", 0.00300863, 0.00318942, 655.71), ("women", 0.00743758, 0.00237305, 2.078)],
)
def test_the_open_bandit_dataset(name, ordinary, weighted, samples, reference):
    titles = {"action": "item_id", "reward": "click", "propensity": "propensity_score"}
    log = read_log(reference / "obd" / f"bts_{name}.csv.gz", **titles)
    assert estimate(log, "uniform", "ordinary").value == pytest.approx(ordinary, abs=5e-9)
    assert estimate(log, "uniform", "weighted").value == pytest.approx(weighted, abs=5e-9)
    for method, interval in itertools.product(METHODS, ["likelihood", "guaranteed"]):
        result = bm.offline.compare(log, "uniform", method=method, interval=interval)
        assert result.verdict == "cannot tell"
        assert result.target.lower < 0.0046 < result.target.upper
    assert result.target.effective_samples == pytest.approx(samples, rel=2e-4)
    if name == "women":
        assert round(result.target.largest_weights[0]) == 21_739


def noisy_linear_log(rows, seed):
    rng = np.random.default_rng(seed)
    x, action = rng.normal(size=rows), rng.integers(2, size=rows)
    reward = 10 * x + action * (1 + x) + rng.normal(0, 0.1, rows)
    frame = pl.DataFrame({"context_x": x, "action": action, "reward": reward, "propensity": 0.5})
    return frame.with_columns(best=pl.Series((x > -1) * 1)), np.mean(10 * x + np.maximum(1 + x, 0))


@pytest.mark.parametrize("model", [None, "linear", LinearRegression()])
@pytest.mark.parametrize("method", ["auto", "direct", "doubly_robust"])
def test_a_right_reward_model_removes_the_noise_of_the_weights(model, method):
    frame, truth = noisy_linear_log(2_000, 0)
    for target in bm.offline.ActionColumn("best"), lambda row: int(row["x"] > -1):
        result = estimate(frame, target, method, reward_model=model)
        assert result.value == pytest.approx(truth, abs=0.01)


def test_a_right_reward_model_narrows_the_interval():
    frame, target = noisy_linear_log(20_000, 0)[0], bm.offline.ActionColumn("best")
    robust, plain = (bm.offline.compare(frame, target, method=x) for x in ("auto", "weighted"))
    assert robust.upper - robust.lower < 0.5 * (plain.upper - plain.lower)


def test_cross_fitting_keeps_a_model_that_memorises_from_fitting_its_own_errors():
    frame, _ = noisy_linear_log(500, 0)
    options = {"target": {1: 1.0}, "reward_model": DecisionTreeRegressor(random_state=0)}
    robust = [estimate(frame, method="doubly_robust", seed=s, **options).value for s in (0, 1)]
    # Fitted to the same rows, the tree would leave no error to correct.
    assert len({*robust, estimate(frame, method="direct", **options).value}) == 3


def test_a_wrong_reward_model_biases_only_the_direct_method():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 50_000)
    chance = 0.1 + 0.8 * x**2
    action = rng.random(50_000) < chance
    columns = {"context_x": x, "action": action * 1, "reward": action * x**2}
    log = read_log(pl.DataFrame(columns | {"propensity": np.where(action, chance, 1 - chance)}))
    direct = estimate(log, 1, "direct")
    assert direct.value > 0.5
    assert direct.lower < 1 / 3 < direct.upper
    assert estimate(log, 1, "doubly_robust").value == pytest.approx(1 / 3, abs=0.015)


def test_a_regression_is_backed_up_through_episodes():
    mdp, frame = every_episode()
    frame = pl.concat(frame.with_columns(pl.col("episode") + 64 * copy) for copy in range(100))
    solution = bm.solve(mdp, bm.Discounted(0.5))
    options = {"criterion": bm.Discounted(0.5), "reward_model": "linear"}
    table = estimate(frame, solution, criterion=bm.Discounted(0.5))
    assert table.value == pytest.approx(solution.start_value, rel=0.01)
    assert estimate(frame, solution, **options).value == pytest.approx(table.value, rel=0.05)


def test_predictions_that_have_seen_the_action_are_refused():
    frame, target = linear(5_000).draw(np.random.default_rng(0))
    frame = frame.with_columns(leak=pl.Series(target[np.arange(5_000), frame["action"]]))
    with pytest.raises(bm.ModelError, match="depend on the logged action"):
        estimate(frame, target, reward_model="leak")


def test_every_way_to_give_a_policy(tmp_path):
    mdp = bm.worlds.cliff()
    policy = bm.Policy(mdp, lambda _: {"up": 0.4, "right": 0.3, "down": 0.2, "left": 0.1})
    uniform = bm.Policy.uniform(mdp)
    frame = bm.simulate(mdp, uniform, episodes=50, seed=0, episode_limit=4).to_frame()
    chances = policy[mdp.states[0]]
    frame = frame.with_columns(new=pl.col("action").cast(pl.String).replace_strict(chances))
    frame.write_csv(tmp_path / "log.csv")
    policy.to_frame().write_csv(tmp_path / "policy.csv")
    log = read_log(tmp_path / "log.csv")
    matrix = np.tile([chances[action] for action in log.actions], (len(log), 1))
    files = [tmp_path / "policy.csv", str(tmp_path / "policy.csv"), policy.to_frame()]
    wanted = estimate(log, "new").weights
    for target in policy, dict(policy), chances, lambda _: chances, matrix, frame["new"], *files:
        assert estimate(log, target).weights == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": "gues"}, "Did you mean 'guess'"),
        ({"target": {0: 1}}, "row 38: the policy has no action for the state 1"),
        ({"target": {0: {0: 0.5}, 1: 1}}, "in state 0 sum to 0.5"),
        ({"target": lambda state: 1 / 0}, "ZeroDivisionError"),
        ({"target": np.ones(3)}, "shape"),
        ({"target": "propensity", "method": "direct"}, "needs the whole policy"),
        ({"method": "weigted"}, "Did you mean 'weighted'"),
        ({"method": "weighted", "reward_model": "table"}, "no reward model"),
        ({"reward_model": "forest"}, "a regressor"),
        ({"reward_range": (0, 3)}, "-1 lies outside"),
        ({"reward_range": (3, 0)}, "the least and the most"),
        ({"return_range": (0, 1), "criterion": bm.Horizon(3)}, "outside the range 0 to 1"),
        ({"criterion": bm.Average()}, "cannot be judged by"),
        ({"confidence": 95}, "confidence is 95"),
        ({"max_weight": 1.5}, "the weight is 2"),
        ({"seed": -1}, "seed"),
    ],
)
def test_faults(arguments, message):
    with pytest.raises(bm.ModelError, match=message):
        estimate(every_episode()[1], **{"target": {0: 1, 1: 0}} | arguments)


def test_a_policy_may_map_states_to_actions_that_are_fractions():
    frame = pl.DataFrame({"state": [0, 0, 1, 1], "action": [0.5, 1] * 2, "reward": [1, 2, 4, 8]})
    frame = frame.with_columns(propensity=0.5)
    assert estimate(frame, {0: 0.5, 1: 1}, "ordinary").value == pytest.approx(4.5)
    assert estimate(frame, {0.5: 0.75, 1: 0.25}, "ordinary").value == pytest.approx(3.125)
    prices = frame.with_columns(pl.col("action") + 9.25)
    assert estimate(prices, {0: 10.25, 1: 9.75}, "ordinary").value == pytest.approx(3)


def test_a_column_that_could_hold_actions_or_probabilities_gets_a_note():
    frame = pl.DataFrame({"action": [0, 1] * 2, "reward": [0, 1] * 2, "new": [0, 0, 1, 1]})
    frame = frame.with_columns(propensity=0.5, half=0.5)
    assert any("--target-actions" in note for note in estimate(frame, "new").notes)
    assert not estimate(frame, "half").notes


def test_a_function_gets_a_files_flags_and_codes_as_they_were_meant(tmp_path):
    (path := tmp_path / "log.csv").write_text(
        "action,reward,propensity,context_mobile,context_zip,context_age\n"
        "a,1,0.5,True,01234,0.5\nb,0,0.5,FALSE,99999,30\n"
    )
    seen = []
    estimate(path, lambda row: seen.append(row) or "a")
    assert seen == [
        {"mobile": True, "zip": "01234", "age": 0.5},
        {"mobile": False, "zip": "99999", "age": 30},
    ]


@pytest.mark.parametrize(
    ("reading", "model", "message"),
    [
        ({}, np.zeros(100), "The reward model is array"),
        ({}, LinearRegression, "such as Ridge"),
        ({}, DecisionTreeRegressor(max_depth=-1), "raised .*max_depth"),
        ({"estimate_propensities": LogisticRegression}, None, "such as LogisticRegression"),
        ({"estimate_propensities": LogisticRegression(C=-1)}, None, "The classifier .* raised"),
        ({"context": 5}, None, "no column 5"),
        ({"context": "propensity"}, None, "not known before the decision"),
        ({"minimize": "no"}, None, "minimize is 'no'"),
    ],
)
def test_a_bad_model_or_option_is_one_message(reading, model, message):
    frame = pl.DataFrame({"action": [0, 1] * 50, "reward": [0, 1] * 50, "propensity": 0.5})
    with pytest.raises(bm.ModelError, match=message):
        estimate(read_log(frame, **reading), 0, reward_model=model)
