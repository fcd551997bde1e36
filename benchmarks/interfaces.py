"""What surrounds a solve: starting the command, reading a big CSV, and memory."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import workloads
from peers import pair_states
from planning import best_time
from timing import verdict

import bellmark as bm

MACHINE = Path(__file__).parents[1] / "examples" / "machine.csv"
COMMAND = [Path(sys.executable).with_name("bellmark"), "solve", MACHINE, "--discount", "0.95"]
QUANTECON_SCRIPT = """
import quantecon
P = [[0.5, 0.5], [0, 1], [0, 1]]
problem = quantecon.markov.DiscreteDP([5, 10, -1], P, 0.95, [0, 0, 1], [0, 1, 0])
print(problem.solve().sigma)
"""
# The interpreter's share is the peak after solving a small model of the same family.
MEMORY_SCRIPT = """
import re, sys, time, bellmark as bm
def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
criterion = bm.Discounted(float(sys.argv[3]))
bm.solve(bm.read(sys.argv[1]), criterion)
interpreter, mdp = peak(), bm.read(sys.argv[2])
seconds = bm.solve(mdp, criterion, atol=1e-6).seconds
print(mdp.transition_count, mdp.nbytes, peak() - interpreter, seconds)
"""


def build(model):
    return bm.from_pairs(model.P, model.r, pair_states(model))


def start_up(folder):
    def run(command, **environment):
        subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)

    began = time.perf_counter()
    run(COMMAND, NUMBA_CACHE_DIR=str(folder / "cache"))
    first = time.perf_counter() - began
    ours = best_time(partial(run, COMMAND))
    theirs = best_time(partial(run, [sys.executable, "-c", QUANTECON_SCRIPT]))
    print("\nA whole process: wanted within 1.25x\n")
    print(f"Bellmark {ours:.2f} s, QuantEcon {theirs:.2f} s: {verdict(ours / theirs, most=1.25)}")
    print(
        f"--help {best_time(partial(run, [COMMAND[0], '--help'])):.2f} s; first run {first:.1f} s"
    )


def reading(folder):
    bm.write(build(workloads.garnet(20_000)), folder / "model.parquet")
    numbered = pl.read_parquet(folder / "model.parquet")
    tables = {
        "numbered states": numbered,
        "named states": numbered.with_columns(
            pl.format("site {}", name).alias(name) for name in ("state", "action", "next_state")
        ),
        "rows in random order": numbered[np.random.default_rng(0).permutation(len(numbered))],
    }
    print(f"\nReading a CSV of {len(numbered):,} rows: wanted within 3x\n")
    print("| Table | bm.read, ms | polars.read_csv, ms | Ratio |\n| --- | ---: | ---: | ---: |")
    for name, table in tables.items():
        table.write_csv(path := folder / "model.csv")
        ours, theirs = best_time(partial(bm.read, path)), best_time(partial(pl.read_csv, path))
        print(
            f"| {name} | {ours * 1e3:.0f} | {theirs * 1e3:.0f} | {verdict(ours / theirs, most=3)} |"
        )


def memory(folder):
    sizes = {
        "garnet": (2000, 1_000_000),
        "grid": (60, 800),
        "inventory": (100, 400),
        "queue": (60, 500),
        "forest": (20_000, 3_000_000),
        "dense": (100, 1000),
    }
    print("\nPeak memory to read an .npz and solve it, less the interpreter: wanted within 2x\n")
    print("| Model | Transitions | Arrays, MB | Peak, MB | Ratio | Solve, s |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for name, (small, large) in sizes.items():
        paths = [folder / "small.npz", folder / "large.npz"]
        for size, path in zip((small, large), paths, strict=True):
            bm.write(build(model := getattr(workloads, name)(size)), path)
        command = [sys.executable, "-c", MEMORY_SCRIPT, *paths, str(model.discount)]
        # The first run may have to compile.
        subprocess.run(command, check=True, capture_output=True)
        transitions, arrays, peak, seconds = map(float, subprocess.check_output(command).split())
        print(
            f"| {name} | {transitions:,.0f} | {arrays / 1e6:,.0f} | {peak / 1e6:,.0f} | "
            f"{verdict(peak / arrays, most=2)} | {seconds:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in start_up, reading, memory:
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part(Path(scratch))
