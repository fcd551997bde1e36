import io
import json

import numpy as np
import polars as pl
import pytest
from running import run

import bellmark as bm
from bellmark.bandits import ActionValues, Agent, PerContext, Thompson


def test_the_command_gives_the_librarys_curves():
    words = "bernoulli:chances=0.2,1/2 per-context-ucb:c=linear:2,1,9,window=5 --steps 30 --runs 9"
    frame = pl.read_csv(io.StringIO(run(f"bandit {words} --seed 4 --format csv").stdout))
    strategy = PerContext(ActionValues(bm.UCB(bm.Linear(2, 1, 9)), window=5))
    result = bm.bandits.simulate(
        bm.bandits.Bernoulli([0.2, 0.5]), strategy, steps=30, runs=9, seed=4
    )
    assert frame.drop("strategy").equals(result.to_frame())


@pytest.mark.parametrize(
    ("problem", "winner"),
    [
        ("", "thompson"),
        ("time-of-day", "per-context-thompson:rewards=bernoulli"),
        ("screen-color", "per-context-thompson:rewards=bernoulli"),
        ("linear-contexts", "linucb"),
    ],
)
def test_each_problem_has_its_usual_strategies(problem, winner):
    assert run(f"bandit {problem} --runs 100").stdout.splitlines()[0].endswith(f"by {winner}")


def test_a_study_with_its_files(tmp_path):
    words = "ucb:c=1/16,1,8 gradient:baseline=no,step_size=0.1,4 --runs 200"
    shown = run(f"bandit {words} -o {tmp_path}/study.json --plot {tmp_path}/study.svg").stdout
    rows = json.loads((tmp_path / "study.json").read_text())
    assert shown.splitlines()[0].endswith("by ucb:c, at 1")
    assert [row["value"] for row in rows] == [1 / 16, 1, 8, 0.1, 4]
    assert "gradient:baseline=no,step_size" in (tmp_path / "study.svg").read_text()


def test_one_run_has_no_interval(tmp_path):
    words = f"bandit greedy --runs 1 --steps 1 --plot {tmp_path}/one.png"
    assert "±" not in run(words).stdout
    (row,) = json.loads(run(f"{words} --summary --format json").stdout)
    assert row["reward_lower"] is None


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("thomson", "Did you mean 'thompson'?"),
        ("testbed drifting", "both problems"),
        ("testbed:arm=3", "Did you mean 'arms'?"),
        ("testbed:arms=0", "testbed:arms=0: arms is 0"),
        ("gaussian", "needs its means"),
        ("ucb:2", "setting=value"),
        ("ucb:c=wide", "c is 'wide'"),
        ("ucb:c=linear:1", "Error: c is 'linear:1'"),
        ("ucb ucb", "given twice"),
        ("ucb:c=1,2 thompson", "parameter study"),
        ("ucb:c=1,2,window=5,9", "Study one"),
        ("thompson:rewards=bernoulli", "rewards from 0 to 1"),
        ("--runs 0", "runs is 0"),
        ("--plot curves.jpg", ".png"),
    ],
)
def test_bad_input(words, message):
    assert message in run(f"bandit {words}", status=2).stderr


def test_curves_are_drawn_under_the_users_names():
    strategies = {"_$x^$": Thompson(), "b": ActionValues()}
    results = bm.bandits.compare(bm.bandits.Testbed(), strategies, steps=50, runs=5)
    figure = bm.plot(results)
    figure.savefig(io.BytesIO())
    assert [text.get_text() for text in figure.legends[0].texts] == list(strategies)
    assert np.array_equal(figure.axes[2].lines[1].get_ydata(), results["b"].total_regret)


def test_an_agents_estimates_are_drawn():
    agent = Agent(Thompson("bernoulli"), ["a", "$b^$"]).fit(actions=["$b^$"], rewards=[1])
    figure = bm.plot(agent)
    figure.savefig(io.BytesIO())
    assert [text.get_text() for text in figure.axes[0].get_yticklabels()] == ["$b^$ (1)", "a (0)"]
    assert figure.axes[0].lines[0].get_xdata() == pytest.approx([2 / 3, 1 / 2])
