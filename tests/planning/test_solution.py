"""What a solve gives beside the values, and what it refuses."""

import pickle

import numpy as np
import pytest
from tiny import model

import bellmark as bm

ROWS = [
    ("fork", "left", "end", 1, 4),
    ("fork", "loop", "fork", 1, 1),
    ("fork", "right", "end", 1, 4),
    ("gate", "enter", "fork", 1, 0),
]
HALF = bm.Discounted(0.5)


def test_ties_gaps_and_action_values():
    solution = bm.solve(model(ROWS), HALF)
    assert dict(solution.policy) == {"fork": "left", "gate": "enter", "end": None}
    assert solution.best_actions("fork") == ["left", "right"]
    assert solution.best_actions("end") == []
    assert solution.action_values.tolist() == [4, 3, 4, 2]
    assert solution.action_value("fork", "loop") == 3
    assert solution.start_value == 3
    frame = solution.to_frame()
    assert frame.columns == ["state", "action", "value", "lower", "upper", "ties", "gap"]
    assert frame.drop("lower", "upper").rows() == [
        ("fork", "left", 4, 2, 1),
        ("gate", "enter", 2, 1, None),
        ("end", None, 0, 0, None),
    ]


def test_costs_stay_costs():
    solution = bm.solve(model(ROWS, minimize=True), HALF)
    assert solution.policy["fork"] == "loop"
    assert solution.values == pytest.approx([2, 1, 0])
    assert solution.gap("fork") == pytest.approx(2)
    assert not np.signbit(solution.values).any()


def test_evaluate_takes_a_policy_in_any_form():
    mdp = model(ROWS)
    looping = [
        {"fork": "loop"},
        ["loop", "enter", None],
        lambda s: "loop" if s == "fork" else "enter",
    ]
    for policy in looping:
        assert bm.evaluate(mdp, policy, HALF).values == pytest.approx([2, 1, 0])
    mixed = bm.evaluate(mdp, {"fork": {"loop": 0.5, "left": 0.5}}, HALF)
    assert mixed.value("fork") == pytest.approx(10 / 3)
    assert mixed.action_value("fork", "loop") == pytest.approx(8 / 3)


def test_a_policy_carries_over_to_another_model_by_name():
    policy = bm.solve(model(ROWS), HALF).policy
    other = model([("fork", "right", "end", 1, 9), *reversed(ROWS[:2]), ROWS[3]], states=["gate"])
    assert bm.evaluate(other, policy, HALF).value("fork") == pytest.approx(4)


def test_greedy_looks_one_step_ahead():
    mdp = model(ROWS)
    assert bm.greedy(mdp, [0, 0, 0], HALF)["fork"] == "left"
    assert bm.greedy(mdp, {"fork": 7}, HALF)["fork"] == "loop"
    assert bm.greedy(mdp, [0, 0, 0], HALF, minimize=True)["fork"] == "loop"
    assert bm.greedy(mdp, {"fork": 7, "end": 100}, HALF)["fork"] == "loop"


def test_a_result_hands_its_direction_on():
    mdp = model(ROWS)
    least = bm.solve(mdp, HALF, minimize=True)
    for result in (
        least,
        bm.evaluate(mdp, least, HALF),
        bm.evaluate(mdp, least.policy, HALF, minimize=True),
    ):
        assert bm.greedy(mdp, result, HALF)["fork"] == "loop"


@pytest.fixture(scope="module")
def ring():
    P = np.roll(np.eye(30), 1, axis=1)
    return bm.from_arrays(
        [P, np.eye(30)], np.sin(np.arange(60)).reshape(30, 2) - [0, 1], layout="action_first"
    )


def test_the_trace_sets_two_methods_side_by_side(ring):
    by_values, by_policies = (
        bm.solve(ring, bm.Discounted(0.95), method, trace=True)
        for method in ("value_iteration", "policy_iteration")
    )
    assert by_policies.iterations < 10 < 100 < by_values.iterations
    numbers, seconds, widths, *_ = zip(*by_values.trace, strict=True)
    assert numbers == tuple(range(1, by_values.iterations + 1))
    assert np.all(np.diff(seconds) > 0)
    assert np.all(np.diff(widths) < 0)
    untraced = bm.solve(ring, bm.Discounted(0.95), "value_iteration")
    assert untraced.trace is None
    assert abs(untraced.iterations - by_values.iterations) <= 2


def test_a_warm_start_saves_iterations(ring):
    cold = bm.solve(ring, bm.Discounted(0.95), "value_iteration", atol=1e-9)
    for initial in cold, cold.values, cold.policy:
        warm = bm.solve(ring, bm.Discounted(0.95), "value_iteration", atol=1e-6, initial=initial)
        assert warm.iterations <= 2
        assert warm.policy == cold.policy


def test_an_iteration_limit_raises_and_survives_pickling(ring):
    seen = []
    with pytest.raises(bm.NotConverged, match="max_iterations=5") as caught:
        bm.solve(
            ring, bm.Discounted(0.95), "value_iteration", max_iterations=5, progress=seen.append
        )
    assert len(seen) == 5
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.lower.tolist()) == (str(caught.value), caught.value.lower.tolist())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"criterion": 0.9}, r"Discounted\(0.95\)"),
        ({"method": "value-iteration"}, "Did you mean 'value_iteration'"),
        ({"atol": -1}, "atol is -1"),
        ({"rtol": np.nan}, "rtol is nan"),
        ({"atol": 0, "rtol": 0}, "no room for rounding"),
        ({"criterion": bm.Horizon(5), "max_iterations": 2}, "takes that many"),
        ({"max_iterations": 0}, "at least 1"),
        ({"initial": [1, 2]}, "each of the 3 states"),
        ({"initial": {"frok": 1}}, "Did you mean 'fork'"),
        ({"mdp": "machine.csv"}, "not an MDP"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.solve(**{"mdp": model(ROWS), "criterion": HALF, **arguments})
