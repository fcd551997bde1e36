"""What is written reads back the same, or says what it lost."""

import csv
import io
import json
import os
import pickle
import stat
import subprocess
import sys
import zipfile
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import NamedTuple

import numpy as np
import openpyxl
import polars as pl
import pytest

import bellmark as bm

FORMATS = ["csv", "tsv", "txt", "csv.gz", "xlsx", "parquet", "json", "npz"]
AWKWARD = ["=1+1", "+x", "@x", "-x", "-3", "'=x", "[red]", "\x1b[31m\x07", 'a"b,c;\nd', "007", "NA"]
AWKWARD += ["<r>&</r>", "_x0041_", "https://a.example", "中文", "TRUE"]
SAMPLE = Path(__file__).with_name("version_1.npz")


def ring(names, **options):
    count = len(names)
    P = np.roll(np.eye(count), 1, axis=1)
    return bm.from_pairs(P, -np.arange(count) - 0.5, range(count), states=names, **options)


def contents(mdp):
    return mdp.minimize, [
        (state, [(action, mdp.outcomes(state, action)) for action in mdp.actions(state)])
        for state in mdp.states
    ]


@pytest.mark.parametrize("kind", FORMATS)
def test_numbers_survive_exactly(tmp_path, kind):
    rng = np.random.default_rng(0)
    P = {
        state: {
            action: [
                (p, rng.integers(6), rng.normal() * 10.0 ** rng.integers(-20, 20), p < 0.2)
                for p in rng.dirichlet(np.ones(3))
            ]
            for action in (-1, 4)
        }
        for state in range(6)
    }
    P[0][4] = [(1.0, 1, 1.234, False)]
    mdp = bm.from_gymnasium(P, minimize=True)
    bm.write(mdp, tmp_path / f"m.{kind}")
    assert contents(bm.read(tmp_path / f"m.{kind}")) == contents(mdp)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", FORMATS)
def test_awkward_names_survive(tmp_path, kind):
    mdp = ring(AWKWARD, pair_actions=AWKWARD)
    bm.write(mdp, tmp_path / f"m.{kind}")
    assert contents(bm.read(tmp_path / f"m.{kind}")) == contents(mdp)


def test_a_spreadsheet_sees_text_and_numbers(tmp_path):
    mdp = ring(["=1+1", "+x", "@x", "-x", "-3"])
    bm.write(mdp, tmp_path / "m.xlsx")
    bm.write(mdp, tmp_path / "m.csv")
    sheet = openpyxl.load_workbook(tmp_path / "m.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1:]] == [
        (s, "s") for s in mdp.states
    ]
    assert sheet["E2"].value == -0.5
    rows = list(csv.DictReader((tmp_path / "m.csv").read_text().splitlines()))
    assert [row["state"] for row in rows] == ["'=1+1", "'+x", "'@x", "'-x", "-3"]
    assert rows[0]["reward"] == "-0.5"


@pytest.mark.parametrize(
    ("mdp", "message"),
    [
        (lambda: ring(["a", "b"], start="a"), "the start is left out"),
        (lambda: ring([(0, 1), (1, 0)]), r"\(0, 1\) will be read back as '\(0, 1\)'"),
        (lambda: ring(["1", "2"]), "'1' will be read back as 1"),
        (lambda: bm.from_pairs([[1, 0]], [1], [0], states="ab"), r"left out \('b'\)"),
    ],
)
def test_a_table_warns_of_what_it_loses(tmp_path, mdp, message):
    with pytest.warns(bm.LossyWrite, match=message):
        bm.write(mdp(), tmp_path / "m.csv")


@pytest.mark.parametrize("names", [[1, "1"], ["a", "a "], ["", "a"], ["1", "1.0"]])
def test_names_that_would_merge_are_refused(tmp_path, names):
    with pytest.raises(bm.ModelError, match="Rename"):
        bm.write(ring(names), tmp_path / "m.csv")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left")])
