"""Paths: their format, their errors, and writes that happen whole or not at all."""

import contextlib
import gzip
import json
import os
import secrets
import shutil
import warnings
from collections.abc import Iterator, Sequence
from io import BufferedWriter
from pathlib import Path
from typing import IO, BinaryIO, cast

lazy from charset_normalizer import from_bytes

from bellmark.errors import LossyWrite, ModelError

PathLike = str | os.PathLike[str]

SEPARATOR_OF = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
TABLE_FORMATS = (
    *SEPARATOR_OF,
    *(f"{text}.gz" for text in SEPARATOR_OF),
    ".xlsx",
    ".parquet",
    ".json",
)
DRN_FORMATS = (".drn", ".drn.gz")
MODEL_FORMATS = (*TABLE_FORMATS, *DRN_FORMATS, ".npz")

# Formats that are read but not written.
WORKBOOK_FORMATS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON_FORMATS = (".json", ".jsonl", ".ndjson")
_PACKED = (".gz", ".bz2", ".xz", ".zst")

_unfinished: set[Path] = set()


def format_of(path: PathLike) -> str:
    """The extension in lower case, as in ".csv" or ".csv.gz"."""
    _require_path(path)
    suffixes = [suffix.lower() for suffix in Path(path).suffixes]
    return "".join(suffixes[-2:] if Path(path).suffix.lower() in _PACKED else suffixes[-1:])


def content_format(path: PathLike) -> str:
    """The extension of what a file holds: ".csv" for ".csv.gz" too."""
    kind = format_of(path)
    return kind.rpartition(".")[0] if kind.endswith(_PACKED) else kind


def is_table(path: PathLike) -> bool:
    return content_format(path) in (*TABLE_FORMATS, *WORKBOOK_FORMATS, *JSON_FORMATS)


def is_on_disk(path: PathLike) -> bool:
    """Whether this is a file that can be read twice, and no pipe or device."""
    # Path.is_file would raise on a name that is too long.
    return os.path.isfile(path)  # noqa: PTH113


@contextlib.contextmanager
def reading(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file, or say why that cannot be done."""
    _require_path(path)
    try:
        with Path(path).open("rb") as file:
            yield file
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror or error}.") from error


def decode(data: bytes, path: PathLike, fix: str) -> str:
    # The detector takes some valid UTF-8 for Windows-1252, so it judges only what is no Unicode.
    with contextlib.suppress(UnicodeError):
        return data.decode(json.detect_encoding(data))
    if b"\0" in data or (decoded := from_bytes(data, cp_isolation=["cp1252"]).best()) is None:
        raise ModelError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. {fix}.")
    return str(decoded)


def _require_path(path: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise ModelError(f"Give a file's path, not a {type(path).__name__}.")
    if "\0" in str(path):
        raise ModelError(f"{str(path)[:80]!r} is no file's name: it holds a zero byte.")


def require_writable(path: PathLike, formats: Sequence[str]) -> None:
    """Refuse a destination now, rather than after the work that was to go there."""
    _require_path(path)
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


def packing(file: IO[bytes], path: PathLike) -> contextlib.AbstractContextManager[IO[bytes]]:
    """The file, behind gzip if its name asks for that."""
    if not format_of(path).endswith(".gz"):
        return contextlib.nullcontext(file)
    return cast(IO[bytes], gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0))


def warn_of_losses(path: PathLike, losses: Sequence[str]) -> None:
    """Tell the caller of `write` what its file could not hold."""
    if losses:
        message = f"In {path}, {'; '.join(losses)}. An .npz keeps everything."
        warnings.warn(message, LossyWrite, stacklevel=4)


def discard_unfinished() -> None:
    """Remove what writes in progress have made, for a process that exits without unwinding."""
    for temporary in list(_unfinished):
        _discard(temporary)


def _discard(temporary: Path) -> None:
    with contextlib.suppress(OSError):
        temporary.unlink()
    _unfinished.discard(temporary)
