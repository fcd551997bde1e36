"""Threads, forks, interrupts and the cache of compiled code."""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import bellmark as bm

# Large enough for every pass to be shared among threads.
BUILD = """
import numpy as np, scipy.sparse as sp, bellmark as bm
rng = np.random.default_rng(0)
P = sp.csr_array((rng.random(10**6), rng.integers(0, 40_000, 10**6), np.arange(0, 10**6 + 1, 10)))
mdp = bm.from_pairs(P, rng.random(10**5), np.arange(10**5) * 2 // 5, normalize=True)
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def run(program, **environment):
    command = [sys.executable, "-c", program]
    return subprocess.check_output(command, env=os.environ | environment, text=True, timeout=300)


def test_solves_from_several_threads_at_once():
    scope = {}
    exec(BUILD, scope)

    def solve(discount):
        return bm.solve(scope["mdp"], bm.Discounted(discount)).values

    discounts = [0.9, 0.95, 0.99, 0.999] * 2
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(solve, discounts))
    assert np.array_equal(together, [solve(discount) for discount in discounts])


@posix_only
def test_solves_in_a_forked_child_after_a_solve():
    program = """
import os
first = bm.solve(mdp, bm.Discounted(0.9)).values
if os.fork() == 0:
    os._exit(7 if np.array_equal(bm.solve(mdp, bm.Discounted(0.9)).values, first) else 1)
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run(BUILD + program) == "7\n"


def test_the_number_of_threads_changes_no_digit():
    program = BUILD + "print(hash(tuple(bm.solve(mdp, bm.Discounted(0.99)).upper)))"
    assert run(program, NUMBA_NUM_THREADS="1") == run(program, NUMBA_NUM_THREADS="3")


@posix_only
def test_ctrl_c_ends_a_solve_that_would_take_hours():
    program = """
import numpy as np, scipy.sparse as sp, bellmark as bm
states = np.arange(20_000)
ring = bm.from_pairs(sp.csr_array((np.ones(20_000), (states, np.roll(states, 1)))), states, states)
def announce(iteration):
    if iteration.number > 1000:
        print(flush=True)
try:
    bm.solve(ring, bm.Discounted(1 - 1e-9), "value_iteration", progress=announce)
except KeyboardInterrupt:
    raise SystemExit(130)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        try:
            assert process.wait(timeout=30) == 130
        finally:
            process.kill()


def test_the_cache_notices_a_change_to_a_callee_in_another_file(tmp_path):
    package = tmp_path / "bellmark"
    shutil.copytree(Path(bm.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    header = "from bellmark.jit import kernel\n"
    (package / "outer.py").write_text(
        f"{header}from bellmark.inner import inner\n@kernel\ndef outer():\n    return inner()\n"
    )
    program = """
from bellmark.jit import on_first_compile
from bellmark.outer import outer
on_first_compile(lambda: print("compiling"))
print(outer())
"""
    for answer in 1, 22:
        (package / "inner.py").write_text(f"{header}@kernel\ndef inner():\n    return {answer}\n")
        assert run(program, PYTHONPATH=str(tmp_path)) == f"compiling\n{answer}\n"
    assert run(program, PYTHONPATH=str(tmp_path)) == "22\n"


def test_a_kernel_with_nowhere_to_be_cached_still_runs():
    # Numba finds no cache folder for code that has no file.
    assert run("from bellmark.jit import kernel\nprint(kernel(lambda x: x + 1)(1))") == "2\n"
