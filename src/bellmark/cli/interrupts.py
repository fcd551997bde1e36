"""Stop at once on Ctrl-C.

Python runs a signal's handler only when the main thread is back from C, which may be minutes
later in HiGHS. A second thread hears of the signal through a socket and ends the process.
"""

import os
import signal
import socket
import sys
import threading
from typing import NoReturn

from bellmark.formats.files import discard_unfinished

# Clears the line of progress, and shows the cursor that it hid.
_RESTORE_TERMINAL = b"\r\x1b[K\x1b[?25h"


def exit_on_interrupt() -> None:
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        return
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.detach())
    signal.signal(signal.SIGINT, _exit)

    def listen() -> None:
        while receiver.recv(1) != bytes([signal.SIGINT]):
            pass
        _exit()

    threading.Thread(target=listen, daemon=True).start()


def _exit(*_: object) -> NoReturn:
    try:
        discard_unfinished()
        if sys.stderr.isatty():
            os.write(sys.stderr.fileno(), _RESTORE_TERMINAL)
    finally:
        os._exit(128 + signal.SIGINT)
