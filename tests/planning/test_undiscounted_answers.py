"""Total, Reach and Average on the shared cases, published values and closed forms."""

import csv
import json
from fractions import Fraction
from math import inf
from pathlib import Path

import numpy as np
import pytest
from tiny import model

import bellmark as bm
from bellmark.planning.solve import METHODS

CASES = Path(__file__).parents[1] / "cases"
CRITERIA = {"total": bm.Total(), "average": bm.Average()}
EXPECTED = {
    name: case
    for name, case in json.loads((CASES / "expected.json").read_text()).items()
    if case["criterion"] in CRITERIA
}


def holds(bounds, value, slack=1e-9):
    lower, upper = bounds
    if np.isinf(float(value)):
        return lower == value == upper
    return lower - slack * abs(value) <= value <= upper + slack * abs(value)


def cycle(*rewards, exits=()):
    ring = [(at, "go", (at + 1) % len(rewards), 1, reward) for at, reward in enumerate(rewards)]
    return model(ring + [(0, "leave", "out", 1, reward) for reward in exits])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", EXPECTED)
def test_case(name, method):
    if name.startswith("haddad") and method.endswith("_iteration") and method != "policy_iteration":
        pytest.skip("sweeps need millions of steps")
    case, mdp = EXPECTED[name], bm.read(CASES / f"{name}.csv")
    solution = bm.solve(mdp, CRITERIA[case["criterion"]], method)
    own = bm.evaluate(mdp, solution.policy, CRITERIA[case["criterion"]])
    for state, value in enumerate(map(float, case["values"])):
        assert holds(solution.bounds(state), value)
        assert holds(own.bounds(state), value)
        assert solution.value(state) == pytest.approx(value, rel=1e-6)
    for state, actions in enumerate(case.get("optimal_actions", [])):
        assert solution.best_actions(state) == actions
        assert solution.policy[state] == actions[0]


def test_the_machine_in_the_long_run():
    mdp = bm.read(CASES / "machine.csv")
    solution = bm.solve(mdp, bm.Average())
    assert all(holds(solution.bounds(state), Fraction(105, 11), 0) for state in mdp.states)
    assert list(solution.policy.values()) == ["run", "service", "service", "replace"]
    # Three steps in eleven are worn, and the bias averages 0 over the two states that recur.
    assert solution.bias[:2] == pytest.approx(np.array([-3, 8]) * 350 / 121)
    assert solution.to_frame()["bias"].to_list() == solution.bias.tolist()


def test_cycles_with_no_way_out():
    assert bm.solve(cycle(2, -1), bm.Total()).bounds(1) == (inf, inf)
    assert bm.solve(cycle(1, -2), bm.Total()).bounds(0) == (-inf, -inf)
    for rewards in (1, -1), (0.1, 0.2, -0.3):
        with pytest.raises(bm.ModelError, match="No total is defined in states 0, 1"):
            bm.solve(cycle(*rewards), bm.Total())


def test_a_cycle_that_cancels_is_harmless_where_leaving_is_better():
    assert bm.solve(cycle(1, -1, exits=[5]), bm.Total()).values == pytest.approx([5, 4, 0])
    poor_exit = cycle(1, -1, exits=[-5])
    assert bm.solve(poor_exit, bm.Total(until="out")).values == pytest.approx([-5, -6, 0])
    with pytest.raises(bm.ModelError, match="swings for ever"):
        bm.solve(poor_exit, bm.Total())


def test_totals_that_are_not_defined_name_their_states():
    fork = [("fork", "go", "up", 0.5, 0), ("fork", "go", "down", 0.5, 0)]
    ends = [("up", "stay", "up", 1, 1), ("down", "stay", "down", 1, -1)]
    with pytest.raises(bm.ModelError, match="state 'fork': what follows may gain without end"):
        bm.solve(model(fork + ends), bm.Total())
    with pytest.raises(bm.ModelError, match="states 0, 1: a cycle there pays"):
        bm.solve(cycle(2, -1, exits=[0]), bm.Total(until="out"))


def test_a_fair_gamble_pays_nothing_however_it_is_rounded():
    gamble = model([(0, "bet", 0, 0.1, 9), (0, "bet", 0, 0.9, -1), (0, "quit", 1, 1, -3)])
    assert bm.solve(gamble, bm.Total()).bounds(0) == (0, 0)


def test_an_episode_that_ends_by_chance():
    mdp = model([(0, "go", 0, 0.75, -3), (0, "go", 0, 0.25, -3, True)])
    assert holds(bm.solve(mdp, bm.Total()).bounds(0), -12, 0)
    assert bm.solve(mdp, bm.Average()).bias == pytest.approx([-12])


