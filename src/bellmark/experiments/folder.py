"""Finished pieces on disk, each under a digest of all that decided it."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from bellmark.errors import ModelError
from bellmark.experiments.digests import Digester, at_rest
from bellmark.experiments.jobs import Job, Rows
from bellmark.experiments.variants import Contender
from bellmark.formats.archive import opened
from bellmark.formats.files import PathLike, replacing
from bellmark.jit import source_digest
from bellmark.learning.simulation import simulate
from bellmark.learning.stages.spaces import is_environment
from bellmark.model.simulator import Simulator


class Folder:
    def __init__(self, path: PathLike, job: Job, version: str | None) -> None:
        self.path, self.version = Path(path), version
        world = at_rest(job.world)
        shared = [self._digest([source_digest(""), np.__version__, version, world, job.course])]
        if isinstance(world, Simulator) or is_environment(world):
            # This catches most changes to code whose version was left as it was.
            sample = simulate(world, "uniform", episodes=10, episode_limit=100)
            shared.append(sample.to_frame().write_csv())
        self._shared = self._digest(shared)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ModelError(f"Cannot keep results in {path}: {error.strerror}.") from error

    def _digest(self, thing: Any) -> str:
        digester = Digester()
        try:
            digest = digester.encode(thing)
        except RecursionError:
            raise ModelError(
                "A results folder cannot describe objects that are nested so deeply. Leave it out."
            ) from None
        if digester.code and self.version is None:
            raise ModelError(
                f"A results folder cannot tell when your code changes ({digester.code[0]}). Give "
                "a version, such as '1', and change it whenever the code does."
            )
        return digest[:24]

    def stem_of(self, contender: Contender) -> str:
        return f"{type(contender).__name__}-{self._digest([self._shared, contender])}"

    def _file(self, stem: str, runs: range) -> Path:
        return self.path / f"{stem}-{runs.start}-{runs.stop}.npz"

    def find(self, stem: str, runs: range) -> Rows | None:
        """A damaged piece is done again."""
        try:
            with opened(self._file(stem, runs), "a result") as archive:
                names = json.loads(archive.array("names", np.uint8).tobytes())
                return dict(zip(names, archive.array("columns"), strict=True))
        except ModelError:
            return None

    def keep(self, stem: str, runs: range, rows: Rows) -> None:
        names = np.frombuffer(json.dumps([*rows]).encode(), np.uint8)
        with replacing(self._file(stem, runs)) as file:
            np.savez(file, names=names, columns=np.stack([*rows.values()]), allow_pickle=False)
