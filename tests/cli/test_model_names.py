"""Worlds and Python files as the MODEL of a command."""

import gzip
import json
import re
import sys
from pathlib import Path

import pytest
from running import answer, run

import bellmark as bm
from bellmark.cli.inputs import load_model

ARENA = "type octile\nheight 2\nwidth 3\nmap\n...\n@@.\n"
SCRIPT = """\
from __future__ import annotations
import dataclasses
from bellmark.model.functions import from_function

@dataclasses.dataclass
class Prices:
    step: float = 2.0

def outcomes(state):
    if state[1] < 3:
        yield "go", ("far away", state[1] + 1), 1.0, Prices().step

def make(start=("home", 0)):
    print("building")
    return from_function(outcomes, start)

def forgetful():
    make()

mdp, number = make(), 3
if __name__ == "__main__":
    raise RuntimeError
"""


@pytest.fixture(autouse=True)
def _in_a_folder_with_maps_and_a_script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my room,1.txt").write_text("S.X\n..G\n")
    Path("arena.map").write_text(ARENA)
    Path("arena.map.gz").write_bytes(gzip.compress(ARENA.encode()))
    Path("line.racetrack").write_text("errorProbability 0.5\n---\ns.f\n")
    Path("model.py").write_text(SCRIPT)


def refusal(line):
    result = run(line, 2)
    assert (result.stdout, len(re.findall("^Error:", result.stderr, re.MULTILINE))) == ("", 1)
    return result.stderr


@pytest.mark.long
def test_every_listed_command_solves_its_world():
    commands = re.findall(r"bellmark ((?:solve|learn) .*)", run("worlds").stdout)
    assert len(commands) == len(bm.worlds.__all__)
    for command in commands:
        command = command.replace("FILE", "arena").replace("ROW,COLUMN", "1,2")
        if command.startswith("learn"):
            assert (
                100 < abs(json.loads(run(f"{command} --format json").stdout)[-1]["return"]) != 200
            )
        else:
            assert abs(answer(command)) < 1000


def test_a_world_shows_its_parameters():
    assert re.search(r"heads=0.4 +The chance that a stake is won", run("worlds gambler").stdout)
    assert "requests=3,4 " in run("worlds Car-Rental").stdout


@pytest.mark.parametrize(
    ("model", "value"),
    [
        ("gambler:goal=8,heads=0.4 --start 3", 32 / 125),
        ("'gambler: goal = 4, heads = 1/4'", 1 / 4),
        ("random-walk:length=1,left-reward=-3", -1),
        ("'gridworld:map=my room,1.txt,exits=X:5,G:1,goal=(1,2)'", 4),
        ("'gridworld:my room,1.txt,exits={\"X\": 5},exit_action=true,start=1,1'", 3),
        ("gridworld:S" + "." * 148 + "G,wind=" + "0," * 150, -149),
        ("arena.map:goal=1,2 --start 0,0", 3),
        ("arena.map.gz:goal=[1,2],start=0,1", 2),
        ("moving_ai:map=arena.map,goal=1,2 --start '(0,2)'", 1),
        ("line.racetrack", 3),
        ("line.racetrack:error=0", 2),
        ("blackjack --start 21,10,false", 0.888576),
        ("model.py:mdp", 6),
        ("model.py:make --start 'far away,2'", 2),
        ("model.py:make --start \"('far away', 1)\"", 4),
    ],
    ids=lambda model: str(model)[:40],
)
def test_models_by_name(model, value):
    assert answer(f"solve {model} --horizon 150") == pytest.approx(value, abs=1e-6)


def test_the_other_commands_take_worlds():
    assert answer("evaluate random_walk uniform --horizon 3") == 1 / 8
    assert "is valid: 25 states" in run("check jump-grid").stdout
    run("convert windy windy.csv")
    assert answer("solve windy.csv --horizon 20 --start 3,0") == -15
    run("solve cliff --discount 0.5 -o policy.csv")
    assert answer("evaluate cliff policy.csv --horizon 20") == -13


def test_a_file_wins_over_a_world_but_a_folder_does_not():
    Path("cliff").write_text("state,action,next_state,probability,reward\na,x,b,1,7\n")
    Path("windy").mkdir()
    assert [answer(f"solve {name} --horizon 1") for name in ("cliff", "windy")] == [7, -1]


