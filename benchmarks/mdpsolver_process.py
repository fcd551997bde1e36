"""mdpsolver has no build for Python 3.15, so it answers from a process of its own, on 3.14.

A call's trip there and back takes tens of microseconds, and its quickest solve here a millisecond.
"""

import ctypes
import signal
import subprocess
import sys
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from timing import OLDER_PYTHON

PR_SET_PDEATHSIG = 1


def version():
    ask = "from importlib.metadata import version; print(version('mdpsolver'))"
    return subprocess.check_output([OLDER_PYTHON, "-c", ask], text=True).strip()


class Model:
    """Has the methods of `mdpsolver.model`."""

    def __init__(self):
        self.connection, other = Pipe()
        with other:
            command = [OLDER_PYTHON, __file__, str(other.fileno())]
            self.process = subprocess.Popen(command, pass_fds=[other.fileno()])

    def __getattr__(self, name):
        def call(*arguments, **options):
            self.connection.send((name, arguments, options))
            return self.connection.recv()

        return call

    def __del__(self):
        self.process.kill()
        self.process.wait()


def serve(connection):
    import mdpsolver

    # A solve that is stopped for being slow must not go on using the cores.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    model, calls = mdpsolver.model(), []
    while True:
        # Kept, so that freeing the model's lists is no part of the next call's time.
        calls.append(connection.recv())
        name, arguments, options = calls[-1]
        connection.send(getattr(model, name)(*arguments, **options))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
