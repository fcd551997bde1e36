"""`--report FILE.html`"""

import contextlib
import hashlib
import os
import shlex
import sys
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path
from typing import cast

import bellmark as bm
from bellmark.cli.inputs import require_new
from bellmark.cli.model_names import files_in
from bellmark.cli.session import note, progress
from bellmark.formats.files import reading
lazy from bellmark.show.pages.report import REPORT_FORMATS


class Report:
    """Made before the work: it refuses a bad path, and sees the inputs as the work will.

    `seed` is for a result that does not keep its own.
    """

    def __init__(
        self, path: Path | None, *inputs: str | Path | None, seed: int | None = None
    ) -> None:
        self.path, self.seed = path, seed
        self.title = next(map(str, filter(None, inputs)), None)
        self.digests: dict[str, str] = {}
        self.add_inputs(*inputs)

    def add_inputs(self, *inputs: str | Path | None) -> None:
        """Each is an argument that may name a file."""
        if self.path is None:
            return
        require_new(self.path, REPORT_FORMATS, *inputs)
        for argument in filter(None, inputs):
            for name in map(str, files_in(argument)):
                # A pipe can be read only once.
                if os.path.isfile(name):  # noqa: PTH113
                    with reading(name) as file:
                        digest = hashlib.file_digest(cast(BufferedReader, file), "sha256")
                    self.digests[name] = digest.hexdigest()

    @contextlib.contextmanager
    def following(self, result: object) -> Iterator[None]:
        """Write the page after the other outputs, even if their reader has gone away."""
        try:
            yield
        except BrokenPipeError:
            self._write(result)
            raise
        self._write(result)

    def _write(self, result: object) -> None:
        if self.path is None:
            return
        settings = {"Command": shlex.join(["bellmark", *sys.argv[1:]])}
        if self.digests:
            lines = (f"{digest}  {name}" for name, digest in self.digests.items())
            settings["Files (SHA-256)"] = "\n".join(lines)
        if self.seed is not None:
            settings["Seed"] = str(self.seed)
        with progress("Writing the report"):
            bm.report(result, self.path, title=self.title, settings=settings)
        note(f"Wrote {self.path}.")
