"""Paths: their format, their errors, and writes that happen whole or not at all."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from io import BufferedWriter
from pathlib import Path
from typing import BinaryIO

from bellmark.errors import ModelError

PathLike = str | os.PathLike[str]

SEPARATOR_OF = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
TABLE_FORMATS = (
    *SEPARATOR_OF,
    *(f"{text}.gz" for text in SEPARATOR_OF),
    ".xlsx",
    ".parquet",
    ".json",
)
MODEL_FORMATS = (*TABLE_FORMATS, ".npz")

_unfinished: set[Path] = set()


def format_of(path: PathLike) -> str:
    """The extension in lower case, as in ".csv" or ".csv.gz"."""
    suffixes = Path(path).suffixes
    return "".join(suffixes[-2:] if Path(path).suffix.lower() == ".gz" else suffixes[-1:]).lower()


@contextlib.contextmanager
def reading(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file, or say why that cannot be done."""
    try:
        with Path(path).open("rb") as file:
            yield file
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror or error}.") from error


def require_writable(path: PathLike, formats: Sequence[str]) -> None:
    """Refuse a destination now, rather than after the work that was to go there."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        fault = "it is a folder or a device. Name a file"
    elif format_of(path) not in formats:
        fault = f"the name must end in one of {', '.join(formats)}"
    elif not target.parent.is_dir():
        fault = f"there is no folder {target.parent}"
    elif not all(os.access(part, os.W_OK) for part in (target, target.parent) if part.exists()):
        fault = "permission denied"
    else:
        return
    raise ModelError(f"Cannot write {path}: {fault}.")


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BufferedWriter]:
    """Write beside the file, and take its place only when all went well."""
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".bellmark-{secrets.token_hex(6)}.tmp")
    _unfinished.add(temporary)
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise ModelError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        _discard(temporary)


def discard_unfinished() -> None:
    """Remove what writes in progress have made, for a process that exits without unwinding."""
    for temporary in list(_unfinished):
        _discard(temporary)


def _discard(temporary: Path) -> None:
    with contextlib.suppress(OSError):
        temporary.unlink()
    _unfinished.discard(temporary)
