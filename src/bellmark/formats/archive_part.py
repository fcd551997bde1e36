"""The rows of some consecutive states of an .npz, read without the others."""

import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.arrays import Indices
from bellmark.formats.archive import DTYPES, Archive, ModelReader, require
from bellmark.model.names import Names


class Checksum(NamedTuple):
    """Of some consecutive bytes of an array."""

    key: str
    start: int
    size: int
    crc: int


class PartReader(ModelReader):
    """After `choose`, `source` has those states alone. Next states keep the file's numbers."""

    def __init__(self, archive: Archive) -> None:
        super().__init__(archive)
        self._per_outcome = bool(self.header()["reward_per_outcome"])
        self.state_count = archive.length("first_pair", np.uint32) - 1
        self._pair_count = self._offset("first_pair", self.state_count)
        self._outcome_count = self._offset("first_outcome", self._pair_count)
        self.checksums: list[Checksum] = []

    def _offset(self, key: str, at: int) -> int:
        rows = self.state_count if key == "first_pair" else self._pair_count
        return int(self.archive.piece(key, np.uint32, rows + 1, range(at, at + 1))[0])

    def outcomes_before(self, state: int) -> int:
        return self._offset("first_outcome", self._offset("first_pair", state))

    def choose(self, states: range) -> None:
        ends = states.start, states.stop
        pairs = range(*(self._offset("first_pair", end) for end in ends))
        # For each array, the length of the whole and the part of it that is wanted.
        by_state, by_pair = (self.state_count, states), (self._pair_count, pairs)
        by_outcome = self._outcome_count, range(*map(self.outcomes_before, ends))
        self._parts = {
            **dict.fromkeys(["states", "first_pair", "start", "labels"], by_state),
            **dict.fromkeys(["pair_action", "first_outcome", "rewards"], by_pair),
            **dict.fromkeys(["next_state", "probability", "terminated"], by_outcome),
            "reward": by_outcome if self._per_outcome else by_pair,
        }

    def array(self, key: str, length: int | None = None) -> NDArray[Any]:
        if key in ("header", "actions"):
            return super().array(key, length)
        return self._read(key, *self._parts[key])

    def offsets(self, key: str, rows: int) -> Indices:
        whole, part = self._parts[key]
        # The last offset is also the first of the next part, whose checksum covers it.
        starts = self._read(key, whole + 1, range(part.start, part.stop + 1), shared=1)
        require(
            bool(part.start or not starts[0]) and np.all(starts[1:] >= starts[:-1]),
            f"{key} does not ascend",
        )
        rebased: Indices = starts - starts[0]
        return rebased

    def names(self, key: str, header: Any) -> Names:
        names = super().names(key, header)
        if key != "states" or key not in header:
            return names
        require(len(names) == self.state_count, "the states and their names differ in number")
        part = self._parts[key][1]
        return names[part.start : part.stop]

    def named(self, key: str, header: Any, length: int) -> dict[str, NDArray[Any]]:
        names = list(self.names(key, header)) if key in header else []
        whole, part = self._parts[key]
        return {
            name: self._read(
                key, len(names) * whole, range(row * whole + part.start, row * whole + part.stop)
            )
            for row, name in enumerate(names)
        }

    def totals(self, states: Names, pair_count: int) -> tuple[int, int]:
        return self.state_count, self._pair_count

    def _read(self, key: str, whole: int, part: range, shared: int = 0) -> NDArray[Any]:
        piece = self.archive.piece(key, DTYPES[key], whole, part)
        is_last = self._parts["states"][1].stop == self.state_count
        own = piece if is_last else piece[: len(piece) - shared]
        self.checksums.append(Checksum(key, part.start, own.nbytes, zlib.crc32(own.data)))
        return piece

    def verify(self, checksums: Iterable[Checksum]) -> None:
        """Hold the checksums of all parts against the file's."""
        in_order = sorted(checksums)
        for key in dict.fromkeys(each.key for each in in_order):
            crc, expected = self.archive.checksum(key, DTYPES[key])
            for each in (each for each in in_order if each.key == key):
                crc = zlib.crc32_combine(crc, each.crc, each.size)
            require(crc == expected, f"the checksum of {key} is wrong")
