"""An error on one rank ends all of them, with one message."""

import itertools
from unittest import mock

import numpy as np
import pytest
import workloads
from launching import mpiexec, on_ranks
lazy from mpi4py import MPI

import bellmark as bm

pytestmark = pytest.mark.long


def queue_rows(states):
    queue = workloads.queue(20)
    pairs = slice(4 * states.start, 4 * states.stop)
    return queue.P[pairs], queue.r[pairs], np.repeat(np.arange(400), 4)[pairs]


def outcome(call):
    try:
        return call()
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def fail_in_many_ways():
    is_last = MPI.COMM_WORLD.rank == MPI.COMM_WORLD.size - 1
    queue, discounted = bm.mpi.build(400, queue_rows), bm.Discounted(0.999)

    def build(change):
        return bm.mpi.build(400, lambda s: change(*queue_rows(s)) if is_last else queue_rows(s))

    class Unpicklable(Exception):
        pass

    def fail(*_):
        if is_last:
            raise Unpicklable("no")

    def nested():
        with bm.mpi.together():
            fail()
            bm.mpi.solve(queue, discounted)

    huge = build(lambda P, r, states: (P, 1e307 * r, states))
    calls = {
        "ZeroDivisionError": lambda: build(lambda *_: 1 / 0),
        "action 0 sum to 0.5, not 1": lambda: build(lambda P, r, states: (P / 2, r, states)),
        "for each of the model's 400": lambda: build(lambda P, r, states: (P[:, 1:], r, states)),
        "pair_states must hold": lambda: build(lambda P, r, states: (P, r, states - states[0])),
        "rows returned a NoneType": lambda: build(lambda *_: None),
        "differ on the number of states": lambda: bm.mpi.build(400 + is_last, queue_rows),
        "Use fewer": lambda: bm.mpi.build(1, queue_rows),
        "Rank 0 must give an MDP": lambda: bm.mpi.split(None),
        "Only an .npz": lambda: bm.mpi.read("machine.csv"),
        "no state 400": lambda: queue.with_start(400),
        "sum to 0.5, not 1": lambda: queue.with_start({0: 0.25, 399: 0.25}),
        "not a SplitMDP": lambda: bm.mpi.solve(None, discounted),
        "only a discounted model": lambda: bm.mpi.solve(queue, bm.Total()),
        "cannot use linear_programming": lambda: bm.mpi.solve(
            queue, discounted, "linear_programming"
        ),
        "different arguments": lambda: bm.mpi.solve(queue, discounted, atol=1 + is_last),
        "too large for a float64": lambda: bm.mpi.solve(huge, discounted),
        "stopped at max_iterations=2": lambda: bm.mpi.solve(queue, discounted, max_iterations=2),
        "limit of float64": lambda: bm.mpi.solve(queue, discounted, atol=1e-20),
        "Unpicklable: no": lambda: bm.mpi.solve(queue, discounted, progress=fail),
        "Unpicklable: n": nested,
    }
    messages = {words: outcome(call) for words, call in calls.items()}
    return messages, bm.mpi.solve(queue, discounted).start_value


@pytest.mark.parametrize("ranks", [2, 3])
def test_all_ranks_raise_the_error_and_can_go_on(ranks):
    results = on_ranks(ranks, fail_in_many_ways)
    for messages, _ in results:
        for words, message in messages.items():
            assert words in message
            assert message.endswith(results[-1][0][words])
    alone = bm.solve(bm.from_pairs(*queue_rows(range(400))), bm.Discounted(0.999))
    assert [value for _, value in results] == pytest.approx([alone.start_value] * ranks, rel=2e-6)


def run_out_of_memory_at_each_swap():
    queue = bm.mpi.build(400, queue_rows)
    swap, outcomes = queue.team.swap, []
    for last in range(40):
        calls = itertools.count()

        def failing(*arrays, calls=calls, last=last):
            if next(calls) == last and queue.rank == 1:
                raise MemoryError(last)
            swap(*arrays)

        with mock.patch.object(queue.team, "swap", failing):
            outcomes.append(outcome(lambda: bm.mpi.solve(queue, bm.Discounted(0.999))))
    return outcomes


def test_a_failure_in_a_backup_a_sweep_or_inside_bicgstab():
    expected = [f"MemoryError: {last}" for last in range(40)]
    assert on_ranks(3, run_out_of_memory_at_each_swap) == [expected] * 3


def test_a_script_prints_one_traceback_from_where_it_failed(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import bellmark as bm, numpy as np\n"
        "def rows(states):\n"
        "    return np.eye(3)[list(states)], [1 / (2 - states.start)], list(states)\n"
        "with bm.mpi.together():\n"
        "    bm.mpi.build(3, rows)\n"
        "print('went on')\n"
    )
    finished = mpiexec(3, script)
    assert (finished.returncode, finished.stdout) == (1, "")
    assert finished.stderr.count("Traceback") == finished.stderr.count("ZeroDivisionError") == 1
    assert "line 3, in rows" in finished.stderr
