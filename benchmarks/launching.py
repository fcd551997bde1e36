"""Start MPI ranks on this machine alone, for the tests and the benchmark."""

import os
import pickle
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

# The mpich wheel's launcher, with everything kept to loopback and shared memory.
MPIEXEC = [Path(sys.executable).with_name("mpiexec"), "-launcher", "fork", "-hosts", "127.0.0.1"]
LOOPBACK = {"UCX_TLS": "self,sm", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
# Ranks that wait for each other for ever are ended after this long. The first run compiles.
MOST_SECONDS = 600


def mpiexec(ranks, *arguments, **variables):
    """Run Python with these arguments on each rank."""
    variables |= {"PYTHONPATH": os.pathsep.join(sys.path), "MPIEXEC_TIMEOUT": str(MOST_SECONDS)}
    return subprocess.run(
        [*MPIEXEC, "-n", str(ranks), sys.executable, *map(str, arguments)],
        env=os.environ | LOOPBACK | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


def on_ranks(ranks, function, *arguments, **variables):
    """What a function at the top level of a file returns on each rank."""
    with tempfile.TemporaryDirectory() as folder:
        call = function.__code__.co_filename, function.__name__, arguments
        Path(folder, "call").write_bytes(pickle.dumps(call))
        command = "-W", "error::RuntimeWarning", "-m", "mpi4py", __file__, folder
        finished = mpiexec(ranks, *command, **variables)
        if finished.returncode:
            raise RuntimeError(finished.stdout + finished.stderr)
        return [pickle.loads(Path(folder, str(rank)).read_bytes()) for rank in range(ranks)]


if __name__ == "__main__":
    from mpi4py import MPI

    file, name, arguments = pickle.loads(Path(sys.argv[1], "call").read_bytes())
    result = runpy.run_path(file)[name](*arguments)
    Path(sys.argv[1], str(MPI.COMM_WORLD.rank)).write_bytes(pickle.dumps(result))
