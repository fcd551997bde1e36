"""`mpiexec -n N bellmark solve`, beside the same command alone."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from launching import mpiexec
from polars.testing import assert_frame_equal
from running import run, values

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[2]
MACHINE = ROOT / "examples/machine.csv"


def solve(ranks, line, status=0):
    finished = mpiexec(ranks, "-m", "bellmark", "solve", *line.split())
    assert finished.returncode == status, finished.stderr
    return finished


@pytest.mark.parametrize("ranks", [2, 3])
def test_the_table_is_the_same_but_for_a_line_on_the_ranks(ranks, tmp_path):
    run(f"convert gym:FrozenLake8x8-v1 {tmp_path}/lake.npz")
    line = f"{tmp_path}/lake.npz --discount 0.9 --rtol 1e-13 --start 62"
    split, alone = solve(ranks, line).stdout.splitlines(), run(f"solve {line}").stdout.splitlines()
    assert re.fullmatch(rf"  Ranks +{ranks}, .* bytes exchanged a sweep", split.pop(6))
    assert split.pop(5).split(",")[0] == alone.pop(5).split(",")[0]
    assert split == alone


def test_a_table_with_a_start_file_into_one_file(tmp_path):
    (tmp_path / "start.csv").write_text("state,probability\nnew,0.5\nbroken,0.5\n")
    line = f"{MACHINE} --discount 0.95 --rtol 1e-12 --maximize --start {tmp_path}/start.csv -o "
    split, alone = solve(3, line + f"{tmp_path}/3.csv"), run(f"solve {line}{tmp_path}/1.csv")
    assert split.stdout.splitlines()[:5] == alone.stdout.splitlines()[:5]
    assert_frame_equal(pl.read_csv(tmp_path / "3.csv"), pl.read_csv(tmp_path / "1.csv"))


def test_json_is_printed_once():
    rows = json.loads(solve(2, f"{MACHINE} --discount 0.95 --format json").stdout)
    expected = values(f"solve {MACHINE} --discount 0.95")
    assert [row["value"] for row in rows] == pytest.approx(expected, rel=2e-6)


def test_the_manual_s_example_as_a_script_and_as_a_model(tmp_path):
    code = re.findall(r"```python\n(.*?)```", (ROOT / "docs/mpi.md").read_text("utf-8"), re.DOTALL)
    (tmp_path / "queue_model.py").write_text(code[0])
    (tmp_path / "whole.py").write_text("\n".join(code))
    printed = mpiexec(2, tmp_path / "whole.py")
    assert printed.stdout.splitlines() == re.findall(r"print\(.*\)  # (.*)", code[1]), (
        printed.stderr
    )

    solve(2, f"{tmp_path}/queue_model.py:model --discount 0.99 -o {tmp_path}/{{rank}}.parquet")
    first, second = (pl.read_parquet(tmp_path / f"{rank}.parquet") for rank in range(2))
    assert first["state"].append(second["state"]).to_list() == list(range(2 * len(second)))
    assert f"{first['value'][0]:.2f}" == printed.stdout.split()[0]

    solve(1, f"{tmp_path}/queue_model.py:model --discount 0.99 -o {tmp_path}/one{{rank}}.parquet")
    alone, split = pl.read_parquet(tmp_path / "one0.parquet"), pl.concat([first, second])
    assert alone["state"].equals(split["state"])
    assert ((alone["lower"] <= split["upper"]) & (split["lower"] <= alone["upper"])).all()


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("{cases}/rows_09999.csv --discount 0.9", 2, "sum to 0.9999"),
        ("{machine} --discont 0.9", 2, "No such option"),
        ("{machine} --horizon 3", 2, "only a discounted model"),
        ("{machine} --discount 0.9 --start brokn", 2, "Did you mean 'broken'?"),
        ("{machine} --discount 0.9 -o {folder}/absent/values.csv", 2, "there is no folder"),
        ("{machine} --discount 0.99 --max-iterations 1", 1, "Could not prove"),
        ("{folder}/model.py:model --discount 0.9", 2, "model.py, line 3: ZeroDivisionError"),
    ],
)
def test_an_error_is_one_message(line, status, words, tmp_path):
    (tmp_path / "model.py").write_text(
        "import bellmark as bm, numpy as np\n"
        "def rows(states):\n"
        "    return np.eye(3)[list(states)], [1 / (2 - states.start)], list(states)\n"
        "model = bm.mpi.build(3, rows)\n"
    )
    line = line.format(cases=ROOT / "tests/cases", machine=MACHINE, folder=tmp_path)
    finished = solve(3, line, status)
    assert finished.stdout == ""
    assert finished.stderr.count("Error: ") == 1 + words.count("Error")
    assert words in finished.stderr
    assert "Traceback" not in finished.stderr


def test_without_the_extra_it_says_what_to_install(tmp_path):
    (tmp_path / "mpi4py.py").write_text("raise ImportError")
    path = os.pathsep.join([str(tmp_path), *sys.path])
    finished = subprocess.run(
        [sys.executable, "-m", "bellmark", "solve", MACHINE, "--discount", "0.9"],
        env=os.environ | {"PYTHONPATH": path, "PMI_RANK": "0", "PMI_SIZE": "2"},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 2
    assert 'pip install "mpi4py' in finished.stderr
