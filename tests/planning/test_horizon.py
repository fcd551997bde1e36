import exact
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import discounts, model, models

import bellmark as bm

STAY_OR_MOVE = [
    ("here", "stay", "here", 1, 1),
    ("here", "move", "there", 1, 0),
    ("there", "stay", "there", 1, 3),
]


@settings(max_examples=300)
@given(models, st.integers(1, 8), discounts | st.just(1.0), st.integers(0, 20))
def test_bounds_hold_at_every_step(mdp, steps, discount, seed):
    final = (
        np.random.default_rng(seed).integers(-1, 2, len(mdp.states)) * (seed % 2) * ~mdp.terminal
    )
    horizon, tables = bm.Horizon(steps, discount, final), exact.tables(mdp)
    solution = bm.solve(mdp, horizon)
    uniform = bm.Policy.uniform(mdp)
    evaluations = bm.evaluate(mdp, solution.policy, horizon), bm.evaluate(mdp, uniform, horizon)
    best = exact.horizon_values(tables, steps, discount, final.tolist(), mdp.minimize)
    for evaluation, policy in zip(evaluations, (solution.policy, uniform), strict=True):
        truth = exact.horizon_values(tables, steps, discount, final.tolist(), policy=policy)
        for step in range(steps):
            exact.assert_within(evaluation.at(step), truth[step])
            exact.assert_within(solution.at(step), best[step] if policy is uniform else truth[step])


def test_the_best_action_depends_on_the_steps_left():
    solution = bm.solve(model(STAY_OR_MOVE), bm.Horizon(2))
    assert (solution.policy["here"], solution.value("here"), solution.gap("here")) == ("move", 3, 1)
    last = solution.at(1)
    assert (last.policy["here"], last.value("here"), last.best_actions("here")) == (
        "stay",
        1,
        ["stay"],
    )
    assert last.at(0).policy["here"] == "move"
    with pytest.raises(bm.ModelError, match="steps are 0 to 1"):
        solution.at(2)


def test_final_values_are_discounted_and_may_be_named():
    solution = bm.solve(model(STAY_OR_MOVE), bm.Horizon(1, 0.5, final={"there": 10}))
    assert solution.values.tolist() == [5, 8]


def test_a_terminal_state_takes_no_final_value():
    with pytest.raises(bm.ModelError, match="'out', which is terminal"):
        bm.solve(model([("in", "go", "out", 1, 1)]), bm.Horizon(2, final={"out": 5}))


def test_a_huge_penalty_blurs_no_other_state():
    mdp = model([*STAY_OR_MOVE, ("here", "fall", "pit", 1, 5), ("pit", "stay", "pit", 1, -1e15)])
    lower, upper = bm.solve(mdp, bm.Horizon(100)).bounds("here")
    assert 297 - 1e-9 < lower <= 297 <= upper < 297 + 1e-9


def test_a_policy_by_step_needs_its_own_horizon():
    mdp = model(STAY_OR_MOVE)
    with pytest.raises(bm.ModelError, match="horizon of 2 steps"):
        bm.evaluate(mdp, bm.solve(mdp, bm.Horizon(2)).policy, bm.Discounted(0.9))


def test_a_horizon_that_cannot_be_stored_is_refused():
    with pytest.raises(bm.ModelError, match="Shorten the horizon"):
        bm.solve(model(STAY_OR_MOVE), bm.Horizon(10**12))
