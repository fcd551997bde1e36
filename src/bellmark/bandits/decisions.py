"""An agent's decisions, and the log that it appends them to."""

import contextlib
import csv
import io
import json
import os
import weakref
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

lazy import polars as pl

from bellmark.bandits.contexts import spelling
from bellmark.errors import ModelError
from bellmark.formats.files import PathLike, require_writable
lazy from bellmark.formats.naming import guard_formulas

COLUMNS = ["decision", "action", "reward", "propensity", "offered"]
_MOST_HEADER_BYTES = 2**20


class Decision(NamedTuple):
    arm: Any
    # Of this arm, given all that the agent knew. Never 0.
    probability: float
    # No other decision has it, in this process or a later one.
    id: str
    context: Any
    offered: tuple[Any, ...]


# A decision, its reward if it has one, and its context under the log's titles.
Entry = tuple[Decision, float | None, Mapping[str, Any]]


class Log:
    """A CSV that only grows. Each entry reaches the operating system at once, whole."""

    def __init__(self, path: PathLike) -> None:
        require_writable(path, [".csv"])
        self.path = path
        try:
            self._file = Path(path).open("a+b", buffering=0)  # noqa: SIM115
            self.close = weakref.finalize(self, self._file.close)
            self._file.seek(0)
            head = self._file.read(_MOST_HEADER_BYTES).decode("utf-8-sig", "replace")
            self._file.seek(-1 if head else 0, os.SEEK_END)
            self._lead = "" if self._file.read(1) in b"\n" else "\n"
            header = next(csv.reader(io.StringIO(head, newline="")), None)
        except (OSError, csv.Error) as error:
            raise ModelError(f"Cannot append to {path}: {error}.") from error
        if header is not None and header[: len(COLUMNS)] != COLUMNS:
            self.close()
            raise ModelError(
                f"{path} is not an agent's log, which begins with {','.join(COLUMNS)}. "
                "Name a new file."
            )
        self._titles = header and header[len(COLUMNS) :]

    def require_fit(self, titles: Iterable[str]) -> None:
        if self._titles is not None and {*titles} != {*self._titles}:
            raise ModelError(
                f"{self.path} logs the context as {self._titles}, and this agent has {[*titles]}. "
                "Name a new file."
            )

    def append(self, entries: list[Entry]) -> None:
        text = io.StringIO()
        text.write(self._lead)
        writer = csv.writer(text, lineterminator="\n")
        titles = list(entries[0][2]) if self._titles is None else self._titles
        if self._titles is None:
            writer.writerow(COLUMNS + titles)
        for decision, reward, cells in entries:
            self.require_fit(cells)
            known = _cell(decision.id), _cell(spelling(decision.arm, "An arm")), reward
            context = [_cell(c) if type(c) is str else c for c in map(cells.get, titles)]
            writer.writerow([*known, decision.probability, _listed(decision.offered), *context])
        self._write(text.getvalue().encode(errors="backslashreplace"))
        self._titles, self._lead = titles, ""

    def _write(self, data: bytes) -> None:
        written = 0
        try:
            while written < len(data):
                written += self._file.write(data[written:])
        except OSError as error:
            # Half a row would spoil the next one too.
            with contextlib.suppress(OSError):
                if written:
                    self._file.truncate(self._file.tell() - written)
            raise ModelError(f"Cannot append to {self.path}: {error.strerror}.") from error


def _cell(text: str) -> str:
    return text if text[:1].isalnum() else _guarded(text)


@lru_cache(4096)
def _guarded(text: str) -> str:
    return str(guard_formulas(pl.DataFrame({"cell": [text]})).item())


@lru_cache(256)
def _listed(arms: tuple[Any, ...]) -> str:
    names = [arm if type(arm) is int else spelling(arm, "An arm") for arm in arms]
    return json.dumps(names, ensure_ascii=False, separators=(",", ":"))
