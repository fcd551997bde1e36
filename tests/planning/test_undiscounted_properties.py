"""Total, Reach and Average against the enumeration of all policies."""

from math import inf

import long_run
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from long_run import UNDEFINED, all_policies, chain_of
from tiny import cyclic_models, model, models

import bellmark as bm
from bellmark.planning.solve import METHODS
from bellmark.planning.tolerance import ROUNDING_LIMIT
from bellmark.planning.undiscounted import plateaus, stopping

methods = st.sampled_from(["auto", "auto", "auto", *METHODS])


def values_of(mdp, policy, criterion, minimize):
    goals = getattr(criterion, "until", None) or getattr(criterion, "states", None) or ()
    chain = chain_of(mdp, policy, goals)
    if isinstance(criterion, bm.Average):
        values = long_run.long_run_mean(chain, lambda state: chain[state][0])
    elif isinstance(criterion, bm.Reach):
        values = long_run.chance_of(chain, goals)
    elif goals:
        values = long_run.total_until(chain, goals, inf if minimize else -inf)
    else:
        values = long_run.total(chain)
    return [values[state] for state in mdp.states]


def assert_within(result, truth):
    for lower, value, upper in zip(result.lower, truth, result.upper, strict=True):
        assert value is not UNDEFINED
        assert float(lower) <= value <= float(upper)
        assert lower == upper or upper - lower < inf


def has_cycle_that_pays(mdp, goals, minimize):
    for policy in all_policies(mdp):
        gains = long_run.gain_and_bias(chain_of(mdp, policy, goals)).values()
        if any(-gain > 0 if minimize else gain > 0 for gain, _ in gains):
            return True
    return False


def check_optimum(mdp, criterion, minimize, method="auto"):
    """Gives the solution, and the policies that are best in every state."""
    policies = all_policies(mdp)
    values = [values_of(mdp, policy, criterion, minimize) for policy in policies]
    try:
        solution = bm.solve(mdp, criterion, method, minimize=minimize)
    except bm.ModelError:
        if criterion.until:
            assert has_cycle_that_pays(mdp, criterion.until, minimize)
        else:
            assert any(UNDEFINED in row for row in values)
        return None, []
    best = [
        (min if minimize else max)(value for value in column if value is not UNDEFINED)
        for column in zip(*values, strict=True)
    ]
    assert_within(solution, best)
    assert_within(solution, values_of(mdp, solution.policy, criterion, minimize))
    return solution, [policy for policy, row in zip(policies, values, strict=True) if row == best]


def assert_best_actions(solution, optimal):
    for state in solution.mdp.states:
        if solution.mdp.actions(state) and np.isfinite(solution.values).all():
            assert set(solution.best_actions(state)) == {policy[state] for policy in optimal}


@given(cyclic_models, methods)
def test_total(mdp, method):
    solution, optimal = check_optimum(mdp, bm.Total(), mdp.minimize, method)
    if solution:
        assert_best_actions(solution, optimal)


@given(cyclic_models, methods)
def test_total_until(mdp, method):
    solution, optimal = check_optimum(mdp, bm.Total(until=[0]), mdp.minimize, method)
    if solution:
        assert_best_actions(solution, optimal)


@given(cyclic_models, methods, st.booleans())
def test_reach(mdp, method, minimize):
    assert_best_actions(*check_optimum(mdp, bm.Reach(states=[0]), minimize, method))


@given(cyclic_models, methods)
def test_average_has_the_best_gain_and_then_the_best_bias(mdp, method):
    solution, optimal = check_optimum(mdp, bm.Average(), mdp.minimize, method)

    def bias_of(policy):
        both = long_run.gain_and_bias(chain_of(mdp, policy))
        return [both[state][1] for state in mdp.states]

    biases = list(map(bias_of, optimal))
    best = [(min if mdp.minimize else max)(column) for column in zip(*biases, strict=True)]
    assert bias_of(solution.policy) == best
    scale = np.abs(mdp.pair_reward).max()
    assert solution.bias == pytest.approx(np.array(best, float), abs=1e-7 * scale)
    for policy, bias in zip(optimal, biases, strict=True):
        for state, action in policy.items() if bias == best else ():
            assert action is None or action in solution.best_actions(state)


