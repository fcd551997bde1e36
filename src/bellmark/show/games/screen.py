"""The whole terminal for a game, and its keys. It is put back as it was on any exit."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from typing import Any, NoReturn

from blessed import Terminal
from rich.console import Console, RenderableType
from rich.live import Live

QUIT = "quit"
_ENDING = [getattr(signal, f"SIG{name}", None) for name in ("INT", "TERM", "HUP", "QUIT")]
# A terminal that was left in application mode sends these for its arrows, after ESC O.
_APPLICATION_ARROWS = {"A": "up", "B": "down", "C": "right", "D": "left"}
_SUSPENDING = getattr(signal, "SIGTSTP", None)


def is_terminal() -> bool:
    """Whether there are keys to read and a screen to draw on."""
    return sys.stdin.isatty() and sys.stdout.isatty() and not Console().is_dumb_terminal


class Screen:
    def __init__(self) -> None:
        # Rich does the styling. With its own, blessed would query the terminal and await replies.
        self.console, self._terminal = Console(highlight=False), Terminal(force_styling=None)
        self._live = Live(console=self.console, screen=True, auto_refresh=False)
        self._taken, self._must_suspend = contextlib.ExitStack(), False

    @property
    def is_ascii(self) -> bool:
        return bool(self.console.options.ascii_only)

    def show(self, picture: RenderableType) -> None:
        self._live.update(picture, refresh=True)

    def key(self, seconds: float | None = None) -> str:
        """The next key, in lower case: "a", "up", "enter" or QUIT. Empty if none comes in time."""
        while True:
            # A short wait, so that Ctrl-Z and a new size are seen.
            size, key = self.console.size, self._read(0.1 if seconds is None else seconds)
            if self._must_suspend:
                self._suspend()
            elif self.console.size != size:
                self._live.refresh()
            if key or seconds is not None:
                return QUIT if key in ("q", "escape", "ctrl_d") else key

    def _read(self, seconds: float) -> str:
        try:
            pressed = self._terminal.inkey(seconds)
            if pressed == "\x1bO":
                return _APPLICATION_ARROWS.get(self._terminal.inkey(0.1), "")
        except EOFError:
            return QUIT
        except UnicodeDecodeError:
            # A key in another encoding. The old reader would keep its byte, and fail at every key.
            self._terminal = Terminal(force_styling=None)
            return ""
        return str(pressed.name or pressed).removeprefix("KEY_").lower()

    def _take(self) -> None:
        self._taken.enter_context(self._terminal.cbreak())
        self._taken.enter_context(self._live)

    def _suspend(self) -> None:
        self._must_suspend = False
        self._taken.close()
        os.kill(os.getpid(), signal.SIGSTOP)
        self._take()
        self._live.refresh()

    @contextlib.contextmanager
    def taken(self) -> Iterator[Screen]:
        def leave(number: int, _: Any) -> NoReturn:
            raise SystemExit(128 + number)

        def suspend(*_: Any) -> None:
            self._must_suspend = True

        with contextlib.ExitStack() as stack:
            # The command's own listener would end the process at once, with the screen still taken.
            stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(-1))
            for number, handler in [*((each, leave) for each in _ENDING), (_SUSPENDING, suspend)]:
                if number is not None and signal.getsignal(number) != signal.SIG_IGN:
                    stack.callback(signal.signal, number, signal.signal(number, handler))
            stack.callback(self._taken.close)
            self._take()
            yield self
