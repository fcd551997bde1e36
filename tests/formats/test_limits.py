"""Small files that claim, or unpack to, more than there is memory for."""

import bz2
import gzip
import io
import json
import lzma
import subprocess
import sys
import zipfile
from compression import zstd
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest

import bellmark as bm
from bellmark.formats import unpacking

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(sys.platform != "linux", reason="Linux's limits on memory"),
]

SAMPLES = Path(__file__).with_name("samples")
HEADER = b"state,action,next_state,probability,cost\n"
MIB = 2**20

# It may take 512 MiB more than it has once everything is loaded.
CAPPED = """
import json, re, resource, sys
import bellmark as bm
from bellmark.cli.experiment_file import read_experiment

readers = {"map": bm.worlds.gridworld, "saved": bm.load, "experiment": read_experiment,
           "log": bm.offline.read_log, "model": bm.read}
for name in "warm.csv", "warm.parquet", "warm.xlsx":
    bm.read(name)
used = 1024 * int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1])
resource.setrlimit(resource.RLIMIT_DATA, (used + 2**29, used + 2**29))
for name in sys.argv[1:]:
    try:
        readers[re.match("[a-z]+", name)[0]](name)
    except (bm.ModelError, MemoryError) as error:
        print(json.dumps([name, repr(error)]), flush=True)
"""


def endless(pack, start, filling):
    """Streams may follow one another, so 64 GiB are packed in a moment."""
    return pack(start) + pack(filling * (16 * MIB // len(filling))) * 4096


def zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def parts_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def workbook(row=2, column=6):
    book = openpyxl.Workbook()
    for cells in HEADER.decode().strip().split(","), ["a", "x", "a", 1, 0]:
        book.active.append(cells)
    book.active.cell(row, column, "note")
    book.save(file := io.BytesIO())
    return file.getvalue()


def padded_workbook():
    parts, sheet = parts_of(workbook()), "xl/worksheets/sheet1.xml"
    return zipped(parts | {sheet: parts[sheet] + b" " * (64 * MIB)})


def understated(content):
    """The zip, with every large part claiming a few bytes."""
    for entry in zipfile.ZipFile(io.BytesIO(content)).infolist():
        if entry.file_size > MIB:
            content = content.replace(entry.file_size.to_bytes(4, "little"), b"\x09\0\0\0")
    return content


def far_ods():
    parts = parts_of((SAMPLES / "model.ods").read_bytes())
    stray = (
        b'<table:table-row><table:table-cell table:number-columns-repeated="60"/>'
        b'<table:table-cell office:value-type="float" office:value="1"/></table:table-row>'
    )
    end = b"</table:table>"
    return zipped(parts | {"content.xml": parts["content.xml"].replace(end, stray + end)})


def npz(count, claimed):
    """An archive whose header is `count` bytes, of which the zip's directory claims `claimed`."""
    head = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        head, {"descr": "|u1", "fortran_order": False, "shape": (claimed,)}
    )
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.npy", head.getvalue() + bytes(count))
        archive.getinfo("header.npy").file_size = head.tell() + claimed
    return file.getvalue()


def constant_parquet():
    titles = HEADER.decode().strip().split(",")
    frame = pl.select(pl.repeat(True, 2**25).alias(title) for title in titles)
    frame.write_parquet(file := io.BytesIO(), row_group_size=2**25, statistics=False)
    return file.getvalue()


GROWS = "to over 200 times its size"
FILES = {
    "model.csv.gz": (lambda: endless(gzip.compress, HEADER, b"a,x,a,1,0\n"), GROWS),
    "model.csv.xz": (lambda: endless(lzma.compress, HEADER, b"\n"), GROWS),
    "model.csv.zst": (lambda: endless(zstd.compress, HEADER, b"\n"), GROWS),
    "model.csv.bz2": (lambda: endless(bz2.compress, HEADER, b"\n"), GROWS),
    "model.drn.gz": (lambda: endless(gzip.compress, b"@type: MDP\n", b"\n"), GROWS),
    "log.jsonl.gz": (lambda: endless(gzip.compress, b"", b"{}\n"), GROWS),
    "map.txt.gz": (lambda: endless(gzip.compress, b"S", b"."), "larger than 32 MiB"),
    "map.txt": (lambda: b"S" + b"\n" * (30 * MIB) + b"G", "over 262,144 lines"),
    "experiment.toml": (lambda: endless(gzip.compress, b"", b"#"), "larger than 1 MiB"),
    "model.drn": (
        lambda: b"@type: MDP\n@nr_states\n1000000000000\n@model\nstate 0\naction 0\n0 : 1\n",
        "line 3: @nr_states is '1000000000000'",
    ),
    "model_2.drn": (
        lambda: b"@type: MDP\n@nr_states\n2000000000\n@model\nstate 0\naction 0\n0 : 1\n",
        "after 1 of the 2,000,000,000 states",
    ),
    "model_padded.xlsx": (padded_workbook, GROWS),
    "model_lying.xlsx": (lambda: understated(padded_workbook()), "Bad CRC"),
    "model_corner.xlsx": (lambda: workbook(2**20, 2**14), "stray cell"),
    "model_low.xlsx": (lambda: workbook(999_999, 26), "stray cell"),
    "model.ods": (far_ods, "stray cell"),
    "model.parquet": (constant_parquet, GROWS),
    "model_padded.npz": (lambda: npz(64 * MIB, 64 * MIB), GROWS),
    "model_trillion.npz": (lambda: npz(9, 10**12), GROWS),
    "saved_trillion.npz": (lambda: npz(9, 10**12), GROWS),
}


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for kind in "csv", "parquet", "xlsx":
        bm.write(bm.from_pairs([[1]], [1], [0]), folder / f"warm.{kind}")
    for name, (make, _) in FILES.items():
        (folder / name).write_bytes(make())
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, *FILES], cwd=folder, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return dict(map(json.loads, done.stdout.splitlines()))


@pytest.mark.parametrize("name", FILES)
def test_it_is_refused_in_little_memory(refusals, name):
    assert refusals[name].startswith("ModelError")
    assert name in refusals[name]
    assert FILES[name][1] in refusals[name].replace("\\'", "'")


def test_a_note_far_from_the_table_does_no_harm(tmp_path):
    (tmp_path / "m.xlsx").write_bytes(workbook(2000, 100))
    assert bm.read(tmp_path / "m.xlsx").states == ["a"]


def test_a_real_table_may_pass_the_allowance(tmp_path):
    rows = b"".join(b"%d,go,%d,1,%s\n" % (n, n + 1, b"0" * 60) for n in range(500_000))
    assert len(rows) > unpacking.ALLOWANCE
    (tmp_path / "m.csv.gz").write_bytes(gzip.compress(HEADER + rows, 6))
    assert len(bm.read(tmp_path / "m.csv.gz").states) == 500_001


def test_a_stream_without_end_is_cut_off():
    with pytest.raises(bm.ModelError, match="larger than 32 MiB"):
        bm.worlds.gridworld("/dev/zero")