def test_a_cost_table_still_maximises_the_chance_of_success():
    rows = [(0, "safe", "won", 0.9, 5), (0, "safe", "lost", 0.1, 5), (0, "cheap", "lost", 1, 1)]
    mdp = model(rows, minimize=True)
    assert bm.solve(mdp, bm.Reach(label="won")).value(0) == pytest.approx(0.9)
    assert bm.solve(mdp, bm.Reach(states=["won"]), minimize=True).bounds(0) == (0, 0)
    assert bm.solve(mdp, bm.Total(until="won")).bounds(0) == (inf, inf)
    assert bm.solve(mdp, bm.Total(until="won"), minimize=False).start_value == -inf
    assert bm.solve(mdp, bm.Total(until=["won", "lost"])).policy[0] == "cheap"


def test_gymnasium_totals():
    lake = bm.from_gymnasium("FrozenLake-v1")
    for criterion in bm.Total(), bm.Reach(states=[15]):
        assert holds(bm.solve(lake, criterion).start_bounds, 14 / 17)
    assert holds(bm.solve(bm.from_gymnasium("Taxi-v4"), bm.Total()).start_bounds, 7.93)
    assert holds(bm.solve(bm.from_gymnasium("CliffWalking-v1"), bm.Total()).start_bounds, -13)


@pytest.mark.parametrize("criterion", [bm.Total(), bm.Average()])
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_a_huge_penalty_blurs_no_other_state(criterion, scale):
    ends = isinstance(criterion, bm.Total)
    rows = [(0, "risk", "pit", 1, 0), ("pit", "climb", 0, 1, -1e12 * scale)]
    rows += [(0, "plain", 0, 1, scale, ends), (0, "better", 0, 1, 1.00001 * scale, ends)]
    solution = bm.solve(model(rows), criterion)
    assert solution.best_actions(0) == ["better"]
    assert solution.upper[0] - solution.lower[0] <= 2e-6 * scale
    assert holds(solution.bounds(0), 1.00001 * scale, 0)


def test_a_cycle_that_costs_next_to_nothing_is_still_left():
    solution = bm.solve(cycle(-1e-20, -1e-20, exits=[-1]), bm.Total())
    assert solution.best_actions(0) == ["leave"]
    assert holds(solution.bounds(1), -1 - Fraction(1e-20), 0)


def test_what_is_certain_is_exact_however_long_it_takes():
    up = [(at, "go", at + 1, 0.1, 0) for at in range(200)]
    down = [(at, "go", max(at - 1, 0), 0.9, 0) for at in range(200)]
    mdp = model([*up, *down, (200, "stay", 200, 1, 7)])
    assert bm.solve(mdp, bm.Reach(states=[200])).start_bounds == (1, 1)
    assert bm.solve(mdp, bm.Average()).value(0) == pytest.approx(7)
    tempted = model([*[(at, "quit", "lost", 1, 0) for at in range(200)], *up, *down])
    solution = bm.solve(tempted, bm.Reach(states=[200]))
    assert (solution.bounds(0), solution.policy[0]) == ((1, 1), "go")


def test_a_rare_event_keeps_its_digits():
    rows = [
        (at, "go", at + step, p, 0) for at in range(1, 100) for step, p in [(1, 0.25), (-1, 0.75)]
    ]
    solution = bm.solve(model(rows), bm.Reach(states=[100]), rtol=1e-9)
    assert holds(solution.bounds(1), Fraction(3 - 1, 3**100 - 1), 0)


def test_bounds_stay_true_when_the_iterations_run_out():
    mdp = bm.read(CASES / "machine.csv")
    with pytest.raises(bm.NotConverged, match="max_iterations=2") as stopped:
        bm.solve(mdp, bm.Average(), "value_iteration", max_iterations=2)
    assert np.all((stopped.value.lower <= 105 / 11) & (stopped.value.upper >= 105 / 11))
    chain = bm.read(CASES / "haddad_monmege_20.csv")
    with pytest.raises(bm.NotConverged, match="max_iterations=9") as stopped:
        bm.solve(chain, bm.Total(), "value_iteration", max_iterations=9)
    assert stopped.value.lower[20] <= 0.7 <= stopped.value.upper[20]


@pytest.mark.parametrize("criterion", [bm.Total(until="new"), bm.Reach("broken"), bm.Average()])
def test_warm_starts_and_policy_iteration_by_hand(criterion):
    mdp = bm.read(CASES / "machine.csv")
    best, policy = bm.solve(mdp, criterion), bm.Policy.uniform(mdp)
    for initial in best, policy, [1, 2, 3, 4]:
        assert bm.solve(mdp, criterion, initial=initial).values == pytest.approx(best.values)
    for _ in range(4):
        policy = bm.greedy(mdp, bm.evaluate(mdp, policy, criterion), criterion)
    assert bm.evaluate(mdp, policy, criterion).values == pytest.approx(best.values)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bm.Reach(), "one goal"),
        (lambda: bm.Reach(states="new"), r"states=\['new'\]"),
        (lambda: bm.Reach(states=[]), "empty"),
        (lambda: bm.Reach(states=["olden"]), "no state 'olden'"),
        (lambda: bm.Total(until="Done"), "Did you mean 'done'. Its labels: 'done'"),
    ],
)
def test_a_bad_goal(make, message):
    mdp = bm.read(CASES / "machine.csv").with_labels({"done": ["broken"]})
    with pytest.raises(bm.ModelError, match=message):
        bm.solve(mdp, make())


