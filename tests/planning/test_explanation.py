from dataclasses import replace
from math import inf
from pathlib import Path

import long_run
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from tiny import cyclic_models, model

import bellmark as bm

MACHINE = bm.read(Path(__file__).parents[1] / "cases/machine.csv")


def paying(mdp, state, action, amount):
    rewards = mdp.pair_reward.copy()
    rewards[mdp.pair(state, action)] = amount
    rewards.setflags(write=False)
    return replace(mdp, pair_reward=rewards, outcome_reward=None, pair_reward_error=None)


def test_the_machine():
    explanation = bm.explain(MACHINE, bm.Average())
    assert explanation.shares == pytest.approx([8 / 11, 3 / 11, 0, 0])
    found = explanation.break_even("worn", "service")
    assert found.high == pytest.approx(2695 / 41, rel=1e-9)
    assert "'service' in state 'worn' costs" in str(found)
    assert "65.73" in str(found)
    dearer = paying(MACHINE, "worn", "service", 66)
    assert bm.solve(dearer, bm.Average()).value("new") == pytest.approx(735 / 41)
    row = explanation.to_frame().row(1, named=True)
    assert (row["action"], row["runner_up"], row["tied_with"]) == ("service", "run", None)
    assert explanation.runner_up("new") is None


def test_ties_and_waiting():
    rows = [(0, "wait", 0, 1, 0), (0, "left", 1, 1, 5), (0, "right", 1, 1, 5), (0, "slow", 1, 1, 2)]
    explanation = bm.explain(bm.solve(model(rows), bm.Total()))
    assert explanation.to_frame().row(0)[:6] == (0, "left", 5, "right", "wait", 0)
    alone = bm.explain(model(rows[:2]), bm.Total()).break_even(0, "left")
    assert (alone.low, alone.high) == (pytest.approx(0), inf)


def test_visits_in_a_fair_walk():
    rows = [(at, "go", at + step, 0.5, 0) for at in range(1, 10) for step in (-1, 1)]
    explanation = bm.explain(model(rows, range(11), start=3), bm.Reach(states=[10]))
    green = [2 * min(at, 3) * (10 - max(at, 3)) / 10 for at in range(11)]
    assert explanation.visits == pytest.approx(green)
    assert explanation.share(3) == pytest.approx(green[3] / 21)
    with pytest.raises(bm.ModelError, match="probability"):
        explanation.break_even(3, "go")


def test_long_run_shares_where_most_states_are_hardly_visited():
    count = 2000
    up = [(at, "go", min(at + 1, count - 1), 0.8, 1) for at in range(count)]
    down = [(at, "go", max(at - 1, 0), 0.2, 0) for at in range(count)]
    shares = bm.explain(model(up + down), bm.Average()).shares
    assert shares[::-1][:9] == pytest.approx(0.75 * 0.25 ** np.arange(9))


@given(cyclic_models)
def test_long_run_shares_against_fractions(mdp):
    explanation = bm.explain(mdp, bm.Average())
    chain = long_run.chain_of(mdp, explanation.solution.policy)
    for state in mdp.states:
        chance = long_run.chance_of(chain, [state])
        truth = sum(weight * chance[origin] for origin, weight in enumerate(mdp.start))
        assert explanation.share(state) == pytest.approx(truth, abs=1e-9)


@given(cyclic_models, st.sampled_from([bm.Discounted(0.9), bm.Horizon(4, 0.5)]))
def test_visits_weigh_the_rewards_to_the_value(mdp, criterion):
    explanation = bm.explain(mdp, criterion)
    for state in np.flatnonzero(~mdp.terminal):
        counting = replace(mdp.with_start(mdp.start), pair_reward=0 * mdp.pair_reward)
        for action in mdp.actions(state):
            counting = paying(counting, state, action, 1)
        truth = bm.evaluate(counting, explanation.solution, criterion).start_value
        assert explanation.visits[state] == pytest.approx(truth, abs=1e-9)


def is_optimal(mdp, policy, criterion, scale):
    try:
        best, own = bm.solve(mdp, criterion), bm.evaluate(mdp, policy, criterion)
    except bm.ModelError:
        return False
    compared = [(best.values, own.values)]
    if isinstance(criterion, bm.Horizon):
        compared += [(best.at(step).values, own.at(step).values) for step in (1, 2)]
    return all(np.allclose(a, b, rtol=0, atol=1e-7 * scale) for a, b in compared)


@given(
    cyclic_models,
    st.sampled_from(
        [bm.Discounted(0.5), bm.Horizon(3), bm.Total(), bm.Total(until=0), bm.Average()]
    ),
    st.integers(0, 99),
)
def test_the_policy_is_optimal_inside_the_range_and_not_outside(mdp, criterion, pick):
    try:
        solution = bm.solve(mdp, criterion)
    except bm.ModelError:
        assume(False)
    assume(np.isfinite(solution.values).all())
    pairs = [(state, action) for state in mdp.states for action in mdp.actions(state)]
    pair, scale = pairs[pick % len(pairs)], np.abs(mdp.pair_reward).max() or 1
    found = bm.explain(solution).break_even(*pair)
    for end, side in (found.low, -1), (found.high, 1):
        inside = found.current + side * min(0.99 * abs(end - found.current), 9 * scale)
        assert is_optimal(paying(mdp, *pair, inside), solution.policy, criterion, scale)
        if abs(end) < inf:
            beyond = paying(mdp, *pair, end + side * scale / 8)
            stays = is_optimal(beyond, solution.policy, criterion, scale)
            assert not stays or np.isinf(bm.solve(beyond, criterion).values).any()