def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch, failure):
    def fail(self, file, **_):
        file.write(b"half")
        raise failure

    (tmp_path / "m.csv").write_text("old")
    monkeypatch.setattr(pl.DataFrame, "write_csv", fail)
    with pytest.raises((KeyboardInterrupt, bm.ModelError)):
        bm.write(ring("ab"), tmp_path / "m.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(os.name != "posix", reason="POSIX permissions")
def test_permissions_are_the_usual_or_the_old_ones(tmp_path):
    usual, path = tmp_path / "usual", tmp_path / "m.npz"
    usual.touch()
    bm.write(ring("ab"), path)
    assert path.stat().st_mode == usual.stat().st_mode
    path.chmod(0o640)
    bm.write(ring("ab"), path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_an_archive_keeps_mixed_names_and_the_start(tmp_path):
    names = [(0, ("a", 1.5)), "1", 1, None, 2**70, (np.int64(3),)]
    mdp = ring(names, pair_actions=names, start={"1": 0.3, 1: 0.7})
    bm.write(mdp, tmp_path / "m.npz")
    again = bm.read(tmp_path / "m.npz")
    assert contents(again) == contents(mdp)
    assert list(again.start) == [0, 0.3, 0.7, 0, 0, 0]


def test_the_first_version_still_opens():
    mdp = bm.read(SAMPLE)
    assert (list(mdp.states), list(mdp.start), mdp.minimize) == (["a", (1, 2)], [0.25, 0.75], True)
    assert mdp.outcomes("a", 7) == [("a", 0.5, 1.0, False), ((1, 2), 0.5, 2.0, True)]


def test_an_archive_loads_without_polars():
    code = f"import sys, bellmark; bellmark.read({str(SAMPLE)!r}); print('polars' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def with_header(**changes):
    header = json.loads(np.load(SAMPLE)["header"].tobytes()) | changes
    return {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (with_header(version=4), "format version 4"),
        (with_header(states=["a", "a"]), "given twice"),
        (with_header(states=["a"]), "first_pair claims"),
        ({"first_outcome": np.uint32([0, 9, 3])}, "first_outcome does not ascend"),
        ({"first_pair": np.uint32([0, 2, 2])}, "same action twice"),
        ({"pair_action": np.uint32([0, 5])}, "action has no name"),
        ({"next_state": np.uint32([0, 1, 2])}, "next state does not exist"),
        ({"probability": np.array([0.5, 0.1, 1])}, "sum to 0.6"),
        ({"reward": np.array([{}, {}, {}])}, "reward has the type object"),
    ],
)
def test_a_lying_archive_is_refused(tmp_path, changes, message):
    np.savez(tmp_path / "m.npz", **{**np.load(SAMPLE), **changes})
    with pytest.raises(bm.ModelError, match=message):
        bm.read(tmp_path / "m.npz")


def test_a_claim_of_a_trillion_states_is_refused(tmp_path):
    claim = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        claim, {"descr": "|u1", "fortran_order": False, "shape": (10**12,)}
    )
    with zipfile.ZipFile(tmp_path / "m.npz", "w") as archive:
        archive.writestr("header.npy", claim.getvalue())
    with pytest.raises(bm.ModelError, match="claims the shape"):
        bm.read(tmp_path / "m.npz")


def test_a_damaged_archive_is_refused_or_unharmed(tmp_path):
    rng, whole, truth = np.random.default_rng(0), SAMPLE.read_bytes(), contents(bm.read(SAMPLE))
    for position in range(0, len(whole), 3):
        damaged = bytearray(whole)
        damaged[position] ^= rng.integers(1, 256)
        (tmp_path / "m.npz").write_bytes(damaged)
        try:
            mdp = bm.read(tmp_path / "m.npz")
        except bm.ModelError:
            continue
        assert (contents(mdp), list(mdp.start)) == (truth, [0.25, 0.75])


class Cell(NamedTuple):
    row: int
    column: int


@dataclass(frozen=True)
class Stock:
    at: Cell
    held: frozenset


@dataclass(frozen=True)
class Idle:
    note: str = field(default="", compare=False)


@dataclass(frozen=True)
class Busy:
    pass


@dataclass(eq=False)
class Unique:
    number: int


COMPOUND = [Cell(0, 1), Stock(Cell(2, 3), frozenset({"key"})), frozenset({1, 2})]


@pytest.mark.filterwarnings("error")
def test_an_archive_keeps_compound_names(tmp_path):
    names = [*COMPOUND, Idle("x"), Busy(), (), (Busy(), frozenset({(1, "a"), None}))]
    mdp = ring(names, pair_actions=names)
    bm.write(mdp, tmp_path / "m.npz")
    bm.write(bm.read(tmp_path / "m.npz"), tmp_path / "m.npz")
    again = bm.read(tmp_path / "m.npz")
    assert contents(again) == contents(mdp)
    assert [again.states.find(name) for name in names] == list(range(len(names)))
    assert [mdp.states.find(name) for name in again.states] == list(range(len(names)))
    assert (again.states[0].column, again.states[1].at.row) == (1, 2)
    assert list(map(repr, again.states[:2])) == list(map(repr, names[:2]))
    assert pickle.loads(pickle.dumps(list(again.states))) == names


@pytest.mark.parametrize("name", [Unique(1), Enum("Light", "RED").RED, b"a", (1, range(2))])
def test_a_name_that_would_come_back_unequal_is_refused(tmp_path, name):
    with pytest.raises(bm.ModelError, match="cannot be saved"):
        bm.write(ring([name, "b"]), tmp_path / "m.npz")
    assert not list(tmp_path.iterdir())


def test_the_third_version_still_opens():
    mdp = bm.read(SAMPLE.with_name("version_3.npz"))
    assert mdp.states == COMPOUND
    assert mdp.outcomes(COMPOUND[1], 0) == [(COMPOUND[2], 1, 2, False)]


def test_a_model_gets_the_oldest_version_that_holds_it(tmp_path):
    for names, version in (["a", (1, 2)], 1), (COMPOUND, 3):
        bm.write(ring(names), tmp_path / "m.npz")
        assert json.loads(np.load(tmp_path / "m.npz")["header"].tobytes())["version"] == version
