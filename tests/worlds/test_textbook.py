"""The published values of the textbooks' worlds."""

import json
from pathlib import Path

import numpy as np
import pytest

import bellmark as bm

BOOK = json.loads((Path(__file__).parents[1] / "cases/textbook.json").read_text())
TIGHT = {"atol": 1e-10}


def uniform_values(mdp, criterion):
    return bm.evaluate(mdp, bm.Policy.uniform(mdp), criterion, **TIGHT).values


def path_from(start, mdp, policy):
    path = [start]
    while mdp.actions(path[-1]):
        (outcome,) = mdp.outcomes(path[-1], policy[path[-1]])
        path.append(outcome.next_state)
        assert len(path) <= len(mdp.states)
    return path


def test_figures_3_2_and_3_5():
    mdp, criterion = bm.worlds.jump_grid(), bm.Discounted(0.9)
    assert uniform_values(mdp, criterion) == pytest.approx(np.ravel(BOOK["fig3.2"]), abs=1e-9)
    best = bm.solve(mdp, criterion, **TIGHT)
    assert best.values == pytest.approx(np.ravel(BOOK["fig3.5"]), abs=1e-9)
    assert best.value((0, 1)) == pytest.approx(24.41943, abs=5e-6)


def test_figure_4_1():
    values = uniform_values(bm.worlds.corner_grid(), bm.Total())
    assert values == pytest.approx(np.ravel(BOOK["fig4.1"]), abs=1e-9)


def test_jack_needs_four_improvements():
    mdp, criterion = bm.worlds.car_rental(), bm.Discounted(0.9)
    policies = [dict.fromkeys(mdp.states, 0)]
    while len(policies) < 2 or policies[-1] != policies[-2]:
        values = bm.evaluate(mdp, policies[-1], criterion, atol=1e-8).values
        policies.append(dict(bm.greedy(mdp, values, criterion)))
    assert len(policies) - 2 == 4
    assert list(policies[-1].values()) == np.ravel(BOOK["jack_policy"]).tolist()
    assert values == pytest.approx(np.ravel(BOOK["jack_V"]), rel=1e-9)
    best = bm.solve(mdp, criterion, atol=1e-8)
    assert [best.value((0, 0)), best.value((20, 20))] == pytest.approx(
        [421.414063, 636.989607], abs=1e-6
    )


@pytest.mark.parametrize("heads", [0.25, 0.4, 0.55])
def test_the_gambler(heads):
    mdp, expected = bm.worlds.gambler(heads=heads), BOOK[f"gambler_{heads}"][:100]
    assert bm.solve(mdp, bm.Total(), **TIGHT).values[:100] == pytest.approx(expected, abs=1e-9)
    chances = bm.solve(mdp, bm.Reach(label="goal"), **TIGHT).values
    assert chances == pytest.approx([*expected, 1], abs=1e-9)


def test_the_gambler_has_ties():
    best = bm.solve(bm.worlds.gambler(), bm.Total(), **TIGHT)
    assert sum(len(best.best_actions(capital)) > 1 for capital in range(1, 100)) == 72
    assert best.start_value == pytest.approx(0.4)
    small = bm.solve(bm.worlds.gambler(goal=8), bm.Total(), **TIGHT)
    assert [small.value(3), small.value(4)] == pytest.approx([32 / 125, 2 / 5])
    assert [small.best_actions(3), small.best_actions(4)] == [[1, 3], [4]]


def test_blackjack_example_5_4():
    mdp = bm.worlds.blackjack()
    assert len(mdp.states) == 200 + 4

    def stick_on_20(state):
        return "stick" if state == "natural" or state[0] >= 20 else "hit"

    value = bm.evaluate(mdp, stick_on_20, bm.Total(), **TIGHT).value((13, 2, True))
    assert value == pytest.approx(-0.2772042, abs=5e-8)


def test_blackjack_figure_5_2():
    policy = bm.solve(bm.worlds.blackjack(), bm.Total()).policy
    least_stuck = {
        usable: [
            min(total for total in range(12, 22) if policy[total, showing, usable] == "stick")
            for showing in range(1, 11)
        ]
        for usable in (True, False)
    }
    assert least_stuck[True] == [19, 18, 18, 18, 18, 18, 18, 18, 19, 19]
    assert least_stuck[False] == [17, 13, 13, 12, 12, 12, 17, 17, 17, 17]


def test_the_random_walk():
    assert uniform_values(bm.worlds.random_walk(), bm.Total())[1:-1] == pytest.approx(
        np.arange(1, 6) / 6
    )
    long = bm.worlds.random_walk(length=19, left_reward=-1)
    assert uniform_values(long, bm.Total())[1:-1] == pytest.approx(np.arange(-9, 10) / 10, abs=1e-9)
    assert long.start[10] == 1


@pytest.mark.parametrize(
    ("name", "settings", "value"),
    [("windy", {}, -15), ("windy", {"moves": 8}, -7), ("cliff", {}, -13)],
)
def test_shortest_episodes(name, settings, value):
    mdp = getattr(bm.worlds, name)(**settings)
    for criterion in bm.Total(), bm.Total(until="goal"):
        assert bm.solve(mdp, criterion).start_value == pytest.approx(value)


def test_the_dyna_maze():
    mdp = bm.worlds.dyna_maze()
    best = bm.solve(mdp, bm.Discounted(0.95))
    assert len(mdp.states) == 47
    assert len(path_from((2, 0), mdp, best.policy)) - 1 == 14
    assert best.start_value == pytest.approx(0.95**13)


def test_access_control():
    best = bm.solve(bm.worlds.access_control(), bm.Average(), atol=1e-8)
    assert best.start_value == pytest.approx(2.747642, abs=5e-7)


@pytest.mark.parametrize("edition", [3, 4])
def test_the_four_by_three_world(edition):
    best = bm.solve(bm.worlds.four_by_three(edition=edition), bm.Total(), **TIGHT)
    assert best.values == pytest.approx(BOOK[f"aima{edition}"], abs=1e-9)
    assert best.start_value == pytest.approx({3: 0.70531, 4: 0.74531}[edition], abs=5e-6)
