"""Seeded damage to every kind of file: it is read, or refused with a ModelError, and nothing else.

BELLMARK_FUZZ=50 tries fifty times as many files.
"""

import contextlib
import io
import json
import os
import random
import re
import warnings
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import bellmark as bm
from bellmark.cli.experiment_file import read_experiment
from bellmark.formats import text
from bellmark.formats.archive import opened
from bellmark.formats.archive_part import PartReader
from bellmark.formats.model_table import COLUMNS
from bellmark.formats.tables import write_table
from bellmark.worlds.pac_man.layout import read_layout

SCALE = int(os.environ.get("BELLMARK_FUZZ", "1"))
HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"
MACHINE = (EXAMPLES / "machine.csv").read_text()
LOG = (
    "episode,step,state,action,next_state,propensity,reward,terminated,offered,context_age\n"
    '1,0,a,x,b,0.5,1.5,false,"[""x"", ""y""]",30\n1,1,b,y,a,0.25,12,true,"[""y""]",31\n'
    '2,0,a,y,b,0.5,-2,false,"[""x"", ""y""]",40\n2,1,b,x,b,0.75,0,true,"[""x""]",22\n'
)
HISTORY = "decision,action,reward,context_age,context_device\n1,a,1,30.5,phone\n2,b,,41,desk\n"
HISTORY += "2,b,0,41,desk\n"
EXPERIMENT = 'world = "corner_grid"\ndiscount = 0.9\nsteps = 20\nruns = 2\nstart = "1,1"\n'
EXPERIMENT += "[learners.sarsa]\nstep_size = [0.1, 0.5]\nepsilon = 0.1\n"
BANDITS = 'problem = "testbed:arms=3"\nsteps = 9\n[strategies.ucb]\nstep_size = [0.1, 0.5]\n'

PIECES = [
    *"\n\r\t ,;|\"'[]{}():=.-+/%#@\\\0019eSGPé\ufeff\u2028",
    "",
    "",
    "\r\n",
    '""',
    ",,",
    "inf",
]
PIECES += [
    "nan",
    "-1",
    "1e999",
    "1e-400",
    "9" * 30,
    "9" * 400,
    "9" * 5000,
    "true",
    "null",
    "٣",
    "²",
]
PIECES += ["\\ud800", "\\u0000", "[]", "{}", "[[1]]", '{"a":1}', "2024-01-03", "1,250", "1/0"]


def damaged(sample, rng):
    for _ in range(rng.randint(1, 3)):
        at, lines = rng.randrange(len(sample) + 1), sample.splitlines(keepends=True) or [""]
        match rng.randrange(10):
            case 0:
                lines.insert(rng.randrange(len(lines)), rng.choice(lines))
                sample = "".join(lines)
            case 1:
                lines.pop(rng.randrange(len(lines)))
                sample = "".join(lines)
            case 2 | 3 | 4:
                # A whole word gives way, which passes more of the first checks.
                end = at
                while at and (sample[at - 1].isalnum() or sample[at - 1] == "."):
                    at -= 1
                while sample[end : end + 1].isalnum() or sample[end : end + 1] == ".":
                    end += 1
                sample = sample[:at] + rng.choice(PIECES) + sample[end:]
            case _:
                sample = sample[:at] + rng.choice(PIECES) + sample[at + rng.choice([0, 1, 1, 6]) :]
    return sample


def survives(read, path, content):
    """Whether the file was accepted."""
    path.write_bytes(content)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            read(path)
    except bm.ModelError as error:
        assert str(error)  # noqa: PT017
        return False
    except BaseException as error:
        error.add_note(f"The file: {content[:2000]!r}")
        raise
    return True


def machine():
    return bm.read(EXAMPLES / "machine.csv")


def read_log(path):
    log = bm.offline.read_log(path)
    return [log.feature(title) for title in log.context]


def fit(path):
    bm.bandits.Agent(bm.bandits.LinUCB(), ["a", "b"]).fit(path)


def as_json(table, lines=False):
    frame = pl.read_csv(table.encode())
    return frame.write_ndjson() if lines else frame.write_json()


