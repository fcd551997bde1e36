"""Solves on two and three ranks, against exact fractions and against one process."""

import json
from fractions import Fraction
from pathlib import Path

import exact
import families
import numpy as np
import polars as pl
import pytest
import workloads
from launching import on_ranks
from tiny import random_model

import bellmark as bm

CASES = Path(__file__).parents[1] / "cases"
METHODS = ["auto", "value_iteration", "policy_iteration", "modified_policy_iteration"]

pytestmark = [pytest.mark.long, pytest.mark.parametrize("ranks", [2, 3])]


def solve_all(jobs):
    """On each rank. Rank 0 returns the frames."""
    found = []
    for mdp, discount, options in jobs:
        solution = bm.mpi.solve(bm.mpi.split(mdp), bm.Discounted(discount), **options)
        best = [solution.best_actions(state) for state in solution.model.states]
        found.append((solution.gather(), solution.start_bounds, best))
    return found


def solved(ranks, jobs):
    """For each job: the frame, the start's bounds, and each state's best actions."""
    for parts in zip(*on_ranks(ranks, solve_all, jobs), strict=True):
        assert len({start for _, start, _ in parts}) == 1
        assert all(frame is None for frame, _, _ in parts[1:])
        yield *parts[0][:2], [actions for _, _, best in parts for actions in best]


def test_bounds_hold_the_optimum_and_the_policy_in_exact_fractions(ranks):
    models = [mdp for mdp in map(random_model, range(200)) if len(mdp.states) >= 3]
    discounts = [0.0, 0.5, 0.9, 0.99, 0.9999, 0.999999, 0.95]
    jobs = [(mdp, discounts[at % 7], {}) for at, mdp in enumerate(models)]
    jobs += [
        (mdp, 0.9, {"method": METHODS[at % 4], "minimize": not mdp.minimize})
        for at, mdp in enumerate(models[:24])
    ]
    for (mdp, discount, options), (frame, start, best) in zip(
        jobs, solved(ranks, jobs), strict=True
    ):
        tables = exact.tables(mdp)
        truth = exact.best_of_all_policies(tables, discount, options.get("minimize", mdp.minimize))
        policy = dict(frame.select("state", "action").iter_rows())
        for values in truth, exact.policy_values(tables, policy, discount):
            for lower, value, upper in zip(frame["lower"], values, frame["upper"], strict=True):
                assert Fraction(lower) <= value <= Fraction(upper)
        worth = exact.action_values(tables, truth, discount)
        for state, value in enumerate(truth):
            assert {a for a in worth[state] if worth[state][a] == value} <= set(best[state])
        chances = list(map(Fraction, mdp.start))
        assert (
            start[0]
            <= sum(map(Fraction.__mul__, chances, truth, strict=True)) / sum(chances)
            <= start[1]
        )

        # The default tolerance, down to the rounding that one process is allowed too.
        alone = bm.solve(mdp, bm.Discounted(discount), **options)
        allowed = 2e-6 * np.abs(alone.values) + 100 * (alone.upper - alone.lower) * (
            alone.upper - alone.lower > 2e-6 * np.abs(alone.values)
        )
        assert np.all((frame["upper"] - frame["lower"]).to_numpy() <= 1.001 * allowed + 1e-290)


def test_the_shared_cases(ranks):
    cases = [
        (mdp, case)
        for name, case in json.loads((CASES / "expected.json").read_text()).items()
        if case["criterion"] == "discounted" and "values" in case
        if len((mdp := bm.read(CASES / f"{name}.csv")).states) >= ranks
    ]
    assert len(cases) > 10
    results = solved(ranks, [(mdp, case["discount"], {}) for mdp, case in cases])
    for (_, case), (frame, _, best) in zip(cases, results, strict=True):
        np.testing.assert_allclose(frame["value"], case["values"], rtol=1.01e-6, atol=1e-290)
        assert best == case["optimal_actions"]
        assert frame["action"].to_list() == [actions[0] for actions in best]


