"""What only a whole process shows: imports, streams and signals."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

BELLMARK = [sys.executable, "-m", "bellmark"]
MACHINE = Path(__file__).parents[2] / "examples/machine.csv"
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "bellmark", "solve", "--help"]
    result = subprocess.run(command, check=True, **PIPES)
    loaded = {line.split()[-1] for line in result.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numba", "numpy", "polars"}


def test_a_narrow_encoding_and_a_closed_pipe(tmp_path):
    rows = "".join(f"中{n},x,中{n},1,1\n" for n in range(5000))
    (tmp_path / "m.csv").write_bytes(f"state,action,next_state,probability,cost\n{rows}".encode())
    command = [*BELLMARK, "solve", tmp_path / "m.csv", "--discount", "0.5", "--all"]
    with subprocess.Popen(
        command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, **PIPES
    ) as child:
        assert r"\u4e2d0" in child.stdout.read(1000)
        child.stdout.close()
        assert "Error" not in child.stderr.read()
    assert child.returncode == 0


@pytest.mark.skipif(os.name != "posix", reason="POSIX signals")
def test_a_first_run_says_that_it_compiles_and_can_be_stopped(tmp_path):
    command = [*BELLMARK, "solve", MACHINE, "--discount", "0.9"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    with subprocess.Popen(command, env=environment, **PIPES) as child:
        assert child.stderr.readline().startswith("Compiling")
        child.send_signal(signal.SIGINT)
        sent = time.monotonic()
        assert (child.wait(), child.stderr.read()) == (130, "")
        assert time.monotonic() - sent < 1


@pytest.mark.skipif(os.name != "posix", reason="POSIX signals")
def test_an_interrupt_during_long_c_code_leaves_no_half_written_file(tmp_path):
    code = f"""
import hashlib
from bellmark.cli.interrupts import exit_on_interrupt
from bellmark.formats.files import replacing
exit_on_interrupt()
with replacing({str(tmp_path / "m.csv")!r}):
    print(flush=True)
    hashlib.pbkdf2_hmac("sha256", b"", b"", 10**9)
"""
    with subprocess.Popen([sys.executable, "-c", code], **PIPES) as child:
        child.stdout.readline()
        time.sleep(0.1)
        child.send_signal(signal.SIGINT)
        try:
            assert child.wait(1) == 130
        finally:
            child.kill()
    assert not list(tmp_path.iterdir())