def test_overrides_keep_the_labels():
    mdp = load_model("gambler:goal=4", None, True, "1", False, None)
    assert (mdp.minimize, mdp.start[1], mdp.labels["goal"].tolist()) == (True, 1, [0, 0, 0, 0, 1])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("gamblr:goal=8", "Did you mean 'gambler'"),
        ("queue", "Did you mean 'queue_control'"),
        ("gambler:gaol=8", "Did you mean 'goal'"),
        ("gambler:8", "not of the form name=value"),
        ("gambler:goal=8,goal=9", "given twice"),
        ("gambler:goal=", "goal is '', but must be a whole number"),
        ("gambler:heads=0,4", "heads is (0, 4), but must be a probability"),
        ("gambler:heads=1/0", "must be a probability"),
        ("inventory:capacity=100000", "Lower the capacity"),
        ("moving_ai", "needs its map"),
        ("arena.map", "`bellmark solve arena.map:goal=1,2 --total`"),
        ("arena.map:1,2", "not of the form name=value"),
        ("none.racetrack", "Cannot read none.racetrack"),
        ("cliff --start 3,4", "neither a state of the model nor a file. The states are (0, 0), "),
        ("'gridworld:my room,1.txt' -o 'my room,1.txt'", "would be overwritten"),
        ("model.py", "Give one of 'model.py:mdp', 'model.py:make'"),
        ("model.py:mpd2", "model.py defines no 'mpd2'"),
        ("model.py:maek", "Did you mean 'make'"),
        ("model.py:number", "model.py: number is an object of type int, not a model"),
        ("model.py:outcomes", "model.py, line 9: outcomes needs 'state'"),
        ("model.py:forgetful", "model.py, line 17: forgetful returned None"),
        ("none.py:mdp", "Cannot read none.py"),
    ],
)
def test_a_bad_model_gets_one_message(model, message):
    assert message in refusal(f"solve {model} --horizon 1")


def test_an_unknown_world_is_not_listed():
    assert "Did you mean 'windy'" in refusal("worlds wind")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = 1\n1 / 0", "bad.py, line 2: ZeroDivisionError: division by zero"),
        ("x = 1\ndef f(:", "bad.py, line 2: SyntaxError"),
        ("def mdp():\n    open('none')", "bad.py, line 2: FileNotFoundError"),
        ("import sys\nsys.exit(0)", "bad.py, line 2: the file exits"),
        ("raise ValueError('\\x1b[2J')", r"bad.py, line 1: ValueError: \x1b[2J"),
        ("import bellmark as bm\nbm.worlds.gambler(goal=1)", "bad.py, line 2: gambler: goal is 1"),
        (
            "from bellmark.model.functions import *\ndef f(s):\n yield {}[s]\nfrom_function(f, 7)",
            "bad.py, line 3: In state 7",
        ),
    ],
)
def test_a_failing_file_gets_its_line(code, message):
    Path("bad.py").write_text(code)
    assert message in refusal("solve bad.py:mdp --horizon 1")


def test_a_file_imports_its_neighbours_and_leaves_the_output_clean():
    Path("own").mkdir()
    Path("own/neighbour_of_queue.py").write_text("def goal(n):\n    return 8 // n\n")
    Path("own/queue.py").write_text(
        "import bellmark as bm\nfrom neighbour_of_queue import goal\nprint('hello')\n"
        "mdp = bm.worlds.gambler(goal=goal(4))\nbroken = lambda: goal(0)\n"
    )
    before = list(sys.path)
    rows = json.loads(run("solve own/queue.py:mdp --horizon 1 --format json").stdout)
    assert [row["value"] for row in rows] == [0, 0.4, 0]
    failure = refusal("solve own/queue.py:broken --horizon 1")
    assert f"{Path('own/neighbour_of_queue.py')}, line 2: ZeroDivisionError" in failure
    assert sys.path == [*before, str(Path("own").resolve())]


def test_a_labelled_goal_is_no_oddity():
    assert "only as a next state" not in run("check cliff").stdout