def built(model):
    states = np.repeat(np.arange(len(model.first) - 1), np.diff(model.first))
    return bm.from_pairs(model.P, model.r, states), model.discount


def test_larger_models_agree_with_one_process(ranks):
    """Between them: skipped rows, equal rows, BiCGStab in each order, endings and exact zeros."""
    models = [
        built(workloads.garnet(2000)),
        built(workloads.inventory(60, 10.0)),
        built(workloads.grid(40)),
        built(workloads.queue(40)),
        built(workloads.forest(3000)),
        built(workloads.dense(100, 10)),
        built(families.shuffled(workloads.queue(25))),
        built(families.routes(2000)),
        built(families.engine(300)),
        (bm.from_gymnasium("Taxi-v4"), 0.99),
        (bm.from_gymnasium("FrozenLake8x8-v1"), 0.99),
    ]
    jobs = [(*model, options) for model in models for options in ({}, {"atol": 1e-5})]
    jobs += [(models[3][0], 0.95, {"method": method}) for method in METHODS[1:]]
    for (mdp, discount, options), (frame, start, _) in zip(jobs, solved(ranks, jobs), strict=True):
        criterion = bm.Discounted(discount)
        alone = bm.solve(mdp, criterion, **options)
        lower, upper = frame["lower"].to_numpy(), frame["upper"].to_numpy()
        assert frame.schema == alone.to_frame().schema
        assert frame["state"].equals(alone.to_frame()["state"])
        allowed = options.get("atol", 1e-6 * np.abs(frame["value"].to_numpy()))
        assert np.all((upper - lower) / 2 <= allowed * 1.001)
        assert np.all((lower <= alone.upper) & (alone.lower <= upper))
        assert start[0] <= alone.start_bounds[1]
        assert alone.start_bounds[0] <= start[1]
        # Far narrower bounds on the policy's own value must meet these too.
        policy = dict(frame.select("state", "action").iter_rows())
        own = bm.evaluate(mdp, policy, criterion, rtol=1e-9)
        assert np.all((lower <= own.upper) & (own.lower <= upper))


def test_a_precise_answer_lies_within_one_process_s_bounds(ranks):
    models = [built(workloads.garnet(500)), built(workloads.queue(30, discount=0.99))]
    results = solved(ranks, [(*model, {"rtol": 1e-11}) for model in models])
    for (mdp, discount), (frame, _, _) in zip(models, results, strict=True):
        alone = bm.solve(mdp, bm.Discounted(discount), "value_iteration")
        assert frame.select(
            pl.col("value").is_between(pl.Series(alone.lower), pl.Series(alone.upper)).all()
        ).item()


def solve_ring(count):
    asked = []

    def rows(states):
        asked.append(states)
        here = np.arange(states.start, states.stop)
        P = np.zeros((len(here), count))
        P[np.arange(len(here)), (here + 1) % count] = 1
        return P, here == 0, here, ["on"] * len(here)

    model = bm.mpi.build(count, rows).with_start(1)
    solution = bm.mpi.solve(model, bm.Discounted(0.9), "value_iteration", atol=1e-9)
    first = model.states[0]
    assert solution.action(first) == "on"
    assert solution.bounds(first)[0] <= solution.value(first) == solution.values[0]
    with pytest.raises(bm.ModelError, match="does not hold state"):
        solution.value(model.owned.stop % count)
    return (
        asked,
        solution.values,
        solution.start_value,
        solution.bytes_exchanged / solution.exchanges,
    )


def test_each_rank_builds_its_own_rows_and_sends_only_its_border(ranks):
    asked, values, start_values, sent = zip(*on_ranks(ranks, solve_ring, 60), strict=True)
    share = 60 // ranks
    assert list(asked) == [[range(first, first + share)] for first in range(0, 60, share)]
    truth = 0.9 ** (-np.arange(60) % 60) / (1 - 0.9**60)
    np.testing.assert_allclose(np.concatenate(values), truth, atol=1e-9, rtol=0)
    assert start_values == pytest.approx([truth[1]] * ranks, abs=1e-9)
    assert set(sent) == {8 * ranks}