def test_icu_sepsis(reference):
    folder = reference / "icu-sepsis"
    mdp = bm.read(folder / "transitions.parquet")
    mdp = mdp.with_start(bm.read_start(folder / "start.csv", mdp))
    assert holds(bm.solve(mdp, bm.Total()).start_bounds, 0.8751416996)
    clinicians = bm.read_policy(folder / "clinicians.csv", mdp)
    assert holds(bm.evaluate(mdp, clinicians, bm.Total()).start_bounds, 0.7818448903)
    assert holds(bm.evaluate(mdp, bm.Policy.uniform(mdp), bm.Total()).start_bounds, 0.7800709046)


def test_the_protocol_benchmarks(reference):
    with (reference / "qvbs/expected.csv").open() as file:
        queries = list(csv.DictReader(file))
    assert len(queries) == 20
    for query in queries:
        mdp = bm.read(reference / f"qvbs/{query['model']}.drn.gz")
        criterion, minimize = bm.Reach(label=query["label"]), query["sense"] == "min"
        if query["kind"] == "total":
            mdp, criterion = mdp.with_reward(query["reward"]), bm.Total(until=query["label"])
        solution = bm.solve(mdp, criterion, rtol=1e-6, minimize=minimize)
        own = bm.evaluate(mdp, solution, criterion)
        assert holds(solution.start_bounds, float(query["value"])), query
        assert own.start_value == pytest.approx(float(query["value"]), rel=2e-6)


def two_wells(count, left, right):
    """A walk that drifts to whichever end is nearer, and so hardly ever crosses the middle."""
    rows = []
    for at in range(count):
        up, paid = (0.3, left) if at < count / 2 else (0.7, right)
        rows += [(at, 0, min(at + 1, count - 1), up, paid), (at, 0, max(at - 1, 0), 1 - up, paid)]
    return model(rows)


def test_what_mixes_too_slowly_to_prove_is_an_error_and_no_answer():
    assert bm.solve(two_wells(40, 0, 1), bm.Average()).value(0) == pytest.approx(0.5)
    with pytest.raises(bm.NotConverged) as stopped:
        bm.solve(two_wells(120, 0, 1), bm.Average())
    assert 0 <= stopped.value.lower[0] <= 0.5 <= stopped.value.upper[0] <= 1
    with pytest.raises(bm.NotConverged, match="gains or loses"):
        bm.solve(two_wells(120, -1, 2), bm.Total())


def test_shares_and_biases_of_slow_chains_are_right_or_missing():
    assert bm.explain(two_wells(60, 0, 1), bm.Average()).shares[30:].sum() == pytest.approx(0.5)

    def uphill(count):
        moves = [
            (at, 0, to, p, 1)
            for at in range(count)
            for to, p in [(at + 1, 0.3), (max(at - 1, 0), 0.7)]
        ]
        return model(moves, start=0)

    solution = bm.solve(uphill(40), bm.Total())
    assert bm.explain(solution).visits.sum() == pytest.approx(solution.start_value)
    assert np.isnan(bm.solve(uphill(100), bm.Average()).bias[0])


def test_greedy_leaves_an_endless_loss_and_rests_where_that_is_better():
    trap = model([("a", "stay", "a", 1, -1), ("a", "go", "a", 0.5, -1), ("a", "go", "b", 0.5, -1)])
    assert bm.greedy(trap, bm.evaluate(trap, {"a": "stay"}, bm.Total()), bm.Total())["a"] == "go"
    toll = model([("a", "go", "b", 1, -5), ("a", "wait", "a", 1, 0)])
    assert bm.greedy(toll, bm.evaluate(toll, {"a": "go"}, bm.Total()), bm.Total())["a"] == "wait"
    dead_end = bm.read(CASES / "g1_dead_end.csv")
    assert bm.greedy(dead_end, bm.solve(dead_end, bm.Total()).values, bm.Total())[0] == 1


def test_a_cycle_with_a_sure_exit_does_not_make_all_its_states_sure():
    rows = [(0, "win", "goal", 1, 0), (0, "over", 1, 1, 0)]
    mdp = model([*rows, (1, "risk", 0, 0.5, 0), (1, "risk", 1, 0.5, 0, True)])
    assert bm.solve(mdp, bm.Reach("goal")).value(1) == pytest.approx(0.5)
