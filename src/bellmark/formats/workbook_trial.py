"""A program that loads the workbook on its standard input, with no more memory than it is given.

It runs by its path, and imports nothing of Bellmark, so that it starts quickly.
"""

import contextlib
import json
import sys
lazy import resource

import fastexcel

FAILED = 3
# What calamine takes for each cell of a sheet's whole rectangle.
_CELL_BYTES = 32


def main(most_bytes: int, wanted: str | None) -> None:
    content = sys.stdin.buffer.read()
    if sys.platform != "win32":
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, most_bytes))
    try:
        book = fastexcel.read_excel(content)
        for name in book.sheet_names if wanted is None else [wanted]:
            with contextlib.suppress(fastexcel.FastExcelError):
                sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
                if _CELL_BYTES * sheet.width * sheet.height > most_bytes:
                    sys.exit(FAILED)
    except fastexcel.FastExcelError:
        pass  # The reader will meet this too, and report it.
    except BaseException:
        sys.exit(FAILED)


if __name__ == "__main__":
    main(int(sys.argv[1]), json.loads(sys.argv[2]))
