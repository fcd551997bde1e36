"""The shared cases, and the values of Sutton and Barto's second edition."""

import json
from itertools import product
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from scipy.stats import poisson
from tiny import model

import bellmark as bm
from bellmark.planning.solve import METHODS

CASES = Path(__file__).parents[1] / "cases"
TEXTBOOK = json.loads((CASES / "textbook.json").read_text())
DISCOUNTED = {
    name: case
    for name, case in json.loads((CASES / "expected.json").read_text()).items()
    if case["criterion"] == "discounted"
}
MOVES = {"north": (-1, 0), "east": (0, 1), "south": (1, 0), "west": (0, -1)}


def assert_holds(result, listed):
    """Listed values are rounded to about 1e-9 of their size."""
    listed = np.ravel(listed)
    slack = 1e-9 * np.abs(listed)
    assert np.all((result.lower - slack <= listed) & (listed <= result.upper + slack))
    np.testing.assert_allclose(
        result.values, listed, rtol=1.01e-6, atol=1e-13 * (listed == 0).any()
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", [name for name, case in DISCOUNTED.items() if "values" in case])
def test_case(name, method):
    case = DISCOUNTED[name]
    solution = bm.solve(bm.read(CASES / f"{name}.csv"), bm.Discounted(case["discount"]), method)
    assert_holds(solution, case["values"])
    for state, actions in enumerate(case["optimal_actions"]):
        assert solution.best_actions(state) == actions
        assert solution.policy[state] == actions[0]


@pytest.mark.parametrize("name", [name for name, case in DISCOUNTED.items() if "refused" in case])
def test_refused_case(name):
    case, path = DISCOUNTED[name], CASES / f"{name}.csv"
    with pytest.raises(bm.ModelError, match=f"{name}.csv, line"):
        bm.read(path)
    if "values_when_normalized" in case:
        solution = bm.solve(bm.read(path, normalize=True), bm.Discounted(case["discount"]))
        assert_holds(solution, case["values_when_normalized"])


def test_a_new_machine_costs_945_86():
    solution = bm.solve(bm.read(CASES / "machine.csv"), bm.Discounted(0.99))
    assert solution.value("new") == pytest.approx(945.86, abs=0.005)
    assert dict(solution.policy) == {
        "new": "run",
        "worn": "service",
        "poor": "service",
        "broken": "replace",
    }


@pytest.mark.parametrize("method", METHODS)
def test_values_are_not_off_by_a_constant(method):
    mdp = bm.from_pairs([[0.6, 0.4], [0.4, 0.6]], [1, 3], [0, 1])
    values = bm.solve(mdp, bm.Discounted(0.99), method, atol=1e-5).values
    assert values == pytest.approx([198.7531, 201.2469], abs=6e-5)


@pytest.mark.parametrize("method", METHODS)
def test_the_annuity_beats_the_lump_sum(method):
    rows = [
        ("offer", "lump", "end", 1, 500),
        ("offer", "annuity", "paid", 1, 0),
        ("paid", "wait", "paid", 1, 1),
    ]
    solution = bm.solve(model(rows), bm.Discounted(0.999), method)
    assert solution.policy["offer"] == "annuity"
    assert solution.value("offer") == pytest.approx(999)
    assert solution.gap("offer") == pytest.approx(499, rel=1e-5)


def test_gridworld_of_figures_3_2_and_3_5():
    jumps, rows = {(0, 1): ((4, 1), 10), (0, 3): ((2, 3), 5)}, []
    for cell, (action, (down, right)) in product(product(range(5), repeat=2), MOVES.items()):
        target = cell[0] + down, cell[1] + right
        moved = (target, 0) if min(target) >= 0 and max(target) < 5 else (cell, -1)
        next_cell, reward = jumps.get(cell, moved)
        rows.append((cell, action, next_cell, 1, reward))
    mdp, criterion = model(rows), bm.Discounted(0.9)
    assert_holds(bm.evaluate(mdp, bm.Policy.uniform(mdp), criterion), TEXTBOOK["fig3.2"])
    solution = bm.solve(mdp, criterion)
    assert_holds(solution, TEXTBOOK["fig3.5"])
    assert solution.best_actions((0, 1)) == list(MOVES)
    assert solution.best_actions((1, 0)) == ["north", "east"]


@pytest.fixture(scope="module")
def car_rental():
    def location(requests, returns):
        """For each number of cars in the morning: the expected rentals, and the evening's cars."""
        rentals, evening = np.zeros(21), np.zeros((21, 21))
        for cars in range(21):
            for rented in range(cars + 1):
                chance = (
                    poisson.pmf(rented, requests)
                    if rented < cars
                    else poisson.sf(cars - 1, requests)
                )
                room = 20 - (cars - rented)
                rentals[cars] += chance * rented
                evening[cars, cars - rented : 20] += chance * poisson.pmf(range(room), returns)
                evening[cars, 20] += chance * poisson.sf(room - 1, returns)
        return rentals, evening

    (rentals_a, evening_a), (rentals_b, evening_b) = location(3, 3), location(4, 2)
    states = list(product(range(21), repeat=2))
    pairs = [(a, b, move) for a, b in states for move in range(-min(b, 5), min(a, 5) + 1)]
    a, b, move = np.array(pairs).T
    morning_a, morning_b = np.minimum(a - move, 20), np.minimum(b + move, 20)
    P = (evening_a[morning_a, :, None] * evening_b[morning_b, None, :]).reshape(len(pairs), -1)
    r = 10 * (rentals_a[morning_a] + rentals_b[morning_b]) - 2 * np.abs(move)
    return bm.from_pairs(P, r, 21 * a + b, pair_actions=move, states=states)


def test_jacks_car_rental_takes_four_improvements(car_rental):
    criterion, move_none = bm.Discounted(0.9), bm.Policy(car_rental, lambda state: 0)
    solution = bm.solve(car_rental, criterion, "policy_iteration", initial=move_none, trace=True)
    assert_holds(solution, TEXTBOOK["jack_V"])
    assert list(solution.policy.values()) == np.ravel(TEXTBOOK["jack_policy"]).tolist()
    assert sum(iteration.changed > 0 for iteration in solution.trace) == 4

    policy = move_none
    for _ in range(4):
        assert policy != solution.policy
        policy = bm.greedy(car_rental, bm.evaluate(car_rental, policy, criterion), criterion)
    assert policy == solution.policy


@pytest.mark.parametrize(
    ("name", "criterion", "value", "digits"),
    [
        ("Taxi-v4", bm.Discounted(0.99), 6.3275, 4),
        ("CliffWalking-v1", bm.Discounted(0.99), -12.2479, 4),
        ("FrozenLake-v1", bm.Horizon(100), 0.744190, 6),
    ],
)
def test_gymnasium(name, criterion, value, digits):
    solution = bm.solve(bm.from_gymnasium(gymnasium.make(name)), criterion)
    assert round(solution.start_value, digits) == value


def test_icu_sepsis(reference):
    folder = reference / "icu-sepsis"
    start = dict(np.loadtxt(folder / "start.csv", delimiter=",", skiprows=1))
    solution = bm.solve(bm.read(folder / "transitions.parquet", start=start), bm.Discounted(0.99))
    lower, upper = solution.start_bounds
    assert lower - 5e-11 <= 0.8013343903 <= upper + 5e-11
    assert upper - lower <= 2e-6 * 0.8013343903