criteria = st.sampled_from([bm.Total(), bm.Total(until=[0]), bm.Reach(states=[0]), bm.Average()])


@given(cyclic_models, criteria, st.integers(0, 99))
def test_evaluating_a_stochastic_policy(mdp, criterion, seed):
    rng, policy = np.random.default_rng(seed), {}
    for state in mdp.states:
        if actions := mdp.actions(state):
            first, second = rng.choice(actions, 2).tolist()
            policy[state] = {first: 0.25, second: 0.75} if first != second else first
    truth = values_of(mdp, policy, criterion, mdp.minimize)
    if UNDEFINED in truth:
        with pytest.raises(bm.ModelError, match="No total is defined in state"):
            bm.evaluate(mdp, policy, criterion)
    else:
        assert_within(bm.evaluate(mdp, policy, criterion), truth)


@given(models, criteria)
def test_rare_outcomes_and_mixed_scales(mdp, criterion):
    solution, optimal = check_optimum(mdp, criterion, mdp.minimize)
    assert solution is None or optimal


@given(cyclic_models, criteria)
def test_the_greedy_policy_of_the_optimal_values_earns_them(mdp, criterion):
    minimize = mdp.minimize and not isinstance(criterion, bm.Reach)
    solution, _ = check_optimum(mdp, criterion, minimize)
    if solution and np.isfinite(solution.values).all():
        given = solution if isinstance(criterion, bm.Average) else solution.values
        policy = bm.greedy(mdp, given, criterion)
        assert_within(solution, values_of(mdp, policy, criterion, minimize))


@pytest.mark.parametrize("criterion", [bm.Total(), bm.Reach(states=[0])], ids=repr)
def test_bounds_over_plateaus_hold_however_crude_the_plateaus(criterion, monkeypatch):
    solve_ending = stopping.solve_ending
    monkeypatch.setattr(stopping, "solve_ending", lambda *a: (solve_ending(*a)[0], ROUNDING_LIMIT))
    monkeypatch.setattr(plateaus, "LEVEL", 0.3)
    monkeypatch.setattr(plateaus, "STEP_COST", 0.05)
    # The bounds of each side are narrow, and whatever gap lies between them is taken.
    bound = plateaus.bound_over_plateaus
    monkeypatch.setattr(
        stopping,
        "bound_over_plateaus",
        lambda reduced, search, values: bound(
            reduced, search._replace(tolerance=search.tolerance._replace(rtol=1e9)), values
        ),
    )
    rng, loose = np.random.default_rng(0), 0
    for _ in range(60):
        rows = [(0, "end", "out", 1, 1.0), ("pit", "end", "out", 1, 0.0)]
        for state in 1, 2, 3, 4:
            for action in "ab":
                reward = rng.choice([0, 0, 0, 0, 0, 0, -0.125, 0.125])
                targets = [(0, 1, 2, 3, 4, "pit")[at] for at in rng.integers(0, 6, 2)]
                rows += [(state, action, target, 0.5, reward) for target in targets]
        mdp = model(rows)
        try:
            solution = bm.solve(mdp, criterion)
        except bm.NotConverged, bm.ModelError:
            continue
        every = [values_of(mdp, policy, criterion, False) for policy in all_policies(mdp)]
        best = [max(v for v in each if v is not UNDEFINED) for each in zip(*every, strict=True)]
        own = values_of(mdp, solution.policy, criterion, False)
        for at in range(len(own)):
            assert float(solution.lower[at]) <= own[at] <= best[at] <= float(solution.upper[at])
        loose += np.any(solution.upper > np.array(best, float) + 1e-3)
    assert loose >= 3