DRN = "// Bellmark start: 0:1\n" + (EXAMPLES / "delivery.drn").read_text()
POLICY = "state,action,probability,step\nworn,run,0.5,0\nworn,service,0.5,0\npoor,run,1,0\n"
TEXTS = {
    "model.csv": (MACHINE, bm.read),
    "semicolons.csv": (MACHINE.replace(",", ";").replace(".", ","), bm.read),
    "model.json": (as_json(MACHINE), bm.read),
    "model.drn": (DRN, bm.read),
    "policy.csv": (POLICY, lambda path: bm.read_policy(path, machine())),
    "policy.json": (as_json(POLICY), lambda path: bm.read_policy(path, machine())),
    "alone.csv": ("state;action\n(1, 'a', True);0\n0.5;1\n", bm.read_policy),
    "start.csv": ("state,probability\nnew,1/4\nworn,75%\n", lambda p: bm.read_start(p, machine())),
    "log.csv": (LOG, read_log),
    "log.jsonl": (as_json(LOG, lines=True), read_log),
    "history.csv": (HISTORY, fit),
    "history.json": (as_json(HISTORY), fit),
    "room.txt": ("S..#\n.#..\n...G\n", bm.worlds.gridworld),
    "arena.map": (
        "type octile\nheight 2\nwidth 3\nmap\n..@\n...\n",
        lambda path: bm.worlds.moving_ai(path, goal=(1, 2)),
    ),
    "ring.racetrack": ("errorProbability 0.2\n---\n@@@@@\n@s f@\n@@@@@\n", bm.worlds.racetrack),
    "mine.lay": ("%%%%%%\n%P.oG%\n  .%  \n%%%%%%\n", read_layout),
    "learners.toml": (EXPERIMENT, read_experiment),
    "bandits.toml": (BANDITS, read_experiment),
}


@pytest.mark.parametrize("name", TEXTS)
def test_damaged_text_is_read_or_refused(tmp_path, name):
    rng, (sample, read) = random.Random(name), TEXTS[name]
    assert survives(read, tmp_path / name, sample.encode())
    results = {
        survives(read, tmp_path / name, damaged(sample, rng).encode()) for _ in range(100 * SCALE)
    }
    assert results == {True, False}


def cells_of(table):
    """By line, without the blanks that the readers of names and numbers strip."""

    def plain(title, cell):
        cell = "" if cell is None else str(cell).strip()
        with contextlib.suppress(ValueError):
            return repr(float(cell)) if title in COLUMNS.numbers else cell
        return cell

    rows = zip(table.lines, table.cells.iter_rows(named=True), strict=True)
    found = {int(line): [plain(*item) for item in row.items()] for line, row in rows}
    return {line: cells for line, cells in found.items() if any(cells)}


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", ",\n"])
def test_the_quick_reader_of_text_agrees_with_the_csv_module(tmp_path, ending):
    rng, compared = random.Random(ending), 0
    header, _, body = MACHINE.replace("service", '"a, ""b"""').partition("\n")
    for _ in range(100 * SCALE):
        content = header + ending.strip(",") + damaged(body.replace("\n", ending), rng)
        (tmp_path / "m.csv").write_bytes(content.encode())
        # Polars drops a carriage return that ends a cell, as `paste` leaves them.
        if re.search('\r[,"]', content.replace('\r"a', "")):
            continue
        try:
            quick, slow = (
                text.read_text(tmp_path / "m.csv", COLUMNS),
                text._read_irregular(content, "m.csv", COLUMNS),
            )
        except bm.ModelError:
            continue
        compared += 1
        assert cells_of(quick) == cells_of(slow), content
        assert set(slow.broken_lines) <= {
            *quick.broken_lines,
            *(line for line, cells in cells_of(quick).items() if not all(cells)),
        }, content
    assert compared > 50


def flipped(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 2)):
        data[rng.randrange(len(data))] = rng.choice([0, 1, 127, 128, 255, rng.randrange(256)])
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.1 else data)


