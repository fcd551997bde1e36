"""The commands, run in this process."""

import csv
import re
import shutil
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from running import answer, run, values

from bellmark.show.text import bounds

ROOT = Path(__file__).parents[2]
HEADER = "state,action,next_state,probability,reward\n"
# The machine under its best policy: run, service, service, replace.
BEST_P = np.array([[0.7, 0.3, 0, 0], [0.8, 0.2, 0, 0], [0, 1, 0, 0], [1, 0, 0, 0]])
BEST_COSTS = np.linalg.solve(np.eye(4) - 0.95 * BEST_P, [0, 35, 45, 150])


@pytest.fixture(autouse=True)
def _in_a_folder_with_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_the_readable_table_gives_the_answer_first():
    lines = run("solve machine.csv --discount 0.95 --start worn").stdout.splitlines()
    assert lines[0].startswith("Least expected cost: 214.155")
    rows = [line.split() for line in lines[-4:]]
    assert [row[1] for row in rows] == ["run", "service", "service", "replace"]
    assert all(float(r[3]) <= cost <= float(r[4]) for r, cost in zip(rows, BEST_COSTS, strict=True))


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_printed_bounds_are_still_bounds(number):
    lower, upper = bounds(number, number, 8)
    assert Fraction(lower) <= Fraction(number) <= Fraction(upper)


def test_csv_and_the_trace_go_to_different_streams():
    result = run("solve machine.csv --discount 0.95 --method policy-iteration --format csv --trace")
    header, *rows = csv.reader(result.stdout.splitlines())
    assert header[:5] == ["state", "action", "value", "lower", "upper"]
    assert [float(row[2]) for row in rows] == pytest.approx(BEST_COSTS)
    assert "half width" in result.stderr


@pytest.mark.parametrize("kind", ["csv", "tsv.gz", "xlsx", "parquet", "json"])
@pytest.mark.parametrize("criterion", ["--discount 0.9", "--horizon 3"])
def test_what_solve_wrote_can_be_evaluated(kind, criterion):
    Path("m.csv").write_text(HEADER + "=a,0,=a,1,1\n=a,1,007,1,0\n007,0,007,1,3\n007,1,end,1,4\n")
    run(f"solve m.csv {criterion} -o p.{kind}")
    best = values(f"solve m.csv {criterion}")
    assert values(f"evaluate m.csv p.{kind} {criterion}") == pytest.approx(best, rel=1e-5)


def test_a_horizon_says_when_its_rows_are_not_the_whole_policy():
    assert "--all-steps" in run("solve machine.csv --horizon 5 --first-step -o p.csv").stderr
    assert "the same at every step" in run("evaluate machine.csv p.csv --horizon 5").stdout
    header = run("solve machine.csv --horizon 5 --all-steps --format csv").stdout.split()[0]
    assert header.startswith("state,action,value,lower,upper,step")


def test_final_values_a_start_file_and_given_policies():
    Path("final.csv").write_text("state,value\nworn,10\n")
    Path("start.csv").write_text("state,probability\nnew,1/2\nbroken,1/2\n")
    assert answer("solve machine.csv --horizon 1 --final final.csv --start start.csv") == 76.5
    assert values("evaluate machine.csv uniform --horizon 1") == pytest.approx(
        [0, 22.5, 155 / 3, 150]
    )
    assert values("evaluate machine.csv --policy machine_policy.csv --horizon 1") == [
        0,
        10,
        30,
        150,
    ]
    assert values("solve machine.csv --horizon 1 --maximize") == [0, 35, 80, 150]


def test_a_big_model_is_shortened():
    assert answer("solve gym:Taxi-v4 --discount 0.99") == pytest.approx(6.3275, abs=1e-4)
    run("convert gym:FrozenLake8x8-v1 lake.npz")
    assert "44 more rows" in run("solve lake.npz --discount 0.9").stdout
    assert len(run("solve lake.npz --discount 0.9 --all").stdout.splitlines()) > 64


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_sepsis(reference, kind):
    folder = reference / "icu-sepsis"
    run(f"convert {folder}/transitions.parquet m.{kind}")
    line = f"solve m.{kind} --discount 0.99 --atol 1e-12 --start {folder}/start.csv"
    assert answer(line) == 0.8013343903


