"""The bounds, against every policy enumerated in exact fractions."""

from fractions import Fraction

import exact
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import discounts, model, models, random_model

import bellmark as bm
from bellmark.planning.solve import METHODS


def half_width(result):
    return (result.upper - result.lower) / 2


def rewards_collected(mdp, policy, discount):
    """The discounted sum of the sizes of the rewards, which sets the floor for rounding."""
    sizes = exact.tables(mdp)
    for state, actions in sizes.items():
        for action, (_, moves) in actions.items():
            outcomes = mdp.outcomes(state, action)
            actions[action] = Fraction(sum(o.probability * abs(o.reward) for o in outcomes)), moves
    return np.array(exact.policy_values(sizes, policy, discount), float)


def check_against_enumeration(solution):
    mdp, discount = solution.mdp, solution.criterion.discount
    tables = exact.tables(mdp)
    truth = exact.best_of_all_policies(tables, discount, solution.minimize)
    exact.assert_within(solution, truth)
    exact.assert_within(solution, exact.policy_values(tables, solution.policy, discount))
    worth = exact.action_values(tables, truth, discount)
    for state, value in zip(mdp.states, truth, strict=True):
        optimal = {action for action in worth[state] if worth[state][action] == value}
        assert optimal <= set(solution.best_actions(state))
    start = list(map(Fraction, mdp.start))
    from_start = sum(map(Fraction.__mul__, start, truth, strict=False)) / sum(start)
    assert solution.start_bounds[0] <= from_start <= solution.start_bounds[1]


@settings(max_examples=400)
@given(models, discounts)
def test_default_bounds_hold_and_are_narrow_in_every_state(mdp, discount):
    solution = bm.solve(mdp, bm.Discounted(discount))
    check_against_enumeration(solution)
    floor = 1e-13 * rewards_collected(mdp, solution.policy, discount) + 1e-290
    assert np.all(half_width(solution) <= 1e-6 * np.abs(solution.values) + floor)


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=60)
@given(models, st.sampled_from([0, 0.3, 0.95, 0.9999]), st.sampled_from([1e-2, 1e-6, 1e-10]))
def test_every_method_meets_an_absolute_tolerance(method, mdp, discount, share):
    sizes = mdp.pair_reward if mdp.outcome_reward is None else mdp.outcome_reward
    atol = share * (np.abs(sizes).max() or 1)
    solution = bm.solve(mdp, bm.Discounted(discount), method, atol=atol)
    check_against_enumeration(solution)
    assert np.all(half_width(solution) <= atol)


@given(models, discounts)
def test_the_other_direction(mdp, discount):
    check_against_enumeration(bm.solve(mdp, bm.Discounted(discount), minimize=not mdp.minimize))


@settings(max_examples=150)
@given(models, discounts, st.integers(0, 1000))
def test_bounds_hold_a_stochastic_policy(mdp, discount, seed):
    rng = np.random.default_rng(seed)
    policy = {
        state: dict(zip(actions, rng.dirichlet(np.ones(len(actions))), strict=True))
        for state in mdp.states
        if (actions := mdp.actions(state))
    }
    result = bm.evaluate(mdp, policy, bm.Discounted(discount))
    exact.assert_within(result, exact.policy_values(exact.tables(mdp), policy, discount))


@given(models, st.integers(1, 3), st.sampled_from(list(METHODS)))
def test_a_solve_cut_short_raises_with_true_bounds(mdp, iterations, method):
    truth = exact.best_of_all_policies(exact.tables(mdp), 0.99, mdp.minimize)
    try:
        bounds = bm.solve(mdp, bm.Discounted(0.99), method, max_iterations=iterations)
    except bm.NotConverged as error:
        bounds = error
    for lower, value, upper in zip(bounds.lower, truth, bounds.upper, strict=True):
        assert lower <= value <= upper


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.parametrize("factor", [1e-12, 1e12])
def test_scaling_the_rewards_changes_no_policy(seed, factor):
    mdp = random_model(seed)
    rows = [
        (state, action, next_state, probability, factor * reward, terminated)
        for state in mdp.states
        for action in mdp.actions(state)
        for next_state, probability, reward, terminated in mdp.outcomes(state, action)
    ]
    scaled, criterion = model(rows, mdp.states, mdp.minimize), bm.Discounted(0.9)
    assert dict(bm.solve(scaled, criterion).policy) == dict(bm.solve(mdp, criterion).policy)


def test_an_impossible_tolerance_is_refused_with_true_bounds():
    with pytest.raises(bm.NotConverged, match=r"state 's'.*limit of float64") as caught:
        bm.solve(model([("s", "a", "s", 1, 1)]), bm.Discounted(0.7), atol=1e-30)
    assert caught.value.lower[0] <= 1 / (1 - Fraction(0.7)) <= caught.value.upper[0]


def test_an_absolute_tolerance_is_met_near_a_discount_of_one():
    """Values near 1e6 are stored to 1e-10, and a plain residual would multiply that by 1e6."""
    rows = [
        (0, 0, 1, 1, 1),
        (1, 0, 0, 1, 0.3),
        (2, 0, 2, 1, -1),
        (3, 0, 0, 0.5, 0),
        (3, 0, 2, 0.5, 0),
    ]
    solution = bm.solve(model(rows), bm.Discounted(0.999999), atol=1e-8)
    check_against_enumeration(solution)
    assert np.all(half_width(solution) <= 1e-8)


@pytest.mark.parametrize("method", ["auto", "value_iteration", "policy_iteration"])
def test_values_of_every_size_get_their_own_digits(method):
    length, discount, chance = 400, 0.7, 0.75
    rows = [(length - 1, "go", "goal", 1, 1)]
    for cell in range(length - 1):
        rows += [(cell, "wait", cell, 1, 0), (cell, "go", cell, 1 - chance, 0)]
        rows += [(cell, "go", cell + 1, chance, 0)]
    solution = bm.solve(model(rows, range(length)), bm.Discounted(discount), method)
    ratio = Fraction(discount) * Fraction(chance) / (1 - Fraction(discount) * Fraction(1 - chance))
    exact.assert_within(solution, [ratio ** (length - 1 - cell) for cell in range(length)] + [0])
    assert solution.values[0] < 1e-70
    assert np.all(half_width(solution) <= 1e-6 * solution.values)
    assert all(solution.best_actions(cell) == ["go"] for cell in range(length))


def test_a_safe_loop_costs_exactly_nothing():
    rows = [("a", "risk", "b", 1, 3), ("a", "safe", "b", 1, 0), ("b", "back", "a", 1, 0)]
    solution = bm.solve(model([*rows, ("c", "pay", "a", 1, 2)], minimize=True), bm.Discounted(0.99))
    assert solution.bounds("a") == solution.bounds("b") == (0, 0)
    assert solution.value("c") == pytest.approx(2)


def test_the_most_negative_float_only_rules_an_action_out():
    rows = [("s", "never", "s", 1, np.finfo(float).min), ("s", "fine", "s", 1, 1)]
    solution = bm.solve(model(rows), bm.Discounted(0.9))
    assert solution.value("s") == pytest.approx(10)
    assert solution.best_actions("s") == ["fine"]


@pytest.mark.parametrize("criterion", [bm.Discounted(0.9), bm.Horizon(50)])
@pytest.mark.parametrize("reward", [1e308, -1e308])
def test_overflow_is_an_error(criterion, reward):
    with pytest.raises(bm.ModelError, match="too large"):
        bm.solve(model([("s", "a", "s", 1, reward)]), criterion)
