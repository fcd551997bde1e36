"""Every writer leaves the old file whole when the disk fills, or when it is interrupted."""

import contextlib
import os
import signal
from pathlib import Path

import pytest
from running import run

import bellmark as bm
from bellmark.formats import files

resource = pytest.importorskip("resource")

MODEL = Path(__file__).parents[1] / "examples" / "machine.csv"
KINDS = ["csv", "tsv.gz", "xlsx", "parquet", "json", "drn", "drn.gz", "npz"]


def solution():
    return bm.solve(bm.read(MODEL), bm.Discounted(0.9))


def replay(path):
    if error := run(f"play pacman tiny --watch random --lives 1 --seed 0 --gif {path}", 2).stderr:
        raise bm.ModelError(error)


WRITERS = {f"model.{kind}": lambda path: bm.write(bm.read(MODEL), path) for kind in KINDS} | {
    "policy.csv": lambda path: bm.write(solution().policy, path),
    "saved.npz": lambda path: bm.save(solution().policy, path),
    "plot.png": lambda path: bm.plot(solution(), path),
    "plot.pdf": lambda path: bm.plot(solution(), path),
    "report.html": lambda path: bm.report(solution(), path),
    "replay.gif": replay,
}


@contextlib.contextmanager
def full_disk():
    """The system refuses to write past a file's 20th byte."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.getsignal(signal.SIGXFSZ)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.fixture
def old(tmp_path, name):
    (tmp_path / name).write_text("old")
    yield tmp_path / name
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "old"}


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk(old, name, monkeypatch):
    discard, opening = files._discard, Path.open
    with contextlib.ExitStack() as stack:
        # Only while the file is open, so that Numba and pytest can write theirs.
        def open_on_full_disk(path, mode="r", *rest, **options):
            if mode == "xb":
                stack.enter_context(full_disk())
            return opening(path, mode, *rest, **options)

        monkeypatch.setattr(Path, "open", open_on_full_disk)
        monkeypatch.setattr(files, "_discard", lambda path: (stack.close(), discard(path)))
        with pytest.raises(bm.ModelError, match=f"Cannot write .*{name}: .*File too large"):
            WRITERS[name](old)


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "replay.gif"])
def test_an_interrupt_at_the_last_moment(old, name, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        WRITERS[name](old)
