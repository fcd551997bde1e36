"""What a notebook shows."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from running import run

import bellmark as bm

EXAMPLES = Path(__file__).parents[2] / "examples"
NAME = "<i>$x$ & y</i>"


def shown(result):
    """The answer, and the cells of each row."""
    root = ElementTree.fromstring(result._repr_html_().replace("<br>", "<br/>"))
    assert not root.findall(".//i")
    return root.find(".//strong").text, [[cell.text for cell in row] for row in root.iter("tr")]


def test_a_solution_is_as_in_the_terminal():
    answer, rows = shown(bm.solve(bm.worlds.gambler(), bm.Total()))
    lines = run("solve gambler --total").stdout.splitlines()
    assert answer == lines[0]
    assert rows.pop(11) == ["… 81 more rows …"]
    table = [line.split() for line in lines[lines.index("") + 1 :] if "more rows" not in line]
    assert [" ".join(filter(None, row)).split() for row in rows] == table


def test_a_model_lists_its_pairs_and_keeps_names_as_text():
    moves = {NAME: [("go", "end", 0.25, 4), ("go", "next", 0.75, 0)], "next": [(NAME, "end", 1, 2)]}
    mdp = bm.from_function(lambda state: moves.get(state, []), NAME)
    answer, rows = shown(mdp)
    assert answer == "3 states, 2 state-action pairs, 3 transitions"
    assert rows[1:] == [
        [NAME, "go", "next (75%), end (25%)", "1"],
        ["next", NAME, "end (100%)", "2"],
    ]
    assert shown(bm.evaluate(mdp, bm.Policy.uniform(mdp), bm.Total()))[1][1][:3] == [
        NAME,
        "go (100%)",
        "2.5",
    ]


def test_runs_sweeps_and_bandits():
    world, problem, strategy = bm.worlds.cliff(), bm.bandits.Testbed(), bm.bandits.Gradient()
    learned = bm.learn(world, bm.Sarsa(), bm.Discounted(0.9), steps=400, checkpoints=4)
    assert [row[0] for row in shown(learned)[1]] == ["step", "100", "200", "300", "400"]
    budget = {"steps": 20, "runs": 3}
    for result in (
        bm.compare(world, {NAME: bm.Sarsa()}, bm.Discounted(0.9), **budget),
        bm.bandits.compare(problem, {NAME: strategy}, **budget),
        bm.bandits.study(problem, {NAME: {0.1: strategy}}, **budget),
    ):
        answer, rows = shown(result)
        assert f"by {NAME}" in answer
        assert rows[1][0] == NAME
    alone = bm.bandits.simulate(problem, strategy, **budget)
    assert float(shown(alone)[0].split()[2]) == pytest.approx(alone.total_regret[-1], abs=0.5)


def test_what_a_log_says():
    columns = {"state": "customer", "action": "offer", "reward": "bought"}
    log = bm.offline.read_log(EXAMPLES / "offers.csv", **columns)
    estimate = bm.offline.estimate(log, "coupon")
    assert np.array(shown(estimate)[1][1][1:4], float) == pytest.approx(
        [estimate.value, estimate.lower, estimate.upper], abs=1e-3
    )
    for result in bm.offline.compare(log, "coupon"), bm.offline.improve(log).comparison:
        assert shown(result)[0].lower().startswith(result.verdict)
    better = bm.offline.improve(log, holdout=0)
    assert [row[0] for row in shown(better)[1][1:]] == list(better.changed)


def test_pages_load_only_when_a_notebook_asks_and_need_no_plots():
    code = (
        "import sys, bellmark as bm; mdp = bm.worlds.cliff(); bm.Solution, bm.Run\n"
        "print('jinja2' in sys.modules); mdp._repr_html_()\n"
        "print('jinja2' in sys.modules, 'matplotlib' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.split() == ["False", "True", "False"]
