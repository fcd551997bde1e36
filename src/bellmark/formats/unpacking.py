"""Whole files in memory, and the limits that keep a small file from filling it."""

import gzip
import io
import zlib
from collections.abc import Callable
from typing import Any
lazy import bz2
lazy import lzma
lazy import zipfile
lazy from compression import zstd

from bellmark.errors import ModelError
from bellmark.formats.files import PathLike, is_on_disk, reading

MIB, GIB = 2**20, 2**30
# Of a stream or a packed file. A plain file on disk may have any size.
MOST_BYTES = 4 * GIB
# Tables and DRN pack 3 to 50 times, and a file that repeats one line 300 to 1,000 times.
MOST_GROWTH = 200
# A file may unpack to this much however small it is.
ALLOWANCE = 32 * MIB

_PACKINGS: dict[bytes, tuple[str, Callable[[io.BytesIO], Any]]] = {
    b"\x1f\x8b": ("gzip", gzip.open),
    b"\xfd7zXZ\0": ("xz", lambda file: lzma.open(file)),  # noqa: SIM115
    b"\x28\xb5\x2f\xfd": ("Zstandard", lambda file: zstd.open(file)),
    **dict.fromkeys(
        (b"BZh%d1AY&SY" % level for level in range(1, 10)),
        ("bzip2", lambda file: bz2.open(file)),  # noqa: SIM115
    ),
}


def is_packed(head: bytes) -> bool:
    return head.startswith(tuple(_PACKINGS))


def read_whole(path: PathLike, most: int = MOST_BYTES, what: str | None = None) -> bytes:
    """A file's bytes, unpacked if they are packed.

    `what` names a kind of file, such as "a map", that `most` limits even where it is plain.
    """
    with reading(path) as file:
        if what is None and is_on_disk(path):
            data = file.read()
        else:
            buffer = io.BytesIO()
            while buffer.write(file.read(MIB)):
                _require_at_most(buffer.tell(), most, what, path)
            data = buffer.getvalue()
    for mark, (packing, opener) in _PACKINGS.items():
        if data.startswith(mark):
            return _unpacked(data, packing, opener, most, what, path)
    return data


def _unpacked(
    data: bytes,
    packing: str,
    opener: Callable[[io.BytesIO], Any],
    most: int,
    what: str | None,
    path: PathLike,
) -> bytes:
    packed, text = io.BytesIO(data), io.BytesIO()
    try:
        with opener(packed) as stream:
            while text.write(stream.read1(MIB)):
                _require_at_most(text.tell(), most, what, path)
                require_plausible(text.tell(), packed.tell(), path, "If that is right, unpack it")
    except (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        line = text.getvalue().count(b"\n") + 1
        raise ModelError(
            f"{path} is a damaged or incomplete {packing} file. It breaks off at line {line}: "
            f"{error}."
        ) from None
    return text.getvalue()


def _require_at_most(size: int, most: int, what: str | None, path: PathLike) -> None:
    if size > most:
        limit = what or "a pipe or a packed file. Save it as a plain file"
        raise ModelError(f"{path} is larger than {_amount(most)}, the most for {limit}.")


def require_plausible(
    unpacked: int, packed: int, path: PathLike, fix: str, allowance: int = ALLOWANCE
) -> None:
    """Refuse a file that grows more than real data does."""
    if unpacked > max(allowance, MOST_GROWTH * packed):
        raise ModelError(
            f"{path} unpacks to over {_amount(allowance)}, and to over {MOST_GROWTH} times its "
            f"size. {fix}."
        )


def require_plausible_zip(
    entries: zipfile.ZipFile, size: int, path: PathLike, fix: str, allowance: int = ALLOWANCE
) -> None:
    """As `require_plausible`, by what the entries claim. Reading one stops at its claim."""
    listed = entries.infolist()
    # Other methods unpack a whole block at once, whatever it comes to.
    if {entry.compress_type for entry in listed} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise zipfile.BadZipFile("it is packed by an unusual method")
    require_plausible(sum(entry.file_size for entry in listed), size, path, fix, allowance)


def _amount(size: int) -> str:
    return f"{size // GIB} GiB" if size >= GIB else f"{size // MIB} MiB"
