"""Finished pieces on disk, each under a digest of all that decided it."""

import hashlib
import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bellmark.errors import ModelError
from bellmark.experiments.jobs import Job, Rows
from bellmark.experiments.variants import Contender
from bellmark.formats.archive import opened
from bellmark.formats.files import PathLike, replacing
from bellmark.jit import is_ours, source_digest
from bellmark.learning.simulation import simulate
from bellmark.learning.stages.spaces import is_environment
from bellmark.model.mdp import MDP
from bellmark.model.names import spelt
from bellmark.model.simulator import Simulator
from bellmark.storage.encoding import Encoder
from bellmark.storage.files import checksum


class _Describer(Encoder):
    """Describes what cannot be saved too, and notes a user's code, which no digest can cover."""

    def __init__(self) -> None:
        super().__init__()
        self.code: list[str] = []

    def encode(self, thing: Any) -> Any:
        if is_dataclass(thing) and not isinstance(thing, type | MDP):
            if is_ours(type(thing)):
                return [
                    type(thing).__name__,
                    *(self.encode(getattr(thing, f.name)) for f in fields(thing)),
                ]
        elif isinstance(thing, set | frozenset):
            return spelt(frozenset(thing), repr)
        try:
            return super().encode(thing)
        except ModelError:
            name = getattr(thing, "__qualname__", type(thing).__qualname__)
            self.code += [name] * (not is_ours(thing))
            return name


class Folder:
    def __init__(self, path: PathLike, job: Job, version: str | None) -> None:
        self.path, self.version = Path(path), version
        shared = [source_digest(""), np.__version__, version, job.world, job.course]
        if isinstance(job.world, Simulator) or is_environment(job.world):
            # This catches most changes to code whose version was left as it was.
            sample = simulate(job.world, "uniform", episodes=10, episode_limit=100)
            shared.append(sample.to_frame().write_csv())
        self._shared = self._digest(shared)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ModelError(f"Cannot keep results in {path}: {error.strerror}.") from error

    def _digest(self, thing: Any) -> str:
        describer = _Describer()
        text = json.dumps(describer.encode(thing)).encode()
        if describer.code and self.version is None:
            raise ModelError(
                f"A results folder cannot tell when your code changes ({describer.code[0]}). Give "
                "a version, such as '1', and change it whenever the code does."
            )
        return hashlib.sha256(text + checksum(describer.arrays).tobytes()).hexdigest()[:24]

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
