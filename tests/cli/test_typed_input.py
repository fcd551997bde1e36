"""Numbers, files and scripts as people give them on the command line."""

import sys
from pathlib import Path

import pytest
from running import run, values

import bellmark as bm
from bellmark.cli.scripts import load_script
from bellmark.worlds import tic_tac_toe as ttt

MACHINE = Path(__file__).parents[2] / "examples" / "machine.csv"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])


@pytest.mark.parametrize("typed", ["95%", "0,95", "19/20", "9.5e-1"])
def test_a_discount(typed):
    solve = f"solve {MACHINE} --discount"
    assert values(f"{solve} {typed}") == values(f"{solve} 0.95")


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("5%", "rate of interest. If it is, give 0.952381"),
        ("high", "such as 0.95"),
        ("9" * 400, "inf"),
    ],
)
def test_a_wrong_discount(typed, message):
    assert message in run(f"solve {MACHINE} --discount {typed}", 2).stderr


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("gambler:goal=1e1,heads=40%", "gambler:goal=10,heads=0.4"),
        ("gridworld:S..G,slip=12.3%,moves=4.0,goal=0,2e0", "gridworld:S..G,slip=0.123,goal=0,2"),
    ],
)
def test_a_worlds_numbers(typed, plain):
    assert values(f"solve {typed} --discount 0.9") == values(f"solve {plain} --discount 0.9")


@pytest.mark.parametrize("typed", ["goal=2.5", "goal=50%", "goal=1e999", "heads=120%", "heads=%"])
def test_a_worlds_wrong_numbers(typed):
    assert "but must be" in run(f"solve gambler:{typed} --total", 2).stderr


def test_only_a_models_faults_point_to_check():
    Path("model.csv").write_text(MACHINE.read_text().replace("0.3", "x"))
    assert "`bellmark check`" in run("solve model.csv --discount 0.9", 2).stderr
    Path("policy.csv").write_text("state,action\nnwe,run\nwron,run\n")
    message = run(f"evaluate {MACHINE} policy.csv --discount 0.9", 2).stderr
    assert "check" not in message
    assert "Also: policy.csv, line 3" in message
    with pytest.raises(bm.ModelError) as caught:
        bm.read_policy("policy.csv", bm.read(MACHINE))
    assert "check" not in str(caught.value)


def test_a_script_may_import_its_neighbour_late():
    Path("own").mkdir()
    Path("own/late_neighbour.py").write_text("def first(board):\n    return board.index('.')\n")
    Path("own/bot.py").write_text(
        "def move(board):\n    import late_neighbour\n    return late_neighbour.first(board)\n"
    )
    own, named = (
        run(f"play tictactoe --against {bot}").stdout for bot in ("own/bot.py:move", "first-free")
    )
    assert own.splitlines()[1:] == named.splitlines()[1:]


@pytest.mark.parametrize(
    "choice", [{0: 10**400}, {0: 10**5000}, {10**5000: 1}, 10**5000], ids=range(4)
)
def test_a_bot_that_gives_a_huge_number(choice):
    with pytest.raises(bm.ModelError, match="must return a free cell"):
        ttt.best_response(lambda board: choice, "o")


def test_a_policys_table_serves_without_a_model():
    Path("walk.py").write_text(
        "import bellmark as bm\n"
        "def step(state, action, rng):\n"
        "    return (state[0] + 1, 'on'), float(action == 'work'), state[0] == 1\n"
        "world = bm.Simulator(lambda rng: (0, 'on'), step, ['rest', 'work'])\n"
    )
    learn = "learn walk.py:world --total --steps 2000 --runs 1"
    run(f"{learn} --write-policy policy.csv")
    assert bm.read_policy("policy.csv") == {(0, "on"): "work", (1, "on"): "work"}
    run(f"{learn} --policy policy.csv --learner td --save run.npz")
    assert bm.load("run.npz", load_script("walk.py", "world")).policy[0, "on"] == "work"


@pytest.mark.parametrize("digits", [400, 5000])
def test_a_state_that_no_number_can_hold(digits):
    assert "neither a state" in run(f"solve gambler --total --start {'9' * digits}", 2).stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"discount = {'9' * 400}", "out of range"),
        (f"discount = {'9' * 5000}", "not valid TOML"),
        ('discount = 0.9\rresults = "\\u0000"', "out of range"),
    ],
    ids=["huge", "huger", "zero byte"],
)
def test_an_experiments_impossible_values(line, message):
    Path("e.toml").write_text(f'world = "cliff"\n{line}\n[learners.sarsa]\n')
    assert message in run("compare e.toml", 2).stderr


def test_a_saved_policy_is_evaluated_like_its_table():
    table = MACHINE.with_name("machine_policy.csv")
    bm.save(bm.read_policy(table, bm.read(MACHINE)), "policy.npz")
    evaluate = f"evaluate {MACHINE} --discount 0.9"
    assert values(f"{evaluate} policy.npz") == values(f"{evaluate} {table}")