@pytest.mark.parametrize(
    ("name", "count"), [("m.parquet", 150), ("m.xlsx", 100), ("m.csv.gz", 100), ("model.xls", 15)]
)
def test_damaged_bytes_are_read_or_refused(tmp_path, name, count):
    rng, path = random.Random(name), tmp_path / name
    if not (sample := HERE / "samples" / name).exists():
        write_table(pl.read_csv(MACHINE.encode()), sample := path)
    whole = sample.read_bytes()
    assert not all([survives(bm.read, path, flipped(whole, rng)) for _ in range(count * SCALE)])  # noqa: C419


@pytest.mark.parametrize(("name", "count"), [("m.xlsx", 60), ("model.xlsb", 10), ("model.ods", 10)])
def test_damage_inside_a_workbook_is_read_or_refused(tmp_path, name, count):
    rng, path = random.Random(name), tmp_path / name
    if not (sample := HERE / "samples" / name).exists():
        write_table(pl.read_csv(MACHINE.encode()), sample := path)
    with zipfile.ZipFile(sample) as archive:
        parts = {part: archive.read(part) for part in archive.namelist()}
    read = [part for part in parts if re.search(r"(sheet1|Strings|workbook|content)\.\w+$", part)]
    results = set()
    for _ in range(count * SCALE):
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            target = rng.choice(read)
            for part, content in parts.items():
                if part == target and part.endswith(".xml"):
                    content = damaged(content.decode(), rng).encode()
                elif part == target:
                    content = flipped(content, rng)
                archive.writestr(part, content)
        results.add(survives(bm.read, path, file.getvalue()))
    assert False in results


ODD = [None, True, -1, 0, 2, 10**30, 0.5, "", "a", [], [[]], ["a", "a"], {}, {"0": []}, {"a": 1}]


def edited(arrays, rng):
    """An archive that is whole, but says something else."""
    arrays = dict(arrays)
    key = rng.choice([*arrays, *["header"] * 4])
    if key == "header":
        node = header = json.loads(arrays[key].tobytes())
        while True:
            at = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not (isinstance(node[at], dict | list) and node[at] and rng.random() < 0.8):
                break
            node = node[at]
        node[at] = rng.choice(ODD)
        arrays[key] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    elif rng.random() < 0.3:
        arrays[key] = rng.choice([arrays[key][:-1], arrays[key][None], arrays[key].astype("f4")])
    else:
        array = arrays[key] = arrays[key].copy()
        odd = [np.nan, np.inf, -1, 0, 1e308] if array.dtype.kind == "f" else [0, 1, 2, 5, 2**32 - 1]
        array[rng.randrange(len(array))] = rng.choice(odd)
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def read_in_parts(path):
    with opened(path, "a model", in_parts=True) as archive:
        reader = PartReader(archive)
        for part in range(1), range(1, reader.state_count):
            reader.choose(part)
            draft = reader.source().draft
            assert len(draft.first_pair) == len(draft.states) + 1 == len(part) + 1
            assert draft.first_pair[-1] == len(draft.pair_action) == len(draft.first_outcome) - 1
            assert draft.first_outcome[-1] == len(draft.next_state) == len(draft.probability)
        reader.verify(reader.checksums)


@pytest.mark.parametrize("read", [bm.read, read_in_parts])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_an_edited_archive_is_read_or_refused(tmp_path, version, read):
    rng, arrays = random.Random(version), dict(np.load(HERE / f"version_{version}.npz"))
    results = {survives(read, tmp_path / "m.npz", edited(arrays, rng)) for _ in range(150 * SCALE)}
    assert results == {True, False}


@pytest.mark.parametrize(
    "sample", sorted((HERE.parent / "storage").glob("*.npz")), ids=lambda p: p.stem
)
def test_a_damaged_saved_file_is_refused_or_unharmed(tmp_path, sample):
    rng, whole = random.Random(sample.name), sample.read_bytes()
    world = bm.worlds.cart_pole() if sample.name.startswith("ppo") else None
    results = [
        survives(lambda path: bm.load(path, world), tmp_path / "saved.npz", flipped(whole, rng))
        for _ in range(30 * SCALE)
    ]
    assert not all(results)
