"""What every command shares: its streams, its progress and its exit status."""

import contextlib
import functools
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import typer
lazy from rich.console import Console
lazy from rich.live import Live
lazy from rich.spinner import Spinner
lazy from rich.text import Text

from bellmark.errors import BellmarkError, Diverged, LossyWrite, ModelError, NotConverged
from bellmark.show.text import printable
lazy from bellmark.jit import on_first_compile

FAILED, BAD_INPUT = 1, 2
# Work that ends sooner than this, in seconds, shows no progress.
QUIET_TIME = 1.0
MOST_OTHER_PROBLEMS = 3


def say(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))


def note(*lines: str) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr, flush=True)


def reporting_errors(command: Callable[..., None]) -> Callable[..., None]:
    """The command, with its failures turned into one message and an exit status."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("always", LossyWrite)
                warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
                command(**options)
            sys.stdout.flush()
        except BellmarkError as error:
            note(f"Error: {_message(error)}")
            has_failed = isinstance(error, NotConverged | Diverged)
            raise typer.Exit(FAILED if has_failed else BAD_INPUT) from None
        except MemoryError:
            note("Error: There is not enough memory for this.")
            raise typer.Exit(FAILED) from None
        except OSError as error:
            # Python would flush again on exit, and fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if not isinstance(error, BrokenPipeError):
                note(f"Error: {error}")
                raise typer.Exit(BAD_INPUT) from None

    return run


def _message(error: BellmarkError) -> str:
    if not isinstance(error, ModelError):
        return str(error)
    first, *others = error.problems
    lines = [first, *(f"Also: {other}" for other in others[:MOST_OTHER_PROBLEMS])]
    return "\n".join(lines + ["There is more."] * (len(others) > MOST_OTHER_PROBLEMS))


@functools.cache
def announce_compiling() -> None:
    on_first_compile(lambda: note("Compiling for this machine; later runs reuse the result."))


@contextlib.contextmanager
def progress(doing: str) -> Iterator[Callable[[str], None] | None]:
    """Show what is being done, on a terminal and if it takes long. Gives a way to add detail."""
    if not sys.stderr.isatty():
        yield None
        return

    spinner = Spinner("line", Text(doing))
    live = Live(spinner, console=Console(file=sys.stderr), transient=True, redirect_stdout=False)
    delay = threading.Timer(QUIET_TIME, live.start)
    delay.start()
    try:
        yield lambda detail: spinner.update(text=Text(f"{doing}: {detail}"))
    finally:
        delay.cancel()
        delay.join()
        live.stop()