def test_names_are_never_markup_or_control():
    Path("m.csv").write_text(HEADER + "[red]a,\x1b[2J\x9b,\x1b]0;x\x07,1,1\n", encoding="utf-8")
    shown = run("solve m.csv --discount 0.5").stdout
    assert re.search(r"\[red\]a +\\x1b\[2J\\x9b", shown)
    assert re.search(r"Terminal +\\x1b\]0;x\\x07", shown)


def test_check_lists_errors_and_warnings_at_once():
    rows = "new,run,worm,1,0\nworn,run,new,0.5,x\nnew,fix,new,-1,0\n"
    Path("m.csv").write_text(HEADER + rows)
    report = run("check m.csv", 2).stdout
    for expected in (
        "line 3: the reward of state 'worn', action 'run' is 'x'",
        "line 3: the probabilities of state 'worn', action 'run' sum to 0.5",
        "line 4: state 'new', action 'fix' has the probability -1",
        "line 2: 'worm' appears only as a next state, so it is terminal and worth 0. "
        "Did you mean 'worn'?",
        "State 'worn' cannot be reached",
    ):
        assert expected in report


def test_check_passes_a_sound_model_and_heeds_the_start():
    assert "is valid: 4 states" in run("check machine.csv").stdout
    Path("m.csv").write_text(HEADER + "a,x,b,1,0\nb,x,b,1,1\n")
    assert "0 warnings" in run("check m.csv").stdout
    assert "'a' cannot be reached from the start" in run("check m.csv --start b").stdout


def test_convert_warns_of_what_is_lost():
    assert "start is left out" in run("convert machine.csv m.xlsx --start new").stderr
    assert values("solve m.xlsx --discount 0.95") == pytest.approx(BEST_COSTS)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve none.csv --discount 0.9", "Cannot read none.csv"),
        ("solve . --discount 0.9", "Cannot read ."),
        ("solve machine.csv", "Give a criterion"),
        ("solve machine.csv --discount 1.5", "from 0 to 1"),
        ("solve machine.csv --discount nan", "from 0 to 1"),
        ("solve machine.csv --discount x", "Invalid value"),
        ("solve machine.csv --horizon 0", "at least 1"),
        ("solve machine.csv --discount 0.9 --all-steps", "needs --horizon"),
        ("solve machine.csv --discount 0.9 --start nwe", "neither a state"),
        ("solve machine.csv --discount 0.9 -o machine.csv", "would be overwritten"),
        ("solve machine.csv --discount 0.9 -o p.csv --format json", "disagrees"),
        ("solve none.csv --discount 0.9 --method value_iter", "Did you mean 'value_iteration'"),
        ("solve none.csv --discount 0.9 --atol -1", "atol is -1"),
        ("solve none.csv --discount 0.9 -o no/p.csv", "there is no folder"),
        ("solve none.csv --discount 0.9 -o p.doc", "must end in"),
        ("solve gym:Blackjack-v1 --discount 0.9", "does not list its transitions"),
        ("evaluate machine.csv --discount 0.9", "Give one policy"),
        ("evaluate none.csv p.csv --discount 0.9", "Cannot read p.csv"),
        ("check none.csv", "Cannot read none.csv"),
        ("convert machine.csv ./machine.csv", "would be overwritten"),
    ],
)
def test_bad_input_gets_one_message(line, message):
    result = run(line, 2)
    assert (result.stdout, result.stderr.count("Error:")) == ("", 1)
    assert message in result.stderr


def test_a_solve_that_cannot_be_proven_fails():
    line = "solve machine.csv --discount 0.99 --method value_iteration --max-iterations 2"
    assert "Could not prove" in run(line, 1).stderr
