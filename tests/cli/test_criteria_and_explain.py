"""Total, Reach and Average on the command line, and `explain`."""

import json
import shutil
from math import inf
from pathlib import Path

import pytest
from running import answer, run, values

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _in_a_folder_with_the_cases(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests/cases", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_a_discount_of_1_is_the_total():
    assert values("solve g1_improper_start.csv --discount 1") == [-4, -2, 0]
    assert values("solve g1_improper_start.csv --total") == [-4, -2, 0]


def test_infinite_values_stay_infinite_in_every_form():
    assert values("solve g1_dead_end.csv --total") == [-50, -inf, 0]
    assert ",-inf,-inf,-inf," in run("solve g1_dead_end.csv --total --format csv").stdout
    assert "Infinite   1 (" in run("solve g1_dead_end.csv --total -o out.json").stdout
    assert json.loads(Path("out.json").read_text())[1]["upper"] == -inf


def test_the_average_has_a_bias_and_evaluates_back():
    assert answer("solve machine.csv --average -o best.csv") == pytest.approx(105 / 11)
    assert Path("best.csv").read_text().startswith("state,action,value,lower,upper,bias,")
    assert answer("evaluate machine.csv best.csv --average") == pytest.approx(105 / 11)


def test_goals_are_labels_or_states():
    assert answer("solve gambler:goal=8 --reach goal --start 3") == pytest.approx(32 / 125)
    assert answer("solve gambler:goal=8 --reach 8 --reach 0 --start 3") == 1
    assert answer("solve machine.csv --reach broken --start new") == 1
    assert answer("solve machine.csv --reach broken --start new --minimize") == 0
    assert answer("solve machine.csv --until new --start poor") == pytest.approx(80)
    assert answer("solve cliff --until 3,11") == -13


def test_a_named_reward(reference):
    line = f"solve {reference}/qvbs/firewire_d3.drn.gz --until done --minimize"
    assert "--reward time" in run(line, status=2).stderr
    assert answer(f"{line} --reward time") == 138.25


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve machine.csv --total --average", "different criteria"),
        ("solve machine.csv --discount 0.9 --reach new", "different criteria"),
        ("solve machine.csv --discount 1 --average", "different criteria"),
        ("solve machine.csv --reach borken", "Did you mean 'broken'"),
        ("solve machine.csv --until broken --maximize", "No total is defined in states 'new'"),
        ("explain machine.csv", "Give a criterion"),
        ("explain machine.csv --average --break-even worn polish", "no action 'polish'"),
    ],
)
def test_a_mistake(line, message):
    assert message in run(line, status=2).stderr


def test_explain():
    lines = [line.split() for line in run("explain machine.csv --average").stdout.splitlines()]
    assert ["worn", "service", "run", "21.95", "27.3%"] in lines
    assert next(line for line in lines if line[:3] == ["worn", "service", "35"])[-1] == "65.7317"
    one = "explain machine.csv --average --break-even worn service"
    assert "65.7317; it is 35 now." in run(one).stdout
    assert json.loads(run(f"{one} --format json").stdout)[0]["high"] == pytest.approx(2695 / 41)
    rows = json.loads(run("explain machine.csv --average --format json").stdout)
    assert [row["share"] for row in rows] == pytest.approx([8 / 11, 3 / 11, 0, 0])


def test_explain_shows_the_busiest_states_of_a_large_model():
    lines = run("explain gambler --reach goal --start 50").stdout.splitlines()
    header = next(at for at, line in enumerate(lines) if line.startswith("state"))
    assert lines[header + 1].split()[0] == "50"
    assert "61 more states" in lines[-1]
