"""Refuse a workbook that would end the process.

fastexcel lays a sheet out as one rectangle, and aborts when there is no memory for it. One stray
cell in a far corner is enough, and so is a damaged size. An .xlsx can be seen to be harmless; any
other workbook is first loaded in a process of its own.
"""

import io
import json
import os
import re
import subprocess
import sys
import zipfile
import zlib

from bellmark.errors import ModelError
from bellmark.formats import workbook_trial
from bellmark.formats.files import PathLike
from bellmark.formats.unpacking import MIB, require_plausible_zip

# The trial's memory: this, and so many bytes for each of the file's.
_TRIAL_BYTES, _TRIAL_GROWTH = 384 * MIB, 300
# A mebibyte takes under one.
_TRIAL_SECONDS = 30
_OVERLAP = 64
_DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError


def require_safe(content: bytes, path: PathLike, sheet: str | None) -> None:
    if content.startswith(b"PK"):
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as parts:
                if _is_compact_xlsx(parts, len(content), path):
                    return
        except ModelError:
            raise
        except _DAMAGE as error:
            raise unreadable(path, error) from None
    if not _survives_trial(content, sheet):
        raise ModelError(
            f"{path} is damaged, or has a sheet that is far larger than its content. Delete any "
            "stray cell far from the table (Ctrl+End finds it), or save the sheet as CSV."
        )


def unreadable(path: PathLike, error: BaseException) -> ModelError:
    cause = str(error).partition("\n")[0] or "it breaks off"
    return ModelError(
        f"{path} cannot be read as a workbook ({cause}). Save it again as .xlsx, without a "
        "password; if it is text, give it the extension .csv."
    )


def _is_compact_xlsx(parts: zipfile.ZipFile, size: int, path: PathLike) -> bool:
    """Whether all cells lie in the columns A to Z, and in no more rows than the file could fill."""
    require_plausible_zip(parts, size, path, "If that is right, save the sheet as CSV")
    far = re.compile(rb' r=["\'](?:[A-Za-z]{2}|[A-Za-z]?[0-9]{%d})' % max(6, len(str(size))))
    names = parts.namelist()
    is_compact = "xl/workbook.xml" in names and not {"xl/workbook.bin", "content.xml"} & {*names}
    # Reading each part to its end shows that it is no longer than it claims.
    for entry in parts.infolist():
        with parts.open(entry) as part:
            tail = b""
            while chunk := part.read(MIB):
                is_compact = is_compact and not far.search(tail + chunk)
                tail = chunk[-_OVERLAP:]
    return is_compact


def _survives_trial(content: bytes, sheet: str | None) -> bool:
    most = _TRIAL_BYTES + _TRIAL_GROWTH * len(content)
    try:
        status = subprocess.run(
            [sys.executable, "-P", workbook_trial.__file__, str(most), json.dumps(sheet)],
            input=content,
            capture_output=True,
            timeout=_TRIAL_SECONDS * (1 + len(content) / MIB),
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "RUST_BACKTRACE": "0"},
        ).returncode
    except subprocess.TimeoutExpired:
        return False
    except OSError:
        return True
    # With 1 or 2, Python could not run the trial, which says nothing of the file.
    return status in (0, 1, 2)
