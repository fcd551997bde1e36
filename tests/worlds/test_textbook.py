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


def test_the_dyna_maze():
    mdp = bm.worlds.dyna_maze()
    best = bm.solve(mdp, bm.Discounted(0.95))
    assert len(mdp.states) == 47
    assert len(path_from((2, 0), mdp, best.policy)) - 1 == 14
    assert best.start_value == pytest.approx(0.95**13)
